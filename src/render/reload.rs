//! Marks pod templates so that a change of configuration, or `fedsync restart`, replaces their pods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Draft, Input, Refusal, generated, tree};
use crate::api::{ConfigReload, Purpose, labels, names};

/// A variable of a bare Pod: a hash of everything but its images.
const POD_HASH: &str = "FEDSYNC_POD_HASH";

/// A ConfigMap or Secret, by kind and name.
type Reference = (String, String);

pub(super) fn annotate(drafts: &mut [Draft], input: &Input) -> Result<(), Refusal> {
    let (mut propagated, mut configs) = (BTreeMap::new(), BTreeMap::new());
    for draft in drafts.iter().filter(|_| input.spec.workload.config_reload == ConfigReload::Restart) {
        let id = draft.id();
        if draft.purpose == Some(Purpose::Propagated) {
            propagated.insert((id.kind, id.name), content_hash(draft));
        } else if let (Some(role), "ConfigMap") = (&draft.role, id.kind.as_str()) {
            configs.insert(role.clone(), content_hash(draft));
        }
    }
    let restarts = &input.spec.restarts;
    let restarts: Vec<_> = restarts.all.iter().chain(restarts.clusters.get(&input.placed.cluster)).cloned().collect();

    for draft in drafts.iter_mut().filter(|draft| draft.hook.is_none()) {
        let id = draft.id();
        let generated = draft.purpose == Some(Purpose::Workload);
        let (field, bare_pod) = match id.group_kind() {
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => ("spec.template.metadata.annotations", false),
            ("", "Pod") if generated => ("metadata.annotations", true),
            _ => continue,
        };
        let mut used = BTreeSet::new();
        references(&draft.manifest["spec"]["template"]["spec"], &mut used);
        let config = draft.role.as_ref().and_then(|role| configs.get(role));
        let shared: Vec<_> = propagated.iter().filter(|(object, _)| generated || used.contains(object)).collect();

        let mut annotations = tree::Map::new();
        if config.is_some() || !shared.is_empty() {
            annotations.insert(labels::CONFIG_HASH.into(), hash(&json!([config, shared])).into());
        }
        if !restarts.is_empty() {
            annotations.insert(labels::RESTARTED_AT.into(), restarts.join(",").into());
        }
        let object = tree::as_map(&mut draft.manifest, "a manifest")?;
        if !annotations.is_empty() {
            tree::map_at(object, field).map_err(|refusal| refusal.within(&id))?.extend(annotations);
        }
        if let (true, Some(role)) = (bare_pod, &draft.role) {
            tree::map_at(object, "metadata.labels")?.extend(generated::selector(input.source, role));
            seal_pod(&mut draft.manifest).map_err(|refusal| refusal.within(&id))?;
        }
    }
    Ok(())
}

fn hash(value: &Value) -> String {
    names::hash(value.to_string().as_bytes(), 16)
}

/// A Secret counts through its companion's name, so no plain hash of its data is ever shown.
fn content_hash(draft: &Draft) -> String {
    hash(&json!([draft.secret, draft.manifest["data"], draft.manifest["binaryData"]]))
}

/// Collects what a pod spec reads through variables and volumes.
fn references(value: &Value, found: &mut BTreeSet<Reference>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| references(item, found)),
        Value::Object(fields) => {
            for (field, inner) in fields {
                let kind = match field.as_str() {
                    "configMap" | "configMapRef" | "configMapKeyRef" => Some("ConfigMap"),
                    "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" => Some("Secret"),
                    _ => None,
                };
                match (kind, inner["name"].as_str().or(inner["secretName"].as_str())) {
                    (Some(kind), Some(name)) => found.extend([(kind.to_owned(), name.to_owned())]),
                    _ => references(inner, found),
                }
            }
        }
        _ => {}
    }
}

/// A member replaces a pod only when its API server refuses the update, and labels, annotations and tolerations can
/// be updated. A variable cannot, so one that hashes the rest leaves only the images to change in place.
fn seal_pod(pod: &mut Value) -> Result<(), Refusal> {
    let mut rest = pod.clone();
    for list in ["/spec/containers", "/spec/initContainers"] {
        let containers = rest.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        containers.filter_map(Value::as_object_mut).for_each(|container| drop(container.remove("image")));
    }
    if let Some(Value::Object(container)) = pod.pointer_mut("/spec/containers/0") {
        let env = tree::list_at(container, "env", "spec.containers[0]")?;
        env.retain(|variable| variable["name"] != POD_HASH);
        env.push(json!({"name": POD_HASH, "value": hash(&rest)}));
    }
    Ok(())
}
