//! The copies of the ConfigMaps and Secrets that `spec.propagate` names.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{
    draft::Draft,
    input::{Input, Shared},
    limits, manifest,
    refusal::Refusal,
    rules::Rules,
    secrets::Companions,
    tree,
};
use crate::api::{Propagated, Purpose, labels};

/// The labels by which Argo CD and `kubectl apply --prune` find their objects. The same tool on a member would take a
/// copy that has one for its own, and prune it. Argo CD's tracking annotation stays behind as all annotations do.
const TRACKING_LABELS: [&str; 3] =
    ["app.kubernetes.io/instance", "argocd.argoproj.io/instance", "applyset.kubernetes.io/part-of"];

/// The copies, sorted so that reordering `spec.propagate` changes nothing.
pub fn objects(rules: Rules, input: &Input, companions: &mut Companions) -> Result<Vec<Draft>, Refusal> {
    let namespace = &input.source.namespace;
    let sorted: BTreeSet<_> = input.spec.workload.propagate.iter().collect();
    let mut drafts = Vec::new();
    let mut bytes = 0;
    for wanted in sorted {
        let original = input.find_shared(wanted).ok_or_else(|| missing(wanted, namespace))?;
        let mut draft = copy(rules, original, companions)?;
        manifest::clean(&mut draft.manifest, namespace)?;
        bytes += tree::size(&draft.manifest).bytes;
        limits::check_bytes(bytes)?;
        drafts.push(draft);
    }
    Ok(drafts)
}

fn missing(Propagated { kind, name }: &Propagated, namespace: &str) -> Refusal {
    Refusal::failed(format!(
        "spec.propagate: {kind:?}/{name} is missing from namespace {namespace:?}, or lacks the label {}=true",
        labels::SHARE
    ))
}

fn copy(rules: Rules, original: &Shared, companions: &mut Companions) -> Result<Draft, Refusal> {
    let name = original.metadata().name.as_deref().unwrap_or_default();
    let mut companion = None;
    let mut manifest = match original {
        Shared::ConfigMap(map) => json!({"data": map.data, "binaryData": map.binary_data, "immutable": map.immutable}),
        Shared::Secret(secret) => {
            if secret.type_.as_deref() == Some(manifest::ACCOUNT_TOKEN) {
                return Err(Refusal::invalid(format!(
                    "spec.propagate: Secret/{name} is a ServiceAccount's token, which may not leave its cluster"
                )));
            }
            companion = Some(companions.add(secret.data.clone().unwrap_or_default()));
            json!({"type": secret.type_, "immutable": secret.immutable})
        }
    };
    manifest["apiVersion"] = json!("v1");
    manifest["kind"] = json!(original.kind());
    manifest["metadata"] = json!({"name": name, "labels": copied_labels(rules, original)});
    Ok(Draft { purpose: Some(Purpose::Propagated), secret: companion, ..Draft::new(manifest, "spec.propagate") })
}

fn copied_labels(rules: Rules, original: &Shared) -> BTreeMap<String, String> {
    let mut copied = original.metadata().labels.clone().unwrap_or_default();
    // This goes by the original alone, since all instances that deliver the object must agree on its copy.
    if copied.get(labels::PASS_ON).is_none_or(|value| value != "true") {
        copied.remove(labels::SHARE);
    }
    if rules != Rules::First {
        copied.retain(|key, _| !TRACKING_LABELS.contains(&key.as_str()));
    }
    copied
}
