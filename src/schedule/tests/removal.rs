//! Make before break, bulk removals and promotions.

use std::time::Duration;

use serde_json::{Value, json};

use super::scene::{Scene, at, in_region, starting};
use crate::{api::Reason, schedule::Reach};

const MEMBERS: [(&str, &str); 6] = [("a", "eu"), ("b", "eu"), ("c", "eu"), ("d", "us"), ("e", "us"), ("f", "us")];

fn on(clusters: &str) -> Value {
    json!({"parties": clusters.split(' ').map(|cluster| json!({"cluster": cluster})).collect::<Vec<_>>()})
}

fn selecting(region: &str) -> Value {
    json!({"parties": [{"selector": in_region(region)}]})
}

fn weighted(total: i32, a: i32, b: i32) -> Value {
    let parties = json!([{"cluster": "a", "weight": a}, {"cluster": "b", "weight": b}]);
    json!({"replicaMode": "Divided", "replicas": total, "parties": parties})
}

#[test]
fn a_dropped_cluster_runs_until_those_that_gain_are_available() {
    let mut scene = Scene::new(MEMBERS, on("a"));
    assert_eq!(scene.fault("b", starting()).edit(on("b")).wait(9999).runs(), "a=1 b=1");
    assert!(scene.notes("a").contains("until b is available"), "{}", scene.notes("a"));
    assert_eq!(scene.forget().settle().runs(), "a=1 b=1");
    assert_eq!(scene.fault("b", Value::Null).settle().runs(), "b=1");
    assert_eq!(scene.moves, [Reason::Moved, Reason::Moved]);
}

#[test]
fn a_drop_that_nobody_gains_from_waits_for_no_party_that_was_unwell_before() {
    let mut scene = Scene::new(MEMBERS, on("a b c unknown"));
    scene.fault("b", starting()).silence("c").settle();
    assert_eq!(scene.edit(on("b c unknown")).run().runs(), "b=1 c=1");
}

#[test]
fn a_replacement_that_never_served_goes_at_once_and_an_undo_restarts_nothing() {
    let mut scene = Scene::new(MEMBERS, on("a"));
    let original = scene.mirrors.clone();
    scene.fault("b", starting()).fault("c", starting()).edit(on("b")).settle();
    assert_eq!(scene.edit(on("c")).settle().runs(), "a=1 c=1");
    assert_eq!(scene.edit(on("a")).run().mirrors, original);
}

#[test]
fn replicas_that_move_go_last_and_a_fall_in_the_total_goes_at_once() {
    let mut scene = Scene::new(MEMBERS, weighted(10, 1, 0));
    assert_eq!(scene.fault("b", starting()).edit(weighted(10, 1, 4)).settle().runs(), "a=10 b=8");
    assert_eq!(scene.edit(weighted(5, 1, 4)).settle().runs(), "a=5 b=4");
    assert_eq!(scene.fault("b", Value::Null).settle().runs(), "a=1 b=4");
    assert_eq!(scene.fault("b", starting()).edit(weighted(2, 1, 1)).run().runs(), "a=1 b=1");
}

#[test]
fn replicas_that_move_back_go_last_though_the_record_missed_the_end_of_their_move() {
    for recorded_runs in [0, 1] {
        let mut scene = Scene::new(MEMBERS, weighted(4, 1, 0));
        scene.edit(weighted(4, 0, 1));
        for _ in 0..recorded_runs {
            scene.run();
        }
        let behind = scene.stored.clone();
        assert_eq!(scene.settle().runs(), "a=0 b=4");
        scene.stored = behind;
        assert_eq!(scene.fault("a", starting()).edit(weighted(4, 1, 0)).settle().runs(), "a=4 b=4");
        assert_eq!(scene.fault("a", Value::Null).settle().runs(), "a=4 b=0");
    }
}

#[test]
fn a_party_that_missed_a_smaller_count_does_not_wait_for_itself() {
    let mut scene = Scene::new(MEMBERS, weighted(4, 1, 1));
    let unwritten = scene.mirrors["a"].clone();
    scene.edit(weighted(0, 1, 1)).run().mirrors.insert("a".into(), unwritten);
    assert_eq!(scene.report().runs(), "a=2 b=0");
    assert_eq!(scene.edit(weighted(2, 1, 1)).settle().runs(), "a=1 b=1");
}

#[test]
fn a_party_that_is_scaled_down_as_the_record_is_lost_does_not_wait_for_itself() {
    let mut scene = Scene::new(MEMBERS, weighted(8, 1, 1));
    scene.fault("a", starting()).settle();
    assert_eq!(scene.edit(weighted(4, 1, 1)).forget().run().runs(), "a=2 b=4");
    assert_eq!(scene.fault("a", Value::Null).settle().runs(), "a=2 b=2");
}

#[test]
fn a_role_that_moves_off_a_cluster_which_stays_runs_on_too() {
    let roles = |db| json!({"rollout": {}, "parties": [{"cluster": "a"}, {"cluster": db, "role": "db"}]});
    let mut scene = Scene::new(MEMBERS, roles("a"));
    assert_eq!(scene.fault("b", starting()).edit(roles("b")).settle().runs(), "a=1 a/db=1 b/db=1");
    assert_eq!(scene.fault("b", Value::Null).settle().runs(), "a=1 b/db=1");
}

#[test]
fn a_move_to_a_member_that_never_joined_waits_for_it() {
    let mut scene =
        Scene::new(MEMBERS, json!({"replicaMode": "Divided", "replicas": 2, "parties": [{"cluster": "a"}]}));
    scene.member("b").reach = Reach::Never;
    assert_eq!(scene.edit(on("b")).wait(9999).runs(), "a=2 b=0");
    assert_eq!(scene.hear("b").settle().runs(), "b=2");
}

#[test]
fn what_was_edited_under_suspend_still_waits_when_that_ends() {
    let mut scene = Scene::new(MEMBERS, on("a"));
    scene.fault("b", starting()).edit(json!({"suspend": true})).edit(on("a b")).settle().edit(on("b")).settle();
    assert_eq!(scene.edit(json!({"suspend": false})).settle().runs(), "a=1 b=1");

    let mut scene = Scene::new(MEMBERS, selecting("eu"));
    scene.edit(json!({"suspend": true})).edit(selecting("typo")).wait(9999);
    assert_eq!(scene.edit(json!({"suspend": false})).wait(599).clusters().len(), 3);
    assert_eq!(scene.wait(1).runs(), "");
}

#[test]
fn each_kind_of_bulk_removal_waits_for_the_delay_and_no_other_drop_does() {
    let cases = [
        (selecting("eu"), selecting("typo"), true),
        (on("a"), selecting("typo"), true),
        (selecting("eu"), selecting("us"), true),
        (on("a b c"), on("a"), true),
        (on("a b c d e"), on("a b"), true),
        (on("a b c d"), on("a b"), false),
        (on("a b"), on("c"), false),
    ];
    for (before, after, is_bulk) in cases {
        let mut scene = Scene::new(MEMBERS, before);
        let dropped = if after["parties"][0]["cluster"] == "a" { "c" } else { "a" };
        assert_eq!(scene.edit(after.clone()).wait(599).mirrors.contains_key(dropped), is_bulk, "{after}");
        assert_eq!(scene.last.look_again, is_bulk.then_some(Duration::from_secs(1)));
        assert!(!scene.wait(1).mirrors.contains_key(dropped), "{after}");
    }
    let mut scene = Scene::new(MEMBERS, selecting("eu"));
    assert_eq!(scene.edit(json!({"bulkRemovalDelay": "0s"})).edit(selecting("typo")).run().runs(), "");
}

#[test]
fn a_relabelling_is_bulk_when_it_takes_more_than_ten_instances() {
    for (instances, runs) in [(10, "b=1 c=1"), (11, "a=1 b=1 c=1")] {
        let mut scene = Scene::new(MEMBERS, selecting("eu"));
        scene.deselected = instances;
        scene.relabel("a", "typo").run().deselected = 1;
        assert_eq!(scene.wait(599).runs(), runs);
    }
}

#[test]
fn clusters_that_are_relabelled_one_after_another_are_judged_together() {
    let relabel = |scene: &mut Scene, name| {
        let now = at(scene.now);
        scene.relabel(name, "typo").member(name).relabelled_at = Some(now);
        scene.wait(4);
    };
    let mut scene = Scene::new(MEMBERS, selecting("eu"));
    relabel(&mut scene, "a");
    assert_eq!(scene.clone().wait(1).runs(), "b=1 c=1");
    relabel(&mut scene, "b");
    assert_eq!(scene.wait(595).runs(), "a=1 b=1 c=1");
    assert_eq!(scene.wait(1).runs(), "c=1");
}

#[test]
fn a_role_is_judged_like_a_whole_instance_while_the_spec_has_an_entry_for_it() {
    let with_db = |mut db: Value| {
        db["role"] = json!("db");
        json!({"rollout": {}, "parties": [{"selector": in_region("eu")}, db]})
    };
    let (in_eu, typo) = (with_db(json!({"selector": in_region("eu")})), with_db(json!({"selector": in_region("ue")})));
    // The spec before and after, and whether that is bulk.
    let cases = [
        (in_eu.clone(), typo.clone(), true),
        (in_eu.clone(), with_db(json!({"cluster": "a"})), true),
        (with_db(json!({"cluster": "d"})), typo.clone(), true),
        (with_db(json!({"cluster": "a"})), with_db(json!({"cluster": "b"})), false),
        (in_eu.clone(), selecting("eu"), false),
    ];
    for (before, after, is_bulk) in cases {
        let mut scene = Scene::new(MEMBERS, before);
        let (ran, wanted) = (scene.runs(), Scene::new(MEMBERS, after.clone()).runs());
        assert_eq!(&scene.edit(after.clone()).wait(599).runs(), if is_bulk { &ran } else { &wanted }, "{after}");
        assert_eq!(scene.wait(1).runs(), wanted, "{after}");
    }

    let mut scene = Scene::new(MEMBERS, in_eu.clone());
    let original = scene.mirrors.clone();
    scene.edit(typo).wait(300);
    assert!(scene.notes("a").contains("a bulk removal drops the role db"), "{}", scene.notes("a"));
    assert_eq!(scene.clone().edit(in_eu).wait(9999).mirrors, original);
    assert_eq!(scene.clone().forget().wait(599).mirrors, original);
    assert_eq!(scene.promote().settle().runs(), "a=1 b=1 c=1");
}

#[test]
fn a_bulk_removal_outlasts_a_crash_before_its_record_was_written() {
    let mut scene = Scene::new(MEMBERS, selecting("eu"));
    let behind = scene.stored.clone();
    scene.edit(selecting("us")).run().report().stored = behind;
    assert_eq!(scene.wait(599).clusters().len(), 6);
}

#[test]
fn a_promotion_ends_either_wait_and_passes_no_later_change() {
    let mut scene = Scene::new(MEMBERS, weighted(4, 1, 0));
    assert_eq!(scene.fault("b", starting()).edit(weighted(4, 0, 1)).settle().promote().settle().runs(), "a=0 b=4");

    let mut scene = Scene::new(MEMBERS, selecting("eu"));
    scene.deselected = 11;
    assert_eq!(scene.relabel("a", "typo").settle().promote().relabel("b", "typo").wait(1).runs(), "a=1 b=1 c=1");
    assert_eq!(scene.relabel("b", "eu").wait(1).promote().settle().runs(), "b=1 c=1");
    assert_eq!(scene.relabel("a", "eu").wait(1).relabel("a", "typo").settle().runs(), "a=1 b=1 c=1");
}

#[test]
fn a_promotion_reaches_only_the_version_on_which_a_member_waits() {
    let mut scene = Scene::new(MEMBERS, on("a b"));
    scene.reports.get_mut("a").unwrap().awaits_removal = true;
    scene.run().promote();
    assert_eq!(scene.clone().run().last.promoted_members, ["a"]);
    scene.mirrors.get_mut("a").unwrap().serial += 1;
    scene.reports.get_mut("a").unwrap().serial += 1;
    assert!(scene.run().last.promoted_members.is_empty());
}
