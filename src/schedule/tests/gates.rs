//! What reaches a cluster while its stage's gate is closed: joins, returns, labels, scaling, Secrets and stand-ins.

use serde_json::{Value, json};

use super::{
    scene::{Scene, failing, in_region, starting},
    staged::{rings, rings_with, three_stages},
};
use crate::api::Reason;

/// Revision 2 waits for its promotion into prod.
fn at_the_gate() -> Scene {
    let mut scene = rings();
    scene.release().wait(60);
    scene
}

#[test]
fn a_cluster_that_joins_gets_what_its_stage_has_been_passed_and_restarts_nothing() {
    let mut scene = at_the_gate();
    let awaited = scene.stored.clone().unwrap().awaited_promotion;
    scene.join("c3", "canary").join("p3", "prod").join("p4", "prod").join("r2", "edge").now += 1;
    assert_eq!(scene.run().revisions(), "c1=2 c2=2 c3=2 p1=1 p2=1 p3=1 r1=1 r2=1");
    assert!(scene.notes("p4").ends_with("it gets revision 1 in its turn"));
    assert_eq!(scene.settle().revisions(), "c1=2 c2=2 c3=2 p1=1 p2=1 p3=1 p4=1 r1=1 r2=1");
    assert_eq!(scene.stored.unwrap().awaited_promotion, awaited);
}

#[test]
fn a_cluster_that_returns_gets_what_its_stage_has_been_passed() {
    let mut scene = at_the_gate();
    scene.silence("p2").promote().settle().release().wait(60);
    assert_eq!(scene.revisions(), "c1=3 c2=3 p1=2 p2=1 r1=2");
    assert_eq!(scene.clone().hear("p2").settle().revisions(), "c1=3 c2=3 p1=2 p2=2 r1=2");

    scene.edit(json!({"restarts": {"all": "noon"}})).wait(60);
    assert_eq!(scene.hear("p2").settle().revisions(), "c1=3 c2=3 p1=2 p2=1 r1=2");
}

#[test]
fn an_entry_that_came_with_the_revision_brings_no_patch_past_the_gate() {
    let mut scene = rings();
    scene.join("x1", "prod").join("x2", "prod").new_entries = vec![0, 1];
    let parties = json!([{"cluster": "x1"}, {"cluster": "x2", "config": {"a": "b"}}, {"selector": {}}]);
    scene.edit(json!({"parties": parties})).release().wait(60);
    assert_eq!(scene.revisions(), "c1=2 c2=2 p1=1 p2=1 r1=1 x1=1");
}

#[test]
fn relabelling_skips_no_gate() {
    let mut scene = at_the_gate();
    scene.relabel("p1", "canary").relabel("p2", "edge").relabel("c1", "prod").settle();
    assert_eq!(scene.revisions(), "c1=2 c2=2 p1=1 p2=1 r1=1");
    assert_eq!(["c1", "p1", "p2"].map(|cluster| scene.stage_of(cluster)), ["canary", "prod", "rest"]);
    scene.promote().settle();
    assert_eq!(["c1", "p1", "p2"].map(|cluster| scene.stage_of(cluster)), ["prod", "canary", "rest"]);

    // The controller may see a label and an edit in the same run.
    assert_eq!(scene.relabel("c1", "canary").release().wait(60).revisions(), "c1=2 c2=3 p1=3 p2=2 r1=2");
}

#[test]
fn a_cluster_that_comes_behind_a_gate_with_a_newer_revision_keeps_it() {
    let mut scene = at_the_gate();
    scene.relabel("c1", "prod").settle();
    assert_eq!(scene.release().wait(60).revisions(), "c1=2 c2=3 p1=1 p2=1 r1=1");

    let mut scene = Scene::new([("p1", "prod"), ("p2", "prod")], json!({"parties": [{"selector": {}}]}));
    assert_eq!(scene.edit(json!({"rollout": {"maxConcurrent": 1}})).settle().release().run().revisions(), "p1=2 p2=1");
    scene.edit(json!({"rollout": {"stages": three_stages()}}));
    assert_eq!(scene.release().wait(60).revisions(), "p1=2 p2=1");
}

#[test]
fn a_stage_that_is_emptied_after_its_pass_has_not_tried_the_version() {
    let mut scene = rings_with(json!({}), json!([{"name": "canary", "selector": in_region("canary"), "soak": "1h"}]));
    scene.silence("c1").silence("c2").release().settle();
    scene.relabel("c1", "edge").relabel("c2", "edge").hear("c1").settle();
    assert_eq!(scene.states(), "canary=Unproven rest=AwaitingPromotion");
    assert_eq!(scene.revisions(), "c1=1 c2=1 p1=1 p2=1 r1=1");
}

#[test]
fn scaling_and_removal_pass_a_closed_gate_and_take_nothing_with_them() {
    let mut scene = at_the_gate();
    scene.edit(json!({"replicas": 3, "parties": [{"selector": in_region("canary")}, {"cluster": "p1"}]})).settle();
    assert_eq!((scene.runs().as_str(), scene.revisions().as_str()), ("c1=3 c2=3 p1=3", "c1=2 c2=2 p1=1"));
}

#[test]
fn a_stage_and_a_removal_each_take_their_own_promotion() {
    let mut scene = at_the_gate();
    scene.edit(json!({"parties": [{"cluster": "c1"}, {"cluster": "p1"}]})).settle();
    let removal = scene.stored.clone().unwrap().also_awaited.unwrap();
    assert_eq!(removal.message, "removes c2, removes p2, removes r1");
    assert_eq!(scene.promote().settle().revisions(), "c1=2 c2=2 p1=2 p2=1 r1=1");
    assert_eq!(scene.stored.unwrap().awaited_promotion, Some(removal));
}

#[test]
fn a_stage_that_was_silent_for_a_whole_rollout_catches_up_when_it_returns() {
    let mut scene = rings();
    scene.silence("p1").silence("p2").release().wait(60).promote().settle();
    assert_eq!(scene.states(), "canary=Complete prod=Unproven rest=Complete");
    scene.release().wait(60);
    assert_eq!(scene.hear("p1").hear("p2").settle().revisions(), "c1=3 c2=3 p1=2 p2=2 r1=2");
}

#[test]
fn a_rotated_secret_is_staged_and_slips_past_no_gate() {
    let mut scene = rings_with(json!({"propagate": [{"kind": "Secret", "name": "db"}]}), three_stages());
    scene.secret = "rotated";
    assert_eq!(scene.wait(60).having("rotated"), "c1 c2");
    assert_eq!(scene.awaited(), Some("passes revision 1 with its changed objects or settings into stage prod"));
    assert!(scene.notes("p1").ends_with("--stage prod` to pass revision 1 with its changed objects or settings"));
    scene.join("p3", "prod").edit(json!({"replicas": 5})).settle();
    assert_eq!((scene.having("rotated").as_str(), scene.runs().as_str()), ("c1 c2", "c1=5 c2=5 p1=5 p2=5 r1=5"));
    assert!(scene.notes("p3").ends_with("so it has nothing until then"));

    scene.promote().secret = "again";
    assert_eq!(scene.wait(60).having("again"), "c1 c2");
    assert_eq!(scene.promote().settle().having("again"), "c1 c2 p1 p2 p3 r1");
}

#[test]
fn a_rollback_waits_for_no_stage_that_has_been_passed_the_rotated_secret() {
    let mut scene = rings_with(json!({"propagate": [{"kind": "Secret", "name": "db"}]}), three_stages());
    scene.release().secret = "rotated";
    scene.wait(60);
    let mut before_the_gate = scene.clone();
    assert_eq!(before_the_gate.return_to(1).wait(60).revisions(), "c1=3 c2=3 p1=1 p2=1 r1=1");
    assert_eq!(before_the_gate.having("rotated"), "c1 c2");

    scene.promote().fault("p2", failing()).settle();
    assert_eq!(scene.revisions(), "c1=2 c2=2 p1=2 p2=2 r1=1");
    assert_eq!(scene.clone().return_to(1).run().revisions(), "c1=3 c2=2 p1=3 p2=2 r1=1");
    assert_eq!(scene.fall_back().run().revisions(), "c1=1 c2=1 p1=1 p2=1 r1=1");
    assert_eq!(scene.having("rotated"), "c1 c2 p1 p2");
}

#[test]
fn a_restart_is_staged_and_keeps_no_cluster_from_joining() {
    let mut scene = rings();
    assert_eq!(scene.edit(json!({"restarts": {"all": "noon"}})).wait(60).having("noon"), "c1 c2");
    assert_eq!(scene.join("p3", "prod").settle().having("noon"), "c1 c2 p3");
    assert_eq!(scene.promote().settle().having("noon"), "c1 c2 p1 p2 p3 r1");
}

#[test]
fn a_clusters_own_change_needs_a_promotion_that_names_it() {
    let mut scene = rings();
    assert_eq!(scene.set_value("r1", "one").join("p3", "prod").set_value("p3", "one").settle().having("one"), "p3 r1");

    assert_eq!(scene.set_value("p1", "two").settle().awaited(), Some("passes the change on p1 into stage prod"));
    assert!(scene.notes("p1").ends_with("--stage prod` to pass the change on p1"));
    assert_eq!(scene.states(), "canary=Complete prod=AwaitingPromotion rest=Complete");
    assert_eq!(scene.promote().set_value("p1", "three").relabel("p1", "canary").settle().having("three"), "");
    assert_eq!(scene.promote().settle().having("three"), "p1");

    scene.set_value("p3", "four").settle().set_value("p3", "one").settle();
    assert_eq!(scene.states(), "canary=Complete prod=Complete rest=Complete");
}

#[test]
fn own_changes_in_several_stages_go_in_order() {
    let mut scene = rings();
    assert_eq!(scene.set_value("c1", "new").set_value("r1", "new").wait(59).having("new"), "c1");
    assert_eq!(scene.wait(1).having("new"), "c1 r1");
}

#[test]
fn an_own_change_rides_neither_on_a_promotion_from_before_it_nor_on_a_rollback() {
    let mut scene = at_the_gate();
    scene.promote().run().set_value("p2", "late").settle();
    assert_eq!(scene.revisions(), "c1=2 c2=2 p1=2 p2=1 r1=1");
    assert_eq!(scene.return_to(1).wait(60).having("late"), "");
    assert_eq!(scene.awaited(), Some("passes the change on p2 into stage prod"));
}

/// It runs on c1 and on one cluster of prod, whose name is returned.
fn with_failover() -> (Scene, String) {
    let parties = json!([{"cluster": "c1"}, {"selector": in_region("prod"), "pick": 1}]);
    let scene = rings_with(json!({"parties": parties, "failover": {}}), three_stages());
    let picked = scene.clusters()[1].clone();
    (scene, picked)
}

#[test]
fn a_stand_in_passes_no_gate() {
    let (mut scene, picked) = with_failover();
    scene.release().wait(60).silence(&picked).wait(120);
    assert_eq!(scene.wait(9999).revisions(), "c1=2 p1=1 p2=1");
    assert_eq!(scene.promote().settle().revisions().matches("=2").count(), 2);
}

#[test]
fn a_stand_in_gets_the_newest_passed_revision_that_has_been_available_and_waits_for_no_turn() {
    let parties = json!([{"selector": in_region("canary"), "pick": 1}, {"selector": in_region("prod")}]);
    let mut scene = rings_with(json!({"parties": parties, "failover": {}}), three_stages());
    let picked = scene.clusters()[0].clone();
    let other = if picked == "c1" { "c2" } else { "c1" };
    scene.release().wait(60).fault(&picked, failing()).release().settle();
    scene.fault(other, starting()).silence(&picked).wait(120);
    assert_eq!(scene.mirrors[other].revision, 2);
    assert_eq!(scene.fault(other, Value::Null).settle().mirrors[other].revision, 2);
    assert_eq!(scene.last.record.get(other).unwrap().parties[0].reason, Some(Reason::StandingIn));
}
