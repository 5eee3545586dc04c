//! `fedsync restart`

use anyhow::ensure;
use k8s_openapi::jiff::Timestamp;

use super::{
    instance::{self, Edit},
    output,
    status::wait,
    target::Target,
};
use crate::{
    api::{InstanceDeploymentSpec, Json, ObjectId, PartyRow, Restarts, Workload},
    link,
};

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
    let rest = target.connect().await?;
    let name = &args.name;
    let rows = instance::summary(&rest, name).await?.unwrap_or_default().parties;
    let restart = |_: &_, spec: &_| Ok(Edit { spec: restarted(args, spec, &rows)?, cause: None });
    let edited = instance::edit(&rest, name, restart).await?;
    output::say(&format!("Restarting {name} on {}.", args.cluster.as_deref().unwrap_or("every cluster")))?;
    args.wait.after(&rest, name, &edited).await
}

/// `spec` with the present time in its `restarts`. The summary's `rows` name the clusters that selectors match.
fn restarted(args: &Args, spec: &InstanceDeploymentSpec, rows: &[PartyRow]) -> anyhow::Result<InstanceDeploymentSpec> {
    ensure!(
        may_have_pods_to_replace(&spec.workload),
        "a restart would have no effect: the instance has no template, Deployment, StatefulSet or DaemonSet"
    );
    let now = Timestamp::now().to_string();
    let mut restarted = spec.clone();
    let Some(cluster) = &args.cluster else {
        // Every pod is replaced anyway, so the entries of single clusters need not pile up.
        restarted.restarts = Restarts { all: Some(now), ..Restarts::default() };
        return Ok(restarted);
    };
    let named = spec.parties.iter().filter_map(|party| party.cluster.as_deref());
    let clusters: Vec<_> = named.chain(rows.iter().map(|row| row.cluster.as_str())).collect();
    if !clusters.contains(&cluster.as_str()) {
        return Err(instance::no_party(&args.name, cluster, clusters.into_iter()));
    }
    restarted.restarts.clusters.insert(cluster.clone(), now);
    Ok(restarted)
}

/// A chart, a List and an instance for a region are not looked into: they get the benefit of the doubt.
fn may_have_pods_to_replace(workload: &Workload) -> bool {
    let can_restart = |manifest: &Json| {
        let id = ObjectId::of(&manifest.value());
        let is_workload = matches!(id.kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet");
        is_workload || id.is_instance() || id.kind.ends_with("List")
    };
    workload.template.is_some() || workload.chart.is_some() || workload.manifests.iter().any(can_restart)
}
