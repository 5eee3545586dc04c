//! The writes that the node makes about an object.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::NODE_NAME;

#[derive(Debug, PartialEq)]
pub(super) enum Write {
    /// Puts a pod on the node.
    Bind,
    /// Merged into the spec.
    Spec(Value),
    /// Merged into the status.
    Status(Value),
    /// Ends a graceful deletion.
    Remove,
    /// A Warning Event, written once for each object and text.
    Warn { reason: &'static str, message: String },
}

impl Write {
    /// Holds only for the version of `object` that was read: a newer one is on its way through the watch.
    pub async fn carry_out(self, client: &Client, resource: &ApiResource, object: &DynamicObject) -> kube::Result<()> {
        let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, resource);
        let metadata = json!({"name": name, "uid": object.uid(), "resourceVersion": object.resource_version()});
        let (post, patch) = (PostParams::default(), PatchParams::default());
        let outcome = match self {
            Self::Bind => {
                let binding = json!({"metadata": metadata, "target": {"kind": "Node", "name": NODE_NAME}});
                api.create_subresource::<_, Value>("binding", &name, &post, &binding).await.map(drop)
            }
            Self::Spec(spec) => {
                api.patch(&name, &patch, &Patch::Merge(json!({"metadata": metadata, "spec": spec}))).await.map(drop)
            }
            Self::Status(status) => {
                let change = Patch::Merge(json!({"metadata": metadata, "status": status}));
                api.patch_status(&name, &patch, &change).await.map(drop)
            }
            Self::Remove => {
                let same = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
                api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same)).await.map(drop)
            }
            Self::Warn { reason, message } => {
                let mut hash = DefaultHasher::new();
                (object.uid(), reason, &message).hash(&mut hash);
                let events = ApiResource::erase::<k8s_openapi::api::core::v1::Event>(&());
                let now = Time(Timestamp::now());
                let event = DynamicObject::new(&format!("{name}.{:x}", hash.finish()), &events).data(json!({
                    "type": "Warning",
                    "reason": reason,
                    "message": message,
                    "involvedObject": object.object_ref(resource),
                    "source": {"component": "kubelet", "host": NODE_NAME},
                    "count": 1,
                    "firstTimestamp": now,
                    "lastTimestamp": now,
                }));
                match Api::namespaced_with(client.clone(), &namespace, &events).create(&post, &event).await {
                    // As for a kubelet, a refused Event (in a terminating namespace, say) holds nothing up.
                    Ok(_) | Err(kube::Error::Api(_)) => Ok(()),
                    Err(error) => Err(error),
                }
            }
        };
        match outcome {
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }
}
