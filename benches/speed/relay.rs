//! fedsync against the relay, in the same run: single steps, and bursts of 500. The relay is the least that any
//! syncer must do: a client that writes each Deployment to all three clusters by itself.

use std::{ops::Range, slice, time::Duration};

use anyhow::Result;
use fedsync::cli::output;

use crate::{
    figures::{Comparison, Figure, Figures, ROUNDS, median},
    fleet::{Fleet, LinkToBob},
    steps::{Step, Via, keys},
};

/// The pause after a single step, so that the writes that follow it do not slow down the next one. It varies, so that the
/// writes that come a second later fall into both kinds of step alike.
const PAUSE_MILLISECONDS: Range<u64> = 150..350;

pub async fn run(figures: &mut Figures) -> Result<()> {
    let fleet = Fleet::start(LinkToBob::Direct).await?;
    fleet.warm_up(Via::Relay, "relay").await?;
    fleet.warm_up(Via::Fedsync, "synced").await?;
    single_steps(&fleet, figures).await?;
    count_writes(&fleet, figures).await?;
    bursts(&fleet, figures).await
}

async fn single_steps(fleet: &Fleet, figures: &mut Figures) -> Result<()> {
    let steps = [
        ("Create", Step::Create, 2.5),
        ("Status back", Step::Status, 1.8),
        ("Update", Step::Update, 2.0),
        ("Delete", Step::Delete, 2.2),
    ];
    let mut chance = fastrand::Rng::with_seed(1);
    for (name, step, target) in steps {
        fleet.settle().await?;
        let mut relay = Vec::new();
        let mut fedsync = Vec::new();
        for number in 0..50 {
            relay.push(fleet.time(Via::Relay, step, &keys("relay", number..number + 1)).await?);
            tokio::time::sleep(Duration::from_millis(chance.u64(PAUSE_MILLISECONDS))).await;
            fedsync.push(fleet.time(Via::Fedsync, step, &keys("synced", number..number + 1)).await?);
            tokio::time::sleep(Duration::from_millis(chance.u64(PAUSE_MILLISECONDS))).await;
        }
        let medians = Comparison { measured: median(fedsync), baseline: median(relay) };
        figures.add(Figure::ratio(format!("{name}, median of 50"), medians).at_most(target));
    }
    fleet.finish_deletions(&keys("synced", 0..50)).await
}

async fn count_writes(fleet: &Fleet, figures: &mut Figures) -> Result<()> {
    // The benchmark itself creates the instance, and twice writes the status of its two Deployments.
    const BENCHMARKS_OWN_WRITES: f64 = 5.0;
    let keys = keys("synced", 50..55);
    for (when, pod_startup) in [("at once", Duration::ZERO), ("after 3 s", Duration::from_secs(3))] {
        fleet.settle().await?;
        let before = fleet.tally().await?;
        for key in &keys {
            fleet.time(Via::Fedsync, Step::Create, slice::from_ref(key)).await?;
            fleet.start_pods(key).await?;
            tokio::time::sleep(pod_startup).await;
            fleet.time(Via::Fedsync, Step::Status, slice::from_ref(key)).await?;
        }
        fleet.settle().await?;
        let after = fleet.tally().await?;
        let each = (after.totals().writes - before.totals().writes) / keys.len() as f64 - BENCHMARKS_OWN_WRITES;
        let figure = Figure::new(format!("Writes from create to ready {when}"), each, "");
        figures.add(figure.at_most(18.0).detail(after.describe_since(&before, keys.len())));
        fleet.time(Via::Fedsync, Step::Delete, &keys).await?;
        fleet.finish_deletions(&keys).await?;
    }
    Ok(())
}

struct Burst {
    name: &'static str,
    step: Step,
    target: f64,
    rounds: Vec<Comparison>,
}

async fn bursts(fleet: &Fleet, figures: &mut Figures) -> Result<()> {
    let mut bursts = [
        Burst { name: "Create 500 at once", step: Step::Create, target: 2.5, rounds: Vec::new() },
        Burst { name: "Status of 500", step: Step::Status, target: 1.5, rounds: Vec::new() },
        Burst { name: "Delete 500", step: Step::Delete, target: 2.5, rounds: Vec::new() },
    ];
    let relayed = keys("relay", 100..600);
    let synced = keys("synced", 100..600);
    let mut controllers_cpu = Duration::ZERO;
    let mut api_servers_cpu = Duration::ZERO;
    for _ in 0..ROUNDS {
        for burst in &mut bursts {
            fleet.settle().await?;
            let baseline = fleet.time(Via::Relay, burst.step, &relayed).await?;
            fleet.settle().await?;
            let requests_before = fleet.tally().await?;
            let before = fleet.cpu()?;
            let measured = fleet.time(Via::Fedsync, burst.step, &synced).await?;
            let after = fleet.cpu()?;
            let requests = fleet.tally().await?.describe_since(&requests_before, synced.len());
            output::note(&format!("{}: {measured:.1?} against {baseline:.1?}; each: {requests}", burst.name));
            burst.rounds.push(Comparison { measured, baseline });
            controllers_cpu += after.controllers - before.controllers;
            api_servers_cpu += after.api_servers - before.api_servers;
        }
        fleet.finish_deletions(&synced).await?;
    }
    for burst in bursts {
        figures.add(Figure::median_ratio(burst.name, burst.rounds).at_most(burst.target));
    }
    fleet.settle().await?;
    figures.add(Figure::peak_memory("Peak memory with 500", &fleet.peak_memory()?).at_most(40.0));
    let cpu = Comparison { measured: controllers_cpu, baseline: api_servers_cpu };
    figures.add(Figure::ratio("CPU over the API servers'", cpu).at_most(0.1));
    Ok(())
}
