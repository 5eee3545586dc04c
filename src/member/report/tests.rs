use serde_json::{Value, json};

use super::*;
use crate::{
    api::MirrorObject,
    member::{
        plan::Overruled,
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

/// The report while the host is well, and `guest` is merged over a guest that is.
fn report(guest: Value, before: Option<&InstanceMirrorStatus>, held: Option<&Problem>) -> InstanceMirrorStatus {
    let (spec, mut changed) = (two_roles(), up(2));
    json_patch::merge(&mut changed, &guest);
    let target = &target(&spec, Mode::Converge);
    let states = target.objects.iter().zip([up(2), changed]);
    let seen = &states.map(|(object, since)| (object.id.clone(), Seen::Present(live(object, since)))).collect();
    let (plan, causes, stopping) = (&Plan::default(), &BTreeMap::new(), &BTreeSet::new());
    let findings = Findings { target, plan, accepted: Some(&spec), seen, pods: &[], stopping, causes, init: None };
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
    let seen = &target.objects.iter().map(|object| (object.id.clone(), Seen::Present(live(object, up(2))))).collect();
    let ids = target.objects.iter().map(|object| object.id.clone()).filter(|id| id.name != "host");
    let plan = &Plan { overruled: ids.map(|id| (id, Overruled::ByAdmission)).collect(), ..Plan::default() };
    let (causes, stopping) = (&BTreeMap::new(), &BTreeSet::new());
    let findings = Findings { target, plan, accepted: Some(&spec), seen, pods: &[], stopping, causes, init: None };
    let parties = status(&Subject::of(&spec, None), Some(&findings), None).parties;
    let said: Vec<_> = parties.iter().map(|party| (party.phase, party.reason)).collect();
    assert_eq!(said, [(Phase::Available, None), (Phase::Available, Some(Reason::ReplicasIgnored))]);
}

#[test]
fn a_held_version_marks_every_role_keeps_the_figures_and_fits_the_schema() {
    let held = Problem::failed(Reason::PolicyDenied, format!("\x1b[2J{}", "é".repeat(2000)));
    for party in report(json!({}), None, Some(&held)).parties {
        assert_eq!((party.phase, party.reason, party.available_replicas), (Phase::Failed, held.reason, 2));
        assert!(party.message.starts_with("[2Jé") && party.message.len() <= PartyReport::MAX_MESSAGE);
    }
    let (digest, roles) = ("d".repeat(99), vec!["r".repeat(99); 99]);
    let unread = status(&Subject { digest: &digest, serial: 1, roles: &roles, before: None }, None, Some(&held));
    assert_eq!((unread.digest.len(), unread.parties.len(), unread.parties[0].role.len()), (64, 16, 63));
}

#[test]
fn only_a_report_that_changes_no_verdict_waits() {
    let said = |serial, phase, reason| {
        let parties = vec![PartyReport { phase, reason, ..PartyReport::default() }];
        InstanceMirrorStatus { serial, parties, ..InstanceMirrorStatus::default() }
    };
    let [available, progressing, failed, terminating] =
        [Phase::Available, Phase::Progressing, Phase::Failed, Phase::Terminating].map(|phase| said(2, phase, None));
    let (earlier, removed) = (said(1, Phase::Available, None), said(2, Phase::Terminating, Some(Reason::Removed)));
    let cases = [
        (None, &available, 0),
        (None, &failed, 0),
        (Some(&earlier), &available, 0),
        (Some(&earlier), &removed, 0),
        (Some(&available), &progressing, 0),
        (Some(&progressing), &available, 0),
        (Some(&terminating), &removed, 0),
        (Some(&available), &available, 250),
        (Some(&earlier), &progressing, 1000),
        (Some(&earlier), &terminating, 1000),
        (Some(&progressing), &progressing, 2000),
    ];
    for (before, now, millis) in cases {
        assert_eq!(patience(before, now).as_millis(), millis, "{before:?} to {now:?}");
    }
}
