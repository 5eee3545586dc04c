//! What an instance's status says about its stages. Pure.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    api::{PartyRow, Phase, Reason, StageState, StageStatus},
    runtime::{conditions::Conditions, text},
    schedule,
};

/// A halt's message quotes a member, and every later stage repeats it.
const MAX_MESSAGE: usize = 300;

/// The scheduler knows only that a cluster is not available yet. Its row tells whether it waits for something else.
pub fn explained(stages: &[StageStatus], rows: &[PartyRow]) -> Vec<StageStatus> {
    let mut stages = stages.to_vec();
    for stage in &mut stages {
        if stage.state == StageState::RollingOut
            && let Some(row) = rows.iter().find(|row| row.stage.as_ref() == Some(&stage.name) && waits_outside(row))
        {
            stage.message = format!("{}: {}", schedule::party_name(&row.cluster, &row.report.role), row.report.message);
        }
        stage.message = text::line(&stage.message, MAX_MESSAGE);
    }
    stages
}

fn waits_outside(row: &PartyRow) -> bool {
    use Reason::{AwaitingApproval, AwaitingDependency, AwaitingRegion, AwaitingWindow};
    row.report.phase != Phase::Available
        && matches!(row.report.reason, Some(AwaitingApproval | AwaitingDependency | AwaitingRegion | AwaitingWindow))
}

/// What the instance as a whole says in place of its parties' `phase` and `reason`, if a gate is closed. Even if no
/// share changes behind that gate, the instance is not as its spec says: a cluster that joins would get something else.
pub fn closed_gate(stages: &[StageStatus], phase: Phase, reason: Reason) -> Option<(Reason, String)> {
    let parties_only_wait = phase == Phase::Available
        || (phase == Phase::Progressing && matches!(reason, Reason::AwaitingRollout | Reason::AwaitingPromotion));
    if !parties_only_wait || !stages.iter().any(|stage| stage.state.is_at_gate()) {
        return None;
    }
    let awaited = StageStatus::awaited(stages)?;
    let reason = match awaited.state {
        StageState::AwaitingPromotion => Reason::AwaitingPromotion,
        _ => Reason::AwaitingRollout,
    };
    Some((reason, awaited.message.clone()))
}

pub fn conditions(stages: &[StageStatus], maker: &Conditions) -> Vec<Condition> {
    let condition = |StageStatus { name, state, message, .. }: &StageStatus| {
        maker.make(StageStatus::condition_type(name), *state == StageState::Complete, state, message)
    };
    stages.iter().map(condition).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{StageState::*, *};

    fn stages(states: &[StageState]) -> Vec<StageStatus> {
        let stage = |state: &StageState| StageStatus {
            name: state.to_string(),
            state: *state,
            message: state.to_string(),
            ..Default::default()
        };
        states.iter().map(stage).collect()
    }

    #[test]
    fn a_closed_gate_speaks_for_the_instance_unless_a_party_has_more_to_say() {
        let (available, waiting) =
            ((Phase::Available, Reason::Available), (Phase::Progressing, Reason::AwaitingRollout));
        for (states, (phase, reason), wanted) in [
            ([Soaking, Waiting], available, Some((Reason::AwaitingRollout, "Soaking"))),
            ([Unproven, AwaitingPromotion], waiting, Some((Reason::AwaitingPromotion, "AwaitingPromotion"))),
            ([Complete, Soaking], available, None),
            ([RollingOut, Waiting], (Phase::Progressing, Reason::ImagePullBackOff), None),
            ([Complete, AwaitingPromotion], (Phase::Unknown, Reason::MemberUnreachable), None),
        ] {
            let wanted = wanted.map(|(reason, message)| (reason, message.to_owned()));
            assert_eq!(closed_gate(&stages(&states), phase, reason), wanted, "{states:?}");
        }
    }

    #[test]
    fn a_stage_names_what_its_cluster_waits_for() {
        let row = |cluster, stage, reason| {
            let row = json!({"cluster": cluster, "stage": stage, "role": "main", "phase": "Pending", "reason": reason, "message": "later"});
            serde_json::from_value(row).unwrap()
        };
        let rows = [
            row("a", "Waiting", "AwaitingWindow"),
            row("b", "RollingOut", "AwaitingRollout"),
            row("c", "RollingOut", "AwaitingDependency"),
        ];
        let messages: Vec<_> =
            explained(&stages(&[RollingOut, Waiting]), &rows).into_iter().map(|stage| stage.message).collect();
        assert_eq!(messages, ["c: later", "Waiting"]);
    }
}
