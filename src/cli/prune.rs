//! `fedsync prune`

use anyhow::{Context, anyhow};
use serde::Serialize;
use serde_json::json;

use super::{
    confirm, instance,
    mirrors::{self, Filter},
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{DeletionPolicy, InitiatorCluster, InstanceDeployment, Reason, labels, names},
    initiator::deliver,
    link::leave,
    member::sweep,
    runtime::{
        path::Path,
        rest::{Rest, Write},
        stored::{Meta, Mirror},
        text,
    },
};

/// A member's status writes make a guarded write fail now and then.
const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Do not ask before removing
    #[arg(short, long)]
    yes: bool,
    /// List what is stranded and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run: print the list in this format
    #[arg(short, long, value_enum, requires = "dry_run")]
    output: Option<Format>,
}

/// A line of the list.
#[derive(Serialize)]
struct Listed<'a> {
    instance: String,
    /// Set on an initiator.
    member: Option<&'a str>,
    /// Set on a member.
    initiator: Option<&'a str>,
    objects: usize,
    why: &'a str,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let mut stranded = Vec::new();
    for mirror in args.filter.list(target, &rest, &format!("{},!{}", labels::BOX, labels::PROPOSAL)).await? {
        stranded.extend(why_stranded(&rest, &mirror).await?.map(|why| (mirror, why)));
    }
    let objects = |mirror: &Mirror| mirror.spec.as_ref().map_or(0, |spec| spec.objects.len());
    if let Some(format) = args.output {
        let listed = stranded.iter().map(|(mirror, why)| Listed {
            instance: name(mirror),
            member: names::member_of(&mirror.meta.namespace),
            initiator: names::initiator_of(&mirror.meta.namespace),
            objects: objects(mirror),
            why,
        });
        return output::value(&listed.collect::<Vec<_>>(), format);
    }
    if stranded.is_empty() {
        return match &args.filter.instance {
            Some(name) => {
                Err(anyhow!("no instance {name:?} is stranded: `fedsync prune --dry-run` lists those that are"))
            }
            None => output::say("Nothing is stranded."),
        };
    }
    let rows = stranded
        .iter()
        .map(|(mirror, why)| [name(mirror), place(&mirror.meta), objects(mirror).to_string(), text::line(why, 200)]);
    output::say(&output::table(["INSTANCE", "RUNS", "OBJECTS", "WHY"], rows))?;
    if args.dry_run {
        return Ok(());
    }
    confirm::ask("Delete their workloads?", args.yes)?;

    let mut failures = Vec::new();
    for (mirror, _) in &stranded {
        let what = format!("{} {}", name(mirror), place(&mirror.meta));
        match remove(&rest, &mirror.meta).await {
            // The work goes on even if nobody reads of it.
            Ok(fate) => drop(output::say(&format!("{what}: {fate}"))),
            Err(error) => failures.push(error.context(format!("cannot remove {what}; this command can be run again"))),
        }
    }
    failures.into_iter().next().map_or(Ok(()), Err)
}

fn name(mirror: &Mirror) -> String {
    mirror.spec.as_ref().map(mirrors::source).unwrap_or_default()
}

fn place(meta: &Meta) -> String {
    match names::member_of(&meta.namespace) {
        Some(member) => format!("on {member}"),
        None => format!("here, from {}", names::initiator_of(&meta.namespace).unwrap_or_default()),
    }
}

async fn exists(rest: &Rest, path: &Path) -> anyhow::Result<bool> {
    match instance::get::<Meta>(&rest.metadata_only(), path).await {
        // Its whole kind is gone.
        Err(failure) if failure.code() == Some(404) => Ok(false),
        read => Ok(read?.is_some_and(|meta| !meta.is_deleting())),
    }
}

async fn why_stranded(rest: &Rest, mirror: &Mirror) -> anyhow::Result<Option<String>> {
    if let Some(initiator) = names::initiator_of(&mirror.meta.namespace) {
        if !exists(rest, &Path::all::<InitiatorCluster>().join(initiator)).await? {
            return Ok(Some(format!("there is no InitiatorCluster {initiator:?}")));
        }
        let status = mirror.status.as_ref().filter(|status| status.reason == Some(Reason::Stranded));
        return Ok(status.map(|status| status.message.clone()));
    }
    let flagged = deliver::running(mirror).filter(|spec| spec.stranded);
    let Some(spec) = flagged.filter(|_| names::member_of(&mirror.meta.namespace).is_some()) else { return Ok(None) };
    // The flag stays for as long as the controller is down.
    let path = Path::within::<InstanceDeployment>(&spec.source.namespace).join(&spec.source.name);
    Ok((!exists(rest, &path).await?).then(|| "the instance is missing".to_owned()))
}

/// Looks again first: the question may have been open for long.
async fn remove(rest: &Rest, listed: &Meta) -> anyhow::Result<&'static str> {
    let path = mirrors::path(listed);
    for _ in 0..ATTEMPTS {
        let Some(mirror) = instance::get::<Mirror>(rest, &path).await? else { return Ok("gone already") };
        if mirror.meta.uid != listed.uid || why_stranded(rest, &mirror).await?.is_none() {
            return Ok("spared, since it is no longer stranded");
        }
        if let Some(initiator) = names::initiator_of(&listed.namespace) {
            sweep::remove(rest, &mirror).await?;
            if !exists(rest, &Path::all::<InitiatorCluster>().join(initiator)).await? {
                leave::remove_inbox_if_unused(rest, initiator).await?;
            }
            return Ok("removed");
        }
        let tombstone = deliver::running(&mirror).context("it cannot be read")?.tombstone(DeletionPolicy::Delete);
        let patch = json!([
            {"op": "add", "path": "/metadata/resourceVersion", "value": mirror.meta.resource_version},
            {"op": "add", "path": "/spec", "value": tombstone},
        ]);
        match rest.write(Write::JsonPatch, &path, &patch).await {
            Err(failure) if failure.is_conflict() => {}
            written => return Ok(written.map(|_| "its member is told to remove it")?),
        }
    }
    Err(anyhow!("its mirror keeps changing"))
}
