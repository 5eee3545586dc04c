//! `InstanceMirror`: one cluster's share of an instance.

use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    DeletionPolicy, Endpoint, InstanceMirrorStatus, Json, MirrorInit, Phase, VolumeClaimPolicy, manifest, names,
    schema::is_default,
};

/// The only `spec.protocol` that this release speaks.
pub const PROTOCOL: i32 = 1;

/// The objects that one cluster should run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fedsync.io",
    version = "v1alpha1",
    kind = "InstanceMirror",
    namespaced,
    shortname = "imir",
    category = "fedsync",
    status = "InstanceMirrorStatus",
    derive = "PartialEq",
    derive = "Default",
    doc = "One cluster's share of an instance: in an outbox on the initiator, and in an inbox on the member.",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#,
    printcolumn = r#"{"name":"Revision","type":"integer","jsonPath":".spec.revision"}"#,
    printcolumn = r#"{"name":"Removal","type":"string","jsonPath":".spec.removal"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Digest","type":"string","priority":1,"jsonPath":".spec.digest"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct InstanceMirrorSpec {
    /// The version of this format. A member that does not know it changes nothing.
    pub protocol: i32,
    /// The instance that this is a share of.
    pub source: Source,
    /// A hash of all that decides what the member does: source, roles, objects, init, removal and the three
    /// policies.
    #[schemars(length(max = 64))]
    pub digest: String,
    /// Grows with each change of the digest, so that a report on A is not taken for one on A after B.
    #[serde(default)]
    pub serial: i64,
    /// The instance's revision, for people.
    #[serde(default)]
    pub revision: i64,
    /// Makes this a tombstone: the member deletes the objects, or orphans them, and confirms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<DeletionPolicy>,
    /// The roles that this cluster plays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub roles: Vec<String>,
    /// What to apply. A tombstone keeps only the objects' names.
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "manifest::serialize_all")]
    pub objects: Vec<MirrorObject>,
    /// What to post to the pods of the template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init: Option<MirrorInit>,
    /// The instance's adopt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// The instance's replaceImmutable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace_immutable: bool,
    /// The instance's volumeClaimPolicy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_claim_policy: VolumeClaimPolicy,
    /// The instance is missing, though nobody was seen to delete it. What runs is kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stranded: bool,
    /// The instance's parties, under shareStatus.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<Peer>,
    /// In an inbox only: every object that the member may have created for this instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Inventory>,
}

impl InstanceMirrorSpec {
    /// The most objects in one mirror.
    pub const MAX_OBJECTS: usize = 1000;
    /// The most bytes of JSON in one mirror's manifests: 1 MiB, and room for what fedsync adds.
    pub const MAX_BYTES: usize = 1152 * 1024;

    /// What `digest` must be. A member refuses a mirror that says otherwise.
    pub fn computed_digest(&self) -> String {
        let objects: Vec<_> =
            self.objects.iter().map(|o| (o.manifest.text(), &o.role, o.purpose, &o.secret, &o.hook)).collect();
        let policies = (self.adopt, self.replace_immutable, self.volume_claim_policy);
        let covered = (&self.source, &self.roles, objects, self.removal, policies);
        let mut json = serde_json::to_vec(&covered).unwrap_or_default();
        json.extend(self.init.iter().flat_map(|init| serde_json::to_vec(init).unwrap_or_default()));
        names::hash(&json, 32)
    }

    /// The names of the companion Secrets that it refers to.
    pub fn companions(&self) -> impl Iterator<Item = &str> {
        let token = self.init.as_ref().and_then(|init| init.secret.as_deref());
        self.objects.iter().filter_map(|object| object.secret.as_deref()).chain(token)
    }

    /// Whether it wants the propagated object `id`, which other instances may want too.
    pub fn holds(&self, id: &ObjectId) -> bool {
        let mut shared = self.objects.iter().filter(|object| object.purpose == Some(Purpose::Propagated));
        self.removal.is_none() && shared.any(|object| ObjectId::of(&object.manifest.value()) == *id)
    }

    /// The tombstone that follows this spec.
    pub fn tombstone(&self, removal: DeletionPolicy) -> Self {
        let named = self.objects.iter().map(|object| {
            let ObjectId { api_version, kind, name } = ObjectId::of(&object.manifest.value());
            MirrorObject::new(serde_json::json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
        });
        Self {
            protocol: PROTOCOL,
            source: self.source.clone(),
            serial: self.serial.saturating_add(1),
            revision: self.revision,
            removal: Some(removal),
            roles: self.roles.clone(),
            objects: named.collect(),
            volume_claim_policy: self.volume_claim_policy,
            ..Self::default()
        }
        .sealed()
    }

    /// This spec with its digest set.
    pub fn sealed(mut self) -> Self {
        self.digest = self.computed_digest();
        self
    }
}

/// The identity of an instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// The initiator's own name.
    pub initiator: String,
    /// The instance's namespace.
    pub namespace: String,
    /// The instance's name.
    pub name: String,
}

/// A manifest, and how to treat it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MirrorObject {
    /// The object, with no namespace: as JSON text or, in a mirror that is too large for that, as it is.
    #[serde(with = "manifest")]
    #[schemars(schema_with = "manifest::schema")]
    pub manifest: Json,
    /// The role that it belongs to. Without one, it counts for every role on the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Workload is made from the template, Parties is filled in with spec.peers, and Propagated may be held by
    /// several instances.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
    /// For a Secret: the companion Secret, beside this mirror, that holds its data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// Makes it a hook of a chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<Hook>,
}

impl MirrorObject {
    /// A plain object for the whole cluster.
    pub fn new(manifest: impl Into<Json>) -> Self {
        Self { manifest: manifest.into(), role: None, purpose: None, secret: None, hook: None }
    }
}

/// What sets an object apart from a user's own manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Purpose {
    /// The Deployment or Pod made from the template.
    Workload,
    /// The ConfigMap that the member fills with `parties.json`.
    Parties,
    /// A propagated ConfigMap or Secret.
    Propagated,
}

/// When a chart's hook runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hook {
    /// The moments at which it runs.
    pub events: Vec<HookEvent>,
    /// Lower weights run first.
    #[serde(default)]
    pub weight: i32,
    /// Identifies the rendering of the chart. Hooks run once for each.
    pub release: String,
}

/// A moment in the life of a chart on one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookEvent {
    /// Before the first rendering is applied.
    PreInstall,
    /// After the first rendering is applied.
    PostInstall,
    /// Before a later one is applied.
    PreUpgrade,
    /// After a later one is applied.
    PostUpgrade,
}

/// A party, as the others see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    /// Its cluster.
    pub cluster: String,
    /// Its role.
    pub role: String,
    /// How it is doing.
    pub phase: Phase,
    /// The replicas that it wants.
    #[serde(default)]
    pub replicas: i32,
    /// The replicas that are available.
    #[serde(default)]
    pub available_replicas: i32,
    /// How to reach it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<Endpoint>,
}

/// A member's record of an instance's objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inventory {
    /// The member's namespace that holds them.
    pub namespace: String,
    /// Each object is listed before it is created, and until it is gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<InventoryEntry>,
    /// The rendering of the chart whose hooks ran last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// One hash for each pod whose present containers have taken the present init request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub initialized: Vec<String>,
}

/// One object in an inventory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InventoryEntry {
    /// Which object.
    #[serde(flatten)]
    pub id: ObjectId,
    /// For Jobs, hooks and shared objects: the hash of the manifest that this instance last applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// How that manifest's run ended, so that it does not run again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// How a Job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    /// It succeeded.
    Complete,
    /// It failed.
    Failed,
}

/// A rendering of a chart on one member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// The hooks' release.
    pub id: String,
    /// It follows an earlier one, so upgrade hooks run and install hooks do not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade: bool,
    /// The install has got past all of its hooks, or this is an upgrade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub installed: bool,
}

/// An object within an instance's namespace, or a cluster-wide one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
}

impl ObjectId {
    /// The identity of a manifest. A missing part is empty.
    pub fn of(manifest: &Value) -> Self {
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Self { api_version: text("/apiVersion"), kind: text("/kind"), name: text("/metadata/name") }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Group and kind, for matching.
    pub fn group_kind(&self) -> (&str, &str) {
        (self.group(), &self.kind)
    }

    /// Whether both name one stored object, whatever the version that it is read through.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name == other.name && self.group_kind() == other.group_kind()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
