//! A plan, and the steps that it is made of.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    cause::{ApplyCause, DeleteCause, ReleaseCause},
    ignored::Ignored,
    replicas::OverruledBy,
    waiting::Wait,
};
use crate::{
    api::{InstanceMirrorSpec, ObjectId, Phase},
    member::{admit::target::Target, observe::live::Live},
    problem::Problem,
};

/// One request to the member's API server. The record is the inbox mirror: the version that the member accepted, with
/// the inventory of its objects.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Create the record, or replace its spec.
    Record(Box<InstanceMirrorSpec>),
    DeleteRecord,
    /// Ask the API server, and not the cache, about the record.
    ReadRecord,
    /// Ask the API server, and not the cache, about an object.
    Read(ObjectId),
    /// Ask which workloads the namespace's autoscalers scale.
    ListAutoscalers,
    Apply(Apply),
    /// Put back the label by which this very object is watched, and leave its content as it is.
    Relabel {
        id: ObjectId,
        live: Arc<Live>,
    },
    /// Delete this very object.
    Delete {
        id: ObjectId,
        live: Arc<Live>,
        cause: DeleteCause,
        claims: TemplateClaims,
    },
    /// Leave this very object running, no longer managed.
    Release {
        id: ObjectId,
        live: Arc<Live>,
        cause: ReleaseCause,
        /// The owner annotation of the instance that may take it, if that is not this one.
        heir: Option<String>,
    },
}

/// What becomes of the claims that a StatefulSet has made, when it is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateClaims {
    Spare,
    /// Its own `persistentVolumeClaimRetentionPolicy` decides.
    AsTheSetSays,
    Delete,
}

impl Step {
    pub fn as_apply(&self) -> Option<&Apply> {
        match self {
            Self::Apply(apply) => Some(apply),
            _ => None,
        }
    }

    /// Whether it undoes what someone did on the member, who may do it again.
    pub fn undoes_an_edit(&self) -> bool {
        match self {
            Self::Apply(apply) => apply.cause.undoes_an_edit(),
            Self::Relabel { .. } => true,
            _ => false,
        }
    }

    /// The read that tells whether this write went through. `None` if this is itself a read.
    pub fn read_back(&self) -> Option<Self> {
        match self {
            Self::Record(_) | Self::DeleteRecord => Some(Self::ReadRecord),
            Self::Apply(Apply { id, .. })
            | Self::Relabel { id, .. }
            | Self::Delete { id, .. }
            | Self::Release { id, .. } => Some(Self::Read(id.clone())),
            Self::ReadRecord | Self::Read(_) | Self::ListAutoscalers => None,
        }
    }
}

/// A server-side apply that goes through only while the object is as it was observed.
#[derive(Clone, Debug, PartialEq)]
pub struct Apply {
    pub id: ObjectId,
    pub manifest: Value,
    /// The companion Secret that holds its data. The data itself is in no plan.
    pub secret: Option<String>,
    /// The object as it was observed. With `None` the apply creates it, and fails if something has its name.
    pub existing: Option<Arc<Live>>,
    pub cause: ApplyCause,
    /// The fields that keep the values which they have in the existing object.
    pub ignored: Ignored,
    /// If the change cannot be made in place, the object may be deleted and made again.
    pub may_replace: bool,
    /// The same version holds the CRD of its kind, so a dry run would be judged by a schema that is about to change.
    pub has_own_definition: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In order. None is taken after one that fails.
    pub steps: Vec<Step>,
    /// The first step is a record that a busy member may leave for a later plan.
    pub record_may_wait: bool,
    /// Why the target is not reached once there are no steps left.
    pub problem: Option<Problem>,
    /// No watch will tell when the problem is gone, so the mirror must be tried again.
    pub retry: bool,
    /// The wait ends by itself after this long.
    pub look_again: Option<Duration>,
    /// Objects that need not exist, or not be ours: Jobs that have run, and borrowed CRDs.
    pub excused: BTreeSet<ObjectId>,
    /// The CRDs that someone else owns, and that are used as they are.
    pub borrowed: BTreeSet<ObjectId>,
    /// The hook that the rest waits for.
    pub current_hook: Option<ObjectId>,
    /// Why a deletion has just stopped waiting for its hooks.
    pub abandoned_hook: Option<String>,
    /// What the target drops, and stays until the target is available.
    pub awaiting_removal: Vec<ObjectId>,
    /// Workloads that are kept at another count than the one asked for.
    pub overruled: BTreeMap<ObjectId, OverruledBy>,
}

impl Plan {
    /// Whether there is nothing to do and nothing to wait for.
    pub fn is_complete(&self) -> bool {
        self.steps.is_empty() && self.problem.is_none()
    }

    pub fn has_writes(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step, Step::ReadRecord | Step::Read(_) | Step::ListAutoscalers))
    }

    /// Notes what the plan waits for. The first problem is the one that is reported.
    pub fn wait_for(&mut self, problem: Problem) {
        self.problem.get_or_insert(problem);
    }

    pub fn wait(&mut self, wait: Wait) {
        self.wait_for(wait.problem);
        self.retry |= wait.retry;
    }

    /// Notes why its steps could not be carried out, in place of whatever it waited for.
    pub fn give_up(&mut self, problem: Problem) {
        self.problem = Some(problem);
        self.retry = true;
    }

    /// Why `target`, a new version that has failed, gives way to the `accepted` one, which must still be repaired.
    pub fn reason_to_fall_back(&self, target: &Target, accepted: Option<&InstanceMirrorSpec>) -> Option<&Problem> {
        let has_predecessor = accepted.is_some_and(|accepted| accepted.digest != target.spec.digest);
        if !self.retry || !has_predecessor || target.is_tombstone() {
            return None;
        }
        self.problem.as_ref().filter(|problem| problem.phase == Phase::Failed)
    }
}
