//! What the member found about a version when it had nothing more to write, and what that says of each object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::region::SentInstance;
use crate::{
    api::{Cause, InstanceMirrorSpec, Inventory, InventoryEntry, ObjectId, Outcome, Phase, Reason, Share},
    member::{
        admit::{desired::Desired, target::Target},
        apply::plan::step::Plan,
        observe::{
            health::State,
            live::Live,
            objects::{Observation, Observed},
            pods::PodView,
        },
    },
    problem::Problem,
};

pub struct Findings<'a> {
    pub target: &'a Target<'a>,
    /// The inventory in the inbox.
    pub inventory: Option<&'a Inventory>,
    observation: &'a Observation,
    /// The last plan, which tells what is still in the way.
    pub plan: &'a Plan,
    /// The pods of the template's workloads.
    pods: Vec<Arc<PodView>>,
    /// The other workloads that are at zero and may still have pods.
    pub stopping: BTreeSet<ObjectId>,
    /// What is wrong with each object, as far as it may be shared.
    pub causes: BTreeMap<ObjectId, Vec<Cause>>,
    /// The policy's `share`.
    pub share: &'a [Share],
    /// Why the init request has yet to be taken by every pod.
    pub init: Option<Problem>,
    /// What the initiator should know of how the chart was rendered.
    pub chart_caveat: Option<(Reason, String)>,
}

/// How far the rollout of a version had come by the last report. It decides what unavailable replicas mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// They may still be starting.
    UnderWay,
    /// They have been lost.
    Finished,
}

impl<'a> Findings<'a> {
    /// The findings that need no request. `stopping`, `causes`, `share`, `init` and `chart_caveat` start empty.
    pub fn new(
        target: &'a Target<'a>,
        accepted: Option<&'a InstanceMirrorSpec>,
        observation: &'a Observation,
        plan: &'a Plan,
        pods: Vec<Arc<PodView>>,
    ) -> Self {
        let inventory = accepted.and_then(|accepted| accepted.inventory.as_ref());
        Self {
            target,
            inventory,
            observation,
            plan,
            pods,
            stopping: BTreeSet::new(),
            causes: BTreeMap::new(),
            share: &[],
            init: None,
            chart_caveat: None,
        }
    }

    /// The object, if it exists and is the instance's.
    pub fn live(&self, id: &ObjectId) -> Option<&'a Live> {
        match self.observation.get(id) {
            Observed::Present(live) if live.is_managed_by(&self.target.identity) => Some(live),
            _ => None,
        }
    }

    pub fn template_pods(&self) -> impl Iterator<Item = &PodView> {
        self.pods.iter().map(Arc::as_ref)
    }

    /// The pods of one of the template's workloads.
    pub fn pods_of<'s>(&'s self, workload: &'s Desired) -> impl Iterator<Item = &'s PodView> {
        self.template_pods().filter(|pod| pod.belongs_to(&workload.id))
    }

    /// A workload's replicas that a quota refuses or, of the template's, that no node fits.
    pub fn unplaced(&self, workload: &Desired) -> i32 {
        let Some(counts) = self.live(&workload.id).and_then(|live| live.health.counts) else { return 0 };
        let unscheduled = self.pods_of(workload).filter(|pod| pod.awaits_a_node()).count();
        counts.over_quota.saturating_add(unscheduled.try_into().unwrap_or(i32::MAX)).min(counts.wanted)
    }

    /// Whether every object is in place and well.
    pub fn is_available(&self) -> bool {
        let is_well = |object| self.problem_of(object, Rollout::UnderWay).is_none();
        self.plan.problem.is_none() && self.target.objects.iter().all(is_well)
    }

    /// What keeps one object from counting as available.
    pub fn problem_of(&self, object: &Desired, rollout: Rollout) -> Option<Problem> {
        let id = &object.id;
        if object.hook.is_some() {
            // The plan says how the hooks are doing. Only the one that it waits for is examined for a cause.
            if self.plan.current_hook.as_ref() != Some(id) {
                return None;
            }
            return self.judge(object, self.live(id)?, rollout);
        }
        if self.plan.excused.contains(id) {
            return self.problem_of_excused(object);
        }
        // A shared object may have the manifest of another instance that holds it.
        let is_current =
            |live: &&Live| live.deleting.is_none() && (object.is_shared() || live.has_manifest(&object.hash));
        let Some(live) = self.live(id).filter(is_current) else {
            return Some(Problem::waiting(format!("{id} is not applied yet")));
        };
        let judged = self.judge(object, live, rollout);
        let problem = judged.map(|problem| Problem { message: format!("{id}: {}", problem.message), ..problem });
        match self.sent_instance(object) {
            Some(instance) => instance.problem(problem),
            None => problem,
        }
    }

    /// `None` for any other kind, and for an instance that has no status yet.
    pub(super) fn sent_instance<'s>(&'s self, object: &'s Desired) -> Option<SentInstance<'s>> {
        if !object.id.is_instance() {
            return None;
        }
        let delivered = self.target.objects.iter().filter_map(|other| Some((other, self.live(&other.id)?)));
        SentInstance::read(object, self.live(&object.id)?, delivered, self.share)
    }

    /// Only a success that was seen counts for a Job that is gone.
    fn problem_of_excused(&self, object: &Desired) -> Option<Problem> {
        let id = &object.id;
        let message = match self.last_run_of(object)?.outcome {
            Some(Outcome::Complete) => return None,
            Some(Outcome::Failed) => format!("{id} failed"),
            None => format!("{id} was removed before its end was seen, and runs again when its manifest changes"),
        };
        Some(Problem::failed(Reason::WorkloadFailed, message))
    }

    /// Whether it is a Job that need not exist, and whose present manifest failed.
    pub fn has_failed_and_gone(&self, object: &Desired) -> bool {
        (object.hook.is_some() || self.plan.excused.contains(&object.id))
            && self.last_run_of(object).is_some_and(|entry| entry.outcome == Some(Outcome::Failed))
    }

    /// The object's entry in the inventory, if that is of its present manifest. A hook's hash is followed by its run.
    fn last_run_of(&self, object: &Desired) -> Option<&'a InventoryEntry> {
        let entry = self.inventory?.objects.iter().find(|entry| entry.id == object.id)?;
        entry.applied.as_ref()?.starts_with(&object.hash).then_some(entry)
    }

    fn judge(&self, object: &Desired, live: &Live, rollout: Rollout) -> Option<Problem> {
        let counts = live.health.counts.unwrap_or_default();
        match &live.health.state {
            State::Ready if counts.wanted == 0 && self.has_pods(object) => {
                Some(Problem::waiting("its pods have yet to stop"))
            }
            State::Ready => None,
            State::Unready { message, rolled_out } if *rolled_out || rollout == Rollout::Finished => {
                let phase = if counts.available > 0 { Phase::PartialAvailable } else { Phase::Unavailable };
                Some(Problem { phase, reason: None, message: message.clone() })
            }
            State::Rolling(message) | State::Unready { message, .. } => Some(Problem::waiting(message)),
            State::Failed(problem) | State::Relayed(problem) => Some(Problem::clone(problem)),
        }
    }

    fn has_pods(&self, workload: &Desired) -> bool {
        self.stopping.contains(&workload.id) || self.pods_of(workload).any(PodView::has_yet_to_stop)
    }
}
