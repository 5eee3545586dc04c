//! `InstanceMirror`: one cluster's share of an instance.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Capability, Content, DeletionPolicy, Dependency, Endpoint, HealthRule, IgnoreRule, InstanceMirrorStatus, Inventory,
    MirrorChart, MirrorInit, MirrorObject, ObjectId, PROTOCOL, Phase, Piece, Purpose, VolumeClaimPolicy, manifest,
    names, protocol, schema::is_default,
};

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
    /// The version of this format: 1 or 2. A member that does not know it changes nothing.
    pub protocol: i32,
    /// What the member must be able to do. One that lacks any of these changes nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub capabilities: Vec<Capability>,
    /// The instance that this is a share of.
    pub source: Source,
    /// A hash of all that decides what the member does: every field but serial, revision, instanceUid, stage, stranded,
    /// peers, propagatedAt, pieceNames and inventory.
    #[schemars(length(max = 64))]
    pub digest: String,
    /// Grows with each change of the digest, so that a report on A is not taken for one on A after B.
    #[serde(default)]
    pub serial: i64,
    /// The instance's revision, for people.
    #[serde(default)]
    pub revision: i64,
    /// The UID of the instance whose revision that is. One that is created again counts its revisions from one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub instance_uid: Option<String>,
    /// The stage that the cluster was in when it got that revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    pub stage: Option<String>,
    /// Makes this a tombstone: the member deletes the objects, or orphans them, and confirms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<DeletionPolicy>,
    /// In a tombstone only: the instance's dependsOn. The initiator removes those from the cluster only after this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub depends_on: Vec<Dependency>,
    /// The roles that this cluster plays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub roles: Vec<String>,
    /// The member's namespace for the objects that name none, if that is not the one that goes with the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub target_namespace: Option<String>,
    /// What to apply. A tombstone keeps only the objects' names.
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "manifest::serialize_all")]
    pub objects: Vec<MirrorObject>,
    /// In a large share: the pieces that hold its objects, but for those with a purpose or a companion Secret.
    #[serde(default, skip_serializing_if = "Content::is_empty")]
    pub packed: Content,
    /// The ContentPieces, in the instance's namespace on the initiator, that hold the pieces which this refers to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub piece_names: Vec<String>,
    /// A chart that the member renders. It needs the capability Charts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<MirrorChart>,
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
    /// The instance's ignore.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub ignore: Vec<IgnoreRule>,
    /// The instance's health.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub health: Vec<HealthRule>,
    /// When the propagated objects were read. Where instances share one, the latest content wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub propagated_at: Option<MicroTime>,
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
    /// The most objects in the mirror itself. A share in pieces may have more.
    pub const MAX_OBJECTS: usize = 1000;
    /// The most bytes of JSON in the manifests in the mirror itself: 1 MiB, and room for what fedsync adds.
    pub const MAX_BYTES: usize = 1152 * 1024;

    /// Whether these objects fit in the mirror itself.
    pub(crate) fn has_room_for<'a>(objects: impl IntoIterator<Item = &'a MirrorObject>) -> bool {
        let sizes: Vec<_> = objects.into_iter().map(|object| object.manifest.text().len()).collect();
        sizes.len() <= Self::MAX_OBJECTS && sizes.iter().sum::<usize>() <= Self::MAX_BYTES
    }

    /// All the content that it has in pieces.
    pub(crate) fn contents(&self) -> impl Iterator<Item = &Content> {
        std::iter::once(&self.packed).chain(self.chart.as_ref().map(|chart| &chart.archive))
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.contents().flat_map(|content| &content.0)
    }

    /// A member works with a spec that has all of its objects. This is the spec without those that are in pieces.
    pub(crate) fn as_stored(&self) -> Cow<'_, Self> {
        if self.packed.is_empty() {
            return Cow::Borrowed(self);
        }
        let mut stored = self.clone();
        stored.objects.retain(MirrorObject::stays_inline);
        Cow::Owned(stored)
    }

    /// What `digest` must be. A member refuses a mirror that says otherwise.
    pub fn computed_digest(&self) -> String {
        if self.protocol == protocol::PROTOCOL_2 {
            return protocol::stored_digest(serde_json::to_value(self.as_stored()).unwrap_or_default());
        }
        self.protocol_1_digest()
    }

    /// This depends on how the types are serialised, so no field that it covers may ever change its form.
    fn protocol_1_digest(&self) -> String {
        let objects: Vec<_> =
            self.objects.iter().map(|o| (o.manifest.text(), &o.role, o.purpose, &o.secret, &o.hook)).collect();
        let policies = (self.adopt, self.replace_immutable, self.volume_claim_policy);
        let covered = (&self.source, &self.roles, objects, self.removal, policies);
        let mut json = serde_json::to_vec(&covered).unwrap_or_default();
        json.extend(self.init.iter().flat_map(|init| serde_json::to_vec(init).unwrap_or_default()));
        json.extend(self.target_namespace.iter().flat_map(|namespace| namespace.bytes()));
        names::hash(&json, 32)
    }

    /// The names of the companion Secrets that it refers to.
    pub fn companions(&self) -> impl Iterator<Item = &str> {
        let token = self.init.as_ref().and_then(|init| init.secret.as_deref());
        let values = self.chart.as_ref().and_then(|chart| chart.secret_values.as_deref());
        self.objects.iter().filter_map(|object| object.secret.as_deref()).chain(token).chain(values)
    }

    /// Whether it wants the propagated object `id`, which other instances may want too.
    pub fn holds(&self, id: &ObjectId) -> bool {
        let mut shared = self.objects.iter().filter(|object| object.purpose == Some(Purpose::Propagated));
        self.removal.is_none() && shared.any(|object| ObjectId::of(&object.manifest.value()) == *id)
    }

    /// The tombstone that follows this spec. It is of protocol 1, so that any member can remove what it runs.
    pub fn tombstone(&self, removal: DeletionPolicy) -> Self {
        let named = self.objects.iter().map(|object| {
            let ObjectId { api_version, kind, name, namespace } = ObjectId::of(&object.manifest.value());
            let mut manifest = serde_json::json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
            if let Some(namespace) = namespace.or_else(|| self.target_namespace.clone()) {
                manifest["metadata"]["namespace"] = namespace.into();
            }
            MirrorObject::new(manifest)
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

    /// This spec under `protocol`, with that protocol's digest. One that needs a capability is always of protocol 2, so
    /// that a member of the first release refuses it, and does not obey only a part of it.
    pub(crate) fn under_protocol(self, protocol: i32) -> Self {
        let protocol = if self.capabilities.is_empty() { protocol } else { protocol::PROTOCOL_2 };
        Self { protocol, ..self }.sealed()
    }
}

impl InstanceMirrorStatus {
    /// Whether this report is about `spec`, and not about an earlier version.
    pub fn is_about(&self, spec: &InstanceMirrorSpec) -> bool {
        self.digest == spec.digest && self.serial == spec.serial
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
