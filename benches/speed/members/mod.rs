//! The parts that measure a large fleet: one real initiator, with its garbage collector, and simulated members.
//!
//! The parts of one call share a fleet that grows from 20 members to 3,500. None of them meets what an earlier one has
//! left: in between, the initiator is restored from a backup that has only the members, and its controller is restarted.

mod add_on;
mod bare_writes;
mod crowd;
mod events;
mod instances;
mod large_chart;
mod partition;
mod reports;
mod rest;
mod scale;
mod simulated;
mod stopwatch;
mod unrelated;

use std::time::Instant;

use anyhow::Result;
use fedsync::cli::output;

pub use self::scale::Scale;
use self::{crowd::Crowd, reports::Reports};
use crate::figures::Figures;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Reports,
    Unrelated,
    AddOn,
    Instances,
    Partition,
    Rest,
}

/// Each part, after the number of members that it runs with. The fleet only grows.
const PLAN: [(usize, Part); 7] = [
    (scale::SMALL_FLEET, Part::Reports),
    (scale::SMALL_FLEET, Part::Unrelated),
    (500, Part::AddOn),
    (500, Part::Instances),
    (1000, Part::Reports),
    (1000, Part::Partition),
    (3500, Part::Rest),
];

impl Part {
    pub fn all() -> impl Iterator<Item = Self> {
        PLAN.into_iter().map(|(_, part)| part)
    }
}

pub async fn run(wanted: &[Part], scale: Scale, figures: &mut Figures) -> Result<()> {
    let mut crowd = Crowd::start(scale).await?;
    let mut reports = Reports::default();
    for (members, part) in PLAN.into_iter().filter(|(_, part)| wanted.contains(part)) {
        let members = scale.members(members);
        let name = format!("{part:?} with {members} members");
        let started = Instant::now();
        crowd.prepare(members).await?;
        output::note(&format!("{name}: set up in {:.0?}", started.elapsed()));
        let outcome = match part {
            Part::Reports => reports.run(&crowd, figures).await,
            Part::Unrelated => unrelated::run(&mut crowd, figures).await,
            Part::AddOn => add_on::run(&crowd, figures).await,
            Part::Instances => instances::run(&mut crowd, figures).await,
            Part::Partition => partition::run(&mut crowd, figures).await,
            Part::Rest => rest::run(&crowd, figures).await,
        };
        output::note(&format!("{name}: ended after {:.0?}", started.elapsed()));
        if let Err(error) = outcome {
            output::note(&crowd.alice.cluster.controller.process().log_tail(10));
            figures.add_failure(&name, &error);
        }
    }
    Ok(())
}
