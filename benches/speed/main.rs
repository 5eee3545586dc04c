//! The benchmark: `cargo bench --bench speed [-- PART...]`. `docs/performance.md` has the method.

mod crowding;
mod failover;
mod fairness;
mod figures;
mod fleet;
mod growth;
mod inspection;
mod links;
mod members;
mod meter;
mod pools;
mod relay;
mod steps;
mod takeover;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use figures::Figures;

#[derive(Parser)]
struct Args {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// Divide the sizes and the waits of the fleet's parts by this, to try them out: with 50 they take a few minutes. The
    /// targets are for the full sizes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=50))]
    divide_by: u16,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// Single steps and bursts of 500, against the relay
    Relay,
    /// 500 against 5,000 instances, a restart, and rest
    Growth,
    /// One instance during another namespace's or initiator's burst
    Fairness,
    /// A distant member
    Links,
    /// Claims on a warm pool
    Pools,
    /// A member with 50,000 objects of its own
    Crowding,
    /// A change of leader
    Takeover,
    /// Stand-ins for 200 instances on a member that dies
    Failover,
    /// A member's first answer through the link
    Inspection,
    /// All of the parts below, which share one fleet of simulated members
    Fleet,
    /// A report with 20 members and with 1,000
    Members,
    /// A report, a relabelling and a death beside 100 and 10,000 unrelated instances
    Unrelated,
    /// A 5 MiB add-on on 500 members
    AddOn,
    /// 50 instances on each of 500 members, against the bare writes
    Instances,
    /// Half of 1,000 members are cut off, and return at once
    Partition,
    /// 3,500 members at rest for five minutes
    Rest,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut figures = Figures::default();
    let mut fleet_parts = Vec::new();
    for part in Part::value_variants().iter().filter(|part| args.parts.is_empty() || args.parts.contains(part)) {
        if let Err(error) = run_or_collect(*part, &mut fleet_parts, &mut figures).await {
            figures.add_failure(&format!("{part:?}"), &error);
        }
    }
    if !fleet_parts.is_empty()
        && let Err(error) = members::run(&fleet_parts, members::Scale { divisor: args.divide_by }, &mut figures).await
    {
        figures.add_failure("Setting up the fleet", &error);
    }
    figures.print()
}

/// A part that needs the fleet of simulated members is only added to `fleet_parts`, since those run together.
async fn run_or_collect(part: Part, fleet_parts: &mut Vec<members::Part>, figures: &mut Figures) -> Result<()> {
    match part {
        Part::Relay => relay::run(figures).await?,
        Part::Growth => growth::run(figures).await?,
        Part::Fairness => fairness::run(figures).await?,
        Part::Links => links::run(figures).await?,
        Part::Pools => pools::run(figures).await?,
        Part::Crowding => crowding::run(figures).await?,
        Part::Takeover => takeover::run(figures).await?,
        Part::Failover => failover::run(figures).await?,
        Part::Inspection => inspection::run(figures).await?,
        Part::Fleet => fleet_parts.extend(members::Part::all()),
        Part::Members => fleet_parts.push(members::Part::Reports),
        Part::Unrelated => fleet_parts.push(members::Part::Unrelated),
        Part::AddOn => fleet_parts.push(members::Part::AddOn),
        Part::Instances => fleet_parts.push(members::Part::Instances),
        Part::Partition => fleet_parts.push(members::Part::Partition),
        Part::Rest => fleet_parts.push(members::Part::Rest),
    }
    Ok(())
}
