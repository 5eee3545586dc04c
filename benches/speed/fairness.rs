//! A burst must not hold up another namespace, nor another initiator of the same member.

use std::time::Instant;

use anyhow::Result;
use fedsync::{
    api::InstanceDeployment,
    runtime::{path::Path, rest::Write, store::Key},
    testbed::LinkOptions,
};
use serde_json::json;

use crate::{
    figures::Figures,
    fleet::Fleet,
    steps::{Step, Via, instance, keys},
};

pub async fn run(figures: &mut Figures) -> Result<()> {
    let fleet = Fleet::start(false).await?;
    let [bob, carol] = &fleet.members;
    carol.cluster.link(&bob.cluster, &LinkOptions::default()).await?;
    carol.create_namespace("peer").await?;
    let from_carol = async |name| {
        let (started, app) = (Instant::now(), instance(name, &json!([{"cluster": "bob"}])));
        carol.rest.write(Write::Create, &Path::within::<InstanceDeployment>("peer"), &app).await?;
        anyhow::Ok(bob.deployments.all(&[Key::new("peer", name)], |deployment| deployment.is_some()).await? - started)
    };
    from_carol("warm-up").await?;
    for namespace in ["busy", "quiet"] {
        fleet.warm_up(Via::Fedsync, namespace).await?;
    }
    fleet.settle().await?;

    let (busy, quiet) = (keys("busy", 0..500), keys("quiet", 0..1));
    let latecomers = async {
        fleet.alice.instances.all(&busy[..400], |instance| instance.is_some()).await?;
        tokio::try_join!(fleet.time(Via::Fedsync, Step::Create, &quiet), from_carol("late"))
    };
    let (burst, (namespace, peer)) = tokio::try_join!(fleet.time(Via::Fedsync, Step::Create, &busy), latecomers)?;
    for (whence, took) in [("namespace", namespace), ("initiator", peer)] {
        let name = format!("One instance of another {whence}, during a burst");
        figures.add(&name, took.as_secs_f64(), "s", Some(1.0), format!("the burst took {burst:.1?}"));
    }
    Ok(())
}
