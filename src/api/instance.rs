//! `InstanceDeployment`: an application and its parties.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CountOrShare, Dependency, Init, Interval, Leaves, Party, Phase, Propagated, PropagatedKind, Schedule, Stage,
    StageStatus, UpstreamStatus, Workload,
    schema::{is_default, rule},
};

/// What runs, on which clusters, and how it is changed and removed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fedsync.io",
    version = "v1alpha1",
    kind = "InstanceDeployment",
    namespaced,
    shortname = "idep",
    category = "fedsync",
    status = "InstanceDeploymentStatus",
    derive = "PartialEq",
    derive = "Default",
    doc = "An application that fedsync runs across member clusters.",
    validation = kube::core::Rule::new(
        "!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, has(d.__namespace__) || d.name != self.metadata.name)"
    )
    .message("spec.dependsOn names the instance itself"),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Available","type":"integer","jsonPath":".status.availableParties"}"#,
    printcolumn = r#"{"name":"Parties","type":"integer","jsonPath":".status.totalParties"}"#,
    printcolumn = r#"{"name":"Revision","type":"integer","jsonPath":".status.revision"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Leaves","type":"string","priority":1,"jsonPath":".status.leafTally"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub struct InstanceDeploymentSpec {
    /// What runs.
    #[serde(flatten)]
    pub workload: Workload,
    /// The template's replicas: per party, or in all under Divided. Unset, a workload starts with one and keeps
    /// whatever count it is given on the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2147483647))]
    pub replicas: Option<i32>,
    /// PerParty (the default) gives each party `replicas`. Divided shares them out by weight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica_mode: ReplicaMode,
    /// Where it runs. The first entry that matches a (cluster, role) wins.
    // With no duplicate, the keys' first positions are 0 to n-1 and have that sum. Comparing each pair in CEL would
    // cost an API server seconds for 256 entries, at every write.
    #[schemars(length(min = 1, max = 256), extend("x-kubernetes-validations" = [rule(
        "",
        "[self.map(p, has(p.cluster), p.cluster + '/' + (has(p.role) ? p.role : 'main'))].all(keys, \
         keys.map(k, keys.indexOf(k)).sum() * 2 == size(keys) * (size(keys) - 1))",
        "duplicate party: each (cluster, role) may be named once",
    )]))]
    pub parties: Vec<Party>,
    /// Changes a few clusters at a time. Without it, all change at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// Gives the divided replicas and the picks of a party that is silent or fails to other clusters, until it is well
    /// again. A silent member keeps running its copy, so two may run at once. Without it, nothing moves by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
    /// The instances that this one needs on each of its clusters. A change waits there until they are Available, picks
    /// and stand-ins go only where they are placed, and they are removed from a cluster only after this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub depends_on: Vec<Dependency>,
    /// How many parties may be Unknown while the others decide the instance's phase and Ready: a count, or a share of
    /// the parties such as 5%, rounded down. The default is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unknown: Option<CountOrShare>,
    /// How long a bulk removal waits: an edit after which no cluster matches, a change that drops more than half of
    /// three or more clusters, or a relabelling that takes more than ten instances from one cluster. The default is
    /// 10m, and 0s is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bulk_removal_delay: Option<Interval>,
    /// Holds back changes. Status still flows, and deleting the instance still works.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// Members also receive the other parties' phases, counts and endpoints, and pods find them in
    /// /etc/fedsync/parties/parties.json.
    #[serde(default, skip_serializing_if = "is_default")]
    pub share_status: bool,
    /// Takes over objects that already exist, where the member's policy allows it too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// Deletes and re-creates an object whose change cannot be made in place. Claims are never replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace_immutable: bool,
    /// What deleting the instance, or dropping a cluster, does: Delete (the default) removes the objects, and
    /// Orphan leaves them running, no longer managed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// Whether PersistentVolumeClaims that are no longer wanted stay (Retain, the default) or go (Delete).
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_claim_policy: VolumeClaimPolicy,
    /// How many earlier revisions to keep. The default is 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub revision_history_limit: Option<i32>,
    /// Written by `fedsync restart`. A changed value rolls the pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: Restarts,
    /// Written by a claim. The member posts it to each pod of the template once that is ready, and again after a
    /// container restarts. Until then the party is not Available.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init: Option<Init>,
}

impl InstanceDeploymentSpec {
    pub(crate) const DEFAULT_HISTORY_LIMIT: i32 = 10;

    /// The ConfigMaps and Secrets that it takes something from, and does not propagate as they are.
    pub(crate) fn objects_read(&self) -> impl Iterator<Item = Propagated> {
        let of_values = self.workload.chart.iter().flat_map(|chart| &chart.values_from).map(|from| from.object());
        self.token_source().into_iter().chain(of_values)
    }

    pub(crate) fn stages(&self) -> &[Stage] {
        self.rollout.as_ref().map_or(&[], |rollout| &rollout.stages)
    }

    /// The Secret that holds the token of `init`.
    pub fn token_source(&self) -> Option<Propagated> {
        let name = self.init.as_ref()?.token_secret.as_ref()?.name.clone();
        Some(Propagated { kind: PropagatedKind::Secret, name })
    }
}

fn rules() -> Vec<Value> {
    let divided = "has(self.replicaMode) && self.replicaMode == 'Divided'";
    let pod = "has(self.workloadKind) && self.workloadKind == 'Pod'";
    let own = [
        rule(
            ".replicaMode",
            &format!(
                "!({divided}) || (has(self.replicas) && has(self.template) && !has(self.autoscaling) && !({pod}))"
            ),
            "Divided needs replicas and a template for a Deployment, and excludes autoscaling",
        ),
        rule(
            ".parties",
            &format!("({divided}) || self.parties.all(p, !has(p.weight))"),
            "weight needs replicaMode Divided",
        ),
        rule(
            ".parties",
            &format!("({divided}) || self.parties.all(p, !has(p.tier))"),
            "tier needs replicaMode Divided",
        ),
        rule(
            ".failover",
            &format!("!has(self.failover) || ({divided}) || self.parties.exists(p, has(p.pick))"),
            "nothing could move: failover needs replicaMode Divided, or a party with pick",
        ),
        rule(
            ".replicas",
            &format!(
                "!({pod}) || ((!has(self.replicas) || self.replicas <= 1) && \
                 self.parties.all(p, !has(p.replicas) || p.replicas <= 1))"
            ),
            "workloadKind Pod runs 0 or 1 replicas",
        ),
        rule(
            ".parties",
            "has(self.template) || self.parties.all(p, !has(p.templatePatch) && !has(p.config) && !has(p.replicas))",
            "a party's templatePatch, config and replicas need a template",
        ),
        rule(".parties", "has(self.chart) || self.parties.all(p, !has(p.values))", "a party's values need a chart"),
    ];
    Workload::rules(&["replicas", "init", "config"]).into_iter().chain(own).collect()
}

/// How `replicas` is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReplicaMode {
    /// Each party gets that many.
    #[default]
    PerParty,
    /// It is the total, shared out by weight.
    Divided,
}

/// What removal does to the objects on a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// They are deleted.
    #[default]
    Delete,
    /// They run on, no longer managed.
    Orphan,
}

/// What happens to a PersistentVolumeClaim that is no longer wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumeClaimPolicy {
    /// It stays, and the same instance can take it back.
    #[default]
    Retain,
    /// It is deleted.
    Delete,
}

/// When stand-ins come and go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule(".after", "!has(self.after) || self.after.matches('[1-9]')", "must be more than zero"),
]))]
pub struct Failover {
    /// How long a party must be silent, failing or out of room before it gets stand-ins. The default is 2m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Interval>,
    /// How long it must be well again before they go. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub return_after: Option<Interval>,
    /// Lets an instance with volume claims fail over and be drained. It starts on the other cluster without its data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub with_volume_claims: bool,
}

/// A staged rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// How many clusters may be changing at a time, in party order. With stages, it is the limit of each stage that
    /// sets none. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_concurrent: Option<i32>,
    /// How long a cluster must have been Available on the new revision before the next starts. The default is 0.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: i32,
    /// Skip (the default) goes on past an unreachable member, which catches up when it returns. Wait stops for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_unreachable: OnUnreachable,
    /// When a changed cluster fails, returns all of them to the last revision whose rollout ended. The
    /// spec is not edited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto_rollback: bool,
    /// Takes a change through these in order. A cluster is in the first that selects it, and the rest form a last one.
    /// Whoever may edit this list can remove a gate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = [rule(
        "",
        "self.all(one, self.exists_one(other, other.name == one.name))",
        "duplicate stage: each name may be used once",
    )]))]
    pub stages: Vec<Stage>,
}

/// What a staged rollout does at an unreachable member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnUnreachable {
    /// It goes on.
    #[default]
    Skip,
    /// It waits.
    Wait,
}

/// When pods were last asked to restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restarts {
    /// On every cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub all: Option<String>,
    /// On one cluster, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, String>,
}

/// The instance as a whole. The InstanceSummary of the same name has a row per party.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceDeploymentStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The number of the spec's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// The phase of the worst party.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Available replicas, counted as spec.replicas is: the fewest on a party that follows it, or under Divided
    /// the total.
    #[serde(default)]
    pub replicas: i32,
    /// The selector of the scale subresource, which an autoscaler needs even for an external metric.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// How many parties are Available.
    #[serde(default)]
    pub available_parties: i32,
    /// How many parties there are.
    #[serde(default)]
    pub total_parties: i32,
    /// The clusters that run it in the end. It is set if the parties are regional initiators, or if another initiator
    /// has sent the instance here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaves: Option<Box<Leaves>>,
    /// The leaves of all regions, for people: `997/1000, 1 failing, 2 unknown`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub leaf_tally: String,
    /// If another initiator has sent the instance here: what else that one must know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<Box<UpstreamStatus>>,
    /// The last revision that was Available on every reachable cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_available_revision: Option<i64>,
    /// The revision that autoRollback took back. It is not tried again until what runs is edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolled_back_revision: Option<i64>,
    /// How far the present change has got in each of rollout.stages, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// Where it runs, as decided for this generation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// Ready, Reconciling and Stalled, as kstatus reads them, and RolledBack, HooksSkipped, ReplicasIgnored,
    /// TooFewClusters, FailedOver and FailoverHeld while they hold. Each stage has `Stage-<name>`, which is true while
    /// the present change has completed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
