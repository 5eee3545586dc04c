//! What the member has seen happen to one mirror's objects, and cannot read back from the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    cause::DeleteCause,
    drift,
    step::{Apply, Step},
};
use crate::{
    api::{InstanceMirrorSpec, Json, ObjectId, Outcome, labels},
    member::{
        admit::desired::Desired,
        observe::{ended_jobs::EndedJob, live::Live, objects::Observation, secrets::Digests, status},
    },
    problem::Problem,
};

/// If a version is refused although an object has made way for it, a repair brings that object back. It is not deleted
/// for the same version again until this has passed.
const MAKES_WAY_AGAIN_AFTER: Duration = Duration::from_secs(600);

/// Losing it, as a restart does, costs at most a write.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The fields that we owned right after our own apply, where those already fell short of the manifest.
    partial_ownership: BTreeMap<ObjectId, Option<Json>>,
    /// What each Secret held right after our own apply.
    stored_data: BTreeMap<ObjectId, Digests>,
    /// Where the server stored another count of replicas than our apply sent.
    changed_counts: BTreeMap<ObjectId, ChangedCount>,
    /// Jobs that were deleted after they had ended.
    pub ended_jobs: BTreeMap<ObjectId, EndedJob>,
    /// The reads that settle writes which failed and may have gone through. A restart lists afresh, and needs none.
    pending_reads: Vec<Step>,
    /// The record of a tombstone that is being carried out. Losing this one lets a repair bring Deployments back.
    unrecorded_tombstone: Option<Box<InstanceMirrorSpec>>,
    /// We deleted the record since its inventory was empty, and have written nothing since.
    has_removed_all: bool,
    /// A write of the present round has undone someone's edit.
    has_undone_an_edit: bool,
    /// The digest of the last version whose objects were all seen in place. It only tells a repair from a first
    /// create in the log.
    complete_version: Option<String>,
    /// The digest and the serial of the last version that is known to have been available.
    available_version: Option<(String, i64)>,
    /// The UIDs that each unwanted object had when we deleted it.
    deleted: BTreeMap<ObjectId, Vec<String>>,
    /// For the version of which serial, and when, an object was deleted so that an apply could succeed.
    made_way: BTreeMap<ObjectId, (i64, Instant)>,
    /// The last apply that was refused for good, by its manifest's hash, and why.
    refused: Option<Box<(Value, Problem)>>,
    /// The CRDs that were found to be someone else's. No watch shows those.
    pub borrowed: BTreeSet<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct ChangedCount {
    sent: i32,
    stored: Option<i32>,
}

impl Memory {
    /// Takes note of what the server made of an apply. Admission may drop a field, or change the replicas or a
    /// Secret's data. If that counted as drift, we would apply again for ever.
    pub fn note_applied(&mut self, apply: &Apply, stored: &Live) {
        let id = &apply.id;
        self.has_undone_an_edit |= apply.cause.undoes_an_edit();
        if drift::lost_fields(&apply.manifest, stored).is_empty() {
            self.partial_ownership.remove(id);
        } else {
            self.partial_ownership.insert(id.clone(), stored.owned_fields.clone());
        }
        if apply.secret.is_some() {
            self.stored_data.insert(id.clone(), stored.secret_data.clone());
        }
        if let Some(sent) = status::replicas(&apply.manifest)
            && stored.replicas != Some(sent)
        {
            self.changed_counts.insert(id.clone(), ChangedCount { sent, stored: stored.replicas });
        } else {
            self.changed_counts.remove(id);
        }
    }

    pub fn note_relabelled(&mut self) {
        self.has_undone_an_edit = true;
    }

    pub fn take_has_undone_an_edit(&mut self) -> bool {
        std::mem::take(&mut self.has_undone_an_edit)
    }

    /// Whether we own too few of the object's fields, but just as many as after our last apply.
    pub fn explains_missing_fields(&self, id: &ObjectId, live: &Live) -> bool {
        self.partial_ownership.get(id) == Some(&live.owned_fields)
    }

    /// Whether a Secret holds what the server made of our last apply.
    pub fn explains_data(&self, id: &ObjectId, live: &Live) -> bool {
        self.stored_data.get(id) == Some(&live.secret_data)
    }

    /// Whether the object's replicas are what the server made of an apply that sent `wanted`.
    pub fn explains_count(&self, id: &ObjectId, wanted: i32, live: &Live) -> bool {
        self.changed_counts.get(id) == Some(&ChangedCount { sent: wanted, stored: live.replicas })
    }

    /// Takes note of a step whose outcome is known.
    pub fn note_answered(&mut self, step: &Step) {
        if matches!(step, Step::Record(_) | Step::DeleteRecord) {
            self.unrecorded_tombstone = None;
        }
        self.has_removed_all |= *step == Step::DeleteRecord;
        self.pending_reads.retain(|read| read != step);
        self.forget_deletions_of_wanted(step);
    }

    /// Takes note of a step that failed. If it is a write, it may have gone through all the same.
    pub fn note_failed(&mut self, step: &Step) {
        self.forget_deletions_of_wanted(step);
        if let Some(read) = step.read_back()
            && !self.pending_reads.contains(&read)
        {
            self.pending_reads.push(read);
        }
    }

    /// An object that we make again ourselves has not come back by someone else's doing.
    fn forget_deletions_of_wanted(&mut self, step: &Step) {
        if let Some(apply) = step.as_apply() {
            self.deleted.remove(&apply.id);
        }
        if matches!(step, Step::Record(_) | Step::Apply(_)) {
            self.has_removed_all = false;
        }
    }

    /// Whether the server has said of each object that it is gone, and nothing can have been created since.
    pub fn has_removed_all(&self) -> bool {
        self.has_removed_all
    }

    pub fn note_deleted(&mut self, id: &ObjectId, live: &Live, cause: DeleteCause, version: &InstanceMirrorSpec) {
        match cause {
            DeleteCause::Dropped | DeleteCause::Tombstone => {
                self.deleted.entry(id.clone()).or_default().push(live.uid.clone());
            }
            DeleteCause::Replaced | DeleteCause::HoldsUniqueValue => {
                self.made_way.insert(id.clone(), (version.serial, Instant::now()));
            }
            DeleteCause::HookRunsAgain | DeleteCause::HookSucceeded | DeleteCause::HookFailed => {}
        }
    }

    /// How often something has made the object again since we first deleted it.
    pub fn times_made_again(&self, id: &ObjectId, live: &Live) -> usize {
        let earlier: BTreeSet<_> = self.deleted.get(id).into_iter().flatten().filter(|uid| **uid != live.uid).collect();
        earlier.len()
    }

    /// Whether the object has lately been deleted for `version`, and to no avail.
    pub fn has_made_way(&self, id: &ObjectId, version: &InstanceMirrorSpec) -> bool {
        let made_way = self.made_way.get(id);
        made_way.is_some_and(|(serial, at)| *serial == version.serial && at.elapsed() < MAKES_WAY_AGAIN_AFTER)
    }

    /// Forgets what it knows of objects that have left the inventory.
    pub fn forget_unobserved(&mut self, observation: &Observation) {
        self.partial_ownership.retain(|id, _| observation.objects.contains_key(id));
        self.changed_counts.retain(|id, _| observation.objects.contains_key(id));
        self.ended_jobs.retain(|id, _| observation.objects.contains_key(id));
        self.stored_data.retain(|id, _| observation.objects.contains_key(id));
        self.deleted.retain(|id, _| observation.objects.contains_key(id));
        self.made_way.retain(|id, _| observation.objects.contains_key(id));
    }

    pub fn note_refused(&mut self, apply: &Apply, problem: &Problem) {
        self.refused = Some(Box::new((hash_of(apply).clone(), problem.clone())));
    }

    pub fn refusal_of(&self, apply: &Apply) -> Option<&Problem> {
        self.refused.as_deref().filter(|(hash, _)| hash == hash_of(apply)).map(|(_, problem)| problem)
    }

    /// How the object's present manifest ended, if that was seen only as it was deleted.
    pub fn outcome_of_deleted(&self, object: &Desired) -> Option<Outcome> {
        self.ended_jobs.get(&object.id).filter(|ended| ended.hash == object.hash).map(|ended| ended.outcome)
    }

    pub fn note_available(&mut self, version: &InstanceMirrorSpec) {
        self.available_version = Some((version.digest.clone(), version.serial));
    }

    pub fn was_available(&self, version: &InstanceMirrorSpec) -> bool {
        let available = self.available_version.as_ref();
        available.is_some_and(|(digest, serial)| *digest == version.digest && *serial == version.serial)
    }

    pub fn pending_reads(&self) -> &[Step] {
        &self.pending_reads
    }

    /// Whether the record may exist, or not, whatever the cache says.
    pub fn is_record_uncertain(&self) -> bool {
        self.pending_reads.contains(&Step::ReadRecord)
    }

    /// Takes the record out of the `steps` of a plan whose record may wait, and keeps it for later.
    pub fn put_off_record(&mut self, steps: &mut Vec<Step>) {
        if let Some(Step::Record(record)) = steps.first() {
            self.unrecorded_tombstone = Some(record.clone());
            steps.remove(0);
        }
    }

    pub fn unrecorded_tombstone(&self) -> Option<&InstanceMirrorSpec> {
        self.unrecorded_tombstone.as_deref()
    }

    pub fn note_complete(&mut self, version: &InstanceMirrorSpec) {
        self.complete_version = Some(version.digest.clone());
    }

    pub fn was_complete(&self, version: &InstanceMirrorSpec) -> bool {
        self.complete_version.as_ref() == Some(&version.digest)
    }
}

fn hash_of(apply: &Apply) -> &Value {
    &apply.manifest["metadata"]["annotations"][labels::APPLIED]
}
