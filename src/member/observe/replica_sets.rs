//! Tells whether a Deployment's failure is that of its present template.
//!
//! The Deployment controller raises `observedGeneration` and leaves an earlier template's conditions standing:
//! `ProgressDeadlineExceeded` until it next sees progress, and `ReplicaFailure` until that template's ReplicaSet is
//! scaled down. Their times do not tell, since a scaling leaves a real failure just as old. The ReplicaSets do.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::apps::v1::{DeploymentCondition, ReplicaSet},
    jiff::Timestamp,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    health::{self, State},
    on_demand::HasSubject,
    status::Object,
};
use crate::{
    api::{Json, Reason, names},
    runtime::{clock, failure::Failure, path::Path, store::Cached},
};

/// The label that a Deployment adds to the template of each of its ReplicaSets.
const TEMPLATE_HASH: &str = "pod-template-hash";
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// The part of a ReplicaSet that the member keeps.
pub struct ReplicaSetView {
    name: String,
    /// The UID of its Deployment.
    owner: String,
    template_hash: String,
    /// Why its pods cannot be created, as its Deployment would show it.
    refusal: Option<DeploymentCondition>,
}

impl Cached for ReplicaSetView {
    fn read(json: &str) -> Self {
        let json: Value = serde_json::from_str(json).unwrap_or_default();
        let set = Object { json: &json, applied_at: "" };
        let controller = set.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
        Self {
            name: set.text("/metadata/name").to_owned(),
            owner: controller.and_then(|owner| owner["uid"].as_str()).unwrap_or_default().to_owned(),
            template_hash: hash_of_template(&set),
            refusal: conditions_of(&set).into_iter().find(is_refusal),
        }
    }
}

impl HasSubject for ReplicaSetView {
    type Subject = String;

    fn watch_path(namespace: &str) -> Path {
        Path::within::<ReplicaSet>(namespace)
    }

    fn subject(&self) -> String {
        self.owner.clone()
    }
}

/// A Deployment whose status says that it has failed.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedDeployment {
    pub namespace: String,
    pub uid: String,
    template_hash: String,
    deadline_seconds: u64,
    conditions: Vec<DeploymentCondition>,
    /// What its health is read from.
    json: Json,
    applied_at: String,
}

pub struct Judgement {
    pub state: State,
    /// When the state changes even if the Deployment does not.
    pub look_again: Option<Duration>,
}

impl FailedDeployment {
    pub fn of(deployment: &Object) -> Self {
        let Object { json, applied_at } = *deployment;
        let metadata = json!({"generation": deployment.generation()});
        Self {
            namespace: deployment.text("/metadata/namespace").to_owned(),
            uid: deployment.text("/metadata/uid").to_owned(),
            template_hash: hash_of_template(deployment),
            deadline_seconds: json["spec"]["progressDeadlineSeconds"].as_u64().unwrap_or_default(),
            conditions: conditions_of(deployment),
            json: json!({"metadata": metadata, "spec": json["spec"], "status": json["status"]}).into(),
            applied_at: applied_at.to_owned(),
        }
    }

    /// A role that is narrowed for good must not hide every failure. Any other `failure` of the watch passes, and must
    /// not halt a rollout meanwhile.
    pub fn judge_without_replica_sets(&self, failure: &Failure) -> Judgement {
        if failure.code() == Some(403) {
            return Judgement { state: self.state_by(&Vec::from_iter(&self.conditions)), look_again: None };
        }
        let state = health::rolling(format!("its ReplicaSets cannot be read: {failure}"));
        Judgement { state, look_again: Some(RETRY_DELAY) }
    }

    /// Its state if it had these `conditions`.
    fn state_by(&self, conditions: &[&DeploymentCondition]) -> State {
        let mut json = self.json.value();
        json["status"]["conditions"] = json!(conditions);
        health::of(("apps", "Deployment"), &Object { json: &json, applied_at: &self.applied_at }).state
    }

    /// Its state by those of its conditions that are about its present template. `replica_sets` are its own.
    pub fn judge(&self, replica_sets: &[Arc<ReplicaSetView>], now: Timestamp) -> Judgement {
        let all = replica_sets.iter().map(Arc::as_ref);
        let current: Vec<_> = all.filter(|set| set.template_hash == self.template_hash).collect();
        let has_stale_deadline = self.conditions.iter().any(|condition| is_stale_deadline(condition, &current));
        let shows_refusal = self.conditions.iter().any(is_refusal);
        let kept = self.conditions.iter().filter(|it| !is_refusal(it) && !is_stale_deadline(it, &current));
        let own_refusal = current.iter().find_map(|set| set.refusal.as_ref());

        let state = self.state_by(&kept.chain(own_refusal).collect::<Vec<_>>());
        if matches!(state, State::Failed(_)) {
            return Judgement { state, look_again: None };
        }
        // The Deployment's condition would stay as it is if the new ReplicaSet's pods were refused too.
        let poll = if shows_refusal { Some(RETRY_DELAY) } else { None };
        if !has_stale_deadline {
            return Judgement { state, look_again: poll };
        }
        // The controller starts no new deadline until it sees progress, so one that never comes is timed here.
        let seconds = self.deadline_seconds;
        let waited = self.applied_at.parse().map_or(Duration::MAX, |applied_at| clock::elapsed(applied_at, now));
        // The time of the apply is rounded down to a second.
        let time_left = Duration::from_secs(seconds.saturating_add(1)).saturating_sub(waited);
        if time_left.is_zero() {
            let message = format!("it has made no progress in the {seconds} s after its last change");
            return Judgement { state: health::failed(Reason::ProgressDeadlineExceeded, &message), look_again: None };
        }
        Judgement { state, look_again: poll.or(Some(time_left)) }
    }
}

fn hash_of_template(workload: &Object) -> String {
    let mut template = workload.json["spec"]["template"].clone();
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove(TEMPLATE_HASH);
    }
    template.sort_all_objects();
    names::hash(template.to_string().as_bytes(), 16)
}

fn conditions_of(workload: &Object) -> Vec<DeploymentCondition> {
    workload.items("/status/conditions").iter().filter_map(|it| DeploymentCondition::deserialize(it).ok()).collect()
}

fn is_refusal(condition: &DeploymentCondition) -> bool {
    condition.type_ == "ReplicaFailure"
}

/// Whether a Deployment's `condition` tells of a deadline that no `current` ReplicaSet has missed.
fn is_stale_deadline(condition: &DeploymentCondition, current: &[&ReplicaSetView]) -> bool {
    // The message quotes the ReplicaSet's name, or the Deployment's if the template had no ReplicaSet yet.
    let named = condition.message.as_ref().and_then(|message| message.split('"').nth(1));
    condition.reason.as_deref() == Some("ProgressDeadlineExceeded")
        && !current.iter().any(|set| Some(set.name.as_str()) == named)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pods(image: &str) -> Value {
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": image}]}})
    }

    fn replica_set(image: &str, conditions: &[&Value]) -> Arc<ReplicaSetView> {
        let mut template = pods(image);
        template["metadata"]["labels"][TEMPLATE_HASH] = image.into();
        let metadata = json!({"name": format!("web-{image}")});
        let set = json!({"metadata": metadata, "spec": {"template": template}, "status": {"conditions": conditions}});
        Arc::new(ReplicaSetView::read(&set.to_string()))
    }

    /// The reason of its failure and the seconds until the next look, `seconds` after `image` was applied.
    fn judged(
        image: &str,
        conditions: &[&Value],
        sets: &[Arc<ReplicaSetView>],
        seconds: u64,
    ) -> (Option<Reason>, Option<u64>) {
        let json = json!({
            "metadata": {"uid": "u", "generation": 3},
            "spec": {"replicas": 2, "progressDeadlineSeconds": 60, "template": pods(image)},
            "status": {"observedGeneration": 3, "replicas": 2, "updatedReplicas": 1, "conditions": conditions},
        });
        let applied_at = "2026-01-01T00:00:10Z";
        let now = applied_at.parse::<Timestamp>().unwrap() + Duration::from_secs(seconds);
        let judgement = FailedDeployment::of(&Object { json: &json, applied_at }).judge(sets, now);
        let reason = if let State::Failed(problem) = judgement.state { problem.reason } else { None };
        (reason, judgement.look_again.map(|delay| delay.as_secs()))
    }

    fn overdue() -> Value {
        json!({
            "type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded",
            "message": "ReplicaSet \"web-bad\" has timed out progressing.", "lastUpdateTime": "2026-01-01T00:00:00Z",
        })
    }

    #[test]
    fn a_missed_deadline_counts_only_for_the_template_that_missed_it() {
        let sets = [replica_set("good", &[]), replica_set("bad", &[])];
        let failed = (Some(Reason::ProgressDeadlineExceeded), None);
        assert_eq!(judged("bad", &[&overdue()], &sets, 0), failed, "scaled");
        assert_eq!(judged("good", &[&overdue()], &sets, 0), (None, Some(61)), "rolled back");
        assert_eq!(judged("mended", &[&overdue()], &sets, 60), (None, Some(1)), "edited");
        assert_eq!(judged("good", &[&overdue()], &sets, 61), failed, "rolled back, and stuck again");
    }

    #[test]
    fn a_refusal_counts_only_for_the_template_that_was_refused() {
        let refused = json!({"type": "ReplicaFailure", "status": "True", "message": "forbidden: violates PodSecurity"});
        let sets = [replica_set("good", &[]), replica_set("bad", &[&refused]), replica_set("worse", &[&refused])];
        let denied = (Some(Reason::PolicyDenied), None);
        assert_eq!(judged("bad", &[&refused], &sets, 0), denied);
        assert_eq!(judged("good", &[&refused], &sets, 0), (None, Some(5)));
        assert_eq!(judged("worse", &[&refused, &overdue()], &sets, 0), denied);
    }
}
