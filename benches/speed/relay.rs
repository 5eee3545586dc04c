//! fedsync against the relay, in the same run: single steps, and bursts of 500.

use std::time::Duration;

use anyhow::Result;

use crate::{
    figures::{Figures, median},
    fleet::{Fleet, most},
    steps::{Step, Via, keys},
};

/// Between single steps, for the writes that follow the one that ends a step.
const PAUSE: Duration = Duration::from_millis(300);
/// A shared machine changes its pace, so bursts take turns with their baseline, and the median counts.
pub const ROUNDS: usize = 3;

pub async fn run(figures: &mut Figures) -> Result<()> {
    let fleet = Fleet::start(false).await?;
    fleet.warm_up(Via::Relay, "relay").await?;
    fleet.warm_up(Via::Fedsync, "synced").await?;
    singles(&fleet, figures).await?;
    writes(&fleet, figures).await?;
    bursts(&fleet, figures).await
}

async fn singles(fleet: &Fleet, figures: &mut Figures) -> Result<()> {
    let steps = [
        ("Create", Step::Create, 3.0),
        ("Status back", Step::Status, 2.0),
        ("Update", Step::Update, 2.5),
        ("Delete", Step::Delete, 2.5),
    ];
    for (name, step, target) in steps {
        fleet.settle().await?;
        let (mut relay, mut took) = (Vec::new(), Vec::new());
        for number in 0..50 {
            for (via, namespace, times) in [(Via::Relay, "relay", &mut relay), (Via::Fedsync, "synced", &mut took)] {
                times.push(fleet.time(via, step, &keys(namespace, number..number + 1)).await?);
                tokio::time::sleep(PAUSE).await;
            }
        }
        figures.ratio(&format!("{name}, median of 50"), median(took), median(relay), target);
    }
    fleet.collect(&keys("synced", 0..50)).await
}

async fn writes(fleet: &Fleet, figures: &mut Figures) -> Result<()> {
    // The instance, and each Deployment's status.
    const OWN: f64 = 3.0;
    let keys = keys("synced", 50..60);
    for (name, start) in [("at once", Duration::ZERO), ("after 3 s", Duration::from_secs(3))] {
        let before = fleet.settle().await?;
        for key in keys.chunks(1) {
            fleet.time(Via::Fedsync, Step::Create, key).await?;
            tokio::time::sleep(start).await;
            fleet.time(Via::Fedsync, Step::Status, key).await?;
        }
        let each = (fleet.settle().await?.writes - before.writes) / keys.len() as f64 - OWN;
        let name = format!("Writes from create to ready {name}");
        figures.add(&name, each, "", Some(20.0), "those that follow readiness included".into());
        fleet.time(Via::Fedsync, Step::Delete, &keys).await?;
        fleet.collect(&keys).await?;
    }
    Ok(())
}

async fn bursts(fleet: &Fleet, figures: &mut Figures) -> Result<()> {
    let (mut ours, mut servers) = (Duration::ZERO, Duration::ZERO);
    let mut steps = [
        ("Create 500 at once", Step::Create, 3.5, Vec::new()),
        ("Status of 500", Step::Status, 1.5, Vec::new()),
        ("Delete 500", Step::Delete, 2.5, Vec::new()),
    ];
    let (relayed, synced) = (keys("relay", 100..600), keys("synced", 100..600));
    for _ in 0..ROUNDS {
        for (_, step, _, pairs) in &mut steps {
            fleet.settle().await?;
            let relay = fleet.time(Via::Relay, *step, &relayed).await?;
            fleet.settle().await?;
            let before = fleet.cpu()?;
            pairs.push((fleet.time(Via::Fedsync, *step, &synced).await?, relay));
            let after = fleet.cpu()?;
            (ours, servers) = (ours + (after.0 - before.0), servers + (after.1 - before.1));
        }
        fleet.collect(&synced).await?;
    }
    for (name, _, target, pairs) in steps {
        figures.ratios(name, pairs, target);
    }
    fleet.settle().await?;
    let memory = fleet.peak_memory()?;
    figures.add("Peak memory with 500", most(&memory), "MiB", Some(40.0), format!("alice, bob, carol: {memory:.1?}"));
    figures.ratio("CPU over the API servers'", ours, servers, 0.1);
    Ok(())
}
