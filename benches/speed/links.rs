//! A distant member must keep up, and not hold up the near one.

use std::time::Duration;

use anyhow::Result;
use fedsync::testbed::Fault;

use crate::{
    figures::Figures,
    fleet::Fleet,
    relay::ROUNDS,
    steps::{Step, Via, keys},
};

pub async fn run(figures: &mut Figures) -> Result<()> {
    let fleet = Fleet::start(true).await?;
    for namespace in ["near", "far"] {
        fleet.warm_up(Via::Fedsync, namespace).await?;
    }
    let (mut distant, mut other, mut status) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let burst = async |namespace, fault| {
            let keys = keys(namespace, round * 500..(round + 1) * 500);
            fleet.proxy.iter().for_each(|proxy| proxy.set(fault));
            fleet.settle().await?;
            let created = fleet.time_each(Via::Fedsync, Step::Create, &keys).await?;
            fleet.settle().await?;
            anyhow::Ok([created[0], created[1], fleet.time(Via::Fedsync, Step::Status, &keys).await?])
        };
        let near = burst("near", Fault::Pass).await?;
        let far = burst("far", Fault::Delay(Duration::from_millis(100))).await?;
        for (rounds, pair) in [&mut distant, &mut other, &mut status].into_iter().zip(far.into_iter().zip(near)) {
            rounds.push(pair);
        }
    }
    figures.ratios("Create 500 over 100 ms of round trip", distant, 2.0);
    figures.ratios("The other member meanwhile", other, 1.1);
    figures.ratios("Status of 500 over 100 ms", status, 2.0);
    Ok(())
}
