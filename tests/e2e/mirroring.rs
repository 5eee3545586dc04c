//! An instance reaches its members, changes there, and is summed up.

use std::time::Duration;

use serde_json::json;

use crate::world::*;

#[test]
fn each_member_gets_only_its_share_and_the_summary_adds_up() {
    let w = World::shared("share");
    w.alice.apply(&instance(
        "web",
        json!({"replicas": 2, "parties": [
            {"cluster": "bob", "replicas": 3, "templatePatch": {"spec": {"containers": [{"name": "app", "env": [{"name": "FOR", "value": "bob-only"}]}]}}},
            {"cluster": "carol"},
        ]}),
    ));
    w.alice.await_phase("web", "Available");

    let deployment = w.bob.json("Deployment", "web");
    let labels = json!({
        "app.kubernetes.io/managed-by": "fedsync", "fedsync.io/initiator": "alice", "fedsync.io/instance": "web", "fedsync.io/role": "main",
    });
    assert_eq!(deployment["metadata"]["labels"], labels);
    assert!(deployment["metadata"]["ownerReferences"].is_null());
    assert!(deployment.to_string().contains("bob-only"));
    assert_eq!(w.carol.json("Deployment", "web")["spec"]["replicas"], 2);
    let carols = w.alice.within("fedsync-to-carol").json("InstanceMirror", &w.mirror("web")).to_string();
    assert!(!carols.contains("bob"), "{carols}");

    let summary = w.alice.json("InstanceSummary", "web")["status"].clone();
    assert_eq!(
        (&summary["phase"], &summary["availableParties"], &summary["totalParties"]),
        (&json!("Available"), &json!(2), &json!(2))
    );
    let bob = w.alice.party("web", "bob");
    assert_eq!((&bob["role"], &bob["revision"], &bob["availableReplicas"]), (&json!("main"), &json!(1), &json!(3)));
    let table = w.alice.kubectl(&["get", "isum", "web"]).stdout;
    assert_eq!(table.split_whitespace().skip(6).take(4).collect::<Vec<_>>(), ["web", "Available", "2", "2"]);
    for (condition, status) in [("Ready", "True"), ("Reconciling", "False"), ("Stalled", "False")] {
        assert_eq!(w.alice.condition("InstanceDeployment", "web", condition)["status"], status);
    }
    let inbox = w.bob.within("fedsync-from-alice");
    eventually("the inbox shows it too", || {
        inbox.json("InstanceMirror", &w.mirror("web"))["status"]["phase"] == "Available"
    });
}

#[test]
fn a_cluster_is_its_own_member_and_plays_two_roles() {
    let w = World::shared("self");
    w.alice.apply(&instance("fl", json!({"parties": [{"cluster": "alice", "role": "host"}, {"cluster": "alice", "role": "guest", "replicas": 2}]})));
    w.alice.await_phase("fl", "Available");
    assert_eq!(w.alice_self.names("Deployment"), ["fl-guest", "fl-host"]);
    let rows = w.alice.json("InstanceSummary", "fl")["status"]["parties"].clone();
    assert_eq!(
        (&rows[0]["role"], &rows[1]["role"], &rows[1]["availableReplicas"]),
        (&json!("host"), &json!("guest"), &json!(2))
    );

    let host = w.alice_self.uid("Deployment", "fl-host");
    w.alice.edit("fl", json!({"parties": [{"cluster": "alice", "role": "host"}]}));
    eventually("the dropped role goes", || w.alice_self.names("Deployment") == ["fl-host"]);
    assert_eq!(w.alice_self.uid("Deployment", "fl-host"), host);
}

#[test]
fn ready_holds_until_the_new_revision_is_available_everywhere() {
    let w = World::shared("ready");
    w.running("web", on(&["bob", "carol"]));
    w.carol.hold(Hold::Starting);
    w.alice.edit("web", image("app:2"));
    let wait = |timeout| w.alice.kubectl(&["wait", "--for=condition=Ready", "idep/web", timeout]).status.success();
    assert!(!wait("--timeout=0s"));
    w.alice.await_party("web", "bob", "Available");
    let carol = w.alice.await_party("web", "carol", "Progressing");
    assert_eq!(carol["availableReplicas"], 1, "the old pod is still ready");
    assert!(!wait("--timeout=1s"));
    w.carol.release(Hold::Starting);
    assert!(wait("--timeout=90s"));
    assert_eq!(w.carol.image("web"), "app:2");
    assert_eq!(w.alice.party("web", "carol")["revision"], 2);
}

#[test]
fn lost_replicas_show_as_partial_and_then_unavailable() {
    let w = World::shared("partial");
    w.running("web", json!({"replicas": 2}));
    let pods = w.bob.names("Pod");
    for (pod, phase) in pods.iter().zip(["PartialAvailable", "Unavailable"]) {
        w.bob.hold_pod(pod, Hold::Unready);
        w.alice.await_phase("web", phase);
    }
    pods.iter().for_each(|pod| w.bob.release_pod(pod, Hold::Unready));
    w.alice.await_phase("web", "Available");
}

#[test]
fn kubectl_scale_reaches_the_members_and_makes_no_revision() {
    let w = World::shared("scale");
    w.running("web", json!({}));
    for replicas in [3, 0] {
        assert!(w.alice.kubectl(&["scale", "idep/web", &format!("--replicas={replicas}")]).status.success());
        w.alice.await_phase("web", "Available");
        assert_eq!(w.bob.names("Pod").len(), replicas);
    }
    assert_eq!(w.alice.json("InstanceDeployment", "web")["status"]["revision"], 1);
}

#[test]
fn the_strategy_can_become_recreate_and_go_back() {
    let w = World::shared("strategy");
    w.running("web", json!({}));
    let uid = w.bob.uid("Deployment", "web");
    for (strategy, kind) in [(json!({"type": "Recreate"}), "Recreate"), (json!(null), "RollingUpdate")] {
        w.alice.edit("web", json!({"strategy": strategy}));
        w.alice.await_phase("web", "Available");
        assert_eq!(w.bob.json("Deployment", "web")["spec"]["strategy"]["type"], kind);
    }
    assert_eq!(w.bob.uid("Deployment", "web"), uid);
}

#[test]
fn the_longest_names_still_work() {
    let w = World::shared("long");
    let name = format!("9{}.b", "a".repeat(250));
    w.running(
        &name,
        json!({"service": {"ports": [{"port": 80}]}, "parties": [{"cluster": "bob", "role": "r".repeat(30)}]}),
    );
    eventually("its pod is found", || w.alice.party(&name, "bob")["activePod"].is_object());
    w.alice.delete("InstanceDeployment", &name);
    eventually("it is gone", || !w.alice.exists("InstanceDeployment", &name) && w.bob.names("Deployment").is_empty());
}

#[test]
fn edits_and_deletions_on_the_member_are_repaired() {
    let w = World::shared("drift");
    w.running("web", json!({"replicas": 2}));
    let is_whole = || {
        let deployment = w.bob.json("Deployment", "web");
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "app:1");
        assert_eq!(
            (&deployment["spec"]["replicas"], &deployment["metadata"]["labels"]["fedsync.io/initiator"]),
            (&json!(2), &json!("alice"))
        );
    };
    let uid = w.bob.uid("Deployment", "web");
    for edit in [
        ["set", "image", "deploy/web", "app=other:9"],
        ["scale", "deploy/web", "--replicas", "5"],
        ["label", "deploy", "web", "fedsync.io/initiator-"],
    ] {
        assert!(w.bob.kubectl(&edit).status.success());
        eventually("the edit is undone", is_whole);
    }
    w.bob.patch(
        "Deployment",
        "web",
        json!({"metadata": {"annotations": {"fedsync.io/owner": null, "theirs": "kept"}}}),
    );
    eventually("the annotation is back", || {
        w.bob.json("Deployment", "web")["metadata"]["annotations"]["fedsync.io/owner"].is_string()
    });
    assert_eq!(w.bob.json("Deployment", "web")["metadata"]["annotations"]["theirs"], "kept");
    assert_eq!(w.bob.uid("Deployment", "web"), uid);
    w.bob.delete("Deployment", "web");
    eventually("it is created again", is_whole);
}

#[test]
fn what_fedsync_did_not_create_is_neither_changed_nor_deleted() {
    let w = World::shared("foreign");
    w.running("first", json!({}));
    assert!(w.bob.kubectl(&["create", "deployment", "web", "--image=theirs:1"]).status.success());
    w.alice.apply(&instance("web", json!({})));
    assert_eq!(w.alice.await_party("web", "bob", "Failed")["reason"], "Conflict");
    w.alice.delete("InstanceDeployment", "web");
    eventually("the instance is gone", || !w.alice.exists("InstanceDeployment", "web"));
    assert_eq!(w.bob.image("web"), "theirs:1");

    w.alice.apply(&instance("web", json!({})));
    w.alice.await_party("web", "bob", "Failed");
    w.bob.delete("Deployment", "web");
    w.alice.await_phase("web", "Available");
}

#[test]
fn creation_on_two_members_takes_at_most_twenty_writes_and_rest_takes_none() {
    let w = World::exclusive("writes");
    w.running("first", on(&["bob", "carol"]));
    let sites = [&w.alice, &w.bob, &w.carol];
    let since = |marks: [_; 3]| {
        sites.into_iter().zip(marks).flat_map(|(site, mark)| site.requests_since(mark)).collect::<Vec<_>>()
    };
    let marks = sites.map(Site::audit_mark);
    w.running("counted", on(&["bob", "carol"]));
    let writes: Vec<_> = since(marks).into_iter().filter(|r| r.is_write() && r.name.contains("counted")).collect();
    assert!((10..=20).contains(&writes.len()), "{writes:#?}");

    for member in [&w.bob, &w.carol] {
        let inbox = member.within("fedsync-from-alice");
        let shown =
            |name| inbox.json("InstanceMirror", &w.mirror(name))["status"]["parties"][0]["activePod"].is_object();
        eventually("the inbox's status is written", || shown("first") && shown("counted"));
    }
    let ours = |request: &AuditedRequest| {
        !request.is_background() && (request.namespace == w.ns || request.name.starts_with(&w.ns))
    };
    let marks = sites.map(Site::audit_mark);
    stays(Duration::from_secs(3), || {
        assert_eq!(since(marks).into_iter().filter(ours).count(), 0, "{:#?}", since(marks))
    });

    for site in sites {
        assert!(site.stop_controller().success());
        site.start_controller();
    }
    stays(Duration::from_secs(4), || {
        let writes: Vec<_> = since(marks).into_iter().filter(|request| request.is_write() && ours(request)).collect();
        assert!(writes.is_empty(), "{writes:#?}");
    });
}
