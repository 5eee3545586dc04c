//! All that a decision rests on.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{
    dependencies::Dependencies,
    fleet::{Fleet, Reach},
    previous::Previous,
    slot::Slot,
    version::Versions,
};
use crate::api::{InstanceDeploymentSpec, PartyReport, Phase, Promotion, Scheduling, WorkloadKind};

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub spec: &'a InstanceDeploymentSpec,
    /// The instance's namespace, name, UID and generation.
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub generation: i64,
    /// The revision that `spec` is.
    pub revision: Revision,
    pub versions: Versions<'a>,
    pub fleet: &'a Fleet,
    pub previous: &'a Previous<'a>,
    pub promotions: &'a [Promotion],
    /// How many instances run on a member whose labels they no longer match. It is asked only about a cluster that this
    /// instance has just lost, and may stop counting past [`super::MOST_DESELECTED`].
    pub deselected_from: &'a (dyn Fn(&str) -> usize + Sync),
    pub dependencies: &'a Dependencies<'a>,
    pub hearing: Hearing,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    pub number: i64,
    pub state: RevisionState,
    /// The last revision whose rollout has ended.
    pub last_ended: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RevisionState {
    /// Its rollout has not ended yet.
    #[default]
    New,
    /// Its rollout has ended, so a cluster that fails later halts nothing.
    Proven,
    /// It is an earlier revision that takes the place of a failed one, so it waits for no turn.
    Fallback,
}

/// What the initiator can know of its members' silence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hearing {
    /// Since when it has listened with no break. Silence from before that may be its own.
    pub since: Timestamp,
    /// How long it takes until all members that fell silent together are known to be silent.
    pub notices_within: Duration,
}

impl<'a> Inputs<'a> {
    /// Whether the spec has changed since the previous decision. `None` if the status that would tell is lost.
    pub(super) fn is_edited(&self) -> Option<bool> {
        self.previous.generation.map(|generation| generation != self.generation)
    }

    /// What the member says of the party's present version, if that can be believed.
    pub(super) fn report(&self, cluster: &str, role: &str) -> Option<&'a PartyReport> {
        if !self.fleet.is_fresh(cluster) {
            return None;
        }
        self.previous.running(cluster)?.current_party(role)
    }

    pub(super) fn is_available(&self, cluster: &str, role: &str) -> bool {
        self.report(cluster, role).is_some_and(|report| report.phase == Phase::Available)
    }

    /// Whether the party's replicas cannot be counted on: its member is silent, or says that they do not serve.
    pub(super) fn is_out_of_service(&self, cluster: &str, role: &str) -> bool {
        let is_down = |report: &PartyReport| matches!(report.phase, Phase::Failed | Phase::Unavailable);
        !self.fleet.is_fresh(cluster) || self.report(cluster, role).is_some_and(is_down)
    }

    /// Whether the party has been given this count or a larger one, and is available with it.
    pub(super) fn serves(&self, cluster: &str, role: &str, replicas: Option<i32>) -> bool {
        self.is_available(cluster, role)
            && self.previous.running(cluster).is_some_and(|running| running.has_at_least(role, replicas))
    }

    /// Whether a cluster shows that `revision` works. One with no replicas shows nothing.
    pub(super) fn is_available_somewhere(&self, role: &str, revision: i64) -> bool {
        self.previous.mirrors().any(|(cluster, running)| {
            self.is_available(cluster, role)
                && self.previous.revision(cluster, role) == Some(revision)
                && !running.is_at_zero(role, self.spec.workload.template.is_some())
        })
    }

    /// A Pod at zero is left out of its mirror, so scaling it up takes a rendering.
    pub(super) fn lacks_its_pod(&self, party: &Slot) -> bool {
        self.spec.workload.workload_kind == WorkloadKind::Pod
            && party.count() > 0
            && self.previous.replicas(party.cluster, party.role()).is_none()
    }

    /// Whether the member may be given something that it does not have.
    pub(super) fn can_gain(&self, cluster: &str) -> bool {
        let member = self.fleet.admit(cluster, self.namespace);
        member.is_ok_and(|member| member.reach == Reach::Fresh && member.scheduling == Scheduling::Open)
            && self.dependencies.are_placed_on(cluster)
    }

    /// Whether replicas that the cluster is given now would start without waiting for a dependency.
    pub(super) fn can_start_on(&self, cluster: &str) -> bool {
        self.previous.running(cluster).is_some() || self.dependencies.obstacle_to_start(cluster).is_none()
    }

    /// Whether the cluster is draining, and what the instance runs there may leave.
    pub(super) fn is_leaving(&self, cluster: &str) -> bool {
        self.fleet.scheduling(cluster) == Scheduling::Draining && !self.is_bound_by_claims(cluster)
    }

    /// Data does not follow a workload, so only the instance's owner can say that it may move without.
    pub(super) fn is_bound_by_claims(&self, cluster: &str) -> bool {
        if self.spec.failover.as_ref().is_some_and(|failover| failover.with_volume_claims) {
            return false;
        }
        !self.spec.workload.volume_claims.is_empty()
            || self.previous.running(cluster).is_some_and(|running| running.has_volume_claims())
    }
}
