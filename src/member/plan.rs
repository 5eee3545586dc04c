//! Decides the member's next writes for one mirror. It is asked again after each round of them, until it has none.

mod ledger;
mod removal;
mod room;
mod write;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use self::write::Need;
pub use self::{
    removal::fate,
    write::{Apply, Overruled},
};
use super::{
    desired::Desired,
    fields,
    gate::{Mode, Target},
    health::count,
    live::Live,
};
use crate::{
    api::{HookEvent, InstanceMirrorSpec, Inventory, Json, ObjectId, Outcome, Phase, Reason},
    runtime::problem::Problem,
};

/// What is known of one object on the member.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    /// The member has no such kind.
    Unserved,
    /// The kind's watch does not work, for this reason.
    Blind(String),
    /// Not among the objects that carry our label.
    Unlabelled,
    /// The API server has just said that there is none.
    Absent,
    Present(Arc<Live>),
}

pub struct Observed<'a> {
    pub target: &'a Target<'a>,
    /// The spec of the inbox mirror.
    pub accepted: Option<&'a InstanceMirrorSpec>,
    /// Has every object of [`ids`].
    pub seen: &'a BTreeMap<ObjectId, Seen>,
    /// Those of them that are cluster-wide.
    pub cluster_wide: &'a BTreeSet<ObjectId>,
    /// Why cluster-wide objects are refused, if they are.
    pub no_cluster_wide: Option<&'a str>,
    /// The member's `policy.adopt`.
    pub may_adopt: bool,
    /// Shared objects that other instances hold too.
    pub held_by_others: &'a BTreeSet<ObjectId>,
    /// The targets of the namespace's autoscalers, once they have been asked for.
    pub autoscaled: Option<&'a [ObjectId]>,
    pub memory: &'a Memory,
}

/// What the member has seen happen. Losing it, as a restart does, costs at most a write.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// Field ownership right after our own apply, where that already fell short of the manifest.
    baselines: BTreeMap<ObjectId, Option<Json>>,
    /// The count that our own apply sent, and the other one that the server stored.
    recounts: BTreeMap<ObjectId, (i32, Option<i32>)>,
    /// Jobs that were deleted after they had ended: the manifest's hash and the outcome.
    pub ended: BTreeMap<ObjectId, (String, Outcome)>,
    /// The reads that settle writes which failed and may have gone through. A restart lists afresh, and needs none.
    pub doubts: Vec<Step>,
    /// The record of a tombstone that is being carried out. Losing this one lets a repair bring Deployments back.
    unrecorded: Option<Box<InstanceMirrorSpec>>,
}

impl Memory {
    /// Where a server stores less than was sent, or another count, that much is whole, or we would write for ever.
    pub fn applied(&mut self, Apply { id, manifest, .. }: &Apply, stored: &Live) {
        let owned = stored.fields.as_ref().map(|fields| fields.value()).unwrap_or_default();
        match fields::covers(&owned, manifest) {
            true => self.baselines.remove(id),
            false => self.baselines.insert(id.clone(), stored.fields.clone()),
        };
        match count(&manifest["spec"]["replicas"]).filter(|sent| stored.replicas != Some(*sent)) {
            Some(sent) => self.recounts.insert(id.clone(), (sent, stored.replicas)),
            None => self.recounts.remove(id),
        };
    }

    /// Takes the record out of the `steps` of a plan with [`Plan::record_may_wait`].
    pub fn put_off_record(&mut self, steps: &mut Vec<Step>) {
        if let Some(Step::Record(record)) = steps.first() {
            self.unrecorded = Some(record.clone());
            steps.remove(0);
        }
    }

    /// Takes note of how a step ended.
    pub fn took(&mut self, step: &Step, failed: bool) {
        self.unrecorded.take_if(|_| !failed && matches!(step, Step::Record(_) | Step::Forget));
        let read = match step {
            Step::Record(_) | Step::Forget => Step::Recall,
            Step::Apply(Apply { id, .. }) | Step::Delete(id, _) | Step::Release { id, .. } => Step::Look(id.clone()),
            Step::Recall | Step::Look(_) | Step::FindAutoscalers => {
                return self.doubts.retain(|doubt| failed || doubt != step);
            }
        };
        if failed && !self.doubts.contains(&read) {
            self.doubts.push(read);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Create or replace the inbox mirror's spec.
    Record(Box<InstanceMirrorSpec>),
    /// Ask the API server about the inbox mirror.
    Recall,
    /// Ask the API server about an object.
    Look(ObjectId),
    /// List the namespace's autoscalers.
    FindAutoscalers,
    Apply(Apply),
    /// Delete this very object, its pods first.
    Delete(ObjectId, Arc<Live>),
    /// Leave this very object running, no longer managed.
    Release {
        id: ObjectId,
        live: Arc<Live>,
        keep_labels: bool,
    },
    /// Delete the inbox mirror.
    Forget,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In order. None is taken after one that fails.
    pub steps: Vec<Step>,
    /// The first step is a record that a busy member may leave for a later plan.
    pub record_may_wait: bool,
    /// Why the target is not reached once there are no steps left.
    pub problem: Option<Problem>,
    /// No watch will tell when the problem is gone.
    pub retry: bool,
    /// Objects that need not exist: hooks that do not run, and Jobs that have run.
    pub excused: BTreeSet<ObjectId>,
    /// Workloads that are kept at another count than the one asked for.
    pub overruled: BTreeMap<ObjectId, Overruled>,
}

impl Plan {
    /// Why `target` gives way to the version that was accepted last, which is still looked after.
    pub fn refusal(&self, target: &Target, accepted: Option<&InstanceMirrorSpec>) -> Option<&Problem> {
        let follows = accepted.is_some_and(|accepted| accepted.digest != target.spec.digest);
        let gives_way = self.retry && follows && target.spec.removal.is_none();
        self.problem.as_ref().filter(|problem| gives_way && problem.phase == Phase::Failed)
    }
}

/// The objects that [`plan`] needs to know about.
pub fn ids(target: &Target, accepted: Option<&InstanceMirrorSpec>) -> Vec<ObjectId> {
    ledger::listed(target, accepted).objects.into_iter().map(|entry| entry.id).collect()
}

pub fn plan(observed: &Observed) -> Plan {
    let Observed { target, accepted, .. } = *observed;
    // A cache shows our own writes only if they were answered, and nothing may be decided from before one.
    let doubts: Vec<_> = observed.memory.doubts.iter().filter(|read| observed.can_take(read)).cloned().collect();
    if !doubts.is_empty() {
        return Plan { steps: doubts, ..Plan::default() };
    }
    // A tombstone that has been acted on is recorded before any other version is, even if it is no longer on offer.
    let unrecorded = observed
        .memory
        .unrecorded
        .as_ref()
        .filter(|record| accepted.is_some_and(|accepted| accepted.inventory == record.inventory));
    if let Some(record) = unrecorded.filter(|record| record.digest != target.spec.digest) {
        return Plan { steps: vec![Step::Record(record.clone())], ..Plan::default() };
    }
    let mut inventory = ledger::updated(observed);
    if let Some(plan) = room::make(observed, &inventory) {
        return plan;
    }
    let mut plan = Plan::default();
    if target.spec.removal.is_none() {
        observed.apply(&inventory, &mut plan);
    }
    if let Mode::Frozen(problem) = &target.mode {
        if plan.steps == [Step::FindAutoscalers] {
            return plan;
        }
        let reached = plan.steps.is_empty() && plan.problem.is_none() && target.spec.removal.is_none();
        return Plan { problem: (!reached).then(|| problem.clone()), excused: plan.excused, ..Plan::default() };
    }
    let applied = plan.steps.is_empty() && plan.problem.is_none();
    if applied && target.mode == Mode::Converge {
        inventory.release.iter_mut().for_each(|release| release.installed = true);
        removal::prune(observed, &mut inventory, &mut plan);
    }
    if target.spec.removal.is_some() && inventory.objects.is_empty() {
        plan.steps.extend(accepted.map(|_| Step::Forget));
        return plan;
    }
    // The inbox keeps the last good version until the new one is applied, so that it can still be repaired.
    let kept = accepted.filter(|accepted| !applied && accepted.removal.is_none());
    let record = InstanceMirrorSpec { inventory: Some(inventory), ..kept.unwrap_or(target.spec).clone() };
    let writes = plan.steps.iter().any(|step| !matches!(step, Step::Look(_) | Step::FindAutoscalers));
    if accepted != Some(&record) && (accepted.is_some() || writes || (applied && target.spec.removal.is_none())) {
        plan.record_may_wait = removal::record_may_wait(&record, accepted, &plan);
        plan.steps.insert(0, Step::Record(Box::new(record)));
    }
    plan
}

/// When an object is applied: before the others, with them, or after. `None` for a hook that does not run.
fn stage(object: &Desired, inventory: &Inventory) -> Option<(i8, i32)> {
    // As with Helm, a hook may use the kinds that its chart defines.
    let plain = if object.id.group() == "apiextensions.k8s.io" { -2 } else { 0 };
    let Some(hook) = &object.hook else { return Some((plain, 0)) };
    let (before, after) = match inventory.release.as_ref().is_some_and(|release| release.upgrade) {
        true => (HookEvent::PreUpgrade, HookEvent::PostUpgrade),
        false => (HookEvent::PreInstall, HookEvent::PostInstall),
    };
    [(before, -1), (after, 1)]
        .into_iter()
        .find(|(event, _)| hook.events.contains(event))
        .map(|(_, at)| (at, hook.weight))
}

impl Observed<'_> {
    fn seen(&self, id: &ObjectId) -> &Seen {
        self.seen.get(id).unwrap_or(&Seen::Unlabelled)
    }

    fn can_take(&self, read: &Step) -> bool {
        let Step::Look(id) = read else { return true };
        !matches!(self.seen.get(id), None | Some(Seen::Unserved | Seen::Blind(_)))
    }

    fn apply(&self, inventory: &Inventory, plan: &mut Plan) {
        let mut staged = Vec::new();
        // Hooks belong to a change. Once the install is through, a repair runs none.
        let hooks_run = self.target.mode == Mode::Converge || inventory.release.as_ref().is_some_and(|r| !r.installed);
        for object in &self.target.objects {
            match stage(object, inventory).filter(|_| hooks_run || object.hook.is_none()) {
                Some(stage) => {
                    staged.push((stage, object, write::need(self, object, ledger::entry(inventory, &object.id))))
                }
                None => plan.excused.extend([object.id.clone()]),
            }
        }
        staged.sort_by_key(|(stage, ..)| *stage);
        plan.excused.extend(staged.iter().filter(|(.., need)| *need == Need::Excused).map(|(_, o, _)| o.id.clone()));
        // A new version goes in whole or not at all. A repair does what it can.
        let refused =
            staged.iter().find_map(|(.., need)| if let Need::Refused(problem) = need { Some(problem) } else { None });
        (plan.problem, plan.retry) = (refused.cloned(), refused.is_some());
        let is_recorded = self.accepted.is_some_and(|accepted| accepted.digest == self.target.spec.digest);
        if refused.is_some() && !is_recorded {
            return;
        }
        if staged.iter().any(|(.., need)| *need == Need::Step(Step::FindAutoscalers)) {
            return plan.steps.push(Step::FindAutoscalers);
        }
        for (_, object, need) in staged {
            let is_gate = object.hook.is_some() && object.runs_once();
            let stop = match need {
                Need::Step(step) => {
                    let is_delete = matches!(step, Step::Delete(..));
                    plan.steps.push(step);
                    is_gate || is_delete
                }
                Need::Wait { problem, retry } => {
                    plan.problem.get_or_insert(problem);
                    plan.retry |= retry;
                    !is_recorded || is_gate
                }
                Need::Nothing | Need::Excused if is_gate => {
                    let problem =
                        unfinished(object, ledger::entry(inventory, &object.id).and_then(|e| e.outcome), &need);
                    plan.problem = plan.problem.take().or(problem.clone());
                    problem.is_some()
                }
                Need::Overruled(by) => {
                    plan.overruled.insert(object.id.clone(), by);
                    false
                }
                Need::Nothing | Need::Excused | Need::Refused(_) => false,
            };
            if stop {
                return;
            }
        }
    }
}

fn unfinished(hook: &Desired, outcome: Option<Outcome>, need: &Need) -> Option<Problem> {
    match outcome {
        Some(Outcome::Failed) => Some(Problem::failed(Reason::WorkloadFailed, format!("the hook {} failed", hook.id))),
        None if *need == Need::Nothing => Some(Problem::waiting(format!("waiting for the hook {} to finish", hook.id))),
        _ => None,
    }
}

fn blind(id: &ObjectId, why: &str) -> Problem {
    Problem::new(Phase::Unknown, Reason::WatchFailing, format!("the member cannot watch the kind {}: {why}", id.kind))
}

#[cfg(test)]
mod tests;
