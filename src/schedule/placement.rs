//! Decides what to render for whom, by the steps that the module's head lists.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    apportion::{self, Room},
    deadline::Deadlines,
    dependents::Dependents,
    failover::{self, FailoverStatus},
    fleet::Fleet,
    gate::{self, Gate},
    inputs::Inputs,
    kept::Kept,
    pick,
    promotion::{self, Verdict, Wait},
    removal::Removals,
    select::select,
    slot::{Shortfall, Slot},
    stages::{
        earlier::InStage,
        membership::{self, Membership},
        tracked::{self, TrackedStage},
    },
    version::Renderable,
};
use crate::{
    api::{AwaitedPromotion, InstanceDeploymentSpec, Party, PartyFailover},
    problem::Problem,
};

/// One role on one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment<'a> {
    /// The entry of `spec.parties` that places it.
    pub entry: &'a Party,
    pub entry_index: usize,
    /// `None` if neither the party nor the spec sets replicas.
    pub replicas: Option<i32>,
}

/// A cluster and its roles.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed<'a> {
    pub cluster: String,
    pub parties: Vec<Assignment<'a>>,
}

/// All that can be decided before anything is rendered.
#[derive(Default)]
pub struct Placement<'a> {
    /// In party order: that of their first mention, with a selector's matches by name, and stand-ins last.
    pub(super) clusters: Vec<PlacedCluster<'a>>,
    /// The number of the spec's revision.
    revision: i64,
    pub(super) stages: Vec<TrackedStage<'a>>,
    pub(super) removals: Removals,
    pub(super) failovers: Vec<PartyFailover>,
    pub(super) failover_status: FailoverStatus,
    pub(super) too_few_clusters: Option<String>,
    pub(super) awaited_promotion: Option<AwaitedPromotion>,
    /// What a promotion has just passed.
    pub(super) promoted: Option<String>,
    /// The members that it lets remove what their version drops.
    pub(super) promoted_members: Vec<String>,
    pub(super) look_again: Option<Duration>,
}

pub(super) struct PlacedCluster<'a> {
    pub name: &'a str,
    pub parties: Vec<Slot<'a>>,
    pub gate: Option<Gate>,
    /// When a bulk removal dropped a role that it still runs.
    pub dropped_at: Option<Time>,
    /// `None` if the instance has no stages.
    pub membership: Option<Membership>,
}

impl PlacedCluster<'_> {
    /// The revision that its gate gives it. That has the spec's own number where only settings wait at a stage's gate.
    pub fn earlier_revision(&self) -> Option<i64> {
        match self.gate {
            Some(Gate::EarlierRevision(number, _) | Gate::CatchUp(number)) => Some(number),
            _ => None,
        }
    }
}

impl<'a> Placement<'a> {
    /// The clusters to render the spec for.
    pub fn on_this_revision(&self) -> Vec<Placed<'a>> {
        let clusters =
            self.clusters.iter().filter(|it| it.earlier_revision().is_none_or(|number| number == self.revision));
        clusters.map(|cluster| placed(cluster.name, &cluster.parties)).collect()
    }

    /// The clusters to render `earlier` for. None if that is the spec's own revision.
    pub fn on_earlier_revision(&self, earlier: &Renderable<'a>) -> Vec<Placed<'a>> {
        if earlier.number == self.revision {
            return Vec::new();
        }
        let clusters = self.clusters.iter().filter(|cluster| cluster.earlier_revision() == Some(earlier.number));
        let mut clusters: Vec<_> = clusters.map(|cluster| placed(cluster.name, &cluster.parties)).collect();
        for party in clusters.iter_mut().flat_map(|cluster| &mut cluster.parties) {
            party.entry = earlier.spec.parties.get(party.entry_index).unwrap_or(party.entry);
        }
        clusters
    }

    /// Keeps the instance on each cluster that it would leave, while one that depends on it is still there.
    pub fn wait_for_dependents(&mut self, find: impl FnOnce() -> Dependents) {
        self.removals.wait_for_dependents(find);
    }

    /// Why this change is a bulk removal, if it is one that has to wait.
    pub fn bulk_removal(&self) -> Option<&str> {
        self.removals.bulk.as_deref()
    }
}

impl<'a> Inputs<'a> {
    /// Which clusters play which roles now, and with how many replicas.
    pub fn place(&self) -> Result<Placement<'a>, Problem> {
        self.place_by(promotion::judge)
    }

    /// As [`Self::place`], once every removal has stopped waiting.
    pub fn place_in_the_end(&self) -> Result<Placement<'a>, Problem> {
        self.place_by(|_, _| Verdict::Passed(String::new()))
    }

    fn place_by(&self, judge: fn(&Inputs, &[Wait]) -> Verdict) -> Result<Placement<'a>, Problem> {
        let mut deadlines = Deadlines::new(self.now);
        let mut shortfall = Shortfall::default();
        let mut stages = tracked::stages_of(self)?;
        let choose = |index, entry, matches| pick::choose(self, index, entry, matches, &mut shortfall);
        let mut slots = select(self.spec, self.fleet, choose)?;
        apportion::apportion(self, &mut slots, &mut shortfall)?;
        let (failovers, failover_status) = failover::fail_over(self, &mut slots, &mut deadlines);
        apportion::drop_drained(self, &mut slots, |slot| slot.count() == 0);
        let mut kept = Kept::find(self, &slots, &shortfall, &mut deadlines);

        let mut placement =
            Placement { revision: self.revision.number, failovers, failover_status, ..Placement::default() };
        match judge(self, &kept.waits(self, &slots)) {
            Verdict::NothingWaits => {}
            Verdict::Awaited(awaited) => placement.awaited_promotion = Some(awaited),
            Verdict::Passed(what) => {
                placement.promoted = Some(what);
                placement.promoted_members = kept.end_waits();
            }
        }
        kept.apply_to(&mut slots);
        let clusters = group_by_cluster(slots);
        let mut memberships = membership::assign(self, &mut stages, &clusters).into_iter();
        for (name, parties) in clusters {
            let membership = memberships.next();
            let stage = membership.and_then(|it| stages.get(it.stage)).map(|own| InStage { own, all: &stages });
            let gate = kept.gate(name).or_else(|| gate::gate(self, name, &parties, stage));
            let dropped_at = kept.removals.roles.get(name).and_then(|lost| lost.dropped_at.clone());
            placement.clusters.push(PlacedCluster { name, parties, gate, dropped_at, membership });
        }
        placement.stages = stages;
        placement.removals = kept.removals;
        placement.too_few_clusters = shortfall.messages.into_iter().next();
        placement.look_again = deadlines.time_to_next();
        Ok(placement)
    }
}

/// Every cluster that the spec could place, for a caller that has no record: `pick` and `spec.scheduling` leave none out.
///
/// A selector passes over a member that is closed to `namespace`, unless the instance `runs_on` it already: closing a
/// member deletes nothing.
pub fn place<'a>(
    spec: &'a InstanceDeploymentSpec,
    namespace: &str,
    fleet: &'a Fleet,
    runs_on: impl Fn(&str) -> bool,
) -> Result<Vec<Placed<'a>>, Problem> {
    let is_open = |cluster: &str| fleet.get(cluster).is_some_and(|member| member.is_open_to(namespace));
    let mut slots = select(spec, fleet, |_, _, mut matches| {
        matches.retain(|cluster| is_open(cluster) || runs_on(cluster));
        matches
    })?;
    apportion::share_out(spec, &mut slots, |_| Room::default())?;
    Ok(group_by_cluster(slots).iter().map(|(cluster, parties)| placed(cluster, parties)).collect())
}

/// As [`place`], for a caller that knows no members: only the entries that name a cluster place one.
pub fn place_named(spec: &InstanceDeploymentSpec) -> Result<Vec<Placed<'_>>, Problem> {
    static NOBODY: LazyLock<Fleet> = LazyLock::new(Fleet::default);
    place(spec, "", &NOBODY, |_| false)
}

fn group_by_cluster(slots: Vec<Slot<'_>>) -> Vec<(&str, Vec<Slot<'_>>)> {
    let mut positions = BTreeMap::new();
    let mut clusters: Vec<(&str, Vec<Slot>)> = Vec::new();
    for slot in slots {
        let position = *positions.entry(slot.cluster).or_insert(clusters.len());
        match clusters.get_mut(position) {
            Some((_, parties)) => parties.push(slot),
            None => clusters.push((slot.cluster, vec![slot])),
        }
    }
    clusters
}

fn placed<'a>(cluster: &str, parties: &[Slot<'a>]) -> Placed<'a> {
    let assignment =
        |slot: &Slot<'a>| Assignment { entry: slot.entry, entry_index: slot.entry_index, replicas: slot.replicas };
    Placed { cluster: cluster.to_owned(), parties: parties.iter().map(assignment).collect() }
}
