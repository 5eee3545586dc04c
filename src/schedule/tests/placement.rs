//! Who runs what, and with how many replicas.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::samples::fleet;
use crate::{
    api::{InstanceDeploymentSpec, Reason},
    problem::Problem,
    schedule::{Fleet, Placed, divide::divide, place},
};

fn members() -> Fleet {
    fleet([("dave", "eu"), ("bob", "us"), ("carol", "eu")])
}

fn parse(fields: &str) -> InstanceDeploymentSpec {
    serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap()
}

/// `cluster/role=replicas` for each party, over [`members`].
fn placed(fields: &str) -> Result<String, Problem> {
    let spec = parse(fields);
    let mut words = Vec::new();
    for Placed { cluster, parties } in place(&spec, "risk", &members(), |_| false)? {
        for party in parties {
            let replicas = party.replicas.map(|count| format!("={count}")).unwrap_or_default();
            words.push(format!("{cluster}/{}{replicas}", party.entry.role()));
        }
    }
    Ok(words.join(" "))
}

#[test]
fn a_selector_passes_over_a_closed_member_unless_the_instance_runs_there() {
    let mut members = members();
    for closed in ["bob", "carol"] {
        members.get_mut(closed).unwrap().source_namespaces = Some(vec!["team-*".to_owned()]);
    }
    let spec = parse("parties: [{selector: {}}]");
    let clusters = |namespace| -> Vec<_> {
        let placed = place(&spec, namespace, &members, |cluster| cluster == "carol").unwrap();
        placed.into_iter().map(|placed| placed.cluster).collect()
    };
    assert_eq!(clusters("risk"), ["carol", "dave"]);
    assert_eq!(clusters("team-a"), ["bob", "carol", "dave"]);
}

#[test]
fn more_than_five_thousand_parties_are_refused() {
    let names: Vec<_> = (0..2501).map(|n| format!("m{n}")).collect();
    let members = fleet(names.iter().map(|name| (name.as_str(), "eu")));
    let spec = parse("parties: [{selector: {}}, {selector: {}, role: second}]");
    let problem = place(&spec, "risk", &members, |_| false).unwrap_err();
    assert_eq!((problem.reason, &*problem.message), (Some(Reason::TooLarge), "5002 parties, and the limit is 5000"));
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
        assert!(
            refusal.reason == Some(Reason::Invalid) && refusal.message.starts_with("spec.parties[1]"),
            "{refusal:?}"
        );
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
