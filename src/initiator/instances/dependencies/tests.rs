//! Instances and mirrors in caches, with no server. A name is `namespace/name`.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Relations, Settling, decided::Decided, standing::standing};
use crate::{
    api::{DeletionPolicy, InstanceMirrorSpec, Schedule, Source, labels, names},
    initiator::{
        fleet::FleetCache,
        instances::{
            mirrors::{self, Deletion, MirrorWrite, Writes},
            samples,
        },
    },
    model::{Instance, Mirror},
    runtime::{
        leadership::Leadership,
        store::{Key, Store},
    },
    schedule::{Presence, Reach},
};

const DELETED: &str = "1970-01-01T00:00:00Z";

struct Caches {
    instances: Arc<Store<Instance>>,
    mirrors: Arc<Store<Mirror>>,
    relations: Relations,
    version: u64,
}

fn key(name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap();
    Key::new(namespace, name)
}

fn source(name: &str) -> Source {
    let Key { namespace, name } = key(name);
    Source { initiator: "alice".into(), namespace, name }
}

fn mirror_key(name: &str) -> Key {
    Key::new(&names::outbox("bob"), &name.replace('/', "."))
}

fn shared() -> Value {
    json!({"metadata": {"labels": {labels::SHARE: "true"}}})
}

fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": DELETED}})
}

impl Caches {
    fn new() -> Self {
        let (instances, mirrors) = (Store::new(), Store::new());
        let fleet = FleetCache::new(Store::new(), Store::new());
        let relations = Relations::new(&Leadership::unelected(), instances.clone(), mirrors.clone(), fleet);
        Self { instances, mirrors, relations, version: 0 }
    }

    fn metadata(&mut self, key: &Key) -> Value {
        self.version += 1;
        json!({"namespace": key.namespace, "name": key.name, "resourceVersion": self.version.to_string()})
    }

    /// Sets the instance, with `patch` merged over it. It runs on bob.
    fn put(&mut self, name: &str, depends_on: &[&str], patch: Value) -> &mut Self {
        let depends_on =
            depends_on.iter().map(|name| json!({"namespace": key(name).namespace, "name": key(name).name}));
        let spec = json!({"parties": [], "dependsOn": depends_on.collect::<Vec<_>>()});
        let mut instance = json!({"metadata": self.metadata(&key(name)), "spec": spec});
        json_patch::merge(&mut instance, &patch);
        self.instances.keep(instance.to_string().as_bytes()).unwrap();
        if self.mirrors.get(&mirror_key(name)).is_none() {
            self.put_mirror(name, &InstanceMirrorSpec { source: source(name), ..Default::default() }, None);
        }
        self
    }

    fn put_mirror(&mut self, name: &str, spec: &InstanceMirrorSpec, deferred: Option<&String>) {
        let mut mirror = json!({"metadata": self.metadata(&mirror_key(name)), "spec": spec});
        if let Some(deferred) = deferred {
            mirror["metadata"]["annotations"] = json!({labels::DEFERRED_REMOVAL: deferred});
        }
        self.mirrors.keep(mirror.to_string().as_bytes()).unwrap();
    }

    fn write(&mut self, name: &str, writes: &Writes) {
        let before = self.mirrors.get(&mirror_key(name)).unwrap().spec.clone().unwrap();
        match writes.get("bob") {
            Some(MirrorWrite::Put(spec, _)) => self.put_mirror(name, spec, None),
            Some(MirrorWrite::DeferRemoval(how)) => self.put_mirror(name, &before, how.as_ref()),
            other => assert_eq!(other, None),
        }
    }

    /// One run for a deleted instance, while bob is silent.
    fn remove(&mut self, name: &str) -> Deletion {
        let (instance, own) =
            (self.instances.get(&key(name)).unwrap(), mirrors::of_instance(&self.mirrors, &key(name)));
        let (fleet, dependents) =
            (samples::fleet([("bob", Reach::Lost(None))]), self.relations.dependents(&key(name), &own));
        let a_day_later = Timestamp::from_second(86_400).unwrap();
        let deletion = mirrors::plan_deletion(&source(name), &instance, &own, &fleet, &dependents, a_day_later);
        self.write(name, &deletion.writes);
        if deletion.is_finished {
            self.instances.evict_if(&key(name), |_| true);
        }
        deletion
    }

    /// One run for each of these instances, which have gone. Returns those whose mirror is a tombstone.
    fn tend<'a>(&mut self, names: &[&'a str]) -> Vec<&'a str> {
        for name in names {
            let own = mirrors::of_instance(&self.mirrors, &key(name));
            assert_eq!(mirrors::plan_stranding(&own, &samples::fleet([("bob", Reach::Fresh)])), Writes::new());
            let dependents = self.relations.dependents(&key(name), &own);
            self.write(name, &mirrors::plan_deferred(&source(name), &own, &dependents));
        }
        let is_tombstone = |name: &&str| self.mirrors.get(&mirror_key(name)).unwrap().is_tombstone();
        names.iter().copied().filter(is_tombstone).collect()
    }

    /// Deletes its tombstone, and returns whom that wakes.
    fn confirm(&self, name: &str) -> Vec<Key> {
        let tombstone = self.mirrors.get(&mirror_key(name)).unwrap();
        self.mirrors.evict_if(&mirror_key(name), |_| true);
        self.relations.mirror_changed(&key(name), Some(&tombstone), None)
    }

    /// The trouble of its first dependency on bob, or why it is invalid.
    fn awaited_by(&self, name: &str) -> Result<Option<String>, String> {
        let instance = self.instances.get(&key(name)).unwrap();
        let dependencies = self.relations.dependencies(&key(name), &instance.spec.as_ref().unwrap().depends_on);
        Ok((dependencies.map_err(|problem| problem.message)?[0].on)("bob").trouble)
    }
}

#[test]
fn a_chain_leaves_a_silent_member_from_its_end_in_whatever_order_it_was_deleted() {
    let chain: [(&str, &[&str]); 3] = [("a/app", &["b/operator"]), ("b/operator", &["b/crds"]), ("b/crds", &[])];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut caches = Caches::new();
        for (name, depends_on) in chain {
            caches.put(name, depends_on, shared());
        }
        let mut remaining = Vec::new();
        for (name, depends_on) in order.map(|index| chain[index]) {
            let mut patch = shared();
            json_patch::merge(&mut patch, &deleted());
            caches.put(name, depends_on, patch);
            remaining.push(name);
            remaining.retain(|name| !caches.remove(name).is_finished);
        }
        assert_eq!(remaining, [""; 0], "{order:?}: no instance waits for a silent member");

        assert_eq!(caches.tend(&["a/app", "b/operator", "b/crds"]), ["a/app"], "{order:?}");
        assert_eq!(caches.confirm("a/app"), [key("b/operator")]);
        assert_eq!(caches.tend(&["b/operator", "b/crds"]), ["b/operator"], "{order:?}");
        assert_eq!(caches.confirm("b/operator"), [key("b/crds")]);
        assert_eq!(caches.tend(&["b/crds"]), ["b/crds"], "{order:?}");
        assert_eq!(
            caches.mirrors.get(&mirror_key("b/crds")).unwrap().spec.as_ref().unwrap().removal,
            Some(DeletionPolicy::Delete)
        );
    }
}

#[test]
fn a_deletion_waits_only_for_a_dependent_that_has_the_right_and_is_in_no_cycle_with_it() {
    let cases: [(&str, &[&str], Value, bool); 5] = [
        ("a/app", &[], json!({}), true),
        ("b/app", &[], shared(), true),
        ("b/app", &[], json!({}), false),
        ("a/app", &["a/app"], json!({}), false),
        ("a/app", &[], json!({"spec": {"deletionPolicy": "Orphan"}}), false),
    ];
    for (dependent, depends_on, mut patch, waits) in cases {
        json_patch::merge(&mut patch, &deleted());
        let mut caches = Caches::new();
        caches.put(dependent, &["a/operator"], json!({})).put("a/operator", depends_on, patch.clone());
        let deletion = caches.remove("a/operator");
        assert_eq!((!deletion.is_finished, deletion.writes.is_empty()), (waits, waits), "{dependent} {patch}");
    }
}

#[test]
fn a_cycle_is_named_without_the_instances_that_are_not_shared() {
    let mut caches = Caches::new();
    caches.put("a/self", &["a/self"], json!({})).put("a/outside", &["a/one"], json!({}));
    caches.put("a/one", &["b/two"], shared()).put("b/two", &["b/secret"], shared()).put(
        "b/secret",
        &["a/one"],
        json!({}),
    );
    let cycle = |way: &str| Err(format!("spec.dependsOn makes a cycle: {way}"));
    assert_eq!(caches.awaited_by("a/self"), cycle("self -> self"));
    assert_eq!(caches.awaited_by("a/one"), cycle("one -> b/two -> (not shared) -> one"));
    assert_eq!(caches.awaited_by("b/two"), cycle("two -> secret -> a/one -> two"));
    assert!(caches.awaited_by("a/outside").is_ok());

    let before = caches.instances.get(&key("b/two"));
    caches.put("b/two", &["b/secret"], json!({})).put("a/other", &["b/missing"], json!({}));
    assert_eq!(caches.awaited_by("a/one"), caches.awaited_by("a/other"));
    let after = caches.instances.get(&key("b/two"));
    let woken = caches.relations.instance_changed(&key("b/two"), before.as_deref(), after.as_deref());
    assert_eq!(BTreeSet::from_iter(woken), ["a/one", "a/outside", "b/secret", "b/two"].map(key).into());
}

#[test]
fn a_report_wakes_only_the_dependents_that_wait() {
    let mut caches = Caches::new();
    caches.put("a/operator", &[], json!({})).put("a/unrelated", &[], json!({}));
    for (name, held_by) in [("a/waiting", json!("AwaitingDependency")), ("a/at-rest", Value::Null)] {
        caches.put(name, &["a/operator"], json!({})).awaited_by(name).unwrap();
        let schedule = schedule(json!({"heldBy": held_by}));
        caches.relations.decision_made(&caches.instances.get(&key(name)).unwrap().meta, &schedule, &BTreeSet::new());
    }
    let mirror = caches.mirrors.get(&mirror_key("a/operator"));
    let woken = caches.relations.mirror_changed(&key("a/operator"), mirror.as_deref(), mirror.as_deref());
    assert_eq!(woken, [key("a/waiting")]);

    let operator = &caches.instances.get(&key("a/operator")).unwrap().meta;
    let decide = |group| caches.relations.decision_made(operator, &schedule(group), &BTreeSet::new()).len();
    assert_eq!([json!({"revision": 1}), json!({"revision": 2}), json!({"reason": "Dropped"})].map(decide), [2, 0, 2]);
}

/// With this group on bob.
fn schedule(mut group: Value) -> Schedule {
    group["clusters"] = json!(["bob"]);
    serde_json::from_value(json!({"groups": [group]})).unwrap()
}

#[test]
fn a_dependency_is_well_when_what_runs_is_available_and_no_change_is_about_to_reach_it() {
    use Presence::*;
    let meta = |generation: i64| samples::instance(json!({"generation": generation}), json!({})).meta;
    let (spec, fresh) = (InstanceMirrorSpec::default(), samples::fleet([("bob", Reach::Fresh)]));
    let available = samples::mirror(&spec, json!({}));
    let judge = |decided: &Decided, mirror: &Mirror, fleet| {
        let standing = standing(&meta(2), decided, "bob", Some(mirror), fleet);
        (standing.presence, standing.trouble.is_none())
    };
    let cases = [
        (2, json!({}), (Placed, true)),
        (2, json!({"heldBy": "AwaitingRollout"}), (Placed, true)),
        (1, json!({}), (Placed, false)),
        (2, json!({"heldBy": "Rendering"}), (Placed, false)),
        (2, json!({"heldBy": "AwaitingDependency"}), (Placed, false)),
        (2, json!({"reason": "Dropped", "heldBy": "AwaitingRemoval"}), (Uncertain, true)),
        (2, json!({"reason": "Dropped", "heldBy": "AwaitingDependents"}), (Absent, true)),
    ];
    for (generation, group, expected) in cases {
        let decided = Decided::new(&meta(generation), &schedule(group.clone()), &BTreeSet::new());
        assert_eq!(judge(&decided, &available, &fresh), expected, "{generation} {group}");
    }

    let decided = |unwritten| Decided::new(&meta(2), &schedule(json!({})), &unwritten);
    assert_eq!(judge(&decided(["bob".to_owned()].into()), &available, &fresh), (Placed, false));
    let (steady, silent) = (decided(BTreeSet::new()), samples::fleet([("bob", Reach::Lost(None))]));
    assert_eq!(judge(&steady, &available, &silent), (Placed, false));
    for report in [json!({"serial": 7}), json!({"phase": "PartialAvailable"})] {
        let standing = standing(&meta(2), &steady, "bob", Some(&samples::mirror(&spec, report)), &fresh);
        assert!(standing.trouble.is_some());
    }
}

#[test]
fn only_an_edit_that_the_status_does_not_know_settles() {
    let spec = json!({"parties": [], "dependsOn": [{"name": "operator"}]});
    let edited = samples::instance(json!({"generation": 2}), spec);
    let seen = Instance { status: serde_json::from_value(json!({"observedGeneration": 2})).unwrap(), ..edited.clone() };
    let (now, second, mut settling) = (Instant::now(), Duration::from_secs(1), Settling::default());
    assert_eq!(settling.time_left(&seen, now), None);
    assert_eq!(settling.time_left(&edited, now), Some(2 * second));
    assert_eq!(settling.time_left(&seen, now + second), Some(second));
    assert_eq!(settling.time_left(&edited, now + 2 * second), None);
    assert_eq!(Settling::default().time_left(&samples::instance(json!({}), json!({"parties": []})), now), None);
}
