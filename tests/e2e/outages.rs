//! A member that is away is shown as such, loses nothing, and holds nobody up.

use serde_json::json;

use crate::world::*;

#[test]
fn a_dead_member_is_unknown_and_returns_with_every_object() {
    let w = World::exclusive("dead");
    w.running("web", json!({"replicas": 2, "parties": [{"cluster": "bob"}, {"cluster": "carol"}]}));
    let before = w.bob.uids();
    w.bob.kill_controller();
    w.alice.await_phase("web", "Unknown");
    let bob = w.alice.party("web", "bob");
    let contact = w.alice.json("MemberCluster", "bob")["status"]["lastContact"].as_str().unwrap().to_owned();
    assert_eq!((&bob["reason"], &bob["availableReplicas"]), (&json!("MemberUnreachable"), &json!(2)));
    assert!(bob["message"].as_str().unwrap().contains(&contact), "{bob}");
    assert_eq!(w.alice.json("InstanceDeployment", "web")["status"]["availableParties"], 1);

    w.bob.start_controller();
    w.alice.await_phase("web", "Available");
    assert_eq!(w.bob.uids(), before);
}

#[test]
fn edits_while_one_member_is_away_cost_no_party_anything() {
    let w = World::shared("away");
    let link = w.faulty_link(&w.bob);
    let away = link.member.as_str();
    w.running("web", on(&[away, "carol"]));
    let (bobs, carols) = (w.bob.uids(), w.carol.uids());
    link.fault(Fault::Cut);
    w.alice.await_party("web", away, "Unknown");

    w.alice.edit("web", on(&[away, "carol", "alice"]));
    w.alice.await_party("web", "alice", "Available");
    w.alice.edit("web", on(&[away, "carol"]));
    eventually("alice is out", || !w.alice_self.exists("Deployment", "web"));
    assert_eq!(w.carol.uids(), carols);
    w.alice.edit("web", image("app:2"));
    eventually("carol changes", || w.carol.image("web") == "app:2");
    assert_eq!(w.bob.uids(), bobs);

    link.fault(Fault::Pass);
    w.alice.await_phase("web", "Available");
    assert_eq!(w.bob.image("web"), "app:2");
}

#[test]
fn a_member_repairs_drift_from_its_inbox_while_the_initiator_is_away() {
    let w = World::shared("inbox");
    let link = w.faulty_link(&w.bob);
    w.running("web", on(&[&link.member]));
    link.fault(Fault::Cut);
    eventually("it is flagged", || {
        link.inbox.json("InstanceMirror", &w.mirror("web"))["status"]["reason"] == "Stranded"
    });
    w.bob.delete("Deployment", "web");
    eventually("it is put back", || w.bob.exists("Deployment", "web"));
}

#[test]
fn an_unknown_cluster_is_pending_and_holds_nobody_up() {
    let w = World::shared("unknown");
    w.alice.apply(&instance("web", on(&["nobody", "bob"])));
    w.alice.await_party("web", "bob", "Available");
    let nobody = w.alice.party("web", "nobody");
    assert_eq!((&nobody["phase"], &nobody["reason"]), (&json!("Pending"), &json!("MemberNotFound")));
    w.alice.await_phase("web", "Progressing");
}
