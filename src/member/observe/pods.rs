//! What the member knows of pods. Those of an instance's template carry our labels and are cached. Those of manifests
//! and charts carry none, and are watched while they matter.

use std::{convert::Infallible, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Pod, PodStatus},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};

use super::{
    on_demand::HasSubject,
    trouble::{self, Trouble},
};
use crate::{
    api::{ObjectId, Reason, labels, names},
    member::admit::target::Target,
    runtime::{
        path::Path,
        rest::Rest,
        store::{Cached, Index, Key, Store},
        timing::Timing,
        watch::follow,
    },
};

/// The part of a pod that the member keeps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    /// The value of its instance label.
    pub instance: String,
    workload: Workload,
    pub ip: String,
    pub host_network: bool,
    /// A hash that changes when one of its containers restarts.
    pub container_runs: String,
    /// The resourceVersion of a bare pod, which the watch of its kind shows too. It is zero for any other, so that a
    /// change which alters nothing else here starts no reconcile.
    pub bare_version: u64,
    pub ready: bool,
    pub terminating: bool,
    /// Its containers have stopped for good, as after an eviction.
    pub ended: bool,
    pub trouble: Option<Trouble>,
}

/// The object that a pod belongs to. A bare pod belongs to itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    kind: String,
    name: String,
}

impl Workload {
    pub fn of(id: &ObjectId) -> Self {
        Self { kind: id.kind.clone(), name: id.name.clone() }
    }
}

impl PodView {
    pub fn belongs_to(&self, id: &ObjectId) -> bool {
        self.workload.kind == id.kind && self.workload.name == id.name
    }

    /// Whether the containers of `earlier` still run, at the same address.
    pub fn is_still(&self, earlier: &Self) -> bool {
        !self.terminating
            && self.uid == earlier.uid
            && self.container_runs == earlier.container_runs
            && self.ip == earlier.ip
    }

    pub fn serves(&self) -> bool {
        self.ready && !self.terminating
    }

    pub fn awaits_a_node(&self) -> bool {
        let is_unschedulable = self.trouble.as_ref().is_some_and(|trouble| trouble.reason == Reason::Unschedulable);
        is_unschedulable && !self.terminating && !self.ended
    }

    /// A ReplicaSet leaves a pod that has ended where it is, so nothing may wait for that one.
    pub fn has_yet_to_stop(&self) -> bool {
        self.terminating || !self.ended
    }
}

impl Cached for PodView {
    fn read(json: &str) -> Self {
        let Pod { metadata, spec, status } = serde_json::from_str(json).unwrap_or_default();
        let spec = spec.unwrap_or_default();
        let status = status.unwrap_or_default();
        let version = metadata.resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or_default();
        let mut conditions = status.conditions.iter().flatten();
        Self {
            instance: label(&metadata, labels::INSTANCE).unwrap_or_default().to_owned(),
            workload: workload_of(&metadata),
            host_network: spec.host_network.unwrap_or_default(),
            container_runs: hash_of_runs(&status),
            bare_version: if controller_of(&metadata).is_none() { version } else { 0 },
            ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
            terminating: metadata.deletion_timestamp.is_some(),
            ended: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            trouble: trouble::of(&spec, &status),
            ip: status.pod_ip.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
        }
    }
}

impl HasSubject for PodView {
    type Subject = Workload;

    fn watch_path(namespace: &str) -> Path {
        Path::within::<Pod>(namespace)
    }

    fn subject(&self) -> Workload {
        self.workload.clone()
    }
}

fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn controller_of(pod: &ObjectMeta) -> Option<&OwnerReference> {
    pod.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

fn workload_of(pod: &ObjectMeta) -> Workload {
    let Some(controller) = controller_of(pod) else {
        return Workload { kind: "Pod".to_owned(), name: pod.name.clone().unwrap_or_default() };
    };
    // A Deployment names each of its ReplicaSets after itself and the hash of the template.
    if controller.kind == "ReplicaSet"
        && let Some(hash) = label(pod, "pod-template-hash")
        && let Some(deployment) = controller.name.strip_suffix(&format!("-{hash}"))
    {
        return Workload { kind: "Deployment".to_owned(), name: deployment.to_owned() };
    }
    Workload { kind: controller.kind.clone(), name: controller.name.clone() }
}

/// Inventories hold hashes that are made from this one. If it changed, an upgrade would initialise every pod again.
fn hash_of_runs(status: &PodStatus) -> String {
    let containers = status.container_statuses.iter().flatten();
    let runs: Vec<_> = containers.map(|container| (&container.container_id, container.restart_count)).collect();
    names::hash(&serde_json::to_vec(&runs).unwrap_or_default(), 12)
}

/// The pods of one initiator's templates.
pub struct TemplatePods {
    pub store: Arc<Store<PodView>>,
    /// By namespace and workload.
    by_workload: Index<(String, Workload), PodView>,
}

impl Default for TemplatePods {
    fn default() -> Self {
        let store = Store::new();
        let by_workload = store.index(|key: &Key, pod: &PodView| vec![(key.namespace.clone(), pod.workload.clone())]);
        Self { store, by_workload }
    }
}

impl TemplatePods {
    pub async fn watch(&self, rest: &Rest, initiator: &str, timing: Timing) -> Infallible {
        let path = Path::all::<Pod>().labelled(&format!("{}={initiator}", labels::INITIATOR));
        follow(&self.store, rest, path, timing).await
    }

    pub fn of(&self, target: &Target) -> Vec<Arc<PodView>> {
        let mut pods = Vec::new();
        for object in target.template_workloads() {
            let workload = Workload::of(&object.id);
            let own = self.by_workload.get(&(target.identity.namespace_of(&object.id).to_owned(), workload));
            pods.extend(own.into_iter().map(|(_, pod)| pod));
        }
        pods
    }
}
