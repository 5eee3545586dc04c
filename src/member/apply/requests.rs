//! The bodies of the requests that write a delivered object. Each holds only for the object that was observed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::{Value, json};

use super::plan::{
    cause::{DeleteCause, ReleaseCause},
    step::Apply,
};
use crate::{
    api::{ObjectId, labels},
    member::{admit::desired, observe::live::Live},
    runtime::{stored::Data, writer::MetadataPatch},
};

/// As an apply's resourceVersion: it creates the object, and conflicts with any that exists.
const ONLY_IF_ABSENT: &str = "1";

/// `companion` holds the data of a Secret.
pub fn apply_body(apply: &Apply, companion: Option<&Data>) -> Value {
    let mut body = apply.manifest.clone();
    let version = apply.existing.as_ref().map_or(ONLY_IF_ABSENT, |live| &live.resource_version);
    body["metadata"]["resourceVersion"] = version.into();
    if let Some(companion) = companion {
        body["data"] = json!(companion.data);
    }
    if matches!(apply.id.group(), "apps" | "batch") {
        repeat_service_account(&mut body);
    }
    body
}

/// A server copies a pod template's `serviceAccountName` to the older `serviceAccount`, and back from there if the
/// first is dropped. Only an apply that has set both can remove the account.
fn repeat_service_account(workload: &mut Value) {
    for pointer in ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
        if let Some(Value::Object(pod)) = workload.pointer_mut(pointer)
            && let Some(account) = pod.get("serviceAccountName").cloned()
        {
            pod.entry("serviceAccount").or_insert(account);
        }
    }
}

pub fn delete_options(id: &ObjectId, live: &Live, cause: DeleteCause) -> DeleteOptions {
    let propagation = match id.group_kind() {
        // It stays visible until its pods are gone. A custom resource could stay for ever that way, since many
        // operators make its dependents again as fast as they are collected.
        ("apps" | "batch", _) | ("", "ReplicationController") => "Foreground",
        // What it owns may hold data, and its successor can take that over.
        _ if cause == DeleteCause::Replaced && desired::is_custom_resource(id) => "Orphan",
        _ => "Background",
    };
    DeleteOptions {
        preconditions: Some(Preconditions { uid: Some(live.uid.clone()), resource_version: None }),
        propagation_policy: Some(propagation.to_owned()),
        ..DeleteOptions::default()
    }
}

pub fn relabel_patch(live: &Live, initiator: &str) -> MetadataPatch {
    MetadataPatch {
        resource_version: Some(live.resource_version.clone()),
        labels: [(labels::INITIATOR.to_owned(), Some(initiator.to_owned()))].into(),
        ..MetadataPatch::default()
    }
}

/// Takes fedsync's claim off an object, and leaves a note by which the same instance, or its `heir`, can take it.
pub fn release_patch(id: &ObjectId, live: &Live, cause: ReleaseCause, heir: Option<&str>) -> MetadataPatch {
    let mut dropped_labels = Vec::new();
    // An orphaned Pod keeps our labels, since a Service may select it by them.
    if cause == ReleaseCause::Orphaned && id.group_kind() != ("", "Pod") {
        dropped_labels.extend([labels::INITIATOR, labels::INSTANCE, labels::ROLE]);
    }
    if live.marks.managed_by_fedsync {
        dropped_labels.push(labels::MANAGED_BY);
    }
    let next_owner = heir.or(live.marks.owner.as_deref()).map(str::to_owned);
    let annotations = [(labels::OWNER, None), (labels::SHARED, None), (labels::RELEASED_BY, next_owner)];
    MetadataPatch {
        resource_version: Some(live.resource_version.clone()),
        labels: dropped_labels.into_iter().map(|key| (key.to_owned(), None)).collect(),
        annotations: annotations.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        ..MetadataPatch::default()
    }
}
