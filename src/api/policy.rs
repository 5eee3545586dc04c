//! What a member lets an initiator do.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Quantity, schema::rule};

const NAMESPACE_GLOB: &str = "^[-a-z0-9*?]+$";

/// A member's rules for one initiator. Tightening them holds back changes and deletes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    /// Globs of the source namespaces that are accepted. One that fedsync did not create for this initiator is used
    /// only if it is named exactly, or under adopt. kube-* and fedsync-* never are, judged after prefixing.
    #[schemars(inner(regex(pattern = NAMESPACE_GLOB)))]
    pub namespaces: Vec<String>,
    /// Put before each namespace's name, to keep two initiators apart. It cannot be changed.
    #[schemars(length(max = 32), regex(pattern = "^([a-z0-9][-a-z0-9]*)?$"))]
    #[schemars(extend("x-kubernetes-validations" = [rule("", "self == oldSelf", "namespacePrefix is immutable")]))]
    pub namespace_prefix: String,
    /// The ClusterRole that says what the initiator may create. It is bound in each namespace.
    #[schemars(length(min = 1, max = 253))]
    pub cluster_role: String,
    /// Which source namespaces may bring cluster-wide objects. Unset, none may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_resources: Option<ClusterResources>,
    /// The Pod Security level of the namespaces that fedsync creates: privileged, baseline or restricted.
    pub pod_security: PodSecurity,
    /// The first entry that matches is the ResourceQuota of a namespace that fedsync creates.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<Quota>,
    /// Globs of the images allowed in delivered pod templates, as they are written there. Unset, any is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<Vec<String>>,
    /// Under Manual, each digest waits for `fedsync approve`, and the last approved one keeps running.
    pub approval: Approval,
    /// Existing namespaces may be used, and existing objects taken over by an instance that asks for it.
    pub adopt: bool,
    /// The member may post a claim's init request to that claim's pod.
    pub runtime_init: bool,
    /// What goes back beyond counts: Diagnostics (pod reasons, warning events) and Logs (a crashed container's
    /// last lines).
    pub share: Vec<Share>,
    /// The most mirrors that are kept for this initiator. A further one is TooLarge.
    #[schemars(range(min = 1, max = 2147483647))]
    pub max_mirrors: i32,
    /// The most MiB of mirrors and their Secrets that are kept for this initiator. A version that needs more is
    /// TooLarge.
    #[schemars(range(min = 1, max = 2147483647))]
    pub max_mebibytes: i32,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            namespaces: Vec::new(),
            namespace_prefix: String::new(),
            cluster_role: "fedsync-workloads".to_owned(),
            cluster_resources: None,
            pod_security: PodSecurity::Baseline,
            quotas: Vec::new(),
            images: None,
            approval: Approval::Automatic,
            adopt: false,
            runtime_init: true,
            share: vec![Share::Diagnostics],
            max_mirrors: 20_000,
            max_mebibytes: 128,
        }
    }
}

/// Leave to create cluster-wide objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterResources {
    /// The ClusterRole that says which. It is bound cluster-wide.
    #[schemars(length(min = 1, max = 253))]
    pub cluster_role: String,
    /// Globs of the source namespaces that may.
    #[schemars(inner(regex(pattern = NAMESPACE_GLOB)))]
    pub namespaces: Vec<String>,
}

/// A level of the Pod Security Standards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PodSecurity {
    /// No limits.
    Privileged,
    /// No known escalation.
    Baseline,
    /// Hardened pods only.
    Restricted,
}

/// The quota of some namespaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    /// Globs of source namespaces.
    #[schemars(inner(regex(pattern = NAMESPACE_GLOB)))]
    pub namespaces: Vec<String>,
    /// The limits of each, as in a ResourceQuota: `requests.cpu`, `limits.memory`, `requests.nvidia.com/gpu`.
    pub hard: BTreeMap<String, Quantity>,
}

/// Who lets a change in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    /// The policy alone.
    Automatic,
    /// A person, for each digest.
    Manual,
}

/// A kind of detail that the initiator may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Share {
    /// Pod reasons and warning events.
    Diagnostics,
    /// A crashed container's last lines.
    Logs,
}
