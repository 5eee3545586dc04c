//! Who runs what, and with how many replicas.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::render::{
    divide::divide,
    placement::{Candidate, place},
};

/// `cluster/role=replicas` for each party, over the members dave and carol (eu) and bob (us).
fn placed(fields: &str) -> Result<String, Refusal> {
    let region = |name: &str| BTreeMap::from([("region".to_owned(), name.to_owned())]);
    let (eu, us, spec) = (region("eu"), region("us"), templated(fields));
    let candidates = [("dave", &eu), ("bob", &us), ("carol", &eu)].map(|(name, labels)| Candidate { name, labels });
    let mut words = Vec::new();
    for Placed { cluster, parties } in place(&spec, &candidates)? {
        for party in parties {
            let replicas = party.replicas.map(|count| format!("={count}")).unwrap_or_default();
            words.push(format!("{cluster}/{}{replicas}", party.entry.role()));
        }
    }
    Ok(words.join(" "))
}

#[test]
fn clusters_come_in_party_order_and_the_first_entry_wins() {
    let parties =
        "parties: [{cluster: zed}, {cluster: dave, role: main, replicas: 5}, {selector: {}}, {cluster: zed, role: b}]";
    assert_eq!(placed(parties).unwrap(), "zed/main zed/b dave/main=5 bob/main carol/main");
    let expression =
        "replicas: 2, parties: [{selector: {matchExpressions: [{key: region, operator: NotIn, values: [us]}]}}]";
    assert_eq!(placed(expression).unwrap(), "carol/main=2 dave/main=2");
}

#[test]
fn a_malformed_selector_is_not_one_that_matches_nothing() {
    for selector in [
        "matchExpressions: [{key: region, operator: in, values: [eu]}]",
        "matchExpressions: [{key: region, operator: In, values: []}]",
        "matchExpressions: [{key: region, operator: Exists, values: [eu]}]",
        "matchLabels: {'region ': eu}",
        "matchLabels: {region: 'eu,us'}",
    ] {
        let refusal = placed(&format!("parties: [{{cluster: bob}}, {{selector: {{{selector}}}}}]")).unwrap_err();
        assert!(refusal.reason == Reason::Invalid && refusal.message.starts_with("spec.parties[1]"), "{refusal:?}");
    }
}

#[test]
fn own_replicas_come_out_of_a_divided_total_first() {
    let divided = |total, parties| placed(&format!("replicaMode: Divided, replicas: {total}, parties: [{parties}]"));
    let three = "{cluster: bob, replicas: 4}, {cluster: carol, weight: 2}, {selector: {}}";
    assert_eq!(divided(10, three).unwrap(), "bob/main=4 carol/main=4 dave/main=2");
    assert!(divided(3, three).unwrap_err().message.contains("add up to 4"));
    let weightless = "{cluster: bob, replicas: 4}, {cluster: carol, weight: 0}";
    assert_eq!(divided(4, weightless).unwrap(), "bob/main=4 carol/main=0");
    assert!(divided(5, weightless).unwrap_err().message.contains("no party has a weight"));
    assert_eq!(divided(5, "{selector: {matchLabels: {region: moon}}}").unwrap(), "");
}

#[test]
fn the_largest_total_is_divided_among_a_thousand() {
    let weights: Vec<u32> = (1..=1000).map(|n| n * 997).collect();
    assert_eq!(divide(1 << 31, &weights).unwrap().iter().sum::<u64>(), 1 << 31);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn parts_add_up_and_one_more_moves_one(
        total in prop_oneof![0..50_u32, 0..=i32::MAX as u32],
        mut weights in vec(prop_oneof![0..4_u32, 0..=1_000_000_u32], 0..40),
    ) {
        weights.push(1);
        let (before, after) = (divide(total, &weights).unwrap(), divide(total + 1, &weights).unwrap());
        prop_assert_eq!(before.iter().sum::<u64>(), u64::from(total));
        prop_assert_eq!(before.iter().zip(&after).map(|(a, b)| a.abs_diff(*b)).sum::<u64>(), 1);
        let mut parts: Vec<_> = weights.iter().zip(before).collect();
        prop_assert!(parts.iter().all(|(weight, share)| **weight > 0 || *share == 0));
        parts.sort();
        prop_assert!(parts.is_sorted_by_key(|(_, share)| *share));
    }
}
