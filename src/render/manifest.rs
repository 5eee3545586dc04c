//! Makes an object that someone wrote or exported fit to be applied in another cluster.

use serde_json::Value;

use super::{refusal::Refusal, tree};
use crate::api::{ObjectId, labels, names};

/// JSON readers stop at 128 levels, and a manifest sits some levels down in a list of mirrors.
pub(super) const MAX_DEPTH: usize = 100;

/// kubectl's copy of what it applied. On a Secret it holds the data.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The type of a Secret that a cluster fills with a ServiceAccount's token.
pub const ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";

const SERVER_SET: [&str; 9] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];
/// The fields of an instance in which a null removes something, or is a value.
const EDITS: [&str; 3] = ["values", "templatePatch", "patch"];
const RESERVED_LABELS: [&str; 3] = [labels::INITIATOR, labels::INSTANCE, labels::ROLE];
const RESERVED_ANNOTATIONS: [&str; 5] =
    [labels::OWNER, labels::APPLIED, labels::SHARED, LAST_APPLIED, "deployment.kubernetes.io/revision"];

/// The object itself, or the items of a List, each with its path from `origin`.
pub fn unwrap_lists(mut object: Value, origin: String) -> Vec<(String, Value)> {
    let list = ObjectId::of(&object);
    // Empty for a plain List.
    let Some(item_kind) = list.kind.strip_suffix("List") else { return vec![(origin, object)] };
    let items = match object.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        None | Some(Value::Null) if item_kind.is_empty() => Vec::new(),
        // A custom resource whose kind only happens to end so.
        _ => return vec![(origin, object)],
    };
    let mut objects = Vec::new();
    for (index, mut item) in items.into_iter().enumerate() {
        // An API server leaves the kind out of the items of, say, a ServiceList.
        if let Value::Object(fields) = &mut item
            && !item_kind.is_empty()
            && !fields.contains_key("kind")
        {
            fields.insert("kind".into(), item_kind.into());
            fields.entry("apiVersion").or_insert(list.api_version.as_str().into());
        }
        objects.extend(unwrap_lists(item, format!("{origin}.items[{index}]")));
    }
    objects
}

/// Removes nulls, what an API server sets, and the labels and annotations that only a member may set. It removes the
/// namespace if that is `namespace`, the instance's. Whether the object may go to another is for each member to say.
pub fn clean(object: &mut Value, namespace: &str) -> Result<(), Refusal> {
    if ObjectId::of(object).is_instance() {
        tree::drop_nulls_outside(object, &EDITS);
    } else {
        tree::drop_nulls(object);
    }
    tree::as_map(object, "a manifest")?.remove("status");
    let id = ObjectId::of(object).relative_to(namespace);
    check_identity(&id)?;
    check_kind(object, &id)?;
    clean_metadata(object, namespace).map_err(|refusal| refusal.within(&id))?;
    if tree::size(object).depth > MAX_DEPTH {
        return Err(Refusal::too_large(format!("{id} is nested more than {MAX_DEPTH} levels deep")));
    }
    Ok(())
}

fn check_identity(id: &ObjectId) -> Result<(), Refusal> {
    let fields = [("kind", &id.kind), ("metadata.name", &id.name), ("apiVersion", &id.api_version)];
    let Some((missing, _)) = fields.into_iter().find(|(_, value)| value.is_empty()) else { return Ok(()) };
    let culprit = match (id.kind.as_str(), id.name.as_str()) {
        ("", "") => "the object".to_owned(),
        ("", name) => format!("the object {name:?}"),
        (kind, "") => format!("the {kind}"),
        _ => id.to_string(),
    };
    Err(Refusal::invalid(format!("{culprit} has no {missing}, or one that is not a string")))
}

/// A Secret whose kind is misspelt would pass for a plain object, and its data would travel in a mirror.
fn check_kind(object: &Value, id: &ObjectId) -> Result<(), Refusal> {
    // A custom resource's group has a dot.
    let may_hold_data = id.group().contains('.')
        || matches!(id.group_kind(), ("", "Secret" | "ConfigMap") | ("apps", "ControllerRevision"));
    if !may_hold_data && ["data", "stringData"].iter().any(|field| object.get(field).is_some()) {
        return Err(Refusal::invalid(format!(
            "{id} has data, but is not a v1 Secret or ConfigMap: check its spelling"
        )));
    }
    Ok(())
}

fn clean_metadata(object: &mut Value, namespace: &str) -> Result<(), Refusal> {
    let metadata = tree::map_at(tree::as_map(object, "a manifest")?, "metadata")?;
    if let Some(other) = metadata.remove("namespace").filter(|own| own != namespace && own != "") {
        if !other.as_str().is_some_and(|name| names::is_dns_label(name, 63)) {
            return Err(Refusal::invalid(format!("metadata.namespace is {other}, which no namespace can be called")));
        }
        metadata.insert("namespace".to_owned(), other);
    }
    metadata.retain(|key, _| !SERVER_SET.contains(&key.as_str()));
    for (field, reserved) in [("labels", &RESERVED_LABELS[..]), ("annotations", &RESERVED_ANNOTATIONS[..])] {
        let Some(entries) = metadata.get_mut(field) else { continue };
        let entries = tree::as_map(entries, &format!("metadata.{field}"))?;
        entries.retain(|key, _| !reserved.contains(&key.as_str()));
        if entries.is_empty() {
            metadata.remove(field);
        }
    }
    Ok(())
}

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && ObjectId::of(object).group().is_empty()
}
