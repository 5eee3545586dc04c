use serde_json::json;

use super::*;
use crate::{
    api::{PartyReport, Phase::*},
    initiator::instances::samples::instance,
    schedule::Halt,
};

fn row(cluster: &str, phase: Phase, available_replicas: i32) -> PartyRow {
    let report = PartyReport { role: "main".into(), phase, available_replicas, ..PartyReport::default() };
    PartyRow { cluster: cluster.into(), revision: None, stage: None, report }
}

fn after(before: &InstanceDeploymentStatus, outcome: Outcome, phases: &[Phase]) -> Report {
    let rows = Rows { parties: phases.iter().map(|phase| row("bob", *phase, 0)).collect(), ..Rows::default() };
    let instance = Instance { status: Some(before.clone()), ..instance(json!({}), json!({"parties": []})) };
    report(&instance, &outcome, rows, Timestamp::default())
}

fn halted(message: &str) -> RolloutStatus {
    RolloutStatus { has_ended: false, halt: Some(Halt { message: message.to_owned(), failed_on_member: true }) }
}

fn at(revision: i64) -> Outcome {
    Outcome { revision: Some(revision), ..Outcome::default() }
}

fn holding(status: &InstanceDeploymentStatus) -> Vec<&str> {
    status.conditions.iter().filter(|condition| condition.status == "True").map(|c| c.type_.as_str()).collect()
}

#[test]
fn the_worst_party_sets_the_phase_and_exactly_one_condition_holds() {
    let cases: [(&[Phase], _, _); 8] = [
        (&[], Progressing, "Reconciling"),
        (&[Available, Available], Available, "Ready"),
        (&[Available, PartialAvailable], PartialAvailable, "Reconciling"),
        (&[Pending, PartialAvailable], Progressing, "Reconciling"),
        (&[Available, Terminating], Progressing, "Reconciling"),
        (&[Progressing, Unknown], Unknown, "Reconciling"),
        (&[Unavailable, Unknown], Unavailable, "Reconciling"),
        (&[Unavailable, Failed], Failed, "Stalled"),
    ];
    for (parties, phase, condition) in cases {
        let status = after(&Default::default(), at(1), parties).status;
        assert_eq!((status.phase, holding(&status)), (Some(phase), vec![condition]), "{parties:?}");
    }
}

#[test]
fn a_revision_is_proven_only_by_a_finished_rollout_of_itself() {
    let ended = |revision| Outcome { rollout: RolloutStatus { has_ended: true, halt: None }, ..at(revision) };
    let cases = [(ended(2), Unknown, 2), (at(2), Available, 1), (Outcome { last_ended: Some(3), ..at(4) }, Failed, 3)];
    let proven = after(&Default::default(), ended(1), &[Available]).status;
    for (outcome, phase, revision) in cases {
        assert_eq!(
            after(&proven, outcome.clone(), &[phase]).status.last_available_revision,
            Some(revision),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_rollback_keeps_its_cause_and_stalls_the_instance_until_the_next_revision() {
    let falls_back = || Outcome { fallback: Some(1), ..at(2) };
    let started = after(&Default::default(), Outcome { rollout: halted("bob\x1b crashed"), ..falls_back() }, &[Failed]);
    assert_eq!(
        started.events.first().map(|event| (event.type_, event.reason)),
        Some((crate::runtime::events::EventType::Warning, Reason::RolledBack))
    );

    let unreadable = Outcome { problem: Some(Problem::failed(Reason::Invalid, "")), ..Outcome::default() };
    assert_eq!(after(&started.status, unreadable, &[Failed]).status.rolled_back_revision, Some(2));

    let done = after(&started.status, falls_back(), &[Available]);
    assert_eq!((holding(&done.status), done.status.rolled_back_revision), (vec!["Stalled", "RolledBack"], Some(2)));
    assert_eq!((done.summary.revision, done.summary.reason), (Some(1), Some(Reason::RolledBack)));
    assert_eq!(done.summary.message, "revision 2 failed and was rolled back to revision 1; bob crashed");
    assert_eq!(done.events, []);

    let edited = after(&done.status, at(3), &[Available]).status;
    assert_eq!((holding(&edited), edited.rolled_back_revision), (vec!["Ready"], None));
    let again = Outcome { fallback: Some(1), rollout: halted("carol crashed"), ..at(3) };
    assert!(after(&done.status, again, &[Failed]).summary.message.ends_with("carol crashed"));
}

#[test]
fn replicas_are_counted_as_the_spec_counts_them() {
    let parties = json!([{"cluster": "bob"}, {"cluster": "carol"}, {"cluster": "dave", "replicas": 1}]);
    for (mode, carol, count) in
        [("PerParty", Available, 3), ("PerParty", Unknown, 0), ("Divided", Available, 8), ("Divided", Unknown, 5)]
    {
        let spec = serde_json::from_value(json!({"replicaMode": mode, "parties": parties})).unwrap();
        let parties = vec![row("bob", Available, 4), row("carol", carol, 3), row("dave", Available, 1)];
        let rows = Rows { parties, ..Rows::default() };
        assert_eq!(available_replicas(&spec, &rows), count, "{mode} {carol}");
    }
}

#[test]
fn up_to_max_unknown_silent_parties_have_no_say_and_still_do_not_count() {
    let with = |limit: &serde_json::Value, parties: &[(Phase, i32)]| {
        let mut rows = Rows::default();
        for (number, (phase, replicas)) in parties.iter().enumerate() {
            let mut row = row(&format!("edge-{number}"), *phase, *replicas);
            row.report.replicas = *replicas;
            rows.parties.push(row);
        }
        report(&instance(json!({}), json!({"parties": [], "maxUnknown": limit})), &at(1), rows, Timestamp::default())
    };
    let (well, silent) = ((Available, 1), (Unknown, 1));
    let cases: [(_, &[_], _); 9] = [
        (json!(0), &[well, silent], Unknown),
        (json!(1), &[well, silent], Available),
        (json!(1), &[well, silent, silent], Unknown),
        (json!("49%"), &[well, silent], Unknown),
        (json!("50%"), &[well, silent], Available),
        (json!(1), &[(Progressing, 0), silent], Progressing),
        (json!("100%"), &[silent, silent], Unknown),
        (json!(1), &[(Available, 0), silent], Unknown),
        (json!(1), &[(Available, 0), (Unknown, 0)], Available),
    ];
    for (limit, parties, phase) in cases {
        let status = with(&limit, parties).status;
        let is_ready = holding(&status) == ["Ready"];
        assert_eq!((status.phase, is_ready), (Some(phase), phase == Available), "{limit} {parties:?}");
    }

    let Report { status, summary, .. } = with(&json!(2), &[silent, well, silent]);
    assert_eq!((summary.available_parties, summary.total_parties, summary.parties.len()), (1, 3, 3));
    assert_eq!(summary.message, "2 parties are Unknown, which spec.maxUnknown allows: edge-0, edge-2");
    assert_eq!(status.conditions[0].message, summary.message);
}

#[test]
fn max_unknown_allows_for_a_silent_region_and_not_for_one_whose_leaves_are_silent() {
    let instance = instance(json!({}), json!({"parties": [], "maxUnknown": 1}));
    for (reason, phase) in [(Reason::MemberUnreachable, Available), (Reason::LeavesUnknown, Unknown)] {
        let mut parties = vec![row("eu", Unknown, 0), row("us", Available, 0)];
        parties[0].report.reason = Some(reason);
        parties[0].report.leaves = serde_json::from_value(json!({"total": 3, "unknown": 3})).unwrap();
        parties[1].report.leaves = serde_json::from_value(json!({"total": 2, "available": 2})).unwrap();
        let Report { status, summary, .. } =
            report(&instance, &at(1), Rows { parties, ..Rows::default() }, Timestamp::default());
        assert_eq!((summary.phase, summary.leaf_tally.as_str()), (phase, "2/5, 3 unknown"));
        assert_eq!(status.leaves, summary.leaves);
    }
    let plain = after(&Default::default(), at(1), &[Available]);
    assert!(!json!([plain.status, plain.summary]).to_string().contains("lea"));
}
