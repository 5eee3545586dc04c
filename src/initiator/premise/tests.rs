use serde_json::json;

use super::*;
use crate::{
    api::{DeletionPolicy, InstanceMirrorSpec},
    initiator::{
        fleet::Reach,
        samples::{fleet, instance},
    },
};

fn bury() -> Change {
    Change::Put(Box::new(InstanceMirrorSpec::default().tombstone(DeletionPolicy::Delete)))
}

#[test]
fn a_drop_by_a_selector_needs_the_labels_and_the_spec_that_it_was_judged_on() {
    let selecting = |uid, generation| {
        instance(json!({"uid": uid, "generation": generation}), json!({"parties": [{"selector": {}}]}))
    };
    let (cached, fleet, bob) = (selecting("a", 1), fleet([("bob", Reach::Fresh)]), Meta::default());
    let premise = Premise::of("bob", &bury(), Some(&cached), &fleet).unwrap();
    assert!(premise.holds(Some(&bob), Some(&cached.meta)));
    let relabelled = Meta { labels: BTreeMap::from([("gpu".into(), "yes".into())]).into(), ..Meta::default() };
    assert!(!premise.holds(Some(&relabelled), Some(&cached.meta)) && !premise.holds(None, Some(&cached.meta)));
    for now in [Some(selecting("a", 2).meta), Some(selecting("b", 1).meta), None] {
        assert!(!premise.holds(Some(&bob), now.as_ref()), "{now:?}");
    }
}

#[test]
fn a_tombstone_goes_with_its_member_cluster_only_if_that_is_really_gone() {
    let nobody = Fleet::default();
    let premise = Premise::of("bob", &Change::Delete, None, &nobody).unwrap();
    assert!(premise.holds(None, None) && !premise.holds(Some(&Meta::default()), None));
}

#[test]
fn what_one_watch_decides_costs_no_read() {
    let fleet = fleet([("bob", Reach::Fresh)]);
    let (selects, names) = (json!({"parties": [{"selector": {}}]}), json!({"parties": [{"cluster": "carol"}]}));
    let cases = [
        (bury(), instance(json!({}), names)),
        (bury(), instance(json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}), selects.clone())),
        (Change::Put(Box::default()), instance(json!({}), selects.clone())),
        (Change::Delete, instance(json!({}), selects)),
    ];
    for (change, instance) in cases {
        assert_eq!(Premise::of("bob", &change, Some(&instance), &fleet), None, "{change:?}");
    }
}
