//! The summary says why a party is failing, as far as its member shares that.

use fedsync::testbed::LOG_ANNOTATION;
use serde_json::{Value, json};

use crate::world::*;

fn await_cause(w: &World, instance: &str, cluster: &str, reason: &str, words: &str) -> Value {
    eventually(&format!("{instance} shows {reason}"), || {
        let row = w.alice.party(instance, cluster);
        assert!(row["reason"] == reason && row["message"].as_str().unwrap().contains(words), "{row}");
        Some(row)
    })
}

#[test]
fn each_kind_of_trouble_is_named_with_its_party() {
    let w = World::shared("causes");
    let pod =
        json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "crash:1"}]}});
    let database = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {"selector": {"matchLabels": {"app": "db"}}, "template": pod}});
    let claim =
        json!({"volumeClaims": [{"name": "data", "mountPath": "/data", "size": "1Gi", "storageClassName": "missing"}]});
    let cases = [
        ("pull", image("missing:1"), "ImagePullBackOff", "missing:1"),
        ("loop", image("crash:1"), "CrashLoopBackOff", "exited with code 1, after 3 restarts"),
        ("memory", image("oom:1"), "OOMKilled", "ran out of memory, exit code 137"),
        ("nodes", image("unschedulable:1"), "Unschedulable", "Pod/nodes-"),
        ("probe", image("unready:1"), "ProbeFailed", "Unhealthy"),
        ("claim", claim, "ClaimUnbound", "ProvisioningFailed"),
        ("db", json!({"template": null, "manifests": [database]}), "CrashLoopBackOff", "Pod/db-0"),
    ];
    let mark = w.bob.audit_mark();
    cases.iter().for_each(|(name, spec, ..)| w.alice.apply(&instance(name, spec.clone())));
    for (name, _, reason, words) in cases {
        let row = await_cause(&w, name, "bob", reason, words);
        assert!(row["causes"][0]["log"].is_null(), "logs are not shared by default");
    }
    assert!(w.alice.json("InstanceSummary", "pull")["status"]["message"].as_str().unwrap().starts_with("bob: "));
    w.alice.edit("pull", image("app:1"));
    assert!(w.alice.await_party("pull", "bob", "Available")["causes"].is_null());
    w.bob.lists_only_to_watch(mark);
}

#[test]
fn the_member_chooses_what_it_shares() {
    let w = World::shared("sharing-causes");
    let link = w.link(&w.bob);
    link.set_policy(json!({"share": ["Diagnostics", "Logs"]}));
    let mut spec = image("crash:1");
    spec["parties"] = on(&[&link.member])["parties"].take();
    w.alice.apply(&instance("web", spec));
    eventually("the last lines come", || {
        let row = await_cause(&w, "web", &link.member, "CrashLoopBackOff", "code 1");
        assert!(row["causes"][0]["log"].as_str().unwrap().contains("simulated crash"), "{row}");
    });
    link.set_policy(json!({"share": []}));
    eventually("only counts are left", || {
        let row = w.alice.party("web", &link.member);
        assert!(row["causes"].is_null() && row["reason"].is_null(), "{row}");
        assert_eq!(row["message"], "Deployment/web: 0 of 1 replicas are available");
    });
}

#[test]
fn a_container_that_failed_and_was_not_restarted_shows_its_log() {
    let w = World::shared("failed-once");
    let link = w.link(&w.bob);
    link.set_policy(json!({"share": ["Diagnostics", "Logs"]}));
    let (crashing, sound) = (json!([{"name": "work", "image": "crash:1"}]), json!([{"name": "app", "image": "app:1"}]));
    let pod = |name: &str, mut spec: Value| {
        spec["restartPolicy"] = json!("Never");
        let annotations = json!({format!("{LOG_ANNOTATION}work"): format!("{name}: no such table\n")});
        json!({"metadata": {"annotations": annotations}, "spec": spec})
    };
    let job = |name: &str, spec: Value| {
        let spec = json!({"backoffLimit": 0, "template": pod(name, spec)});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
    };
    let mut bare = pod("bare", json!({"containers": crashing}));
    json_patch::merge(&mut bare, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}}));
    let cases = [
        ("job", job("job", json!({"containers": crashing}))),
        ("init", job("init", json!({"initContainers": crashing, "containers": sound}))),
        ("bare", bare),
    ];
    for (name, manifest) in &cases {
        let parties = on(&[&link.member])["parties"].take();
        w.alice.apply(&instance(name, json!({"template": null, "manifests": [manifest], "parties": parties})));
    }
    for (name, _) in cases {
        eventually(&format!("{name} shows its last lines"), || {
            let row = await_cause(&w, name, &link.member, "WorkloadFailed", "container work exited with code 1");
            assert_eq!(row["causes"][0]["reason"], "ContainerFailed", "{row}");
            assert_eq!(row["causes"][0]["message"], "container work exited with code 1", "{row}");
            assert_eq!(row["causes"][0]["log"], format!("{name}: no such table"), "{row}");
        });
    }
}
