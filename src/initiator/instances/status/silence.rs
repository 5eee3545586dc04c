//! `spec.maxUnknown`: which silent parties have no say in how the instance is doing. Pure.

use std::collections::BTreeSet;

use super::rows::Rows;
use crate::{
    api::{PartyRow, Phase},
    schedule::{list, party_name},
};

/// The positions among the parties of those that are `Unknown`, if there are no more than `limit` and the others show that
/// the instance runs. Those that have stand-ins have no say as it is, and do not count.
pub fn tolerated(rows: &Rows, limit: usize) -> BTreeSet<usize> {
    let parties = rows.parties.iter().enumerate().filter(|(position, _)| !rows.stood_in_for.contains(position));
    let (silent, heard): (Vec<_>, Vec<_>) = parties.partition(|(_, row)| row.report.is_silent());
    let is_idle = |(_, row): &(usize, &PartyRow)| row.report.phase == Phase::Available && row.report.replicas == 0;
    let has_replicas = |(_, row): &(usize, &PartyRow)| row.report.replicas > 0;
    let only_the_silent_run_it = heard.is_empty() || (heard.iter().all(is_idle) && silent.iter().any(has_replicas));
    if silent.len() > limit || only_the_silent_run_it {
        return BTreeSet::new();
    }
    silent.into_iter().map(|(position, _)| position).collect()
}

/// For an instance that is available although parties are tolerated.
pub fn describe(rows: &Rows) -> String {
    let silent = rows.tolerated.iter().filter_map(|position| rows.parties.get(*position));
    let names = list(silent.map(|row| party_name(&row.cluster, &row.report.role)));
    match rows.tolerated.len() {
        1 => format!("1 party is Unknown, which spec.maxUnknown allows: {names}"),
        count => format!("{count} parties are Unknown, which spec.maxUnknown allows: {names}"),
    }
}
