//! Sets the parties' replicas. Rendering ends with the step that rescaling takes, so the two agree.

use serde_json::Value;

use super::{generated::workload_name, placement::Placed};
use crate::api::{InstanceDeploymentSpec, InstanceMirrorSpec, Json, MirrorObject, Party, PatchTarget, Purpose, labels};

const AUTOSCALER: &str = "HorizontalPodAutoscaler";

/// `old` with nothing changed but the parties' replicas, sealed. A Pod that `old` lacks cannot be added.
///
/// `old` may be of an earlier revision than the spec, so patches count as `old` has them.
pub fn rescale(old: &InstanceMirrorSpec, placed: &Placed) -> InstanceMirrorSpec {
    let mut new = old.clone();
    if new.removal.is_none() {
        set_replicas(&mut new.objects, placed);
    }
    new.sealed()
}

pub fn set_replicas(objects: &mut Vec<MirrorObject>, placed: &Placed) {
    for party in &placed.parties {
        let is_own = |object: &MirrorObject| object.role.as_deref() == Some(party.entry.role());
        objects.retain_mut(|object| {
            if !is_own(object) || object.purpose != Some(Purpose::Workload) {
                return true;
            }
            let mut workload = object.manifest.value();
            if workload["kind"] == "Pod" {
                return party.replicas != Some(0);
            }
            let fixed = workload["metadata"]["annotations"].get(labels::FIXED_REPLICAS).is_some();
            if let (false, Some(Value::Object(spec))) = (fixed, workload.get_mut("spec")) {
                match party.replicas {
                    Some(count) => spec.insert("replicas".into(), count.into()),
                    None => spec.remove("replicas"),
                };
                object.manifest = workload.into();
            }
            true
        });
    }
}

/// Why `spec.replicas` is set and scales nothing.
pub fn ignores_replicas(spec: &InstanceDeploymentSpec, instance: &str) -> Option<&'static str> {
    spec.replicas?;
    if spec.workload.autoscaling.is_some() {
        return Some("spec.autoscaling sets the replicas: spec.replicas is only the count to start with");
    }
    if manifests_autoscale(spec, instance) {
        return Some(
            "an autoscaler in spec.manifests sets the replicas: spec.replicas is only the count to start with",
        );
    }
    let has_own = |entry: &Party| entry.replicas.is_some() || patches_replicas(entry, instance);
    spec.parties.iter().all(has_own).then_some("every party has a count of its own, which overrides spec.replicas")
}

/// Whether the template's workload has an autoscaler among the manifests, in every role.
pub fn manifests_autoscale(spec: &InstanceDeploymentSpec, instance: &str) -> bool {
    // Every status asks, and the manifests may come to a mebibyte, so the others are not parsed.
    let candidates = spec.workload.manifests.iter().filter(|manifest| manifest.text().contains(AUTOSCALER));
    let autoscalers: Vec<_> = candidates.map(Json::value).collect();
    let is_autoscaled = |entry: &Party| {
        let workload = workload_name(instance, entry.role());
        autoscalers.iter().any(|autoscaler| autoscales(autoscaler, "Deployment", &workload))
    };
    spec.workload.template.is_some() && !autoscalers.is_empty() && spec.parties.iter().all(is_autoscaled)
}

/// Whether `manifest` is an autoscaler of this workload.
pub fn autoscales(manifest: &Value, kind: &str, name: &str) -> bool {
    let target = &manifest["spec"]["scaleTargetRef"];
    let is_autoscaler = manifest["kind"] == AUTOSCALER
        && manifest["apiVersion"].as_str().is_some_and(|version| version.starts_with("autoscaling/"));
    is_autoscaler && target["kind"] == kind && target["name"] == name
}

/// Whether a patch sets the replicas of the party's workload.
pub fn patches_replicas(entry: &Party, instance: &str) -> bool {
    let workload = workload_name(instance, entry.role());
    let hits =
        |target: &PatchTarget| target.kind == "Deployment" && target.name.as_ref().is_none_or(|n| *n == workload);
    let mut operations =
        entry.patches.iter().filter(|patch| hits(&patch.target)).flat_map(|patch| &patch.patch).map(Json::value);
    operations.any(|operation| operation["op"] != "test" && operation["path"].as_str().is_some_and(covers_replicas))
}

/// Whether writing at this JSON pointer decides a workload's replicas.
pub fn covers_replicas(path: &str) -> bool {
    matches!(path, "" | "/spec" | "/spec/replicas")
}
