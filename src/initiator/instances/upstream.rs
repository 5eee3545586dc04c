//! What an instance's status tells the initiator that has sent it here.

use super::mirrors::Outboxes;
use crate::{
    api::{InstanceDeploymentSpec, UpstreamStatus, labels},
    initiator::content::PropagatedObjects,
    runtime::stored::Meta,
};

/// Whether another initiator has sent the instance here.
pub fn has_sent(instance: &Meta) -> bool {
    instance.labels.get(labels::INITIATOR).is_some()
}

/// Call it before delivering. An object that changes during the run then counts as not seen, and starts another run.
pub fn status(
    instance: &Meta,
    spec: &InstanceDeploymentSpec,
    propagated: &PropagatedObjects,
    outboxes: &Outboxes,
) -> Option<UpstreamStatus> {
    if !has_sent(instance) {
        return None;
    }
    let mirrors = outboxes.mirrors_of(&instance.key());
    let mut reports = mirrors.values().filter_map(|mirror| mirror.status.as_ref());
    Some(UpstreamStatus {
        observed_inputs: propagated.observe(spec, &instance.namespace),
        has_volume_claims: reports.any(|report| report.has_volume_claims),
    })
}
