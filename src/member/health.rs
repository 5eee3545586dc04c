//! Reads how an object is doing from its status. A status counts only once its controller has seen the spec.

use serde_json::Value;

use super::refusal;
use crate::{
    api::{Outcome, Reason},
    runtime::problem::Problem,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub wanted: i32,
    pub updated: i32,
    pub available: i32,
    /// Pods that exist, old ones included.
    pub present: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Ready,
    /// The current spec has not taken effect yet.
    Rolling(String),
    /// Every replica runs the current spec, and some are not available. `settled` if the rollout is known to have
    /// finished before that.
    Short {
        message: String,
        settled: bool,
    },
    Failed(Box<Problem>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub state: State,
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

/// An object with the time of fedsync's last apply, by the member's clock. RFC 3339 times in UTC sort as text.
pub struct Object<'a> {
    pub json: &'a Value,
    pub applied_at: &'a str,
}

pub fn of(group_kind: (&str, &str), object: &Object) -> Health {
    match group_kind {
        ("apps", "Deployment") => object.deployment(),
        ("apps", "StatefulSet") => object.stateful_set(),
        ("apps", "DaemonSet") => object.daemon_set(),
        ("apps", "ReplicaSet") => object.scaled(object.counts("replicas"), 0),
        ("batch", "Job") => object.job(),
        ("", "Pod") => object.pod(),
        ("", "PersistentVolumeClaim") => match object.text("/status/phase") {
            "Bound" => State::Ready,
            "Lost" => failed(Reason::ClaimUnbound, "its volume is lost"),
            _ => rolling("it is not bound"),
        }
        .into(),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => object.definition().into(),
        // An autoscaler's status follows metrics, and says nothing of the application.
        ("autoscaling", _) => Health::default(),
        _ => object.standard().into(),
    }
}

fn rolling(message: impl Into<String>) -> State {
    State::Rolling(message.into())
}

fn failed(reason: Reason, message: &str) -> State {
    State::Failed(Box::new(Problem::failed(reason, message)))
}

const UNSEEN: &str = "its controller has not seen this version yet";

struct Condition<'a>(&'a Value);

impl Condition<'_> {
    fn text(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap_or_default()
    }

    fn words(&self) -> &str {
        ["message", "reason", "type"]
            .into_iter()
            .map(|f| self.text(f))
            .find(|text| !text.is_empty())
            .unwrap_or_default()
    }
}

impl Object<'_> {
    fn text(&self, pointer: &str) -> &str {
        self.json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.json.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn status(&self, field: &str) -> i32 {
        count(&self.json["status"][field]).unwrap_or_default()
    }

    fn condition(&self, kind: &str, status: &str) -> Option<Condition<'_>> {
        self.items("/status/conditions").iter().find(|c| c["type"] == kind && c["status"] == status).map(Condition)
    }

    /// Whether `holder.observedGeneration` is current; `None` if it has none.
    fn observes(&self, holder: &Value) -> Option<bool> {
        Some(holder["observedGeneration"].as_i64()? >= self.json["metadata"]["generation"].as_i64().unwrap_or_default())
    }

    fn is_observed(&self) -> bool {
        self.observes(&self.json["status"]) == Some(true)
    }

    fn counts(&self, updated: &str) -> Counts {
        Counts {
            wanted: count(&self.json["spec"]["replicas"]).unwrap_or(1),
            updated: self.status(updated),
            available: self.status("availableReplicas"),
            present: self.status("replicas"),
        }
    }

    /// `held` replicas are meant to stay on an earlier version.
    fn scaled(&self, counts: Counts, held: i32) -> Health {
        let Counts { wanted, updated, available, present } = counts;
        let refused = self.condition("ReplicaFailure", "True").filter(|_| updated < wanted);
        let state = if !self.is_observed() {
            rolling(UNSEEN)
        } else if let Some(refused) = refused {
            let reason = refusal::admission(refused.words()).filter(|_| refused.words().contains("forbidden"));
            reason.map_or_else(|| rolling(refused.words()), |reason| failed(reason, refused.words()))
        } else if present > wanted {
            rolling(format!("{} of its pods have yet to stop", present - wanted))
        } else if present > updated.saturating_add(held) {
            rolling(format!("{updated} of {wanted} replicas are updated"))
        } else if available < wanted || updated.saturating_add(held) < wanted {
            State::Short { message: format!("{available} of {wanted} replicas are available"), settled: false }
        } else {
            State::Ready
        };
        Health { state, counts: Some(counts), outcome: None }
    }

    fn deployment(&self) -> Health {
        let mut health = self.scaled(self.counts("updatedReplicas"), 0);
        let overdue = self.condition("Progressing", "False").filter(|c| c.text("reason") == "ProgressDeadlineExceeded");
        let finished = self.condition("Progressing", "True").filter(|c| c.text("reason") == "NewReplicaSetAvailable");
        match (&mut health.state, overdue) {
            (State::Rolling(_) | State::Short { .. }, Some(overdue)) if self.is_observed() => {
                health.state = failed(Reason::ProgressDeadlineExceeded, overdue.words());
            }
            (State::Short { settled, .. }, _) => {
                *settled = finished.is_some_and(|finished| finished.text("lastUpdateTime") > self.applied_at);
            }
            _ => {}
        }
        health
    }

    fn stateful_set(&self) -> Health {
        let counts = self.counts("updatedReplicas");
        let partition = count(&self.json["spec"]["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or_default();
        self.scaled(counts, if self.waits_for_deletes() { counts.wanted } else { partition })
    }

    fn daemon_set(&self) -> Health {
        let counts = Counts {
            wanted: self.status("desiredNumberScheduled"),
            updated: self.status("updatedNumberScheduled"),
            available: self.status("numberAvailable"),
            present: self.status("currentNumberScheduled"),
        };
        self.scaled(counts, if self.waits_for_deletes() { counts.wanted } else { 0 })
    }

    fn waits_for_deletes(&self) -> bool {
        self.text("/spec/updateStrategy/type") == "OnDelete"
    }

    fn job(&self) -> Health {
        let (state, outcome) = if self.condition("Complete", "True").is_some() {
            (State::Ready, Some(Outcome::Complete))
        } else if let Some(condition) = self.condition("Failed", "True") {
            (failed(Reason::WorkloadFailed, condition.words()), Some(Outcome::Failed))
        } else if self.json["spec"]["suspend"] == true {
            (State::Ready, None)
        } else {
            (rolling("it has not finished"), None)
        };
        Health { state, counts: None, outcome }
    }

    fn pod(&self) -> Health {
        let current = self.observes(&self.json["status"]) != Some(false) && self.runs_its_images();
        let ready = current && self.condition("Ready", "True").is_some();
        let (state, outcome) = match self.text("/status/phase") {
            "Succeeded" => (State::Ready, Some(Outcome::Complete)),
            "Failed" => {
                let message = format!("it failed. {}", self.text("/status/message"));
                (failed(Reason::WorkloadFailed, &message), Some(Outcome::Failed))
            }
            _ if ready => (State::Ready, None),
            _ if !current => (rolling("its containers do not run their new images yet"), None),
            _ => (State::Short { message: "it is not ready".to_owned(), settled: false }, None),
        };
        let counts = Counts { wanted: 1, updated: current.into(), available: ready.into(), present: 1 };
        Health { state, counts: Some(counts), outcome }
    }

    /// After an image is changed in place, the pod stays ready on the old container for a while.
    fn runs_its_images(&self) -> bool {
        let never_changed = self.json["metadata"]["generation"] == 1;
        let runs = |container: &Value| {
            let status = self.items("/status/containerStatuses").iter().find(|s| s["name"] == container["name"]);
            status.is_none_or(|status| {
                let image = container["image"].as_str().unwrap_or_default();
                // A runtime adds the registry and the default tag, and may name the image by another of its tags.
                let named =
                    ["image", "imageID"].into_iter().filter_map(|field| status[field].as_str()).any(|running| {
                        [running, running.trim_end_matches(":latest")].iter().any(|running| {
                            running.strip_suffix(image).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
                        })
                    });
                named || status["state"]["running"]["startedAt"].as_str().is_some_and(|at| at > self.applied_at)
            })
        };
        never_changed || self.items("/spec/containers").iter().all(runs)
    }

    fn definition(&self) -> State {
        match self.condition("NamesAccepted", "False") {
            Some(condition) => failed(Reason::Conflict, condition.words()),
            None if self.condition("Established", "True").is_some() => State::Ready,
            None => rolling("it is not established yet"),
        }
    }

    /// The conventions that kstatus reads.
    fn standard(&self) -> State {
        let ready = self.items("/status/conditions").iter().find(|condition| condition["type"] == "Ready");
        if [Some(&self.json["status"]), ready].into_iter().flatten().any(|holder| self.observes(holder) == Some(false))
        {
            rolling(UNSEEN)
        } else if let Some(stalled) = self.condition("Stalled", "True") {
            failed(Reason::WorkloadFailed, stalled.words())
        } else if let Some(reconciling) = self.condition("Reconciling", "True") {
            rolling(reconciling.words())
        } else if let Some(unready) = ready.filter(|ready| ready["status"] != "True") {
            State::Short { message: format!("it is not ready: {}", Condition(unready).words()), settled: false }
        } else {
            State::Ready
        }
    }
}

pub fn count(value: &Value) -> Option<i32> {
    i32::try_from(value.as_i64()?.max(0)).ok()
}

#[cfg(test)]
mod tests;
