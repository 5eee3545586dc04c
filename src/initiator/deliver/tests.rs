use serde_json::{Value, json};

use super::*;
use crate::{
    initiator::{
        fleet::Reach,
        samples::{fleet, mirror},
    },
    render::{self, placement},
};

/// An instance on bob and carol, with `more` merged over it.
fn instance(image: &str, more: Value) -> InstanceDeploymentSpec {
    let template = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
    let mut spec = json!({"template": template, "replicas": 1, "parties": [{"cluster": "bob"}, {"cluster": "carol"}]});
    json_patch::merge(&mut spec, &more);
    serde_json::from_value(spec).unwrap()
}

fn rendered(spec: &InstanceDeploymentSpec, placed: &Placed) -> InstanceMirrorSpec {
    let source = &Source { initiator: "alice".into(), namespace: "risk".into(), name: "web".into() };
    render::render(&render::Input { source, spec, placed, propagated: &[], chart: &[] }).unwrap().spec
}

/// Image `app:N` is revision N.
fn version(cluster: usize, revision: i64) -> InstanceMirrorSpec {
    let spec = instance(&format!("app:{revision}"), json!({}));
    let placed = &placement::place(&spec, &[]).unwrap()[cluster];
    InstanceMirrorSpec { serial: revision, revision, ..rendered(&spec, placed) }
}

struct Scene {
    /// Merged over the spec of revision 2.
    spec: Value,
    bob: Arc<Mirror>,
    fleet: Fleet,
    is_fallback: bool,
    now: i64,
}

impl Scene {
    /// carol is available on revision 1.
    fn new(spec: Value, bob: Arc<Mirror>) -> Self {
        Self { spec, bob, fleet: fleet([("bob", Reach::Fresh), ("carol", Reach::Fresh)]), is_fallback: false, now: 0 }
    }

    fn plan(&self) -> Plan {
        let (spec, fleet) = (&instance("app:2", self.spec.clone()), &self.fleet);
        let placed = fleet.place(spec, "risk", |_| true).unwrap();
        let want = |placed| Want { placed, spec: fleet.admit(&placed.cluster, "risk").map(|_| rendered(spec, placed)) };
        let mirrors = [("bob".into(), self.bob.clone()), ("carol".into(), mirror(&version(1, 1), json!({})))];
        live(&Live {
            source: &version(0, 1).source,
            spec,
            revision: 2,
            proven: false,
            is_fallback: self.is_fallback,
            wants: &placed.iter().map(want).collect::<Vec<_>>(),
            mirrors: &mirrors.into(),
            fleet,
            now: Timestamp::from_second(self.now).unwrap(),
        })
    }

    fn changes(&self) -> String {
        let words = self.plan().changes.into_iter().map(|(cluster, change)| match change {
            Change::Put(spec) if spec.removal.is_some() => format!("bury {cluster}"),
            Change::Put(spec) => format!("{cluster} gets {}", spec.revision),
            Change::Delete => format!("clear {cluster}"),
            Change::AvailableSince(_) => format!("stamp {cluster}"),
        });
        words.collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn only_a_failure_of_this_revision_on_a_member_halts_a_rollout_and_calls_for_a_rollback() {
    let cases = [
        (2, json!({}), "carol gets 2", false),
        (2, json!({"phase": "Progressing"}), "", false),
        (2, json!({"phase": "PartialAvailable"}), "", false),
        (2, json!({"phase": "Pending", "reason": "AwaitingApproval"}), "", false),
        (2, json!({"phase": "Failed"}), "", true),
        (2, json!({"phase": "Unavailable"}), "", true),
        (2, json!({"phase": "Failed", "serial": 1}), "", false),
        (1, json!({"phase": "Failed"}), "bob gets 2", false),
    ];
    for (revision, report, changes, failed) in cases {
        let scene = Scene::new(json!({"rollout": {}}), mirror(&version(0, revision), report.clone()));
        let plan = scene.plan();
        assert_eq!(
            (&*scene.changes(), plan.failed_on_member, plan.halted.is_some()),
            (changes, failed, failed),
            "{report}"
        );
    }
}

#[test]
fn a_rollback_and_a_change_of_scale_wait_for_no_turn_and_suspend_holds_both() {
    let scene = |spec| Scene::new(spec, mirror(&version(0, 1), json!({})));
    assert_eq!(scene(json!({"rollout": {}})).changes(), "bob gets 2");
    assert_eq!(Scene { is_fallback: true, ..scene(json!({"rollout": {}})) }.changes(), "bob gets 2, carol gets 2");
    assert_eq!(scene(json!({"rollout": {}, "replicas": 3})).changes(), "bob gets 2, carol gets 1");
    let suspended = json!({"suspend": true, "replicas": 3, "parties": [{"cluster": "bob"}]});
    assert_eq!(Scene { is_fallback: true, ..scene(suspended) }.changes(), "");
}

#[test]
fn min_ready_seconds_count_from_when_this_version_became_available() {
    let after = |stamp: &str, now| {
        let mut bob = mirror(&version(0, 2), json!({}));
        Arc::make_mut(&mut bob).meta.annotations =
            BTreeMap::from([(labels::AVAILABLE_SINCE.into(), stamp.into())]).into();
        Scene { now, ..Scene::new(json!({"rollout": {"minReadySeconds": 30}}), bob) }.changes()
    };
    assert_eq!(after("1/1970-01-01T00:00:00Z", 99), "stamp bob");
    assert_eq!(after("2/1970-01-01T00:00:00Z", 29), "");
    assert_eq!(after("2/1970-01-01T00:00:00Z", 30), "carol gets 2");
}

#[test]
fn a_member_that_is_missing_or_closed_keeps_what_runs() {
    let everyone = json!({"parties": [{"selector": {}}]});
    let mut scene = Scene::new(everyone, mirror(&version(0, 1), json!({})));
    scene.fleet.0.get_mut("bob").unwrap().source_namespaces = Some(Vec::new());
    assert_eq!((&*scene.changes(), scene.plan().held["bob"].reason), ("carol gets 2", Some(Reason::PolicyDenied)));
    scene.fleet.0.remove("bob");
    assert_eq!(scene.changes(), "carol gets 2");
    scene.spec = json!({"parties": [{"cluster": "carol"}]});
    assert_eq!(scene.changes(), "carol gets 2, bury bob");
}

#[test]
fn a_spent_tombstone_is_cleared_while_its_cluster_is_placed_and_held_back() {
    let tombstone = version(0, 1).tombstone(DeletionPolicy::Delete);
    let scene = |report| Scene::new(json!({"suspend": true}), mirror(&tombstone, report));
    assert_eq!(scene(json!({"reason": "Removed"})).changes(), "clear bob");
    assert_eq!(scene(Value::Null).changes(), "");
    assert_eq!(Scene { fleet: Fleet::default(), ..scene(Value::Null) }.changes(), "clear bob");
}

#[test]
fn a_deletion_waits_only_for_live_members_and_only_so_long() {
    let tombstone = version(0, 1).tombstone(DeletionPolicy::Delete);
    let cases = [
        (Reach::Fresh, json!({"reason": "Removed"}), 0, true),
        (Reach::Fresh, json!({"reason": "Removed", "serial": 1}), 0, false),
        (Reach::Fresh, Value::Null, 299, false),
        (Reach::Fresh, Value::Null, 300, true),
        (Reach::Lost(None), Value::Null, 0, true),
        (Reach::Never, Value::Null, 0, true),
    ];
    for (reach, report, seconds, release) in cases {
        let plan = deleted(&Deleted {
            source: &tombstone.source,
            removal: DeletionPolicy::Delete,
            claims: VolumeClaimPolicy::Retain,
            waited: Duration::from_secs(seconds),
            mirrors: &[("bob".into(), mirror(&tombstone, report.clone()))].into(),
            fleet: &fleet([("bob", reach.clone())]),
        });
        assert_eq!(plan.release, release, "{reach:?} {report} {seconds}");
    }
}
