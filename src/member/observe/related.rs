//! The objects that tell how a delivered one is doing. They carry no label of ours, so they are watched only in the
//! namespaces where, and for as long as, something is not yet well.

use std::sync::Arc;

use k8s_openapi::api::storage::v1::StorageClass;

use super::{
    autoscalers::Autoscalers,
    live::Live,
    on_demand::{HasSubject, OnDemand},
    pods::{PodView, Workload},
    replica_sets::{FailedDeployment, ReplicaSetView},
    warnings::Warning,
};
use crate::{
    api::ObjectId,
    runtime::{failure::Failure, path::Path, rest::Rest, store::Cached, timing::Timing},
};

pub struct Related {
    /// These alone are watched all the time, since their going must start a reconcile.
    pub autoscalers: Autoscalers,
    pods: OnDemand<PodView>,
    replica_sets: OnDemand<ReplicaSetView>,
    warnings: OnDemand<Warning>,
    storage_classes: OnDemand<StorageClassView>,
}

impl Related {
    pub fn new(rest: &Rest, timing: Timing, autoscalers: Autoscalers) -> Self {
        Self {
            autoscalers,
            pods: OnDemand::new(rest.clone(), timing),
            replica_sets: OnDemand::new(rest.clone(), timing),
            warnings: OnDemand::new(rest.clone(), timing),
            storage_classes: OnDemand::new(rest.clone(), timing),
        }
    }

    /// The pods that the object controls, or the object itself if it is a pod.
    pub async fn pods_of(&self, namespace: &str, id: &ObjectId, live: &Live) -> Result<Vec<Arc<PodView>>, Failure> {
        let may_have_pods = id.group_kind() == ("", "Pod") || live.selector.is_some() || live.health.counts.is_some();
        if !may_have_pods {
            return Ok(Vec::new());
        }
        self.pods.about(namespace, &Workload::of(id)).await
    }

    pub async fn replica_sets_of(&self, deployment: &FailedDeployment) -> Result<Vec<Arc<ReplicaSetView>>, Failure> {
        self.replica_sets.about(&deployment.namespace, &deployment.uid).await
    }

    /// The latest warning Event about the object with this UID, in words.
    pub async fn latest_warning(&self, namespace: &str, uid: &str) -> Option<String> {
        let warnings = self.warnings.about(namespace, &uid.to_owned()).await.ok()?;
        warnings.iter().max_by_key(|warning| &warning.time).map(|latest| latest.text.clone())
    }

    /// Whether a StorageClass binds a claim only once a pod uses it.
    pub async fn binds_late(&self, class: &str) -> Result<bool, Failure> {
        let classes = self.storage_classes.about("", &class.to_owned()).await?;
        Ok(classes.iter().any(|class| class.binds_late))
    }

    /// Stops the watches that nobody has asked since the sweep before.
    pub fn sweep(&self) {
        self.pods.sweep();
        self.replica_sets.sweep();
        self.warnings.sweep();
        self.storage_classes.sweep();
    }
}

struct StorageClassView {
    name: String,
    binds_late: bool,
}

impl Cached for StorageClassView {
    fn read(json: &str) -> Self {
        let class: StorageClass = serde_json::from_str(json).unwrap_or_default();
        let binds_late = class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer");
        Self { name: class.metadata.name.unwrap_or_default(), binds_late }
    }
}

impl HasSubject for StorageClassView {
    type Subject = String;

    fn watch_path(_: &str) -> Path {
        Path::all::<StorageClass>()
    }

    fn subject(&self) -> String {
        self.name.clone()
    }
}
