//! What a member says about a mirror. The schema bounds all of it, since the member may be a stranger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Leaves, Phase, Reason, schema::is_default};

/// The member's report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceMirrorStatus {
    /// The spec.digest that this report is about.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub digest: String,
    /// The spec.serial that this report is about.
    #[serde(default)]
    pub serial: i64,
    /// The revision that the member last applied. It is an earlier one while this version is refused or waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub revision: Option<i64>,
    /// The phase of the worst party.
    #[serde(default)]
    pub phase: Phase,
    /// Why. Removed confirms a tombstone. In an inbox, Stranded flags workloads that have lost their source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The reason in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub message: String,
    /// One report per role.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub parties: Vec<PartyReport>,
    /// The member keeps objects that this version drops, until the version is available or is promoted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_removal: bool,
    /// What runs has volume claims, so it moves only under failover.withVolumeClaims.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_volume_claims: bool,
    /// The roles that have been available on this version, and whose phase no longer shows it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 63)))]
    pub rolled_out: Vec<String>,
}

impl InstanceMirrorStatus {
    /// The most roles on one cluster.
    pub const MAX_PARTIES: usize = 16;
}

/// The state of one role on one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartyReport {
    /// The role; `main` for a party with none.
    #[schemars(length(max = 63))]
    pub role: String,
    /// How it is doing.
    pub phase: Phase,
    /// Why, in one word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The reason in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub message: String,
    /// While a change is held back from the party: the phase of what it runs meanwhile, unless that is Available.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_phase: Option<Phase>,
    /// The replicas that the workload wants on the member.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2147483647))]
    pub replicas: i32,
    /// The replicas that run the workload's current template.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2147483647))]
    pub updated_replicas: i32,
    /// The replicas that are available.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2147483647))]
    pub available_replicas: i32,
    /// The replicas that no node fits, or that a quota refuses.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 2147483647))]
    pub unplaced_replicas: i32,
    /// The name and version of the chart that the member last applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub chart: Option<String>,
    /// The images of what the member last applied, the template's first. Those of a version that waits are not here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 255)))]
    pub images: Vec<String>,
    /// How many more images there are.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 2147483647))]
    pub omitted_images: i32,
    /// A ready pod of the template that is not terminating.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_pod: Option<ActivePod>,
    /// What the member assigned to the party's Services and Ingresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub endpoints: Vec<Endpoint>,
    /// What keeps it from being available, as far as the member's policy shares that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub causes: Vec<Cause>,
    /// If the member is a regional initiator: the clusters to which it sends the instances among the manifests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaves: Option<Box<Leaves>>,
}

impl PartyReport {
    /// The longest message or log excerpt, in bytes.
    pub const MAX_MESSAGE: usize = 1024;
    /// The most endpoints.
    pub const MAX_ENDPOINTS: usize = 16;
    /// The most causes.
    pub const MAX_CAUSES: usize = 5;
    pub(crate) const MAX_IMAGES: usize = 8;
    /// In bytes.
    pub(crate) const MAX_IMAGE: usize = 255;
    /// In bytes.
    pub(crate) const MAX_CHART: usize = 128;

    /// Whether nothing is known of the party. A region with one silent leaf is `Unknown` too, but tells of the others.
    pub(crate) fn is_silent(&self) -> bool {
        self.phase == Phase::Unknown && self.reason != Some(Reason::LeavesUnknown)
    }
}

/// A pod that serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ActivePod {
    /// Its name.
    #[schemars(length(max = 253))]
    pub name: String,
    /// Its address in the member's pod network.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub ip: String,
}

/// One way to reach a party.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    /// ClusterIP, Headless, NodePort, LoadBalancer, ExternalIP, ExternalName or Ingress.
    #[schemars(length(max = 32))]
    pub kind: String,
    /// The name of the Service or Ingress.
    #[schemars(length(max = 253))]
    pub name: String,
    /// An IP address or a host name. A NodePort has none: it is open on every node.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253))]
    pub address: String,
    /// The port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 65535))]
    pub port: Option<i32>,
}

/// One thing that is wrong on the member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The object, as `Kind/name`.
    #[schemars(length(max = 320))]
    pub object: String,
    /// What is wrong, in one word.
    pub reason: Reason,
    /// What is wrong, in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub message: String,
    /// The last lines of a crashed container, if the member shares Logs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub log: String,
}
