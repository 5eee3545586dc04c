//! Removes what a version drops, or everything for a tombstone.

use std::sync::Arc;

use super::{
    cause::{DeleteCause, ReleaseCause},
    input::Input,
    step::{Plan, Step, TemplateClaims},
    waiting::Wait,
};
use crate::{
    api::{DeletionPolicy, InstanceMirrorSpec, Inventory, ObjectId, VolumeClaimPolicy},
    member::{
        admit::desired::Rank,
        observe::{live::Live, objects::Observed},
    },
    problem::Problem,
};

/// What is to become of one object in the inventory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Stays,
    /// It is dropped, and stays until the version that drops it is available.
    AwaitsReplacement,
    Goes,
}

/// How far the removal of one object has come.
enum Progress {
    /// It is gone, or is not ours to remove. It leaves the inventory.
    Done,
    /// It stays in the inventory for one more round, and holds up nothing.
    LettingGo,
    Next(Step),
    Waiting(Wait),
}

/// The order of removal. Each turn waits for the one before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// A webhook whose server is down would refuse the deletions after it.
    Webhooks,
    /// The reverse of the order in which objects come, so that an operator outlives its custom resources.
    Ranked(std::cmp::Reverse<Rank>),
    /// Something has made the object again after we deleted it. That is most likely one of the instance's own pods,
    /// which are gone by this turn.
    MadeAgain,
}

/// Adds the steps that remove the objects which are to go, and takes those that are dealt with out of the inventory.
pub fn prune(input: &Input, fate_of: impl Fn(&ObjectId) -> Fate, inventory: &mut Inventory, plan: &mut Plan) {
    let mut unfinished = Vec::new();
    inventory.objects.retain(|entry| {
        let fate = fate_of(&entry.id);
        if fate == Fate::Stays {
            return true;
        }
        match progress(input, &entry.id) {
            Progress::Done => return false,
            Progress::LettingGo => {}
            Progress::Next(Step::Delete { .. } | Step::Release { .. }) if fate == Fate::AwaitsReplacement => {
                plan.awaiting_removal.push(entry.id.clone());
            }
            progress => unfinished.push((turn(input, &entry.id), progress)),
        }
        true
    });
    let current_turn = unfinished.iter().map(|(turn, _)| *turn).min();
    for (turn, progress) in unfinished {
        let is_its_turn = Some(turn) == current_turn;
        match progress {
            Progress::Next(step) if is_its_turn => plan.steps.push(step),
            Progress::Waiting(wait) => {
                plan.retry |= wait.retry;
                if is_its_turn {
                    plan.wait_for(wait.problem);
                }
            }
            _ => {}
        }
    }
}

fn turn(input: &Input, id: &ObjectId) -> Turn {
    match (input.observation.get(id), Rank::of(id)) {
        (Observed::Present(live), _) if input.memory.times_made_again(id, live) > 0 => Turn::MadeAgain,
        (_, Rank::Webhooks) => Turn::Webhooks,
        (_, rank) => Turn::Ranked(std::cmp::Reverse(rank)),
    }
}

fn progress(input: &Input, id: &ObjectId) -> Progress {
    let live = match input.observation.get(id) {
        Observed::KindNotServed | Observed::Absent => return Progress::Done,
        // The tombstone still names what was removed with the record.
        Observed::NotCached if input.accepted.is_none() && input.memory.has_removed_all() => return Progress::Done,
        // A cache may lag behind a create whose answer was lost, and its watch tells of a lost label just as of a
        // deletion. So only the server can say that it is gone.
        Observed::NotCached => return Progress::Next(Step::Read(id.clone())),
        Observed::WatchFailing(why) => return Progress::Waiting(Wait::for_watch(id, why)),
        Observed::Present(live) => live,
    };
    if live.marks.shared && input.observation.held_by_others.contains(id) {
        // Two holders that let go at once must not each leave it to the other. So each first records that it holds
        // the object no longer, and then looks again.
        let is_recorded_as_held = input.accepted.is_some_and(|accepted| accepted.holds(id));
        return if is_recorded_as_held { Progress::LettingGo } else { Progress::Done };
    }
    let identity = &input.target.identity;
    // What comes back even after all else has gone is kept alive by someone else, and is theirs by now.
    if !live.is_managed_by(identity) || input.memory.times_made_again(id, live) > 1 {
        return Progress::Done;
    }
    let step = step_for_unwanted(input, id, live);
    match (&step, &live.deleting, &input.heirs.undecided) {
        (Step::Delete { .. }, Some(finalizers), _) => {
            let retry = !live.is_watched_for(&identity.initiator);
            Progress::Waiting(Wait { retry, ..Wait::for_deletion(id, finalizers) })
        }
        (Step::Delete { .. }, None, Some(mirror)) => {
            let problem = Problem::waiting(format!("waiting to see whether {mirror} adopts {id}"));
            Progress::Waiting(Wait { problem, retry: true })
        }
        _ => Progress::Next(step),
    }
}

/// The delete or release of one of our objects that the target no longer wants.
fn step_for_unwanted(input: &Input, id: &ObjectId, live: &Arc<Live>) -> Step {
    let spec = input.target.spec;
    let can_be_handed_over = live.deleting.is_none() && !live.marks.shared;
    let heir = if can_be_handed_over { input.heirs.owners.get(id) } else { None };
    let cause = if heir.is_some() { Some(ReleaseCause::HandedOver) } else { reason_to_keep(id, live, spec) };
    if let Some(cause) = cause {
        return Step::Release { id: id.clone(), live: live.clone(), cause, heir: heir.cloned() };
    }
    let cause = if spec.removal.is_some() { DeleteCause::Tombstone } else { DeleteCause::Dropped };
    Step::Delete { id: id.clone(), live: live.clone(), cause, claims: template_claims(input) }
}

pub fn reason_to_keep(id: &ObjectId, live: &Live, spec: &InstanceMirrorSpec) -> Option<ReleaseCause> {
    if spec.removal == Some(DeletionPolicy::Orphan) {
        return Some(ReleaseCause::Orphaned);
    }
    match id.group_kind() {
        // A volume goes with its claim. Kubernetes would keep it `Terminating` for as long as the claim stays.
        ("", "PersistentVolumeClaim" | "PersistentVolume") if spec.volume_claim_policy == VolumeClaimPolicy::Retain => {
            Some(ReleaseCause::RetainedClaim)
        }
        // Helm deletes such a CRD with its release. The writer first asks the API server whether anything needs it.
        ("apiextensions.k8s.io", "CustomResourceDefinition")
            if spec.removal.is_some() && live.marks.templated && !live.marks.keep =>
        {
            None
        }
        ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => Some(ReleaseCause::ProtectedKind),
        _ if live.marks.keep => Some(ReleaseCause::KeptByChart),
        _ => None,
    }
}

fn template_claims(input: &Input) -> TemplateClaims {
    let spec = input.target.spec;
    match spec.volume_claim_policy {
        VolumeClaimPolicy::Delete if policy_covers_template_claims(input) => TemplateClaims::Delete,
        // A revision may be a mistake, or an automatic rollback. Only a deletion lets `whenDeleted: Delete` act.
        VolumeClaimPolicy::Retain if spec.removal.is_none() => TemplateClaims::Spare,
        _ => TemplateClaims::AsTheSetSays,
    }
}

/// Whether `volumeClaimPolicy: Delete` means the claims of StatefulSets too. Under the first release it did not, and an
/// upgrade must not begin to delete the data of an instance that has had that policy since then.
pub fn policy_covers_template_claims(input: &Input) -> bool {
    match input.accepted {
        None => !input.target.is_tombstone(),
        Some(accepted) => {
            let recorded = accepted.inventory.as_ref().and_then(|inventory| inventory.covers_template_claims);
            recorded.unwrap_or(accepted.volume_claim_policy == VolumeClaimPolicy::Retain)
        }
    }
}

/// Whether the steps of `plan` may be taken before the tombstone `record` is written to the inbox.
///
/// Until a tombstone is recorded, a member that restarts and cannot take it again puts back what is missing, as if the
/// tombstone had not come yet. That harms nothing while only Deployments have gone, since they hold no data.
pub fn record_may_wait(record: &InstanceMirrorSpec, accepted: Option<&InstanceMirrorSpec>, plan: &Plan) -> bool {
    let is_harmless = |step: &Step| match step {
        Step::Delete { id, .. } | Step::Read(id) => id.group_kind() == ("apps", "Deployment"),
        _ => false,
    };
    record.removal == Some(DeletionPolicy::Delete)
        && accepted.is_some_and(|accepted| accepted.inventory == record.inventory)
        && plan.steps.iter().all(is_harmless)
        // Without its record, such a plan would read as a finished removal.
        && !plan.is_complete()
}
