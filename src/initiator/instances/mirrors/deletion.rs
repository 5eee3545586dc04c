//! Decides what to write to the mirrors of an instance that is deleted or missing. Only a deletion that was observed
//! makes a tombstone. Pure.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::{
    observed::{Mirrors, is_spent_tombstone, running},
    policies::DeferredRemoval,
    write::{Cause, MirrorWrite, Writes},
};
use crate::{
    api::{DeletionPolicy, InstanceMirrorSpec, Source},
    model::Instance,
    problem::Problem,
    schedule::{Action, ClusterRecord, Dependents, Fleet, Record},
};

/// How long a deleted instance waits for members that are alive and have not confirmed.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Deletion {
    pub writes: Writes,
    /// The clusters where it waits for its dependents.
    pub held: BTreeMap<String, Problem>,
    /// The instance may go, once the writes are made.
    pub is_finished: bool,
    pub look_again: Option<Duration>,
}

impl Deletion {
    pub fn finished(writes: Writes) -> Self {
        Self { writes, is_finished: true, ..Self::default() }
    }

    /// Makes its tombstones leave the workloads running, whatever the instance's `deletionPolicy` is.
    pub fn orphan(&mut self) {
        for write in self.writes.values_mut() {
            if let MirrorWrite::Put(tombstone, _) = write {
                tombstone.removal = Some(DeletionPolicy::Orphan);
                tombstone.digest = tombstone.computed_digest();
            }
        }
    }

    /// Whether any mirror is yet to become a tombstone.
    pub fn removes_anything(&self) -> bool {
        !self.held.is_empty() || self.writes.values().any(|write| matches!(write, MirrorWrite::Put(..)))
    }

    /// What the rows say of the clusters where it waits.
    pub fn record(&self) -> Record {
        let retained = |(cluster, hold): (&String, &Problem)| ClusterRecord {
            name: cluster.clone(),
            parties: Vec::new(),
            revision: None,
            dropped_at: None,
            action: Action::Retain(hold.clone()),
        };
        self.held.iter().map(retained).collect()
    }
}

/// For an instance that someone has deleted. It waits for no member that is silent: that one finds its tombstone in
/// the outbox when it returns. But it stays, however long that takes, while one of its `dependents` is not even leaving.
pub fn plan_deletion(
    source: &Source,
    instance: &Instance,
    mirrors: &Mirrors,
    fleet: &Fleet,
    dependents: &Dependents,
    now: Timestamp,
) -> Deletion {
    let removal = DeferredRemoval::for_instance(instance);
    let mut deletion = Deletion::default();
    let mut awaits_a_member = false;
    for (cluster, mirror) in mirrors {
        if is_spent_tombstone(cluster, mirror, fleet) {
            deletion.writes.insert(cluster.clone(), MirrorWrite::DeleteTombstone);
            continue;
        }
        awaits_a_member |= fleet.is_fresh(cluster);
        if mirror.is_tombstone() {
            continue;
        }
        if removal.policies.deletion == DeletionPolicy::Delete
            && let Some(hold) = dependents.hold_on(cluster)
        {
            deletion.held.insert(cluster.clone(), hold);
        } else {
            let tombstone = MirrorWrite::tombstone(mirror, source, &removal.policies, Cause::InstanceDeleted);
            deletion.writes.insert(cluster.clone(), tombstone);
        }
    }
    if !deletion.held.is_empty() && !dependents.are_all_leaving() {
        return deletion;
    }
    let time_left = CONFIRMATION_TIMEOUT.saturating_sub(time_since_deletion(instance, now));
    if awaits_a_member && !time_left.is_zero() {
        return Deletion { look_again: Some(time_left), ..deletion };
    }
    for (cluster, mirror) in mirrors {
        if deletion.held.contains_key(cluster) && DeferredRemoval::of(mirror).as_ref() != Some(&removal) {
            deletion.writes.insert(cluster.clone(), MirrorWrite::DeferRemoval(Some(removal.annotation())));
        }
    }
    Deletion { is_finished: true, ..deletion }
}

/// For an instance that is missing, or goes with its CRD. What runs is flagged, and removals run their course.
pub fn plan_stranding(mirrors: &Mirrors, fleet: &Fleet) -> Writes {
    let mut writes = Writes::new();
    for (cluster, mirror) in mirrors {
        if is_spent_tombstone(cluster, mirror, fleet) {
            writes.insert(cluster.clone(), MirrorWrite::DeleteTombstone);
        } else if let Some(spec) = running(mirror)
            && !spec.stranded
            && DeferredRemoval::of(mirror).is_none()
        {
            let flagged = InstanceMirrorSpec { stranded: true, ..spec.clone() };
            writes.insert(cluster.clone(), MirrorWrite::put(flagged, Cause::InstanceMissing));
        }
    }
    writes
}

/// For an instance that has gone: the tombstones that its deletion had to defer, where no dependent is left.
pub fn plan_deferred(source: &Source, mirrors: &Mirrors, dependents: &Dependents) -> Writes {
    let mut writes = Writes::new();
    for (cluster, mirror) in mirrors {
        if let Some(removal) = DeferredRemoval::of(mirror)
            && dependents.hold_on(cluster).is_none()
        {
            let tombstone = MirrorWrite::tombstone(mirror, source, &removal.policies, Cause::InstanceDeleted);
            writes.insert(cluster.clone(), tombstone);
        }
    }
    writes
}

fn time_since_deletion(instance: &Instance, now: Timestamp) -> Duration {
    let Some(deleted_at) = &instance.meta.deletion_timestamp else { return Duration::ZERO };
    now.duration_since(deleted_at.0).try_into().unwrap_or_default()
}
