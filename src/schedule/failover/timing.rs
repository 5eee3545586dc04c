//! Decides when a party's stand-ins come, and when they go.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::trouble::Trouble;
use crate::{
    api::{Failover, Interval, PartyFailover},
    schedule::{
        deadline::{after, stored_start},
        inputs::Inputs,
        slot::Slot,
    },
};

const DEFAULT_AFTER: Duration = Duration::from_secs(120);
const DEFAULT_RETURN_AFTER: Duration = Duration::from_secs(300);

pub struct Timing<'s, 'a> {
    inputs: &'s Inputs<'a>,
    after: Duration,
    return_after: Duration,
}

impl<'s, 'a> Timing<'s, 'a> {
    pub fn new(inputs: &'s Inputs<'a>, failover: &Failover) -> Self {
        Self {
            inputs,
            after: failover.after.as_ref().map_or(DEFAULT_AFTER, Interval::get),
            return_after: failover.return_after.as_ref().map_or(DEFAULT_RETURN_AFTER, Interval::get),
        }
    }

    /// When the trouble began. `before` is what the record has on the party.
    pub fn start_of(&self, trouble: Trouble, before: &PartyFailover) -> Time {
        let goes_on = before.reason == Some(trouble.reason()) && before.well_since.is_none();
        match (trouble, &before.since) {
            (Trouble::Silent(Some(last_contact)), _) => Time(last_contact),
            (_, Some(since)) if goes_on => since.clone(),
            _ => stored_start(self.inputs.now),
        }
    }

    /// When trouble that began at `since` calls for stand-ins.
    pub fn due(&self, trouble: Trouble, since: Timestamp, slot: &Slot, slots: &[Slot]) -> Timestamp {
        match trouble {
            Trouble::Refused(..) => self.inputs.now,
            Trouble::Failing | Trouble::OutOfRoom(_) => after(since, self.after),
            Trouble::Silent(_) => self.due_after_silence(since, slot.role(), slots),
        }
    }

    /// Silence counts only while the initiator listens and hears most of its members. Otherwise a restart, a restore or
    /// the end of its own outage would move whatever belongs to the members that are heard last.
    fn due_after_silence(&self, last_contact: Timestamp, role: &str, slots: &[Slot]) -> Timestamp {
        let Inputs { fleet, hearing, now, .. } = *self.inputs;
        let wait = self.after.max(hearing.notices_within);
        let at_the_earliest = after(last_contact, wait);
        let counts_from = last_contact.max(hearing.since).max(fleet.mostly_heard_since().unwrap_or(last_contact));
        let due = after(counts_from, wait);
        if (at_the_earliest..due).contains(&now) && self.has_unrecorded_stand_in(role, slots) {
            return at_the_earliest;
        }
        due
    }

    /// Whether a mirror holds more than its share and the record does not say why, as when that was lost.
    fn has_unrecorded_stand_in(&self, role: &str, slots: &[Slot]) -> bool {
        let previous = self.inputs.previous;
        let slots: BTreeMap<_, _> =
            slots.iter().filter(|slot| slot.role() == role).map(|slot| (slot.cluster, slot)).collect();
        previous.mirrors().filter(|(cluster, _)| previous.runs(cluster, role)).any(|(cluster, running)| {
            let group = previous.group(cluster, role);
            match slots.get(cluster) {
                Some(slot) if slot.share.is_none() => false,
                Some(slot) => {
                    let given = running.replicas(role);
                    given > slot.replicas && given != group.and_then(|group| group.replicas)
                }
                None => group.is_none(),
            }
        })
    }

    /// Since when a party that is well now has been so. A break in its member's heartbeats starts the time again, even
    /// if no run saw it.
    pub fn well_since(&self, cluster: &str, before: &PartyFailover) -> Time {
        let Some(recorded) = &before.well_since else { return stored_start(self.inputs.now) };
        let heard_since = self.inputs.fleet.get(cluster).and_then(|member| member.heard_since);
        Time(recorded.0.max(heard_since.unwrap_or(recorded.0)))
    }

    /// An initiator that has just started believes its members for a while without having heard them.
    pub fn return_at(&self, well_since: Timestamp) -> Timestamp {
        let hearing = self.inputs.hearing;
        after(well_since, self.return_after).max(after(hearing.since, hearing.notices_within))
    }
}
