//! What the record says, how it is stored, and how it is got back.

use serde_json::{Value, json};

use super::samples::{decide, fleet, inputs, mirror, spec};
use crate::{
    api::{InstanceMirrorSpec, Reason},
    problem::Problem,
    schedule::{Previous, Running, ShareChange},
};

fn running(spec: &InstanceMirrorSpec) -> Running<'_> {
    Running { spec: Some(spec), ..Running::default() }
}

/// bob and carol are in eu, and dave in us. All three run one replica of revision 1, and have to change.
fn stored_after(fields: Value) -> Value {
    let (fleet, mirror) = (fleet([("bob", "eu"), ("carol", "eu"), ("dave", "us")]), mirror(1));
    let previous = Previous::recover(None, None, ["bob", "carol", "dave"].map(|cluster| (cluster, running(&mirror))));
    json!(decide(&inputs(&spec(fields), &fleet, &previous), |_| ShareChange::Changed).record.to_stored().groups)
}

#[test]
fn it_says_who_runs_what_count_at_which_revision_and_why() {
    let parties = json!([{"cluster": "dave", "replicas": 5}, {"selector": {}}]);
    let expected = json!([
        {"clusters": ["dave"], "role": "main", "reason": "Named", "entry": 0, "replicas": 5, "revision": 2},
        {"clusters": ["bob", "carol"], "role": "main", "reason": "Selected", "entry": 1, "replicas": 3, "revision": 2},
    ]);
    assert_eq!(stored_after(json!({"replicas": 3, "parties": parties})), expected);
}

#[test]
fn a_cluster_that_waits_its_turn_has_the_old_revision_and_the_new_count() {
    let groups = stored_after(json!({"replicas": 3, "rollout": {}, "parties": [{"selector": {}}]}));
    let waiting = json!({
        "clusters": ["carol", "dave"], "role": "main", "reason": "Selected", "entry": 0,
        "replicas": 3, "revision": 1, "heldBy": "AwaitingRollout",
    });
    assert_eq!(groups[1], waiting);
}

#[test]
fn under_suspend_every_cluster_keeps_what_it_has_and_the_dropped_ones_stay_listed() {
    let expected = json!([
        {"clusters": ["bob"], "role": "main", "reason": "Named", "entry": 0, "replicas": 1, "revision": 1, "heldBy": "Suspended", "grownFrom": 0},
        {"clusters": ["carol", "dave"], "role": "main", "reason": "Dropped", "replicas": 1, "revision": 1, "heldBy": "Suspended"},
    ]);
    assert_eq!(
        stored_after(
            json!({"replicas": 3, "suspend": true, "bulkRemovalDelay": "0s", "parties": [{"cluster": "bob"}]})
        ),
        expected
    );
}

#[test]
fn a_cluster_is_dropped_by_a_selector_only_while_its_labels_are_known() {
    let (fleet, mirror) = (fleet([("bob", "us")]), mirror(1));
    let previous = Previous::recover(None, None, ["bob", "deleted"].map(|cluster| (cluster, running(&mirror))));
    let held_by = |parties: Value| -> Vec<_> {
        let spec = spec(json!({"parties": parties, "bulkRemovalDelay": "0s"}));
        let decision = decide(&inputs(&spec, &fleet, &previous), |_| ShareChange::Changed);
        ["bob", "deleted"].map(|cluster| decision.record.get(cluster).unwrap().held_by()).into()
    };
    let in_eu = json!([{"selector": {"matchLabels": {"region": "eu"}}}]);
    assert_eq!(held_by(in_eu), [None, Some(Reason::MemberNotFound)]);
    assert_eq!(held_by(json!([{"cluster": "carol", "replicas": 0}])), [None, None]);
}

#[test]
fn the_mirrors_correct_a_stored_record_that_is_behind_them() {
    let group =
        json!({"clusters": ["bob", "removed"], "role": "main", "reason": "Named", "replicas": 9, "revision": 9});
    let stored = serde_json::from_value(json!({"groups": [group]})).unwrap();
    let mirror = mirror(4);
    let recovered = Previous::recover(None, Some(&stored), [("bob", running(&mirror)), ("new", running(&mirror))]);
    let expected = json!([
        {"clusters": ["bob"], "role": "main", "reason": "Named", "replicas": 4, "revision": 1, "heldBy": "Invalid"},
        {"clusters": ["new"], "role": "main", "replicas": 4, "revision": 1, "heldBy": "Invalid"},
    ]);
    assert_eq!(json!(recovered.held_by(&Problem::failed(Reason::Invalid, "")).to_stored().groups), expected);
}

#[test]
fn five_thousand_parties_are_stored_whole_and_no_record_passes_320_kib() {
    let names: Vec<_> = (0..5000).map(|n| format!("{n:0>50}")).collect();
    let fleet = fleet(names.iter().map(|name| (name.as_str(), "eu")));
    let own_entries = names.iter().take(255).map(|name| json!({"cluster": name, "replicas": i32::MAX}));
    let mut spec = spec(json!({"parties": own_entries.chain([json!({"selector": {}})]).collect::<Vec<_>>()}));
    let usual = decide(&inputs(&spec, &fleet, &Previous::default()), |_| ShareChange::Changed).record.to_stored();
    assert_eq!((usual.groups.len(), usual.omitted_parties), (256, 0));

    // Each cluster is held at a count of its own, so none shares a group.
    spec.suspend = true;
    let mirrors: Vec<_> =
        (0..5000).map(|n| InstanceMirrorSpec { revision: i64::MAX, ..mirror(i32::MAX - n) }).collect();
    let previous = Previous::recover(None, None, names.iter().map(String::as_str).zip(mirrors.iter().map(running)));
    let worst = decide(&inputs(&spec, &fleet, &previous), |_| ShareChange::Changed).record.to_stored();
    assert_eq!(worst.groups.len() + usize::try_from(worst.omitted_parties).unwrap(), 5000);
    for stored in [usual, worst] {
        assert!(serde_json::to_vec(&stored).unwrap().len() <= 320 * 1024);
    }
}
