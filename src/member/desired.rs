//! Turns a mirror into the objects to apply, believing nothing that it claims about namespaces or owners.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::live::Identity;
use crate::{
    api::{Hook, InstanceMirrorSpec, MirrorObject, ObjectId, Purpose, Reason, labels, names},
    runtime::{path, problem::Problem},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub id: ObjectId,
    /// With the member's labels and annotations, and with no namespace or Secret data.
    pub manifest: Value,
    /// Of what the initiator sent. Holders of a shared Secret differ in it, since each has its own companion.
    pub hash: String,
    pub role: Option<String>,
    pub purpose: Option<Purpose>,
    pub secret: Option<String>,
    pub hook: Option<Hook>,
}

impl Desired {
    pub fn is_shared(&self) -> bool {
        self.purpose == Some(Purpose::Propagated)
    }

    /// It runs to an end, once per manifest.
    pub fn runs_once(&self) -> bool {
        matches!((self.id.group_kind(), &self.hook), (("batch", "Job"), _) | (("", "Pod"), Some(_)))
    }
}

/// Objects are applied in this order, and removed in reverse. Custom resources come last, so that they are gone
/// before the operator that must clean up after them.
pub fn rank(id: &ObjectId) -> u8 {
    match id.group_kind() {
        ("apiextensions.k8s.io", _) | ("", "Namespace") => 0,
        ("", "ServiceAccount") | ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => 1,
        ("", "Pod" | "ReplicationController") | ("apps" | "batch", _) => 3,
        ("" | "rbac.authorization.k8s.io" | "storage.k8s.io" | "scheduling.k8s.io" | "policy", _)
        | ("networking.k8s.io", "NetworkPolicy") => 2,
        _ => 4,
    }
}

/// The mirror's objects in dependency order.
pub fn objects(spec: &InstanceMirrorSpec, identity: &Identity) -> Result<Vec<Desired>, Problem> {
    let mut all = spec.objects.iter().map(|object| one(object, spec, identity)).collect::<Result<Vec<_>, _>>()?;
    let mut seen = BTreeSet::new();
    if let Some(twice) = all.iter().find(|object| !seen.insert((object.id.group_kind(), &object.id.name))) {
        return Err(Problem::failed(Reason::Invalid, format!("{} is listed twice", twice.id)));
    }
    all.sort_by_key(|object| rank(&object.id));
    Ok(all)
}

fn one(object: &MirrorObject, spec: &InstanceMirrorSpec, identity: &Identity) -> Result<Desired, Problem> {
    let mut manifest = object.manifest.value();
    let id = ObjectId::of(&manifest);
    if [&id.api_version, &id.kind, &id.name].iter().any(|part| part.is_empty() || part.len() > 320)
        || !path::is_name(&id.name)
    {
        return Err(Problem::failed(
            Reason::Invalid,
            format!("the object {id} lacks a sound apiVersion, kind or name"),
        ));
    }
    let denied = |what: String| Problem::failed(Reason::PolicyDenied, format!("{id} {what}"));
    if let Some(namespace) = manifest["metadata"]["namespace"].as_str().filter(|ns| *ns != spec.source.namespace) {
        return Err(denied(format!("asks for namespace {namespace:?}: an instance's objects stay in its own")));
    }
    let ours = [labels::OWNER, labels::APPLIED, labels::SHARED, labels::RELEASED_BY];
    let forged = ours.into_iter().find(|key| manifest["metadata"]["annotations"].get(key).is_some());
    if let Some(key) = forged.or_else(|| localise(&mut manifest, "", &spec.source.initiator, identity)) {
        return Err(denied(format!("claims another owner through {key}, which only the member sets")));
    }
    if id.group_kind() == ("", "Secret") && ["data", "stringData"].iter().any(|key| manifest.get(key).is_some()) {
        return Err(Problem::failed(Reason::Invalid, format!("{id} has its data inline, not in a companion Secret")));
    }
    let is_config = matches!(id.group_kind(), ("", "ConfigMap" | "Secret"));
    let purpose = object.purpose.filter(|purpose| is_config == (*purpose != Purpose::Workload));
    let secret = object.secret.clone().filter(|_| id.group_kind() == ("", "Secret"));
    let mut hashed = object.manifest.text().to_owned();
    // A companion's name ends in a hash of its data.
    hashed.extend(secret.iter().filter_map(|name| name.rsplit('-').next()));
    hashed.extend(object.hook.iter().map(|hook| hook.release.as_str()));
    if purpose == Some(Purpose::Parties) {
        let parties = serde_json::to_string_pretty(&json!({"parties": spec.peers})).unwrap_or_default();
        hashed.push_str(&parties);
        manifest["data"] = json!({"parties.json": parties});
    }
    let hash = names::hash(hashed.as_bytes(), 16);
    let mut desired =
        Desired { id, manifest, hash, role: object.role.clone(), purpose, secret, hook: object.hook.clone() };
    stamp(&mut desired, identity).ok_or_else(|| {
        Problem::failed(Reason::Invalid, format!("{}: its labels and annotations must be maps", desired.id))
    })?;
    Ok(desired)
}

/// Replaces the initiator's own name by the member's name for it, in labels and selectors at any depth. Returns the
/// key of a label that names another initiator or instance. Also drops empty CA bundles, which an injector fills.
fn localise(value: &mut Value, parent: &str, own_name: &str, identity: &Identity) -> Option<&'static str> {
    let map = match value {
        Value::Array(items) => return items.iter_mut().find_map(|item| localise(item, "", own_name, identity)),
        Value::Object(map) => map,
        _ => return None,
    };
    if matches!(parent, "labels" | "matchLabels" | "selector") {
        match map.get_mut(labels::INITIATOR) {
            Some(name) if name == own_name => *name = identity.initiator.as_str().into(),
            Some(_) if parent == "labels" => return Some(labels::INITIATOR),
            _ => {}
        }
        if parent == "labels" && map.get(labels::INSTANCE).is_some_and(|name| *name != identity.instance) {
            return Some(labels::INSTANCE);
        }
    }
    if parent == "clientConfig" && map.get("caBundle").is_some_and(|bundle| bundle == "" || bundle == "Cg==") {
        map.remove("caBundle");
    }
    map.iter_mut().find_map(|(key, child)| localise(child, key, own_name, identity))
}

fn stamp(desired: &mut Desired, identity: &Identity) -> Option<()> {
    fn child<'a>(map: &'a mut Map<String, Value>, key: &str) -> Option<&'a mut Map<String, Value>> {
        map.entry(key).or_insert_with(|| json!({})).as_object_mut()
    }
    let shared = desired.is_shared();
    let top = desired.manifest.as_object_mut()?;
    top.remove("status");
    let metadata = child(top, "metadata")?;
    for key in ["namespace", "uid", "resourceVersion", "managedFields", "ownerReferences", "creationTimestamp"] {
        metadata.remove(key);
    }
    let set = child(metadata, "labels")?;
    set.entry(labels::MANAGED_BY).or_insert_with(|| labels::MANAGER.into());
    set.insert(labels::INITIATOR.into(), identity.initiator.as_str().into());
    set.insert(labels::INSTANCE.into(), identity.instance.as_str().into());
    set.insert(labels::ROLE.into(), desired.role.as_deref().unwrap_or(labels::MAIN_ROLE).into());
    let set = child(metadata, "annotations")?;
    set.insert(labels::OWNER.into(), identity.owner.as_str().into());
    set.insert(labels::APPLIED.into(), desired.hash.as_str().into());
    if shared {
        set.insert(labels::SHARED.into(), "true".into());
    }
    Some(())
}

/// Every image that a manifest's pod templates name, wherever they are in it.
pub fn images<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| images(item, found)),
        Value::Object(map) => {
            let items = |key| map.get(key).and_then(Value::as_array).into_iter().flatten();
            let containers = ["containers", "initContainers", "ephemeralContainers"].into_iter().flat_map(items);
            found.extend(containers.filter_map(|container| container["image"].as_str()));
            found.extend(items("volumes").filter_map(|volume| volume["image"]["reference"].as_str()));
            map.values().for_each(|child| images(child, found));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests;
