//! Works out what the member says about a mirror, and how soon.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    desired::Desired,
    gate::{Mode, Target},
    health::State,
    live::{Live, Owner},
    plan::{Plan, Seen},
    pods::{self, PodView},
};
use crate::{
    api::{
        Cause, InstanceMirrorSpec, InstanceMirrorStatus, ObjectId, Outcome, PartyReport, Phase, Purpose, Reason, labels,
    },
    runtime::{problem::Problem, text},
};

/// What the member found when it had nothing more to write.
pub struct Findings<'a> {
    pub target: &'a Target<'a>,
    pub plan: &'a Plan,
    /// The spec of the inbox mirror.
    pub accepted: Option<&'a InstanceMirrorSpec>,
    pub seen: &'a BTreeMap<ObjectId, Seen>,
    /// The pods of the template's workloads.
    pub pods: &'a [Arc<PodView>],
    /// The other workloads that are at zero and may still have pods.
    pub stopping: &'a BTreeSet<ObjectId>,
    /// What is wrong with each object, as far as it may be shared.
    pub causes: &'a BTreeMap<ObjectId, Vec<Cause>>,
    /// Why the init request has yet to be taken by every pod.
    pub init: Option<&'a Problem>,
}

/// The version that a report is about.
pub struct Subject<'a> {
    pub digest: &'a str,
    pub serial: i64,
    pub roles: &'a [String],
    /// The last report in the same place.
    pub before: Option<&'a InstanceMirrorStatus>,
}

impl<'a> Subject<'a> {
    pub fn of(spec: &'a InstanceMirrorSpec, before: Option<&'a InstanceMirrorStatus>) -> Self {
        Self { digest: &spec.digest, serial: spec.serial, roles: &spec.roles, before }
    }

    fn party_before(&self, role: &str) -> Option<&'a PartyReport> {
        self.before?.parties.iter().find(|party| party.role == role)
    }

    fn was_reported(&self) -> bool {
        self.before.is_some_and(|before| before.digest == self.digest && before.serial == self.serial)
    }
}

/// `held` says why the subject is not the version that `findings` are about.
pub fn status(subject: &Subject, findings: Option<&Findings>, held: Option<&Problem>) -> InstanceMirrorStatus {
    let main = [labels::MAIN_ROLE.to_owned()];
    let roles = if subject.roles.is_empty() { &main[..] } else { subject.roles };
    let parties = roles.iter().take(InstanceMirrorStatus::MAX_PARTIES).map(|role| {
        let mut party = findings.map(|findings| findings.party(role, subject)).unwrap_or_default();
        party.role = text::line(role, 63);
        held.into_iter().for_each(|problem| problem.mark(&mut party));
        party.message = text::line(&party.message, PartyReport::MAX_MESSAGE);
        party
    });
    let parties: Vec<_> = parties.collect();
    let worst = parties.iter().rev().max_by_key(|party| party.phase.severity()).cloned().unwrap_or_default();
    let applied =
        findings.filter(|findings| findings.plan.problem.is_none()).map(|findings| findings.target.spec.revision);
    InstanceMirrorStatus {
        digest: text::line(subject.digest, 64),
        serial: subject.serial,
        revision: applied.or(subject.before.and_then(|before| before.revision)).filter(|revision| *revision > 0),
        phase: worst.phase,
        reason: worst.reason,
        message: worst.message,
        parties,
    }
}

impl Findings<'_> {
    /// The object, if it exists and is the instance's.
    pub fn live(&self, id: &ObjectId) -> Option<&Arc<Live>> {
        match self.seen.get(id)? {
            Seen::Present(live) if matches!(self.target.identity.owner_of(live), Owner::Us | Owner::Sibling) => {
                Some(live)
            }
            _ => None,
        }
    }

    fn party(&self, role: &str, subject: &Subject) -> PartyReport {
        let mut party = PartyReport { phase: Phase::Available, ..PartyReport::default() };
        if self.target.spec.removal.is_some() {
            party.phase = Phase::Terminating;
            party.reason = self.plan.problem.as_ref().map_or(Some(Reason::Removed), |problem| problem.reason);
            party.message = self.plan.problem.as_ref().map(|problem| problem.message.clone()).unwrap_or_default();
            return party;
        }
        let objects: Vec<_> =
            self.target.objects.iter().filter(|o| o.role.as_deref().is_none_or(|own| own == role)).collect();
        let workload = objects.iter().find(|object| object.purpose == Some(Purpose::Workload));
        let mut counted = objects.iter().filter(|o| workload.map_or(o.hook.is_none(), |workload| workload.id == o.id));
        for counts in counted.clone().filter_map(|object| self.live(&object.id)?.health.counts) {
            party.replicas = party.replicas.saturating_add(counts.wanted);
            party.updated_replicas = party.updated_replicas.saturating_add(counts.updated);
            party.available_replicas = party.available_replicas.saturating_add(counts.available);
        }
        let before = subject.party_before(role);
        let own_pods = workload.into_iter().flat_map(|workload| self.pods_of(workload));
        party.active_pod = pods::active(own_pods, before.and_then(|before| before.active_pod.as_ref()));
        let lives = objects.iter().filter_map(|object| self.live(&object.id));
        party.endpoints = lives.flat_map(|live| live.endpoints.clone()).take(PartyReport::MAX_ENDPOINTS).collect();

        let rolled_out = subject.was_reported()
            && before
                .is_some_and(|b| matches!(b.phase, Phase::Available | Phase::PartialAvailable | Phase::Unavailable));
        let troubles: Vec<_> = objects.iter().filter_map(|o| Some((*o, self.trouble(o, rolled_out)?))).collect();
        let causes = troubles.iter().filter_map(|(object, _)| self.causes.get(&object.id)).flatten();
        party.causes = causes.take(PartyReport::MAX_CAUSES).cloned().collect();
        let worst = troubles.iter().map(|(_, problem)| problem).rev().max_by_key(|problem| problem.phase.severity());
        match (self.plan.problem.as_ref().or(worst).or(self.init), &self.target.mode) {
            (Some(problem), _) => problem.mark(&mut party),
            // What runs is current and well, and the admin should still know that no change will get through.
            (None, Mode::Frozen(rule)) => {
                party.reason = rule.reason;
                party.message = format!("changes and repairs are blocked: {}", rule.message);
            }
            (None, _) => {
                if let Some((id, by)) = counted.find_map(|object| self.plan.overruled.get_key_value(&object.id)) {
                    party.reason = Some(Reason::ReplicasIgnored);
                    party.message = format!("{id}: {by}");
                }
            }
        }
        if let Some(cause) = party.causes.first() {
            party.reason = party.reason.or(Some(cause.reason));
            party.message = format!("{}; {}: {}", party.message, cause.object, cause.message);
        }
        party
    }

    pub fn pods_of<'a>(&'a self, object: &'a Desired) -> impl Iterator<Item = &'a PodView> {
        self.pods.iter().map(Arc::as_ref).filter(|pod| pod.belongs_to(&object.id))
    }

    /// What keeps one object from counting as available. `rolled_out` if this version has been so before.
    pub fn trouble(&self, object: &Desired, rolled_out: bool) -> Option<Problem> {
        let id = &object.id;
        let live = self.live(id).filter(|live| live.deleting.is_none());
        if self.plan.excused.contains(id) {
            let inventory = self.accepted.and_then(|accepted| accepted.inventory.as_ref());
            let entry = inventory?.objects.iter().find(|e| e.id == *id && e.applied.as_ref() == Some(&object.hash))?;
            return (entry.outcome? == Outcome::Failed)
                .then(|| Problem::failed(Reason::WorkloadFailed, format!("{id} failed")));
        }
        let Some(live) = live.filter(|live| object.is_shared() || live.marks.applied.as_ref() == Some(&object.hash))
        else {
            return Some(Problem::waiting(format!("{id} is not applied yet")));
        };
        let counts = live.health.counts.unwrap_or_default();
        let has_pods = || self.stopping.contains(id) || self.pods_of(object).any(PodView::has_yet_to_stop);
        match &live.health.state {
            State::Ready if counts.wanted == 0 && has_pods() => {
                Some(Problem::waiting(format!("{id}: its pods have yet to stop")))
            }
            State::Ready => None,
            State::Short { message, settled } if *settled || rolled_out => {
                let phase = if counts.available > 0 { Phase::PartialAvailable } else { Phase::Unavailable };
                Some(Problem { phase, reason: None, message: format!("{id}: {message}") })
            }
            State::Rolling(message) | State::Short { message, .. } => {
                Some(Problem::waiting(format!("{id}: {message}")))
            }
            State::Failed(problem) => {
                Some(Problem { message: format!("{id}: {}", problem.message), ..(**problem).clone() })
            }
        }
    }
}

/// How long a changed report may wait for the next change, so that a rollout costs few writes. What was reported as
/// well and no longer is, or the reverse, never waits.
pub fn patience(before: Option<&InstanceMirrorStatus>, now: &InstanceMirrorStatus) -> Duration {
    let in_passing =
        |phase, reason| matches!(phase, Phase::Progressing | Phase::Terminating) && reason != Some(Reason::Removed);
    let states = |status: &InstanceMirrorStatus| status.parties.iter().map(|p| (p.phase, p.reason)).collect::<Vec<_>>();
    let passing = now.parties.iter().all(|party| in_passing(party.phase, party.reason));
    match before.filter(|before| before.digest == now.digest && before.serial == now.serial) {
        Some(before) if states(before) != states(now) => Duration::ZERO,
        Some(_) if passing => Duration::from_secs(2),
        Some(_) => Duration::from_millis(250),
        None if passing => Duration::from_secs(1),
        None => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests;
