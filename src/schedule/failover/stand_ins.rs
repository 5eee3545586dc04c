//! Chooses the clusters that stand in for one party, and gives them its replicas.

use std::collections::BTreeSet;

use super::trouble::{self, State};
use crate::{
    api::{Reason, Scheduling, StandIn},
    schedule::{divide::divide, inputs::Inputs, pick, select, slot::Slot},
};

/// The most parties that share what one other needs at a time. It bounds the record.
const MAX_SHARERS: usize = 16;

/// Where replicas go first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefer {
    /// A match of the party's selector that was not picked.
    SpareCluster,
    OtherParties,
}

/// The stand-ins of one party, while they are chosen.
pub struct StandIns<'s, 'a> {
    inputs: &'s Inputs<'a>,
    slots: &'s mut Vec<Slot<'a>>,
    party: Slot<'a>,
    /// The replicas that nobody runs yet.
    left: i32,
    chosen: Vec<(&'a str, i32)>,
}

impl<'s, 'a> StandIns<'s, 'a> {
    pub fn new(inputs: &'s Inputs<'a>, slots: &'s mut Vec<Slot<'a>>, party: Slot<'a>, replicas: i32) -> Self {
        Self { inputs, slots, party, left: replicas, chosen: Vec::new() }
    }

    /// Lets an earlier stand-in go on, if it still can and is still needed.
    pub fn keep(&mut self, earlier: &StandIn) {
        let Some((cluster, member)) = self.inputs.fleet.entry(&earlier.cluster) else { return };
        let is_divided = self.party.is_divided(self.inputs.spec);
        let still_can = match self.slot_on(cluster) {
            Some(slot) => is_divided && slot.is_divided(self.inputs.spec),
            None => self.party.entry.pick.is_some() && select::entry_matches(self.party.entry, cluster, member),
        };
        if still_can {
            self.give(cluster, if is_divided { earlier.replicas.unwrap_or(1) } else { self.left });
        }
    }

    /// Finds clusters for the replicas that are left.
    pub fn find(&mut self, prefer: Prefer) {
        if prefer == Prefer::SpareCluster {
            self.give_to_spare_cluster();
        }
        self.give_to_other_parties();
        self.give_to_spare_cluster();
    }

    /// The stand-ins, and the replicas for which there is none.
    pub fn finish(self) -> (Vec<StandIn>, i32) {
        let stand_ins = self.chosen.iter().map(|(cluster, replicas)| StandIn {
            cluster: (*cluster).to_owned(),
            replicas: self.party.replicas.and(Some(*replicas)),
        });
        (stand_ins.collect(), self.left)
    }

    fn give_to_spare_cluster(&mut self) {
        if self.left == 0 || self.party.entry.pick.is_none() {
            return;
        }
        let can_grow = |cluster: &&str| {
            self.slot_on(cluster).is_some_and(|slot| slot.reason == Reason::StandingIn)
                && self.inputs.fleet.scheduling(cluster) == Scheduling::Open
        };
        let present = self.chosen.iter().map(|(cluster, _)| *cluster).find(can_grow);
        if let Some(cluster) = present.or_else(|| self.best_spare_cluster()) {
            self.give(cluster, self.left);
        }
    }

    fn best_spare_cluster(&self) -> Option<&'a str> {
        let role = self.party.role();
        let mut taken: BTreeSet<_> =
            self.slots.iter().filter(|slot| slot.role() == role).map(|slot| slot.cluster).collect();
        // The stand-ins of parties that are still to come have no slot yet.
        for failover in self.inputs.previous.failovers().iter().filter(|failover| failover.role == role) {
            taken.extend(failover.stand_ins.iter().map(|stand_in| stand_in.cluster.as_str()));
        }
        let mut spare = select::matches(self.party.entry, self.inputs.fleet).ok()?;
        spare.retain(|cluster| !taken.contains(cluster));
        let of_entry = self.slots.iter().filter(|slot| slot.entry_index == self.party.entry_index);
        let picked: Vec<_> = of_entry.map(|slot| slot.cluster).collect();
        pick::stand_in(self.inputs, self.party.entry, spare, &picked)
    }

    /// By weight, within the lowest tier that has a party to take them.
    fn give_to_other_parties(&mut self) {
        if self.left == 0 || !self.party.is_divided(self.inputs.spec) {
            return;
        }
        let mut sharers: Vec<_> = self.slots.iter().filter(|slot| self.can_take_more(slot)).collect();
        let lowest_tier = sharers.iter().map(|slot| slot.tier()).min();
        sharers.retain(|slot| Some(slot.tier()) == lowest_tier);
        // Those that carry least for others come first, and so win ties.
        sharers.sort_by_key(|slot| slot.count() - slot.share.unwrap_or_default());
        let (clusters, weights): (Vec<_>, Vec<_>) =
            sharers.iter().take(MAX_SHARERS).map(|slot| (slot.cluster, slot.weight())).unzip();
        let shares = divide(self.left.unsigned_abs(), &weights).unwrap_or_default();
        for (cluster, share) in clusters.into_iter().zip(shares) {
            self.give(cluster, i32::try_from(share).unwrap_or(i32::MAX));
        }
    }

    /// A party that has stand-ins of its own takes nothing new, so replicas never go round in a circle.
    fn can_take_more(&self, slot: &Slot) -> bool {
        let mut failovers = self.inputs.previous.failovers().iter();
        slot.role() == self.party.role()
            && slot.cluster != self.party.cluster
            && slot.is_divided(self.inputs.spec)
            && slot.weight() > 0
            && self.inputs.can_gain(slot.cluster)
            && self.inputs.can_start_on(slot.cluster)
            && matches!(trouble::state(self.inputs, slot), State::Well | State::Changing)
            && !failovers.any(|failover| slot.is(&failover.cluster, &failover.role) && !failover.stand_ins.is_empty())
    }

    fn slot_on(&self, cluster: &str) -> Option<&Slot<'a>> {
        self.slots.iter().find(|slot| slot.is(cluster, self.party.role()))
    }

    fn give(&mut self, cluster: &'a str, replicas: i32) {
        let replicas = replicas.min(self.left);
        if replicas <= 0 {
            return;
        }
        self.left -= replicas;
        let Slot { entry, entry_index, .. } = self.party;
        match self.slots.iter_mut().find(|slot| slot.is(cluster, entry.role())) {
            Some(slot) => slot.replicas = slot.replicas.map(|own| own.saturating_add(replicas)),
            None => self.slots.push(Slot {
                share: self.party.share.and(Some(0)),
                ..Slot::new(cluster, entry, entry_index, Reason::StandingIn, self.party.replicas.and(Some(replicas)))
            }),
        }
        match self.chosen.iter_mut().find(|(chosen, _)| *chosen == cluster) {
            Some((_, earlier)) => *earlier += replicas,
            None => self.chosen.push((cluster, replicas)),
        }
    }
}
