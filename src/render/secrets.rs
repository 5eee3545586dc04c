//! Keeps Secrets' data out of mirrors. It travels in companions: Secrets that lie beside the mirror, which names them.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::ByteString;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{manifest, refusal::Refusal, tree};
use crate::api::{ChartPatch, InstanceDeploymentSpec, ObjectId, Workload, labels, names};

/// What an API server lets one Secret hold.
const MAX_SECRET_BYTES: usize = 1024 * 1024;

pub type SecretData = BTreeMap<String, ByteString>;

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

    /// Returns the name of the companion that holds `data`.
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
        let data = take_data(object).map_err(|refusal| refusal.within(ObjectId::of(object)))?;
        if data.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.add(data)))
    }
}

/// Takes `data` and `stringData` out of a Secret, and merges them as an API server does.
fn take_data(secret: &mut Value) -> Result<SecretData, Refusal> {
    let mut data = SecretData::new();
    for field in ["data", "stringData"] {
        let Some(mut entries) = tree::as_map(secret, "a Secret")?.remove(field) else { continue };
        for (key, value) in std::mem::take(tree::as_map(&mut entries, field)?) {
            let must_be = |wanted| Refusal::invalid(format!("{field}[{key:?}] must be {wanted}"));
            let text = value.as_str().ok_or_else(|| must_be("a string"))?;
            let bytes = match field {
                "data" => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| must_be("base64"))?,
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

/// Refuses a Secret that has data, and an instance that holds one. A Secret that has none loses its empty `data` and
/// `stringData`.
pub fn refuse_inline_data(object: &mut Value) -> Result<(), Refusal> {
    if ObjectId::of(object).is_instance() && holds_secret_data(&edits_and_manifests(&object["spec"])) {
        return Err(inline_data_refusal().within(ObjectId::of(object)));
    }
    if !manifest::is_secret(object) {
        return Ok(());
    }
    match take_data(object) {
        Ok(data) if data.is_empty() => Ok(()),
        _ => Err(inline_data_refusal().within(ObjectId::of(object))),
    }
}

/// The parts of a nested instance's spec that could hold a Secret's data. No API server has checked that spec yet, so
/// a mistake in one part must not hide the others.
fn edits_and_manifests(written: &Value) -> InstanceDeploymentSpec {
    fn items<T: DeserializeOwned>(list: &Value) -> Vec<T> {
        list.as_array().into_iter().flatten().filter_map(|item| T::deserialize(item).ok()).collect()
    }
    let workload = Workload {
        manifests: items(&written["manifests"]),
        overrides: items(&written["overrides"]),
        ..Workload::default()
    };
    InstanceDeploymentSpec { workload, parties: items(&written["parties"]), ..InstanceDeploymentSpec::default() }
}

pub fn inline_data_refusal() -> Refusal {
    Refusal::invalid(format!(
        "a Secret's data may not be written inline: create the Secret in the instance's namespace with the label \
         {}=true, and list it under spec.propagate",
        labels::SHARE
    ))
}

/// Whether a spec has a Secret's data where the CRD's rule cannot see it: in a List or in a patch. Rendering refuses
/// such a spec, and it must not be copied into a revision either.
pub fn holds_secret_data(spec: &InstanceDeploymentSpec) -> bool {
    let manifests = spec.workload.manifests.iter();
    let mut objects = manifests.flat_map(|written| manifest::unwrap_lists(written.value(), String::new()));
    if objects.any(|(_, mut object)| refuse_inline_data(&mut object).is_err()) {
        return true;
    }
    let of_overrides = spec.workload.overrides.iter().flat_map(|entry| &entry.patches);
    let patches = of_overrides.chain(spec.parties.iter().flat_map(|party| &party.patches));
    let mut operations = patches.filter(|patch| patch.target.kind == "Secret").flat_map(|patch| &patch.patch);
    operations.any(|operation| writes_data(&operation.value()))
}

pub fn is_patch_of_data(patch: &ChartPatch) -> bool {
    let mut operations = patch.operations.iter().filter_map(|operation| serde_json::from_str(operation).ok());
    patch.target.kind == "Secret" && operations.any(|operation| writes_data(&operation))
}

fn writes_data(operation: &Value) -> bool {
    let path = tree::text(operation, "/path");
    let reaches_data = path.is_empty() || path.starts_with("/data") || path.starts_with("/stringData");
    reaches_data && operation.get("value").is_some()
}
