//! What one member's report, relabelling and death cost the controller with 10,000 instances that do not concern it,
//! against 100. `events` says how that is timed.
//!
//! Ten of 20 members are measured, and each is a party of one instance. The unrelated instances are `Available` on the
//! other ten, with one party each: half name their member, and half select it by the label that the relabelling changes.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    crowd::Crowd,
    events::Subjects,
    simulated::{NAME_LABEL, SimulatedMember},
};
use crate::figures::{Comparison, Figure, Figures};

const EVENTS: [&str; 3] = ["report", "relabelling", "death"];
/// "The same", with room for noise.
const SAME: f64 = 1.25;

pub async fn run(crowd: &mut Crowd, figures: &mut Figures) -> Result<()> {
    let (few, many) = (crowd.scale.count(100), crowd.scale.count(10_000));
    let summaries = crowd.watch_summaries().await;
    let subjects = Subjects::with_two_parties(crowd, &summaries).await?;
    let measured_members = subjects.instances.len();

    crowd.deploy("few", &parties_on(&crowd.members[measured_members..], few)).await?;
    let with_few = cpu_for_events(crowd, &subjects).await?;
    crowd.restart_members(0..measured_members, &crowd.alice.cluster.plane.url()).await?;
    crowd.deploy("many", &parties_on(&crowd.members[measured_members..], many - few)).await?;
    let with_many = cpu_for_events(crowd, &subjects).await?;

    for ((event, measured), baseline) in EVENTS.into_iter().zip(with_many).zip(with_few) {
        let name = format!("CPU for a member's {event}, {many} unrelated instances over {few}");
        figures.add(Figure::ratio(name, Comparison { measured, baseline }).at_most(SAME));
    }
    figures.add(Figure::new(format!("Peak memory with {many} instances of one party"), crowd.peak_memory()?, "MiB"));
    Ok(())
}

/// For each of [`EVENTS`].
async fn cpu_for_events(crowd: &mut Crowd, subjects: &Subjects<'_>) -> Result<[Duration; 3]> {
    crowd.settled_writes().await?;
    let report = subjects.cpu_for_a_report(crowd).await?;
    let relabelling = subjects.cpu_for_a_relabelling(crowd).await?;
    Ok([report, relabelling, subjects.cpu_for_a_death(crowd).await?])
}

/// The parties of `count` instances, which take turns among `members`.
fn parties_on(members: &[SimulatedMember], count: usize) -> Vec<Value> {
    let ways_to_place = members.iter().flat_map(|member| {
        [json!([{"cluster": member.name}]), json!([{"selector": {"matchLabels": {NAME_LABEL: member.name}}}])]
    });
    ways_to_place.cycle().take(count).collect()
}
