//! How one of an instance's objects is named and matched.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::PatchTarget;

/// One of an instance's objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its namespace, if that is not the instance's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl ObjectId {
    /// The identity of a manifest. A missing part is empty.
    pub fn of(manifest: &Value) -> Self {
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let namespace = Some(text("/metadata/namespace")).filter(|namespace| !namespace.is_empty());
        Self { api_version: text("/apiVersion"), kind: text("/kind"), name: text("/metadata/name"), namespace }
    }

    /// With its namespace spelt out. `own` is the instance's.
    pub(crate) fn absolute(&self, own: &str) -> Self {
        Self { namespace: Some(self.namespace.as_deref().unwrap_or(own).to_owned()), ..self.clone() }
    }

    /// As an instance in the namespace `own` names it.
    pub(crate) fn relative_to(self, own: &str) -> Self {
        Self { namespace: self.namespace.filter(|namespace| namespace != own), ..self }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Group and kind, for matching.
    pub fn group_kind(&self) -> (&str, &str) {
        (self.group(), &self.kind)
    }

    /// Whether it is an InstanceDeployment, which makes its member a regional initiator.
    pub(crate) fn is_instance(&self) -> bool {
        self.group_kind() == ("fedsync.io", "InstanceDeployment")
    }

    /// Whether both name one stored object, whatever the version that it is read through.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name == other.name && self.namespace == other.namespace && self.group_kind() == other.group_kind()
    }
}

impl PatchTarget {
    /// Whether `id` is one of the objects that it names.
    pub(crate) fn matches(&self, id: &ObjectId) -> bool {
        self.kind == id.kind && self.name.as_ref().is_none_or(|name| *name == id.name)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in namespace {namespace}")?;
        }
        Ok(())
    }
}
