//! The record as `status.schedule` keeps it.

use std::collections::HashMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{
    record::{Action, ClusterRecord, PartyRecord, Record},
    slot::party_name,
};
use crate::api::{PartyFailover, Reason, Schedule, ScheduleGroup};

/// The most JSON in a stored record's groups. It shares one etcd value with the instance's manifests.
const MAX_BYTES: usize = 320 * 1024;
/// The most JSON in its failovers. Those of silent members that do not fit are worked out anew in each run.
const MAX_FAILOVER_BYTES: usize = 96 * 1024;

/// What the parties of a group have in common.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    role: &'a str,
    reason: Option<Reason>,
    entry: Option<usize>,
    stage: Option<&'a str>,
    replicas: Option<i32>,
    share: Option<i32>,
    grown_from: Option<i32>,
    revision: Option<i64>,
    held_by: Option<Reason>,
    dropped_at: Option<Timestamp>,
}

impl<'a> GroupKey<'a> {
    fn of(cluster: &ClusterRecord, party: &'a PartyRecord) -> Self {
        let PartyRecord { ref role, reason, entry, replicas, share, grown_from, .. } = *party;
        let keeps_replicas = party.notes.iter().any(|note| note.reason == Reason::AwaitingRemoval);
        Self {
            role,
            reason,
            entry,
            stage: party.stage.as_deref(),
            replicas,
            share: if share == replicas { None } else { share },
            grown_from,
            revision: cluster.revision,
            held_by: cluster.held_by().or(keeps_replicas.then_some(Reason::AwaitingRemoval)),
            dropped_at: cluster.dropped_at.as_ref().map(|time| time.0),
        }
    }

    fn empty_group(&self) -> ScheduleGroup {
        ScheduleGroup {
            clusters: Vec::new(),
            role: self.role.to_owned(),
            reason: self.reason,
            entry: self.entry.and_then(|entry| u32::try_from(entry).ok()),
            stage: self.stage.map(str::to_owned),
            replicas: self.replicas,
            revision: self.revision,
            held_by: self.held_by,
            share: self.share,
            grown_from: self.grown_from,
            dropped_at: self.dropped_at.map(Time),
        }
    }
}

impl Record {
    /// Clusters that are being removed are left out: their tombstones say so, and storing them would cost one more
    /// write of the status when they have gone.
    pub fn to_stored(&self) -> Schedule {
        let mut schedule = Schedule {
            failovers: fitting(&self.failovers),
            stages: self.stages.clone(),
            awaited_promotion: self.awaited_promotions.first().cloned(),
            also_awaited: self.awaited_promotions.get(1).cloned(),
            ..Schedule::default()
        };
        let mut positions = HashMap::new();
        let mut bytes = r#"{"groups":[],"omittedParties":5000}"#.len();
        for cluster in self.in_order_of_need() {
            for party in &cluster.parties {
                if let Some(inputs) = &party.inputs {
                    schedule.party_inputs.insert(party_name(&cluster.name, &party.role), inputs.clone());
                }
                let key = GroupKey::of(cluster, party);
                if !positions.contains_key(&key) {
                    bytes += size(&key.empty_group());
                }
                bytes += cluster.name.len() + r#""","#.len();
                if bytes > MAX_BYTES {
                    schedule.omitted_parties += 1;
                    continue;
                }
                let position = *positions.entry(key).or_insert_with_key(|key| {
                    schedule.groups.push(key.empty_group());
                    schedule.groups.len() - 1
                });
                if let Some(group) = schedule.groups.get_mut(position) {
                    group.clusters.push(cluster.name.clone());
                }
            }
        }
        schedule
    }

    /// The start of a bulk removal's delay comes first, since it cannot be rebuilt from the mirrors.
    fn in_order_of_need(&self) -> impl Iterator<Item = &ClusterRecord> {
        let kept = self.clusters().iter().filter(|cluster| cluster.action != Action::Remove);
        let delayed = kept.clone().filter(|cluster| cluster.dropped_at.is_some());
        delayed.chain(kept.filter(|cluster| cluster.dropped_at.is_none()))
    }
}

fn fitting(failovers: &[PartyFailover]) -> Vec<PartyFailover> {
    let mut bytes = 0;
    let fits = |failover: &&PartyFailover| {
        bytes += size(failover);
        bytes <= MAX_FAILOVER_BYTES
    };
    failovers.iter().take_while(fits).cloned().collect()
}

/// With the comma that follows it.
fn size(item: &impl serde::Serialize) -> usize {
    serde_json::to_vec(item).map_or(0, |json| json.len() + 1)
}
