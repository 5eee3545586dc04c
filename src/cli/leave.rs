//! `fedsync leave`

use anyhow::{Context, bail};

use super::{confirm, output, target::Target};
use crate::{
    api::{InitiatorCluster, InstanceMirror, labels, names},
    link::{self, leave, settle::Metadata},
    member::sweep,
    runtime::{path::Path, rest::Rest, store::Cached, stored::Mirror},
};

const SWEEPS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The initiator, as `kubectl get initiatorclusters` names it
    #[arg(value_parser = link::parse_name)]
    name: String,
    /// Also delete what its instances run here
    #[arg(long)]
    delete_workloads: bool,
    /// Do not ask before deleting workloads
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let (rest, alias) = (target.connect().await?, &args.name);
    link::installed_name(&rest).await?;
    let linked = rest.get::<Metadata>(&Path::all::<InitiatorCluster>().join(alias)).await;
    let linked = linked.with_context(|| format!("cannot read InitiatorCluster {alias:?}"))?.is_some();
    let held = mirrors(&rest, alias).await?;
    if !linked && held.is_empty() && !leave::has_inbox(&rest, alias).await? {
        bail!("this cluster has no link named {alias:?}: `kubectl get initiatorclusters` lists them");
    }
    if args.delete_workloads && instances(&held).next().is_some() {
        let list: String = instances(&held).map(|mirror| format!("  {}\n", mirror.meta.name)).collect();
        confirm::ask(&format!("Instances of {alias:?}:\n{list}Leave, and delete their workloads?"), args.yes)?;
    }

    leave::unlink(&rest, alias).await.with_context(|| format!("cannot delete the link {alias:?}"))?;
    // A running controller may store one more mirror before it sees that the link is gone.
    for _ in 0..SWEEPS {
        let swept = remove(&rest, alias, args.delete_workloads).await;
        if swept.context("the link is ended, but not all is removed: run this command again")? == 0 {
            break;
        }
    }
    leave::remove_inbox_if_unused(&rest, alias).await.context("the link is ended, but its inbox is not removed")?;

    let fate = match (instances(&held).count(), args.delete_workloads) {
        (0, _) => "Nothing of it ran here.".to_owned(),
        (count, true) => format!("Instances deleted: {count}."),
        (count, false) => format!("Instances that keep running: {count}; `fedsync prune` removes them."),
    };
    output::say(&format!("Left {alias:?}. {fate}\nIts admin can now delete this cluster's MemberCluster."))
}

/// Removes the proposals and, if asked, the instances. One that fails holds no other up. Returns how many went.
async fn remove(rest: &Rest, alias: &str, workloads: bool) -> anyhow::Result<usize> {
    let mut outcomes = Vec::new();
    for mirror in mirrors(rest, alias).await?.iter().filter(|mirror| workloads || is_proposal(mirror)) {
        outcomes.push(sweep::remove(rest, mirror).await);
    }
    Ok(outcomes.into_iter().collect::<anyhow::Result<Vec<()>>>()?.len())
}

async fn mirrors(rest: &Rest, alias: &str) -> anyhow::Result<Vec<Mirror>> {
    let (inbox, mut mirrors) = (names::inbox(alias), Vec::new());
    let path = Path::within::<InstanceMirror>(&inbox);
    let listed = rest.list_each(&path, |json| mirrors.push(Mirror::read(json.get()))).await;
    listed.with_context(|| format!("cannot list the mirrors in {inbox}"))?;
    Ok(mirrors)
}

/// A proposal only waits for approval: nothing of it runs.
fn is_proposal(mirror: &Mirror) -> bool {
    mirror.meta.labels.get(labels::PROPOSAL).is_some()
}

fn instances(mirrors: &[Mirror]) -> impl Iterator<Item = &Mirror> {
    mirrors.iter().filter(|mirror| !is_proposal(mirror))
}
