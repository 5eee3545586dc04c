//! `fedsync logs`

mod member;
mod pods;
mod stream;

use anyhow::{Result, bail, ensure};

use self::member::Reached;
use super::{instance, output, status::view, target::Target};
use crate::{api::PartyRow, link};

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    #[arg(value_parser = instance::parse_name)]
    name: String,
    /// The member
    #[arg(long, value_name = "NAME", value_parser = link::parse_name)]
    cluster: String,
    /// Only this role's pods
    #[arg(long, value_name = "NAME", value_parser = link::parse_name)]
    role: Option<String>,
    /// Only this pod
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// The container [default: each pod's default, or its first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Keep printing new lines of the pods that exist now
    #[arg(short, long)]
    follow: bool,
    /// Start with each pod's last N lines [default: all]
    #[arg(long, value_name = "N")]
    tail: Option<u32>,
    /// The log of the container's run before this one
    #[arg(short, long)]
    previous: bool,
    /// Your kubeconfig's context for the member [default: the one named as the member]
    #[arg(long, value_name = "NAME")]
    member_context: Option<String>,
    /// The instance's namespace on the member [default: its own, behind the link's namespacePrefix]
    #[arg(long, value_name = "NAME")]
    member_namespace: Option<String>,
}

pub async fn run(target: &Target, args: &Args) -> Result<()> {
    let (rest, name, cluster) = (target.connect().await?, &args.name, &args.cluster);
    let summary = instance::summary(&rest, name).await?;
    let summary = summary.ok_or_else(|| instance::missing(rest.default_namespace(), name))?;
    let mut rows: Vec<_> = summary.parties.iter().filter(|row| row.cluster == *cluster).collect();
    // A summary of very many parties has no row for the best ones.
    let is_whole = summary.omitted_parties == 0;
    if rows.is_empty() && is_whole {
        return Err(instance::no_party(name, cluster, summary.parties.iter().map(|row| row.cluster.as_str())));
    }
    if let Some(role) = &args.role {
        rows.retain(|row| row.report.role == *role);
        ensure!(!rows.is_empty() || !is_whole, "instance {name:?} has no role {role:?} on {cluster}");
    }
    match member::reach(target, &rest, args).await {
        Ok(member) => print_logs(&member, args).await,
        Err(error) if args.member_context.is_some() => Err(error),
        Err(error) => print_shared(&rows, cluster, &error),
    }
}

async fn print_logs(member: &Reached, args: &Args) -> Result<()> {
    let sources = pods::find(member, args).await?;
    stream::print(member, &sources, args).await
}

fn print_shared(rows: &[&PartyRow], cluster: &str, why: &anyhow::Error) -> Result<()> {
    let why = crate::runtime::text::line(&format!("{why:#}"), 2048);
    let mut shared = false;
    for row in rows.iter().filter(|row| !row.report.causes.is_empty()) {
        shared = true;
        output::say(&format!(
            "{} is {}\n{}",
            view::party_name(row),
            row.report.phase,
            view::troubles(&row.report).join("\n")
        ))?;
    }
    let more = format!(
        "For the logs themselves, name your kubeconfig's context for {cluster} with --member-context. Its admin can \
         also share a crashed container's last lines, by adding Logs to spec.policy.share of the InitiatorCluster"
    );
    if !shared {
        bail!("{cluster} has shared nothing of its pods, and cannot be asked: {why}. {more}");
    }
    output::note(&format!("This is what {cluster} has shared. It cannot be asked for more: {why}.\n{more}."));
    Ok(())
}
