//! Removes what a version drops, or everything for a tombstone.

use std::sync::Arc;

use super::{Observed, Plan, Seen, Step, blind};
use crate::{
    api::{DeletionPolicy, InstanceMirrorSpec, Inventory, ObjectId, VolumeClaimPolicy},
    member::{
        desired::rank,
        live::{Identity, Live, Owner},
    },
    runtime::problem::Problem,
};

/// Adds the steps that remove unwanted objects, and takes those that are dealt with out of the inventory.
pub fn prune(observed: &Observed, inventory: &mut Inventory, plan: &mut Plan) {
    prune_all_but(|id| observed.target.objects.iter().any(|object| object.id == *id), observed, inventory, plan);
}

pub fn prune_all_but(
    is_wanted: impl Fn(&ObjectId) -> bool,
    observed: &Observed,
    inventory: &mut Inventory,
    plan: &mut Plan,
) {
    let target = observed.target;
    let mut left = Vec::new();
    inventory.objects.retain(|entry| {
        let id = &entry.id;
        if is_wanted(id) {
            return true;
        }
        let next = match observed.seen(id) {
            Seen::Unserved | Seen::Absent => return false,
            // A cache may lag behind a create whose answer was lost, so only the server can say that it is gone.
            Seen::Unlabelled => Ok(Step::Look(id.clone())),
            Seen::Blind(why) => {
                plan.retry = true;
                Err(blind(id, why))
            }
            // Two holders that let go at once must not each leave it to the other. So each first records that it
            // holds the object no longer, and then looks again.
            Seen::Present(live) if live.marks.shared && observed.held_by_others.contains(id) => {
                return observed.accepted.is_some_and(|accepted| accepted.holds(id));
            }
            Seen::Present(live) => match (fate(id, live, &target.identity, target.spec), &live.deleting) {
                (None, _) => return false,
                (Some(Step::Delete(..)), Some(finalizers)) => {
                    plan.retry |= !target.identity.watches(live);
                    Err(going(id, finalizers))
                }
                (Some(step), _) => Ok(step),
            },
        };
        left.push((rank(id), next));
        true
    });
    let last = left.iter().map(|(rank, _)| *rank).max();
    for (_, next) in left.into_iter().filter(|(rank, _)| Some(*rank) == last) {
        match next {
            Ok(step) => plan.steps.push(step),
            Err(problem) => plan.problem = plan.problem.take().or(Some(problem)),
        }
    }
}

/// Until a tombstone is recorded, a member that restarts and cannot take it again puts back what is missing, as
/// if the tombstone had not come yet. That harms nothing while only Deployments have gone, since they hold no data.
pub fn record_may_wait(record: &InstanceMirrorSpec, accepted: Option<&InstanceMirrorSpec>, plan: &Plan) -> bool {
    let is_harmless =
        |step: &Step| matches!(step, Step::Delete(id, _) | Step::Look(id) if id.group_kind() == ("apps", "Deployment"));
    record.removal == Some(DeletionPolicy::Delete)
        && accepted.is_some_and(|accepted| accepted.inventory == record.inventory)
        && plan.steps.iter().all(is_harmless)
        // With neither, the plan would read as a finished removal.
        && (!plan.steps.is_empty() || plan.problem.is_some())
}

/// What becomes of an object that `spec` no longer wants: nothing, unless it is ours.
pub fn fate(id: &ObjectId, live: &Arc<Live>, identity: &Identity, spec: &InstanceMirrorSpec) -> Option<Step> {
    if !matches!(identity.owner_of(live), Owner::Us | Owner::Sibling) {
        return None;
    }
    let (id, live) = (id.clone(), live.clone());
    let retained = match id.group_kind() {
        ("", "PersistentVolumeClaim") => spec.volume_claim_policy == VolumeClaimPolicy::Retain,
        ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => true,
        _ => false,
    };
    Some(match spec.removal {
        // A Service may select a Pod by our labels.
        Some(DeletionPolicy::Orphan) => Step::Release { keep_labels: id.group_kind() == ("", "Pod"), id, live },
        _ if retained || live.marks.keep => Step::Release { id, live, keep_labels: true },
        _ => Step::Delete(id, live),
    })
}

pub fn going(id: &ObjectId, finalizers: &[String]) -> Problem {
    Problem::waiting(match finalizers {
        [] => format!("waiting for {id} to stop"),
        [only] if only == "foregroundDeletion" => format!("waiting for the pods of {id} to stop"),
        _ => format!("waiting for {id}, held by the finalizer {}", finalizers.join(", ")),
    })
}
