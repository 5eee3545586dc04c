//! What `--wait` makes of parties whose change is held back: what they await, and whether they have been scaled.

use super::{rollout, watched::Observed};
use crate::{
    api::{PartyRow, Phase, Reason, Schedule, StageState, StageStatus},
    initiator::instances::status,
    runtime::text,
};

/// The command that passes a gate, if the rollout has met one.
pub fn command_for_gate(observed: &Observed) -> Option<String> {
    let summary = observed.current_status()?;
    let gate = StageStatus::awaited(&summary.stages).filter(|stage| stage.state == StageState::AwaitingPromotion)?;
    let command = rollout::promote_command(&observed.namespace, &observed.name, Some(&gate.name), summary.revision);
    Some(text::line(&command, 1024))
}

/// Says what is awaited, where that may take days. Each note is printed once.
#[derive(Default)]
pub struct Notes {
    gate: Option<String>,
    reasons: Vec<Reason>,
}

impl Notes {
    pub fn new_in(&mut self, observed: &Observed) -> Vec<String> {
        let mut notes = Vec::new();
        let gate = command_for_gate(observed);
        if let Some(command) = &gate
            && gate != self.gate
        {
            notes.push(format!("The rollout is at a gate. Waiting for a person to run:\n  {command}"));
        }
        self.gate = gate;
        for row in rows(observed) {
            use Reason::{AwaitingApproval, AwaitingDependency, AwaitingRegion, AwaitingWindow};
            if let Some(reason @ (AwaitingApproval | AwaitingDependency | AwaitingRegion | AwaitingWindow)) =
                row.report.reason
                && !self.reasons.contains(&reason)
            {
                self.reasons.push(reason);
                notes.push(text::line(&format!("Waiting for {}", status::describe(row)), 1024));
            }
        }
        notes
    }
}

fn rows(observed: &Observed) -> &[PartyRow] {
    observed.current_status().map_or(&[], |summary| &summary.parties)
}

/// Whether a change is held back from it in a way that lets a new count through.
fn is_held(row: &PartyRow) -> bool {
    use Reason::{AwaitingDependency, AwaitingPromotion, AwaitingRollout, AwaitingWindow};
    row.report.phase == Phase::Pending
        && matches!(row.report.reason, Some(AwaitingDependency | AwaitingPromotion | AwaitingRollout | AwaitingWindow))
}

/// Whether a party's count waits with the change: it has nothing yet that could be scaled, or it needs an approval.
pub fn holds_back_a_count(observed: &Observed) -> bool {
    let needs_approval = |row: &PartyRow| row.report.reason == Some(Reason::AwaitingApproval);
    rows(observed).iter().any(|row| needs_approval(row) || (is_held(row) && row.revision.is_none()))
}

/// Whether all that the instance lacks is a change that is held back, and the parties that wait for it have their
/// counts. `is_scaled` tells those whose counts matter.
pub fn has_counts(observed: &Observed, is_scaled: &dyn Fn(&PartyRow) -> bool) -> bool {
    let Some(summary) = observed.current_status() else { return false };
    let Some(status) = observed.instance.as_ref().and_then(|instance| instance.status.as_ref()) else { return false };
    let Some(schedule) = &status.schedule else { return false };
    let rows = &summary.parties;
    // The worst rows come first, so those that are left out are well if a listed one is.
    let are_omitted_well = summary.omitted_parties == 0 || rows.iter().any(|row| row.report.phase == Phase::Available);
    // In an instance that is Progressing, the parties in any worse phase are stood in for, or tolerated.
    let is_unfinished = |phase| matches!(phase, Phase::PartialAvailable | Phase::Pending | Phase::Progressing);
    let mut unfinished = rows.iter().filter(|row| is_unfinished(row.report.phase));
    status.observed_generation == Some(summary.observed_generation)
        && summary.phase == Phase::Progressing
        && are_omitted_well
        && rows.iter().any(is_held)
        && unfinished.all(|row| is_held(row) && (!is_scaled(row) || runs_its_count(row, schedule)))
}

fn runs_its_count(PartyRow { cluster, report, .. }: &PartyRow, schedule: &Schedule) -> bool {
    let group = schedule.groups.iter().find(|group| group.role == report.role && group.clusters.contains(cluster));
    group.is_some_and(|group| group.share.or(group.replicas) == Some(report.replicas))
        && report.available_replicas >= report.replicas
        && report.running_phase.is_none()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::store::Cached;

    /// bob is to run 3 replicas. His row is `change` on top of one that has them, and waits at a gate.
    fn observed(change: &Value) -> Observed {
        let mut bob = json!({
            "cluster": "bob", "role": "main", "revision": 1, "phase": "Pending", "reason": "AwaitingPromotion",
            "message": "later", "replicas": 3, "availableReplicas": 3,
        });
        json_patch::merge(&mut bob, change);
        let summary = json!({
            "metadata": {"ownerReferences": [{"apiVersion": "v", "kind": "K", "name": "a", "uid": "u"}]},
            "status": {"observedGeneration": 2, "phase": "Progressing", "parties": [bob]},
        });
        let schedule = json!({"groups": [{"clusters": ["bob"], "role": "main", "replicas": 3}]});
        let instance = json!({
            "metadata": {"uid": "u", "generation": 2}, "status": {"observedGeneration": 2, "schedule": schedule},
        });
        Observed {
            summary: Some(Arc::new(Cached::read(&summary.to_string()))),
            instance: Some(Arc::new(Cached::read(&instance.to_string()))),
            ..Observed::default()
        }
    }

    #[test]
    fn a_party_that_waits_for_a_change_is_scaled_once_it_runs_its_count() {
        let cases = [
            (json!({}), true),
            (json!({"reason": "AwaitingDependency"}), true),
            (json!({"reason": "AwaitingWindow"}), true),
            (json!({"reason": "AwaitingMember"}), false),
            (json!({"phase": "Progressing", "reason": null}), false),
            (json!({"replicas": 5, "availableReplicas": 5}), false),
            (json!({"availableReplicas": 2}), false),
            (json!({"runningPhase": "Progressing"}), false),
        ];
        for (change, wanted) in cases {
            assert_eq!(has_counts(&observed(&change), &|_| true), wanted, "{change}");
        }
        assert!(has_counts(&observed(&json!({"replicas": 5})), &|_| false), "it keeps a count of its own");
    }

    #[test]
    fn a_long_wait_is_named_once() {
        let (mut notes, waiting) = (Notes::default(), observed(&json!({"reason": "AwaitingWindow"})));
        let said = notes.new_in(&waiting);
        assert!(said.len() == 1 && said[0].contains("bob") && said[0].contains("later"), "{said:?}");
        assert!(notes.new_in(&waiting).is_empty());
    }
}
