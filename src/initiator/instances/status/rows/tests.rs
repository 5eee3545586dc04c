use serde_json::{Value, json};

use super::*;
use crate::{
    api::InstanceMirrorSpec,
    initiator::instances::samples::{fleet, mirror},
    schedule::Action,
};

/// The rows of members that each play `main`.
fn rows_of(members: &[(String, Reach, Value)], held: &BTreeMap<String, Problem>) -> Rows {
    let spec = InstanceMirrorSpec { serial: 2, ..InstanceMirrorSpec::default() }.sealed();
    let mirrors = members.iter().map(|(name, _, report)| (name.clone(), mirror(&spec, report.clone()))).collect();
    let fleet = fleet(members.iter().map(|(name, reach, _)| (name.as_str(), reach.clone())));
    let record = members.iter().map(|(name, ..)| ClusterRecord {
        name: name.clone(),
        parties: vec![PartyRecord { role: "main".into(), ..PartyRecord::default() }],
        revision: None,
        dropped_at: None,
        action: Action::Deliver,
    });
    rows(&record.collect(), held, &mirrors, &fleet)
}

fn summary(reports: impl IntoIterator<Item = Value>) -> InstanceSummaryStatus {
    let member = |(n, party)| (format!("{n:0>50}"), Reach::Fresh, json!({"parties": [party]}));
    let mut summary = InstanceSummaryStatus::default();
    rows_of(&reports.into_iter().enumerate().map(member).collect::<Vec<_>>(), &BTreeMap::new()).fill(&mut summary);
    summary
}

/// A failing party with `words` wherever a member may write some.
fn failing(words: &str) -> Value {
    json!({
        "role": "main", "phase": "Failed", "reason": "Invalid", "message": words,
        "chart": words, "images": [words],
        "activePod": {"name": words, "ip": words},
        "endpoints": [{"kind": words, "name": words, "address": words}],
        "causes": [{"object": words, "reason": "Warning", "message": words, "log": words}],
    })
}

fn well() -> Value {
    json!({"role": "main", "phase": "Available", "endpoints": [{"kind": "NodePort", "name": "web"}]})
}

#[test]
fn a_report_counts_only_for_its_own_role_on_this_version_from_a_live_member() {
    let suspended = Problem::new(Phase::Pending, Reason::Suspended, "");
    let unrendered = Problem::failed(Reason::RenderFailed, "");
    let awaiting = (Phase::Pending, Some(Reason::AwaitingMember));
    let unknown = (Phase::Unknown, Some(Reason::MemberUnreachable));
    let unsupported = json!({"phase": "Failed", "reason": "UnsupportedProtocol", "parties": []});
    let cases = [
        (Reach::Fresh, json!({}), None, (Phase::Available, None)),
        (Reach::Fresh, Value::Null, None, awaiting),
        (Reach::Fresh, json!({"digest": "earlier"}), None, awaiting),
        (Reach::Fresh, json!({"serial": 1}), None, awaiting),
        (Reach::Fresh, json!({"parties": [{"role": "other", "phase": "Available"}]}), None, awaiting),
        (Reach::Fresh, json!({"parties": "nonsense"}), None, awaiting),
        (Reach::Fresh, unsupported, None, (Phase::Failed, Some(Reason::UnsupportedProtocol))),
        (Reach::Never, json!({}), None, awaiting),
        (Reach::Lost(None), json!({}), None, unknown),
        (Reach::Duplicated("two".into()), json!({}), None, (Phase::Unknown, Some(Reason::DuplicateMember))),
        (Reach::Fresh, json!({}), Some(&suspended), (Phase::Pending, suspended.reason)),
        (Reach::Lost(None), json!({}), Some(&suspended), unknown),
        (Reach::Lost(None), json!({}), Some(&unrendered), (Phase::Failed, unrendered.reason)),
    ];
    for (reach, report, held, expected) in cases {
        let held = held.map(|held| ("bob".to_owned(), held.clone())).into_iter().collect();
        let rows = rows_of(&[("bob".into(), reach.clone(), report.clone())], &held).parties;
        let states: Vec<_> = rows.iter().map(|row| (row.report.phase, row.report.reason)).collect();
        assert_eq!(states, [expected], "{reach:?} {report} {held:?}");
    }
}

#[test]
fn control_characters_are_stripped_from_every_field() {
    let row = summary([failing("a\x1b[2J\u{9b}\u{202e}\0b\nc")]).parties.remove(0);
    let mut expected = failing("a[2Jb c");
    expected["causes"][0]["log"] = json!("a[2Jb\nc");
    assert_eq!(row.report, serde_json::from_value(expected).unwrap());
}

#[test]
fn two_thousand_long_failing_rows_fit_and_the_rest_are_counted() {
    // A quote takes two bytes in JSON.
    let party = json!({"role": "main", "phase": "Failed", "reason": "Invalid", "message": "\"é".repeat(340)});
    let summary = summary([well()].into_iter().chain(vec![party; 1999]));
    assert!(serde_json::to_vec(&summary).unwrap().len() < 250 * 1024);
    assert_eq!(summary.parties.len() + usize::try_from(summary.omitted_parties).unwrap(), 2000);
    let failed = PhaseCount { phase: Phase::Failed, parties: summary.omitted_parties - 1 };
    assert_eq!(summary.omitted_by_phase, [failed, PhaseCount { phase: Phase::Available, parties: 1 }]);
    assert!(summary.parties.len() > 500, "{}", summary.parties.len());
    let names_its_cause =
        |row: &PartyRow| row.report.reason == Some(Reason::Invalid) && row.report.message.starts_with("\"é");
    assert!(summary.parties.iter().all(names_its_cause));
}

#[test]
fn long_reports_push_out_no_other_members_row() {
    let mut long = failing(&"x".repeat(1024));
    long["chart"] = json!("x".repeat(PartyReport::MAX_CHART));
    long["images"] = json!(vec!["x".repeat(PartyReport::MAX_IMAGE); PartyReport::MAX_IMAGES]);
    let summary = summary([well()].into_iter().chain(vec![long; 199]));
    assert!(serde_json::to_vec(&summary).unwrap().len() < 250 * 1024);
    assert_eq!((summary.parties.len(), summary.omitted_parties), (200, 0));
    assert_eq!(summary.parties[199].report, serde_json::from_value(well()).unwrap());
}

#[test]
fn a_thousand_members_keep_their_rows_and_their_version() {
    let party = json!({
        "role": "main", "phase": "Available", "activePod": {"name": "web-775595d4d4-pz6jn", "ip": "10.0.0.1"},
        "images": ["registry.example/shop/web:1.2.3", "registry.example/mesh/proxy:4.5.6"],
    });
    let summary = summary(vec![party; 1000]);
    assert!(serde_json::to_vec(&summary).unwrap().len() < 250 * 1024);
    assert_eq!((summary.parties.len(), summary.versions.as_str()), (1000, "web:1.2.3 +1"));
    assert!(summary.parties.iter().all(|row| row.report.images[0].ends_with("web:1.2.3")));
}

#[test]
fn under_protocol_1_a_row_has_the_images_of_its_mirror_only_once_that_is_applied() {
    let pod = json!({"kind": "Pod", "spec": {"containers": [{"image": "app:2"}]}});
    let objects = vec![crate::api::MirrorObject::new(pod)];
    let sent = InstanceMirrorSpec { protocol: PROTOCOL, revision: 2, objects, ..Default::default() }.sealed();
    let waiting = json!([{"role": "main", "phase": "Pending", "reason": "AwaitingApproval"}]);
    let cases = [
        (json!({"revision": 2}), vec!["app:2"]),
        (json!({"revision": 1}), vec![]),
        (json!({"revision": 2, "digest": "earlier"}), vec![]),
        (json!({"revision": 2, "parties": waiting}), vec![]),
    ];
    for (report, images) in cases {
        let mirrors = [("bob".to_owned(), mirror(&sent, report.clone()))].into();
        let rows = rows(&Record::default(), &BTreeMap::new(), &mirrors, &fleet([("bob", Reach::Fresh)]));
        assert_eq!(rows.kept[0].report.images, images, "{report}");
    }
}

#[test]
fn peers_learn_no_words_of_each_other() {
    let party = json!({"role": "main", "phase": "Failed", "message": "private", "activePod": {"name": "private"}});
    let peers = rows_of(&[("bob".into(), Reach::Fresh, json!({"parties": [party]}))], &BTreeMap::new()).peers();
    assert!(peers[0].phase == Phase::Failed && !json!(peers).to_string().contains("private"));
}

#[test]
fn whatever_runs_has_a_row_and_a_dropped_one_is_never_available() {
    let spec = InstanceMirrorSpec { roles: vec!["main".into(), "db".into()], ..Default::default() }.sealed();
    let mirrors = [("bob".to_owned(), mirror(&spec, json!({})))].into();
    let held = Problem::new(Phase::Pending, Reason::Suspended, "held");
    let db = vec![PartyRecord { role: "db".into(), ..PartyRecord::default() }];
    let cases = [(Action::Retain(held.clone()), 2), (Action::Remove, 2), (Action::Hold(held), 1)];
    for (action, dropped) in cases {
        let bob = ClusterRecord { name: "bob".into(), parties: db.clone(), revision: None, dropped_at: None, action };
        let rows = rows(&Record::from_iter([bob]), &BTreeMap::new(), &mirrors, &fleet([("bob", Reach::Fresh)]));
        assert_eq!((rows.kept.len(), rows.parties.len()), (dropped, 2 - dropped));
        assert!(rows.kept.iter().all(|row| row.report.phase == Phase::Terminating));
    }
}

#[test]
fn a_closed_gate_hides_no_outage() {
    let spec = InstanceMirrorSpec { serial: 2, ..InstanceMirrorSpec::default() }.sealed();
    let parties = vec![PartyRecord { role: "main".into(), stage: Some("prod".into()), ..PartyRecord::default() }];
    let action = Action::ScaleOnly(Problem::new(Phase::Pending, Reason::AwaitingPromotion, "it waits"));
    let record =
        [ClusterRecord { name: "bob".into(), parties, revision: None, dropped_at: None, action }].into_iter().collect();
    for (phase, available, wanted) in [
        ("Available", 2, Phase::Pending),
        ("Failed", 1, Phase::Pending),
        ("Failed", 0, Phase::Unavailable),
        ("Unavailable", 0, Phase::Unavailable),
    ] {
        let party = json!({"role": "main", "phase": phase, "replicas": 2, "availableReplicas": available});
        let mirrors = [("bob".to_owned(), mirror(&spec, json!({"parties": [party]})))].into();
        let row = rows(&record, &BTreeMap::new(), &mirrors, &fleet([("bob", Reach::Fresh)])).parties.remove(0);
        assert_eq!(row.report.phase, wanted, "{phase} {available}");
        assert!(row.report.message.starts_with("it waits"));
    }
}

#[test]
fn a_regions_counts_are_shown_only_as_far_as_they_are_current() {
    let causes = json!([{"cluster": "a\u{1b}[2J", "phase": "Unknown", "message": "silent\n"}]);
    let leaves = json!({"total": 9, "available": 8, "unknown": 1, "causes": causes});
    let region = json!({"role": "main", "phase": "Unknown", "reason": "LeavesUnknown", "leaves": leaves});
    let waits = Problem::new(Phase::Pending, Reason::AwaitingRollout, "later");
    let unrendered = Problem::failed(Reason::RenderFailed, "");
    let cases = [
        (Reach::Fresh, json!({}), None, "8/9, 1 unknown", None),
        (Reach::Fresh, json!({"serial": 1}), None, "0/9, 1 unknown, 8 pending", None),
        (Reach::Fresh, json!({}), Some(&waits), "0/9, 1 unknown, 8 pending", Some(Phase::Unknown)),
        (Reach::Lost(None), json!({}), None, "0/9, 9 unknown", None),
        (Reach::Lost(None), json!({}), Some(&waits), "0/9, 9 unknown", None),
        (Reach::Lost(None), json!({}), Some(&unrendered), "0/9, 9 unknown", None),
    ];
    for (reach, mut report, held, tally, running_phase) in cases {
        report["parties"] = json!([region]);
        let causes = if reach == Reach::Fresh { vec![("a[2J", "silent")] } else { Vec::new() };
        let held = held.map(|held| ("eu".to_owned(), held.clone())).into_iter().collect();
        let row = rows_of(&[("eu".to_owned(), reach, report)], &held).parties.remove(0).report;
        let leaves = row.leaves.unwrap();
        assert_eq!((leaves.tally().as_str(), row.running_phase), (tally, running_phase));
        assert_eq!(Vec::from_iter(leaves.causes.iter().map(|it| (it.cluster.as_str(), it.message.as_str()))), causes);
    }
}
