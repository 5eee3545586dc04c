//! The guided run. Each step checks, on the clusters themselves, what it shows.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::Api;
use serde_json::{Value, json};

use super::stage::{EXAMPLE, FILE, NAMESPACE, Stage, heading};
use crate::{
    api::{InstanceMirror, InstanceSummary, PartyReport, Phase, Reason, labels, names},
    cli::output,
    testbed::{Cluster, until},
};

const NAME: &str = "scoring";
const FIRST: &str = "nginx:1.28";
const SECOND: &str = "nginx:1.29";
/// The simulated node cannot pull an image with `missing` in its name.
const BROKEN: &str = "nginx:missing";
const LIMIT: Duration = Duration::from_secs(90);

pub async fn run(stage: &Stage) -> Result<()> {
    heading("bob and carol join alice, and let her use one namespace")?;
    tokio::try_join!(stage.link(&stage.bob), stage.link(&stage.carol))?;
    stage.kubectl(&["wait", "--for=condition=Ready", "memberclusters", "--all", "--timeout=90s"]).await?;

    heading("One instance on alice runs on both")?;
    stage.kubectl(&["create", "namespace", NAMESPACE]).await?;
    output::say(&format!("$ cat {FILE}\n{}", EXAMPLE.trim_end()))?;
    create(stage).await?;
    stage.kubectl(&["--context", "bob", "get", "deployments,services"]).await?;

    heading("An update, one cluster at a time")?;
    change(stage, "upgrade", SECOND, json!({"rollout": {"maxConcurrent": 1}})).await?;
    stage.fedsync(&["status", NAME, "--wait"]).await?;
    both_run(stage, SECOND).await?;

    bad_rollout(stage).await?;
    outage(stage).await?;

    heading("The instance once more, to try things on")?;
    create(stage).await
}

async fn create(stage: &Stage) -> Result<()> {
    stage.kubectl(&["apply", "-f", FILE]).await?;
    stage.fedsync(&["status", NAME, "--wait"]).await?;
    both_run(stage, FIRST).await
}

async fn change(stage: &Stage, cause: &str, image: &str, mut spec: Value) -> Result<()> {
    let container = json!({"name": "server", "image": image, "ports": [{"containerPort": 80}]});
    json_patch::merge(&mut spec, &json!({"template": {"spec": {"containers": [container]}}}));
    let patch = json!({"metadata": {"annotations": {labels::CHANGE_CAUSE: cause}}, "spec": spec});
    stage.kubectl(&["patch", "idep", NAME, "--type=merge", "-p", &patch.to_string()]).await.map(drop)
}

async fn bad_rollout(stage: &Stage) -> Result<()> {
    heading("A bad image stops at bob, shows its cause, and never reaches carol")?;
    change(stage, "a mistyped tag", BROKEN, json!({"progressDeadlineSeconds": 2})).await?;
    let cannot_pull = |party: &PartyReport| party.causes.iter().any(|cause| cause.reason == Reason::ImagePullBackOff);
    await_party(stage, "bob", |party| party.phase == Phase::Failed && cannot_pull(party)).await?;
    await_party(stage, "carol", |party| party.reason == Some(Reason::AwaitingRollout)).await?;
    let shown = stage.fedsync(&["status", NAME]).await?;
    ensure!(shown.contains("ImagePullBackOff"), "the status does not show the cause");
    runs(&stage.carol, SECOND).await?;

    heading("It is rolled back")?;
    stage.fedsync(&["rollback", NAME, "--wait"]).await?;
    both_run(stage, SECOND).await?;
    let shown = stage.fedsync(&["history", NAME]).await?;
    ensure!(shown.contains("rollback to revision 2"), "the history does not show the rollback");
    Ok(())
}

async fn outage(stage: &Stage) -> Result<()> {
    heading("fedsync stops on carol: she is Unknown, and her pods run on")?;
    stage.carol.controller.stop().await?;
    await_party(stage, "carol", |party| party.phase == Phase::Unknown).await?;
    stage.fedsync(&["status", NAME]).await?;
    runs(&stage.carol, SECOND).await?;

    heading("The instance is deleted: bob's share goes now, and a tombstone waits for carol")?;
    stage.kubectl(&["delete", "-f", FILE]).await?;
    until("bob's share to go", LIMIT, || runs_nothing(&stage.bob)).await?;
    runs(&stage.carol, SECOND).await?;
    let outbox: Api<InstanceMirror> = Api::namespaced(stage.alice.plane.client(), &names::outbox("carol"));
    let mirror = names::mirror(NAMESPACE, NAME);
    ensure!(outbox.get(&mirror).await?.spec.removal.is_some(), "carol's mirror is no tombstone");
    stage.kubectl(&["get", "instancemirrors", "-A"]).await?;

    heading("carol returns, and the deletion reaches her")?;
    stage.carol.controller.start().await?;
    let confirmed = || async { outbox.get_opt(&mirror).await?.is_none().then_some(()).context("it is still there") };
    until("the tombstone to be confirmed", LIMIT, confirmed).await?;
    runs_nothing(&stage.carol).await?;
    stage.kubectl(&["--context", "carol", "get", "deployments,pods,services"]).await.map(drop)
}

async fn await_party(stage: &Stage, cluster: &str, test: impl Fn(&PartyReport) -> bool) -> Result<()> {
    let summaries: Api<InstanceSummary> = Api::namespaced(stage.alice.plane.client(), NAMESPACE);
    let check = || async {
        let rows = summaries.get(NAME).await?.status.unwrap_or_default().parties;
        let row = rows.iter().find(|row| row.cluster == cluster).context("it has no row")?;
        ensure!(test(&row.report), "it is {}: {}", row.report.phase, row.report.message);
        Ok(())
    };
    until(&format!("{cluster}'s row in the summary"), LIMIT, check).await
}

async fn both_run(stage: &Stage, image: &str) -> Result<()> {
    tokio::try_join!(runs(&stage.bob, image), runs(&stage.carol, image)).map(drop)
}

async fn runs(member: &Cluster, image: &str) -> Result<()> {
    let deployment = json!(Api::<Deployment>::namespaced(member.plane.client(), NAMESPACE).get(NAME).await?);
    let (found, status) = (&deployment["spec"]["template"]["spec"]["containers"][0]["image"], &deployment["status"]);
    let is_right = found == image && status["updatedReplicas"] == 2 && status["availableReplicas"] == 2;
    ensure!(is_right, "{} should run two replicas of {image}, and has {found} with {status}", member.name());
    Ok(())
}

async fn runs_nothing(member: &Cluster) -> Result<()> {
    let (client, all) = (member.plane.client(), Default::default());
    let deployments = Api::<Deployment>::namespaced(client.clone(), NAMESPACE).list(&all).await?.items.len();
    let pods = Api::<Pod>::namespaced(client, NAMESPACE).list(&all).await?.items.len();
    ensure!(deployments + pods == 0, "{} still has {deployments} Deployments and {pods} pods", member.name());
    Ok(())
}
