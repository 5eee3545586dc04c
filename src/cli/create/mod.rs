//! `fedsync create`: prints an instance from flags. It contacts no cluster.

pub(super) mod parties;
mod template;
#[cfg(test)]
mod tests;
pub(super) mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    net::IpAddr,
    path::PathBuf,
};

use anyhow::{Context, ensure};
use k8s_openapi::{
    api::{
        apps::v1::DeploymentStrategy,
        core::v1::{ServicePort, ServiceSpec},
    },
    apimachinery::pkg::util::intstr::IntOrString,
};

use self::{
    parties::Parties,
    values::{Claim, Mount, SecretVariable, User},
};
use super::{
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{
        InstanceDeployment, InstanceDeploymentSpec, Propagated, PropagatedKind, Quantity, Source, VolumeClaim,
        Workload, labels,
    },
    render::{self, placement},
};

/// What a ConfigMap holds.
const MAX_CONFIG: u64 = 1024 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// The instance's name
    #[arg(value_parser = values::name)]
    name: String,
    /// The container's image
    #[arg(long, value_parser = values::image)]
    image: String,
    #[command(flatten)]
    parties: Parties,
    /// Replicas on each party
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(0..))]
    replicas: i32,
    /// The format
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Format,
    /// The container's command [default: the image's]
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    settings: Settings,
    /// The Pod Security level that the pod is written for
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "baseline", help_heading = "Security")]
    security_profile: Profile,
    /// Who the container runs as [default: the image's user, or 1000 under restricted]
    #[arg(long, value_name = "UID[:GID]", value_parser = values::user, help_heading = "Security")]
    run_as: Option<User>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Resources")]
struct Resources {
    /// CPU, as request and limit
    #[arg(long, value_name = "QUANTITY", value_parser = values::quantity)]
    cpu: Option<String>,
    /// Memory, as request and limit
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<String>,
    /// GPUs for each replica
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpus: u16,
    /// The resource that --gpus asks for
    #[arg(long, value_name = "NAME", default_value = "nvidia.com/gpu", requires = "gpus")]
    gpu_resource: String,
    /// The size of /dev/shm, which counts as memory
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    shm_size: Option<String>,
    /// A label that the node must have
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label_pair)]
    node_selector: Vec<(String, String)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Network")]
struct Network {
    /// The TCP port. It gets a Service, and start-up, readiness and liveness probes
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// How the Service is reached
    #[arg(long, value_enum, value_name = "TYPE", default_value = "ClusterIP", ignore_case = true, requires = "port")]
    service_type: ServiceType,
    /// An address at which the Service also answers
    #[arg(long, value_name = "IP", requires = "port")]
    external_ip: Vec<IpAddr>,
    /// Probe with HTTP GET on this path [default: open a TCP connection]
    #[arg(long, value_name = "PATH", value_parser = values::path, requires = "port")]
    probe_path: Option<String>,
    /// How long the container may take to start
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u16).range(1..))]
    #[arg(requires = "port")]
    startup_seconds: u16,
    /// Leave the probes out
    #[arg(long, requires = "port", conflicts_with_all = ["probe_path", "startup_seconds"])]
    no_probes: bool,
}

#[derive(clap::Args)]
#[group(id = "storage-options")]
#[command(next_help_heading = "Storage")]
struct Storage {
    /// Create a claim of this size, named data
    #[arg(long = "storage", id = "storage", value_name = "SIZE", value_parser = values::size)]
    size: Option<String>,
    /// Where it is mounted
    #[arg(long, value_name = "PATH", default_value = "/data", value_parser = values::path, requires = "storage")]
    storage_path: String,
    /// Who the created claims are handed to before the container starts [default: --run-as, or 1000]
    #[arg(long, value_name = "UID[:GID]", value_parser = values::user)]
    storage_owner: Option<User>,
    /// The class of the created claims [default: each member's]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    storage_class: Option<String>,
    /// Mount another claim: with a size it is created, and without it must exist on each member
    #[arg(long, value_name = "NAME:PATH[:SIZE]", value_parser = values::claim)]
    claim: Vec<Claim>,
    /// The image of the init container that hands the claims over. It needs find and chown
    #[arg(long, value_name = "IMAGE", default_value = "busybox:1.37.0", value_parser = values::image)]
    init_image: String,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
struct Settings {
    /// A variable
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::variable)]
    env: Vec<(String, String)>,
    /// A variable from one key of a Secret
    #[arg(long, value_name = "NAME=SECRET:KEY", value_parser = values::secret_variable)]
    secret_env: Vec<SecretVariable>,
    /// A variable from each key of a Secret
    #[arg(long, value_name = "SECRET", value_parser = values::name)]
    env_from_secret: Vec<String>,
    /// Mount a ConfigMap's files in a folder
    #[arg(long, value_name = "NAME:PATH", value_parser = values::mount)]
    config_map: Vec<Mount>,
    /// Copy a local text file into the instance. It appears in /etc/fedsync/config
    #[arg(long, value_name = "[NAME=]FILE", value_parser = values::config_file)]
    config_file: Vec<(String, PathBuf)>,
    /// Each member has its own Secrets and ConfigMaps of these names: do not send them
    #[arg(long)]
    no_propagate: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Profile {
    /// Not root, no capabilities, no privilege escalation
    Restricted,
    /// The runtime's default seccomp profile
    Baseline,
    /// A privileged container, which the member's policy has to allow
    Privileged,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum ServiceType {
    ClusterIP,
    NodePort,
    LoadBalancer,
    Headless,
    None,
}

pub fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let instance = instance(args, target.namespace.as_deref())?;
    for Propagated { kind, name } in &instance.spec.workload.propagate {
        output::note(&format!(
            "note: {kind:?}/{name} is sent to the members once it has the label {}=true",
            labels::SHARE
        ));
    }
    if args.replicas > 1 && !instance.spec.workload.volume_claims.is_empty() {
        output::note("note: a party's replicas share its claims, which are ReadWriteOnce and so tie them to one node");
    }
    output::value(&instance, args.output)
}

fn instance(args: &Args, namespace: Option<&str>) -> anyhow::Result<InstanceDeployment> {
    let volume_claims = args.storage.claims()?;
    let has_claims = !volume_claims.is_empty() || !args.storage.claim.is_empty();
    let workload = Workload {
        template: Some(template::build(args, &volume_claims)?),
        // A rolling update would wait for ever for a volume that the old pod holds on another node.
        strategy: has_claims.then(|| DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
        // Otherwise a start that the probe allows would be reported as a failure.
        progress_deadline_seconds: Some(i32::from(args.network.startup_seconds) + 300).filter(|seconds| *seconds > 600),
        service: args.network.service()?.map(Box::new),
        volume_claims,
        config: args.settings.config()?,
        ..Workload::default()
    };
    let spec = InstanceDeploymentSpec {
        workload,
        replicas: Some(args.replicas),
        parties: args.parties.list()?,
        ..InstanceDeploymentSpec::default()
    };
    finish(&args.name, namespace, spec, args.settings.propagated())
}

/// The instance, after a trial rendering has shown that the controller would not refuse it.
pub(super) fn finish(
    name: &str,
    namespace: Option<&str>,
    mut spec: InstanceDeploymentSpec,
    propagate: Vec<Propagated>,
) -> anyhow::Result<InstanceDeployment> {
    const MAX_PROPAGATED: usize = 128;
    let namespace = namespace.map(values::namespace).transpose()?;
    let source = Source { name: name.to_owned(), ..Source::default() };
    for entry in spec.parties.iter().take(1) {
        let parties = vec![placement::Assignment { entry, replicas: spec.replicas }];
        let placed = placement::Placed { cluster: String::new(), parties };
        render::render(&render::Input { source: &source, spec: &spec, placed: &placed, propagated: &[], chart: &[] })?;
    }
    ensure!(propagate.len() <= MAX_PROPAGATED, "an instance propagates at most {MAX_PROPAGATED} objects");
    spec.workload.propagate = propagate;
    let mut instance = InstanceDeployment::new(name, spec);
    instance.metadata.namespace = namespace;
    Ok(instance)
}

impl Network {
    fn service(&self) -> anyhow::Result<Option<ServiceSpec>> {
        let reachable = !matches!(self.service_type, ServiceType::Headless | ServiceType::None);
        ensure!(reachable || self.external_ip.is_empty(), "--external-ip does not go with this --service-type");
        let Some(port) = self.port.map(i32::from).filter(|_| self.service_type != ServiceType::None) else {
            return Ok(None);
        };
        Ok(Some(ServiceSpec {
            type_: reachable.then(|| format!("{:?}", self.service_type)),
            cluster_ip: (!reachable).then(|| "None".to_owned()),
            external_ips: Some(self.external_ip.iter().map(IpAddr::to_string).collect())
                .filter(|ips: &Vec<_>| !ips.is_empty()),
            ports: Some(vec![ServicePort {
                port,
                target_port: Some(IntOrString::Int(port)),
                ..ServicePort::default()
            }]),
            ..ServiceSpec::default()
        }))
    }
}

impl Storage {
    /// The claims to create.
    fn claims(&self) -> anyhow::Result<Vec<VolumeClaim>> {
        const MAX_CLAIMS: usize = 32;
        let main = self.size.iter().map(|size| ("data", &self.storage_path, size));
        let others = self.claim.iter().filter_map(|c| Some((c.mount.name.as_str(), &c.mount.path, c.size.as_ref()?)));
        let claims = main.chain(others).map(|(name, path, size)| VolumeClaim {
            name: name.to_owned(),
            mount_path: path.clone(),
            size: Quantity::Text(size.clone()),
            storage_class_name: self.storage_class.clone(),
            access_modes: Vec::new(),
        });
        let claims: Vec<_> = claims.collect();
        ensure!(claims.len() <= MAX_CLAIMS, "an instance creates at most {MAX_CLAIMS} claims");
        ensure!(
            !claims.is_empty() || (self.storage_class.is_none() && self.storage_owner.is_none()),
            "--storage-class and --storage-owner need --storage, or a --claim with a size"
        );
        Ok(claims)
    }
}

impl Settings {
    fn config(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let (mut files, mut room) = (BTreeMap::new(), MAX_CONFIG);
        for (name, path) in &self.config_file {
            let mut bytes = Vec::new();
            File::open(path)
                .and_then(|file| file.take(room + 1).read_to_end(&mut bytes))
                .with_context(|| format!("cannot read {}", path.display()))?;
            room = room.checked_sub(bytes.len() as u64).context("--config-file: the files take more than 1 MiB")?;
            let text = String::from_utf8(bytes).ok();
            let text = text.with_context(|| format!("{} is not UTF-8 text: use --config-map", path.display()))?;
            ensure!(files.insert(name.clone(), text).is_none(), "--config-file: two files are named {name}");
        }
        Ok(files)
    }

    fn propagated(&self) -> Vec<Propagated> {
        let secrets = self.secret_env.iter().map(|variable| &variable.secret).chain(&self.env_from_secret);
        let secrets = secrets.map(|name| (PropagatedKind::Secret, name));
        let maps = self.config_map.iter().map(|mount| (PropagatedKind::ConfigMap, &mount.name));
        let all: BTreeSet<_> = secrets.chain(maps).filter(|_| !self.no_propagate).collect();
        all.into_iter().map(|(kind, name)| Propagated { kind, name: name.clone() }).collect()
    }
}
