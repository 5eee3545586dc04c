//! Makes members report, get new labels and die, and reads what each such event costs the controller.
//!
//! The time is the kernel's count for the controller's threads, from before the first event until 2 s after the last has
//! shown, over the number of events. They are 50 ms apart, so that no two share their work. Heartbeats would drown them,
//! so every member sends one just before, and none until the end. What the controller spends when idle is taken off, at
//! the lower of its rates in the 2 s before and the 2 s after, since either may hold the renewal of all its watches.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fedsync::{
    api::{MemberCluster, PartyRow, Phase},
    model::Summary,
    runtime::{path::Path, rest::Write, store::Key},
};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    crowd::Crowd,
    scale::SMALL_FLEET,
    simulated::{NAME_LABEL, SimulatedMember},
    stopwatch::CpuStopwatch,
};
use crate::{fleet::Watched, steps::from_clients};

const SPACING: Duration = Duration::from_millis(50);
/// For the controller to take in the last heartbeats.
const BEFORE_EVENTS: Duration = Duration::from_millis(500);
const IDLE_SAMPLE: Duration = Duration::from_secs(2);
/// For the others' last heartbeats, [`BEFORE_EVENTS`] and an [`IDLE_SAMPLE`].
const BEFORE_DEATHS: Duration = Duration::from_secs(4);
/// Longer than the controller holds back a status or a summary.
const AFTER_EVENTS: Duration = Duration::from_secs(2);
/// How often each subject reports, or is relabelled.
const ROUNDS: usize = 10;

/// The controller's processor time for each of the `count` events that `events` makes and waits for.
pub async fn cpu_for_each(crowd: &Crowd, count: usize, events: impl Future<Output = Result<()>>) -> Result<Duration> {
    let _held = crowd.common.hold_heartbeats();
    let running: Vec<_> = crowd.members.iter().filter(|member| member.is_running()).collect();
    from_clients(&running, |member| member.send_heartbeat()).await?;
    sleep(BEFORE_EVENTS).await;
    let idle_before = idle_share(crowd).await?;
    let (started, stopwatch) = (Instant::now(), CpuStopwatch::start(crowd.alice.controller_pid())?);
    events.await?;
    sleep(AFTER_EVENTS).await;
    let (took, cpu) = (started.elapsed(), stopwatch.elapsed()?);
    let idle = took.mul_f64(idle_before.min(idle_share(crowd).await?));
    Ok(cpu.saturating_sub(idle) / u32::try_from(count)?)
}

/// The share of a core that the controller takes while nothing happens.
async fn idle_share(crowd: &Crowd) -> Result<f64> {
    let (started, stopwatch) = (Instant::now(), CpuStopwatch::start(crowd.alice.controller_pid())?);
    sleep(crowd.scale.wait(IDLE_SAMPLE)).await;
    Ok(stopwatch.elapsed()?.div_duration_f64(started.elapsed()))
}

/// The first members of the fleet, each with an instance in which it has the first party.
pub struct Subjects<'a> {
    /// In the order of their members.
    pub instances: Vec<Key>,
    pub summaries: &'a Watched<Summary>,
}

impl<'a> Subjects<'a> {
    /// Half of the small fleet. Each one's instance has a second party, on the last member.
    pub async fn with_two_parties(crowd: &Crowd, summaries: &'a Watched<Summary>) -> Result<Self> {
        let last = crowd.members.last().context("there are no members")?;
        let subjects = &crowd.members[..crowd.scale.members(SMALL_FLEET) / 2];
        let parties: Vec<_> =
            subjects.iter().map(|member| json!([{"cluster": member.name}, {"cluster": last.name}])).collect();
        Ok(Self { instances: crowd.deploy("pair", &parties).await?.keys, summaries })
    }

    fn members<'c>(&self, crowd: &'c Crowd) -> &'c [SimulatedMember] {
        &crowd.members[..self.instances.len()]
    }

    pub fn number_of_reports(&self, crowd: &Crowd) -> usize {
        crowd.scale.count(ROUNDS) * self.instances.len()
    }

    /// Each changes its message, and does so again only when its summary has shown that.
    pub async fn cpu_for_a_report(&self, crowd: &Crowd) -> Result<Duration> {
        let reports = async {
            for round in 0..crowd.scale.count(ROUNDS) {
                let message = format!("round {round}");
                for (member, instance) in self.members(crowd).iter().zip(&self.instances) {
                    member.report(instance, Phase::Available, &message).await?;
                    sleep(SPACING).await;
                }
                self.until_first_rows(|row| row.report.message == message).await?;
            }
            Ok(())
        };
        cpu_for_each(crowd, self.number_of_reports(crowd), reports).await
    }

    /// The label is one that instances select by, and neither its old value nor its new one is selected.
    pub async fn cpu_for_a_relabelling(&self, crowd: &Crowd) -> Result<Duration> {
        let count = crowd.scale.count(ROUNDS) * self.instances.len();
        let relabellings = async {
            for member in self.members(crowd).iter().cycle().take(count) {
                let patch = json!({"metadata": {"labels": {NAME_LABEL: format!("moved-{}", fastrand::u64(..))}}});
                crowd.alice.rest.write(Write::Merge, &Path::all::<MemberCluster>().join(&member.name), &patch).await?;
                sleep(SPACING).await;
            }
            Ok(())
        };
        cpu_for_each(crowd, count, relabellings).await
    }

    /// Each sends a last heartbeat and stops. The time is taken from just before the first timeout, until every summary
    /// has its row `Unknown`. They are left dead.
    pub async fn cpu_for_a_death(&self, crowd: &mut Crowd) -> Result<Duration> {
        let first_timeout = Instant::now() + crowd.timing_of(&crowd.members[0])?.member_timeout;
        for member in &mut crowd.members[..self.instances.len()] {
            member.send_heartbeat().await?;
            member.stop();
            sleep(SPACING).await;
        }
        sleep_until(first_timeout - BEFORE_DEATHS).await;
        let deaths = async {
            ensure!(Instant::now() < first_timeout, "the first member timed out before the clock was started");
            self.until_first_rows(|row| row.report.phase == Phase::Unknown).await
        };
        cpu_for_each(crowd, self.instances.len(), deaths).await
    }

    async fn until_first_rows(&self, test: impl Fn(&PartyRow) -> bool) -> Result<()> {
        self.summaries.wait_for_all(&self.instances, |summary| rows(summary).first().is_some_and(&test)).await?;
        Ok(())
    }
}

pub fn rows(summary: Option<&Summary>) -> &[PartyRow] {
    summary.and_then(|summary| summary.status.as_ref()).map_or(&[], |status| &status.parties)
}

/// The members that a summary shows as `Unknown`.
pub fn unknown_members(summary: Option<&Summary>) -> impl Iterator<Item = &str> {
    rows(summary).iter().filter(|row| row.report.phase == Phase::Unknown).map(|row| row.cluster.as_str())
}
