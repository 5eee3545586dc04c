//! What a cluster's objects are rendered from.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::json;

use super::value_texts::ValueTexts;
use crate::api::{Content, Hook, InstanceDeploymentSpec, Json, Propagated, PropagatedKind, Source, labels, names};
use crate::schedule::Placed;

pub struct Input<'a> {
    pub source: &'a Source,
    /// It and `placed` are [tailored](super::Tailoring) to the cluster, so each override that is left applies.
    pub spec: &'a InstanceDeploymentSpec,
    pub placed: &'a Placed<'a>,
    /// What `spec.propagate` names, and the Secret of `spec.init`.
    pub propagated: &'a [Arc<Shared>],
    /// The chart's objects, if the initiator has rendered it.
    pub chart: &'a [ChartObject],
    /// The chart, if the member is to render it.
    pub member_chart: Option<&'a MemberChart>,
    /// The cluster's own values that the tailoring has put in.
    pub value_texts: &'a ValueTexts,
}

impl<'a> Input<'a> {
    /// With no chart, no propagated objects and no values of the cluster.
    pub fn new(source: &'a Source, spec: &'a InstanceDeploymentSpec, placed: &'a Placed<'a>) -> Self {
        Self { source, spec, placed, propagated: &[], chart: &[], member_chart: None, value_texts: ValueTexts::NONE }
    }

    /// The namespace of the objects that name none.
    pub(super) fn namespace(&self) -> &'a str {
        self.spec.workload.namespace(&self.source.namespace)
    }

    /// The object that `wanted` names, if it exists and its owner has labelled it for sharing.
    pub(super) fn find_shared(&self, wanted: &Propagated) -> Option<&'a Shared> {
        self.propagated.iter().map(Arc::as_ref).find(|object| object.is_shared_as(wanted))
    }
}

/// A propagated object, as read from the instance's namespace.
#[derive(Clone, PartialEq)]
pub enum Shared {
    ConfigMap(ConfigMap),
    Secret(Secret),
}

impl Shared {
    /// Whether it is the object that `wanted` names, and its owner has labelled it for sharing.
    pub fn is_shared_as(&self, wanted: &Propagated) -> bool {
        let metadata = self.metadata();
        let share_label = metadata.labels.as_ref().and_then(|all| all.get(labels::SHARE));
        self.kind() == wanted.kind
            && metadata.name.as_ref() == Some(&wanted.name)
            && share_label.is_some_and(|value| value == "true")
    }

    /// What it holds under `key`.
    pub fn file(&self, key: &str) -> Option<&[u8]> {
        let (text, binary) = match self {
            Self::ConfigMap(config_map) => (config_map.data.as_ref(), config_map.binary_data.as_ref()),
            Self::Secret(secret) => (None, secret.data.as_ref()),
        };
        let as_text = text.and_then(|files| files.get(key)).map(String::as_bytes);
        as_text.or_else(|| Some(&binary?.get(key)?.0))
    }

    /// A hash of all that a share can take from it. That of a Secret is salted with its UID, so that it lets nobody test
    /// guesses at the data who may not read the Secret.
    pub fn fingerprint(&self) -> String {
        let ObjectMeta { name, labels, uid, .. } = self.metadata();
        let content = match self {
            Self::ConfigMap(map) => json!([name, labels, map.immutable, map.data, map.binary_data]),
            Self::Secret(secret) => json!([name, labels, secret.immutable, secret.data, secret.type_, uid]),
        };
        names::hash(content.to_string().as_bytes(), 32)
    }

    pub(super) fn kind(&self) -> PropagatedKind {
        match self {
            Self::ConfigMap(_) => PropagatedKind::ConfigMap,
            Self::Secret(_) => PropagatedKind::Secret,
        }
    }

    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::ConfigMap(config_map) => &config_map.metadata,
            Self::Secret(secret) => &secret.metadata,
        }
    }
}

/// An object of a rendered chart. A Secret still carries its data, so there is no `Debug`.
#[derive(Clone, PartialEq)]
pub struct ChartObject {
    pub manifest: Json,
    pub hook: Option<Hook>,
}

/// A chart that the member renders. Some of its values may come from a Secret, so there is no `Debug`.
#[derive(Clone, PartialEq)]
pub struct MemberChart {
    pub title: String,
    pub archive: Content,
    pub release_name: String,
    pub values: Json,
    pub secret_values: Option<Json>,
    pub follows_initiator: bool,
}
