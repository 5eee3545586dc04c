//! `InstanceSummary`: how every party of an instance is doing.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Leaves, PartyReport, Phase, Reason, StageStatus, schema::is_default};

/// A summary has no spec.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fedsync.io",
    version = "v1alpha1",
    kind = "InstanceSummary",
    plural = "instancesummaries",
    namespaced,
    no_spec,
    shortname = "isum",
    category = "fedsync",
    status = "InstanceSummaryStatus",
    derive = "PartialEq",
    derive = "Default",
    doc = "How every party of the InstanceDeployment of the same name is doing. Written by fedsync.",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Available","type":"integer","jsonPath":".status.availableParties"}"#,
    printcolumn = r#"{"name":"Parties","type":"integer","jsonPath":".status.totalParties"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","priority":1,"jsonPath":".status.reason"}"#,
    printcolumn = r#"{"name":"Revision","type":"integer","priority":1,"jsonPath":".status.revision"}"#,
    printcolumn = r#"{"name":"Versions","type":"string","priority":1,"jsonPath":".status.versions"}"#,
    printcolumn = r#"{"name":"Stage","type":"string","priority":1,"jsonPath":".status.stages[?(@.state!=\"Complete\")].name"}"#,
    printcolumn = r#"{"name":"Leaves","type":"string","priority":1,"jsonPath":".status.leafTally"}"#
)]
pub struct InstanceSummarySpec {}

/// How the parties are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceSummaryStatus {
    /// The generation of the InstanceDeployment that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// The revision that the parties should run: the spec's or, after an automatic rollback, the earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// The phase of the worst party.
    #[serde(default)]
    pub phase: Phase,
    /// What is wrong, or awaited, in one word. It is absent when all is well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// What is wrong, or awaited, in one line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// How many parties are Available.
    #[serde(default)]
    pub available_parties: i32,
    /// How many parties there are. Those being removed do not count.
    #[serde(default)]
    pub total_parties: i32,
    /// If the parties are regional initiators: the sum of their leaves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaves: Option<Box<Leaves>>,
    /// The leaves of all regions, for people: `997/1000, 1 failing, 2 unknown`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub leaf_tally: String,
    /// The charts or images that the parties run, for people: `web:2`, or with counts `web:1 (998), web:2 (2)`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub versions: String,
    /// How far the present change has got in each of the instance's rollout.stages, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// One row per party: the worst first, and otherwise in party order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parties: Vec<PartyRow>,
    /// How many of the best parties have no row, to keep the summary under 256 KiB.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted_parties: i32,
    /// How many of those are in each phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted_by_phase: Vec<PhaseCount>,
}

/// A number of parties that are in one phase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PhaseCount {
    /// Their phase.
    pub phase: Phase,
    /// How many they are.
    pub parties: i32,
}

/// One role on one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartyRow {
    /// The member.
    pub cluster: String,
    /// The revision that the member last applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// Its cluster's stage, if the instance has rollout.stages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Its state.
    #[serde(flatten)]
    pub report: PartyReport,
}
