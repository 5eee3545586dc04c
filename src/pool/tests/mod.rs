//! The decisions of pools and claims. The pool is `warm`, and time stands at 100 s.

mod claims;
mod refill;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    explanation::Explanation,
    instance::{self, PooledInstance, Readiness},
    kinds::Pool,
    template,
};
use crate::{
    api::{ActivePod, Reason, Scheduling, labels},
    model::{Instance, Summary},
    runtime::store::Cached,
    schedule::{Fleet, Member, Reach},
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn read<T: Cached>(mut object: Value, patch: Value) -> T {
    json_patch::merge(&mut object, &patch);
    T::read(&object.to_string())
}

fn pool(spec: Value) -> Pool {
    let instance = json!({"template": {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}});
    let whole = json!({"size": 4, "clusters": [{"cluster": "bob"}], "instance": instance});
    read(json!({"metadata": {"name": "warm", "namespace": "ns", "uid": "pool"}, "spec": whole}), json!({"spec": spec}))
}

/// bob and carol are fresh, and dave is lost.
fn fleet() -> Fleet {
    let members = [("bob", Reach::Fresh), ("carol", Reach::Fresh), ("dave", Reach::Lost(None))];
    Fleet::from_iter(
        members.map(|(name, reach)| (name.to_owned(), Member { reach, has_outbox: true, ..Member::default() })),
    )
}

fn fleet_with_bob(scheduling: Scheduling) -> Fleet {
    let mut fleet = fleet();
    fleet.get_mut("bob").unwrap().scheduling = scheduling;
    fleet
}

/// An instance of the default pool, created at 90 s.
fn instance(name: &str, cluster: &str, metadata: Value) -> Instance {
    let made = json!(template::instance(name, "warm", pool(json!({})).spec.as_ref().unwrap(), cluster));
    let mut patch = json!({"metadata": {"uid": name, "generation": 2, "creationTimestamp": at(90)}});
    json_patch::merge(&mut patch, &json!({"metadata": metadata, "status": {"phase": "Available"}}));
    read(made, patch)
}

fn pooled(name: &str, cluster: &str, readiness: Readiness, metadata: Value) -> PooledInstance {
    PooledInstance { instance: Arc::new(instance(name, cluster, metadata)), cluster: cluster.to_owned(), readiness }
}

fn ready() -> Readiness {
    Readiness::Ready(Some(ActivePod { name: "pod".into(), ip: "127.0.0.1".into() }))
}

fn starting() -> Readiness {
    Readiness::Starting(Explanation::new(Reason::Progressing, "it is starting"))
}

fn warm(name: &str, cluster: &str) -> PooledInstance {
    pooled(name, cluster, ready(), json!({}))
}

fn outdated(name: &str, cluster: &str) -> PooledInstance {
    pooled(name, cluster, ready(), json!({"annotations": {labels::POOL_HASH: "old"}}))
}

#[test]
fn only_a_summary_of_this_instances_present_spec_makes_it_ready() {
    let state = |uid: &str, generation: i64, replicas: i32| {
        let owner = json!({"apiVersion": "v", "kind": "k", "name": "a", "uid": uid});
        let pod = json!({"name": "pod", "ip": "127.0.0.1"});
        let row = json!({"cluster": "bob", "role": "main", "phase": "Available", "activePod": pod,
            "replicas": replicas, "availableReplicas": replicas});
        let status = json!({"observedGeneration": generation, "parties": [row]});
        let summary: Summary = read(json!({"metadata": {"ownerReferences": [owner]}}), json!({"status": status}));
        PooledInstance::new(Arc::new(instance("a", "bob", json!({}))), Some(&summary)).readiness
    };
    assert_eq!(state("a", 2, 1), ready());
    assert_eq!(state("a", 1, 1), starting());
    assert_eq!(state("earlier", 2, 1), starting());
    assert!(matches!(state("a", 2, 0), Readiness::Ended(_)));
}

#[test]
fn an_instance_that_was_claimed_is_never_free_even_if_it_is_given_back() {
    let pool = pool(json!({}));
    let owners = [pool.meta.owner_reference::<crate::api::InstancePool>()];
    let is_free = |metadata| instance::is_free(&instance("a", "bob", metadata).meta, &pool.meta);
    assert!(is_free(json!({"ownerReferences": owners})));
    assert!(!is_free(json!({"ownerReferences": owners, "labels": {labels::CLAIM: "c"}})));
    assert!(!is_free(json!({})));
}
