//! Judges an instance that was sent to this cluster as a regional initiator.

use serde::Deserialize;
use serde_json::Value;

use super::{
    health::{NOT_OBSERVED, State, rolling},
    status::Object,
};
use crate::{
    api::{Leaves, ObjectId, Phase, Reason},
    problem::Problem,
};

/// The words name no leaf, and quote none: whether the initiator may learn of those is for the policy to say.
pub fn state(instance: &Object) -> State {
    if !instance.is_observed() {
        return rolling(NOT_OBSERVED);
    }
    let Some(ready) = instance.conditions().find(|condition| condition.text("type") == "Ready") else {
        return rolling(NOT_OBSERVED);
    };
    if ready.text("status") == "True" {
        return State::Ready;
    }
    let status = &instance.json["status"];
    let reason = Reason::deserialize(Value::from(ready.text("reason"))).unwrap_or(Reason::Other);
    let message = describe(&Leaves::deserialize(&status["leaves"]).unwrap_or_default(), reason);
    if instance.condition("Stalled", "True").is_some() {
        return State::Failed(Box::new(Problem::failed(Reason::RegionFailing, message)));
    }
    let problem = match Phase::deserialize(&status["phase"]) {
        Ok(phase @ (Phase::Unavailable | Phase::PartialAvailable)) => {
            Problem::new(phase, Reason::RegionFailing, message)
        }
        Ok(Phase::Unknown) => Problem::new(Phase::Unknown, Reason::LeavesUnknown, message),
        _ if is_long_wait(reason) => Problem::new(Phase::Progressing, Reason::AwaitingRegion, message),
        _ => Problem::waiting(message),
    };
    State::Relayed(Box::new(problem))
}

fn describe(leaves: &Leaves, reason: Reason) -> String {
    use Reason::{Invalid, NoParties, PolicyDenied, RenderFailed, RolledBack, RolloutHalted, TooFewClusters, TooLarge};
    let is_refusal = matches!(reason, Invalid | PolicyDenied | RenderFailed | TooLarge);
    let is_of_the_whole = matches!(reason, NoParties | RolledBack | RolloutHalted | TooFewClusters);
    // Any other reason may be a diagnosis of a leaf's pods.
    if is_refusal || is_of_the_whole || is_long_wait(reason) {
        format!("{reason} in the region, with {leaves}")
    } else {
        leaves.to_string()
    }
}

/// Whether it waits for a person, another instance or the calendar, which may take days.
fn is_long_wait(reason: Reason) -> bool {
    use Reason::{AwaitingApproval, AwaitingDependency, AwaitingPromotion, AwaitingRegion, AwaitingWindow, Suspended};
    matches!(
        reason,
        AwaitingApproval | AwaitingDependency | AwaitingPromotion | AwaitingRegion | AwaitingWindow | Suspended
    )
}

/// How many instances are nested in a manifest, itself included.
pub fn levels(manifest: &Value) -> usize {
    let deepest = |list: &Value| list.as_array().into_iter().flatten().map(levels).max().unwrap_or_default();
    if ObjectId::of(manifest).is_instance() {
        1 + deepest(&manifest["spec"]["manifests"])
    } else {
        deepest(&manifest["items"])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_instance_is_one_level_above_the_deepest_that_it_sends() {
        let instance = |manifests: Value| json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "InstanceDeployment", "spec": {"manifests": manifests}});
        let lowest = instance(json!([{"apiVersion": "v1", "kind": "ConfigMap"}]));
        let in_a_list = instance(json!([{"kind": "List", "items": [lowest]}]));
        assert_eq!([&lowest, &in_a_list, &instance(json!([lowest, in_a_list]))].map(levels), [1, 2, 3]);
    }
}
