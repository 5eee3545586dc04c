//! `fedsync rollback`

use anyhow::{Context, bail, ensure};

use super::{
    history,
    instance::{self, Edit},
    output,
    status::wait,
    target::Target,
};
use crate::{
    api::{InstanceDeploymentSpec, Reason},
    model::Instance,
    schedule::{self, Fleet},
};

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    #[arg(value_parser = instance::parse_name)]
    name: String,
    /// The revision to return to [default: the one before the current]
    #[arg(long, value_name = "N")]
    to_revision: Option<i64>,
    /// Also return to that revision's parties [default: keep today's]
    #[arg(long)]
    with_parties: bool,
    #[command(flatten)]
    wait: wait::Args,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let name = &args.name;
    let first_read = instance::read_whole(&rest, name).await?;
    let spec = instance::spec_of(&first_read)?;
    let revisions = history::read(&rest, &first_read.meta, spec).await?;
    let chosen = choose(&revisions, args)?;
    let number = chosen.revision;

    let with_parties = chosen.spec.restore_with_parties(spec);
    let restored = if args.with_parties { with_parties.clone() } else { chosen.spec.restore(spec) };
    let offer = (restored != with_parties).then(|| format!("--with-parties restores those of revision {number}"));
    if places_nothing(&first_read, &restored, instance::fleet_if_allowed(&rest).await?.as_ref()) {
        match offer {
            Some(offer) => {
                bail!("a rollback keeps today's parties, which match no cluster, so nothing was changed: {offer}")
            }
            None => bail!("the parties of revision {number} match no cluster, so nothing was changed"),
        }
    }

    let edited = instance::edit(&rest, name, |meta, _| {
        // The revision was chosen for the spec as it was first read. Going on would undo an edit that the user never saw.
        ensure!(
            meta.uid == first_read.meta.uid && meta.generation == first_read.meta.generation,
            "instance {name:?} was edited just now, so nothing was changed: see `fedsync history {name}`"
        );
        Ok(Edit { spec: restored.clone(), cause: Some(format!("rollback to revision {number}")) })
    })
    .await?;
    if edited.changed {
        output::say(&format!("Rolled {name} back to revision {number}."))?;
    } else {
        output::say(&format!("{name} already runs what revision {number} ran."))?;
    }
    if let Some(offer) = offer {
        output::say(&format!("A rollback keeps today's parties and scale: {offer}."))?;
    }
    args.wait.after(&rest, name, &edited).await
}

fn choose<'a>(revisions: &'a [history::Revision], args: &Args) -> anyhow::Result<&'a history::Revision> {
    let name = &args.name;
    match args.to_revision {
        Some(number) => history::find(revisions, name, number),
        None => {
            let previous = revisions.iter().rfind(|revision| !revision.current);
            previous.with_context(|| format!("instance {name:?} has no earlier revision to return to"))
        }
    }
}

/// Whether `restored` is known to match no member. Without the `fleet`, only the controller's decision can tell, and only
/// of today's parties.
fn places_nothing(instance: &Instance, restored: &InstanceDeploymentSpec, fleet: Option<&Fleet>) -> bool {
    if let Some(fleet) = fleet {
        let is_matched = |(name, member): (&String, _)| {
            restored.parties.iter().any(|entry| schedule::entry_matches(entry, name, member))
        };
        return !fleet.iter().any(is_matched);
    }
    let clusters = |spec: &InstanceDeploymentSpec| -> Vec<_> {
        spec.parties.iter().map(|entry| (entry.cluster.clone(), entry.selector.clone())).collect()
    };
    let status = instance::current_status(instance);
    let Some(schedule) = status.and_then(|status| status.schedule.as_ref()) else { return false };
    instance.spec.as_ref().is_ok_and(|today| clusters(today) == clusters(restored))
        && schedule
            .groups
            .iter()
            .all(|group| group.reason == Some(Reason::Dropped) || group.held_by == Some(Reason::MemberNotFound))
}
