//! `fedsync join`

use std::{fs::File, io::Read, path::PathBuf};

use anyhow::Context;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::ResourceExt;

use super::{output, target::Target};
use crate::{
    api::{Approval, InitiatorCluster, PodSecurity, Share},
    link::{
        self,
        invitation::{Invitation, MAX_BYTES},
        join::{self, PolicyChanges, Request},
    },
    runtime::{path::Path, text},
};

#[derive(clap::Args)]
pub struct Args {
    /// The invitation, or - for standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    filename: PathBuf,
    /// What to call the initiator here [default: its own name]
    #[arg(long, value_name = "ALIAS", value_parser = link::parse_name)]
    name: Option<String>,
    /// Hand an existing link, with its workloads, to another cluster or another member name
    #[arg(long)]
    replace: bool,
    /// Accept instances from the initiator's namespaces that match (repeatable; a new link needs one)
    #[arg(long, value_name = "GLOB", value_parser = parse_namespace_glob)]
    allow_namespace: Vec<String>,
    /// Allow only the images that match (repeatable) [default: any]
    #[arg(long, value_name = "GLOB", value_parser = NonEmptyStringValueParser::new())]
    allow_image: Vec<String>,
    /// Put this before the name of each namespace here. It cannot be changed later
    #[arg(long, value_name = "PREFIX")]
    namespace_prefix: Option<String>,
    /// Under Manual, each change waits for `fedsync approve` [default: Automatic]
    #[arg(long, ignore_case = true, value_parser = approvals())]
    approval: Option<Approval>,
    /// The Pod Security level of the namespaces that fedsync creates [default: baseline]
    #[arg(long, value_name = "LEVEL", value_parser = levels())]
    pod_security: Option<PodSecurity>,
    /// The ClusterRole that says what the initiator may create [default: fedsync-workloads]
    #[arg(long, value_name = "NAME")]
    cluster_role: Option<String>,
}

fn parse_namespace_glob(text: &str) -> Result<String, &'static str> {
    let sound = !text.is_empty() && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*' | b'?'));
    sound.then(|| text.to_owned()).ok_or("it can match no namespace: use a-z, 0-9, -, * and ?, and one flag per glob")
}

fn approvals() -> impl TypedValueParser<Value = Approval> {
    let choose =
        |word: String| if word.eq_ignore_ascii_case("Manual") { Approval::Manual } else { Approval::Automatic };
    PossibleValuesParser::new(["Automatic", "Manual"]).map(choose)
}

fn levels() -> impl TypedValueParser<Value = PodSecurity> {
    PossibleValuesParser::new(["privileged", "baseline", "restricted"])
        .try_map(|word| serde_json::from_value(word.into()))
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<()> {
    let bytes = read(&args.filename).with_context(|| format!("cannot read {}", args.filename.display()))?;
    let policy = PolicyChanges {
        namespaces: args.allow_namespace,
        namespace_prefix: args.namespace_prefix,
        cluster_role: args.cluster_role,
        pod_security: args.pod_security,
        images: args.allow_image,
        approval: args.approval,
    };
    let request = Request { invitation: Invitation::parse(&bytes)?, alias: args.name, replace: args.replace, policy };
    let rest = target.connect().await?;
    let link = join::join(&rest, &request).await?;
    let role = &link.spec.policy.cluster_role;
    if let Ok(None) = rest.get::<ClusterRole>(&Path::all::<ClusterRole>().join(role)).await {
        output::note(&format!("warning: there is no ClusterRole {role:?}; nothing can be created until there is"));
    }
    output::say(&text::block(&terms(&link), 64 * 1024))
}

fn read(path: &std::path::Path) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path.as_os_str() == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What the initiator can now do here.
fn terms(link: &InitiatorCluster) -> String {
    let (alias, spec, policy) = (link.name_any(), &link.spec, &link.spec.policy);
    let list = |globs: &[String]| if globs.is_empty() { "(none)".to_owned() } else { globs.join(", ") };
    let prefix = match policy.namespace_prefix.as_str() {
        "" => "of the same name".to_owned(),
        prefix => format!("named {prefix}<namespace>"),
    };
    let level = format!("{:?}", policy.pod_security).to_lowercase();
    let shared = policy.share.iter().map(|share| match share {
        Share::Diagnostics => ", pod reasons and warning events",
        Share::Logs => ", a crashed container's last lines",
    });
    let rights = [
        Some(format!("send instances from its namespaces {}, into namespaces {prefix}", list(&policy.namespaces))),
        Some(format!("create there what ClusterRole {} allows", policy.cluster_role)),
        policy.cluster_resources.as_ref().map(|wide| {
            format!(
                "create cluster-wide what ClusterRole {} allows, from {}",
                wide.cluster_role,
                list(&wide.namespaces)
            )
        }),
        Some(format!(
            "run {}, at Pod Security level {level} and {} in the namespaces that fedsync creates",
            policy.images.as_deref().map_or("any image".to_owned(), |globs| format!("the images {}", list(globs))),
            if policy.quotas.is_empty() { "with no quota" } else { "within the policy's quotas" },
        )),
        policy.adopt.then(|| "take over existing namespaces and objects".to_owned()),
        Some(match (spec.suspend, policy.approval) {
            (true, _) => "change nothing for now, since the link is suspended".to_owned(),
            (false, Approval::Automatic) => "make changes without approval".to_owned(),
            (false, Approval::Manual) => {
                "remove its instances, but change them only after `fedsync approve`".to_owned()
            }
        }),
        Some(format!("see its instances' phases, counts and addresses{}", shared.collect::<String>())),
    ];
    let rights: Vec<_> = rights.into_iter().flatten().collect();
    format!(
        "Joined {alias:?} at {} as member {:?}. It holds no credential of this cluster, and can now:\n  - {}\n\
         To change that: kubectl edit initiatorcluster {alias}",
        spec.server,
        spec.member,
        rights.join("\n  - ")
    )
}
