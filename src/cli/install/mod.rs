//! `fedsync install`

pub(super) mod manifests;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition, apimachinery::pkg::version::Info,
};
use kube::{ResourceExt, core::DynamicObject};

use self::manifests::Controller;
use super::{
    duration,
    output::{self, Format},
    target::Target,
};
use crate::{
    api,
    chart::{self, KubernetesVersion, SourceGlob},
    link::{self, settle},
    runtime::{
        failure::Failure,
        leader::LeaseTimes,
        path::Path,
        rest::{Rest, Write},
    },
};

/// Older API servers refuse the CRDs' validation rules. The Helm chart's `kubeVersion` says the same.
const OLDEST_KUBERNETES: KubernetesVersion = KubernetesVersion { major: 1, minor: 30, patch: 0 };

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("controller").required(true).args(["image", "no_controller"]))]
pub struct Args {
    /// What members will call this cluster
    #[arg(long, value_parser = link::parse_name)]
    name: String,
    /// The controller's image, with its registry. None is published: build your own
    #[arg(long, value_name = "REF", value_parser = parse_image)]
    image: Option<String>,
    /// Leave out the controller, to run `fedsync run` some other way
    #[arg(long)]
    no_controller: bool,
    /// Let instances use the Helm charts whose reference matches (repeatable)
    #[arg(long, value_name = "GLOB", conflicts_with = "no_controller", value_parser = parse_source_glob)]
    chart_source: Vec<String>,
    /// Trust the authorities in this PEM file for chart sources, besides the system's
    #[arg(long, value_name = "FILE", conflicts_with = "no_controller")]
    chart_ca_file: Option<PathBuf>,
    /// The controller's --lease-duration: how long a standby waits after the leader's last renewal
    #[arg(long, value_name = "DURATION", conflicts_with = "no_controller", value_parser = duration::bounded)]
    lease_duration: Option<Duration>,
    /// The controller's --renew-deadline: how long the leader goes on writing when it cannot renew
    #[arg(long, value_name = "DURATION", conflicts_with = "no_controller", value_parser = duration::bounded)]
    renew_deadline: Option<Duration>,
    /// The controller's --retry-period: the time between two tries to renew or to take the lease
    #[arg(long, value_name = "DURATION", conflicts_with = "no_controller", value_parser = duration::bounded)]
    retry_period: Option<Duration>,
    /// Leave out the FlowSchemas that keep members from crowding out this API server's other clients
    #[arg(long)]
    no_flow_control: bool,
    /// Print the objects, and contact no cluster
    #[arg(long)]
    print: bool,
    /// The format of --print [default: yaml]
    #[arg(short, long, value_enum, requires = "print")]
    output: Option<Format>,
}

fn parse_image(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("an image is written as REGISTRY/NAME:TAG, with no spaces");
    }
    Ok(text.to_owned())
}

/// Checked here, because a glob that the controller refuses would keep it from starting.
fn parse_source_glob(glob: &str) -> Result<String, &'static str> {
    glob.parse::<SourceGlob>()?;
    Ok(glob.to_owned())
}

impl Args {
    fn controller(&self) -> anyhow::Result<Option<Controller<'_>>> {
        let Some(image) = &self.image else { return Ok(None) };
        Ok(Some(Controller {
            image,
            chart_sources: &self.chart_source,
            chart_authorities: self.chart_ca_file.as_deref().map(chart::read_authorities).transpose()?,
            lease_flags: self.lease_flags()?,
        }))
    }

    /// The lease's flags that were given. Checked here, because times that do not fit together would keep the
    /// controller from starting.
    fn lease_flags(&self) -> anyhow::Result<Vec<String>> {
        let defaults = LeaseTimes::default();
        let times = LeaseTimes {
            lease_duration: self.lease_duration.unwrap_or(defaults.lease_duration),
            renew_deadline: self.renew_deadline.unwrap_or(defaults.renew_deadline),
            retry_period: self.retry_period.unwrap_or(defaults.retry_period),
        };
        times.validate()?;
        let flags = [
            ("--lease-duration", self.lease_duration),
            ("--renew-deadline", self.renew_deadline),
            ("--retry-period", self.retry_period),
        ];
        Ok(flags.into_iter().filter_map(|(flag, time)| Some(format!("{flag}={:?}", time?))).collect())
    }
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let controller = args.controller()?;
    let objects = manifests::installation(&args.name, controller.as_ref())?;
    let flow_control = if args.no_flow_control { Vec::new() } else { manifests::flow_control()? };
    if args.print {
        return output::objects(&[objects, flow_control].concat(), args.output.unwrap_or(Format::Yaml));
    }

    let rest = target.connect().await?;
    check_version(&server_version(&rest).await?)?;
    check_name(&rest, &args.name).await?;
    for object in &objects {
        apply(&rest, object).await?;
    }
    apply_if_allowed(&rest, &flow_control).await?;
    for crd in api::crds() {
        wait_until_established(&rest, &crd.name_any()).await?;
    }
    let next_step = match controller {
        Some(_) => "`fedsync doctor` says when its controller is up",
        None => "start its controller with `fedsync run`",
    };
    output::say(&format!("Installed fedsync on cluster {:?}; {next_step}.", args.name))
}

async fn server_version(rest: &Rest) -> anyhow::Result<String> {
    let info: Option<Info> = rest.get(&Path::root("version")).await.context("cannot read the cluster's version")?;
    Ok(info.unwrap_or_default().git_version)
}

/// A version that cannot be read passes: the API server then judges the CRDs itself.
fn check_version(reported: &str) -> anyhow::Result<()> {
    let Some(version) = KubernetesVersion::parse(reported) else { return Ok(()) };
    ensure!(
        version >= OLDEST_KUBERNETES,
        "this cluster runs Kubernetes {version}, and fedsync needs {OLDEST_KUBERNETES} or later; nothing was installed"
    );
    Ok(())
}

async fn check_name(rest: &Rest, wanted: &str) -> anyhow::Result<()> {
    let existing = link::cluster_name(rest).await.context("cannot read this cluster's name")?;
    if let Some(name) = existing
        && name != wanted
    {
        bail!("this cluster is already named {name:?}, and its links depend on that: pass --name {name}");
    }
    Ok(())
}

async fn apply(rest: &Rest, object: &DynamicObject) -> anyhow::Result<()> {
    let path = manifests::path(object);
    let description = manifests::describe(object);
    // An earlier uninstall may still be deleting the object, and would take what is applied now with it.
    settle::exists(rest, &path, &description).await?;
    rest.write(Write::Apply, &path, object).await.with_context(|| format!("cannot apply {description}"))?;
    Ok(())
}

/// Some platforms keep flow control to themselves, and fedsync works without it.
async fn apply_if_allowed(rest: &Rest, flow_control: &[DynamicObject]) -> anyhow::Result<()> {
    for object in flow_control {
        match apply(rest, object).await {
            Err(error) if error.downcast_ref::<Failure>().is_some_and(|failure| failure.code() == Some(403)) => {
                output::note(&format!(
                    "Members will share the API server with all ServiceAccounts, since flow control is not \
                     installed: {error:#}. With --no-flow-control this is not tried."
                ));
                return Ok(());
            }
            applied => applied?,
        }
    }
    Ok(())
}

pub(super) fn is_established(crd: &CustomResourceDefinition) -> bool {
    let mut conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}

async fn wait_until_established(rest: &Rest, name: &str) -> anyhow::Result<()> {
    let path = Path::all::<CustomResourceDefinition>().join(name);
    let established = || async { Ok(rest.get(&path).await?.filter(is_established)) };
    settle::until(&format!("CustomResourceDefinition {name} to be established"), established).await?;
    Ok(())
}

#[cfg(test)]
mod version_tests {
    use super::*;

    #[test]
    fn a_cluster_that_is_too_old_is_refused_with_both_versions() {
        let error = check_version("v1.29.15-eks-5f8a").unwrap_err().to_string();
        assert!(error.contains("runs Kubernetes 1.29.15") && error.contains("1.30.0 or later"), "{error}");
        for version in ["v1.30.0-gke.100", "v1.34.3+k3s1", "v1.100.0", "v2.0.0", ""] {
            assert!(check_version(version).is_ok(), "{version}");
        }
        let chart = include_str!("../../../deploy/chart/Chart.yaml");
        assert!(chart.contains(&format!("kubeVersion: \">={OLDEST_KUBERNETES}-0\"")));
    }
}
