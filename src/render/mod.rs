//! Turns an instance into the objects of one cluster. Pure: equal input gives an equal digest.

mod artifacts;
mod divide;
mod generated;
mod init;
pub mod manifest;
mod merge;
mod patches;
pub mod placement;
mod pod;
mod reload;
mod scale;
mod shared;
#[cfg(test)]
mod tests;
pub(crate) mod tree;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use serde_json::Value;

use self::placement::Placed;
pub use self::shared::holds_secret_data;
pub use self::{
    init::token,
    pod::literal,
    scale::{autoscales, ignores_replicas, manifests_autoscale, patches_replicas, rescale},
};
use crate::api::{
    Hook, InstanceDeploymentSpec, InstanceMirrorSpec, Json, MirrorObject, ObjectId, PROTOCOL, Purpose, Reason, Source,
    names,
};

/// The most roles on one cluster.
const MAX_ROLES: usize = 16;

/// Why an instance cannot be placed or rendered. The message never quotes a Secret's data.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// `RenderFailed`, `Invalid` or `TooLarge`.
    pub reason: Reason,
    pub message: String,
}

impl Refusal {
    fn invalid(message: impl Into<String>) -> Self {
        Self { reason: Reason::Invalid, message: message.into() }
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self { reason: Reason::RenderFailed, message: message.into() }
    }

    pub(crate) fn too_large(message: impl Into<String>) -> Self {
        Self { reason: Reason::TooLarge, message: message.into() }
    }

    /// The same refusal, saying where it arose.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

pub type SecretData = BTreeMap<String, ByteString>;

/// A propagated object, as read from the instance's namespace.
#[derive(Clone, PartialEq)]
pub enum Shared {
    ConfigMap(ConfigMap),
    Secret(Secret),
}

/// An object of a rendered chart. A Secret still carries its data, so there is no `Debug`.
#[derive(Clone, PartialEq)]
pub struct ChartObject {
    pub manifest: Json,
    pub hook: Option<Hook>,
}

pub struct Input<'a> {
    pub source: &'a Source,
    pub spec: &'a InstanceDeploymentSpec,
    pub placed: &'a Placed<'a>,
    /// What `spec.propagate` names, and the Secret of `spec.init`.
    pub propagated: &'a [Arc<Shared>],
    pub chart: &'a [ChartObject],
}

#[derive(Clone, PartialEq)]
pub struct Rendered {
    /// Sealed, with serial and revision 0.
    pub spec: InstanceMirrorSpec,
    /// The data of the mirror's Secrets, by the name of its companion.
    pub companions: BTreeMap<String, SecretData>,
}

/// A [`MirrorObject`] that can still be edited.
struct Draft {
    manifest: Value,
    role: Option<String>,
    purpose: Option<Purpose>,
    secret: Option<String>,
    hook: Option<Hook>,
    /// Where the user can find it.
    origin: String,
}

impl Draft {
    fn new(manifest: Value, origin: impl Into<String>) -> Self {
        Self { manifest, role: None, purpose: None, secret: None, hook: None, origin: origin.into() }
    }

    fn id(&self) -> ObjectId {
        ObjectId::of(&self.manifest)
    }

    fn finish(self) -> MirrorObject {
        let Self { manifest, role, purpose, secret, hook, .. } = self;
        MirrorObject { manifest: manifest.into(), role, purpose, secret, hook }
    }
}

/// One cluster's share of an instance.
pub fn render(input: &Input) -> Result<Rendered, Refusal> {
    let Input { source, spec, placed, .. } = *input;
    if placed.parties.len() > MAX_ROLES {
        let count = placed.parties.len();
        return Err(Refusal::too_large(format!("{count} roles on one cluster, and the limit is {MAX_ROLES}")));
    }
    let mut companions = shared::Companions::new(names::mirror(&source.namespace, &source.name));
    let mut drafts = generated::objects(input)?;
    drafts.extend(written(input, &mut companions)?);
    check_count(drafts.len())?;
    patches::apply(&mut drafts, input)?;
    drafts.extend(shared::propagated(input, &mut companions)?);
    check_distinct(&drafts)?;
    reload::annotate(&mut drafts, input)?;

    let mut objects = drafts.into_iter().map(Draft::finish).collect();
    scale::set_replicas(&mut objects, placed);
    check_count(objects.len())?;
    check_bytes(objects.iter().map(|object| object.manifest.text().len()).sum())?;
    let spec = InstanceMirrorSpec {
        protocol: PROTOCOL,
        source: source.clone(),
        roles: placed.parties.iter().map(|party| party.entry.role().to_owned()).collect(),
        objects,
        init: init::request(input, &mut companions)?,
        adopt: spec.adopt,
        replace_immutable: spec.replace_immutable,
        volume_claim_policy: spec.volume_claim_policy,
        ..InstanceMirrorSpec::default()
    };
    Ok(Rendered { spec: spec.sealed(), companions: companions.into_data() })
}

/// The objects of `manifests` and of the chart.
fn written(input: &Input, companions: &mut shared::Companions) -> Result<Vec<Draft>, Refusal> {
    let mut drafts = Vec::new();
    for (index, written) in input.spec.workload.manifests.iter().enumerate() {
        for (origin, mut object) in manifest::unwrap_lists(written.value(), format!("spec.manifests[{index}]")) {
            manifest::clean(&mut object, &input.source.namespace)
                .and_then(|()| shared::refuse_inline_data(&mut object))
                .map_err(|refusal| refusal.within(&origin))?;
            drafts.push(Draft::new(object, origin));
            check_count(drafts.len())?;
        }
    }
    for ChartObject { manifest, hook } in input.chart {
        for (origin, mut object) in manifest::unwrap_lists(manifest.value(), "the chart".to_owned()) {
            let secret = manifest::clean(&mut object, &input.source.namespace)
                .and_then(|()| companions.take_from(&mut object))
                .map_err(|refusal| refusal.within(&origin))?;
            drafts.push(Draft { secret, hook: hook.clone(), ..Draft::new(object, origin) });
            check_count(drafts.len())?;
        }
    }
    Ok(drafts)
}

fn check_distinct(drafts: &[Draft]) -> Result<(), Refusal> {
    let mut seen = BTreeSet::new();
    for draft in drafts {
        let id = draft.id();
        if !seen.insert((id.group().to_owned(), id.kind.clone(), id.name.clone())) {
            let first = drafts.iter().find(|other| other.id().is_same(&id)).unwrap_or(draft);
            return Err(Refusal::invalid(format!("duplicate object {id}: from {} and {}", first.origin, draft.origin)));
        }
    }
    Ok(())
}

fn check_count(count: usize) -> Result<(), Refusal> {
    let limit = InstanceMirrorSpec::MAX_OBJECTS;
    if count > limit {
        return Err(Refusal::too_large(format!("more than {limit} objects for one cluster: split the instance")));
    }
    Ok(())
}

fn check_bytes(bytes: usize) -> Result<(), Refusal> {
    if bytes > InstanceMirrorSpec::MAX_BYTES {
        let limit = InstanceMirrorSpec::MAX_BYTES / 1024;
        return Err(Refusal::too_large(format!("more than {limit} KiB of JSON for one cluster: split the instance")));
    }
    Ok(())
}
