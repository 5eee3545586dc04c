//! Decides what the API server must confirm before a change that cannot be taken back.
//!
//! Instances and MemberClusters come through two watches, and either may be behind. Together they can show a state
//! that never was: a new selector beside a cluster's old labels reads as a dropped cluster.

use std::collections::BTreeMap;

use super::{deliver::Change, fleet::Fleet};
use crate::runtime::stored::{Instance, Meta};

#[derive(Clone, Debug, PartialEq)]
pub enum Premise<'a> {
    /// This spec's selectors do not match a member with these labels.
    Unselected { instance: &'a Meta, labels: &'a BTreeMap<String, String> },
    /// The MemberCluster is deleted, so nobody will come for its tombstone.
    Unregistered,
}

impl<'a> Premise<'a> {
    /// What `change` rests on, if the cache of MemberClusters has a part in it.
    pub fn of(cluster: &str, change: &Change, instance: Option<&'a Instance>, fleet: &'a Fleet) -> Option<Self> {
        match (change, fleet.get(cluster)) {
            (Change::Delete, None) => Some(Self::Unregistered),
            (Change::Put(spec), Some(member)) if spec.removal.is_some() => {
                let instance = instance.filter(|instance| !instance.meta.is_deleting())?;
                let selects = instance.spec.as_ref().ok()?.parties.iter().any(|party| party.selector.is_some());
                selects.then_some(Self::Unselected { instance: &instance.meta, labels: &member.labels })
            }
            _ => None,
        }
    }

    /// Both have just been read from the server, the member first: a spec that is still the same was so then too.
    pub fn holds(&self, member: Option<&Meta>, instance: Option<&Meta>) -> bool {
        match self {
            Self::Unregistered => member.is_none(),
            Self::Unselected { instance: cached, labels } => {
                member.is_some_and(|member| member.labels.to_map() == **labels)
                    && instance.is_some_and(|now| (&now.uid, now.generation) == (&cached.uid, cached.generation))
            }
        }
    }
}

#[cfg(test)]
mod tests;
