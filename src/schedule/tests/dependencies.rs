//! What waits for a dependency, what never does, and where picks and stand-ins go.

use serde_json::{Value, json};

use super::{
    scene::{Scene, in_region},
    staged::rings,
};
use crate::{
    api::Reason,
    schedule::{Presence, RevisionState, Standing},
};

fn standing(presence: Presence, trouble: Option<&str>) -> Standing {
    Standing { presence, trouble: trouble.map(str::to_owned) }
}

fn well() -> Standing {
    standing(Presence::Placed, None)
}

fn failed() -> Standing {
    standing(Presence::Placed, Some("is Failed"))
}

fn absent() -> Standing {
    standing(Presence::Absent, Some("is not placed"))
}

/// At rest on the clusters that `spec` places among `a`, `b` and `c`, with the dependency well on all three.
fn scene(spec: Value) -> Scene {
    let mut scene = Scene::new([("a", "eu"), ("b", "eu"), ("c", "eu")], spec);
    scene.dependency = ["a", "b", "c"].map(|cluster| (cluster.to_owned(), well())).into();
    scene
}

fn on_a_and_b() -> Value {
    json!({"replicas": 1, "parties": [{"cluster": "a"}, {"cluster": "b"}]})
}

fn picking() -> Value {
    json!({"replicas": 1, "parties": [{"selector": in_region("eu"), "pick": 1}]})
}

impl Scene {
    fn operator(&mut self, cluster: &str, standing: Standing) -> &mut Self {
        self.dependency.insert(cluster.to_owned(), standing);
        self
    }

    fn given(&self) -> Vec<i64> {
        self.mirrors.values().map(|mirror| mirror.revision).collect()
    }

    fn hold_of(&self, cluster: &str) -> Option<Reason> {
        self.last.record.get(cluster).unwrap().held_by()
    }

    /// The one cluster that runs it, and the two others.
    fn pick_and_spares(&self) -> (String, [&'static str; 2]) {
        let [pick] = self.clusters().try_into().unwrap();
        let spares: Vec<_> = ["a", "b", "c"].into_iter().filter(|cluster| *cluster != pick).collect();
        (pick, spares.try_into().unwrap())
    }
}

#[test]
fn a_change_waits_on_each_cluster_by_itself_and_scaling_and_removal_do_not() {
    let mut scene = scene(on_a_and_b());
    scene.operator("a", failed()).new_revision().settle();
    assert_eq!((scene.given(), scene.hold_of("a")), (vec![1, 2], Some(Reason::AwaitingDependency)));
    assert_eq!(scene.notes("a"), "it waits for the instance operator, which is Failed");
    assert!(!scene.last.rollout.has_ended);

    assert_eq!(scene.edit(json!({"replicas": 3})).settle().runs(), "a=3 b=3");
    assert_eq!(scene.clone().edit(json!({"parties": [{"cluster": "b"}]})).settle().runs(), "b=3");
    assert_eq!(scene.operator("a", well()).settle().given(), [2, 2]);
}

#[test]
fn a_waiting_cluster_keeps_its_turn_in_a_rollout() {
    let mut scene = scene(on_a_and_b());
    scene.edit(json!({"rollout": {}})).operator("a", failed()).new_revision().settle();
    assert_eq!(scene.given(), [1, 1]);
    assert_eq!(
        [scene.hold_of("a"), scene.hold_of("b")],
        [Reason::AwaitingDependency, Reason::AwaitingRollout].map(Some)
    );
    assert_eq!(scene.last.rollout.halt, None);
    assert_eq!(scene.operator("a", well()).settle().given(), [2, 2]);
}

#[test]
fn a_waiting_cluster_keeps_its_stage_from_passing_and_one_that_joins_behind_a_gate_waits_too() {
    let mut scene = rings();
    scene.dependency = scene.fleet.iter().map(|(cluster, _)| (cluster.clone(), well())).collect();
    assert_eq!(scene.operator("c2", failed()).release().wait(9999).revisions(), "c1=2 c2=1 p1=1 p2=1 r1=1");
    assert_eq!((&*scene.states(), scene.awaited()), ("canary=RollingOut prod=Waiting rest=Waiting", None));

    scene.join("p3", "prod").operator("p3", failed()).settle();
    assert_eq!(scene.hold_of("p3"), Some(Reason::AwaitingDependency));
    scene.operator("c2", well()).operator("p3", well());
    assert_eq!(scene.wait(60).revisions(), "c1=2 c2=2 p1=1 p2=1 p3=1 r1=1");
    assert_eq!(scene.awaited(), Some("passes revision 2 into stage prod"));
}

#[test]
fn a_dependency_that_is_leaving_lets_changes_through_and_nothing_start() {
    let mut scene = scene(json!({"replicas": 1, "parties": [{"cluster": "a"}]}));
    for cluster in ["a", "b"] {
        scene.operator(cluster, standing(Presence::Absent, None));
    }
    scene.edit(on_a_and_b()).new_revision().settle();
    assert_eq!((scene.given(), scene.hold_of("b")), (vec![2], Some(Reason::AwaitingDependency)));
}

#[test]
fn a_rollback_never_waits_but_an_edit_that_is_undone_and_repeated_does() {
    let mut on_second = scene(on_a_and_b());
    on_second.new_revision().settle().operator("a", failed());

    let mut automatic = on_second.clone();
    (automatic.revision.number, automatic.revision.state) = (1, RevisionState::Fallback);
    assert_eq!(automatic.settle().given(), [1, 1]);

    let mut created_again = on_second.clone();
    created_again.revision.number = 1;
    assert_eq!(created_again.forget().settle().given(), [2, 1]);

    let mut by_hand = on_second.clone();
    by_hand.present_numbers = [(1, 3)].into();
    assert_eq!(by_hand.new_revision().settle().given(), [3, 3]);

    by_hand.present_numbers.insert(2, 4);
    assert_eq!(by_hand.new_revision().settle().given(), [3, 4]);
}

#[test]
fn picks_go_only_where_the_dependency_is_placed_and_follow_it() {
    let mut scene = scene(picking());
    let (pick, [spare, other]) = scene.pick_and_spares();
    scene.operator(spare, absent()).operator(other, absent());
    scene.edit(json!({"parties": [{"selector": in_region("eu"), "pick": 2}]})).settle();
    assert_eq!(scene.clusters(), [&*pick]);
    let why = scene.last.too_few_clusters.clone().unwrap();
    assert!(why.ends_with(&format!("{spare} needs the instance operator, which is not placed")), "{why}");

    scene.edit(picking()).operator(&pick, absent());
    assert_eq!(scene.settle().clusters(), [&*pick], "there is nowhere to go");
    scene.operator(other, well());
    let mut may_be_undone = scene.clone();
    assert_eq!(may_be_undone.operator(&pick, standing(Presence::Uncertain, None)).settle().clusters(), [&*pick]);
    assert_eq!(scene.clone().silence(&pick).settle().clusters(), [&*pick]);
    assert_eq!(scene.run().clusters().len(), 2, "make before break");
    assert_eq!(scene.settle().clusters(), [other]);
}

#[test]
fn a_stand_in_goes_where_the_dependency_is_best_and_never_skips_it() {
    let mut start = scene(picking());
    let (pick, [first, second]) = start.pick_and_spares();
    start.edit(json!({"failover": {}})).settle().silence(&pick);
    let stand_ins = |scene: &Scene| Vec::from_iter(scene.clusters().into_iter().filter(|cluster| *cluster != pick));

    for (good, bad) in [(first, second), (second, first)] {
        for trouble in [absent(), failed()] {
            assert_eq!(stand_ins(start.clone().operator(bad, trouble).wait(200)), [good]);
        }
    }
    start.operator(first, absent()).operator(second, failed()).wait(200);
    assert_eq!((stand_ins(&start).len(), start.hold_of(second)), (0, Some(Reason::AwaitingDependency)));
    assert_eq!(stand_ins(start.operator(second, well()).settle()), [second]);
}

#[test]
fn divided_replicas_fail_over_only_to_parties_that_have_the_dependency() {
    let parties = json!([{"selector": in_region("eu")}]);
    let mut scene = scene(json!({"replicaMode": "Divided", "replicas": 6, "failover": {}, "parties": parties}));
    assert_eq!(scene.operator("b", absent()).silence("a").wait(200).runs(), "a=2 b=2 c=4");
}

#[test]
fn a_dropped_cluster_stays_for_its_dependents_and_keeps_its_promotion() {
    let mut scene = scene(json!({"replicas": 1, "parties": [{"selector": in_region("eu")}]}));
    scene.dependents_on = vec!["a"];
    scene.edit(json!({"parties": [{"cluster": "c"}]})).settle();
    assert_eq!(scene.hold_of("a"), Some(Reason::AwaitingRemoval));
    assert_eq!(scene.promote().settle().clusters(), ["a", "c"]);
    assert_eq!(scene.hold_of("a"), Some(Reason::AwaitingDependents));

    scene.dependents_on.clear();
    assert_eq!(scene.run().clusters(), ["c"]);
}
