//! Only an observed decision deletes, and then it reaches every member.

use serde_json::json;

use crate::world::*;

#[test]
fn deletion_waits_for_the_pods_and_leaves_nothing() {
    let w = World::shared("cascade");
    let sites = [&w.alice, &w.bob, &w.carol];
    let created = sites.map(Site::audit_mark);
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    w.running("web", json!({"parties": on(&["bob", "carol"])["parties"], "manifests": [settings]}));
    w.alice.edit("web", json!({"replicas": 2, "template": image("app:2")["template"]}));
    w.alice.await_phase("web", "Available");
    let deleted = [&w.bob, &w.carol].map(Site::audit_mark);
    w.carol.hold(Hold::Terminating);
    w.alice.delete("InstanceDeployment", "web");
    eventually("the summary names what it waits for", || {
        assert_eq!(w.alice.json("InstanceSummary", "web")["status"]["phase"], "Terminating");
        assert_eq!(w.alice.party("web", "carol")["message"], "waiting for the pods of Deployment/web to stop");
    });
    w.carol.release(Hold::Terminating);
    eventually("the instance is gone", || !w.alice.exists("InstanceDeployment", "web"));
    assert!(!w.alice.exists("InstanceSummary", "web"));
    for (name, member) in [("bob", &w.bob), ("carol", &w.carol)] {
        assert!(member.names("Deployment").is_empty() && member.names("Pod").is_empty());
        assert!(member.exists("Namespace", &w.ns));
        assert!(!member.within("fedsync-from-alice").exists("InstanceMirror", &w.mirror("web")));
        assert!(!w.alice.within(&format!("fedsync-to-{name}")).exists("InstanceMirror", &w.mirror("web")));
    }
    eventually("its revisions are collected", || w.alice.names("ControllerRevision").is_empty());

    for (site, mark) in sites.into_iter().zip(created) {
        site.lists_only_to_watch(mark);
    }
    // The answer to the ConfigMap's delete says that it is gone. The Deployment stays for its pods.
    for (member, mark) in [&w.bob, &w.carol].into_iter().zip(deleted) {
        let read: Vec<_> = member.lists_since(mark).into_iter().map(|list| list.name).collect();
        assert_eq!(read, ["web"]);
    }
}

#[test]
fn deleting_the_namespace_cascades() {
    let w = World::shared("namespace");
    w.running("web", json!({}));
    w.alice.delete("Namespace", &w.ns);
    eventually("the workload goes", || {
        !w.bob.exists("Deployment", "web") && !w.alice.exists("InstanceDeployment", "web")
    });
}

/// So many at once have their workloads stopped first, and their removals confirmed afterwards.
#[test]
fn instances_that_are_deleted_together_all_leave_nothing() {
    let w = World::shared("together");
    let names: Vec<_> = (0..12).map(|number| format!("app-{number}")).collect();
    for name in &names {
        w.alice.apply(&instance(name, json!({"replicas": 0})));
    }
    eventually("all are delivered", || w.bob.names("Deployment").len() == names.len());
    assert!(w.alice.kubectl(&["delete", "idep", "--all", "--timeout=90s"]).status.success());
    assert!(w.bob.names("Deployment").is_empty());
    for mirrors in [w.alice.within("fedsync-to-bob"), w.bob.within("fedsync-from-alice")] {
        let left = mirrors.names("InstanceMirror");
        assert!(names.iter().all(|name| !left.contains(&w.mirror(name))), "{left:?}");
    }
}

#[test]
fn an_orphan_runs_on_unmanaged_and_its_instance_can_take_it_back() {
    let w = World::shared("orphan");
    w.running("web", json!({"deletionPolicy": "Orphan"}));
    let before = w.bob.uids();
    w.alice.delete("InstanceDeployment", "web");
    eventually("the instance is gone", || !w.alice.exists("InstanceDeployment", "web"));
    assert!(w.bob.json("Deployment", "web")["metadata"]["labels"].is_null());
    assert!(!w.bob.within("fedsync-from-alice").exists("InstanceMirror", &w.mirror("web")));
    w.running("web", json!({}));
    assert_eq!(w.bob.uids(), before);
}

#[test]
fn a_dropped_party_loses_its_objects_and_leaves_the_totals() {
    let w = World::shared("drop");
    w.running("web", on(&["bob", "carol"]));
    let before = w.bob.uids();
    w.alice.edit("web", on(&["bob"]));
    eventually("carol is out", || !w.carol.exists("Deployment", "web") && w.alice.party("web", "carol").is_null());
    w.alice.await_phase("web", "Available");
    assert_eq!(w.alice.json("InstanceDeployment", "web")["status"]["totalParties"], 1);
    assert_eq!(w.bob.uids(), before);
}

#[test]
fn a_tombstone_waits_for_a_member_that_is_gone_until_its_member_cluster_is_deleted() {
    let w = World::shared("gone");
    let link = w.faulty_link(&w.bob);
    w.running("web", on(&[&link.member]));
    link.fault(Fault::Cut);
    assert!(w.alice.kubectl(&["delete", "idep", "web", "--timeout=90s"]).status.success());
    assert_eq!(link.outbox.json("InstanceMirror", &w.mirror("web"))["spec"]["removal"], "Delete");
    w.alice.delete("MemberCluster", &link.member);
    eventually("the tombstone is cleared", || !link.outbox.exists("InstanceMirror", &w.mirror("web")));
    assert!(w.bob.exists("Deployment", "web"));
}

#[test]
fn a_deletion_finishes_after_either_controller_was_down() {
    let w = World::exclusive("down");
    w.running("first", json!({}));
    w.running("second", json!({}));

    w.alice.kill_controller();
    w.alice.delete("InstanceDeployment", "first");
    w.alice.start_controller();
    eventually("the first is gone", || !w.alice.exists("InstanceDeployment", "first"));
    assert_eq!(w.bob.names("Deployment"), ["second"]);

    w.bob.kill_controller();
    w.alice.delete("InstanceDeployment", "second");
    eventually("the second is let go", || !w.alice.exists("InstanceDeployment", "second"));
    assert_eq!(w.bob.names("Deployment"), ["second"]);
    w.bob.start_controller();
    let outbox = w.alice.within("fedsync-to-bob");
    eventually("bob catches up", || {
        w.bob.names("Deployment").is_empty() && !outbox.exists("InstanceMirror", &w.mirror("second"))
    });
}

#[test]
fn a_missing_instance_strands_its_workloads_until_it_is_applied_again() {
    let w = World::exclusive("missing");
    w.running("web", json!({}));
    let before = w.bob.uids();
    w.alice.stop_controller();
    w.alice.patch("InstanceDeployment", "web", json!({"metadata": {"finalizers": null}}));
    w.alice.delete("InstanceDeployment", "web");
    w.alice.start_controller();
    let reason =
        || w.bob.within("fedsync-from-alice").json("InstanceMirror", &w.mirror("web"))["status"]["reason"].clone();
    eventually("it is flagged", || reason() == "Stranded");
    w.running("web", json!({}));
    eventually("the flag is gone", || reason().is_null());
    assert_eq!(w.bob.uids(), before);
}

#[test]
fn a_deleted_mirror_comes_back_and_costs_no_pod() {
    let w = World::shared("mirror");
    w.running("web", json!({}));
    let before = w.bob.uids();
    for site in [w.alice.within("fedsync-to-bob"), w.bob.within("fedsync-from-alice")] {
        site.delete("InstanceMirror", &w.mirror("web"));
        eventually("it is back", || site.json("InstanceMirror", &w.mirror("web"))["status"]["phase"] == "Available");
    }
    assert_eq!(w.bob.uids(), before);
}
