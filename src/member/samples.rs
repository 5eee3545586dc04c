//! Mirrors and objects in few words, for the tests of the member's decisions.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    admit::{
        desired::{self, Desired},
        identity::Identity,
        target::{Mode, Target},
    },
    observe::live::Live,
};
use crate::api::{InstanceMirrorSpec, MirrorObject, PROTOCOL, Source};

pub fn source() -> Source {
    Source { initiator: "alice".into(), namespace: "risk".into(), name: "web".into() }
}

/// The member knows alice as `hq`.
pub fn identity() -> Identity {
    Identity::new("hq", &source(), "risk".into())
}

/// `body` merged over an object that is named as `Kind/name`.
pub fn object(id: &str, body: Value) -> MirrorObject {
    let (kind, name) = id.split_once('/').unwrap();
    let api_version = match kind {
        "Deployment" => "apps/v1",
        "Job" => "batch/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "InstanceDeployment" => "fedsync.io/v1alpha1",
        "Widget" => "example.com/v1",
        _ => "v1",
    };
    let mut manifest = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut manifest, &body);
    MirrorObject::new(manifest)
}

pub fn plain(id: &str) -> MirrorObject {
    object(id, json!({}))
}

pub fn spec(objects: impl IntoIterator<Item = MirrorObject>) -> InstanceMirrorSpec {
    let objects = objects.into_iter().collect();
    InstanceMirrorSpec { protocol: PROTOCOL, source: source(), serial: 1, objects, ..Default::default() }.sealed()
}

pub fn target(spec: &InstanceMirrorSpec, mode: Mode) -> Target<'_> {
    let objects = if spec.removal.is_some() {
        Vec::new()
    } else {
        desired::objects(spec, &identity(), desired::UserIds::ChosenByPods).unwrap()
    };
    Target { spec, identity: identity(), objects, mode }
}

/// `object` as an API server holds it after our apply, with `since` merged over it.
pub fn live(object: &Desired, since: Value) -> Arc<Live> {
    let mut json = object.manifest.clone();
    let owned = json!({"f:metadata": {"f:labels": {}, "f:annotations": {}}, "f:spec": {}, "f:data": {}});
    json["metadata"]["managedFields"] = json!([{"manager": "fedsync", "operation": "Apply", "fieldsV1": owned}]);
    json_patch::merge(&mut json, &since);
    Arc::new(Live::read(object.id.group_kind(), &json.to_string()))
}
