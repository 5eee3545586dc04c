//! `MemberCluster`: a member, as its initiator knows it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{
    Capability, ChartSupport,
    schema::{is_default, rule},
};

/// Who may use this member. Its labels are what parties' selectors match.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fedsync.io",
    version = "v1alpha1",
    kind = "MemberCluster",
    shortname = "mcl",
    category = "fedsync",
    status = "MemberClusterStatus",
    derive = "PartialEq",
    derive = "Default",
    doc = "A cluster that instances can be placed on. Created by `fedsync invite`.",
    validation = kube::core::Rule::new("self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$')")
        .message("the name must be a DNS label of at most 50 characters"),
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.kubernetesVersion"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Scheduling","type":"string","jsonPath":".spec.scheduling"}"#,
    printcolumn = r#"{"name":"Fedsync","type":"string","priority":1,"jsonPath":".status.fedsyncVersion"}"#,
    printcolumn = r#"{"name":"Labels","type":"string","priority":1,"jsonPath":".metadata.labels"}"#,
    printcolumn = r#"{"name":"Period","type":"integer","priority":1,"jsonPath":".status.heartbeat.periodSeconds"}"#,
    printcolumn = r#"{"name":"Timeout","type":"integer","priority":1,"jsonPath":".status.heartbeat.timeoutSeconds"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct MemberClusterSpec {
    /// Globs of the namespaces whose instances may use this member. Unset, all may. Narrowing it holds back
    /// changes and deletes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_namespaces: Option<Vec<String>>,
    /// Open (the default) takes anything. Cordoned keeps what it has and gains nothing. Draining also gives up its
    /// picks and divided replicas, where another cluster can take them; a party that names it stays.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduling: Scheduling,
    /// Text by key, for `${cluster.values.KEY}` in the instances that substitute. It is sent to this member alone. It is
    /// no place for secrets: whoever may place an instance here can read it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "values")]
    pub values: BTreeMap<String, String>,
}

fn values(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 256,
        "additionalProperties": {"type": "string", "maxLength": 65536},
        "x-kubernetes-validations": [rule(
            "",
            r"self.all(key, key.matches(r'^[-\w./]{1,253}$'))",
            "a key has at most 253 letters, digits and the characters - _ . /",
        )],
    })
}

/// Whether a member takes more work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scheduling {
    /// It takes anything.
    #[default]
    Open,
    /// It keeps what it has, and gains nothing.
    Cordoned,
    /// It gains nothing, and what can move moves.
    Draining,
}

/// What the initiator knows of the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberClusterStatus {
    /// The UID of the member's kube-system namespace. No other cluster can join under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// The member's Kubernetes version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The version of the member's fedsync. The first release reports none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fedsync_version: Option<String>,
    /// What the member can do beyond protocol 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Capability>,
    /// Whose charts the member renders, and the APIs that a chart rendered here is told of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charts: Option<ChartSupport>,
    /// How often the member sends a heartbeat, and how long it may be silent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<HeartbeatTimes>,
    /// While the member is unreachable: its last heartbeat, by the initiator's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_contact: Option<Time>,
    /// The reports that the member says it cannot write. Their parties are Unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_reports: Option<StaleReports>,
    /// Ready is True while heartbeats arrive, and from one cluster only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// One member's heartbeat period and timeout, rounded up to seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeartbeatTimes {
    /// The longer of the member's own period and the offered one. The first release reports none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_seconds: Option<i64>,
    /// The period that the initiator of a large fleet has asked for. A shorter one shows once the member has accepted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offered_period_seconds: Option<i64>,
    /// After this long without a heartbeat the member is unreachable.
    pub timeout_seconds: i64,
}

/// Reports that a member's heartbeat does not vouch for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StaleReports {
    /// The names of their mirrors or, if there are more than 64, only `*`.
    #[schemars(length(max = 64))]
    pub mirrors: Vec<String>,
    /// Why one of them could not be written.
    pub message: String,
}

impl StaleReports {
    pub(crate) const MAX: usize = 64;
    /// Stands for all of the member's mirrors.
    pub(crate) const ALL: &str = "*";
}
