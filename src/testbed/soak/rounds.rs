//! The soak's main loop: a round of changes and faults, a wait for the clusters to converge, and the checks.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use fastrand::Rng;
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    desired::STEADY,
    differences::{Differences, Search},
    faults::{Disruption, FaultSequence, ON_CLUSTERS, ON_LINKS},
    fleet::{Fleet, WORKLOAD_NAMESPACE},
    promoter::promote_waiting,
    report::{Happening, Report},
    sightings,
    version::{OnMember, Style, Version},
};
use crate::testbed::audit::{AuditMark, Verb};

const ROUND: Duration = Duration::from_secs(60);
/// What differs after this long counts as leaked, or as never converging.
const GIVE_UP: Duration = Duration::from_secs(180);
/// The chance that a waiting instance is promoted in one second of a round. It is low, so that faults and edits meet
/// closed gates.
const CHANCE_OF_PROMOTION: f64 = 0.125;

pub struct Options {
    /// It chooses the changes and the faults. How they interleave is up to the machine.
    pub seed: u64,
    /// No round starts after this.
    pub duration: Duration,
    pub instances: usize,
    pub between_changes: Duration,
    pub longest_fault: Duration,
    /// Converging more slowly after a round's last fault is a violation.
    pub converge_within: Option<Duration>,
}

/// An error means that the testbed failed. What fedsync did wrong is in the report.
pub async fn run(binary: &Path, options: &Options, progress: impl Fn(&Report)) -> Result<Report> {
    let fleet = &Fleet::start(binary).await?;
    let mut rng = Rng::with_seed(options.seed);
    let mut link_faults = FaultSequence::new(&ON_LINKS, rng.fork(), options.longest_fault);
    let mut cluster_faults = FaultSequence::new(&ON_CLUSTERS, rng.fork(), options.longest_fault);
    let report = Report { seed: options.seed, instances: options.instances, ..Report::default() };
    let mut promoter_rng = rng.fork();
    let _watches = fleet.members.each_ref().map(|member| {
        let watch = sightings::watch(member.name, member.cluster.plane.client(), fleet.journal.clone());
        AbortOnDropHandle::new(tokio::spawn(watch))
    });
    let styles = Style::mix(options.instances);
    let mut soak = Soak { options, fleet, styles, rng, checked_up_to: Default::default(), report };
    fleet.set_instance(&mut *fleet.desired.lock().await, STEADY, Some(Version::steady())).await?;
    for index in 0..options.instances {
        soak.change_instance(index).await?;
    }
    let mut time_to_converge = soak.end_round().await?;
    soak.report.start_memory_mib = fleet.memory();

    let start = Instant::now();
    while time_to_converge.is_some() && start.elapsed() < options.duration {
        if start.elapsed() > options.duration / 2 {
            // The memory at the end says something only of a process that has lived long.
            cluster_faults.kinds.retain(|kind| *kind != Disruption::Kill);
        }
        let end = (Instant::now() + ROUND).min(start + options.duration);
        let faults_ended = CancellationToken::new();
        let faults = async {
            let _signal_on_return = faults_ended.clone().drop_guard();
            tokio::try_join!(link_faults.run(fleet, end), cluster_faults.run(fleet, end))
        };
        let promotions = keep_promoting(fleet, &mut promoter_rng, &faults_ended);
        tokio::try_join!(faults, promotions, soak.keep_changing(&faults_ended))?;

        time_to_converge = soak.end_round().await?;
        if let Some(took) = time_to_converge {
            soak.record_convergence(took);
        }
        soak.report.faults = count_by_kind(link_faults.injected.iter().chain(&cluster_faults.injected));
        soak.report.seconds = start.elapsed().as_secs();
        progress(&soak.report);
    }
    Ok(Report { end_memory_mib: fleet.memory(), ..soak.report })
}

async fn keep_promoting(fleet: &Fleet, rng: &mut Rng, stop: &CancellationToken) -> Result<()> {
    while stop.run_until_cancelled(sleep(Duration::from_secs(1))).await.is_some() {
        promote_waiting(fleet, || rng.f64() < CHANCE_OF_PROMOTION).await?;
    }
    Ok(())
}

fn count_by_kind<'a>(injected: impl Iterator<Item = &'a Disruption>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for disruption in injected {
        *counts.entry(format!("{disruption:?}")).or_default() += 1;
    }
    counts
}

struct Soak<'a> {
    options: &'a Options,
    fleet: &'a Fleet,
    /// Each instance's name and style.
    styles: Vec<(String, Style)>,
    rng: Rng,
    /// How far the deletions in each member's audit log have been checked.
    checked_up_to: [AuditMark; 3],
    report: Report,
}

impl Soak<'_> {
    async fn keep_changing(&mut self, stop: &CancellationToken) -> Result<()> {
        while stop.run_until_cancelled(sleep(self.options.between_changes)).await.is_some() {
            let index = self.rng.usize(..self.options.instances.max(1));
            self.change_instance(index).await?;
        }
        Ok(())
    }

    /// Creates the instance if it does not exist, and otherwise edits or deletes it.
    async fn change_instance(&mut self, index: usize) -> Result<()> {
        let (name, style) = self.styles.get(index).context("the soak has no instances")?;
        let mut desired = self.fleet.desired.lock().await;
        let version = match desired.instances.get(name) {
            Some(version) => version.changed(&mut self.rng),
            None => Some(Version::random(*style, &mut self.rng)),
        };
        let was_written = self.fleet.set_instance(&mut desired, name, version).await?;
        if was_written {
            self.report.operations += 1;
        }
        Ok(())
    }

    /// Waits for the clusters to converge, and checks the round. Returns how long they took, if they did.
    async fn end_round(&mut self) -> Result<Option<Duration>> {
        let start = Instant::now();
        let mut differences = self.await_convergence().await?;
        let took = start.elapsed();
        if differences.is_converged() && !differences.stranded.is_empty() {
            for party in &differences.stranded {
                self.take_back(party).await?;
            }
            differences = self.await_convergence().await?;
        }
        self.check_deletions().await?;
        self.fleet.desired.lock().await.forget_changes();
        let journal = self.fleet.journal.lock();
        self.report.happenings.clone_from(&journal.happenings);
        self.report.wrong_deliveries.clone_from(&journal.violations);

        let outcome = if differences.is_converged() { Some(took) } else { None };
        self.report.leaked.extend(differences.leaked);
        self.report.failures.extend(differences.missing);
        Ok(outcome)
    }

    /// The differences once there are none, or those that remain at the deadline.
    async fn await_convergence(&self) -> Result<Differences> {
        let desired = self.fleet.desired.lock().await;
        let deadline = Instant::now() + GIVE_UP;
        while Instant::now() <= deadline {
            promote_waiting(self.fleet, || true).await?;
            // An error is no reason to give up: a server that has just started may not list every kind yet.
            if let Ok(differences) = Differences::find(self.fleet, &desired, Search::UntilFirst).await
                && differences.is_converged()
            {
                return Ok(differences);
            }
            sleep(Duration::from_secs(1)).await;
        }
        Differences::find(self.fleet, &desired, Search::Everywhere).await
    }

    /// Does what an admin would about a stranded party: applies again what the backup lacked.
    async fn take_back(&mut self, party: &OnMember) -> Result<()> {
        let mut desired = self.fleet.desired.lock().await;
        let mut version = match desired.instances.get(&party.name) {
            Some(version) => version.clone(),
            None => Version::random(style_of(&self.styles, &party.name), &mut self.rng),
        };
        version.members.insert(party.member);
        self.fleet.set_instance(&mut desired, &party.name, Some(version)).await?;
        self.report.stranded += 1;
        Ok(())
    }

    /// Reads the round's deletions from the members' audit logs, and reports those that no change called for.
    async fn check_deletions(&mut self) -> Result<()> {
        let desired = self.fleet.desired.lock().await;
        for (member, checked_up_to) in self.fleet.members.iter().zip(&mut self.checked_up_to) {
            let log = member.cluster.plane.audit_log();
            let round_start = std::mem::replace(checked_up_to, log.mark());
            let mut deleted = BTreeSet::new();
            for request in log.since(round_start)? {
                let has_deleted = matches!(request.verb, Verb::Delete | Verb::DeleteCollection) && request.code < 300;
                if !has_deleted || request.namespace != WORKLOAD_NAMESPACE {
                    continue;
                }
                self.report.deletions += 1;
                if !desired.allows_deletion(&OnMember::new(member.name, &request.name), request.time) {
                    self.report.wrong_deletions.push(format!("{} on {} at {}", request.uri, member.name, request.time));
                }
                deleted.insert(request.name);
            }
            for (instance, _) in deleted.iter().filter_map(|name| name.split_once('-')) {
                if style_of(&self.styles, instance).chart.is_some() && !deleted.contains(instance) {
                    self.fleet.journal.lock().count(Happening::ChartDroppedAnObject);
                }
            }
        }
        Ok(())
    }

    fn record_convergence(&mut self, took: Duration) {
        let tenths_of_a_second = (took.as_secs_f64() * 10.0).round();
        self.report.converge_seconds.push(tenths_of_a_second / 10.0);
        if let Some(limit) = self.options.converge_within
            && took > limit
        {
            self.report.failures.push(format!("a round took {took:.1?} to converge, and the limit is {limit:?}"));
        }
    }
}

fn style_of(styles: &[(String, Style)], instance: &str) -> Style {
    styles.iter().find(|(name, _)| name == instance).map(|(_, style)| *style).unwrap_or_default()
}
