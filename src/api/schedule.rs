//! The stored decision on where an instance runs.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reason, StageRecord, schema::is_default};

/// Who runs what count, at which revision, and why. Written by fedsync, and rebuilt from the mirrors if it is lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// The parties. Those that differ only in their cluster form one group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<ScheduleGroup>,
    /// How many parties are left out, to keep this under 320 KiB. 5,000 parties fit, in up to 300 groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted_parties: i32,
    /// The parties that have stand-ins, or will get some if they stay as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failovers: Vec<PartyFailover>,
    /// What has been passed into each stage, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageRecord>,
    /// With stages: for each party that has labels, values, patches or a restart of its own, a hash of those that have
    /// been passed into its stage.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub party_inputs: BTreeMap<String, String>,
    /// What `fedsync promote` would pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited_promotion: Option<AwaitedPromotion>,
    /// The wait of a removal, while awaitedPromotion is that of a stage. Each takes a promotion of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub also_awaited: Option<AwaitedPromotion>,
}

impl Schedule {
    /// Every wait that a promotion can end now.
    pub fn awaited_promotions(&self) -> impl Iterator<Item = &AwaitedPromotion> {
        self.awaited_promotion.iter().chain(&self.also_awaited)
    }
}

/// One role, decided alike on several clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleGroup {
    /// The members, by name.
    #[serde(default)]
    pub clusters: Vec<String>,
    /// The role that they play.
    #[serde(default)]
    pub role: String,
    /// Why they are parties: Named, Selected, Picked, StandingIn or, for those that no entry places any more, Dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The index in spec.parties of the entry that places them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<u32>,
    /// Their stage. While a change is on its way through the stages, it can differ from what their labels say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The replicas of each. Absent where the instance sets none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The revision that they are given. Absent while they are given nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// Why they keep this revision and count, though the spec asks for a change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<Reason>,
    /// Their own share of a divided total, where it is not what they run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<i32>,
    /// The replicas that they had before a change that moves more to them. Others keep theirs until these are Available.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grown_from: Option<i32>,
    /// When a bulk removal dropped them, or another role of their clusters. bulkRemovalDelay counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped_at: Option<Time>,
}

/// One party in trouble, and the clusters that run its replicas meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartyFailover {
    /// The party's cluster.
    #[serde(default)]
    pub cluster: String,
    /// The party's role.
    #[serde(default)]
    pub role: String,
    /// MemberUnreachable, WorkloadFailed, Unschedulable or, for a stand-in that its member does not take, the member's
    /// reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// When the trouble began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// Since when the party has been well again. failover.returnAfter counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub well_since: Option<Time>,
    /// The clusters that stand in for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stand_ins: Vec<StandIn>,
}

/// A cluster that runs replicas in place of another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandIn {
    /// The member.
    #[serde(default)]
    pub cluster: String,
    /// How many replicas it runs for the other, beside its own. Absent where the instance sets none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
}

/// A wait that a person can end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AwaitedPromotion {
    /// What an InstancePromotion must name. A later change has another.
    #[serde(default)]
    pub hash: String,
    /// What a promotion would let happen.
    #[serde(default)]
    pub message: String,
    /// The stage that it would open. Absent if it would end a removal's wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
}
