//! `fedsync leave`, with the initiator out of reach.

use fedsync::link::CREDENTIAL;
use fedsync::testbed::Fault;

use crate::world::{World, eventually, refused, unique};

#[test]
fn leaving_keeps_workloads_until_their_deletion_is_asked_for_and_confirmed() {
    let w = World::shared("leave");
    let link = w.faulty_link(&w.bob);
    w.alice.place("web", &link.member, "app:1");
    // The shared link's workloads, which must outlive the other link.
    let neighbour = w.alice.within(&unique(&w.ns));
    neighbour.create_namespace();
    neighbour.place("web", "bob", "app:1");
    [&w.alice, &neighbour].iter().for_each(|site| site.await_phase("web", "Available"));
    let (running, neighbours) = (w.bob.workloads(), w.bob.within(&neighbour.ns).workloads());
    link.fault(Fault::Cut);

    let delete = ["leave", &link.alias, "--delete-workloads"];
    for answer in ["", "n\n"] {
        assert!(!w.bob.fedsync_with(&delete, answer).status.success());
        assert!(w.bob.exists("InitiatorCluster", &link.alias));
    }

    let said = w.bob.fedsync(&["leave", &link.alias]).checked().unwrap();
    assert!(said.contains("fedsync prune"), "{said}");
    assert!(!w.bob.exists("InitiatorCluster", &link.alias) && !link.inbox.exists("Secret", CREDENTIAL));
    eventually("it is flagged", || {
        assert_eq!(link.inbox.json_list("InstanceMirror")[0]["status"]["reason"], "Stranded")
    });
    assert_eq!(w.bob.workloads(), running);

    w.bob.fedsync_with(&delete, "y\n").checked().unwrap();
    eventually("the workload is gone", || !w.bob.exists("Deployment", "web"));
    assert_eq!(w.bob.names("RoleBinding"), [""; 0]);
    eventually("the inbox is gone", || !w.bob.exists("Namespace", &link.inbox.ns));
    assert!(w.bob.json("Namespace", &w.ns)["status"]["phase"] == "Active");
    assert_eq!(w.bob.within(&neighbour.ns).workloads(), neighbours);
    refused(w.bob.fedsync(&["leave", &link.alias]), "no link");
    neighbour.delete("InstanceDeployment", "web");
}

#[test]
fn leaving_with_delete_workloads_removes_them_under_a_live_link() {
    let w = World::shared("leave-live");
    let link = w.link(&w.bob);
    w.alice.place("web", &link.member, "app:1");
    w.alice.await_phase("web", "Available");

    w.bob.fedsync(&["leave", &link.alias, "--delete-workloads", "--yes"]).checked().unwrap();
    eventually("the inbox is gone", || !w.bob.exists("Namespace", &link.inbox.ns));
    w.alice.await_phase("web", "Unknown");
    eventually("the workload is gone", || !w.bob.exists("Deployment", "web") && w.bob.names("Pod").is_empty());
}

#[test]
fn a_member_that_joins_again_takes_its_workloads_back() {
    let w = World::shared("leave-return");
    let link = w.link(&w.bob);
    w.alice.place("web", &link.member, "app:1");
    w.alice.await_phase("web", "Available");
    let running = w.bob.workloads();

    w.bob.fedsync(&["leave", &link.alias]).checked().unwrap();
    w.alice.await_phase("web", "Unknown");
    w.bob.join(&w.alice.invite(&link.member, &[]), &link.alias, &[]).checked().unwrap();
    w.alice.await_phase("web", "Available");
    assert_eq!(w.bob.workloads(), running);
}
