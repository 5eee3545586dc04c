//! Stand-ins: when they come, when they go, and all that must not happen on the way.

use serde_json::{Value, json};

use super::scene::{Scene, failing, starting};
use crate::api::{MirrorObject, Reason, Scheduling};

const MEMBERS: [(&str, &str); 3] = [("a", "eu"), ("b", "eu"), ("c", "eu")];

/// Two replicas each on a, b and c.
fn divided() -> Scene {
    Scene::new(MEMBERS, json!({"replicaMode": "Divided", "replicas": 6, "failover": {}, "parties": [{"selector": {}}]}))
}

/// Two replicas on a. b is spare, and c is there to be heard.
fn picked() -> Scene {
    let parties = json!([{"selector": {"matchLabels": {"region": "eu"}}, "pick": 1}]);
    let mut scene = Scene::new([("a", "eu"), ("c", "us")], json!({"replicas": 2, "failover": {}, "parties": parties}));
    scene.join("b", "eu");
    scene
}

fn is_stood_in_for(scene: &Scene, cluster: &str) -> bool {
    scene.last.record.get(cluster).unwrap().parties[0].is_stood_in_for
}

#[test]
fn a_silent_member_keeps_its_share_gets_stand_ins_and_has_it_back_alone() {
    for (mut scene, failed_over) in [(divided(), "a=2 b=3 c=3"), (picked(), "a=2 b=2")] {
        let original = scene.runs();
        assert_eq!(scene.silence("a").wait(119).runs(), original);
        assert_eq!(scene.last.look_again.unwrap().as_secs(), 1);
        scene.fault("b", starting()).fault("c", starting());
        scene.now += 1;
        assert_eq!(scene.run().report().run().runs(), failed_over);
        assert!(!is_stood_in_for(&scene, "a"));
        assert!(is_stood_in_for(scene.fault("b", Value::Null).fault("c", Value::Null).settle(), "a"));
        assert_eq!(scene.hear("a").wait(299).runs(), failed_over);
        assert_eq!(scene.wait(1).runs(), original);
        assert_eq!(scene.moves, [Reason::FailedOver, Reason::Returned]);
    }
}

#[test]
fn stand_ins_keep_what_a_member_that_has_returned_could_not_be_given() {
    let mut scene = divided();
    let unscaled = scene.silence("a").wait(120).mirrors["a"].clone();
    let run_but_fail_to_write_a = |scene: &mut Scene| {
        scene.run().mirrors.insert("a".to_owned(), unscaled.clone());
        scene.report().runs()
    };
    assert_eq!(run_but_fail_to_write_a(scene.edit(json!({"replicas": 12}))), "a=2 b=6 c=6");
    run_but_fail_to_write_a(scene.hear("a"));
    scene.now += 300;
    run_but_fail_to_write_a(&mut scene);
    assert_eq!(scene.serving(), 12);
    assert_eq!(scene.settle().runs(), "a=4 b=4 c=4");
}

#[test]
fn nothing_moves_without_failover_under_suspend_or_with_volume_claims() {
    let claims = json!({"volumeClaims": [{"name": "data", "mountPath": "/data", "size": "1Gi"}]});
    for edit in [json!({"failover": null}), json!({"suspend": true}), claims.clone()] {
        assert_eq!(picked().edit(edit).silence("a").wait(9999).runs(), "a=2");
    }
    let allowed = json!({"failover": {"withVolumeClaims": true}});
    assert_eq!(picked().edit(claims).edit(allowed).silence("a").wait(120).runs(), "a=2 b=2");

    let mut of_a_chart = picked();
    of_a_chart.silence("a").reports.get_mut("a").unwrap().has_volume_claims = true;
    assert!(of_a_chart.wait(9999).notes("a").contains("failover.withVolumeClaims"));
    let uses = |manifest: Value| MirrorObject::new(manifest).manifest.uses_volume_claim();
    assert!(uses(json!({"kind": "PersistentVolumeClaim", "metadata": {}})));
    assert!(uses(json!({"spec": {"volumeClaimTemplates": [{}]}})));
    assert!(!uses(
        json!({"data": {"a": r#"{"volumeClaimTemplates":[{}]}"#}, "volumeClaimTemplates": {"type": "array"}})
    ));
}

#[test]
fn a_bad_revision_is_not_moved_and_a_bad_cluster_is() {
    assert_eq!(picked().new_revision().fault("a", failing()).wait(9999).runs(), "a=2");

    let mut staged = divided();
    staged.edit(json!({"rollout": {}})).new_revision().fault("a", failing()).wait(9999);
    assert_eq!(staged.runs(), "a=2 b=2 c=2");
    assert!(staged.notes("a").contains("available on no other cluster"));

    let tiers = json!({"parties": [{"cluster": "a"}, {"cluster": "b", "tier": 1}]});
    assert_eq!(divided().edit(tiers).settle().fault("a", failing()).wait(9999).runs(), "a=6 b=0");

    let mut scene = divided();
    assert_eq!(scene.fault("a", failing()).wait(119).runs(), "a=2 b=2 c=2");
    assert_eq!(scene.wait(1).runs(), "a=2 b=3 c=3");
    assert!(!is_stood_in_for(&scene, "a"), "a failure still needs a person");
}

#[test]
fn a_party_that_waits_for_a_window_is_judged_by_what_it_runs() {
    let waiting =
        |available: i32| json!({"phase": "Pending", "reason": "AwaitingWindow", "availableReplicas": available});
    assert_eq!(divided().fault("a", waiting(2)).wait(9999).runs(), "a=2 b=2 c=2");
    assert_eq!(divided().fault("a", waiting(0)).wait(120).runs(), "a=2 b=3 c=3");
    // It has taken the count of a stand-in, and one of those pods has yet to start.
    assert_eq!(divided().fault("b", waiting(2)).silence("a").wait(120).runs(), "a=2 b=3 c=3");
}

#[test]
fn a_stand_in_starts_on_the_revision_that_has_been_available() {
    let mut bad = picked();
    bad.new_revision().fault("a", failing()).settle().silence("a").wait(9999);
    assert_eq!((bad.mirrors["a"].revision, bad.mirrors["b"].revision), (2, 1));

    let mut untried = picked();
    untried.silence("a").new_revision().fault("b", starting()).wait(120);
    assert_eq!(untried.mirrors["b"].revision, 1);
    assert_eq!(untried.fault("b", Value::Null).settle().mirrors["b"].revision, 2);
}

#[test]
fn an_initiator_that_hears_few_moves_nothing_and_does_not_blame_the_last_to_return() {
    let mut scene = divided();
    assert_eq!(scene.silence("a").wait(10).silence("b").wait(9999).runs(), "a=2 b=2 c=2");
    assert!(scene.last.failover.held.as_ref().unwrap().starts_with("2 of 3 members are silent"));
    assert_eq!(scene.hear("c").hear("b").wait(119).runs(), "a=2 b=2 c=2");
    assert_eq!(scene.last.failover.held, None);
    assert_eq!(scene.wait(1).runs(), "a=2 b=3 c=3");
}

#[test]
fn silence_from_before_a_restart_or_a_restore_does_not_count() {
    let mut scene = divided();
    scene.silence("a").now += 9999;
    scene.listening_since = scene.now;
    assert_eq!(scene.clone().forget().wait(119).runs(), "a=2 b=2 c=2");
    assert_eq!(scene.wait(119).runs(), "a=2 b=2 c=2");
    assert_eq!(scene.wait(1).runs(), "a=2 b=3 c=3");
}

#[test]
fn stand_ins_outlast_a_restart_and_a_record_that_is_lost_or_behind() {
    for mut scene in [divided(), picked()] {
        let behind = scene.silence("a").settle().stored.clone();
        let failed_over = scene.wait(120).mirrors.clone();
        scene.listening_since = scene.now;
        for stored in [scene.stored.clone(), behind, None] {
            let mut restarted = scene.clone();
            restarted.stored = stored;
            assert_eq!(restarted.wait(1).mirrors, failed_over);
        }
    }
}

#[test]
fn stand_ins_that_have_not_served_yet_outlast_a_lost_record_while_most_members_are_silent() {
    let mut scene = divided();
    scene.silence("a").wait(119).fault("b", starting()).fault("c", starting()).now += 1;
    assert_eq!(scene.settle().runs(), "a=2 b=3 c=3");
    assert_eq!(scene.silence("b").forget().wait(1).runs(), "a=2 b=3 c=3");
}

#[test]
fn stand_ins_that_are_growing_outlast_a_lost_record_until_the_party_that_has_returned_serves() {
    let mut scene = divided();
    scene.silence("a").wait(120).hear("a").settle();
    scene.fault("a", starting()).fault("b", starting()).fault("c", starting()).edit(json!({"replicas": 12}));
    let failed_over = scene.settle().runs();
    assert_eq!(failed_over, "a=4 b=5 c=5");
    assert_eq!(scene.forget().settle().runs(), failed_over);
    assert_eq!(
        scene.fault("a", Value::Null).fault("b", Value::Null).fault("c", Value::Null).settle().runs(),
        "a=4 b=4 c=4"
    );
}

#[test]
fn a_member_that_flaps_makes_nothing_bounce() {
    let mut scene = divided();
    for _ in 0..5 {
        assert_eq!(scene.silence("a").wait(100).hear("a").wait(5).runs(), "a=2 b=2 c=2");
    }
    let failed_over = scene.silence("a").wait(120).mirrors.clone();
    for _ in 0..5 {
        assert_eq!(scene.hear("a").wait(290).silence("a").wait(5).mirrors, failed_over);
        assert_eq!(scene.hear("a").wait(290).fault("a", failing()).wait(5).mirrors, failed_over);
        scene.fault("a", Value::Null);
    }
}

#[test]
fn with_nowhere_to_go_everything_stays_and_the_row_says_so() {
    let mut scene = picked();
    assert_eq!(scene.set("b", Scheduling::Cordoned).silence("a").wait(9999).runs(), "a=2");
    assert_eq!((&*scene.notes("a"), is_stood_in_for(&scene, "a")), ("no other cluster can stand in", false));
    assert_eq!(scene.set("b", Scheduling::Open).settle().runs(), "a=2 b=2");
}

#[test]
fn scaling_editing_and_draining_in_the_middle_of_a_failover_take_effect() {
    let mut scene = divided();
    scene.silence("a").wait(120);
    assert_eq!(scene.edit(json!({"replicas": 12})).settle().runs(), "a=4 b=6 c=6");
    assert_eq!(scene.edit(json!({"replicas": 3})).settle().runs(), "a=1 b=2 c=1");
    assert_eq!(scene.set("b", Scheduling::Draining).settle().runs(), "a=2 c=3");
    assert_eq!(scene.set("a", Scheduling::Draining).settle().runs(), "c=3");

    let mut scene = picked();
    let stand_in = scene.silence("a").wait(120).edit(json!({"replicas": 5})).settle().mirrors["b"].clone();
    assert_eq!(scene.runs(), "a=5 b=5");
    assert_eq!(scene.join("d", "eu").set("a", Scheduling::Draining).settle().runs(), "b=5");
    assert_eq!(scene.mirrors["b"], stand_in);
}

#[test]
fn a_draining_stand_in_with_no_share_stays_until_another_serves() {
    let mut scene = divided();
    scene.edit(json!({"replicas": 1})).settle().set("c", Scheduling::Cordoned);
    assert_eq!(scene.silence("a").wait(120).runs(), "a=1 b=1 c=0");
    assert_eq!(scene.set("b", Scheduling::Draining).wait(9999).runs(), "a=1 b=1 c=0");
    assert_eq!(scene.clone().hear("a").wait(300).runs(), "a=1 c=0");
    assert_eq!(scene.set("c", Scheduling::Open).fault("c", starting()).settle().runs(), "a=1 b=1 c=1");
    assert_eq!(scene.fault("c", Value::Null).settle().runs(), "a=1 c=1");
}

#[test]
fn a_draining_pick_is_not_replaced_by_the_stand_in_of_another() {
    let spec = json!({"replicas": 2, "failover": {}, "parties": [{"selector": {}, "pick": 2}]});
    let mut scene = Scene::new([("a", "eu"), ("b", "eu")], spec);
    assert_eq!(scene.join("c", "eu").silence("a").wait(120).runs(), "a=2 b=2 c=2");
    assert_eq!(scene.set("b", Scheduling::Draining).wait(9999).runs(), "a=2 b=2 c=2");
    assert_eq!(scene.clone().hear("a").settle().runs(), "a=2 c=2");
    assert_eq!(scene.join("d", "eu").settle().runs(), "a=2 c=2 d=2");
}

#[test]
fn a_stand_in_that_is_refused_or_falls_silent_is_followed_by_the_next() {
    let refusals = [("Pending", "AwaitingApproval"), ("Pending", "AwaitingWindow"), ("Failed", "PolicyDenied")];
    for (phase, reason) in refusals {
        let mut scene = picked();
        scene
            .fault("b", json!({"phase": phase, "reason": reason, "replicas": 0, "availableReplicas": 0}))
            .silence("a")
            .wait(120);
        assert_eq!(scene.notes("b"), "stands in for a with 2 of its replicas; no other cluster can stand in");
        assert_eq!(scene.join("d", "eu").settle().runs(), "a=2 b=2 d=2");
        assert!(is_stood_in_for(&scene, "a") && scene.last.failover.stand_ins.as_ref().unwrap().contains(reason));
        assert_eq!(scene.hear("a").wait(300).runs(), "a=2");
    }
    let mut scene = picked();
    assert_eq!(scene.silence("a").wait(120).join("d", "eu").silence("b").wait(120).runs(), "a=2 b=2 d=2");
}

#[test]
fn replicas_with_no_room_overflow_within_the_tier_and_then_to_the_next() {
    let room_for =
        |room, of: i32| json!({"phase": "Progressing", "availableReplicas": room, "unplacedReplicas": of - room});
    let mut scene = divided();
    scene.edit(json!({"replicas": 8, "parties": [{"cluster": "a"}, {"cluster": "b"}, {"cluster": "c", "tier": 1}]}));
    assert_eq!(scene.settle().fault("a", room_for(1, 4)).wait(119).runs(), "a=4 b=4 c=0");
    assert_eq!(scene.wait(1).runs(), "a=4 b=7 c=0");
    assert_eq!(scene.fault("b", room_for(5, 7)).wait(120).runs(), "a=4 b=7 c=2");
    assert_eq!(scene.fault("a", Value::Null).wait(299).runs(), "a=4 b=7 c=2");
    assert_eq!(scene.wait(1).fault("b", Value::Null).wait(300).runs(), "a=4 b=4 c=0");
}
