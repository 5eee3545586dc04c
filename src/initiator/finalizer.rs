//! Decides when an instance gets its finalizer, what its deletion asks for, and when it may go.

use std::collections::BTreeSet;

use super::deliver::Plan;
use crate::{
    api::{DeletionPolicy, VolumeClaimPolicy, labels},
    runtime::stored::Instance,
};

/// Whether the finalizer must be added before anything else is done. It precedes the first mirror.
pub fn is_due(instance: &Instance) -> bool {
    let has_it = instance.meta.finalizers.iter().any(|finalizer| finalizer == labels::FINALIZER);
    !has_it && !instance.meta.is_deleting() && instance.spec.is_ok()
}

/// What becomes of a deleted instance's objects. That much is read even from a spec that does not parse.
pub fn policies(instance: &Instance) -> (DeletionPolicy, VolumeClaimPolicy) {
    match &instance.spec {
        Ok(spec) => (spec.deletion_policy, spec.volume_claim_policy),
        Err(spec) => {
            (spec.field("deletionPolicy").unwrap_or_default(), spec.field("volumeClaimPolicy").unwrap_or_default())
        }
    }
}

/// Whether the finalizer may go once `plan` is carried out. `doubts` are the members whose mirror is not known.
pub fn may_go(plan: &Plan, doubts: &BTreeSet<String>) -> bool {
    plan.release && doubts.is_empty()
}
