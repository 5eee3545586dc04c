//! `fedsync rollback`

use anyhow::{Context, ensure};

use super::{
    history,
    instance::{self, Edit},
    output,
    status::wait,
    target::Target,
};

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    #[arg(value_parser = instance::parse_name)]
    name: String,
    /// The revision to return to [default: the one before the current]
    #[arg(long, value_name = "N")]
    to_revision: Option<i64>,
    #[command(flatten)]
    wait: wait::Args,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let (rest, name) = (target.connect().await?, &args.name);
    let (seen, spec) = instance::read(&rest, name).await?;
    let revisions = history::read(&rest, &seen, &spec).await?;
    let then = match args.to_revision {
        Some(number) => history::find(&revisions, name, number)?,
        None => (revisions.iter().rfind(|revision| !revision.current))
            .with_context(|| format!("instance {name:?} has no earlier revision to return to"))?,
    };
    let number = then.revision;
    let edited = instance::edit(&rest, name, |meta, spec| {
        // Someone else's edit would be undone unseen.
        let is_same = (&meta.uid, meta.generation) == (&seen.uid, seen.generation);
        ensure!(is_same, "instance {name:?} was edited just now, so nothing was changed: see `fedsync history {name}`");
        Ok(Edit { spec: then.spec.restore(spec), cause: Some(format!("rollback to revision {number}")) })
    });
    let edited = edited.await?;
    output::say(&match edited.changed {
        true => format!("Rolled {name} back to revision {number}."),
        false => format!("{name} already runs what revision {number} ran. A rollback keeps today's parties and scale."),
    })?;
    args.wait.after(&rest, name, &edited).await
}
