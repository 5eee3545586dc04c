//! How a version gets through the stages: soaks, promotions, failures and rollbacks.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    samples::{fleet, inputs, spec},
    scene::{Scene, failing, in_region, starting},
    staged::{rings, rings_with, three_stages},
};
use crate::{
    api::Reason,
    schedule::{Previous, Revision},
};

#[test]
fn adding_stages_to_an_instance_at_rest_asks_for_nothing() {
    let mut scene = rings();
    assert_eq!(scene.states(), "canary=Complete prod=Complete rest=Complete");
    let stored = scene.stored.clone();
    assert_eq!((scene.wait(1000).stored.clone(), scene.last.look_again), (stored, None));
}

#[test]
fn a_revision_soaks_then_waits_for_a_promotion_and_then_reaches_the_rest() {
    let mut scene = rings();
    assert_eq!(scene.release().settle().revisions(), "c1=2 c2=2 p1=1 p2=1 r1=1");
    assert_eq!(scene.states(), "canary=Soaking prod=Waiting rest=Waiting");
    assert_eq!((scene.last.look_again, scene.awaited()), (Some(Duration::from_secs(60)), None));
    assert_eq!(scene.notes("r1"), "stage rest waits for stage canary");

    assert_eq!(scene.wait(59).awaited(), None);
    assert_eq!(scene.wait(1).awaited(), Some("passes revision 2 into stage prod"));
    assert_eq!(scene.last.record.get("p1").unwrap().held_by(), Some(Reason::AwaitingPromotion));
    assert_eq!(scene.wait(9999).revisions(), "c1=2 c2=2 p1=1 p2=1 r1=1");
    assert_eq!(scene.revision.last_ended, Some(1));

    assert_eq!(scene.promote().run().revisions(), "c1=2 c2=2 p1=2 p2=1 r1=1");
    assert_eq!(scene.last.promoted.as_deref(), Some("passes revision 2 into stage prod"));
    assert_eq!(scene.settle().revisions(), "c1=2 c2=2 p1=2 p2=2 r1=2");
    assert_eq!(scene.states(), "canary=Complete prod=Complete rest=Complete");
    assert_eq!(scene.revision.last_ended, Some(2));
}

#[test]
fn a_stage_takes_its_own_count_or_share_and_else_the_rollouts() {
    let names: Vec<_> = (0..7).map(|number| format!("m{number}")).collect();
    for (own, started) in [(json!(3), 3), (json!("50%"), 3), (json!("1%"), 1), (json!("100%"), 7), (Value::Null, 2)] {
        let stages = json!([{"name": "all", "selector": {}, "maxConcurrent": own}]);
        let mut scene =
            Scene::new(names.iter().map(|name| (name.as_str(), "eu")), json!({"parties": [{"selector": {}}]}));
        scene.edit(json!({"rollout": {"maxConcurrent": 2, "stages": stages}})).settle().release().run();
        assert_eq!(scene.revisions().matches("=2").count(), started, "{own}");
    }
}

#[test]
fn a_soak_starts_again_when_a_cluster_drops_out() {
    let mut scene = rings();
    scene.release().wait(50).fault("c2", starting()).settle();
    assert_eq!(scene.states(), "canary=RollingOut prod=Waiting rest=Waiting");
    assert_eq!(scene.fault("c2", Value::Null).wait(59).awaited(), None);
    assert!(scene.wait(1).awaited().is_some());
}

#[test]
fn a_promotion_passes_no_later_revision_and_an_edit_starts_at_the_first_stage() {
    let mut scene = rings();
    scene.release().wait(60).promote().release().run();
    assert_eq!(scene.states(), "canary=RollingOut prod=Waiting rest=Waiting");
    assert_eq!(scene.wait(60).revisions(), "c1=3 c2=3 p1=1 p2=1 r1=1");
    assert_eq!(scene.awaited(), Some("passes revision 3 into stage prod"));

    // The edit may be the fix of revision 3, so that spreads no further.
    scene.promote().run().release();
    assert_eq!(scene.wait(60).revisions(), "c1=4 c2=4 p1=3 p2=1 r1=1");
}

#[test]
fn the_first_delivery_passes_every_gate() {
    let mut scene = Scene::new([("c1", "canary"), ("p1", "prod")], json!({"parties": [{"selector": in_region("")}]}));
    scene.forget().revision = Revision { number: 1, ..Revision::default() };
    scene.edit(json!({"parties": [{"selector": {}}], "rollout": {"stages": three_stages()}}));
    assert_eq!(scene.wait(60).revisions(), "c1=1");
    assert_eq!(scene.promote().settle().revisions(), "c1=1 p1=1");
    assert_eq!(scene.states(), "canary=Complete prod=Complete");
}

#[test]
fn a_lost_record_keeps_what_the_mirrors_show_and_asks_again_for_the_rest() {
    let mut scene = rings();
    scene.release().wait(60).promote().run();
    scene.forget().revision.last_ended = None;
    scene.now += 1;
    assert_eq!(scene.wait(60).revisions(), "c1=2 c2=2 p1=2 p2=1 r1=1");
    assert_eq!(scene.join("p3", "prod").settle().revisions(), "c1=2 c2=2 p1=2 p2=1 p3=1 r1=1");
    scene.promote().settle();
    assert_eq!(scene.forget().settle().states(), "canary=Complete prod=Complete rest=Complete");
}

/// One cluster, which runs revision 2 since it was a canary, and is now labelled for `prod`. No rollout has ended.
fn a_relabelled_canary() -> Scene {
    let mut scene = Scene::new([("c1", "canary")], json!({"replicas": 1, "parties": [{"selector": {}}]}));
    scene.edit(json!({"rollout": {"stages": three_stages()}})).settle();
    scene.release().wait(60).relabel("c1", "prod").revision.last_ended = None;
    scene
}

fn renamed(canary: &str, prod: &str) -> Value {
    let mut stages = three_stages();
    stages[0]["name"] = canary.into();
    stages[1]["name"] = prod.into();
    json!({"rollout": {"stages": stages}})
}

#[test]
fn a_lost_record_does_not_pass_the_revision_that_a_relabelled_canary_has_brought() {
    for canary in ["canary", "first"] {
        let mut scene = a_relabelled_canary();
        scene.edit(renamed(canary, "prod")).release().forget();
        assert_eq!(scene.join("p1", "prod").wait(60).revisions(), "c1=2", "{canary}");
        assert_eq!(scene.promote().settle().revisions(), "c1=3 p1=3");
    }
}

#[test]
fn renaming_the_stages_does_not_pass_the_revision_that_a_relabelled_canary_has_brought() {
    for canary in ["canary", "first"] {
        let mut scene = a_relabelled_canary();
        scene.edit(renamed(canary, "live")).release();
        assert_eq!(scene.join("p1", "prod").wait(60).revisions(), "c1=2", "{canary}");
    }
}

#[test]
fn a_lost_record_does_not_pass_a_revision_for_the_number_that_an_earlier_instance_left() {
    let mut scene = rings();
    for mirror in scene.mirrors.values_mut() {
        mirror.instance_uid = Some("earlier".into());
    }
    scene.release().wait(60).forget().revision.last_ended = None;
    assert_eq!(scene.join("p3", "prod").wait(60).revisions(), "c1=2 c2=2 p1=1 p2=1 r1=1");
}

#[test]
fn a_renamed_stage_keeps_what_its_clusters_got_in_it() {
    let mut scene = rings();
    scene.release().wait(60).promote().settle().revision.last_ended = None;
    scene.edit(renamed("first", "live")).release();
    assert_eq!(scene.join("p3", "prod").wait(60).revisions(), "c1=3 c2=3 p1=2 p2=2 p3=2 r1=2");
}

#[test]
fn a_pass_that_was_not_stored_is_made_again_from_the_same_promotion() {
    let mut scene = rings();
    let stored = scene.release().wait(60).stored.clone();
    scene.promote().run().stored = stored;
    assert_eq!(scene.wait(1).revisions(), "c1=2 c2=2 p1=2 p2=2 r1=2");
}

#[test]
fn a_failure_after_the_soak_withdraws_the_promotion() {
    let mut scene = rings();
    scene.release().wait(60).fault("c1", failing()).report().promote().settle();
    assert_eq!(scene.states(), "canary=Halted prod=Waiting rest=Waiting");
    assert_eq!((scene.revisions().as_str(), scene.awaited()), ("c1=2 c2=2 p1=1 p2=1 r1=1", None));
    assert!(scene.last.rollout.halt.as_ref().unwrap().failed_on_member);
}

#[test]
fn a_rollback_skips_the_stages_that_were_passed_its_version_and_no_others() {
    let mut scene = rings();
    scene.release().wait(60).promote().settle();
    scene.edit(json!({"restarts": {"all": "noon"}})).wait(60).promote().settle();
    assert_eq!(scene.return_to(1).run().revisions(), "c1=3 c2=2 p1=3 p2=2 r1=3");
    scene.wait(60);

    scene.release().wait(60).release().wait(60);
    assert_eq!(scene.return_to(4).wait(60).revisions(), "c1=6 c2=6 p1=3 p2=3 r1=3");
    assert_eq!(scene.awaited(), Some("passes revision 6 into stage prod"));
}

#[test]
fn an_automatic_rollback_is_at_once_and_no_stage_looks_complete() {
    let mut scene = rings();
    scene.release().wait(60).promote().fault("p2", failing()).settle();
    let failed = scene.revision;
    assert_eq!(scene.fall_back().run().revisions(), "c1=1 c2=1 p1=1 p2=1 r1=1");
    assert_eq!(scene.fault("p2", Value::Null).wait(60).states(), "canary=Halted prod=Halted rest=Halted");

    scene.revision = failed;
    assert_eq!(scene.wait(60).revisions(), "c1=2 c2=2 p1=1 p2=1 r1=1");
}

#[test]
fn the_edit_that_added_the_stages_can_be_taken_back() {
    let mut scene = rings_with(json!({}), json!([]));
    let stages = json!([{"name": "all", "selector": {}, "approval": "Manual"}]);
    scene.edit(json!({"rollout": {"stages": stages}})).release().settle();
    scene.fault("c1", failing()).promote().settle();
    assert_eq!(scene.fall_back().run().revisions(), "c1=1 c2=1 p1=1 p2=1 r1=1");
}

#[test]
fn an_empty_stage_has_no_soak_and_keeps_its_approval() {
    let stage =
        |approval| json!([{"name": "nobody", "selector": in_region("mars"), "soak": "1h", "approval": approval}]);
    assert_eq!(rings_with(json!({}), stage("Automatic")).release().settle().revision.last_ended, Some(2));
    let mut scene = rings_with(json!({}), stage("Manual"));
    assert_eq!(scene.release().settle().states(), "nobody=AwaitingPromotion rest=Waiting");
    assert_eq!(scene.promote().settle().revision.last_ended, Some(2));
}

#[test]
fn a_version_that_no_cluster_has_tried_goes_on_only_by_a_promotion() {
    let stages =
        json!([{"name": "canary", "selector": in_region("canary")}, {"name": "prod", "selector": in_region("prod")}]);
    let mut scene = rings_with(json!({}), stages);
    scene.silence("c1").silence("c2").release().settle();
    assert_eq!(scene.states(), "canary=Unproven prod=AwaitingPromotion rest=Waiting");
    assert_eq!(scene.clone().hear("c2").settle().revisions(), "c1=1 c2=2 p1=2 p2=2 r1=2");
    assert_eq!(scene.promote().settle().revisions(), "c1=1 c2=1 p1=2 p2=2 r1=2");
    assert_eq!(scene.revision.last_ended, Some(2));

    // Once one stage has shown that it works, a silent one holds nothing.
    scene.hear("c1").hear("c2").silence("p1").silence("p2").release().settle();
    assert_eq!(scene.states(), "canary=Complete prod=Unproven rest=Complete");
}

#[test]
fn under_wait_a_silent_cluster_holds_its_stage() {
    let mut scene = rings_with(json!({"rollout": {"onUnreachable": "Wait"}}), three_stages());
    assert_eq!(scene.silence("c2").release().wait(60).states(), "canary=RollingOut prod=Waiting rest=Waiting");
    assert_eq!(scene.last.stages[0].message, "the rollout waits for c2, which is unreachable");
}

#[test]
fn under_suspend_nothing_is_passed() {
    let mut scene = rings();
    scene.release().wait(60).promote().edit(json!({"suspend": true})).settle();
    assert_eq!((scene.states().as_str(), scene.awaited()), ("canary=Complete prod=Waiting rest=Waiting", None));
}

#[test]
fn an_edit_of_the_stages_takes_effect_at_once() {
    let mut scene = rings();
    scene.release().wait(60);
    let edited = |field: &str, value: Value| {
        let mut stages = three_stages();
        stages[1][field] = value;
        scene.clone().edit(json!({"rollout": {"stages": stages}})).settle().revisions()
    };
    assert_eq!(edited("name", json!("live")), "c1=2 c2=2 p1=1 p2=1 r1=1");
    assert_eq!(edited("selector", in_region("edge")), "c1=2 c2=2 p1=1 p2=1 r1=1");
    assert_eq!(edited("approval", json!("Automatic")), "c1=2 c2=2 p1=2 p2=2 r1=2");
}

#[test]
fn the_rest_gives_way_to_a_stage_of_that_name() {
    let scene = rings_with(json!({}), json!([{"name": "rest", "selector": in_region("prod")}]));
    assert_eq!(scene.states(), "rest=Complete rest-2=Complete");
}

#[test]
fn a_bad_stage_is_named() {
    let good = json!({"name": "a", "selector": {}});
    for (second, wanted) in [
        (good.clone(), r#"spec.rollout.stages[1]: an earlier stage has the name "a" too"#),
        (
            json!({"name": "b", "selector": in_region("-")}),
            r#"spec.rollout.stages[1]: selector: "-" is not a label's value"#,
        ),
    ] {
        let spec = spec(json!({"parties": [{"cluster": "bob"}], "rollout": {"stages": [good, second]}}));
        let problem = inputs(&spec, &fleet([]), &Previous::default()).place().err().unwrap();
        assert_eq!((problem.reason, problem.message.as_str()), (Some(Reason::Invalid), wanted));
    }
}
