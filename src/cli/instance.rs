//! Reads and edits one instance, for the commands that act on it.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use super::output;
use crate::{
    api::{
        InstanceDeployment, InstanceDeploymentSpec, InstanceDeploymentStatus, InstanceSummary, InstanceSummaryStatus,
        MemberCluster, labels,
    },
    initiator::fleet::{self, Registered},
    model::{Instance, Summary},
    runtime::{
        failure::{Failure, found},
        path::Path,
        rest::{Rest, Write},
        store::Cached,
        stored::Meta,
    },
    schedule::{self, Fleet},
};

/// An edit is written only if the instance is still as it was read. Each write of its status by the controller makes
/// that fail, so the edit is tried this often.
const ATTEMPTS: usize = 20;

pub fn parse_name(text: &str) -> Result<String, String> {
    if !schedule::is_subdomain(text) {
        return Err("an instance's name has lower-case letters, digits, hyphens and dots".to_owned());
    }
    Ok(text.to_owned())
}

pub fn missing(namespace: &str, name: &str) -> anyhow::Error {
    anyhow!("there is no instance {name:?} in namespace {namespace:?}: `fedsync status -A` lists them")
}

/// Puts a failed call in the user's terms. A 404 that names no object means that the CRDs are missing.
pub fn explained(failure: Failure) -> anyhow::Error {
    match failure.code() {
        Some(404) if !failure.is_not_found() => anyhow!("fedsync is not installed on this cluster ({failure})"),
        _ => failure.into(),
    }
}

/// Reads an object into the type that the controller's caches use. A spec that does not parse is then no error, and
/// the object's metadata can still be used.
pub async fn get<T: Cached>(rest: &Rest, path: &Path) -> Result<Option<T>, Failure> {
    Ok(found(rest.read(path).await)?.map(|json| T::read(&String::from_utf8_lossy(&json))))
}

pub async fn list<T: Cached>(rest: &Rest, path: &Path) -> Result<Vec<T>, Failure> {
    let mut items = Vec::new();
    rest.list_each(path, |json| items.push(T::read(json.get()))).await?;
    Ok(items)
}

fn path(rest: &Rest, name: &str) -> Path {
    Path::within::<InstanceDeployment>(rest.default_namespace()).join(name)
}

pub async fn read(rest: &Rest, name: &str) -> anyhow::Result<(Meta, InstanceDeploymentSpec)> {
    read_with_json(rest, name).await.map(|(meta, spec, _)| (meta, spec))
}

/// The instance with its status.
pub async fn read_whole(rest: &Rest, name: &str) -> anyhow::Result<Instance> {
    get(rest, &path(rest, name)).await.map_err(explained)?.ok_or_else(|| missing(rest.default_namespace(), name))
}

pub fn spec_of(instance: &Instance) -> anyhow::Result<&InstanceDeploymentSpec> {
    let name = &instance.meta.name;
    instance.spec.as_ref().map_err(|unreadable| anyhow!("the spec of {name:?} cannot be read: {}", unreadable.error))
}

/// The controller's status, if it is about the instance's present spec.
pub fn current_status(instance: &Instance) -> Option<&InstanceDeploymentStatus> {
    instance.status.as_ref().filter(|status| status.observed_generation == Some(instance.meta.generation))
}

/// Also returns the object as it is stored.
async fn read_with_json(rest: &Rest, name: &str) -> anyhow::Result<(Meta, InstanceDeploymentSpec, Value)> {
    let stored = rest.get::<Value>(&path(rest, name)).await.map_err(explained)?;
    let stored = stored.ok_or_else(|| missing(rest.default_namespace(), name))?;
    let instance = Instance::read(&stored.to_string());
    let spec = spec_of(&instance)?.clone();
    Ok((instance.meta, spec, stored))
}

pub async fn summary(rest: &Rest, name: &str) -> anyhow::Result<Option<InstanceSummaryStatus>> {
    let path = Path::within::<InstanceSummary>(rest.default_namespace()).join(name);
    Ok(get::<Summary>(rest, &path).await.map_err(explained)?.and_then(|summary| summary.status))
}

pub async fn fleet(rest: &Rest) -> Result<Fleet, Failure> {
    let members = list::<Registered>(rest, &Path::all::<MemberCluster>()).await?;
    Ok(members.iter().map(|member| (member.meta.name.clone(), fleet::member(member))).collect())
}

/// `None` for a user who may not list MemberClusters.
pub async fn fleet_if_allowed(rest: &Rest) -> anyhow::Result<Option<Fleet>> {
    match fleet(rest).await {
        Ok(fleet) => Ok(Some(fleet)),
        Err(failure) if failure.code() == Some(403) => Ok(None),
        Err(failure) => Err(explained(failure)),
    }
}

pub fn no_party<'a>(name: &str, cluster: &str, clusters: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let clusters: BTreeSet<_> = clusters.collect();
    let known = if clusters.is_empty() { "none".to_owned() } else { Vec::from_iter(clusters).join(", ") };
    anyhow!("instance {name:?} has no party on cluster {cluster:?}; its clusters are: {known}")
}

/// What a command wants to write.
pub struct Edit {
    pub spec: InstanceDeploymentSpec,
    /// What `fedsync history` shows as the revision's cause.
    pub cause: Option<String>,
}

/// What came of an [`edit`].
pub struct Edited {
    /// False if the spec was already as wanted, so that nothing was written.
    pub changed: bool,
    pub suspended: bool,
    /// The first generation that has the edit. `--wait` takes no status of an earlier one for an answer.
    pub generation: i64,
}

/// Writes what `decide` makes of the instance, unless that has changed since it was read: then `decide` is asked again.
pub async fn edit(
    rest: &Rest,
    name: &str,
    mut decide: impl FnMut(&Meta, &InstanceDeploymentSpec) -> anyhow::Result<Edit>,
) -> anyhow::Result<Edited> {
    for _ in 0..ATTEMPTS {
        let (meta, spec, stored) = read_with_json(rest, name).await?;
        if meta.is_deleting() {
            bail!("instance {name:?} is being deleted");
        }
        let edit = decide(&meta, &spec)?;
        if edit.spec == spec {
            return Ok(Edited { changed: false, suspended: spec.suspend, generation: meta.generation });
        }
        match rest.write(Write::JsonPatch, &path(rest, name), &patch(&stored, &spec, &edit)?).await {
            Err(failure) if failure.is_conflict() => {}
            written => {
                let written = written.with_context(|| format!("cannot change instance {name:?}"))?;
                warn_if_sent(&meta);
                let generation = Meta::read(&String::from_utf8_lossy(&written)).generation;
                return Ok(Edited { changed: true, suspended: spec.suspend, generation });
            }
        }
    }
    bail!("instance {name:?} keeps changing, so nothing was written: try again")
}

/// On a regional initiator, an edit of an instance that it was sent is drift like any other.
fn warn_if_sent(instance: &Meta) {
    if let Some(initiator) = instance.labels.get(labels::INITIATOR) {
        output::note(&format!(
            "The initiator {initiator:?} has sent this instance, and the fields that it sets are put back. Change it there."
        ));
    }
}

/// The top-level fields that differ, each with its new value, or with `None` if it is removed.
pub fn changed_fields(
    old: &InstanceDeploymentSpec,
    new: &InstanceDeploymentSpec,
) -> anyhow::Result<Vec<(String, Option<Value>)>> {
    let (old, new) = (serde_json::to_value(old)?, serde_json::to_value(new)?);
    let fields = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|spec| spec.keys());
    let changed: BTreeSet<_> = fields.filter(|field| old.get(field) != new.get(field)).collect();
    Ok(changed.into_iter().map(|field| (field.clone(), new.get(field).cloned())).collect())
}

/// A JSON Patch of only the fields that change, so that the others keep their field managers. A merge patch would not
/// do: it takes a null, as in a chart's values, to mean removal. The `resourceVersion` makes the write conditional.
fn patch(stored: &Value, old: &InstanceDeploymentSpec, edit: &Edit) -> anyhow::Result<Vec<Value>> {
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let mut patch = vec![add("/metadata/resourceVersion", stored["metadata"]["resourceVersion"].clone())];
    for (field, value) in changed_fields(old, &edit.spec)? {
        let path = format!("/spec/{field}");
        patch.push(match value {
            Some(value) => add(&path, value),
            None => json!({"op": "remove", "path": path}),
        });
    }
    if let Some(cause) = &edit.cause {
        let mut annotations = stored["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(labels::CHANGE_CAUSE.to_owned(), json!(cause));
        patch.push(add("/metadata/annotations", annotations.into()));
    }
    Ok(patch)
}
