//! `fedsync history` and `fedsync rollback`.

use serde_json::{Value, json};

use crate::world::{World, eventually, image, mentions, on, refused};

/// Each revision's number and cause, once the spec's own is among them.
fn causes(w: &World) -> Value {
    eventually("the spec is recorded", || {
        let history: Vec<Value> = serde_json::from_str(&w.alice.says("history web -o json")).unwrap();
        assert_eq!(history.last().unwrap()["current"], true);
        Some(history.iter().map(|one| json!([one["revision"], one["cause"]])).collect())
    })
}

#[test]
fn a_rollback_restores_what_ran_and_keeps_todays_parties_and_scale() {
    let w = World::shared("rollback");
    w.running("web", json!({"replicas": 1}));
    refused(w.alice.typed("rollback web"), "no earlier revision");
    let annotations = json!({"kubernetes.io/change-cause": "new\u{1b}[2J tag", "other": "kept"});
    let mut spec = image("app:2");
    json_patch::merge(&mut spec, &json!({"replicas": 3, "config": {"a": "b"}}));
    json_patch::merge(&mut spec, &on(&["bob", "carol"]));
    w.alice.patch("InstanceDeployment", "web", json!({"metadata": {"annotations": annotations}, "spec": spec}));
    w.alice.await_phase("web", "Available");
    let history = w.alice.says("history web");
    mentions(&history, &["2 (current)", "new[2J tag", "containers[0].image: app:1 -> app:2", "config added"]);
    mentions(&w.alice.says("history web --revision 2"), &["# Revision 2", "since revision 1", "+  a: b"]);

    refused(w.alice.typed("rollback web --to-revision 7"), "no revision 7; those kept are: 1, 2");
    refused(w.alice.typed("history web --revision 0"), "no revision 0");
    refused(w.alice.typed("history nope"), "there is no instance \"nope\"");
    refused(w.alice.typed("rollback nope"), "there is no instance \"nope\"");
    mentions(&w.alice.says("rollback web --to-revision 2"), &["already runs"]);

    let editor = w.alice.kubeconfig_with_role("edit");
    w.alice.says(&format!("rollback web --wait --kubeconfig {}", editor.display()));
    for member in [&w.bob, &w.carol] {
        let status = &member.json("Deployment", "web")["status"];
        assert_eq!((member.image("web"), &status["updatedReplicas"]), (json!("app:1"), &json!(3)));
    }
    let instance = w.alice.json("InstanceDeployment", "web");
    assert_eq!(
        (&instance["spec"]["config"], &instance["metadata"]["annotations"]["other"]),
        (&Value::Null, &json!("kept"))
    );
}

#[test]
fn a_cause_is_shown_only_for_the_change_that_set_it() {
    let w = World::shared("causes");
    w.running("web", json!({"revisionHistoryLimit": 1}));
    w.alice.edit("web", image("app:2"));
    assert_eq!(causes(&w), json!([[1, ""], [2, ""]]));
    w.alice.says("rollback web");
    eventually("the rollback is named", || assert_eq!(causes(&w), json!([[2, ""], [3, "rollback to revision 1"]])));
    w.alice.edit("web", image("app:2"));
    assert_eq!(causes(&w), json!([[3, "rollback to revision 1"], [4, ""]]));
    w.alice.edit("web", image("app:3"));
    eventually("the cause is not passed on", || assert_eq!(causes(&w), json!([[4, ""], [5, ""]])));
}
