//! Puts parties that are doing alike into groups, so that the odd ones among a thousand stand out.

use std::{cmp::Reverse, collections::BTreeSet};

use super::shown::Party;
use crate::{
    api::{Leaves, PartyReport},
    cli::grouping::{FEW_PARTIES, Grouping, MAX_VARIANTS, alike, break_up_small},
};

/// Parties of one stage, role, phase, reason and revision.
pub struct Group<'a> {
    /// Stands for them all.
    pub first: &'a Party,
    pub parties: Vec<&'a Party>,
}

/// The worst first, and among those of one phase the smallest.
pub fn groups(parties: &[Party], grouping: Grouping) -> Vec<Group<'_>> {
    let mut sets = Vec::new();
    if grouping == Grouping::Expanded || parties.len() <= FEW_PARTIES {
        sets.extend(parties.iter().map(|party| vec![party]));
    } else {
        let states = alike(parties, |Party { row, .. }| {
            let report = &row.report;
            let cause = report.causes.first().map(|cause| cause.reason);
            let lacks_replicas = report.available_replicas < report.replicas;
            let is_region = report.leaves.is_some();
            (&row.stage, &report.role, report.phase, report.reason, row.revision, cause, lacks_replicas, is_region)
        });
        sets = break_up_small(states.into_iter().flat_map(by_version).flat_map(by_message));
    }
    let groups = sets.into_iter().filter_map(|parties| Some(Group { first: parties.first()?, parties }));
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_key(|group| (Reverse(group.first.row.report.phase.severity()), group.parties.len()));
    groups
}

/// Where each cluster has an image of its own, the rarest versions share a set.
fn by_version(parties: Vec<&Party>) -> Vec<Vec<&Party>> {
    let mut sets = alike(parties, |party| &party.version);
    if sets.len() > MAX_VARIANTS {
        sets.sort_by_key(|set| Reverse(set.len()));
        let common = sets.iter().take(MAX_VARIANTS - 1).filter(|set| set.len() > 1).count();
        let rare = sets.split_off(common).concat();
        sets.push(rare);
    }
    sets
}

/// Messages that name a pod or a time differ on every cluster, and say the same.
fn by_message(parties: Vec<&Party>) -> Vec<Vec<&Party>> {
    let sets = alike(parties.iter().copied(), |party| &party.row.report.message);
    if sets.len() > MAX_VARIANTS { vec![parties] } else { sets }
}

impl<'a> Group<'a> {
    pub fn clusters(&self) -> Vec<&'a str> {
        self.parties.iter().map(|party| party.row.cluster.as_str()).collect()
    }

    pub fn versions(&self) -> BTreeSet<Option<&'a str>> {
        self.parties.iter().map(|party| party.version.as_deref()).collect()
    }

    /// The sum of one of their counts.
    pub fn sum(&self, count: impl Fn(&PartyReport) -> i32) -> i64 {
        self.parties.iter().map(|party| i64::from(count(&party.row.report))).sum()
    }

    /// The sum of their leaves, if they are regions.
    pub fn leaves(&self) -> Option<Leaves> {
        self.first.row.report.leaves.as_ref()?;
        Some(self.parties.iter().filter_map(|party| party.row.report.leaves.as_deref()).cloned().sum())
    }

    /// What goes before the first party's words, where the others' differ.
    pub fn attribution(&self) -> String {
        if self.parties.iter().all(|party| party.row.report.message == self.first.row.report.message) {
            return String::new();
        }
        format!("as on {}: ", self.first.row.cluster)
    }
}
