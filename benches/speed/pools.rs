//! Claims on a warm pool, against one bare write. Here the member does run its workloads, on the simulated node.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fedsync::{
    api::{ClaimPhase, InstanceClaim, InstanceClaimStatus, InstancePool, InstancePoolStatus},
    runtime::{
        path::Path,
        rest::Write,
        store::{Cached, Key},
        stored::{Meta, Stored},
    },
    testbed::LinkOptions,
};
use futures::future::try_join_all;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{
    figures::{Figures, median},
    fleet::{Site, Watched},
    meter,
    steps::{keys, template},
};

const NAMESPACE: &str = "sandboxes";
const SIZE: i32 = 100;

type Claim = Stored<IgnoredAny, InstanceClaimStatus>;

fn is_bound(claim: Option<&Claim>) -> bool {
    claim.and_then(|claim| claim.status.as_ref()?.phase) == Some(ClaimPhase::Bound)
}

pub async fn run(figures: &mut Figures) -> Result<()> {
    let (alice, bob) = tokio::try_join!(Site::start("alice"), Site::start("bob"))?;
    bob.cluster.plane.start_workloads().await?;
    alice.cluster.link(&bob.cluster, &LinkOptions::default()).await?;
    alice.create_namespace(NAMESPACE).await?;
    let (pool_path, claim_path) = (Path::within::<InstancePool>(NAMESPACE), Path::within::<InstanceClaim>(NAMESPACE));
    let pools = Watched::<Stored<IgnoredAny, InstancePoolStatus>>::start(&alice.rest, pool_path.clone()).await;
    let claims = Watched::<Claim>::start(&alice.rest, claim_path.clone()).await;
    let object = |kind: &str, name: &str, spec| json!({"apiVersion": "fedsync.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let spec = json!({"size": SIZE, "clusters": [{"cluster": "bob"}], "instance": {"template": template("app:1"), "workloadKind": "Pod"}});
    alice.rest.write(Write::Create, &pool_path, &object("InstancePool", "warm", spec)).await?;
    let full = async || {
        meter::settle(&[&alice.rest, &bob.rest]).await?;
        pools
            .all(&[Key::new(NAMESPACE, "warm")], |pool| {
                pool.and_then(|p| p.status.as_ref()).is_some_and(|s| s.ready == SIZE)
            })
            .await
    };
    let create = async |key: &Key| {
        let created = alice
            .rest
            .write(Write::Create, &claim_path, &object("InstanceClaim", &key.name, json!({"pool": "warm"})))
            .await?;
        anyhow::Ok(Meta::read(&String::from_utf8_lossy(&created)))
    };

    full().await?;
    let (mut bound, mut bare, mut writes) = (Vec::new(), Vec::new(), Vec::new());
    for key in keys(NAMESPACE, 0..50).chunks(1) {
        let started = Instant::now();
        let created = create(&key[0]).await?;
        bound.push(claims.all(key, is_bound).await? - started);
        // Every write on a cluster takes the next resourceVersion.
        let now = claims.store.get(&key[0]).context("the claim went")?;
        writes.push(now.meta.resource_version.parse::<u32>()? - created.resource_version.parse::<u32>()?);
        tokio::time::sleep(Duration::from_millis(400)).await;

        let started = Instant::now();
        let patch = json!({"metadata": {"annotations": {"touched": "yes"}}});
        alice.rest.write(Write::Merge, &claim_path.join(&key[0].name), &patch).await?;
        bare.push(started.elapsed());
    }
    figures.ratio("Claim to Bound over a bare write, median of 50", median(bound), median(bare), 5.0);
    figures.add("Writes from claim to Bound, median", median(writes).into(), "", Some(3.0), String::new());

    full().await?;
    let collisions = async || {
        let metrics = alice.cluster.controller.metrics().await?;
        metrics.sum("fedsync_claim_collisions_total", &[]).context("no metric of collisions")
    };
    let (racing, before, started) = (keys(NAMESPACE, 100..200), collisions().await?, Instant::now());
    try_join_all(racing.iter().map(create)).await?;
    let detail = format!("all Bound in {:.2?}", claims.all(&racing, is_bound).await? - started);
    figures.add("Collisions of 100 simultaneous claims", collisions().await? - before, "", Some(9.0), detail);
    Ok(())
}
