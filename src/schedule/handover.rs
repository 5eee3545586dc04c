//! Make before break: finds the parties that gain from a change and do not serve yet, and what others keep meanwhile.

use std::collections::BTreeMap;

use super::{
    inputs::Inputs,
    slot::{Cover, Shortfall, Slot, list},
};
use crate::api::Reason;

/// The parties that gain replicas, and are not available with them.
pub(super) struct Gainers<'a> {
    /// Each one's position among the slots, its cluster, and what it had before.
    parties: Vec<(usize, &'a str, i32)>,
    /// All that they gain.
    replicas: i64,
    /// What is awaited, in words. `None` if nothing is.
    pub awaited: Option<String>,
}

impl<'a> Gainers<'a> {
    pub fn find(inputs: &Inputs, slots: &[Slot<'a>], shortfall: &Shortfall) -> Self {
        let (mut parties, mut names, mut replicas) = (Vec::new(), Vec::new(), shortfall.awaited_replicas);
        for (position, slot) in slots.iter().enumerate() {
            let had = had_before(inputs, slot);
            if slot.count() > had
                && slot.cover == Cover::Uncovered
                && !inputs.serves(slot.cluster, slot.role(), slot.replicas)
            {
                parties.push((position, slot.cluster, had));
                names.push(slot.name());
                replicas += i64::from(slot.count()) - i64::from(had);
            }
        }
        let awaited = match names.len() {
            0 if replicas == 0 => None,
            0 => Some("a cluster can take its place".to_owned()),
            1 => Some(format!("{} is available", list(names))),
            _ => Some(format!("{} are available", list(names))),
        };
        Self { parties, replicas, awaited }
    }

    /// The parties that lose replicas, by position, each with the count that it keeps for now. Together with the
    /// `dropped_replicas` that still run, they keep no more than others gain, so a fall in the total does not wait.
    pub fn kept_counts(&self, inputs: &Inputs, slots: &[Slot], dropped_replicas: i64) -> BTreeMap<usize, i32> {
        let uncovered = self.replicas - dropped_replicas;
        let mut left = uncovered;
        let mut kept = BTreeMap::new();
        for (position, slot) in slots.iter().enumerate() {
            if left > 0
                && let Some(wanted) = slot.replicas
                && let Some(given) = worth_keeping(inputs, slot)
                && given > wanted
            {
                // After a lost record a party may count as a gainer too, and it does not wait for itself.
                let for_others = left.min(uncovered - self.gain_of(position, slot));
                if for_others <= 0 {
                    continue;
                }
                let extra = (given - wanted).min(i32::try_from(for_others).unwrap_or(i32::MAX));
                // Replicas that do not serve are no reason to take a stand-in's away.
                if !inputs.is_out_of_service(slot.cluster, slot.role()) {
                    left -= i64::from(extra);
                }
                kept.insert(position, wanted + extra);
            }
        }
        kept
    }

    fn gain_of(&self, position: usize, slot: &Slot) -> i64 {
        let gainer = self.parties.iter().find(|(gainer, ..)| *gainer == position);
        gainer.map_or(0, |(.., had)| i64::from(slot.count()) - i64::from(*had))
    }

    /// The clusters that stay, but lose a role while another cluster gains. No entry says any more what that role runs,
    /// so such a cluster keeps its whole mirror. One that also gains a role cannot: two could wait for each other.
    pub fn clusters_that_keep_a_role(&self, inputs: &Inputs<'a>, slots: &[Slot<'a>]) -> Vec<&'a str> {
        if self.parties.is_empty() {
            return Vec::new();
        }
        let mut roles: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for slot in slots {
            roles.entry(slot.cluster).or_default().push(slot.role());
        }
        roles.retain(|cluster, wanted| {
            let had = inputs.previous.running(cluster).map(|running| running.roles()).unwrap_or_default();
            had.len() > wanted.len()
                && wanted.iter().all(|role| had.contains(role))
                && self.parties.iter().any(|(_, gainer, _)| gainer != cluster)
        });
        roles.into_keys().collect()
    }

    /// Once a gainer's mirror has its new count, only the record can tell that it gains.
    pub fn mark(&self, slots: &mut [Slot]) {
        for (position, _, had) in &self.parties {
            if let Some(slot) = slots.get_mut(*position) {
                slot.grown_from = Some(*had);
            }
        }
    }
}

/// The replicas in the party's mirror, less those that it is still gaining for itself.
fn worth_keeping(inputs: &Inputs, slot: &Slot) -> Option<i32> {
    let given = inputs.previous.replicas(slot.cluster, slot.role())?;
    let group = inputs.previous.group(slot.cluster, slot.role());
    let Some(had) = group.and_then(|group| group.grown_from) else { return Some(given) };
    let has_more_than_its_share = group.is_some_and(|group| group.share.is_some() && group.replicas > group.share);
    // It may be a stand-in that a lost record has forgotten.
    if has_more_than_its_share && inputs.spec.failover.is_some() {
        return Some(given);
    }
    // A record that is behind the mirrors, or was lost, tells of a gain that has ended.
    let last_served = inputs.previous.running(slot.cluster)?.last_available_replicas(slot.role());
    Some(given.min(had.max(last_served)))
}

/// The replicas that the party had before the change that is under way.
fn had_before(inputs: &Inputs, slot: &Slot) -> i32 {
    let group = inputs.previous.group(slot.cluster, slot.role());
    if let Some(had) = group.and_then(|group| group.grown_from) {
        return had;
    }
    let Some(group) = group.filter(|group| group.reason != Some(Reason::Dropped)) else {
        // It is new, or the record is lost. Whatever does not serve yet may then be a gain.
        if slot.replicas.is_none() {
            return 0;
        }
        return inputs.report(slot.cluster, slot.role()).map_or(0, |report| report.available_replicas);
    };
    if group.revision.is_none() && group.held_by == Some(Reason::Suspended) {
        return 0;
    }
    let decided = group.replicas.or(group.share).unwrap_or(slot.count());
    // The report answers for a party at rest, whose manifest then need not be parsed.
    let report = inputs.previous.running(slot.cluster).and_then(|running| running.current_party(slot.role()));
    if slot.replicas.is_none() || report.is_some_and(|report| report.replicas >= decided) {
        return decided;
    }
    // The mirror has less if its write failed, or if it was scaled down and a crash kept that out of the record.
    decided.min(inputs.previous.replicas(slot.cluster, slot.role()).unwrap_or(decided))
}
