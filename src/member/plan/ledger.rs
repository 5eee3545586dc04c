//! Keeps the inventory: every object that may exist, and what has run.

use super::{Observed, Seen};
use crate::{
    api::{InstanceMirrorSpec, Inventory, InventoryEntry, ObjectId, Release},
    member::gate::{Mode, Target},
};

pub fn entry<'a>(inventory: &'a Inventory, id: &ObjectId) -> Option<&'a InventoryEntry> {
    inventory.objects.iter().find(|entry| entry.id.is_same(id))
}

/// The recorded inventory, with the target's objects added. A tombstone's count too, in case the inbox was lost.
pub fn listed(target: &Target, accepted: Option<&InstanceMirrorSpec>) -> Inventory {
    let recorded = accepted.and_then(|accepted| accepted.inventory.clone());
    let mut inventory = recorded.unwrap_or_default();
    inventory.namespace.clone_from(&target.identity.namespace);
    let ids: Vec<_> = match (target.spec.removal, accepted) {
        (None, _) => target.objects.iter().map(|object| object.id.clone()).collect(),
        (Some(_), None) => target.spec.objects.iter().map(|object| ObjectId::of(&object.manifest.value())).collect(),
        (Some(_), Some(_)) => Vec::new(),
    };
    for id in ids {
        match inventory.objects.iter_mut().find(|entry| entry.id.is_same(&id)) {
            Some(entry) => entry.id = id,
            None => inventory.objects.push(InventoryEntry { id, applied: None, outcome: None }),
        }
    }
    inventory
}

/// [`listed`], with what has been seen since it was recorded.
pub fn updated(observed: &Observed) -> Inventory {
    let target = observed.target;
    let mut inventory = listed(target, observed.accepted);
    let was_removed = observed.accepted.is_some_and(|accepted| accepted.removal.is_some());
    if was_removed && target.spec.removal.is_none() {
        // An instance that is created again starts afresh: its Jobs and install hooks run again.
        inventory.release = None;
        inventory.objects.iter_mut().for_each(|entry| (entry.applied, entry.outcome) = (None, None));
    }
    if let Some(hook) = target.objects.iter().find_map(|object| object.hook.as_ref())
        && target.mode == Mode::Converge
        && inventory.release.as_ref().is_none_or(|release| release.id != hook.release)
    {
        let follows_one_without_hooks = observed.accepted.is_some() && !was_removed;
        let upgrade = inventory.release.as_ref().map_or(follows_one_without_hooks, |release| release.installed);
        inventory.release = Some(Release { id: hook.release.clone(), upgrade, installed: upgrade });
    }
    for object in target.objects.iter().filter(|object| object.runs_once() || object.is_shared()) {
        let outcome = match (observed.seen(&object.id), observed.memory.ended.get(&object.id)) {
            (Seen::Present(live), _) if live.marks.applied.as_ref() == Some(&object.hash) => {
                if live.deleting.is_some() && live.health.outcome.is_none() {
                    continue;
                }
                live.health.outcome
            }
            (Seen::Unlabelled | Seen::Absent, Some((hash, outcome))) if *hash == object.hash => Some(*outcome),
            _ => continue,
        };
        for entry in inventory.objects.iter_mut().filter(|entry| entry.id == object.id) {
            (entry.applied, entry.outcome) = (Some(object.hash.clone()), outcome);
        }
    }
    inventory
}
