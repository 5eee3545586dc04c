//! The soak: real controllers on three clusters, under steady change and random faults.
//!
//! It runs in rounds. After each, the clusters must come to hold exactly what the ledger says, and every deletion in
//! the members' audit logs must follow from a decision of that round.

mod faults;
mod ledger;
mod stage;
mod survey;

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::Result;
use fastrand::Rng;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::{
    faults::{Lane, ON_CLUSTERS, ON_LINKS, Trouble},
    ledger::Version,
    stage::{Stage, workload_namespace},
    survey::Survey,
};
use super::{AuditMark, Verb};

const CLUSTERS: [&str; 3] = ["alice", "bob", "carol"];
/// How many kinds of fault there are.
pub const KINDS_OF_FAULT: usize = ON_LINKS.len() + ON_CLUSTERS.len();
const ROUND: Duration = Duration::from_secs(60);
/// What differs after this long counts as leaked, or as never converging.
const GIVE_UP: Duration = Duration::from_secs(180);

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

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub seed: u64,
    pub seconds: u64,
    pub instances: usize,
    pub operations: usize,
    pub faults: BTreeMap<String, usize>,
    /// Objects that the members deleted.
    pub deletions: usize,
    pub wrong_deletions: Vec<String>,
    pub leaked: Vec<String>,
    /// Parties that a restore stranded, and that were taken back.
    pub stranded: usize,
    /// For each round, from the end of its last fault.
    pub converge_seconds: Vec<f64>,
    /// What else went wrong.
    pub failures: Vec<String>,
    pub start_memory_mib: BTreeMap<&'static str, u64>,
    pub end_memory_mib: BTreeMap<&'static str, u64>,
}

impl Report {
    pub fn passed(&self) -> bool {
        self.wrong_deletions.is_empty() && self.leaked.is_empty() && self.failures.is_empty()
    }
}

struct Soak<'a> {
    options: &'a Options,
    stage: &'a Stage,
    rng: Rng,
    /// How far each member's audit log has been judged.
    judged: [AuditMark; 3],
    report: Report,
}

/// An error means that the testbed failed. What fedsync did wrong is in the report.
pub async fn run(binary: &Path, options: &Options, progress: impl Fn(&Report)) -> Result<Report> {
    let stage = &Stage::start(binary).await?;
    let mut rng = Rng::with_seed(options.seed);
    let mut links = Lane::new(&ON_LINKS, rng.fork(), options.longest_fault);
    let mut clusters = Lane::new(&ON_CLUSTERS, rng.fork(), options.longest_fault);
    let report = Report { seed: options.seed, instances: options.instances, ..Report::default() };
    let mut soak = Soak { options, stage, rng, judged: Default::default(), report };
    for index in 0..options.instances {
        soak.change(index).await?;
    }
    let mut converged = soak.close_round().await?.is_some();
    soak.report.start_memory_mib = stage.memory();

    let start = Instant::now();
    while converged && start.elapsed() < options.duration {
        if start.elapsed() > options.duration / 2 {
            // The memory at the end says something only of a process that has lived long.
            clusters.kinds.retain(|trouble| *trouble != Trouble::Kill);
        }
        let (end, over) = ((Instant::now() + ROUND).min(start + options.duration), CancellationToken::new());
        let faults = async {
            let _over = over.clone().drop_guard();
            tokio::try_join!(links.run(stage, end), clusters.run(stage, end))
        };
        tokio::try_join!(faults, soak.keep_changing(&over))?;
        let took = soak.close_round().await?;
        converged = took.is_some();

        let report = &mut soak.report;
        report.converge_seconds.extend(took.map(|took| (took.as_secs_f64() * 10.0).round() / 10.0));
        if let Some((took, limit)) = took.zip(options.converge_within).filter(|(took, limit)| took > limit) {
            report.failures.push(format!("a round took {took:.1?} to converge, and the limit is {limit:?}"));
        }
        for trouble in links.dealt.iter().chain(&clusters.dealt) {
            let count = links.dealt.iter().chain(&clusters.dealt).filter(|other| *other == trouble).count();
            report.faults.insert(format!("{trouble:?}"), count);
        }
        report.seconds = start.elapsed().as_secs();
        progress(report);
    }
    Ok(Report { end_memory_mib: stage.memory(), ..soak.report })
}

impl Soak<'_> {
    async fn keep_changing(&mut self, over: &CancellationToken) -> Result<()> {
        while over.run_until_cancelled(sleep(self.options.between_changes)).await.is_some() {
            let index = self.rng.usize(..self.options.instances.max(1));
            self.change(index).await?;
        }
        Ok(())
    }

    async fn change(&mut self, index: usize) -> Result<()> {
        let (name, mut ledger) = (format!("i{index}"), self.stage.ledger.lock().await);
        let version = match ledger.instances.get(&name) {
            Some(version) => version.changed(&mut self.rng),
            None => Some(Version::random(&mut self.rng)),
        };
        self.report.operations += usize::from(self.stage.set(&mut ledger, &name, version).await?);
        Ok(())
    }

    /// Waits for the clusters to converge, and judges the round. Returns how long they took, if they did.
    async fn close_round(&mut self) -> Result<Option<Duration>> {
        let start = Instant::now();
        let mut survey = self.settle().await?;
        let took = start.elapsed();
        let mut ledger = self.stage.ledger.lock().await;
        if survey.is_converged() && !survey.stranded.is_empty() {
            // As an admin would: apply again what the backup lacked.
            self.report.stranded += survey.stranded.len();
            for (member, name) in &survey.stranded {
                let mut version = ledger.instances.get(name).cloned().unwrap_or_else(|| Version::random(&mut self.rng));
                version.members.insert(member);
                self.stage.set(&mut ledger, name, Some(version)).await?;
            }
            drop(ledger);
            survey = self.settle().await?;
            ledger = self.stage.ledger.lock().await;
        }
        let namespace = workload_namespace();
        for (member, judged) in self.stage.members.iter().zip(&mut self.judged) {
            let log = member.cluster.plane.audit_log();
            for request in log.since(std::mem::replace(judged, log.mark()))? {
                let deletes = matches!(request.verb, Verb::Delete | Verb::DeleteCollection) && request.code < 300;
                if !deletes || request.namespace != namespace {
                    continue;
                }
                self.report.deletions += 1;
                if !ledger.allows_deletion(&(member.name, request.name.clone()), request.time) {
                    self.report.wrong_deletions.push(format!("{} on {} at {}", request.uri, member.name, request.time));
                }
            }
        }
        ledger.converged();
        let converged = survey.is_converged();
        self.report.leaked.extend(survey.leaked);
        self.report.failures.extend(survey.lacking);
        Ok(converged.then_some(took))
    }

    async fn settle(&self) -> Result<Survey> {
        let (ledger, deadline) = (self.stage.ledger.lock().await, Instant::now() + GIVE_UP);
        loop {
            let is_last = Instant::now() > deadline;
            match Survey::take(self.stage, &ledger, is_last).await {
                Ok(survey) if survey.is_converged() => return Ok(survey),
                outcome if is_last => return outcome,
                // A server that has just started may not list every kind yet.
                _ => sleep(Duration::from_secs(1)).await,
            }
        }
    }
}
