//! Takes out of `kubectl get -o yaml` what belongs to the cluster that it came from.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    api::ObjectId,
    documents::Document,
    render::{manifest, tree},
};

/// What the keys of annotations, and the finalizers, of Kubernetes' own controllers start with.
const CONTROLLERS: [&str; 8] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "deprecated.daemonset.template.generation",
    "batch.kubernetes.io/job-tracking",
    "kubernetes.io/service-account.uid",
    "kubernetes.io/pvc-protection",
    "service.kubernetes.io/load-balancer-cleanup",
];
const JOB_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

/// In a file that someone wrote, a clusterIP or a volumeName is meant.
fn is_exported(object: &Value) -> bool {
    ["uid", "resourceVersion", "creationTimestamp"].iter().any(|field| !object["metadata"][field].is_null())
}

/// Leaves out the objects that each member makes for itself.
pub fn drop_derived(documents: &mut Vec<Document>, notes: &mut Vec<String>) {
    let identity = |object: &Value, name| (object["kind"].to_string(), tree::text(object, name).to_owned());
    let present: BTreeSet<_> = documents.iter().map(|d| identity(&d.value, "/metadata/name")).collect();
    documents.retain(|Document { value, .. }| {
        let id = ObjectId::of(value);
        let mut owners = value["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let derived = owners.any(|owner| owner["controller"] == true && present.contains(&identity(owner, "/name")))
            || match (id.group(), id.kind.as_str(), id.name.as_str()) {
                ("", "ConfigMap", "kube-root-ca.crt") | ("", "ServiceAccount", "default") | (_, "Event", _) => true,
                ("", "Service", "kubernetes") => value["metadata"]["labels"]["component"] == "apiserver",
                ("", "Endpoints", _) => value["metadata"]["labels"].get("endpoints.kubernetes.io/managed-by").is_some(),
                ("", "Secret", _) => value["type"] == "helm.sh/release.v1",
                _ => false,
            };
        let left_out = derived && is_exported(value);
        if left_out {
            notes.push(format!("left out {id}: it belongs to the cluster that it was read from"));
        }
        !left_out
    });
}

/// Removes what the cluster assigned to an object: addresses, volumes, nodes and tokens.
pub fn drop_assigned(object: &mut Value, notes: &mut Vec<String>) {
    if !is_exported(object) {
        return;
    }
    let is_own = |key: &str| !CONTROLLERS.iter().any(|start| key.starts_with(start));
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| is_own(key));
    }
    retain(object, "/metadata/finalizers", |finalizer| finalizer.as_str().is_none_or(is_own));
    let id = ObjectId::of(object);
    match id.group_kind() {
        ("", "Service") => service(object, notes),
        ("", "PersistentVolumeClaim") => remove(object, "/spec", &["volumeName"]),
        ("", "Pod") => pod(object),
        ("", "ServiceAccount") => {
            retain(object, "/secrets", |secret| {
                !tree::text(secret, "/name").starts_with(&format!("{}-token-", id.name))
            });
        }
        ("", "Secret") if object["type"] == manifest::ACCOUNT_TOKEN => remove(object, "", &["data"]),
        ("batch", "Job") if object["spec"]["manualSelector"] != true => {
            remove(object, "/spec", &["selector"]);
            remove(object, "/metadata/labels", &JOB_LABELS);
            remove(object, "/spec/template/metadata/labels", &JOB_LABELS);
        }
        ("apps", "StatefulSet") => {
            items(object, "/spec/volumeClaimTemplates").for_each(|claim| remove(claim, "", &["status"]));
        }
        _ => {}
    }
}

fn service(service: &mut Value, notes: &mut Vec<String>) {
    remove(service, "/spec", &["clusterIPs", "healthCheckNodePort"]);
    if service["spec"]["clusterIP"] != "None" {
        remove(service, "/spec", &["clusterIP"]);
    }
    if service["spec"]["ipFamilyPolicy"] == "SingleStack" {
        remove(service, "/spec", &["ipFamilies", "ipFamilyPolicy"]);
    }
    // Only this annotation tells a port that someone chose from one that was assigned.
    let written = service["metadata"]["annotations"][manifest::LAST_APPLIED].as_str().unwrap_or_default();
    let mut written: Value = serde_json::from_str(written).unwrap_or_default();
    let chosen: Vec<_> = items(&mut written, "/spec/ports").filter_map(|port| port["nodePort"].as_i64()).collect();
    let id = ObjectId::of(service);
    for port in items(service, "/spec/ports") {
        if let Some(number) = port["nodePort"].as_i64().filter(|number| !chosen.contains(number)) {
            remove(port, "", &["nodePort"]);
            notes.push(format!("left out nodePort {number} of {id}: each member assigns its own"));
        }
    }
}

fn pod(pod: &mut Value) {
    let is_own = |volume: &Value| !tree::text(volume, "/name").starts_with("kube-api-access-");
    remove(pod, "/spec", &["nodeName", "priority", "preemptionPolicy", "ephemeralContainers"]);
    retain(pod, "/spec/volumes", is_own);
    for list in ["/spec/containers", "/spec/initContainers"] {
        items(pod, list).for_each(|container| retain(container, "/volumeMounts", is_own));
    }
}

fn items<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

fn remove(object: &mut Value, pointer: &str, fields: &[&str]) {
    if let Some(Value::Object(parent)) = object.pointer_mut(pointer) {
        parent.retain(|key, _| !fields.contains(&key.as_str()));
    }
}

/// Filters a list, and unsets it if nothing is left.
fn retain(object: &mut Value, pointer: &str, keep: impl Fn(&Value) -> bool) {
    if let Some(list) = object.pointer_mut(pointer)
        && let Value::Array(items) = list
    {
        items.retain(keep);
        if items.is_empty() {
            list.take();
        }
    }
}
