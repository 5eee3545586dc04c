//! 500 against 5,000 instances, and what 5,000 cost at a restart and at rest.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;

use crate::{
    figures::Figures,
    fleet::{Fleet, most},
    relay::ROUNDS,
    steps::{Step, Via, keys},
};

const REST: Duration = Duration::from_secs(45);

pub async fn run(figures: &mut Figures) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(fill(500).await?.1);
    }
    rounds.sort_by_key(|round| round.time);
    let small = rounds.swap_remove(ROUNDS / 2);
    let (fleet, large) = fill(5000).await?;
    figures.ratio("Time per instance, 5,000 over 500", large.time, small.time, 1.25);
    let detail = format!("{:.1} writes against {:.1}", large.writes, small.writes);
    figures.add("Writes per instance in that time", large.writes / small.writes, "x", None, detail);
    let detail = format!("{:.1} against {:.1} KiB, over the three controllers", large.memory, small.memory);
    figures.add("Memory per instance, 5,000 over 500", large.memory / small.memory, "x", Some(1.25), detail);
    let memory = fleet.peak_memory()?;
    figures.add(
        "Peak memory with 5,000",
        most(&memory),
        "MiB",
        Some(150.0),
        format!("alice, bob, carol: {memory:.1?}"),
    );

    let before = fleet.settle().await?;
    try_join_all(fleet.sites().map(|site| site.cluster.controller.stop())).await?;
    let (started, idle) = (Instant::now(), fleet.api_servers_cpu()?);
    try_join_all(fleet.sites().map(|site| site.cluster.controller.start())).await?;
    let (took, (ours, servers)) = (started.elapsed(), fleet.cpu()?);
    let detail = format!("all three at once, until /readyz; CPU {ours:.1?}, the API servers' {:.1?}", servers - idle);
    figures.add("Restart with 5,000", took.as_secs_f64(), "s", Some(10.0), detail);
    tokio::time::sleep(REST).await;
    let restarted = fleet.settle().await?;
    figures.add("Writes after that restart", restarted.writes - before.writes, "", Some(0.0), String::new());

    tokio::time::sleep(REST).await;
    let rested = fleet.requests().await?;
    let requests = rested.reads + rested.writes - restarted.reads - restarted.writes;
    figures.add(
        "Requests at rest with 5,000",
        requests,
        "",
        Some(0.0),
        format!("in {REST:?}, but for watches and Leases"),
    );
    Ok(())
}

struct PerInstance {
    time: Duration,
    /// Those made within `time`.
    writes: f64,
    /// KiB
    memory: f64,
}

/// Brings `count` instances to Available on fresh clusters.
async fn fill(count: u32) -> Result<(Fleet, PerInstance)> {
    let fleet = Fleet::start(false).await?;
    fleet.warm_up(Via::Fedsync, "synced").await?;
    let mut settled = fleet.settle().await?;
    let idle: f64 = fleet.peak_memory()?.iter().sum();
    let (mut time, mut writes) = (Duration::ZERO, 0.0);
    for step in [Step::Create, Step::Status] {
        time += fleet.time(Via::Fedsync, step, &keys("synced", 0..count as usize)).await?;
        writes += fleet.requests().await?.writes - settled.writes;
        settled = fleet.settle().await?;
    }
    let memory = (fleet.peak_memory()?.iter().sum::<f64>() - idle) * 1024.0 / f64::from(count);
    Ok((fleet, PerInstance { time: time / count, writes: writes / f64::from(count), memory }))
}
