//! `fedsync status`: the fleet, one instance's tree, and waiting for an outcome.

use std::time::Duration;

use fedsync::testbed::{Hold, run};
use serde_json::{Value, json};

use crate::world::{Session, World, image, instance, mentions, must, on, refused, stays};

#[test]
fn the_fleet_and_the_tree_are_shown_to_an_admin_and_to_a_reader_of_summaries() {
    let w = World::shared("status");
    mentions(&w.alice.says("status"), &["No instances in namespace"]);
    w.running("web", json!({"replicas": 2, "service": {"ports": [{"port": 80}]}}));
    w.alice.apply(&instance("stray", on(&["nobody"])));
    w.alice.await_party("stray", "nobody", "Pending");
    let address = w.bob.json("Service", "web")["spec"]["clusterIP"].as_str().unwrap().to_owned();

    let reader = format!(" --kubeconfig {}", w.alice.kubeconfig_with_role("fedsync-summary-viewer").display());
    for who in ["", &reader] {
        mentions(&w.alice.says(&format!("status{who}")), &["web     Available     1/1", "no MemberCluster \"nobody\""]);
        let tree = w.alice.says(&format!("status web --wait{who}"));
        mentions(&tree, &["└─ bob  Available  revision 1, 2/2 replicas", &format!("ClusterIP {address}:80")]);
        assert!(!tree.contains('\x1b'));
        refused(w.alice.typed(&format!("status nope --wait{who}")), "there is no instance \"nope\"");
    }
    refused(w.alice.typed(&format!("status -A{reader}")), "forbidden");
    mentions(&w.alice.within("default").says("status -A"), &[&w.ns]);
    let json: Value = serde_json::from_str(&w.alice.says("status web -o json")).unwrap();
    assert_eq!(json["status"], w.alice.json("InstanceSummary", "web")["status"]);
    let yaml: Value = serde_saphyr::from_str(&w.alice.says("status -o yaml")).unwrap();
    assert_eq!(yaml["items"][1], json);
    for misuse in ["status --wait", "status web --wait --timeout soon", "status Web,x"] {
        assert_eq!(w.alice.typed(misuse).status.code(), Some(2), "{misuse}");
    }

    let mut terminal = w.alice.on_terminal("status web");
    mentions(&must(run(terminal, "")).stdout, &["\x1b[32mAvailable\x1b[0m"]);
    terminal = w.alice.on_terminal("status web");
    terminal.env("NO_COLOR", "1");
    mentions(&must(run(terminal, "")).stdout, &["bob  Available"]);
}

#[test]
fn a_summary_keeps_the_labels_and_annotations_that_others_give_it() {
    let w = World::shared("summary-labels");
    w.alice.apply(&instance("stray", on(&["nobody"])));
    w.alice.await_party("stray", "nobody", "Pending");
    let others = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}});
    let before = w.alice.patch("InstanceSummary", "stray", json!({"metadata": others}));

    w.alice.patch("InstanceDeployment", "stray", json!({"spec": on(&["nobody-else"])}));
    w.alice.await_party("stray", "nobody-else", "Pending");
    let after = w.alice.json("InstanceSummary", "stray");
    for kept in ["labels", "annotations", "ownerReferences"] {
        assert_eq!(after["metadata"][kept], before["metadata"][kept]);
    }
}

#[test]
fn a_watch_follows_a_rollout_and_a_wait_exits_by_its_outcome() {
    let w = World::shared("status-watch");
    w.running("web", json!({"parties": [{"cluster": "bob"}, {"cluster": "carol"}], "rollout": {}}));
    let watch = Session::start(w.alice.line("status web --watch"));
    watch.shows("revision 1, 2/2 parties available");
    w.carol.hold(Hold::Starting);
    w.alice.edit("web", image("app:2"));
    watch.shows("1/2 parties are available on revision 2");
    let late = w.alice.typed("status web --wait --timeout 200ms");
    assert_eq!(late.status.code(), Some(1));
    mentions(&late.stderr, &["timed out after 200ms", "carol"]);
    w.carol.release(Hold::Starting);
    mentions(&w.alice.says("status web --wait"), &["revision 2, 2/2 parties available"]);

    let mut bad = image("app:missing");
    json_patch::merge(&mut bad, &json!({"progressDeadlineSeconds": 1, "rollout": {"autoRollback": true}}));
    w.alice.edit("web", bad);
    mentions(&Session::start(w.alice.line("status web --wait")).ends_with(1), &["did not become available"]);
    w.alice.await_phase("web", "Available");
    mentions(&Session::start(w.alice.line("status web --wait")).ends_with(1), &["rolled back to revision 2"]);

    w.alice.delete("InstanceDeployment", "web");
    watch.shows("/web is gone.");
}

#[test]
fn a_summary_of_an_older_spec_is_not_believed() {
    let w = World::exclusive("status-stale");
    w.running("web", json!({}));
    w.alice.kill_controller();
    w.alice.edit("web", image("app:2"));
    mentions(&w.alice.says("status"), &["Progressing", "has not seen the latest change"]);
    let mut wait = Session::start(w.alice.line("status web --wait"));
    stays(Duration::from_secs(1), || wait.runs());
    w.alice.start_controller();
    mentions(&wait.ends_with(0), &["Available  revision 2"]);
    assert_eq!(w.bob.image("web"), "app:2");
}
