//! Propagated objects, and the companions that keep Secrets' data out of a mirror.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde_json::{Value, json};

use super::{Draft, Input, Refusal, SecretData, Shared, check_bytes, manifest, tree};
use crate::api::{ObjectId, Propagated, PropagatedKind, Purpose, labels, names};

/// What an API server lets one Secret hold.
const MAX_SECRET_BYTES: usize = 1024 * 1024;

/// The data of one mirror's Secrets.
pub struct Companions {
    mirror: String,
    data: BTreeMap<String, SecretData>,
}

impl Companions {
    pub fn new(mirror: String) -> Self {
        Self { mirror, data: BTreeMap::new() }
    }

    pub fn into_data(self) -> BTreeMap<String, SecretData> {
        self.data
    }

    pub fn add(&mut self, data: SecretData) -> String {
        let name = names::companion(&self.mirror, &data);
        self.data.insert(name.clone(), data);
        name
    }

    /// If `object` is a Secret with data, moves the data to a companion and returns that one's name.
    pub fn take_from(&mut self, object: &mut Value) -> Result<Option<String>, Refusal> {
        if !manifest::is_secret(object) {
            return Ok(None);
        }
        let data = manifest_data(object).map_err(|refusal| refusal.within(ObjectId::of(object)))?;
        Ok((!data.is_empty()).then(|| self.add(data)))
    }
}

/// Takes `data` and `stringData` out of a Secret, and merges them as an API server does.
fn manifest_data(secret: &mut Value) -> Result<SecretData, Refusal> {
    let mut data = SecretData::new();
    for field in ["data", "stringData"] {
        let Some(mut entries) = tree::as_map(secret, "a Secret")?.remove(field) else { continue };
        for (key, value) in std::mem::take(tree::as_map(&mut entries, field)?) {
            let wrong = |wanted| Refusal::invalid(format!("{field}[{key:?}] must be {wanted}"));
            let text = value.as_str().ok_or_else(|| wrong("a string"))?;
            let bytes = match field {
                "data" => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| wrong("base64"))?,
                _ => text.as_bytes().to_vec(),
            };
            data.insert(key, ByteString(bytes));
        }
    }
    if data.values().map(|value| value.0.len()).sum::<usize>() > MAX_SECRET_BYTES {
        return Err(Refusal::too_large("a Secret holds at most 1 MiB"));
    }
    Ok(data)
}

pub fn refuse_inline_data(object: &mut Value) -> Result<(), Refusal> {
    if manifest::is_secret(object) && !manifest_data(object).is_ok_and(|data| data.is_empty()) {
        return Err(inline_data().within(ObjectId::of(object)));
    }
    Ok(())
}

/// Whether a List or a patch brings a Secret's data past the CRD's rule. Such a spec is refused, and copied nowhere.
pub fn holds_secret_data(spec: &crate::api::InstanceDeploymentSpec) -> bool {
    let mut written = spec.workload.manifests.iter().flat_map(|m| manifest::unwrap_lists(m.value(), String::new()));
    let patches = spec.parties.iter().flat_map(|party| &party.patches).filter(|patch| patch.target.kind == "Secret");
    let sets_data = |operation: Value| {
        let path = operation["path"].as_str().unwrap_or_default();
        operation.get("value").is_some()
            && (path.is_empty() || path.starts_with("/data") || path.starts_with("/stringData"))
    };
    written.any(|(_, mut object)| refuse_inline_data(&mut object).is_err())
        || patches.flat_map(|patch| &patch.patch).any(|operation| sets_data(operation.value()))
}

pub fn inline_data() -> Refusal {
    Refusal::invalid(format!(
        "a Secret's data may not be written inline: create the Secret in the instance's namespace with the label \
         {}=true, and list it under spec.propagate",
        labels::SHARE
    ))
}

/// The objects that `spec.propagate` names, in an order that does not depend on the list's.
pub(super) fn propagated(input: &Input, companions: &mut Companions) -> Result<Vec<Draft>, Refusal> {
    let mut drafts = Vec::new();
    let mut bytes = 0;
    for wanted in input.spec.workload.propagate.iter().collect::<BTreeSet<_>>() {
        let mut draft = copy(find(input, wanted)?, companions)?;
        manifest::clean(&mut draft.manifest, &input.source.namespace)?;
        bytes += tree::measure(&draft.manifest).1;
        check_bytes(bytes)?;
        drafts.push(draft);
    }
    Ok(drafts)
}

impl Shared {
    fn identity(&self) -> (PropagatedKind, &ObjectMeta) {
        match self {
            Self::ConfigMap(map) => (PropagatedKind::ConfigMap, &map.metadata),
            Self::Secret(secret) => (PropagatedKind::Secret, &secret.metadata),
        }
    }
}

pub(super) fn find<'a>(input: &Input<'a>, wanted: &Propagated) -> Result<&'a Shared, Refusal> {
    let found = input.propagated.iter().find(|object| {
        let (kind, metadata) = object.identity();
        let share = metadata.labels.as_ref().and_then(|all| all.get(labels::SHARE));
        kind == wanted.kind && metadata.name.as_ref() == Some(&wanted.name) && share.is_some_and(|v| v == "true")
    });
    found.map(AsRef::as_ref).ok_or_else(|| {
        let (Propagated { kind, name }, namespace, share) = (wanted, &input.source.namespace, labels::SHARE);
        Refusal::failed(format!(
            "spec.propagate: {kind:?}/{name} is missing from namespace {namespace:?}, or lacks the label {share}=true"
        ))
    })
}

fn copy(object: &Shared, companions: &mut Companions) -> Result<Draft, Refusal> {
    let (kind, metadata) = object.identity();
    let mut own_labels = metadata.labels.clone().unwrap_or_default();
    own_labels.remove(labels::SHARE);
    let (mut manifest, secret) = match object {
        Shared::ConfigMap(map) => {
            (json!({"data": map.data, "binaryData": map.binary_data, "immutable": map.immutable}), None)
        }
        Shared::Secret(secret) if secret.type_.as_deref() == Some(manifest::ACCOUNT_TOKEN) => {
            let name = metadata.name.as_deref().unwrap_or_default();
            return Err(Refusal::invalid(format!(
                "spec.propagate: Secret/{name} is a ServiceAccount's token, which may not leave its cluster"
            )));
        }
        Shared::Secret(secret) => {
            let companion = companions.add(secret.data.clone().unwrap_or_default());
            (json!({"type": secret.type_, "immutable": secret.immutable}), Some(companion))
        }
    };
    manifest["apiVersion"] = json!("v1");
    manifest["kind"] = json!(kind);
    manifest["metadata"] = json!({"name": metadata.name, "labels": own_labels});
    Ok(Draft { purpose: Some(Purpose::Propagated), secret, ..Draft::new(manifest, "spec.propagate") })
}
