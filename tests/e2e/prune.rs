//! `fedsync prune` removes what is stranded when it is told to, and nothing else.

use serde_json::json;

use crate::world::{Session, World, eventually, instance, mentions, on, refused};

#[test]
fn a_member_prunes_what_a_link_left_behind() {
    let w = World::shared("prune-left");
    let link = w.link(&w.bob);
    w.running("one", on(&[&link.member]));
    w.running("two", on(&[&link.member]));
    assert_eq!(w.bob.says("prune --yes"), "Nothing is stranded.\n");
    refused(w.bob.typed("prune one --yes"), "no instance \"one\" is stranded");
    w.bob.fedsync(&["leave", &link.alias]).checked().unwrap();

    mentions(&w.bob.says("prune --dry-run --yes"), &["/one", "/two", &link.alias, "no InitiatorCluster"]);
    let listed: serde_json::Value = serde_json::from_str(&w.bob.says("prune one --dry-run -o json")).unwrap();
    assert_eq!(
        (&listed[0]["instance"], &listed[0]["initiator"]),
        (&json!(format!("{}/one", w.ns)), &json!(link.alias))
    );
    mentions(&w.bob.typed("prune").stderr, &["nothing was changed"]);
    assert_eq!(w.bob.says("prune --initiator alice --yes"), "Nothing is stranded.\n");
    assert_eq!(w.bob.within("elsewhere").says("prune --yes"), "Nothing is stranded.\n");
    assert_eq!(w.bob.names("Deployment"), ["one", "two"]);

    w.bob.says("prune one --yes");
    eventually("one is gone", || assert_eq!(w.bob.names("Deployment"), ["two"]));
    w.bob.says("prune --yes");
    eventually("two is gone", || w.bob.uids().is_empty());
    assert!(link.inbox.names("InstanceMirror").is_empty());
}

#[test]
fn what_returns_while_the_question_is_open_is_spared_on_both_sides() {
    let w = World::exclusive("prune-back");
    w.running("back", json!({}));
    w.running("lost", json!({}));
    let uid = w.bob.uid("Deployment", "back");
    // As after a restore from a backup that lacks them.
    w.alice.kill_controller();
    for name in ["back", "lost"] {
        w.alice.patch("InstanceDeployment", name, json!({"metadata": {"finalizers": null}}));
        w.alice.delete("InstanceDeployment", name);
    }
    w.alice.start_controller();
    for site in [&w.alice, &w.bob] {
        eventually("both are stranded", || mentions(&site.says("prune --dry-run"), &["/back", "/lost", "missing"]));
    }

    let mut on_member = Session::start(w.bob.line("prune back"));
    let mut on_initiator = Session::start(w.alice.line("prune"));
    on_member.shows("Delete their workloads?");
    on_initiator.shows("Delete their workloads?");
    w.alice.apply(&instance("back", json!({})));
    eventually("back is back", || !w.bob.says("prune --dry-run").contains("/back"));
    on_member.answer("y");
    mentions(&on_member.ends_with(0), &["/back here, from alice: spared"]);
    on_initiator.answer("y");
    mentions(&on_initiator.ends_with(0), &["/back on bob: spared", "/lost on bob: its member is told"]);

    let outbox = w.alice.within("fedsync-to-bob");
    eventually("the tombstone is confirmed", || !outbox.exists("InstanceMirror", &w.mirror("lost")));
    assert_eq!((w.bob.names("Deployment"), w.bob.uid("Deployment", "back")), (vec!["back".to_owned()], uid));
}

#[test]
fn a_member_prunes_an_instance_whose_mirror_is_missing() {
    let w = World::exclusive("prune-missing");
    w.running("web", json!({}));
    w.alice.kill_controller();
    w.alice.within("fedsync-to-bob").delete("InstanceMirror", &w.mirror("web"));
    eventually("it is stranded", || mentions(&w.bob.says("prune --dry-run"), &["missing from the outbox"]));
    mentions(&w.bob.says("prune --yes"), &["removed"]);
    eventually("nothing runs", || w.bob.uids().is_empty());
    assert!(!w.bob.within("fedsync-from-alice").exists("InstanceMirror", &w.mirror("web")));
}
