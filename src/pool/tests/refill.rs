//! What a pool creates and deletes.

use std::time::Duration;

use super::*;
use crate::pool::pools::{
    pacing::Pacing,
    plan::{DeleteCause, Observed, plan},
};

/// The clusters to create on, the names to delete, and the reason for not being full.
fn decide(spec: Value, free: &[PooledInstance]) -> (String, String, Option<Reason>) {
    decide_in(&fleet(), spec, free)
}

fn decide_in(fleet: &Fleet, spec: Value, free: &[PooledInstance]) -> (String, String, Option<Reason>) {
    let pool = pool(spec);
    let (meta, spec) = (&pool.meta, pool.spec.as_ref().unwrap());
    let plan = plan(&Observed { meta, spec, free, fleet, now: at(100) });
    let deleted: Vec<_> = plan.delete.iter().map(|(pooled, _)| pooled.name()).collect();
    (plan.create.join(" "), deleted.join(" "), plan.shortfall.map(|shortfall| shortfall.why.reason))
}

#[test]
fn the_emptiest_cluster_is_filled_first_and_an_unreachable_one_not_at_all() {
    let (create, delete, reason) = decide(json!({"size": 2, "clusters": [{"selector": {}}]}), &[warm("a", "bob")]);
    assert_eq!((&*create, &*delete, reason), ("carol bob carol", "", Some(Reason::Progressing)));
    assert_eq!(decide(json!({"size": 1}), &[warm("a", "bob")]), (String::new(), String::new(), None));
}

#[test]
fn a_shrink_takes_the_unready_and_then_the_youngest() {
    let young = pooled("young", "bob", ready(), json!({"creationTimestamp": at(99)}));
    let free = [pooled("cold", "bob", starting(), json!({})), young, warm("old", "bob")];
    assert_eq!(decide(json!({"size": 2}), &free).1, "cold");
    assert_eq!(decide(json!({"size": 1}), &free).1, "young cold");
}

#[test]
fn a_replacement_never_leaves_fewer_ready_and_ends() {
    let mut free: Vec<_> = (0..8).map(|n| outdated(&format!("old{n}"), "bob")).collect();
    for round in 0..12 {
        let (create, delete, _) = decide(json!({"size": 8}), &free);
        free.retain(|pooled| !delete.split(' ').any(|name| name == pooled.name()));
        assert!(free.iter().filter(|pooled| pooled.is_ready()).count() >= 8);
        // Each takes two rounds to be ready.
        free.iter_mut().for_each(|pooled| pooled.readiness = ready());
        let made = create.split_whitespace().enumerate();
        free.extend(made.map(|(n, cluster)| pooled(&format!("new{round}-{n}"), cluster, starting(), json!({}))));
        assert!(free.len() <= 10);
    }
    assert!(free.len() == 8 && free.iter().all(|pooled| pooled.name().starts_with("new")));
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
    let why = |reason| Explanation::new(reason, "");
    let one =
        |state, born| decide(json!({"size": 1}), &[pooled("a", "bob", state, json!({"creationTimestamp": at(born)}))]);
    assert_eq!(one(Readiness::Ended(why(Reason::WorkloadFailed)), 90).1, "");
    assert_eq!(
        one(Readiness::Ended(why(Reason::WorkloadFailed)), 0),
        ("bob".into(), "a".into(), Some(Reason::WorkloadFailed))
    );
    assert_eq!(
        one(Readiness::Stuck(why(Reason::AwaitingApproval)), 0),
        ("".into(), "".into(), Some(Reason::AwaitingApproval))
    );
}

#[test]
fn no_second_holds_more_creates_than_the_rate() {
    let (mut pacing, start) = (Pacing::default(), tokio::time::Instant::now());
    let mut now = start;
    let times = [(); 7].map(|()| {
        now += pacing.create_delay(3, now);
        pacing.record_create(now);
        now - start
    });
    assert_eq!(times, [0, 0, 0, 1, 1, 1, 2].map(Duration::from_secs));
}

#[test]
fn each_delete_has_its_cause() {
    let ended = Readiness::Ended(Explanation::new(Reason::WorkloadFailed, ""));
    let cases = [
        (vec![warm("a", "bob"), warm("b", "bob")], DeleteCause::Surplus),
        (vec![warm("a", "bob"), outdated("b", "bob")], DeleteCause::Outdated),
        (vec![pooled("b", "bob", ended, json!({"creationTimestamp": at(0)}))], DeleteCause::PodEnded),
        (vec![warm("b", "carol")], DeleteCause::ClusterDropped),
    ];
    let (pool, fleet) = (pool(json!({"size": 1})), fleet());
    for (free, cause) in cases {
        let spec = pool.spec.as_ref().unwrap();
        let plan = plan(&Observed { meta: &pool.meta, spec, free: &free, fleet: &fleet, now: at(100) });
        let deletes: Vec<_> = plan.delete.iter().map(|(pooled, cause)| (pooled.name(), *cause)).collect();
        assert_eq!(deletes, [("b", cause)]);
    }
}

#[test]
fn a_refill_waits_for_claims_but_not_for_ever() {
    let (mut pacing, start) = (Pacing::default(), tokio::time::Instant::now());
    // Milliseconds, claims that are being bound, and whether the refill waits.
    for (time, claims, waits) in [(0, 0, false), (100, 1, true), (599, 1, true), (600, 1, false), (601, 1, true)] {
        let delay = pacing.refill_delay(claims, start + Duration::from_millis(time));
        assert_eq!(!delay.is_zero(), waits, "at {time} ms");
    }
}

#[test]
fn a_pool_refills_only_open_members_and_empties_a_draining_one_once_another_is_full() {
    use Scheduling::{Cordoned, Draining, Open};

    let (selected, named) = (json!([{"selector": {}}]), json!([{"cluster": "bob"}, {"cluster": "carol"}]));
    let (a, b, cold) = (|| warm("a", "bob"), || warm("b", "carol"), || pooled("b", "carol", starting(), json!({})));
    let cases = [
        (Open, &selected, vec![], ("bob carol", "")),
        (Cordoned, &selected, vec![], ("carol", "")),
        (Cordoned, &selected, vec![outdated("a", "bob"), b()], ("", "")),
        (Draining, &selected, vec![a()], ("carol", "")),
        (Draining, &selected, vec![a(), cold()], ("", "")),
        (Draining, &selected, vec![a(), warm("c", "dave")], ("carol", "")),
        (Draining, &selected, vec![a(), b()], ("", "a")),
        (Draining, &named, vec![a(), b()], ("", "")),
    ];
    for (index, (bob, clusters, free, expected)) in cases.into_iter().enumerate() {
        let mut fleet = fleet_with_bob(bob);
        fleet.insert("invited".into(), Member { has_outbox: true, ..Member::default() });
        let (create, delete, _) = decide_in(&fleet, json!({"size": 1, "clusters": clusters}), &free);
        assert_eq!((&*create, &*delete), expected, "case {index}");
    }

    let cordoned = fleet_with_bob(Cordoned);
    assert_eq!(decide_in(&cordoned, json!({"size": 1, "clusters": named}), &[b()]).2, None);
    assert_eq!(decide_in(&cordoned, json!({"size": 1}), &[]).2, Some(Reason::Cordoned));
}
