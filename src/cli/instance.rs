//! Reads and edits one instance, for the commands that act on it.

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use crate::{
    api::{InstanceDeployment, InstanceDeploymentSpec, InstanceSummary, InstanceSummaryStatus, MemberCluster, labels},
    initiator::fleet::{Fleet, Member, Registered},
    render::placement,
    runtime::{
        failure::{Failure, found},
        path::Path,
        rest::{Rest, Write},
        store::Cached,
        stored::{Instance, Meta, Summary},
    },
};

/// The controller's status writes make a guarded edit fail now and then.
const ATTEMPTS: usize = 20;

pub fn parse_name(text: &str) -> Result<String, String> {
    match placement::is_subdomain(text) {
        true => Ok(text.to_owned()),
        false => Err("an instance's name has lower-case letters, digits, hyphens and dots".to_owned()),
    }
}

pub fn missing(namespace: &str, name: &str) -> anyhow::Error {
    anyhow!("there is no instance {name:?} in namespace {namespace:?}: `fedsync status -A` lists them")
}

/// A 404 that is about no object means that the kind is not served.
pub fn explained(failure: Failure) -> anyhow::Error {
    match failure.code() {
        Some(404) if !failure.is_not_found() => anyhow!("fedsync is not installed on this cluster ({failure})"),
        _ => failure.into(),
    }
}

/// An object in its cached form, which tolerates what does not parse.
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
    read_whole(rest, name).await.map(|(meta, spec, _)| (meta, spec))
}

async fn read_whole(rest: &Rest, name: &str) -> anyhow::Result<(Meta, InstanceDeploymentSpec, Value)> {
    let stored = rest.get::<Value>(&path(rest, name)).await.map_err(explained)?;
    let stored = stored.ok_or_else(|| missing(rest.default_namespace(), name))?;
    let Instance { meta, spec, .. } = Instance::read(&stored.to_string());
    let spec = spec.map_err(|unreadable| anyhow!("the spec of {name:?} cannot be read: {}", unreadable.error))?;
    Ok((meta, spec, stored))
}

pub async fn summary(rest: &Rest, name: &str) -> anyhow::Result<Option<InstanceSummaryStatus>> {
    let path = Path::within::<InstanceSummary>(rest.default_namespace()).join(name);
    Ok(get::<Summary>(rest, &path).await.map_err(explained)?.and_then(|summary| summary.status))
}

pub async fn fleet(rest: &Rest) -> Result<Fleet, Failure> {
    let members = list::<Registered>(rest, &Path::all::<MemberCluster>()).await?;
    Ok(Fleet(members.iter().map(|member| (member.meta.name.clone(), Member::of(member, true))).collect()))
}

pub fn no_party<'a>(name: &str, cluster: &str, clusters: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let clusters: std::collections::BTreeSet<_> = clusters.collect();
    let known = if clusters.is_empty() { "none".to_owned() } else { Vec::from_iter(clusters).join(", ") };
    anyhow!("instance {name:?} has no party on cluster {cluster:?}; its clusters are: {known}")
}

pub struct Edit {
    pub spec: InstanceDeploymentSpec,
    /// For the history.
    pub cause: Option<String>,
}

pub struct Edited {
    pub changed: bool,
    pub suspended: bool,
    pub generation: i64,
}

/// Writes what `decide` makes of the instance, unless that has changed since it was read: then `decide` is asked again.
pub async fn edit(
    rest: &Rest,
    name: &str,
    mut decide: impl FnMut(&Meta, &InstanceDeploymentSpec) -> anyhow::Result<Edit>,
) -> anyhow::Result<Edited> {
    for _ in 0..ATTEMPTS {
        let (meta, spec, stored) = read_whole(rest, name).await?;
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
                let generation = Meta::read(&String::from_utf8_lossy(&written)).generation;
                return Ok(Edited { changed: true, suspended: spec.suspend, generation });
            }
        }
    }
    bail!("instance {name:?} keeps changing, so nothing was written: try again")
}

/// The fields of a spec that differ, each with its new value.
pub fn changed_fields(
    old: &InstanceDeploymentSpec,
    new: &InstanceDeploymentSpec,
) -> anyhow::Result<Vec<(String, Option<Value>)>> {
    let (old, new) = (serde_json::to_value(old)?, serde_json::to_value(new)?);
    let fields = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|spec| spec.keys());
    let changed: std::collections::BTreeSet<_> = fields.filter(|field| old.get(field) != new.get(field)).collect();
    Ok(changed.into_iter().map(|field| (field.clone(), new.get(field).cloned())).collect())
}

/// Only the fields that change, so that the others keep their owners. A merge patch could not carry a null value.
fn patch(stored: &Value, old: &InstanceDeploymentSpec, edit: &Edit) -> anyhow::Result<Vec<Value>> {
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let mut patch = vec![add("/metadata/resourceVersion", stored["metadata"]["resourceVersion"].clone())];
    for (field, value) in changed_fields(old, &edit.spec)? {
        let path = format!("/spec/{field}");
        patch.push(value.map_or_else(|| json!({"op": "remove", "path": path}), |value| add(&path, value)));
    }
    if let Some(cause) = &edit.cause {
        let mut annotations = stored["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(labels::CHANGE_CAUSE.to_owned(), json!(cause));
        patch.push(add("/metadata/annotations", annotations.into()));
    }
    Ok(patch)
}
