//! `fedsync scale`

mod plan;

use self::plan::{Parties, Request, Scaled};
use super::{
    instance::{self, Edit},
    output,
    status::wait,
    target::Target,
};
use crate::link;

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    #[arg(value_parser = instance::parse_name)]
    name: String,
    /// The new count: per party, or in all under replicaMode Divided
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(i32).range(0..))]
    replicas: i32,
    /// Only on this member, which then keeps a count of its own
    #[arg(long, value_name = "NAME", value_parser = link::parse_name)]
    cluster: Option<String>,
    /// Only this role on that member [default: every role]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    role: Option<String>,
    #[command(flatten)]
    wait: wait::Args,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let (rest, name, replicas) = (target.connect().await?, &args.name, args.replicas);
    let fleet = match instance::fleet(&rest).await {
        Err(failure) if failure.code() == Some(403) => None,
        listed => Some(listed.map_err(instance::explained)?),
    };
    let rows = instance::summary(&rest, name).await?.unwrap_or_default().parties;
    let parties = Parties { fleet: fleet.as_ref(), rows: &rows, namespace: rest.default_namespace() };
    let request = Request { name, replicas, cluster: args.cluster.as_deref(), role: args.role.as_deref() };
    let mut scaled = Scaled::default();
    let edited = instance::edit(&rest, name, |_, spec| {
        scaled = plan::scale(spec, &request, &parties)?;
        Ok(Edit { spec: scaled.spec.clone(), cause: scaled.makes_revision.then(|| format!("scale to {replicas}")) })
    });
    let edited = edited.await?;
    let place = request.cluster.map(|cluster| format!(" on {cluster}")).unwrap_or_default();
    output::say(&match edited.changed {
        true => format!("Scaled {name}{place} to {replicas}."),
        false => format!("{name}{place} is set to {replicas} already."),
    })?;
    scaled.notes.iter().for_each(|note| output::note(note));
    if !args.wait.wait {
        scaled.overruled(&request, &rows).iter().for_each(|why| output::note(&format!("It may not apply on {why}.")));
    }
    let applies = |rows: &[_]| {
        let overruled = scaled.overruled(&request, rows);
        anyhow::ensure!(overruled.is_empty(), "the count does not apply on {}", overruled.join("; "));
        Ok(())
    };
    args.wait.after_checking(&rest, name, &edited, applies).await
}
