//! A pool's instances, as pools and claims see them.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference},
    jiff::Timestamp,
};
use kube::Resource;

use crate::{
    api::{
        ActivePod, ConditionType, InstanceClaimSpec, InstanceClaimStatus, InstanceDeployment, InstanceDeploymentSpec,
        InstancePoolSpec, InstancePoolStatus, Json, Party, Phase, Reason, VolumeClaimPolicy, labels, names,
    },
    initiator::fleet::Fleet,
    runtime::{
        conditions::Conditions,
        stored::{Instance, Meta, Stored, Summary, new_meta},
    },
};

pub type Pool = Stored<InstancePoolSpec, InstancePoolStatus>;
pub type Claim = Stored<InstanceClaimSpec, InstanceClaimStatus>;

#[derive(Clone, Debug, PartialEq)]
pub struct Why {
    pub reason: Reason,
    pub message: String,
}

impl Why {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn on(&self, place: &str) -> Self {
        Self::new(self.reason, format!("{place}: {}", self.message))
    }

    /// The three conditions that kstatus reads.
    pub fn conditions(&self, maker: &Conditions, ready: bool, stalled: bool) -> Vec<Condition> {
        let flag = |kind, holds| maker.make(kind, holds, self.reason, if holds { &self.message } else { "" });
        vec![
            maker.make(ConditionType::Ready, ready, self.reason, &self.message),
            flag(ConditionType::Reconciling, !ready && !stalled),
            flag(ConditionType::Stalled, stalled),
        ]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Its present spec is available.
    Ready(Option<ActivePod>),
    Starting(Why),
    /// It has been ready, and may be so again.
    Down(Why),
    /// Its pod has run to its end, and will not run again.
    Ended(Why),
    /// It will not be ready unless someone does something.
    Stuck(Why),
}

/// One instance that a pool made.
#[derive(Clone, Debug)]
pub struct Unit {
    pub instance: Arc<Instance>,
    pub cluster: String,
    pub state: State,
}

impl Unit {
    pub fn of(instance: Arc<Instance>, summary: Option<&Summary>) -> Self {
        let party = instance.spec.as_ref().ok().and_then(|spec| spec.parties.first());
        let cluster = party.and_then(|party| party.cluster.clone()).unwrap_or_default();
        Self { state: state(&instance, summary, &cluster), cluster, instance }
    }

    pub fn meta(&self) -> &Meta {
        &self.instance.meta
    }

    pub fn name(&self) -> &str {
        &self.meta().name
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready(_))
    }

    pub fn is_of(&self, pool_hash: &str) -> bool {
        self.meta().annotations.get(labels::POOL_HASH) == Some(pool_hash)
    }

    pub fn age(&self, now: Timestamp) -> Duration {
        self.meta().creation_timestamp.as_ref().map(|created| since(created.0, now)).unwrap_or_default()
    }
}

fn state(instance: &Instance, summary: Option<&Summary>, cluster: &str) -> State {
    let meta = &instance.meta;
    let starting = || State::Starting(Why::new(Reason::Progressing, "it is starting"));
    let status = summary.filter(|summary| is_owned(&summary.meta, meta)).and_then(|summary| summary.status.as_ref());
    let Some(status) = status.filter(|status| status.observed_generation == meta.generation) else { return starting() };
    let Some(row) = status.parties.iter().find(|row| row.cluster == cluster).map(|row| &row.report) else {
        return State::Stuck(Why::new(Reason::Invalid, &status.message));
    };
    let why = Why::new(row.reason.unwrap_or(Reason::Progressing), &row.message);
    let has_pod = instance.spec.as_ref().is_ok_and(|spec| spec.workload.template.is_some());
    match (row.phase, why.reason) {
        (Phase::Available, _) if has_pod && row.replicas > 0 && row.available_replicas == 0 => {
            State::Ended(Why::new(Reason::WorkloadFailed, "its pod has ended"))
        }
        (Phase::Available, _) if has_pod && row.replicas == 0 => {
            State::Ended(Why::new(Reason::WorkloadFailed, "it has been scaled to zero"))
        }
        (Phase::Available, _) if has_pod && row.active_pod.is_none() => starting(),
        // The write of the instance's own status would collide with a lock.
        (Phase::Available, _) if instance.status.as_ref().is_none_or(|own| own.phase != Some(Phase::Available)) => {
            starting()
        }
        (Phase::Available, _) => State::Ready(row.active_pod.clone()),
        (Phase::Failed, Reason::WorkloadFailed) => State::Ended(why),
        // Not CrashLoopBackOff: a container that was stopped for a new image reads as that until the next is ready.
        (Phase::Failed | Phase::Unknown, _)
        | (_, Reason::AwaitingApproval | Reason::Suspended | Reason::MemberNotFound)
        | (_, Reason::ImagePullBackOff | Reason::CreateContainerError) => State::Stuck(why),
        (Phase::Pending | Phase::Progressing, _) => State::Starting(why),
        (Phase::PartialAvailable | Phase::Unavailable | Phase::Terminating, _) => State::Down(why),
    }
}

/// Zero if `then` is still to come.
pub fn since(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

pub fn is_owned(object: &Meta, owner: &Meta) -> bool {
    object.owner_references.iter().any(|reference| reference.uid == owner.uid)
}

/// An instance that any claim ever had keeps its label, and is never free again.
pub fn is_free(instance: &Meta, pool: &Meta) -> bool {
    is_owned(instance, pool) && instance.labels.get(labels::CLAIM).is_none() && !instance.is_deleting()
}

pub fn owner<K: Resource<DynamicType = ()>>(meta: &Meta) -> OwnerReference {
    let (api_version, kind) = (K::api_version(&()).into_owned(), K::kind(&()).into_owned());
    OwnerReference { api_version, kind, ..crate::initiator::history::owner(meta) }
}

/// What the names of a pool's instances start with.
pub fn prefix(pool: &str) -> String {
    format!("{pool}-")
}

pub fn hash(pool: &InstancePoolSpec) -> String {
    names::hash(Json::from(serde_json::to_value(&pool.instance).unwrap_or_default()).text().as_bytes(), 10)
}

/// A new instance, with no owner yet.
pub fn instance(name: &str, pool_name: &str, pool: &InstancePoolSpec, cluster: &str) -> InstanceDeployment {
    let mut metadata = new_meta(name, &[(labels::POOL, pool_name)]);
    metadata.annotations = Some([(labels::POOL_HASH.to_owned(), hash(pool))].into());
    // It spares the initiator a write.
    metadata.finalizers = Some(vec![labels::FINALIZER.to_owned()]);
    let spec = InstanceDeploymentSpec {
        workload: pool.instance.clone(),
        parties: vec![Party { cluster: Some(cluster.to_owned()), ..Party::default() }],
        // No later instance has this name, so nothing could take a retained volume back.
        volume_claim_policy: VolumeClaimPolicy::Delete,
        ..InstanceDeploymentSpec::default()
    };
    InstanceDeployment { metadata, spec, status: None }
}

/// A cluster of a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub cluster: String,
    /// Why nothing can be created or handed out there now.
    pub closed: Option<Why>,
}

/// The clusters that a pool wants, given its `free` instances.
pub fn sites(pool: &InstancePoolSpec, namespace: &str, fleet: &Fleet, free: &[Unit]) -> Result<Vec<Site>, Why> {
    let parties = pool.clusters.iter().map(|entry| Party {
        cluster: entry.cluster.clone(),
        selector: entry.selector.clone(),
        ..Party::default()
    });
    let spec = InstanceDeploymentSpec { parties: parties.collect(), ..InstanceDeploymentSpec::default() };
    let placed = fleet.place(&spec, namespace, |cluster| free.iter().any(|unit| unit.cluster == cluster));
    let placed = placed.map_err(|no| Why::new(no.reason, no.message.replacen("spec.parties", "spec.clusters", 1)))?;
    let sites = placed.into_iter().map(|placed| {
        let closed = match fleet.admit(&placed.cluster, namespace) {
            Err(problem) => Some(Why::new(problem.reason.unwrap_or(Reason::Invalid), problem.message)),
            Ok(_) if fleet.is_fresh(&placed.cluster) => None,
            Ok(_) => Some(Why::new(Reason::MemberUnreachable, "the member sends no heartbeat")),
        };
        Site { closed: closed.map(|why| why.on(&placed.cluster)), cluster: placed.cluster }
    });
    Ok(sites.collect())
}
