//! Removes an instance's objects at a person's word, with that person's rights and with no controller.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Secret;

use super::{
    desired::rank,
    kinds::Served,
    plan::{Step, fate},
    policy,
    writes::{delete_options, release_patch},
};
use crate::{
    api::{InstanceMirror, InstanceMirrorSpec, labels, names},
    runtime::{
        failure::found,
        path::Path,
        rest::{Rest, Write},
        store::Cached,
        stored::{Meta, Mirror},
    },
};

/// Deletes an inbox mirror's objects by the rules that a tombstone follows, and then the mirror.
pub async fn remove(rest: &Rest, mirror: &Mirror) -> anyhow::Result<()> {
    let (inbox, name) = (&mirror.meta.namespace, &mirror.meta.name);
    let spec =
        mirror.spec.as_ref().map_err(|unreadable| anyhow!("cannot read {inbox}/{name}: {}", unreadable.error))?;
    let mirrors = Path::within::<InstanceMirror>(inbox);
    let mut others = Vec::new();
    rest.list_each(&mirrors, |other| others.push(Mirror::read(other.get()))).await?;
    others.retain(|other| other.meta.name != *name);
    // The record goes last, but a running controller would put the objects back while it still wants them.
    let tombstone = InstanceMirrorSpec { removal: Some(spec.removal.unwrap_or_default()), ..spec.clone() }.sealed();
    found(rest.write(Write::JsonPatch, &mirrors.join(name), &mirror.meta.set("/spec", &tombstone)).await)?;

    let mut inventory = spec.inventory.clone().unwrap_or_default();
    let identity = policy::identity(names::initiator_of(inbox).unwrap_or_default(), &spec.source, inventory.namespace);
    inventory.objects.sort_by_key(|entry| std::cmp::Reverse(rank(&entry.id)));
    for id in inventory.objects.iter().map(|entry| &entry.id) {
        let Some(kind) = Served::find(rest, id, true).await? else { continue };
        let Some(json) = kind.look(rest, &identity.namespace, &id.name).await? else { continue };
        let live = Arc::new(kind.read(&json));
        let mut neighbours = others.iter().filter_map(|other| other.spec.as_ref().ok());
        if live.marks.shared
            && neighbours.any(|other| other.source.namespace == spec.source.namespace && other.holds(id))
        {
            continue;
        }
        let path = kind.collection(&identity.namespace).join(&id.name);
        let written = match fate(id, &live, &identity, &tombstone) {
            Some(Step::Delete(..)) => rest.write(Write::Delete, &path, &delete_options(id, &live)).await,
            Some(Step::Release { keep_labels, .. }) => {
                let mut patch = release_patch(&live, keep_labels);
                patch["metadata"]["resourceVersion"] = serde_json::Value::Null;
                patch["metadata"]["uid"] = live.uid.as_str().into();
                rest.write(Write::Merge, &path, &patch).await
            }
            _ => continue,
        };
        found(written).with_context(|| format!("cannot remove {id} from namespace {:?}", identity.namespace))?;
    }

    let secrets = Path::within::<Secret>(inbox);
    let mut companions = Vec::new();
    rest.metadata_only().list_each(&secrets, |secret| companions.push(Meta::read(secret.get()))).await?;
    for companion in companions.iter().filter(|secret| secret.annotations.get(labels::MIRROR) == Some(name)) {
        rest.delete(&secrets.join(&companion.name)).await?;
    }
    Ok(rest.delete(&mirrors.join(name)).await?)
}
