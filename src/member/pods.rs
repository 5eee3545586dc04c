//! What the member remembers of a pod: whether it serves, and what is wrong with it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::live::Live;
use crate::{
    api::{ActivePod, ObjectId, Reason, labels, names},
    runtime::{failure::Failure, path::Path, rest::Rest, store::Cached},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub instance: String,
    /// The kind and name of the workload that it belongs to. A bare pod belongs to itself.
    workload: (String, String),
    pub ip: String,
    pub host_network: bool,
    /// Changes when one of its containers restarts.
    pub containers: String,
    /// For a bare pod, which the watch of its kind shows too: its resourceVersion.
    pub version: u64,
    pub ready: bool,
    pub terminating: bool,
    /// Its containers have stopped for good, as after an eviction.
    pub ended: bool,
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub reason: Reason,
    pub message: String,
    /// The container that crashed, and its termination message.
    pub crashed: Option<(String, String)>,
}

impl PodView {
    pub fn belongs_to(&self, id: &ObjectId) -> bool {
        self.workload.0 == id.kind && self.workload.1 == id.name
    }

    /// Whether the containers of `earlier` still run, at the same address.
    pub fn is_still(&self, earlier: &Self) -> bool {
        !self.terminating && (&self.uid, &self.containers, &self.ip) == (&earlier.uid, &earlier.containers, &earlier.ip)
    }

    pub fn serves(&self) -> bool {
        self.ready && !self.terminating
    }

    /// A ReplicaSet leaves a pod that has ended where it is, so nothing may wait for that one.
    pub fn has_yet_to_stop(&self) -> bool {
        self.terminating || !self.ended
    }
}

/// Whether the workload's status stops counting a pod as soon as that is told to stop.
pub fn outlive_status_of(id: &ObjectId) -> bool {
    matches!(id.group_kind(), ("apps", "Deployment" | "ReplicaSet"))
}

/// Asks the server for a workload's pods. Whatever the selector matches, only its own count.
pub async fn list(rest: &Rest, namespace: &str, id: &ObjectId, live: &Live) -> Result<Vec<PodView>, Failure> {
    let all = Path::within::<Pod>(namespace);
    let labels: Option<BTreeMap<String, String>> =
        live.selector.as_ref().and_then(|s| serde_json::from_value(s.value()).ok());
    let path = match labels {
        _ if id.group_kind() == ("", "Pod") => all.named(&id.name),
        Some(labels) => {
            all.labelled(&labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","))
        }
        // Its selector has only expressions.
        None if live.health.counts.is_some() => all,
        None => return Ok(Vec::new()),
    };
    let mut pods = Vec::new();
    rest.list_each(&path, |pod| pods.extend(Some(PodView::read(pod.get())).filter(|pod| pod.belongs_to(id)))).await?;
    Ok(pods)
}

/// A pod that serves. The one that was reported before stays, so that the summary does not change for nothing.
pub fn active<'a>(pods: impl Iterator<Item = &'a PodView>, before: Option<&ActivePod>) -> Option<ActivePod> {
    let is_new = |pod: &PodView| before.is_none_or(|before| before.name != pod.name);
    let pod = pods.filter(|pod| pod.serves()).min_by_key(|pod| (is_new(pod), &pod.name))?;
    Some(ActivePod { name: pod.name.clone(), ip: pod.ip.clone() })
}

impl Cached for PodView {
    fn read(json: &str) -> Self {
        let Pod { metadata, spec, status } = serde_json::from_str(json).unwrap_or_default();
        let (name, status) = (metadata.name.unwrap_or_default(), status.unwrap_or_default());
        let label = |key: &str| metadata.labels.as_ref().and_then(|labels| labels.get(key));
        let controller = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let workload = controller.map_or(("Pod".to_owned(), name.clone()), |owner| {
            let hash = label("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
            match hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')) {
                Some(deployment) => ("Deployment".to_owned(), deployment.to_owned()),
                None => (owner.kind.clone(), owner.name.clone()),
            }
        });
        let condition = |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        let unschedulable =
            condition("PodScheduled").filter(|condition| condition.status == "False").map(|condition| Trouble {
                reason: Reason::Unschedulable,
                message: condition.message.clone().unwrap_or_default(),
                crashed: None,
            });
        let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let runs = status.container_statuses.iter().flatten().map(|c| (&c.container_id, c.restart_count));
        let version = metadata.resource_version.as_ref().filter(|_| controller.is_none());
        Self {
            host_network: spec.and_then(|spec| spec.host_network).unwrap_or_default(),
            containers: names::hash(&serde_json::to_vec(&runs.collect::<Vec<_>>()).unwrap_or_default(), 12),
            version: version.and_then(|version| version.parse().ok()).unwrap_or_default(),
            instance: label(labels::INSTANCE).cloned().unwrap_or_default(),
            ready: condition("Ready").is_some_and(|condition| condition.status == "True"),
            terminating: metadata.deletion_timestamp.is_some(),
            ended: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            trouble: unschedulable.or_else(|| containers.find_map(trouble)),
            uid: metadata.uid.unwrap_or_default(),
            ip: status.pod_ip.unwrap_or_default(),
            name,
            workload,
        }
    }
}

fn trouble(container: &ContainerStatus) -> Option<Trouble> {
    let (name, state) = (&container.name, container.state.as_ref().filter(|_| !container.ready)?);
    let waiting = state.waiting.as_ref();
    let reason = match waiting.and_then(|waiting| waiting.reason.as_deref()) {
        Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") => {
            Some(Reason::ImagePullBackOff)
        }
        Some("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
            Some(Reason::CreateContainerError)
        }
        _ => None,
    };
    if let Some(reason) = reason {
        let detail = waiting.and_then(|waiting| waiting.message.as_deref()).unwrap_or_default();
        return Some(Trouble {
            reason,
            message: format!("container {name} ({}): {detail}", container.image),
            crashed: None,
        });
    }
    let looping = waiting.is_some_and(|waiting| waiting.reason.as_deref() == Some("CrashLoopBackOff"));
    let earlier = container.last_state.as_ref().and_then(|state| state.terminated.as_ref());
    let exit = state.terminated.as_ref().or(earlier).filter(|exit| exit.exit_code != 0 || looping)?;
    let (reason, how) = match exit.reason.as_deref() {
        Some("OOMKilled") => (Reason::OOMKilled, "ran out of memory, exit code"),
        _ => (Reason::CrashLoopBackOff, "exited with code"),
    };
    Some(Trouble {
        reason,
        message: format!("container {name} {how} {}, after {} restarts", exit.exit_code, container.restart_count),
        crashed: Some((name.clone(), exit.message.clone().unwrap_or_default())),
    })
}
