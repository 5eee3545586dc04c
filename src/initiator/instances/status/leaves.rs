//! Adds up the clusters that run an instance in the end: a party's own, or those that a region has counted. Pure.

use std::cmp::Reverse;

use crate::{
    api::{LeafCause, Leaves, PartyReport, PartyRow, Phase, Reason},
    initiator::instances::upstream,
    runtime::{stored::Meta, text},
};

/// An instance's `status.leaves` and `status.leafTally`. One that another initiator has sent here is counted for that
/// initiator's sake, and people read its parties.
pub fn for_status(parties: &[PartyRow], instance: &Meta) -> (Option<Box<Leaves>>, String) {
    if has_regions(parties) {
        let leaves = total(parties);
        let tally = leaves.tally();
        (Some(Box::new(leaves)), tally)
    } else if upstream::has_sent(instance) {
        (Some(Box::new(total(parties))), String::new())
    } else {
        (None, String::new())
    }
}

pub fn has_regions(parties: &[PartyRow]) -> bool {
    parties.iter().any(|row| row.report.leaves.is_some())
}

/// `parties` has each cluster's roles next to each other. A cluster counts once, as its worst role does.
fn total(parties: &[PartyRow]) -> Leaves {
    let clusters = parties.chunk_by(|one, next| one.cluster == next.cluster);
    let worst_roles =
        clusters.filter_map(|roles| roles.iter().min_by_key(|row| Reverse(state(&row.report).severity())));
    worst_roles.map(of_cluster).sum()
}

fn of_cluster(PartyRow { cluster, report, .. }: &PartyRow) -> Leaves {
    let mut leaves = report.leaves.as_deref().cloned().unwrap_or_else(|| one_leaf(state(report)));
    for cause in &mut leaves.causes {
        cause.cluster = text::line(&format!("{cluster}/{}", cause.cluster), LeafCause::MAX_CLUSTER);
    }
    if leaves.causes.is_empty() && has_a_cause(report) {
        let message = text::line(&report.message, LeafCause::MAX_MESSAGE);
        leaves.causes.push(LeafCause {
            cluster: cluster.clone(),
            phase: state(report),
            reason: report.reason,
            message,
        });
    }
    leaves
}

fn one_leaf(phase: Phase) -> Leaves {
    let one = Leaves { total: 1, ..Leaves::default() };
    match phase {
        Phase::Available => Leaves { available: 1, ..one },
        Phase::Failed | Phase::Unavailable | Phase::PartialAvailable => Leaves { failing: 1, ..one },
        Phase::Unknown => Leaves { unknown: 1, ..one },
        Phase::Pending | Phase::Progressing | Phase::Terminating => one,
    }
}

/// A wait for a change must not hide that what runs meanwhile is not well.
fn state(report: &PartyReport) -> Phase {
    match (report.phase, report.running_phase) {
        (Phase::Pending, Some(running)) => running,
        (phase, _) => phase,
    }
}

/// A party that crashes is `Progressing` until its deadline, so the reason counts as well as the phase.
fn has_a_cause(report: &PartyReport) -> bool {
    use Reason::{AwaitingMember, AwaitingPromotion, AwaitingRollout, Rendering};
    match state(report) {
        Phase::Available => false,
        Phase::Pending | Phase::Progressing | Phase::Terminating => {
            !matches!(report.reason, None | Some(AwaitingMember | AwaitingPromotion | AwaitingRollout | Rendering))
        }
        Phase::Failed | Phase::Unavailable | Phase::PartialAvailable | Phase::Unknown => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn row(cluster: &str, change: Value) -> PartyRow {
        let mut row = json!({"cluster": cluster, "role": "main", "phase": "Available"});
        json_patch::merge(&mut row, &change);
        serde_json::from_value(row).unwrap()
    }

    fn culprits(leaves: &Leaves) -> Vec<&str> {
        leaves.causes.iter().map(|cause| cause.cluster.as_str()).collect()
    }

    #[test]
    fn each_cluster_counts_once_and_the_worst_come_first() {
        let leaves = total(&[
            row("well", json!({})),
            row("turn", json!({"phase": "Pending", "reason": "AwaitingRollout"})),
            row("crash", json!({"phase": "Progressing", "reason": "CrashLoopBackOff"})),
            row("held", json!({"phase": "Pending", "reason": "AwaitingRollout", "runningPhase": "Unavailable"})),
            row("silent", json!({"phase": "Unknown"})),
            row("two", json!({"role": "host"})),
            row("two", json!({"role": "guest", "phase": "Failed"})),
        ]);
        assert_eq!(leaves.to_string(), "1/6 leaves available, 2 failing, 1 unknown, 2 pending");
        assert_eq!(culprits(&leaves), ["two", "held", "silent", "crash"]);
    }

    #[test]
    fn three_levels_add_up_and_name_the_way_to_a_leaf() {
        let north = total(&[row("a", json!({})), row("b", json!({"phase": "Failed", "message": "broken"}))]);
        let europe = total(&[
            row("north", json!({"phase": "Failed", "leaves": north})),
            row("south", json!({"phase": "Unknown", "leaves": {"total": 40, "unknown": 40}})),
        ]);
        let world = total(&[
            row("europe", json!({"phase": "Failed", "leaves": europe})),
            row("asia", json!({"leaves": {"total": 100, "available": 100}})),
            row("uncounted", json!({"phase": "Pending", "reason": "AwaitingApproval"})),
        ]);
        assert_eq!(world.tally(), "101/143, 1 failing, 40 unknown, 1 pending");
        assert_eq!(culprits(&world), ["europe/north/b", "europe/south", "uncounted"]);
        assert_eq!(world.causes[0].message, "broken");
    }

    #[test]
    fn a_region_cannot_take_the_total_past_its_schema() {
        let causes = vec![json!({"cluster": "x".repeat(255), "phase": "Failed"}); 5];
        let huge = json!({"leaves": {"total": i32::MAX, "failing": i32::MAX, "unknown": i32::MAX, "causes": causes}});
        let long = json!({"phase": "Failed", "message": "y".repeat(1024)});
        let leaves = total(&[row("a", long), row("b", huge.clone()), row("c", huge)]);
        assert_eq!((leaves.total, leaves.causes.len()), (i32::MAX, 5));
        assert!(leaves.causes.iter().all(|cause| cause.cluster.len() <= 255 && cause.message.len() <= 512));
        assert!(!leaves.tally().contains("pending"));
    }
}
