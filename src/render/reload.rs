//! Marks pod templates so that a change of configuration, or `fedsync restart`, replaces their pods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{draft::Draft, generated, input::Input, refusal::Refusal, tree};
use crate::api::{ConfigReload, Purpose, Source, labels, names};

/// A variable of a bare Pod: a hash of everything but its images.
const POD_HASH: &str = "FEDSYNC_POD_HASH";

/// A ConfigMap or Secret, by kind and name.
type Reference = (String, String);

pub fn annotate(drafts: &mut [Draft], input: &Input) -> Result<(), Refusal> {
    let hashes = ContentHashes::of(drafts, input.spec.workload.config_reload);
    annotate_workloads(drafts, &hashes, restarted_at(input).as_deref(), input.source)
}

pub fn annotate_workloads(
    drafts: &mut [Draft],
    hashes: &ContentHashes,
    restarted_at: Option<&str>,
    source: &Source,
) -> Result<(), Refusal> {
    for draft in drafts.iter_mut().filter(|draft| draft.hook.is_none()) {
        let id = draft.id();
        if id.is_instance()
            && let Some(times) = restarted_at
        {
            pass_on_restart(&mut draft.manifest, times).map_err(|refusal| refusal.within(&id))?;
        }
        let annotations_path = match id.group_kind() {
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => "spec.template.metadata.annotations",
            ("", "Pod") if draft.purpose == Some(Purpose::Workload) => "metadata.annotations",
            _ => continue,
        };
        let mut annotations = tree::Map::new();
        if let Some(hash) = hashes.read_by(draft) {
            annotations.insert(labels::CONFIG_HASH.into(), hash.into());
        }
        if let Some(times) = restarted_at {
            annotations.insert(labels::RESTARTED_AT.into(), times.into());
        }
        let object = tree::as_map(&mut draft.manifest, "a manifest")?;
        if !annotations.is_empty() {
            tree::map_at(object, annotations_path).map_err(|refusal| refusal.within(&id))?.extend(annotations);
        }
        if id.kind == "Pod"
            && let Some(role) = &draft.role
        {
            // Cleaning took these labels off, since on other objects only the member may set them. They are part of
            // what the pod's hash covers.
            tree::map_at(object, "metadata.labels")?.extend(generated::selector(source, role));
            add_pod_hash(&mut draft.manifest).map_err(|refusal| refusal.within(&id))?;
        }
    }
    Ok(())
}

/// An instance that goes to a regional initiator restarts its own pods. It may have a time of its own.
fn pass_on_restart(instance: &mut Value, times: &str) -> Result<(), Refusal> {
    let restarts = tree::map_at(tree::as_map(instance, "a manifest")?, "spec.restarts")?;
    let all = match restarts.get("all").and_then(Value::as_str) {
        Some(own) => format!("{own},{times}"),
        None => times.to_owned(),
    };
    restarts.insert("all".to_owned(), all.into());
    Ok(())
}

/// The times of the last restart of the whole instance and of this cluster. A change of either replaces the pods.
pub fn restarted_at(input: &Input) -> Option<String> {
    let restarts = &input.spec.restarts;
    let times: Vec<_> = restarts.all.iter().chain(restarts.clusters.get(&input.placed.cluster)).cloned().collect();
    if times.is_empty() { None } else { Some(times.join(",")) }
}

/// Hashes of the configuration whose change restarts the pods that read it.
#[derive(Default)]
pub struct ContentHashes {
    propagated: BTreeMap<Reference, String>,
    /// Of `spec.config`, by role.
    configs: BTreeMap<String, String>,
}

impl ContentHashes {
    pub fn of(drafts: &[Draft], reload: ConfigReload) -> Self {
        let mut hashes = Self::default();
        if reload == ConfigReload::Live {
            return hashes;
        }
        for draft in drafts {
            let id = draft.id();
            if draft.purpose == Some(Purpose::Propagated) {
                hashes.propagated.insert((id.kind, id.name), content_hash(draft));
            } else if id.kind == "ConfigMap"
                && let Some(role) = &draft.role
            {
                hashes.configs.insert(role.clone(), content_hash(draft));
            }
        }
        hashes
    }

    /// One hash of all that a workload reads, if it reads anything. The template's workload counts as reading every
    /// propagated object, and any other only those that its pods refer to.
    fn read_by(&self, workload: &Draft) -> Option<String> {
        let reads_all = workload.purpose == Some(Purpose::Workload);
        let mut referenced = BTreeSet::new();
        collect_references(&workload.manifest["spec"]["template"]["spec"], &mut referenced);

        let config = workload.role.as_ref().and_then(|role| self.configs.get(role));
        let propagated: Vec<_> =
            self.propagated.iter().filter(|(id, _)| reads_all || referenced.contains(id)).collect();
        if config.is_none() && propagated.is_empty() {
            return None;
        }
        Some(hash(&json!([config, propagated])))
    }
}

fn hash(value: &Value) -> String {
    names::hash(value.to_string().as_bytes(), 16)
}

/// A Secret counts through its companion's name, so no plain hash of its data is ever shown.
fn content_hash(draft: &Draft) -> String {
    hash(&json!([draft.secret, draft.manifest["data"], draft.manifest["binaryData"]]))
}

/// Collects what a pod spec reads through variables and volumes.
fn collect_references(value: &Value, found: &mut BTreeSet<Reference>) {
    match value {
        Value::Array(items) => {
            for item in items {
                collect_references(item, found);
            }
        }
        Value::Object(fields) => {
            for (field, inner) in fields {
                if let Some(reference) = as_reference(field, inner) {
                    found.insert(reference);
                } else {
                    collect_references(inner, found);
                }
            }
        }
        _ => {}
    }
}

fn as_reference(field: &str, value: &Value) -> Option<Reference> {
    let kind = match field {
        "configMap" | "configMapRef" | "configMapKeyRef" => "ConfigMap",
        "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" => "Secret",
        _ => return None,
    };
    let name = value["name"].as_str().or(value["secretName"].as_str())?;
    Some((kind.to_owned(), name.to_owned()))
}

/// A member replaces a pod only when its API server refuses the update, and labels, annotations and tolerations can
/// be updated. A variable cannot, so one that hashes the rest leaves only the images to change in place.
fn add_pod_hash(pod: &mut Value) -> Result<(), Refusal> {
    let mut without_images = pod.clone();
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in tree::items_mut(&mut without_images, list).iter_mut().filter_map(Value::as_object_mut) {
            container.remove("image");
        }
    }
    if let Some(Value::Object(container)) = pod.pointer_mut("/spec/containers/0") {
        let env = tree::list_at(container, "env", "spec.containers[0]")?;
        env.retain(|variable| variable["name"] != POD_HASH);
        env.push(json!({"name": POD_HASH, "value": hash(&without_images)}));
    }
    Ok(())
}
