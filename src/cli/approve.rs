//! `fedsync approve`

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{
    changes,
    colour::Palette,
    confirm, instance,
    mirrors::{self, Filter},
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{InstanceMirror, InstanceMirrorSpec, labels, names},
    initiator::deliver,
    runtime::{
        path::Path,
        rest::{Rest, Write},
        stored::{Meta, Mirror},
    },
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Approve without being asked, if this is the digest that waits
    #[arg(long, requires = "instance")]
    digest: Option<String>,
    /// Show the changes and approve nothing
    #[arg(long, requires = "instance")]
    dry_run: bool,
    /// Print the list as data
    #[arg(short, long, value_enum, conflicts_with = "instance")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Proposal<'a> {
    initiator: &'a str,
    instance: String,
    revision: i64,
    digest: &'a str,
    approved: bool,
    #[serde(skip)]
    meta: &'a Meta,
    #[serde(skip)]
    spec: &'a InstanceMirrorSpec,
}

impl<'a> Proposal<'a> {
    fn of(Mirror { meta, spec, .. }: &'a Mirror) -> Option<Self> {
        let spec = spec.as_ref().ok()?;
        Some(Self {
            initiator: names::initiator_of(&meta.namespace)?,
            instance: mirrors::source(spec),
            revision: spec.revision,
            digest: &spec.digest,
            approved: meta.annotations.get(labels::APPROVED) == Some(&spec.digest),
            meta,
            spec,
        })
    }
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let mirrors = args.filter.list(target, &rest, labels::PROPOSAL).await?;
    let proposals: Vec<_> = mirrors.iter().filter_map(Proposal::of).collect();
    match (&args.filter.instance, proposals.as_slice()) {
        (None, _) => list(&proposals, args.output),
        (Some(_), [proposal]) => review(&rest, proposal, args).await,
        (Some(name), []) => bail!("no instance {name:?} waits for approval: `fedsync approve` lists those that do"),
        (Some(name), several) => {
            let all: Vec<_> = several.iter().map(|p| format!("{} from {}", p.instance, p.initiator)).collect();
            bail!("{name:?} could be {}: give NAMESPACE/NAME or --initiator", all.join(" or "))
        }
    }
}

fn list(proposals: &[Proposal], format: Option<Format>) -> anyhow::Result<()> {
    let row = |p: &Proposal| {
        let state = if p.approved { "approved" } else { "waiting" };
        [p.initiator, &p.instance, &p.revision.to_string(), p.digest, state].map(str::to_owned)
    };
    match format {
        Some(format) => output::value(&proposals, format),
        None if proposals.is_empty() => output::say("Nothing waits for approval."),
        None => output::say(&output::table(
            ["INITIATOR", "INSTANCE", "REVISION", "DIGEST", "STATE"],
            proposals.iter().map(row),
        )),
    }
}

async fn review(rest: &Rest, proposal: &Proposal<'_>, args: &Args) -> anyhow::Result<()> {
    let Proposal { initiator, instance, revision, digest, meta, spec, .. } = proposal;
    // The approval is of the digest, so that must be the digest of what is shown.
    ensure!(spec.computed_digest() == *digest, "the proposal for {instance} does not match its own digest");
    if let Some(given) = args.digest.as_deref().filter(|given| given != digest) {
        bail!("digest {given:?} is not the one that waits, so nothing was approved: review {instance} again");
    }
    let name = names::mirror(&spec.source.namespace, &spec.source.name);
    let accepted = instance::get::<Mirror>(rest, &Path::within::<InstanceMirror>(&meta.namespace).join(&name)).await?;
    let accepted = accepted.as_ref().and_then(deliver::running);
    let against = accepted.map_or("Nothing of it runs yet".to_owned(), |old| format!("Revision {} runs", old.revision));
    let changes = changes::between(accepted, spec, Palette::for_stdout())?.join("\n");
    let review =
        format!("{instance} from {initiator}: revision {revision}, digest {digest}. {against}.\n\n{changes}\n");
    // Not an io::Error: a reader that has gone counts as success, and nothing is approved here.
    output::say(&review).map_err(|error| anyhow::anyhow!("cannot show the changes: {error}"))?;
    if args.dry_run {
        return Ok(());
    }
    if args.digest.is_none() {
        confirm::ask_unless("Approve?", &format!("--digest {digest}"))?;
    }
    // Each new version gets a new proposal, and so a new UID.
    let patch = json!({"metadata": {"uid": meta.uid, "annotations": {labels::APPROVED: digest}}});
    match rest.write(Write::Merge, &mirrors::path(meta), &patch).await {
        Err(failure) if matches!(failure.code(), Some(404 | 409 | 422)) => {
            bail!("{instance} changed or was withdrawn after this review, so nothing was approved: review it again")
        }
        written => written.context("cannot record the approval")?,
    };
    output::say(&format!("Approved digest {digest} of {instance}."))
}
