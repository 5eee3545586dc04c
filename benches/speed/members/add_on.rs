//! A 5 MiB add-on on 500 members: what it adds to the initiator's etcd, and the controller's peak memory.
//!
//! The add-on is a chart with 5 MiB of ConfigMaps that hold random hexadecimal digits. Those compress to a little over
//! half, which is far worse than the YAML of a real add-on does. Members render charts by default, so the initiator stores
//! the archive in pieces. Each member fetches every piece with its own rights, checks it against its hash, and reports. It
//! runs no helm.
//!
//! The target is for the bytes of etcd's database that are in use, with its history compacted before and after. The raw
//! growth is read before the second compaction, so it also has every earlier version of the mirrors, the status and the
//! summary, and all heartbeats of that time. An API server compacts those away within ten minutes.

use std::{
    slice,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fedsync::{
    runtime::store::Key,
    testbed::{ChartServer, EtcdSize, Plane, programs::Program},
};
use serde_json::json;

use super::{
    crowd::{Crowd, NAMESPACE, every_member},
    large_chart,
};
use crate::{
    figures::{Figure, Figures},
    steps::{is_available, object},
};

const MEBIBYTE: f64 = (1 << 20) as f64;

pub async fn run(crowd: &Crowd, figures: &mut Figures) -> Result<()> {
    let (bytes, members) = (crowd.scale.count(5 << 20), crowd.members.len());
    let name = |what| format!("An add-on of {:.1} MiB on {members} members: {what}", bytes as f64 / MEBIBYTE);
    let plane = &crowd.alice.cluster.plane;
    let archive = large_chart::archive(bytes)?;
    let chart = ChartServer::start([(large_chart::FILE.to_owned(), archive.clone())].into()).await?;
    let mut options = crowd.alice.cluster.controller.options().with_program(&Program::Helm.locate().await?)?;
    options.args.push(format!("--chart-source={}", chart.origin()));
    crowd.restart_controller(options).await?;
    let memory_before = crowd.peak_memory()?;
    let before = compacted_size(plane).await?;

    let key = Key::new(NAMESPACE, "add-on");
    let spec = json!({"chart": {"ref": chart.url(large_chart::FILE)}, "parties": every_member()});
    let started = Instant::now();
    crowd.create(&object("InstanceDeployment", &key.name, &spec)).await?;
    let took = crowd.alice.instances.wait_for_all(slice::from_ref(&key), is_available).await? - started;
    let fetched = crowd.common.take_fetched_bytes();
    ensure!(fetched >= members * archive.len(), "the members fetched only {fetched} bytes of pieces");
    let detail = format!("the members fetched {:.0} MiB; {}", fetched as f64 / MEBIBYTE, crowd.take_strain());
    figures.add(Figure::new(name("until Available"), took.as_secs_f64(), "s").detail(detail));

    crowd.settled_writes().await?;
    let raw = plane.etcd_size().await?;
    let after = compacted_size(plane).await?;
    let detail = format!("in use, after compaction; the archive has {:.2} MiB", archive.len() as f64 / MEBIBYTE);
    figures.add(
        Figure::new(name("growth of etcd"), growth(before.in_use, after.in_use), "MiB").at_most(10.0).detail(detail),
    );
    let detail = format!("in use, before compaction; the file grew by {:.1} MiB", growth(before.file, raw.file));
    figures.add(Figure::new(name("raw growth of etcd"), growth(before.in_use, raw.in_use), "MiB").detail(detail));
    let detail =
        format!("{memory_before:.1} MiB with the members alone; helm, which fetches it, is a process of its own");
    figures.add(Figure::new(name("peak memory"), crowd.peak_memory()?, "MiB").detail(detail));
    Ok(())
}

async fn compacted_size(plane: &Plane) -> Result<EtcdSize> {
    plane.compact().await?;
    // etcd counts a page as free only some transactions after the one that has freed it. Heartbeats supply those.
    tokio::time::sleep(Duration::from_secs(2)).await;
    plane.etcd_size().await
}

/// From bytes to MiB.
fn growth(before: u64, after: u64) -> f64 {
    (after as f64 - before as f64) / MEBIBYTE
}
