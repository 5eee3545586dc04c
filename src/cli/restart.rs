//! `fedsync restart`

use k8s_openapi::jiff::Timestamp;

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
    /// Only on this member
    #[arg(long, value_name = "NAME", value_parser = link::parse_name)]
    cluster: Option<String>,
    #[command(flatten)]
    wait: wait::Args,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let (rest, name) = (target.connect().await?, &args.name);
    let rows = instance::summary(&rest, name).await?.unwrap_or_default().parties;
    let edited = instance::edit(&rest, name, |_, spec| {
        let rolls = |kind: &str| ["Deployment", "StatefulSet", "DaemonSet"].contains(&kind) || kind.ends_with("List");
        let workload = &spec.workload;
        anyhow::ensure!(
            workload.template.is_some()
                || workload.chart.is_some()
                || workload.manifests.iter().any(|m| rolls(&crate::api::ObjectId::of(&m.value()).kind)),
            "a restart would have no effect: the instance has no template, Deployment, StatefulSet or DaemonSet"
        );
        let (mut edited, now) = (spec.clone(), Timestamp::now().to_string());
        let named = spec.parties.iter().filter_map(|party| party.cluster.as_deref());
        let clusters = named.chain(rows.iter().map(|row| row.cluster.as_str()));
        match &args.cluster {
            Some(cluster) if !clusters.clone().any(|known| known == cluster) => {
                return Err(instance::no_party(name, cluster, clusters));
            }
            Some(cluster) => drop(edited.restarts.clusters.insert(cluster.clone(), now)),
            // Every pod is replaced anyway, so the entries of single clusters need not pile up.
            None => edited.restarts = crate::api::Restarts { all: Some(now), clusters: Default::default() },
        }
        Ok(Edit { spec: edited, cause: None })
    });
    let edited = edited.await?;
    output::say(&format!("Restarting {name} on {}.", args.cluster.as_deref().unwrap_or("every cluster")))?;
    args.wait.after(&rest, name, &edited).await
}
