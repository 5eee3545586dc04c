//! The report of a regional initiator that was sent the instance `shop` and the Secret `db`.

use super::*;
use crate::{
    api::{ObservedInput, PROTOCOL_2, Share},
    member::{apply::plan::need::check_owner, observe::live::Owner},
};

fn sent(secret_labels: Value) -> InstanceMirrorSpec {
    let secret = object("Secret/db", json!({"metadata": {"labels": secret_labels}}));
    let secret = MirrorObject { purpose: Some(Purpose::Propagated), ..secret };
    spec([secret, object("InstanceDeployment/shop", json!({"spec": {}}))]).under_protocol(PROTOCOL_2)
}

fn passed_on() -> InstanceMirrorSpec {
    sent(json!({labels::SHARE: "true"}))
}

fn condition(kind: &str, status: &str, reason: &str) -> Value {
    let time = "2030-01-01T00:00:00Z";
    json!({"type": kind, "status": status, "reason": reason, "message": "edge: why", "lastTransitionTime": time})
}

/// The status of an instance that is not ready, because of its leaf `edge`.
fn unwell(phase: &str, reason: &str, holds: &str) -> Value {
    let conditions = [condition("Ready", "False", reason), condition(holds, "True", reason)];
    let causes = json!([{"cluster": "edge", "phase": phase, "reason": reason, "message": "why"}]);
    json!({"phase": phase, "conditions": conditions, "leaves": {"available": 2, "failing": 1, "causes": causes}})
}

/// `change` is merged over the status of an instance that is available on its three leaves.
fn region(spec: &InstanceMirrorSpec, change: &Value, share: &[Share]) -> InstanceMirrorStatus {
    let target = &target(spec, Mode::Converge);
    let version = ObservedInput::version_of("u", Some(&target.objects[0].hash));
    let ready = condition("Ready", "True", "Available");
    let mut inner = json!({
        "observedGeneration": 2, "phase": "Available", "conditions": [ready], "leaves": {"total": 3, "available": 3},
        "upstream": {"observedInputs": [{"kind": "Secret", "name": "db", "version": version}]},
    });
    json_patch::merge(&mut inner, change);
    let objects = [json!({"metadata": {"uid": "u"}}), json!({"metadata": {"generation": 2}, "status": inner})];
    let (plan, observation) = (Plan::default(), observation(target, objects));
    let mut findings = Findings::new(target, Some(spec), &observation, &plan, Vec::new());
    findings.share = share;
    status(&Subject::of(spec, None), Some(&findings), None)
}

fn read_as(version: Option<&str>) -> Value {
    json!({"upstream": {"observedInputs": [{"kind": "Secret", "name": "db", "version": version}]}})
}

#[test]
fn a_region_is_available_only_when_its_instance_is_on_all_that_it_was_sent() {
    use Phase::{Available, Failed, PartialAvailable, Progressing, Unknown};
    use Reason::{AwaitingRegion, LeavesUnknown, RegionFailing};
    let cases = [
        (json!({}), Available, None, 3),
        (json!({"leaves": {"available": 2, "unknown": 1}}), Available, Some(LeavesUnknown), 2),
        (json!({"observedGeneration": 1}), Progressing, None, 0),
        (read_as(Some("earlier")), Progressing, None, 0),
        (read_as(None), Progressing, None, 0),
        (unwell("Progressing", "AwaitingRollout", "Reconciling"), Progressing, None, 2),
        (unwell("Progressing", "AwaitingPromotion", "Reconciling"), Progressing, Some(AwaitingRegion), 2),
        (unwell("Unknown", "MemberUnreachable", "Reconciling"), Unknown, Some(LeavesUnknown), 2),
        (unwell("PartialAvailable", "OOMKilled", "Reconciling"), PartialAvailable, Some(RegionFailing), 2),
        (unwell("Failed", "QuotaExceeded", "Stalled"), Failed, Some(RegionFailing), 2),
        (unwell("Available", "RolledBack", "Stalled"), Failed, Some(RegionFailing), 2),
    ];
    for (change, phase, reason, available) in cases {
        let party = region(&passed_on(), &change, &[]).parties.remove(0);
        let leaves = party.leaves.unwrap();
        assert_eq!(
            (party.phase, party.reason, leaves.available, leaves.total),
            (phase, reason, available, 3),
            "{change}"
        );
    }
}

#[test]
fn a_region_that_shares_no_diagnostics_gives_only_counts() {
    let crashing = unwell("Unavailable", "OOMKilled", "Reconciling");
    let open = region(&passed_on(), &crashing, &[Share::Diagnostics]).parties.remove(0);
    assert_eq!(open.message, "InstanceDeployment/shop: 2/3 leaves available, 1 failing; edge: why");
    assert_eq!(open.leaves.unwrap().causes[0].reason, Some(Reason::OOMKilled));
    let closed = json!(region(&passed_on(), &crashing, &[Share::Logs])).to_string();
    assert!(
        closed.contains("1 failing") && ["edge", "why", "OOM"].iter().all(|word| !closed.contains(word)),
        "{closed}"
    );
}

#[test]
fn a_secret_that_may_not_be_passed_on_is_named_with_the_fix() {
    let mut failed = unwell("Failed", "RenderFailed", "Stalled");
    json_patch::merge(&mut failed, &read_as(None));
    let report = region(&sent(json!({})), &failed, &[]);
    assert_eq!((report.phase, report.reason), (Phase::Failed, Some(Reason::RenderFailed)));
    assert!(report.message.contains("Secret/db") && report.message.ends_with("fedsync.io/pass-on=true"));
}

#[test]
fn the_leaves_volume_claims_are_the_regions() {
    let has_claims = |upstream: Value| region(&passed_on(), &json!({"upstream": upstream}), &[]).has_volume_claims;
    assert_eq!([json!({}), json!({"hasVolumeClaims": true}), Value::Null].map(has_claims), [false, true, true]);
}

#[test]
fn an_initiator_of_the_first_release_is_told_of_no_leaves() {
    let report = region(&passed_on().under_protocol(PROTOCOL), &json!({}), &[]);
    assert_eq!((report.phase, &report.parties[0].leaves), (Phase::Available, &None));
}

#[test]
fn an_instance_does_not_adopt_the_one_that_may_have_sent_it() {
    let spec = passed_on();
    let inner = &target(&spec, Mode::Converge).objects[1];
    let adopt = |manifests: Value| {
        let written_by_hand = json!({"managedFields": [{"manager": "kubectl", "operation": "Update"}]});
        let existing = live(inner, json!({"metadata": written_by_hand, "spec": {"manifests": manifests}}));
        check_owner(inner, &existing, &Owner::Stranger, true)
    };
    assert_eq!(adopt(json!([])), Ok(()));
    assert!(adopt(json!([inner.manifest])).unwrap_err().contains("namespacePrefix"));
}
