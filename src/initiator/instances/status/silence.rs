//! Silent parties: which are news, and which have no say in how the instance is doing under `spec.maxUnknown`. Pure.

use std::collections::BTreeSet;

use super::rows::Rows;
use crate::{
    api::{InstanceSummaryStatus, PartyRow, Phase},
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

/// Whether `new` has a party or a leaf as `Unknown` that `shown` has not.
pub fn has_spread(shown: &InstanceSummaryStatus, new: &InstanceSummaryStatus) -> bool {
    fn with_rows(summary: &InstanceSummaryStatus) -> BTreeSet<(&str, &str)> {
        let unknown = summary.parties.iter().filter(|row| row.report.phase == Phase::Unknown);
        unknown.map(|row| (row.cluster.as_str(), row.report.role.as_str())).collect()
    }
    fn omitted(summary: &InstanceSummaryStatus) -> i32 {
        summary.omitted_by_phase.iter().find(|count| count.phase == Phase::Unknown).map_or(0, |count| count.parties)
    }
    fn leaves(summary: &InstanceSummaryStatus) -> i32 {
        summary.leaves.as_ref().map_or(0, |leaves| leaves.unknown)
    }
    omitted(new) > omitted(shown) || leaves(new) > leaves(shown) || !with_rows(new).is_subset(&with_rows(shown))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn summary(silent: &[&str], omitted: i32, leaves: i32) -> InstanceSummaryStatus {
        let row = |cluster| {
            let phase = if silent.contains(&cluster) { "Unknown" } else { "Available" };
            json!({"cluster": cluster, "role": "main", "phase": phase})
        };
        let summary = json!({
            "phase": "Unknown",
            "parties": [row("a"), row("b")],
            "omittedByPhase": [{"phase": "Unknown", "parties": omitted}],
            "leaves": {"total": 9, "unknown": leaves},
        });
        serde_json::from_value(summary).unwrap()
    }

    #[test]
    fn a_silence_is_news_wherever_the_summary_counts_it_and_a_return_is_not() {
        let cases = [
            ("no change", summary(&["a"], 1, 1), false),
            ("returns", summary(&[], 0, 0), false),
            ("another party", summary(&["a", "b"], 1, 1), true),
            ("one returns as another goes", summary(&["b"], 1, 1), true),
            ("a party with no row", summary(&["a"], 2, 1), true),
            ("a leaf", summary(&["a"], 1, 2), true),
        ];
        for (case, new, is_news) in cases {
            assert_eq!(has_spread(&summary(&["a"], 1, 1), &new), is_news, "{case}");
        }
    }
}
