//! What one member's report costs the controller with 1,000 members, against 20. `events` says how that is timed.
//!
//! There are three readings: the report is on an instance with two parties; it is on an instance that is on every member,
//! and comes alone, so that the summary is written for it; and it is one of 100 a second on that instance.
//!
//! The instance on every member also gives the time from its creation to `Available`, and the size of its summary when
//! half of the members fail with the longest message.

use std::time::Duration;

use anyhow::{Result, ensure};
use fedsync::{
    api::{InstanceSummary, PartyReport, Phase},
    runtime::{path::Path, rest::parse, store::Key},
};

use super::{
    crowd::{Crowd, Deployed, every_member},
    events::{Subjects, cpu_for_each},
};
use crate::{
    figures::{Comparison, Figure, Figures},
    steps::from_clients,
};

const READINGS: [&str; 3] =
    ["a report on two parties", "a lone report on all members", "each of 100 reports a second on all members"];

/// The part runs twice, and compares the second fleet with the first.
#[derive(Default)]
pub struct Reports {
    first: Option<Costs>,
}

struct Costs {
    members: usize,
    /// For each of [`READINGS`].
    cpu: [Duration; 3],
}

impl Reports {
    pub async fn run(&mut self, crowd: &Crowd, figures: &mut Figures) -> Result<()> {
        let costs = measure(crowd, figures).await?;
        let Some(first) = &self.first else {
            self.first = Some(costs);
            return Ok(());
        };
        for ((reading, measured), baseline) in READINGS.into_iter().zip(costs.cpu).zip(first.cpu) {
            let name = format!("CPU for {reading}, {} members over {}", costs.members, first.members);
            figures.add(Figure::ratio(name, Comparison { measured, baseline }).at_most(2.0));
        }
        Ok(())
    }
}

async fn measure(crowd: &Crowd, figures: &mut Figures) -> Result<Costs> {
    let members = crowd.members.len();
    let figure = |what: &str, value, unit| Figure::new(format!("{members} members: {what}"), value, unit);
    let summaries = crowd.watch_summaries().await;
    let pairs = Subjects::with_two_parties(crowd, &summaries).await?;
    crowd.settled_writes().await?;
    let on_two_parties = pairs.cpu_for_a_report(crowd).await?;

    let Deployed { keys, took } = crowd.deploy("everywhere", &[every_member()]).await?;
    let each = took.as_secs_f64() * 1000.0 / members as f64;
    figures.add(figure("create to Available, each", each, "ms").detail(format!("{took:.2?} in all")));
    let instance = keys[0].clone();
    let first_member = Subjects { instances: keys, summaries: &summaries };

    let before = crowd.settled_writes().await?;
    let alone = first_member.cpu_for_a_report(crowd).await?;
    let after_lone = crowd.writes().await?;
    let writes = writes_caused_by_each(after_lone - before, first_member.number_of_reports(crowd));
    figures.add(figure("writes for a lone report", writes, "").detail(format!("and {alone:.2?} of CPU")));

    let reports = crowd.scale.count(1000);
    let steady = cpu_for_each(crowd, reports, report_steadily(crowd, &instance, reports)).await?;
    let writes = writes_caused_by_each(crowd.writes().await? - after_lone, reports);
    figures
        .add(figure("writes for each of 100 reports a second", writes, "").detail(format!("and {steady:.2?} of CPU")));
    ensure!(crowd.take_lapsed_members().is_empty(), "heartbeats were held back for longer than the timeout");

    let (kibibytes, rows_left_out) = largest_summary(crowd, &instance).await?;
    let detail = format!("half failing, and listed first; {rows_left_out} rows left out");
    figures.add(figure("size of the summary", kibibytes, "KiB").at_most(256.0).detail(detail));
    figures.add(figure("peak memory", crowd.peak_memory()?, "MiB"));
    Ok(Costs { members, cpu: [on_two_parties, alone, steady] })
}

/// The members take turns to report, 100 times a second in all.
async fn report_steadily(crowd: &Crowd, instance: &Key, reports: usize) -> Result<()> {
    let mut ticks = tokio::time::interval(Duration::from_millis(10));
    for (number, member) in (0..reports).zip(crowd.members.iter().cycle()) {
        ticks.tick().await;
        member.report(instance, Phase::Available, &format!("report {number}")).await?;
    }
    Ok(())
}

/// Its size in KiB, and how many rows it leaves out.
async fn largest_summary(crowd: &Crowd, instance: &Key) -> Result<(f64, i32)> {
    let message = "x".repeat(PartyReport::MAX_MESSAGE);
    let failing = &crowd.members[crowd.members.len() / 2..];
    from_clients(failing, |member| member.report(instance, Phase::Failed, &message)).await?;
    crowd.settled_writes().await?;

    let path = Path::within::<InstanceSummary>(&instance.namespace).join(&instance.name);
    let stored = crowd.alice.rest.read(&path).await?;
    let status = parse::<InstanceSummary>(&stored)?.status.unwrap_or_default();
    let failing_at_the_top = status.parties.iter().take_while(|row| row.report.phase == Phase::Failed).count();
    ensure!(failing_at_the_top == failing.len(), "the failing parties are not first");
    Ok((stored.len() as f64 / 1024.0, status.omitted_parties))
}

/// Each report is itself one of the writes, and is left out.
fn writes_caused_by_each(writes: f64, reports: usize) -> f64 {
    writes / reports as f64 - 1.0
}
