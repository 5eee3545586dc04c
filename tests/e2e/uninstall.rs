//! `fedsync uninstall`, on a cluster that is both an initiator and a member.

use serde_json::json;

use crate::world::{Site, World, unique};

fn uninstall_leaves_workloads_and_nothing_else(before: impl Fn(&Site)) {
    let w = World::shared("uninstall");
    let dave = w.cluster("dave");
    let (inward, outward) = (w.link(&dave), w.link_with(&dave, &w.bob, Default::default()));
    let own = dave.within(&unique(&w.ns));
    own.create_namespace();
    own.place("web", &outward.member, "app:1");
    w.alice.place("web", &inward.member, "app:1");
    [&own, &w.alice].iter().for_each(|site| site.await_phase("web", "Available"));
    let workloads = || [dave.workloads(), w.bob.within(&own.ns).workloads()];
    let running = workloads();
    outward.outbox.patch("Lease", "fedsync-heartbeat", json!({"metadata": {"finalizers": ["member.test/hold"]}}));
    before(&dave);
    let metadata = json!({"name": "fedsync-answer-slot-0", "finalizers": ["member.test/hold"]});
    let slot = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "fedsync.io/inspection"});
    outward.outbox.apply(&slot.to_string());

    let unanswered = dave.fedsync(&["uninstall"]);
    assert!(!unanswered.status.success() && unanswered.stderr.contains("instances: 1"), "{unanswered:?}");
    assert!(own.exists("InstanceDeployment", "web"));

    dave.fedsync_with(&["uninstall"], "yes\n").checked().unwrap();
    for kind in ["CustomResourceDefinition", "Namespace", "ClusterRole", "ClusterRoleBinding", "RoleBinding"] {
        assert!(!dave.names(kind).iter().any(|name| name.contains("fedsync")), "{:?}", dave.names(kind));
    }
    for kind in ["flowschemas", "prioritylevelconfigurations"] {
        assert!(!dave.kubectl(&["get", kind, "-o", "name"]).checked().unwrap().contains("fedsync"), "{kind}");
    }
    outward.await_reason("CredentialRevoked");
    assert_eq!(workloads(), running);
    dave.fedsync(&["uninstall", "--yes"]).checked().unwrap();
}

#[test]
fn with_a_live_controller() {
    uninstall_leaves_workloads_and_nothing_else(|_| {});
}

#[test]
fn with_no_controller() {
    uninstall_leaves_workloads_and_nothing_else(Site::kill_controller);
}
