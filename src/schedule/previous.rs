//! The decision before this one. The status is written after the mirrors, so it can be behind them, and a restore can
//! lose it. So the mirrors say what each cluster was given, and the stored record says why. The record also knows the
//! clusters that have no mirror yet.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    record::{Action, ClusterRecord, PartyRecord, Record},
    running::Running,
    slot::party_name,
};
use crate::{
    api::{AwaitedPromotion, PartyFailover, Reason, Schedule, ScheduleGroup, StageRecord},
    problem::Problem,
};

#[derive(Default)]
pub struct Previous<'a> {
    /// The generation that it was made for. `None` if the instance has no status, as when it is new or restored.
    pub(super) generation: Option<i64>,
    stored: Option<&'a Schedule>,
    /// By cluster, and then by role.
    groups: BTreeMap<(&'a str, &'a str), &'a ScheduleGroup>,
    mirrors: BTreeMap<&'a str, Running<'a>>,
}

impl<'a> Previous<'a> {
    /// `mirrors` are by cluster.
    pub fn recover(
        generation: Option<i64>,
        stored: Option<&'a Schedule>,
        mirrors: impl IntoIterator<Item = (&'a str, Running<'a>)>,
    ) -> Self {
        let groups = stored.iter().flat_map(|stored| &stored.groups).flat_map(|group| {
            group.clusters.iter().map(move |cluster| ((cluster.as_str(), group.role.as_str()), group))
        });
        Self { generation, stored, groups: groups.collect(), mirrors: mirrors.into_iter().collect() }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.stored.is_none()
    }

    /// What the record says of one party.
    pub(super) fn group(&self, cluster: &str, role: &str) -> Option<&'a ScheduleGroup> {
        self.groups.get(&(cluster, role)).copied()
    }

    /// What the record says of each of a cluster's parties.
    pub(super) fn groups(&self, cluster: &str) -> Vec<&'a ScheduleGroup> {
        let from_first = self.groups.range((cluster, "")..);
        from_first.take_while(|((name, _), _)| *name == cluster).map(|(_, group)| *group).collect()
    }

    pub(super) fn failovers(&self) -> &'a [PartyFailover] {
        self.stored.map_or(&[], |stored| &stored.failovers)
    }

    pub(super) fn awaited_promotions(&self) -> impl Iterator<Item = &'a AwaitedPromotion> {
        self.stored.into_iter().flat_map(Schedule::awaited_promotions)
    }

    pub(super) fn stages(&self) -> &'a [StageRecord] {
        self.stored.map_or(&[], |stored| &stored.stages)
    }

    /// The hash of a party's own inputs, as they were passed into its stage.
    pub(super) fn party_inputs(&self, cluster: &str, role: &str) -> Option<String> {
        self.stored?.party_inputs.get(&party_name(cluster, role)).cloned()
    }

    pub(super) fn running(&self, cluster: &str) -> Option<Running<'a>> {
        self.mirrors.get(cluster).copied()
    }

    pub(super) fn mirrors(&self) -> impl Iterator<Item = (&'a str, Running<'a>)> {
        self.mirrors.iter().map(|(cluster, running)| (*cluster, *running))
    }

    pub(super) fn runs(&self, cluster: &str, role: &str) -> bool {
        self.running(cluster).is_some_and(|running| running.roles().contains(&role))
    }

    /// Whether the cluster has been given the instance, even if its mirror is lost.
    pub(super) fn is_on(&self, cluster: &str) -> bool {
        self.mirrors.contains_key(cluster) || self.groups(cluster).iter().any(|group| group.revision.is_some())
    }

    /// The count in the party's mirror.
    pub(super) fn replicas(&self, cluster: &str, role: &str) -> Option<i32> {
        self.running(cluster)?.replicas(role)
    }

    /// The party's own part of a divided total, without what it runs for others.
    pub(super) fn share(&self, cluster: &str, role: &str) -> i32 {
        let group = self.group(cluster, role);
        let own = group.and_then(|group| group.share).or_else(|| self.replicas(cluster, role));
        own.or(group.and_then(|group| group.replicas)).unwrap_or_default()
    }

    /// The revision that the party was last given. Its mirror names only the last one that changed it.
    pub(super) fn revision(&self, cluster: &str, role: &str) -> Option<i64> {
        self.running(cluster)?.revision().max(self.group(cluster, role).and_then(|group| group.revision))
    }

    /// The cluster as it runs, with the reasons that the record has for it.
    pub(super) fn as_it_runs(&self, cluster: &str, action: Action) -> ClusterRecord {
        let groups = self.groups(cluster);
        let running = self.running(cluster);
        let mut roles = running.map(|running| running.roles()).unwrap_or_default();
        for group in &groups {
            if !roles.contains(&group.role.as_str()) {
                roles.push(&group.role);
            }
        }
        let parties = roles.into_iter().map(|role| {
            let group = self.group(cluster, role);
            PartyRecord {
                role: role.to_owned(),
                reason: group.and_then(|group| group.reason),
                replicas: self.replicas(cluster, role),
                share: group.and_then(|group| group.share),
                grown_from: group.and_then(|group| group.grown_from),
                stage: group.and_then(|group| group.stage.clone()),
                inputs: self.party_inputs(cluster, role),
                // The spec may have been edited since, so an index into it would mislead.
                ..PartyRecord::default()
            }
        });
        ClusterRecord {
            name: cluster.to_owned(),
            parties: parties.collect(),
            revision: running.and_then(|running| running.revision()),
            dropped_at: groups.iter().find_map(|group| group.dropped_at.clone()),
            action,
        }
    }

    /// The record that follows when the spec cannot be placed: every cluster keeps what it has, and no pick, stand-in,
    /// pass or wait is forgotten.
    pub fn held_by(&self, problem: &Problem) -> Record {
        let is_remembered = |group: &ScheduleGroup| {
            group.reason == Some(Reason::Picked) || group.grown_from.is_some() || group.stage.is_some()
        };
        let remembered = self.groups.iter().filter(|(_, group)| is_remembered(group)).map(|((cluster, _), _)| cluster);
        let without_mirror: BTreeSet<_> = remembered.filter(|cluster| !self.mirrors.contains_key(*cluster)).collect();
        let clusters = self.mirrors.keys().chain(without_mirror);
        let mut record: Record =
            clusters.map(|cluster| self.as_it_runs(cluster, Action::Hold(problem.clone()))).collect();
        record.failovers = self.failovers().to_vec();
        record.stages = self.stages().to_vec();
        record
    }
}
