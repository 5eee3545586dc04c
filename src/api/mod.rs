//! The kinds of `fedsync.io/v1alpha1`, and the names and labels that go with them.

mod chart;
mod claim;
mod cluster_override;
mod count_or_share;
mod crds;
mod dependency;
mod hook_run;
mod init;
mod initiator_cluster;
mod inspection;
mod instance;
mod interval;
mod inventory;
mod json;
pub mod labels;
mod manifest;
mod member_cluster;
mod mirror;
mod mirror_object;
pub mod names;
mod object_id;
mod party;
mod phase;
mod piece;
mod policy;
mod pool;
mod promotion;
mod propagated;
mod protocol;
mod region;
mod report;
mod rules;
mod schedule;
mod schema;
mod stage;
mod summary;
mod window;
mod workload;
mod workload_chart;

pub use chart::{ChartPatch, ChartSupport, MirrorChart, RenderRule};
pub use claim::{
    ClaimFailure, ClaimPhase, ClaimSource, ClaimTimings, InstanceClaim, InstanceClaimSpec, InstanceClaimStatus,
};
pub use cluster_override::ClusterOverride;
pub use count_or_share::CountOrShare;
pub use crds::crds;
pub use dependency::Dependency;
pub use hook_run::{HookAction, HookRun, HookStage};
pub use init::{Init, InitEndpoint, InitRequest, MirrorInit, Mount, TokenSecret};
pub use initiator_cluster::{InitiatorCluster, InitiatorClusterSpec, InitiatorClusterStatus};
pub(crate) use inspection::{
    InstanceInspection, InstanceInspectionSpec, InstanceInspectionStatus, LogQuery, Query, Question, Selection,
};
pub use instance::{
    DeletionPolicy, Failover, InstanceDeployment, InstanceDeploymentSpec, InstanceDeploymentStatus, OnUnreachable,
    ReplicaMode, Restarts, Rollout, VolumeClaimPolicy,
};
pub use interval::Interval;
pub use inventory::{Inventory, InventoryEntry, Outcome, Release, UnfinishedChange};
pub use json::Json;
pub use member_cluster::{
    HeartbeatTimes, MemberCluster, MemberClusterSpec, MemberClusterStatus, Scheduling, StaleReports,
};
pub use mirror::{InstanceMirror, InstanceMirrorSpec, Peer, Source};
pub use mirror_object::{Hook, HookEvent, MirrorObject, Purpose};
pub use object_id::ObjectId;
pub use party::{Party, Patch, PatchTarget};
pub use phase::{ConditionType, Phase, Reason};
pub use piece::{Content, ContentPiece, ContentPieceSpec, MAX_SHARE_BYTES, MAX_SHARE_OBJECTS, Piece};
pub use policy::{Approval, ClusterResources, Inspect, PodSecurity, Policy, PolicyOverride, Quota, Share};
pub use pool::{InstancePool, InstancePoolSpec, InstancePoolStatus, PoolCluster};
pub use promotion::{InstancePromotion, InstancePromotionSpec, Promotion};
pub use propagated::{Propagated, PropagatedKind};
pub(crate) use protocol::{Build, Envelope};
pub use protocol::{Capability, PROTOCOL, PROTOCOL_2};
pub use region::{LeafCause, Leaves, ObservedInput, UpstreamStatus};
pub use report::{ActivePod, Cause, Endpoint, InstanceMirrorStatus, PartyReport};
pub use rules::{HealthRule, IgnoreRule};
pub use schedule::{AwaitedPromotion, PartyFailover, Schedule, ScheduleGroup, StandIn};
pub use schema::Quantity;
pub use stage::{Stage, StagePass, StageRecord, StageState, StageStatus};
pub use summary::{InstanceSummary, InstanceSummaryStatus, PartyRow, PhaseCount};
pub use window::Window;
pub use workload::{Artifact, Autoscaling, ConfigReload, VolumeClaim, Workload, WorkloadKind};
pub use workload_chart::{Chart, RenderOn, ValuesFrom};
