//! What a crowded member costs its controller, and how long a change of leader takes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fedsync::{
    api::InstanceDeployment,
    runtime::{path::Path, rest::Write},
    testbed::{Controller, LinkOptions, until},
};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::{
    figures::Figures,
    fleet::Site,
    meter,
    steps::{from_clients, instance, keys},
};

pub async fn run(figures: &mut Figures) -> Result<()> {
    let site = Site::start("alice").await?;
    crowd(&site, figures).await?;
    let (first, second) = (&site.cluster.controller, &site.cluster.replica("second")?);
    second.start().await?;
    let started = Instant::now();
    first.stop().await?;
    figures.add("Takeover after SIGTERM", leads(second, started).await?, "s", Some(2.0), String::new());
    first.start().await?;
    let started = Instant::now();
    second.process().kill();
    figures.add("Takeover after kill -9", leads(first, started).await?, "s", Some(20.0), String::new());
    Ok(())
}

async fn leads(replica: &Controller, since: Instant) -> Result<f64> {
    let check = || async {
        ensure!(replica.metrics().await?.sum("fedsync_leader", &[]) == Some(1.0), "it stands by");
        Ok(since.elapsed().as_secs_f64())
    };
    until("the standby leads", Duration::from_secs(60), check).await
}

/// The foreign objects are of a kind that the controller watches, in the namespace that it delivers to.
async fn crowd(site: &Site, figures: &mut Figures) -> Result<()> {
    let options = LinkOptions { namespaces: vec!["crowded".into()], ..LinkOptions::default() };
    site.cluster.link(&site.cluster, &options).await?;
    site.create_namespace("crowded").await?;
    let mut app = instance("app-0", &json!([{"cluster": "alice"}]));
    app["spec"]["config"] = json!({"file": "text"});
    site.rest.write(Write::Create, &Path::within::<InstanceDeployment>("crowded"), &app).await?;
    site.deployments.all(&keys("crowded", 0..1), |deployment| deployment.is_some()).await?;
    let restarted = async || {
        site.cluster.controller.stop().await?;
        site.cluster.controller.start().await?;
        meter::settle(&[&site.rest]).await?;
        meter::peak_memory(site.controller_pid())
    };
    let alone = restarted().await?;
    from_clients(&keys("crowded", 0..50_000), async |key| {
        let foreign = json!({"metadata": {"name": key.name}, "data": {"text": "x".repeat(200)}});
        Ok(site.rest.write(Write::Create, &Path::within::<ConfigMap>("crowded"), &foreign).await.map(drop)?)
    })
    .await?;
    let crowded = meter::peak_memory(site.controller_pid())?.max(restarted().await?);
    let detail = format!("{crowded:.1} against {alone:.1} MiB, while they are created and after a restart");
    figures.add("Memory added by 50,000 foreign objects", crowded - alone, "MiB", None, detail);
    Ok(())
}
