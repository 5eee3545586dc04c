use serde_json::Value;

use super::*;
use crate::schedule::{Fleet, Member};

/// Scales to 3, for a user who sees only a summary with rows for bob and carol.
fn scaled(spec: Value, cluster: Option<&str>) -> Result<Value, String> {
    let row = |cluster| json!({"cluster": cluster, "role": "main", "phase": "Available"});
    let rows: Vec<_> = serde_json::from_value(json!([row("bob"), row("carol")])).unwrap();
    let request = Request { name: "web", replicas: 3, cluster, role: None };
    let parties = Whereabouts { rows: &rows, ..Whereabouts::default() };
    let scaled = scale(&serde_json::from_value(spec).unwrap(), &request, &parties);
    scaled.map(|scaled| json!(scaled.spec)).map_err(|error| error.to_string())
}

#[test]
fn a_chart_is_scaled_through_its_values() {
    let spec = json!({"chart": {"ref": "oci://r/c", "values": {"a": null}}, "parties": [{"selector": {}}]});
    assert_eq!(scaled(spec.clone(), None).unwrap()["chart"]["values"], json!({"a": null, "replicaCount": 3}));
    let parties = json!([{"cluster": "carol", "values": {"replicaCount": 3}}, {"selector": {}}]);
    assert_eq!(scaled(spec, Some("carol")).unwrap()["parties"], parties);
}

#[test]
fn a_count_of_its_own_replaces_a_weight() {
    let spec = json!({"template": {}, "replicaMode": "Divided", "parties": [{"selector": {}, "weight": 2}]});
    let parties = json!([{"cluster": "bob", "replicas": 3}, {"selector": {}, "weight": 2}]);
    assert_eq!(scaled(spec, Some("bob")).unwrap()["parties"], parties);
}

#[test]
fn an_autoscaler_is_named_only_where_the_count_was_meant() {
    let row = |cluster| json!({"cluster": cluster, "role": "main", "phase": "Available", "reason": "ReplicasIgnored", "message": "why"});
    let rows: Vec<_> = serde_json::from_value(json!([row("bob"), row("carol")])).unwrap();
    let spec = json!({"template": {}, "parties": [{"cluster": "bob", "replicas": 1}, {"cluster": "carol"}]});
    let spec = serde_json::from_value(spec).unwrap();
    for (cluster, named) in [(None, "carol: why"), (Some("bob"), "bob: why")] {
        let request = Request { name: "web", replicas: 3, cluster, role: None };
        let scaled = scale(&spec, &request, &Whereabouts { rows: &rows, ..Whereabouts::default() }).unwrap();
        assert_eq!(scaled.overruled(&request, &rows), [named]);
    }
}

#[test]
fn a_selector_is_never_guessed() {
    let spec = json!({"template": {}, "parties": [{"selector": {"matchLabels": {"a": "b"}}}, {"selector": {}}]});
    assert!(scaled(spec.clone(), Some("bob")).unwrap_err().contains("the right to list MemberClusters"));
    assert_eq!(scaled(spec, None).unwrap()["replicas"], 3);
}

#[test]
fn the_controllers_record_tells_which_selector_places_a_cluster() {
    let parties = json!([{"selector": {"matchLabels": {"a": "b"}}}, {"selector": {}, "config": {"f": "1"}}]);
    let spec = serde_json::from_value(json!({"template": {}, "parties": parties})).unwrap();
    let schedule = serde_json::from_value(json!({"groups": [{"clusters": ["bob"], "entry": 1}]})).unwrap();
    let request = Request { name: "web", replicas: 3, cluster: Some("bob"), role: None };
    let scaled = scale(&spec, &request, &Whereabouts { schedule: Some(&schedule), ..Whereabouts::default() });
    let own_entry = json!({"cluster": "bob", "replicas": 3, "config": {"f": "1"}});
    assert_eq!(json!(scaled.unwrap().spec.parties), json!([parties[0], own_entry, parties[1]]));
}

#[test]
fn a_patch_that_sets_the_replicas_is_named() {
    for (path, value) in [("/spec/replicas", json!(1)), ("/spec", json!({"replicas": 1}))] {
        let patch = json!({"target": {"kind": "Deployment"}, "patch": [{"op": "add", "path": path, "value": value}]});
        let spec = json!({"template": {}, "parties": [{"cluster": "bob", "patches": [patch]}]});
        assert!(scaled(spec, Some("bob")).unwrap_err().contains("a patch of spec.parties[0]"), "{path}");
    }
}

#[test]
fn an_override_that_sets_the_count_is_named() {
    let small = Member { labels: [("size".into(), "small".into())].into(), ..Member::default() };
    let fleet = Fleet::from_iter([("bob".into(), small), ("carol".into(), Member::default())]);
    let scaled = |mut spec: Value, cluster, fleet| {
        spec["parties"] = json!([{"cluster": "bob"}, {"cluster": "carol"}]);
        spec["overrides"][0]["selector"] = json!({"matchLabels": {"size": "small"}});
        let request = Request { name: "web", replicas: 3, cluster, role: None };
        let whereabouts = Whereabouts { fleet, ..Whereabouts::default() };
        let scaled = scale(&serde_json::from_value(spec).unwrap(), &request, &whereabouts);
        scaled.map_or_else(|error| error.to_string(), |scaled| scaled.notes.join(" "))
    };
    let patch =
        json!({"target": {"kind": "Deployment"}, "patch": [{"op": "add", "path": "/spec/replicas", "value": 1}]});
    let patched = json!({"template": {}, "overrides": [{"patches": [patch]}]});
    let chart = json!({"chart": {"ref": "oci://r/c"}, "overrides": [{"values": {"replicaCount": 1}}]});
    for spec in [&patched, &chart] {
        assert!(scaled(spec.clone(), None, Some(&fleet)).contains("keep a count of their own: bob/main."));
        assert!(scaled(spec.clone(), None, None).contains("spec.overrides[0] matches"));
    }
    assert!(scaled(patched.clone(), Some("bob"), Some(&fleet)).contains("a patch of spec.overrides[0]"));
    assert_eq!(scaled(patched, Some("carol"), Some(&fleet)), "");
    assert!(!scaled(chart, Some("bob"), Some(&fleet)).contains("overrides"));
}
