//! Cached forms that several reconcilers use.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Preconditions, Time};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{store::Cached, text};

/// The metadata that reconcilers read. Field ownership is never parsed, and kubectl's copy of the object is dropped.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    pub labels: Pairs,
    pub annotations: Pairs,
}

/// Labels or annotations. A list is several times smaller than a map of so few.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Pairs(Box<[(Box<str>, Box<str>)]>);

impl From<BTreeMap<String, String>> for Pairs {
    fn from(mut map: BTreeMap<String, String>) -> Self {
        map.remove("kubectl.kubernetes.io/last-applied-configuration");
        Self(map.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl Pairs {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(candidate, _)| **candidate == *key).map(|(_, value)| &**value)
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }
}

impl Meta {
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn is_same_but_for_version(&self, other: &Self) -> bool {
        *other
            == Self { resource_version: other.resource_version.clone(), generation: other.generation, ..self.clone() }
    }

    /// Holds only for this very object, and not for a later one of its name.
    pub fn same_object(&self) -> Preconditions {
        Preconditions { uid: Some(self.uid.clone()), resource_version: None }
    }

    /// Holds only while nothing about the object has changed.
    pub fn same_version(&self) -> Preconditions {
        Preconditions { resource_version: Some(self.resource_version.clone()), ..self.same_object() }
    }

    /// A JSON Patch that sets `path`, on this very object only.
    pub fn set(&self, path: &str, value: &impl serde::Serialize) -> Value {
        json!([{"op": "test", "path": "/metadata/uid", "value": self.uid}, {"op": "add", "path": path, "value": value}])
    }

    /// A JSON Patch that sets `path` only while the spec is the one that was read. Others' status writes do not
    /// fail it. It is for mirrors, which nobody applies, so it also ends the tracking of their fields' owners: that
    /// is a third of what this write and each later one cost the API server.
    pub fn set_if_spec_unchanged(&self, path: &str, value: &impl serde::Serialize) -> Value {
        json!([
            {"op": "test", "path": "/metadata/uid", "value": self.uid},
            {"op": "test", "path": "/metadata/generation", "value": self.generation},
            {"op": "add", "path": path, "value": value},
            {"op": "add", "path": "/metadata/managedFields", "value": [{}]},
        ])
    }
}

impl Cached for Meta {
    fn read(json: &str) -> Self {
        serde_json::from_str::<Parts>(json).unwrap_or_default().metadata
    }
}

/// A Secret. It has no `Debug`, so that it cannot reach a log.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Data {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub data: BTreeMap<String, k8s_openapi::ByteString>,
}

impl Cached for Data {
    fn read(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }
}

/// Metadata for a new object.
pub fn new_meta(name: &str, labels: &[(&str, &str)]) -> ObjectMeta {
    let labels = labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    ObjectMeta { name: Some(name.to_owned()), labels: Some(labels), ..ObjectMeta::default() }
}

/// An object whose spec and status are read apart, so that a bad one spoils neither the other nor the metadata.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored<Spec, Status> {
    pub meta: Meta,
    pub spec: Result<Spec, Unreadable>,
    pub status: Option<Status>,
}

/// A spec that does not parse.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub error: String,
    spec: crate::api::Json,
}

impl Unreadable {
    /// One field of the spec, if that much can be read.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_value(self.spec.value().get_mut(name)?.take()).ok()
    }
}

#[derive(Default, Deserialize)]
struct Parts<'a> {
    #[serde(default)]
    metadata: Meta,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl<Spec, Status> Cached for Stored<Spec, Status>
where
    Spec: DeserializeOwned + Send + Sync + 'static,
    Status: DeserializeOwned + Send + Sync + 'static,
{
    fn read(json: &str) -> Self {
        let parts: Parts = serde_json::from_str(json).unwrap_or_default();
        let spec = parts.spec.map_or("{}", RawValue::get);
        Self {
            meta: parts.metadata,
            spec: serde_json::from_str(spec).map_err(|error| Unreadable {
                error: text::line(&error.to_string(), 300),
                spec: serde_json::from_str::<Value>(spec).unwrap_or_default().into(),
            }),
            status: parts.status.and_then(|status| serde_json::from_str(status.get()).ok()),
        }
    }
}

pub type Instance = Stored<crate::api::InstanceDeploymentSpec, crate::api::InstanceDeploymentStatus>;
pub type Mirror = Stored<crate::api::InstanceMirrorSpec, crate::api::InstanceMirrorStatus>;
pub type Summary = Stored<serde::de::IgnoredAny, crate::api::InstanceSummaryStatus>;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::DeletionPolicy;

    #[test]
    fn an_unreadable_spec_keeps_its_metadata_and_its_sound_fields() {
        let json =
            r#"{"metadata":{"name":"a"},"spec":{"parties":7,"deletionPolicy":"Orphan"},"status":{"replicas":2}}"#;
        let instance = Instance::read(json);
        assert_eq!((instance.meta.name.as_str(), instance.status.unwrap().replicas), ("a", 2));
        assert_eq!(instance.spec.unwrap_err().field("deletionPolicy"), Some(DeletionPolicy::Orphan));
    }
}
