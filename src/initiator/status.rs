//! Finishes an instance's status and its summary, in one place for every way out of a run.

use k8s_openapi::jiff::Timestamp;

use super::summary::Rows;
use crate::{
    api::{
        ConditionType, InstanceDeploymentSpec, InstanceDeploymentStatus, InstanceSummaryStatus, PartyRow, Phase,
        Reason, ReplicaMode, labels,
    },
    render,
    runtime::{
        conditions::{self, Conditions},
        events::Note,
        problem::Problem,
        stored::Meta,
        text,
    },
};

/// What a run found, beyond the parties' rows.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The number of the spec's revision.
    pub revision: Option<i64>,
    /// What is wrong with the instance as a whole.
    pub problem: Option<Problem>,
    /// The failure that stops a staged rollout.
    pub halted: Option<String>,
    /// A staged rollout has clusters to change or to wait for.
    pub rolling: bool,
    /// The revision that runs, or is about to, in place of the spec's.
    pub fallback: Option<i64>,
    /// The chart's hooks that are not run.
    pub skipped_hooks: Vec<String>,
}

pub struct Observed<'a> {
    pub meta: &'a Meta,
    pub spec: Option<&'a InstanceDeploymentSpec>,
    pub before: &'a InstanceDeploymentStatus,
    pub outcome: &'a Outcome,
    pub now: Timestamp,
}

pub struct Finished {
    pub status: InstanceDeploymentStatus,
    pub summary: InstanceSummaryStatus,
    /// The event to record when this status is written.
    pub note: Option<Note>,
}

pub fn finish(observed: &Observed, rows: Rows) -> Finished {
    let Observed { meta, before, outcome, now, .. } = *observed;
    let rolled_back = observed.rolled_back();
    let (phase, reason, message) = observed.headline(&rows, rolled_back.as_deref());
    let stalled =
        phase != Phase::Terminating && (phase == Phase::Failed || outcome.halted.is_some() || rolled_back.is_some());
    let ready = phase == Phase::Available && !stalled;
    let maker = Conditions { before: &before.conditions, generation: Some(meta.generation), now };
    let flag = |kind, holds| maker.make(kind, holds, reason, if holds { &message } else { "" });
    let mut conditions = vec![
        maker.make(ConditionType::Ready, ready, reason, &message),
        flag(ConditionType::Reconciling, !ready && !stalled),
        flag(ConditionType::Stalled, stalled),
    ];
    conditions
        .extend(rolled_back.iter().map(|why| maker.make(ConditionType::RolledBack, true, Reason::RolledBack, why)));
    if !outcome.skipped_hooks.is_empty() {
        let hooks = format!("these hooks are not run: {}", outcome.skipped_hooks.join(", "));
        conditions.push(maker.make(ConditionType::HooksSkipped, true, Reason::HooksSkipped, &hooks));
    }
    if let Some(why) = observed.spec.and_then(|spec| render::ignores_replicas(spec, &meta.name)) {
        conditions.push(maker.make(ConditionType::ReplicasIgnored, true, Reason::ReplicasIgnored, why));
    }
    let count = |parties: usize| i32::try_from(parties).unwrap_or(i32::MAX);
    let revision = outcome.revision.or(before.revision);
    let status = InstanceDeploymentStatus {
        observed_generation: Some(meta.generation),
        revision,
        phase: Some(phase),
        replicas: observed.spec.map_or(0, |spec| replicas(spec, &rows.parties)),
        available_parties: count(rows.available()),
        total_parties: count(rows.parties.len()),
        last_available_revision: if ready && !outcome.rolling { revision } else { before.last_available_revision },
        rolled_back_revision: revision.filter(|_| rolled_back.is_some()),
        conditions,
    };
    // A member whose policy has been tightened runs on as it is, and says that no change will get through.
    let notice = |row: &PartyRow| Some((row.report.reason.filter(|r| *r != Reason::ReplicasIgnored)?, describe(row)));
    let said = if ready { rows.parties.iter().find_map(notice) } else { Some((reason, message.clone())) };
    let mut summary = InstanceSummaryStatus {
        observed_generation: meta.generation,
        revision: outcome.fallback.or(revision),
        phase,
        reason: said.as_ref().map(|(reason, _)| *reason),
        message: said.map(|(_, words)| text::line(&words, 512)).unwrap_or_default(),
        available_parties: status.available_parties,
        total_parties: status.total_parties,
        ..InstanceSummaryStatus::default()
    };
    rows.fill(&mut summary);
    let was_stalled =
        conditions::find(&before.conditions, ConditionType::Stalled).filter(|stalled| stalled.status == "True");
    let is_staged = observed.spec.is_some_and(|spec| spec.rollout.is_some());
    let note = if stalled && was_stalled.is_none_or(|was| was.reason != reason.to_string()) {
        Some(Note { warning: true, reason, message })
    } else if is_staged && status.last_available_revision != before.last_available_revision {
        let message = format!("revision {} is available everywhere", revision.unwrap_or_default());
        Some(Note { warning: false, reason: Reason::Available, message })
    } else {
        None
    };
    Finished { status, summary, note }
}

impl Observed<'_> {
    /// The failure is gone once the rollback is made, so its words are carried from status to status.
    fn rolled_back(&self) -> Option<String> {
        let Outcome { revision, fallback, halted, .. } = self.outcome;
        let recorded = conditions::find(&self.before.conditions, ConditionType::RolledBack).map(|c| c.message.clone());
        let recorded = recorded.filter(|_| self.before.rolled_back_revision == revision.or(self.before.revision));
        let Some((revision, fallback)) = revision.zip(*fallback) else {
            return recorded.filter(|_| revision.is_none());
        };
        let cause = halted.as_deref().unwrap_or_default();
        recorded
            .or_else(|| Some(format!("revision {revision} failed and was rolled back to revision {fallback}; {cause}")))
    }

    fn headline(&self, rows: &Rows, rolled_back: Option<&str>) -> (Phase, Reason, String) {
        if self.meta.is_deleting() {
            let waits = rows.leaving.first().map_or("being removed".to_owned(), describe);
            return (Phase::Terminating, Reason::Terminating, waits);
        }
        let phase = rows.phase();
        match (&self.outcome.problem, rolled_back, &self.outcome.halted, rows.worst()) {
            (Some(problem), ..) => {
                (problem.phase, problem.reason.unwrap_or(Reason::Progressing), problem.message.clone())
            }
            (_, Some(why), ..) => (phase, Reason::RolledBack, why.to_owned()),
            (_, _, Some(halted), _) => (phase, Reason::RolloutHalted, halted.clone()),
            (.., None) => (phase, Reason::NoParties, "no MemberCluster matches the parties".to_owned()),
            _ if phase == Phase::Available => (phase, Reason::Available, "every party is available".to_owned()),
            (.., Some(worst)) => {
                let plain = if phase == Phase::Progressing { Reason::Progressing } else { Reason::ReplicasUnavailable };
                (phase, worst.report.reason.unwrap_or(plain), describe(worst))
            }
        }
    }
}

/// A party and its message.
pub fn describe(row: &PartyRow) -> String {
    match row.report.role.as_str() {
        labels::MAIN_ROLE => format!("{}: {}", row.cluster, row.report.message),
        role => format!("{}/{role}: {}", row.cluster, row.report.message),
    }
}

fn replicas(spec: &InstanceDeploymentSpec, rows: &[PartyRow]) -> i32 {
    let has_own = |row: &&PartyRow| {
        let named = |party: &&crate::api::Party| {
            party.cluster.as_ref() == Some(&row.cluster) && party.role() == row.report.role
        };
        spec.parties.iter().find(named).is_some_and(|party| party.replicas.is_some())
    };
    let available = |row: &PartyRow| if row.report.phase == Phase::Unknown { 0 } else { row.report.available_replicas };
    match spec.replica_mode {
        ReplicaMode::Divided => rows.iter().map(available).fold(0, i32::saturating_add),
        ReplicaMode::PerParty => rows.iter().filter(|row| !has_own(row)).map(available).min().unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests;
