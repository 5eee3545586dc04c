mod regions;

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{MirrorObject, Purpose},
    member::{
        admit::target::Target,
        apply::plan::{replicas::OverruledBy, step::Plan},
        observe::objects::{Observation, Observed},
        samples::{live, object, spec, target},
    },
};

/// A Deployment of two replicas for each of the roles `host` and `guest`.
fn two_roles() -> InstanceMirrorSpec {
    let roles = ["host", "guest"].map(str::to_owned);
    let workload = |role: &String| MirrorObject {
        role: Some(role.clone()),
        purpose: Some(Purpose::Workload),
        ..object(&format!("Deployment/{role}"), json!({"spec": {"replicas": 2}}))
    };
    InstanceMirrorSpec { roles: roles.to_vec(), revision: 7, ..spec(roles.iter().map(workload)) }.sealed()
}

fn up(available: i32) -> Value {
    json!({"status": {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": available}})
}

/// The target's objects, each with one of `changes` merged over it.
fn observation(target: &Target, changes: impl IntoIterator<Item = Value>) -> Observation {
    let objects = target.objects.iter().zip(changes);
    let objects = objects.map(|(object, since)| (object.id.clone(), Observed::Present(live(object, since))));
    Observation { objects: objects.collect(), ..Observation::default() }
}

/// The report while the host is well, and `guest` is merged over a guest that is.
fn report(guest: Value, before: Option<&InstanceMirrorStatus>, held: Option<&Problem>) -> InstanceMirrorStatus {
    let (spec, mut changed) = (two_roles(), up(2));
    json_patch::merge(&mut changed, &guest);
    let target = &target(&spec, Mode::Converge);
    let (plan, observation) = (Plan::default(), observation(target, [up(2), changed]));
    let findings = Findings::new(target, Some(&spec), &observation, &plan, Vec::new());
    status(&Subject::of(&spec, before), Some(&findings), held)
}

#[test]
fn a_role_is_available_only_on_its_own_current_observed_objects() {
    let well = report(json!({}), None, None);
    let of_an_earlier_serial = InstanceMirrorStatus { serial: 0, ..well.clone() };
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let cases = [
        (json!({}), None, Phase::Available),
        (json!({"metadata": {"generation": 2}}), Some(&well), Phase::Progressing),
        (annotated(labels::APPLIED, "earlier"), Some(&well), Phase::Progressing),
        (annotated(labels::OWNER, "hq/risk.other"), Some(&well), Phase::Progressing),
        (json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}), Some(&well), Phase::Progressing),
        (up(1), None, Phase::Progressing),
        (up(1), Some(&of_an_earlier_serial), Phase::Progressing),
        (up(1), Some(&well), Phase::PartialAvailable),
        (up(0), Some(&well), Phase::Unavailable),
    ];
    for (guest, before, phase) in cases {
        let status = report(guest.clone(), before, None);
        let phases: Vec<_> = status.parties.iter().map(|party| party.phase).collect();
        assert_eq!((status.phase, phases), (phase, vec![Phase::Available, phase]), "{guest}");
    }
}

#[test]
fn only_the_workload_that_a_role_counts_can_ignore_its_replicas() {
    let spec = two_roles();
    let other = object("Deployment/other", json!({"spec": {"replicas": 2}}));
    let spec = InstanceMirrorSpec { objects: [spec.objects.clone(), vec![other]].concat(), ..spec }.sealed();
    let target = &target(&spec, Mode::Converge);
    let observation = observation(target, std::iter::repeat(up(2)));
    let ids = target.objects.iter().map(|object| object.id.clone()).filter(|id| id.name != "host");
    let plan = &Plan { overruled: ids.map(|id| (id, OverruledBy::Admission)).collect(), ..Plan::default() };
    let mut findings = Findings::new(target, Some(&spec), &observation, plan, Vec::new());
    let parties = status(&Subject::of(&spec, None), Some(&findings), None).parties;
    let said: Vec<_> = parties.iter().map(|party| (party.phase, party.reason)).collect();
    assert_eq!(said, [(Phase::Available, None), (Phase::Available, Some(Reason::ReplicasIgnored))]);

    findings.chart_caveat = Some((Reason::RenderedOnInitiator, String::new()));
    let parties = status(&Subject::of(&spec, None), Some(&findings), None).parties;
    assert_eq!(parties[1].reason, Some(Reason::ReplicasIgnored), "a lesser caveat does not hide it");
}

#[test]
fn a_held_version_marks_every_role_keeps_the_figures_and_fits_the_schema() {
    let held = Problem::failed(Reason::PolicyDenied, format!("\x1b[2J{}", "é".repeat(2000)));
    for party in report(json!({}), None, Some(&held)).parties {
        assert_eq!((party.phase, party.reason, party.available_replicas), (Phase::Failed, held.reason, 2));
        assert!(party.message.starts_with("[2Jé") && party.message.len() <= PartyReport::MAX_MESSAGE);
    }
    let (digest, roles) = ("d".repeat(99), vec!["r".repeat(99); 99]);
    let unread =
        status(&Subject { digest: &digest, serial: 1, protocol: 1, roles: &roles, before: None }, None, Some(&held));
    assert_eq!((unread.digest.len(), unread.parties.len(), unread.parties[0].role.len()), (64, 16, 63));
}

#[test]
fn replicas_with_no_node_or_over_quota_are_counted_for_an_initiator_that_knows_the_field() {
    use crate::runtime::store::Cached;

    let unplaced = |protocol, refusal: &str, pods: &[Value]| {
        let spec = InstanceMirrorSpec { protocol, ..two_roles() }.sealed();
        let target = &target(&spec, Mode::Converge);
        let failure = json!({"type": "ReplicaFailure", "status": "True", "message": refusal});
        let short = json!({"status": {"observedGeneration": 1, "replicas": 1, "conditions": [failure]}});
        let (plan, observation) = (Plan::default(), observation(target, [short.clone(), short]));
        let pods = pods.iter().map(|pod| PodView::read(&pod.to_string()).into()).collect();
        let findings = Findings::new(target, Some(&spec), &observation, &plan, pods);
        let parties = status(&Subject::of(&spec, None), Some(&findings), None).parties;
        parties.iter().map(|party| party.unplaced_replicas).collect::<Vec<_>>()
    };
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "guest-a", "uid": "", "controller": true});
    let waiting = json!({
        "metadata": {"labels": {"pod-template-hash": "a"}, "ownerReferences": [owner]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False"}]},
    });
    let mut leaving = waiting.clone();
    leaving["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    let (quota, pods) = ("pods is forbidden: exceeded quota: q", [waiting, leaving]);
    assert_eq!(unplaced(2, quota, &[]), [1, 1]);
    assert_eq!(unplaced(2, quota, &pods), [1, 2]);
    assert_eq!(unplaced(2, "pods is forbidden: violates PodSecurity", &pods), [0, 1]);
    assert_eq!(unplaced(PROTOCOL, quota, &pods), [0, 0]);
}

#[test]
fn the_images_are_those_of_the_version_that_was_last_applied_whole() {
    let version = |image: &str, protocol| {
        let pods = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}});
        InstanceMirrorSpec { protocol, ..spec([object("Deployment/web", pods)]) }.sealed()
    };
    let report = |offered, targeted, problem, before: Option<&InstanceMirrorStatus>| {
        let target = &target(targeted, Mode::Converge);
        let (mut plan, observation) = (Plan::default(), Observation::default());
        plan.problem = problem;
        let findings = Findings::new(target, None, &observation, &plan, Vec::new());
        status(&Subject::of(offered, before), Some(&findings), None)
    };
    let (old, new, for_first_release) = (version("app:1", 2), version("app:2", 2), version("app:2", PROTOCOL));
    let held = report(&new, &old, None, None);
    assert_eq!(held.parties[0].images, ["app:1"]);
    let refused = Some(Problem::failed(Reason::Invalid, "no"));
    assert_eq!(report(&new, &new, refused, Some(&held)).parties[0].images, ["app:1"]);
    assert_eq!(report(&new, &new, None, Some(&held)).parties[0].images, ["app:2"]);
    assert!(report(&for_first_release, &for_first_release, None, Some(&held)).parties[0].images.is_empty());
}

#[test]
fn no_wait_hides_that_what_runs_is_down() {
    let well = report(json!({}), None, None);
    for reason in [Reason::AwaitingWindow, Reason::AwaitingApproval, Reason::Suspended] {
        let held = Problem::new(Phase::Pending, reason, "later");
        let [host, guest] = &report(up(0), Some(&well), Some(&held)).parties[..] else { panic!("it has two roles") };
        assert_eq!(host.message, "later");
        assert!(guest.message.starts_with("later; what runs is Unavailable: Deployment/guest"), "{}", guest.message);
    }
}

#[test]
fn the_inbox_remembers_a_finished_rollout_while_the_outbox_is_about_a_held_version() {
    let (rolling, well) = (report(up(0), None, None), report(json!({}), None, None));
    let on_held = InstanceMirrorStatus { serial: well.serial + 1, phase: Phase::Pending, ..rolling.clone() };
    let cases = [
        (Some(&on_held), Some(&well), Phase::Unavailable),
        (Some(&well), Some(&rolling), Phase::Unavailable),
        (None, Some(&well), Phase::Unavailable),
        (Some(&on_held), Some(&rolling), Phase::Progressing),
    ];
    for (in_outbox, in_inbox, phase) in cases {
        let before = before_for_inbox(&two_roles(), in_outbox, in_inbox);
        assert_eq!(report(up(0), before, None).phase, phase, "{in_outbox:?}, {in_inbox:?}");
    }
}
