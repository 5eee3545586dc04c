//! `InstanceClaim`: one user's hold on one instance of a pool.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::{CustomResource, core::Duration};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Mount, Reason, TokenSecret,
    schema::{DNS_LABEL, is_default, rule},
};

/// Which pool to take from, and how to prepare the instance. Only ttl can be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fedsync.io",
    version = "v1alpha1",
    kind = "InstanceClaim",
    namespaced,
    shortname = "iclaim",
    category = "fedsync",
    status = "InstanceClaimStatus",
    derive = "PartialEq",
    derive = "Default",
    doc = "Takes one instance out of an InstancePool. Deleting the claim removes the instance.",
    printcolumn = r#"{"name":"Pool","type":"string","jsonPath":".spec.pool"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Instance","type":"string","jsonPath":".status.instance"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".status.cluster"}"#,
    printcolumn = r#"{"name":"IP","type":"string","jsonPath":".status.podIP"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Source","type":"string","priority":1,"jsonPath":".status.source"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub struct InstanceClaimSpec {
    /// The name of an InstancePool in this namespace.
    #[schemars(length(max = 50), regex(pattern = DNS_LABEL))]
    pub pool: String,
    /// Takes only an instance on this cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50), regex(pattern = DNS_LABEL))]
    pub cluster: Option<String>,
    /// Replaces the image of the template's first container. A Pod is changed in place, and a Deployment rolls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), regex(pattern = "^[!-~]+$"))]
    pub image: Option<String>,
    /// Posted to the pool's init path as `env`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Its value is posted to the pool's init path as `token`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_secret: Option<TokenSecret>,
    /// Posted to the pool's mountPath after init, one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub mounts: Vec<Mount>,
    /// With nothing to take, true (the default) creates an instance, and false waits for the pool to refill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create_on_empty: Option<bool>,
    /// With none ready, takes an instance that has been starting for this long, such as 10s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration")]
    pub speculate_after: Option<Duration>,
    /// How long the claim may take to be Bound before it is Failed. The default is 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration")]
    pub timeout: Option<Duration>,
    /// Keeps each instance whose preparation failed, until the claim is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_failed: bool,
    /// Deletes the claim, and so its instance, this long after the claim was created, such as 8h.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration")]
    pub ttl: Option<Duration>,
}

impl InstanceClaimSpec {
    /// The timeout, or a minute.
    pub fn timeout(&self) -> std::time::Duration {
        self.timeout.map_or(std::time::Duration::from_secs(60), Into::into)
    }
}

fn duration(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "maxLength": 32, "pattern": r"^([0-9]{1,9}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h))+$"})
}

fn rules() -> Vec<Value> {
    let fixed = "pool cluster image env tokenSecret mounts createOnEmpty speculateAfter timeout keepFailed";
    let unchanged = fixed.split(' ').map(|f| {
        let check = format!("has(self.{f}) ? has(oldSelf.{f}) && self.{f} == oldSelf.{f} : !has(oldSelf.{f})");
        rule(&format!(".{f}"), &check, "cannot be changed: of a claim's spec, only ttl can")
    });
    let positive = ["timeout", "ttl"].map(|f| {
        rule(&format!(".{f}"), &format!("!has(self.{f}) || duration(self.{f}) > duration('0s')"), "must be above zero")
    });
    unchanged.chain(positive).collect()
}

/// How far a claim has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClaimPhase {
    /// It has no instance yet.
    #[default]
    Pending,
    /// Its instance is starting, changing its image, or being initialised.
    Preparing,
    /// Its instance has been ready. It never gets another.
    Bound,
    /// It got none, or its instance was deleted. This is final.
    Failed,
}

impl fmt::Display for ClaimPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Where a claim's instance came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ClaimSource {
    /// It was ready in the pool.
    Warm,
    /// It was starting in the pool.
    Starting,
    /// It was created for the claim.
    Created,
}

/// What the claim got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceClaimStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Pending, Preparing, Bound or Failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<ClaimPhase>,
    /// Why it is not ready, in one word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The reason in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The name of its InstanceDeployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// The member that runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The name of its pod on the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// That pod's address in the member's pod network.
    #[serde(default, rename = "podIP", skip_serializing_if = "Option::is_none")]
    pub pod_ip: Option<String>,
    /// Warm, Starting or Created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ClaimSource>,
    /// How long it took, by the controller's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timings: Option<ClaimTimings>,
    /// How many instances failed in preparation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: i32,
    /// The last of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<ClaimFailure>,
    /// The members whose rules refused a preparation. They are not tried again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_by: Vec<String>,
    /// Ready, Reconciling and Stalled, as kstatus reads them. A Bound claim is Ready while its instance is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// How long a claim took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimTimings {
    /// When the controller first saw the claim. The timeout counts from here.
    pub started_at: MicroTime,
    /// From then until it had its instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locked_milliseconds: Option<i64>,
    /// From then until it was Bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound_milliseconds: Option<i64>,
}

/// A preparation that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimFailure {
    /// The instance.
    pub instance: String,
    /// Why, in one word.
    pub reason: Reason,
    /// The reason in words.
    pub message: String,
    /// When it failed.
    pub time: MicroTime,
}
