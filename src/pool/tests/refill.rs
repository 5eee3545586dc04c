//! What a pool creates and deletes.

use std::time::Duration;

use super::*;
use crate::pool::{pools::Pacing, refill};

/// The clusters to create on, the names to delete, and the reason for not being full.
fn decide(spec: Value, free: &[Unit]) -> (String, String, Option<Reason>) {
    let (pool, fleet) = (pool(spec), fleet());
    let (meta, spec) = (&pool.meta, pool.spec.as_ref().unwrap());
    let plan = refill::plan(&refill::Observed { meta, spec, free, fleet: &fleet, now: at(100) });
    let deleted: Vec<_> = plan.delete.iter().map(|unit| unit.name()).collect();
    (plan.create.join(" "), deleted.join(" "), plan.shortfall.map(|(why, _)| why.reason))
}

#[test]
fn the_emptiest_cluster_is_filled_first_and_an_unreachable_one_not_at_all() {
    let (create, delete, reason) = decide(json!({"size": 2, "clusters": [{"selector": {}}]}), &[warm("a", "bob")]);
    assert_eq!((&*create, &*delete, reason), ("carol bob carol", "", Some(Reason::Progressing)));
    assert_eq!(decide(json!({"size": 1}), &[warm("a", "bob")]), (String::new(), String::new(), None));
}

#[test]
fn a_shrink_takes_the_unready_and_then_the_youngest() {
    let young = unit("young", "bob", ready(), json!({"creationTimestamp": at(99)}));
    let free = [unit("cold", "bob", starting(), json!({})), young, warm("old", "bob")];
    assert_eq!(decide(json!({"size": 2}), &free).1, "cold");
    assert_eq!(decide(json!({"size": 1}), &free).1, "young cold");
}

#[test]
fn a_replacement_never_leaves_fewer_ready_and_ends() {
    let mut free: Vec<_> = (0..8).map(|n| outdated(&format!("old{n}"), "bob")).collect();
    for round in 0..12 {
        let (create, delete, _) = decide(json!({"size": 8}), &free);
        free.retain(|unit| !delete.split(' ').any(|name| name == unit.name()));
        assert!(free.iter().filter(|unit| unit.is_ready()).count() >= 8);
        // Each takes two rounds to be ready.
        free.iter_mut().for_each(|unit| unit.state = ready());
        let made = create.split_whitespace().enumerate();
        free.extend(made.map(|(n, cluster)| unit(&format!("new{round}-{n}"), cluster, starting(), json!({}))));
        assert!(free.len() <= 10);
    }
    assert!(free.len() == 8 && free.iter().all(|unit| unit.name().starts_with("new")));
}

#[test]
fn only_a_decision_empties_a_cluster() {
    let free = [warm("a", "carol"), warm("b", "missing"), outdated("c", "dave")];
    let deleted = |clusters| decide(json!({"clusters": clusters}), &free).1;
    assert_eq!(deleted(json!([{"selector": {}}])), "");
    assert_eq!(deleted(json!([{"cluster": "carol"}, {"cluster": "missing"}, {"cluster": "dave"}])), "");
    assert_eq!(deleted(json!([{"selector": {"matchLabels": {"a": "b"}}}])), "a c");
    assert_eq!(deleted(json!([{"cluster": "dave"}])), "a b");
    assert_eq!(deleted(json!([{"selector": {"matchLabels": {"not a key": "b"}}}])), "");
}

#[test]
fn an_ended_pod_is_replaced_after_a_while_and_a_refused_instance_is_kept() {
    let why = |reason| Why::new(reason, "");
    let one =
        |state, born| decide(json!({"size": 1}), &[unit("a", "bob", state, json!({"creationTimestamp": at(born)}))]);
    assert_eq!(one(State::Ended(why(Reason::WorkloadFailed)), 90).1, "");
    assert_eq!(
        one(State::Ended(why(Reason::WorkloadFailed)), 0),
        ("bob".into(), "a".into(), Some(Reason::WorkloadFailed))
    );
    assert_eq!(
        one(State::Stuck(why(Reason::AwaitingApproval)), 0),
        ("".into(), "".into(), Some(Reason::AwaitingApproval))
    );
}

#[test]
fn no_second_holds_more_creates_than_the_rate() {
    let (mut pacing, start) = (Pacing::default(), tokio::time::Instant::now());
    let mut now = start;
    let times = [(); 7].map(|()| {
        now += pacing.create_in(3, now);
        pacing.created(now);
        now - start
    });
    assert_eq!(times, [0, 0, 0, 1, 1, 1, 2].map(Duration::from_secs));
}
