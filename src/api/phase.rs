//! The words of status: phases, reasons and condition types.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a party, or a whole instance, is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// Not delivered.
    #[default]
    Pending,
    /// Applied, and the current revision is rolling out.
    Progressing,
    /// All wanted replicas are updated and available.
    Available,
    /// Rolled out, with some replicas available but not all.
    PartialAvailable,
    /// Rolled out, and now no replica is available.
    Unavailable,
    /// Needs a person.
    Failed,
    /// The member sends no heartbeat.
    Unknown,
    /// Removal is under way.
    Terminating,
}

impl Phase {
    /// Every phase, the best first.
    pub const ALL: [Self; 8] = [
        Self::Available,
        Self::PartialAvailable,
        Self::Terminating,
        Self::Pending,
        Self::Progressing,
        Self::Unknown,
        Self::Unavailable,
        Self::Failed,
    ];

    /// Higher is worse.
    pub fn severity(self) -> usize {
        Self::ALL.iter().position(|phase| *phase == self).unwrap_or_default()
    }
}

/// Why something is in its phase, or a condition in its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// No MemberCluster has this name.
    MemberNotFound,
    /// The member has not yet reported on this version.
    AwaitingMember,
    /// The member's admin must approve this version.
    AwaitingApproval,
    /// Earlier clusters go first.
    AwaitingRollout,
    /// The change enters the cluster's stage only once `fedsync promote` has passed it.
    AwaitingPromotion,
    /// An instance in spec.dependsOn is missing, is not placed on the cluster, or is not Available there.
    AwaitingDependency,
    /// The instance is deleted or dropped, and stays on the cluster until those that depend on it have left.
    AwaitingDependents,
    /// The chart is being rendered.
    Rendering,
    /// Changes are held back.
    Suspended,
    /// A rule of the member, or of its MemberCluster, refuses this.
    PolicyDenied,
    /// An object or namespace belongs to someone else.
    Conflict,
    /// The change needs the object to be replaced.
    ImmutableField,
    /// An API server, or fedsync, cannot accept an object.
    Invalid,
    /// The instance could not be turned into objects.
    RenderFailed,
    /// A stated limit is passed.
    TooLarge,
    /// The member does not serve a kind.
    KindNotFound,
    /// The member does not know the mirror's protocol, or lacks a capability that the mirror needs.
    UnsupportedProtocol,
    /// A rollout took longer than its workload allows.
    ProgressDeadlineExceeded,
    /// A Job, Pod or custom resource says that it failed.
    WorkloadFailed,
    /// A ResourceQuota is spent.
    QuotaExceeded,
    /// A write failed, and is being retried.
    Retrying,
    /// The member sends no heartbeat.
    MemberUnreachable,
    /// The member cannot watch a kind, so it cannot vouch for it.
    WatchFailing,
    /// The workloads run on, though their mirror, source or initiator is missing.
    Stranded,
    /// Everything is removed.
    Removed,
    /// An image cannot be pulled.
    ImagePullBackOff,
    /// A container keeps exiting.
    CrashLoopBackOff,
    /// A container ran out of memory.
    OOMKilled,
    /// A container cannot be created.
    CreateContainerError,
    /// No node fits a pod.
    Unschedulable,
    /// A PersistentVolumeClaim has no volume.
    ClaimUnbound,
    /// A container that is not restarted has exited with an error.
    ContainerFailed,
    /// A container's readiness, liveness or startup probe fails.
    ProbeFailed,
    /// A pod's volume cannot be attached or mounted.
    MountFailed,
    /// A rule of spec.ignore or spec.health matches nothing.
    RuleUnmatched,
    /// A warning event.
    Warning,
    /// All is well.
    Available,
    /// Work is under way.
    Progressing,
    /// Replicas are missing.
    ReplicasUnavailable,
    /// No cluster matches the parties.
    NoParties,
    /// Removal is under way.
    Terminating,
    /// A staged rollout stopped at a failing cluster.
    RolloutHalted,
    /// A failed revision was taken back.
    RolledBack,
    /// Some hooks of the chart are not run.
    HooksSkipped,
    /// The count that was asked for does not apply, since something else sets it.
    ReplicasIgnored,
    /// The link works.
    Connected,
    /// The initiator does not answer as an API server would.
    InitiatorUnreachable,
    /// The link has no readable credential.
    CredentialMissing,
    /// The link's credential ran out.
    CredentialExpired,
    /// The initiator no longer accepts the link's credential.
    CredentialRevoked,
    /// The link's credential lacks a right that it needs.
    Forbidden,
    /// The controller is exchanging a stored invitation for a credential.
    Joining,
    /// The stored invitation cannot be read.
    InvitationInvalid,
    /// The stored invitation ran out before it was used.
    InvitationExpired,
    /// The stored invitation was used, but not for this link's credential.
    InvitationUsed,
    /// The initiator does not know the stored invitation, as after it has made a newer one.
    InvitationWithdrawn,
    /// The stored invitation is from another initiator, or for another member.
    WrongCluster,
    /// Two clusters send heartbeats as one member, so its reports cannot be believed.
    DuplicateMember,
    /// The member is alive, and cannot write its report on this instance.
    ReportFailing,
    /// The member is posting the init request to a pod.
    Initializing,
    /// A pod did not accept the init request.
    InitFailed,
    /// No InstancePool has this name.
    PoolNotFound,
    /// The pool has nothing to hand out.
    PoolEmpty,
    /// The claim's tokenSecret gives no token.
    TokenNotFound,
    /// The claim's instance was deleted.
    InstanceLost,
    /// The claim was not bound in time.
    TimedOut,
    /// An entry of spec.parties names the cluster.
    Named,
    /// The selector of an entry of spec.parties matches the cluster.
    Selected,
    /// No entry of spec.parties places the cluster any more.
    Dropped,
    /// What serves is kept until its replacement is available, or until a bulk removal has waited its time.
    AwaitingRemoval,
    /// A person has ended a wait.
    Promoted,
    /// The cluster is one of those that an entry of spec.parties picks from its selector's matches.
    Picked,
    /// Fewer clusters can take the instance than it asks for.
    TooFewClusters,
    /// The member takes nothing new.
    Cordoned,
    /// The member gives up what can move.
    Draining,
    /// A pick has gone from one cluster to another.
    Moved,
    /// The cluster runs replicas in place of another.
    StandingIn,
    /// Other clusters run the party's replicas.
    FailedOver,
    /// Most members are silent, so the initiator suspects itself and moves nothing.
    FailoverHeld,
    /// The party needs its stand-ins no more.
    Returned,
    /// The chart was rendered on the initiator, where `lookup` finds nothing.
    RenderedOnInitiator,
    /// The chart asked for something that the member does not let it read.
    LookupForbidden,
    /// The member takes changes only in the windows of its policy, and none is open. The message says when the next opens.
    AwaitingWindow,
    /// An instance that was sent to a regional initiator is stalled there, or has leaves that fail.
    RegionFailing,
    /// A regional initiator answers, and some of its leaves are silent.
    LeavesUnknown,
    /// An instance that was sent to a regional initiator waits there: at a gate, for an approval, a window or a
    /// dependency, or because it is suspended.
    AwaitingRegion,
    /// A word from a newer release.
    #[serde(other)]
    Other,
}

/// The `type` of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConditionType {
    /// All is as wanted.
    Ready,
    /// Work is under way.
    Reconciling,
    /// A person is needed.
    Stalled,
    /// The spec's revision failed, and an earlier one runs.
    RolledBack,
    /// The chart has hooks that are not run.
    HooksSkipped,
    /// spec.replicas is set, and changing it scales nothing.
    ReplicasIgnored,
    /// Fewer clusters can take the instance than it asks for.
    TooFewClusters,
    /// A party has stand-ins.
    FailedOver,
    /// Most members are silent, so nothing is failed over.
    FailoverHeld,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for ConditionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl JsonSchema for Reason {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Reason".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        super::schema::open_word(generator)
    }
}
