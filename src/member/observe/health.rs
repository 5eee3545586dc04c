//! Judges how an object is doing from its status. A status counts only once its controller has seen the spec.

use serde_json::Value;

use super::{
    admission,
    status::{Object, count, replicas},
};
use crate::{
    api::{Outcome, Reason},
    problem::Problem,
};

pub(super) const NOT_OBSERVED: &str = "its controller has not seen this version yet";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub wanted: i32,
    pub updated: i32,
    pub available: i32,
    /// Pods that exist, old ones included.
    pub present: i32,
    /// Pods that do not exist because a quota refuses them.
    pub over_quota: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Ready,
    /// The current spec has not taken effect yet.
    Rolling(String),
    /// Every replica runs the current spec, and some are not available.
    Unready {
        message: String,
        /// The rollout is known to have finished, so they were available before.
        rolled_out: bool,
    },
    Failed(Box<Problem>),
    /// It is an instance, and is in this phase on its own members.
    Relayed(Box<Problem>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub state: State,
    /// For a workload.
    pub counts: Option<Counts>,
    /// For a Job or Pod that ran to its end.
    pub outcome: Option<Outcome>,
}

impl Health {
    /// Whether it wants no replica, and its status counts none.
    pub fn is_at_zero(&self) -> bool {
        self.state == State::Ready && self.counts.is_some_and(|counts| counts.wanted == 0)
    }
}

impl From<State> for Health {
    fn from(state: State) -> Self {
        Self { state, ..Self::default() }
    }
}

pub fn of(group_kind: (&str, &str), object: &Object) -> Health {
    match group_kind {
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") => workload(object, replica_counts(object, "replicas"), 0),
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim") => volume_claim(object).into(),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object).into(),
        ("apiregistration.k8s.io", "APIService") => api_service(object).into(),
        // An autoscaler's status follows metrics, and says nothing of the application.
        ("autoscaling", _) => Health::default(),
        _ => by_convention(object).into(),
    }
}

pub(super) fn rolling(message: impl Into<String>) -> State {
    State::Rolling(message.into())
}

pub(super) fn unready(message: impl Into<String>) -> State {
    State::Unready { message: message.into(), rolled_out: false }
}

pub(super) fn failed(reason: Reason, message: &str) -> State {
    State::Failed(Box::new(Problem::failed(reason, message)))
}

fn replica_counts(object: &Object, updated_field: &str) -> Counts {
    let (wanted, present) = (replicas(object.json).unwrap_or(1), object.status_count("replicas"));
    let failure = object.condition("ReplicaFailure", "True");
    let refusal = failure.and_then(|failure| admission::reason_quoted_in(failure.description()));
    Counts {
        wanted,
        updated: object.status_count(updated_field),
        available: object.status_count("availableReplicas"),
        present,
        over_quota: if refusal == Some(Reason::QuotaExceeded) { (wanted - present).max(0) } else { 0 },
    }
}

/// `held_back` replicas are meant to stay on an earlier version, and count as if they were updated.
fn workload(object: &Object, counts: Counts, held_back: i32) -> Health {
    let Counts { wanted, updated, available, present, .. } = counts;
    let up_to_date = updated.saturating_add(held_back);
    let state = if !object.is_observed() {
        rolling(NOT_OBSERVED)
    } else if let Some(failure) = object.condition("ReplicaFailure", "True")
        && updated < wanted
    {
        match admission::reason_quoted_in(failure.description()) {
            Some(reason) => failed(reason, failure.description()),
            None => rolling(failure.description()),
        }
    } else if present > wanted && present > up_to_date && wanted > 0 {
        rolling(format!("old pods still run: {} of {present}", present - up_to_date))
    } else if present > wanted {
        rolling(format!("pods have yet to stop: {} of {present}", present - wanted))
    } else if present > up_to_date {
        rolling(format!("{updated} of {wanted} replicas are updated"))
    } else if available < wanted || up_to_date < wanted {
        unready(format!("{available} of {wanted} replicas are available"))
    } else {
        State::Ready
    };
    Health { state, counts: Some(counts), outcome: None }
}

fn deployment(object: &Object) -> Health {
    let mut health = workload(object, replica_counts(object, "updatedReplicas"), 0);
    let is_incomplete = matches!(health.state, State::Rolling(_) | State::Unready { .. });
    if let Some(stalled) = object.condition("Progressing", "False")
        && stalled.text("reason") == "ProgressDeadlineExceeded"
        && is_incomplete
        && object.is_observed()
    {
        health.state = failed(Reason::ProgressDeadlineExceeded, stalled.description());
    }
    if let State::Unready { rolled_out, .. } = &mut health.state {
        // A condition from before our apply is about the rollout before this one.
        *rolled_out = object.condition("Progressing", "True").is_some_and(|progress| {
            progress.text("reason") == "NewReplicaSetAvailable" && progress.text("lastUpdateTime") > object.applied_at
        });
    }
    health
}

fn stateful_set(object: &Object) -> Health {
    let counts = replica_counts(object, "updatedReplicas");
    let partition = count(&object.json["spec"]["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or_default();
    workload(object, counts, if updates_on_delete(object) { counts.wanted } else { partition })
}

fn daemon_set(object: &Object) -> Health {
    let counts = Counts {
        wanted: object.status_count("desiredNumberScheduled"),
        updated: object.status_count("updatedNumberScheduled"),
        available: object.status_count("numberAvailable"),
        present: object.status_count("currentNumberScheduled"),
        over_quota: 0,
    };
    workload(object, counts, if updates_on_delete(object) { counts.wanted } else { 0 })
}

fn updates_on_delete(object: &Object) -> bool {
    object.text("/spec/updateStrategy/type") == "OnDelete"
}

fn job(object: &Object) -> Health {
    if object.condition("Complete", "True").is_some() {
        Health { state: State::Ready, counts: None, outcome: Some(Outcome::Complete) }
    } else if let Some(failure) = object.condition("Failed", "True") {
        let state = failed(Reason::WorkloadFailed, failure.description());
        Health { state, counts: None, outcome: Some(Outcome::Failed) }
    } else if object.json["spec"]["suspend"] == true {
        State::Ready.into()
    } else {
        rolling("it has not finished").into()
    }
}

fn pod(object: &Object) -> Health {
    let is_updated = !object.has_stale_status() && runs_its_images(object);
    let is_ready = is_updated && object.condition("Ready", "True").is_some();
    let outcome = match object.text("/status/phase") {
        "Succeeded" => Some(Outcome::Complete),
        "Failed" => Some(Outcome::Failed),
        _ => None,
    };
    let state = if outcome == Some(Outcome::Failed) {
        failed(Reason::WorkloadFailed, &format!("it failed. {}", object.text("/status/message")))
    } else if outcome == Some(Outcome::Complete) || is_ready {
        State::Ready
    } else if is_updated {
        unready("it is not ready")
    } else {
        rolling("its containers do not run their new images yet")
    };
    let counts =
        Counts { wanted: 1, updated: is_updated.into(), available: is_ready.into(), present: 1, over_quota: 0 };
    Health { state, counts: Some(counts), outcome }
}

/// After an image is changed in place, the pod stays ready on the old container for a while.
fn runs_its_images(pod: &Object) -> bool {
    let was_never_changed = pod.generation() == 1;
    was_never_changed || pod.items("/spec/containers").iter().all(|container| runs_its_image(pod, container))
}

fn runs_its_image(pod: &Object, container: &Value) -> bool {
    let statuses = pod.items("/status/containerStatuses");
    let Some(status) = statuses.iter().find(|status| status["name"] == container["name"]) else { return true };
    let wanted = container["image"].as_str().unwrap_or_default();
    let mut running_names = ["image", "imageID"].into_iter().filter_map(|field| status[field].as_str());
    // A runtime may name the image by another of its tags. A start after our apply tells then.
    let started_since_apply = status["state"]["running"]["startedAt"].as_str().is_some_and(|at| at > pod.applied_at);
    running_names.any(|running| is_same_image(running, wanted)) || started_since_apply
}

/// A runtime adds the registry and the default tag to the name that the spec gives.
fn is_same_image(running: &str, wanted: &str) -> bool {
    let is_wanted =
        |name: &str| name.strip_suffix(wanted).is_some_and(|registry| registry.is_empty() || registry.ends_with('/'));
    is_wanted(running) || is_wanted(running.trim_end_matches(":latest"))
}

fn volume_claim(object: &Object) -> State {
    match object.text("/status/phase") {
        "Bound" => State::Ready,
        "Lost" => failed(Reason::ClaimUnbound, "its volume is lost"),
        _ => rolling("it is not bound"),
    }
}

fn definition(object: &Object) -> State {
    if let Some(clash) = object.condition("NamesAccepted", "False") {
        failed(Reason::Conflict, clash.description())
    } else if object.condition("Established", "True").is_some() {
        State::Ready
    } else {
        rolling("it is not established yet")
    }
}

fn api_service(object: &Object) -> State {
    match object.conditions().find(|condition| condition.text("type") == "Available") {
        Some(available) if available.text("status") == "True" => State::Ready,
        Some(available) => unready(format!("it is not available: {}", available.description())),
        None => rolling("it has no status yet"),
    }
}

/// Judges any other kind by the conditions that kstatus reads.
fn by_convention(object: &Object) -> State {
    let ready = object.conditions().find(|condition| condition.text("type") == "Ready");
    if object.has_stale_status() || ready.as_ref().is_some_and(|ready| ready.is_older_than(object.generation())) {
        rolling(NOT_OBSERVED)
    } else if let Some(stalled) = object.condition("Stalled", "True") {
        failed(Reason::WorkloadFailed, stalled.description())
    } else if let Some(reconciling) = object.condition("Reconciling", "True") {
        rolling(reconciling.description())
    } else if let Some(ready) = ready
        && ready.text("status") != "True"
    {
        unready(format!("it is not ready: {}", ready.description()))
    } else {
        State::Ready
    }
}

#[cfg(test)]
mod tests;
