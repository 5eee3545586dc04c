//! From a spec and its mirrors to the writes, through the real renderer and scheduler.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{write::Cause, *};
use crate::{
    api::{Capability, DeletionPolicy, InstanceDeploymentSpec, InstanceMirrorSpec, Reason, Source, labels},
    initiator::instances::samples::{self, fleet, mirror},
    model::Mirror,
    render,
    schedule::{self, Decision, Fleet, Inputs, Placed, Reach, Revision, RevisionState},
};

/// An instance on bob and carol, with `more` merged over it.
fn instance(image: &str, more: Value) -> InstanceDeploymentSpec {
    let template = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
    let mut spec = json!({"template": template, "replicas": 1, "parties": [{"cluster": "bob"}, {"cluster": "carol"}]});
    json_patch::merge(&mut spec, &more);
    serde_json::from_value(spec).unwrap()
}

fn source() -> Source {
    Source { initiator: "alice".into(), namespace: "risk".into(), name: "web".into() }
}

fn rendered(spec: &InstanceDeploymentSpec, placed: &Placed) -> InstanceMirrorSpec {
    render::render(&render::Input::new(&source(), spec, placed)).unwrap().spec
}

/// The share of bob (0) or carol (1). Image `app:N` is revision N.
fn version(cluster: usize, revision: i64) -> InstanceMirrorSpec {
    let spec = instance(&format!("app:{revision}"), json!({}));
    let placed = &schedule::place_named(&spec).unwrap()[cluster];
    InstanceMirrorSpec { serial: revision, revision, ..rendered(&spec, placed) }
}

struct Scene {
    /// Merged over the spec of revision 2.
    spec: Value,
    bob: Arc<Mirror>,
    fleet: Fleet,
    state: RevisionState,
    now: i64,
}

impl Scene {
    /// carol is available on revision 1.
    fn new(spec: Value, bob: Arc<Mirror>) -> Self {
        let fleet = fleet([("bob", Reach::Fresh), ("carol", Reach::Fresh)]);
        Self { spec, bob, fleet, state: RevisionState::New, now: 0 }
    }

    fn plan(&self) -> (Decision, Writes) {
        let spec = &instance("app:2", self.spec.clone());
        let mirrors: Mirrors =
            [("bob".into(), self.bob.clone()), ("carol".into(), mirror(&version(1, 1), json!({})))].into();
        let inputs = Inputs {
            spec,
            namespace: "risk",
            name: "web",
            uid: "uid-1",
            generation: 1,
            revision: Revision { number: 2, state: self.state, last_ended: Some(1) },
            versions: schedule::Versions::default(),
            fleet: &self.fleet,
            previous: &previous(None, &mirrors),
            promotions: &[],
            deselected_from: &|_| 0,
            dependencies: &schedule::NO_DEPENDENCIES,
            hearing: schedule::Hearing::default(),
            now: Timestamp::from_second(self.now).unwrap(),
        };
        let placement = inputs.place().unwrap();
        let clusters = placement.on_this_revision();
        let shares = clusters.iter().map(|placed| match self.fleet.admit(&placed.cluster, "risk") {
            Ok(member) => RenderedShare::compare(
                placed,
                rendered(spec, placed),
                render::ValueTexts::NONE,
                member,
                Some(&mirrors[&placed.cluster]),
            ),
            Err(problem) => RenderedShare::blocked(placed, problem),
        });
        let shares: Vec<_> = shares.collect();
        let decision = schedule::schedule(&inputs, placement, &states(&shares));
        let writes = plan_delivery(&source(), &inputs, &decision, &shares, &mirrors);
        (decision, writes)
    }

    fn writes(&self) -> String {
        let words = self.plan().1.into_iter().map(|(cluster, write)| match write {
            MirrorWrite::Put(spec, _) if spec.removal.is_some() => format!("remove {cluster}"),
            MirrorWrite::Put(spec, _) => format!("{cluster} gets {}", spec.revision),
            MirrorWrite::DeleteTombstone => format!("clear {cluster}"),
            MirrorWrite::DeferRemoval(_) => format!("take back {cluster}"),
            MirrorWrite::Promote(_) => format!("promote {cluster}"),
            MirrorWrite::AvailableSince(_) => format!("stamp {cluster}"),
        });
        words.collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn only_a_failure_of_this_revision_on_a_member_halts_a_rollout_and_calls_for_a_rollback() {
    let cases = [
        (2, json!({}), "carol gets 2", None),
        (2, json!({"phase": "Progressing"}), "", None),
        (2, json!({"phase": "PartialAvailable"}), "", None),
        (2, json!({"phase": "Pending", "reason": "AwaitingApproval"}), "", None),
        (2, json!({"phase": "Failed"}), "", Some(true)),
        (2, json!({"phase": "Unavailable"}), "", Some(true)),
        (2, json!({"phase": "Failed", "serial": 1}), "", None),
        (1, json!({"phase": "Failed"}), "bob gets 2", None),
    ];
    for (revision, report, writes, failed_on_member) in cases {
        let scene = Scene::new(json!({"rollout": {}}), mirror(&version(0, revision), report.clone()));
        let halt = scene.plan().0.rollout.halt;
        assert_eq!((&*scene.writes(), halt.map(|halt| halt.failed_on_member)), (writes, failed_on_member), "{report}");
    }
}

#[test]
fn a_rollback_and_a_change_of_scale_wait_for_no_turn_and_suspend_holds_both() {
    let scene = |spec| Scene::new(spec, mirror(&version(0, 1), json!({})));
    let rollback = |spec| Scene { state: RevisionState::Fallback, ..scene(spec) };
    assert_eq!(scene(json!({"rollout": {}})).writes(), "bob gets 2");
    assert_eq!(rollback(json!({"rollout": {}})).writes(), "bob gets 2, carol gets 2");
    assert_eq!(scene(json!({"rollout": {}, "replicas": 3})).writes(), "bob gets 2, carol gets 1");
    assert_eq!(rollback(json!({"suspend": true, "replicas": 3, "parties": [{"cluster": "bob"}]})).writes(), "");
}

#[test]
fn min_ready_seconds_count_from_when_this_version_became_available() {
    let after = |stamp: &str, now| {
        let mut bob = mirror(&version(0, 2), json!({}));
        Arc::make_mut(&mut bob).meta.annotations =
            BTreeMap::from([(labels::AVAILABLE_SINCE.into(), stamp.into())]).into();
        Scene { now, ..Scene::new(json!({"rollout": {"minReadySeconds": 30}}), bob) }.writes()
    };
    assert_eq!(after("1/1970-01-01T00:00:00Z", 99), "stamp bob");
    assert_eq!(after("2/1970-01-01T00:00:00Z", 29), "");
    assert_eq!(after("2/1970-01-01T00:00:00Z", 30), "carol gets 2");
}

#[test]
fn a_member_that_is_missing_or_closed_keeps_what_runs() {
    let everyone = json!({"parties": [{"selector": {}}]});
    let mut scene = Scene::new(everyone, mirror(&version(0, 1), json!({})));
    scene.fleet.get_mut("bob").unwrap().source_namespaces = Some(Vec::new());
    assert_eq!(scene.writes(), "carol gets 2");
    assert_eq!(scene.plan().0.record.get("bob").unwrap().hold().unwrap().reason, Some(Reason::PolicyDenied));
    scene.fleet.remove("bob");
    assert_eq!(scene.writes(), "carol gets 2");
    scene.spec = json!({"parties": [{"cluster": "carol"}]});
    assert_eq!(scene.writes(), "remove bob, carol gets 2");
}

#[test]
fn a_spent_tombstone_is_cleared_while_its_cluster_is_placed_and_held_back() {
    let tombstone = version(0, 1).tombstone(DeletionPolicy::Delete);
    let scene = |report| Scene::new(json!({"suspend": true}), mirror(&tombstone, report));
    assert_eq!(scene(json!({"reason": "Removed"})).writes(), "clear bob");
    assert_eq!(scene(Value::Null).writes(), "");
    assert_eq!(Scene { fleet: Fleet::default(), ..scene(Value::Null) }.writes(), "clear bob");
}

#[test]
fn a_mirror_keeps_its_protocol_until_its_content_changes_or_its_member_cannot_read_it() {
    let upgraded = || vec![Capability::Protocol2];
    let cases = [
        // The mirror's protocol and revision, what is known of the member, and the protocol that is written.
        (1, 2, upgraded(), Reach::Fresh, None),
        (1, 1, upgraded(), Reach::Fresh, Some(2)),
        (1, 1, Vec::new(), Reach::Fresh, Some(1)),
        (2, 2, upgraded(), Reach::Fresh, None),
        (2, 2, Vec::new(), Reach::Never, None),
        (2, 2, Vec::new(), Reach::Fresh, Some(1)),
    ];
    for (index, (protocol, revision, capabilities, reach, expected)) in cases.into_iter().enumerate() {
        let mut scene = Scene::new(json!({}), mirror(&version(0, revision).under_protocol(protocol), json!({})));
        let bob = scene.fleet.get_mut("bob").unwrap();
        bob.capabilities = capabilities;
        bob.reach = reach;
        let written = scene.plan().1.get("bob").and_then(MirrorWrite::spec).cloned();
        assert_eq!(written.as_ref().map(|spec| spec.protocol), expected, "case {index}");
        assert!(written.is_none_or(|spec| spec.digest == spec.computed_digest()), "case {index}");
    }
}

#[test]
fn an_edited_mirror_is_repaired_with_no_new_serial_even_under_suspend() {
    let edited = InstanceMirrorSpec { adopt: true, ..version(0, 2) };
    let (_, writes) = Scene::new(json!({"suspend": true}), mirror(&edited, json!({}))).plan();
    assert_eq!(writes["bob"], MirrorWrite::put(version(0, 2), Cause::Repaired));
}

#[test]
fn a_deletion_waits_only_for_live_members_and_only_so_long() {
    let tombstone = version(0, 1).tombstone(DeletionPolicy::Delete);
    let deleted = samples::instance(json!({"deletionTimestamp": "1970-01-01T00:00:00Z"}), json!({"parties": []}));
    let cases = [
        (Reach::Fresh, json!({"reason": "Removed"}), 0, true),
        (Reach::Fresh, json!({"reason": "Removed", "serial": 1}), 0, false),
        (Reach::Fresh, Value::Null, 299, false),
        (Reach::Fresh, Value::Null, 300, true),
        (Reach::Lost(None), Value::Null, 0, true),
        (Reach::Never, Value::Null, 0, true),
    ];
    for (reach, report, seconds, is_finished) in cases {
        let mirrors = [("bob".into(), mirror(&tombstone, report.clone()))].into();
        let now = Timestamp::from_second(seconds).unwrap();
        let fleet = fleet([("bob", reach.clone())]);
        let deletion = plan_deletion(&source(), &deleted, &mirrors, &fleet, &Default::default(), now);
        assert_eq!(deletion.is_finished, is_finished, "{reach:?} {report} {seconds}");
    }
}
