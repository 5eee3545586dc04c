//! The kinds of `fedsync.io/v1alpha1`, and the names and labels that go with them.

mod claim;
mod crds;
mod init;
mod initiator_cluster;
mod instance;
mod json;
pub mod labels;
mod manifest;
mod member_cluster;
mod mirror;
pub mod names;
mod party;
mod phase;
mod policy;
mod pool;
mod report;
mod schema;
mod summary;
mod workload;

pub use claim::{
    ClaimFailure, ClaimPhase, ClaimSource, ClaimTimings, InstanceClaim, InstanceClaimSpec, InstanceClaimStatus,
};
pub use crds::crds;
pub use init::{Init, InitEndpoint, InitRequest, MirrorInit, Mount, TokenSecret};
pub use initiator_cluster::{InitiatorCluster, InitiatorClusterSpec, InitiatorClusterStatus};
pub use instance::{
    DeletionPolicy, InstanceDeployment, InstanceDeploymentSpec, InstanceDeploymentStatus, OnUnreachable, ReplicaMode,
    Restarts, Rollout, VolumeClaimPolicy,
};
pub use json::Json;
pub use member_cluster::{MemberCluster, MemberClusterSpec, MemberClusterStatus};
pub use mirror::{
    Hook, HookEvent, InstanceMirror, InstanceMirrorSpec, Inventory, InventoryEntry, MirrorObject, ObjectId, Outcome,
    PROTOCOL, Peer, Purpose, Release, Source,
};
pub use party::{Party, Patch, PatchTarget};
pub use phase::{ConditionType, Phase, Reason};
pub use policy::{Approval, ClusterResources, PodSecurity, Policy, Quota, Share};
pub use pool::{InstancePool, InstancePoolSpec, InstancePoolStatus, PoolCluster};
pub use report::{ActivePod, Cause, Endpoint, InstanceMirrorStatus, PartyReport};
pub use schema::Quantity;
pub use summary::{InstanceSummary, InstanceSummaryStatus, PartyRow};
pub use workload::{
    Artifact, Autoscaling, Chart, ConfigReload, Propagated, PropagatedKind, VolumeClaim, Workload, WorkloadKind,
};
