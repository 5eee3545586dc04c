//! Applies the parties' JSON Patches to a cluster's objects.

use json_patch::PatchOperation;
use serde_json::Value;

use super::{Draft, Input, Refusal, manifest, shared, tree};
use crate::api::{InstanceMirrorSpec, Patch, Purpose, labels};

/// The bytes that a cluster's patches may write in all. Each `copy` can double an object.
const BUDGET: usize = 8 * InstanceMirrorSpec::MAX_BYTES;
/// What an operation costs besides its value, so that their number is bounded too.
const OPERATION_COST: usize = 64;

pub(super) fn apply(drafts: &mut [Draft], input: &Input) -> Result<(), Refusal> {
    let mut budget = BUDGET;
    for party in &input.placed.parties {
        for (index, patch) in party.entry.patches.iter().enumerate() {
            let place = format!("party {}/{}: patches[{index}]", input.placed.cluster, party.entry.role());
            let operations = operations(patch).map_err(|refusal| refusal.within(&place))?;
            let mut matched = false;
            for draft in drafts.iter_mut().filter(|draft| is_target(patch, draft)) {
                let id = draft.id();
                edit(draft, &operations, &input.source.namespace, &mut budget)
                    .map_err(|refusal| refusal.within(format!("{place} on {id}")))?;
                matched = true;
            }
            if !matched {
                let (kind, name) = (&patch.target.kind, patch.target.name.as_deref().unwrap_or("*"));
                return Err(Refusal::failed(format!("{place} matches nothing: this cluster gets no {kind}/{name}")));
            }
        }
    }
    Ok(())
}

fn is_target(patch: &Patch, draft: &Draft) -> bool {
    draft.manifest["kind"] == *patch.target.kind
        && patch.target.name.as_ref().is_none_or(|name| draft.manifest["metadata"]["name"] == **name)
}

fn operations(patch: &Patch) -> Result<Vec<PatchOperation>, Refusal> {
    let parse = |(index, operation): (usize, &crate::api::Json)| {
        // Not serde's message, which quotes values.
        serde_json::from_str(operation.text()).map_err(|_| {
            Refusal::invalid(format!(
                "patch[{index}] is not a JSON Patch operation: it needs an op (add, remove, replace, move, copy or \
                 test), a path that starts with /, and that op's value or from"
            ))
        })
    };
    patch.patch.iter().enumerate().map(parse).collect()
}

fn edit(draft: &mut Draft, operations: &[PatchOperation], namespace: &str, budget: &mut usize) -> Result<(), Refusal> {
    let before = draft.id();
    let secret = manifest::is_secret(&draft.manifest);
    let mut fixes_replicas = draft.manifest["metadata"]["annotations"].get(labels::FIXED_REPLICAS).is_some();
    for (index, operation) in operations.iter().enumerate() {
        let path = operation.path().as_str();
        let value = written_value(operation, &draft.manifest);
        if secret && value.is_some() && matches!(path.split('/').nth(1), Some("data" | "stringData")) {
            return Err(shared::inline_data());
        }
        let (depth, bytes) = value.map(tree::measure).unwrap_or_default();
        if depth + operation.path().count() > manifest::MAX_DEPTH {
            return Err(Refusal::too_large(format!("patch[{index}] nests more than {} levels", manifest::MAX_DEPTH)));
        }
        spend(budget, bytes)?;
        json_patch::patch_unsafe(&mut draft.manifest, std::slice::from_ref(operation))
            .map_err(|error| Refusal::failed(format!("patch[{index}] failed at {path:?}: {}", error.kind)))?;
        fixes_replicas |= !matches!(operation, PatchOperation::Test(_)) && super::scale::covers_replicas(path);
    }
    let after = draft.id();
    if (after.api_version, after.kind) != (before.api_version, before.kind) {
        return Err(Refusal::failed("a patch may not change apiVersion or kind"));
    }
    manifest::clean(&mut draft.manifest, namespace)?;
    shared::refuse_inline_data(&mut draft.manifest)?;
    if fixes_replicas && draft.purpose == Some(Purpose::Workload) && draft.manifest["kind"] == "Deployment" {
        let annotations = tree::map_at(tree::as_map(&mut draft.manifest, "the object")?, "metadata.annotations")?;
        annotations.insert(labels::FIXED_REPLICAS.into(), "true".into());
    }
    // Cleaning walked the whole object, at a small part of the cost of writing it.
    spend(budget, tree::measure(&draft.manifest).1 / 16)
}

fn spend(budget: &mut usize, bytes: usize) -> Result<(), Refusal> {
    *budget = budget.checked_sub(bytes + OPERATION_COST).ok_or_else(|| {
        Refusal::too_large(format!("this cluster's patches write more than {} MiB", BUDGET / (1024 * 1024)))
    })?;
    Ok(())
}

fn written_value<'a>(operation: &'a PatchOperation, object: &'a Value) -> Option<&'a Value> {
    match operation {
        PatchOperation::Add(add) => Some(&add.value),
        PatchOperation::Replace(replace) => Some(&replace.value),
        PatchOperation::Copy(copy) => object.pointer(copy.from.as_str()),
        PatchOperation::Move(moved) => object.pointer(moved.from.as_str()),
        PatchOperation::Remove(_) | PatchOperation::Test(_) => None,
    }
}
