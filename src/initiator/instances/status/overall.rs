//! Sums an instance's rows up into its status and its summary, in one place for every way out of a run. Pure.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};

use super::{leaves, rows::Rows, silence, stages};
use crate::{
    api::{
        ConditionType, InstanceDeploymentSpec, InstanceDeploymentStatus, InstanceSummaryStatus, PartyRow, Phase,
        Reason, ReplicaMode, Schedule, StageStatus, UpstreamStatus, labels, names,
    },
    model::Instance,
    problem::Problem,
    render,
    runtime::{
        conditions::{self, Conditions},
        events::Event,
        text,
    },
    schedule::{FailoverStatus, Move, RolloutStatus},
};

/// What a run found, beyond the parties' rows.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The number of the spec's revision. `None` if the spec was not looked at.
    pub revision: Option<i64>,
    /// The revision that runs, or is about to, in place of the spec's.
    pub fallback: Option<i64>,
    /// The last revision whose rollout has ended, before this run.
    pub last_ended: Option<i64>,
    /// For each number that a revision has lost, the one that it has now.
    pub present_numbers: BTreeMap<i64, i64>,
    /// What is wrong with the instance as a whole.
    pub problem: Option<Problem>,
    pub schedule: Option<Schedule>,
    pub rollout: RolloutStatus,
    pub stages: Vec<StageStatus>,
    pub failover: FailoverStatus,
    /// What the spec asks for, and no cluster can take.
    pub too_few_clusters: Option<String>,
    /// What has begun to move since the stored record.
    pub moves: Vec<Move>,
    /// What a promotion has just passed.
    pub promoted: Option<String>,
    /// The chart's hooks that are not run.
    pub skipped_hooks: Vec<String>,
    /// For an instance that another initiator has sent here.
    pub upstream: Option<UpstreamStatus>,
}

pub struct Report {
    pub status: InstanceDeploymentStatus,
    pub summary: InstanceSummaryStatus,
    /// The events to record when this status is written.
    pub events: Vec<Event<Reason>>,
    /// Something has begun to move, or was promoted. A later status might no longer tell.
    pub has_moves: bool,
}

/// The instance as a whole, in one line.
struct Headline {
    phase: Phase,
    reason: Reason,
    message: String,
    /// It needs a person.
    is_stalled: bool,
    /// Why the spec's revision was taken back, if it was.
    rolled_back: Option<String>,
}

impl Headline {
    fn is_ready(&self) -> bool {
        self.phase == Phase::Available && !self.is_stalled
    }
}

pub fn report(instance: &Instance, outcome: &Outcome, mut rows: Rows, now: Timestamp) -> Report {
    rows.renumber(&outcome.present_numbers);
    if let Some(limit) = instance.spec.as_ref().ok().and_then(|spec| spec.max_unknown.as_ref()) {
        rows.tolerated = silence::tolerated(&rows, limit.of(rows.parties.len()));
    }
    let no_status = InstanceDeploymentStatus::default();
    let before = instance.status.as_ref().unwrap_or(&no_status);
    let stages = stages::explained(&outcome.stages, &rows.parties);
    let headline = headline(instance, outcome, &rows, &stages, rollback_message(before, outcome));
    let revision = outcome.revision.or(before.revision);
    let last_ended = if outcome.rollout.has_ended { revision } else { outcome.last_ended };
    let maker = Conditions { before: &before.conditions, generation: Some(instance.meta.generation), now };
    let mut conditions = conditions_of(instance, outcome, &headline, &maker);
    conditions.extend(stages::conditions(&stages, &maker));
    let (leaves, leaf_tally) = leaves::for_status(&rows.parties, &instance.meta);
    let status = InstanceDeploymentStatus {
        observed_generation: Some(instance.meta.generation),
        revision,
        phase: Some(headline.phase),
        replicas: instance.spec.as_ref().map_or(0, |spec| available_replicas(spec, &rows)),
        selector: Some(format!("{}={}", labels::INSTANCE, names::label_value(&instance.meta.name))),
        available_parties: i32::try_from(rows.available()).unwrap_or(i32::MAX),
        total_parties: i32::try_from(rows.parties.len()).unwrap_or(i32::MAX),
        leaves,
        leaf_tally,
        upstream: outcome.upstream.clone().map(Box::new),
        last_available_revision: last_ended.or(before.last_available_revision),
        rolled_back_revision: if headline.rolled_back.is_some() { revision } else { None },
        stages,
        schedule: outcome.schedule.clone(),
        conditions,
    };
    let summary = summary(&status, outcome.fallback, &headline, rows);
    let mut events = move_events(outcome);
    let has_moves = !events.is_empty();
    events.extend(event(instance, outcome, before, &headline));
    Report { status, summary, events, has_moves }
}

/// The failure is gone once the rollback is made, so its words are carried from status to status.
fn rollback_message(before: &InstanceDeploymentStatus, outcome: &Outcome) -> Option<String> {
    let recorded = conditions::find(&before.conditions, ConditionType::RolledBack);
    let is_about_this_revision = before.rolled_back_revision == outcome.revision.or(before.revision);
    let carried = if is_about_this_revision { recorded.map(|condition| condition.message.clone()) } else { None };
    let Some(revision) = outcome.revision else { return carried };
    let fallback = outcome.fallback?;
    let cause = outcome.rollout.halt.as_ref().map_or("", |halt| &halt.message);
    carried.or_else(|| Some(format!("revision {revision} failed and was rolled back to revision {fallback}; {cause}")))
}

fn headline(
    instance: &Instance,
    outcome: &Outcome,
    rows: &Rows,
    stages: &[StageStatus],
    rolled_back: Option<String>,
) -> Headline {
    let (phase, reason, message) = if instance.meta.is_deleting() {
        let awaited = rows.kept.first().or(rows.leaving.first());
        (Phase::Terminating, Reason::Terminating, awaited.map_or("being removed".to_owned(), describe))
    } else if let Some(problem) = &outcome.problem {
        (problem.phase, problem.reason.unwrap_or(Reason::Progressing), problem.message.clone())
    } else if let Some(why) = &rolled_back {
        (rows.phase(), Reason::RolledBack, why.clone())
    } else if let Some(halt) = &outcome.rollout.halt {
        (rows.phase(), Reason::RolloutHalted, halt.message.clone())
    } else {
        let (phase, reason, message) = state_of_parties(rows, outcome.too_few_clusters.as_deref());
        match stages::closed_gate(stages, phase, reason) {
            Some((reason, message)) => (Phase::Progressing, reason, message),
            None => (phase, reason, message),
        }
    };
    let needs_a_person = phase == Phase::Failed || outcome.rollout.halt.is_some() || rolled_back.is_some();
    Headline { phase, reason, message, is_stalled: needs_a_person && phase != Phase::Terminating, rolled_back }
}

fn state_of_parties(rows: &Rows, too_few_clusters: Option<&str>) -> (Phase, Reason, String) {
    let awaiting_removal = rows.awaiting_removal();
    let Some(worst) = rows.worst() else {
        let (reason, why) = match too_few_clusters {
            Some(why) => (Reason::TooFewClusters, why),
            None => (Reason::NoParties, "no MemberCluster matches the parties"),
        };
        let kept = awaiting_removal.map(|row| format!("; {}", describe(row))).unwrap_or_default();
        return (Phase::Progressing, reason, format!("{why}{kept}"));
    };
    let about = |phase, row: &PartyRow, otherwise| (phase, row.report.reason.unwrap_or(otherwise), describe(row));
    match (rows.phase(), awaiting_removal, too_few_clusters) {
        (Phase::Available, Some(kept), _) => about(Phase::Progressing, kept, Reason::AwaitingRemoval),
        (Phase::Available, None, Some(why)) => (Phase::PartialAvailable, Reason::TooFewClusters, why.to_owned()),
        (Phase::Available, None, None) if !rows.tolerated.is_empty() => {
            (Phase::Available, Reason::Available, silence::describe(rows))
        }
        (Phase::Available, None, None) if rows.stood_in_for.is_empty() => {
            (Phase::Available, Reason::Available, "every party is available".to_owned())
        }
        (Phase::Available, None, None) => {
            (Phase::Available, Reason::Available, "every party is available, or has stand-ins that are".to_owned())
        }
        (Phase::Progressing, ..) => about(Phase::Progressing, worst, Reason::Progressing),
        (phase, ..) => about(phase, worst, Reason::ReplicasUnavailable),
    }
}

/// Exactly one of `Ready`, `Reconciling` and `Stalled` holds, as kstatus expects. The others appear while they hold.
fn conditions_of(instance: &Instance, outcome: &Outcome, headline: &Headline, maker: &Conditions) -> Vec<Condition> {
    let Headline { reason, message, is_stalled, .. } = headline;
    let flag = |kind, holds| maker.make(kind, holds, reason, if holds { message } else { "" });
    let mut conditions = vec![
        maker.make(ConditionType::Ready, headline.is_ready(), reason, message),
        flag(ConditionType::Reconciling, !headline.is_ready() && !is_stalled),
        flag(ConditionType::Stalled, *is_stalled),
    ];
    let notices = [
        (ConditionType::RolledBack, Reason::RolledBack, &headline.rolled_back),
        (ConditionType::TooFewClusters, Reason::TooFewClusters, &outcome.too_few_clusters),
        (ConditionType::FailedOver, Reason::FailedOver, &outcome.failover.stand_ins),
        (ConditionType::FailoverHeld, Reason::FailoverHeld, &outcome.failover.held),
    ];
    for (kind, reason, why) in notices {
        if let Some(why) = why {
            conditions.push(maker.make(kind, true, reason, why));
        }
    }
    if !outcome.skipped_hooks.is_empty() {
        let hooks = format!("these hooks are not run: {}", outcome.skipped_hooks.join(", "));
        conditions.push(maker.make(ConditionType::HooksSkipped, true, Reason::HooksSkipped, &hooks));
    }
    if let Ok(spec) = &instance.spec
        && let Some(why) = render::ignores_replicas(spec, &instance.meta.name)
    {
        conditions.push(maker.make(ConditionType::ReplicasIgnored, true, Reason::ReplicasIgnored, why));
    }
    conditions
}

fn summary(
    status: &InstanceDeploymentStatus,
    fallback: Option<i64>,
    headline: &Headline,
    rows: Rows,
) -> InstanceSummaryStatus {
    let mut summary = InstanceSummaryStatus {
        observed_generation: status.observed_generation.unwrap_or_default(),
        revision: fallback.or(status.revision),
        phase: headline.phase,
        available_parties: status.available_parties,
        total_parties: status.total_parties,
        stages: status.stages.clone(),
        ..InstanceSummaryStatus::default()
    };
    if leaves::has_regions(&rows.parties) {
        summary.leaves.clone_from(&status.leaves);
        summary.leaf_tally.clone_from(&status.leaf_tally);
    }
    let words =
        if headline.is_ready() { first_notice(&rows) } else { Some((headline.reason, headline.message.clone())) };
    if let Some((reason, message)) = words {
        summary.reason = Some(reason);
        summary.message = text::line(&message, 512);
    }
    rows.fill(&mut summary);
    summary
}

/// An available party can still have something to say: a member whose policy has been tightened runs on as it is, and
/// says that no change will get through.
fn first_notice(rows: &Rows) -> Option<(Reason, String)> {
    if let Some(silent) = rows.tolerated.first().and_then(|position| rows.parties.get(*position)) {
        return Some((silent.report.reason.unwrap_or(Reason::MemberUnreachable), silence::describe(rows)));
    }
    let kept = rows.kept.iter().filter(|row| row.report.reason == Some(Reason::AwaitingDependents));
    rows.parties.iter().chain(kept).find_map(|row| match row.report.reason {
        None | Some(Reason::ReplicasIgnored) => None,
        Some(reason) => Some((reason, describe(row))),
    })
}

fn move_events(outcome: &Outcome) -> Vec<Event<Reason>> {
    let moves = outcome.moves.iter().map(|Move { reason, message, is_warning }| {
        if *is_warning { Event::warning(*reason, message) } else { Event::normal(*reason, message) }
    });
    let promoted = outcome.promoted.iter().map(|what| Event::normal(Reason::Promoted, format!("a promotion {what}")));
    moves.chain(promoted).collect()
}

/// A warning when the instance stalls for a new reason, and a milestone when a staged rollout ends.
fn event(
    instance: &Instance,
    outcome: &Outcome,
    before: &InstanceDeploymentStatus,
    headline: &Headline,
) -> Option<Event<Reason>> {
    let was_stalled_alike = conditions::find(&before.conditions, ConditionType::Stalled)
        .is_some_and(|stalled| stalled.status == "True" && stalled.reason == headline.reason.to_string());
    if headline.is_stalled && !was_stalled_alike {
        return Some(Event::warning(headline.reason, headline.message.clone()));
    }
    let is_staged = instance.spec.as_ref().is_ok_and(|spec| spec.rollout.is_some());
    if is_staged && outcome.rollout.has_ended {
        let message =
            format!("revision {} is available on every reachable cluster", outcome.revision.unwrap_or_default());
        return Some(Event::normal(Reason::Available, message));
    }
    None
}

/// A party and its message.
pub fn describe(row: &PartyRow) -> String {
    match row.report.role.as_str() {
        labels::MAIN_ROLE => format!("{}: {}", row.cluster, row.report.message),
        role => format!("{}/{role}: {}", row.cluster, row.report.message),
    }
}

/// Counted as `spec.replicas` is, so that the scale subresource can compare the two.
fn available_replicas(spec: &InstanceDeploymentSpec, rows: &Rows) -> i32 {
    let available = |row: &PartyRow| if row.report.phase == Phase::Unknown { 0 } else { row.report.available_replicas };
    match spec.replica_mode {
        ReplicaMode::Divided => rows.parties.iter().map(available).fold(0, i32::saturating_add),
        ReplicaMode::PerParty => {
            rows.deciding().filter(|row| !has_own_count(spec, row)).map(available).min().unwrap_or_default()
        }
    }
}

fn has_own_count(spec: &InstanceDeploymentSpec, row: &PartyRow) -> bool {
    let mut entries = spec.parties.iter();
    let named = entries.find(|entry| entry.cluster.as_ref() == Some(&row.cluster) && entry.role() == row.report.role);
    named.is_some_and(|entry| entry.replicas.is_some())
}

#[cfg(test)]
mod tests;
