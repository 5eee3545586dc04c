use serde_json::json;

use super::*;

const APPLIED: &str = "2026-01-01T00:00:10Z";

fn verdict(group_kind: (&str, &str), spec: Value, mut status: Value) -> String {
    if status.get("observedGeneration").is_none() {
        status["observedGeneration"] = json!(2);
    }
    let json = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
    match of(group_kind, &Object { json: &json, applied_at: APPLIED }).state {
        State::Ready => "ready".to_owned(),
        State::Rolling(_) => "rolling".to_owned(),
        State::Unready { rolled_out, .. } => if rolled_out { "degraded" } else { "unready" }.to_owned(),
        State::Failed(problem) | State::Relayed(problem) => problem.reason.unwrap().to_string(),
    }
}

fn replicas(present: i32, updated: i32, available: i32, condition: Value) -> Value {
    json!({"replicas": present, "updatedReplicas": updated, "availableReplicas": available, "conditions": [condition]})
}

#[test]
fn deployments() {
    let none = || json!({});
    let finished =
        |at| json!({"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable", "lastUpdateTime": at});
    let overdue = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let refused = |message| json!({"type": "ReplicaFailure", "status": "True", "message": message});
    let cases = [
        (2, replicas(2, 2, 2, none()), "ready"),
        (0, json!({}), "ready"),
        (0, replicas(1, 1, 1, none()), "rolling"),
        (2, json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}), "rolling"),
        (2, replicas(3, 2, 2, none()), "rolling"),
        (2, replicas(2, 1, 2, none()), "rolling"),
        (2, replicas(2, 2, 1, none()), "unready"),
        (2, replicas(2, 2, 1, finished("2026-01-01T00:00:09Z")), "unready"),
        (2, replicas(2, 2, 1, finished("2026-01-01T00:00:11Z")), "degraded"),
        (2, replicas(3, 1, 2, overdue), "ProgressDeadlineExceeded"),
        (2, replicas(0, 0, 0, refused("pods is forbidden: exceeded quota: q")), "QuotaExceeded"),
        (2, replicas(0, 0, 0, refused("pods is forbidden: violates PodSecurity")), "PolicyDenied"),
        (2, replicas(0, 0, 0, refused("pods is forbidden: status unknown for quota")), "rolling"),
    ];
    for (wanted, status, expected) in cases {
        assert_eq!(verdict(("apps", "Deployment"), json!({"replicas": wanted}), status.clone()), expected, "{status}");
    }
}

#[test]
fn a_partitioned_stateful_set_is_ready_with_old_replicas() {
    let status = || replicas(3, 1, 3, json!({}));
    let partitioned = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
    assert_eq!(verdict(("apps", "StatefulSet"), partitioned, status()), "ready");
    assert_eq!(verdict(("apps", "StatefulSet"), json!({"replicas": 3}), status()), "rolling");
}

#[test]
fn a_pod_whose_image_changed_is_ready_only_on_the_new_container() {
    let pod = |running: &str, since: &str| {
        let container = json!({"name": "c", "image": running, "state": {"running": {"startedAt": since}}});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
        verdict(("", "Pod"), json!({"containers": [{"name": "c", "image": "app:2"}]}), status)
    };
    assert_eq!(pod("app:1", "2026-01-01T00:00:00Z"), "rolling");
    assert_eq!(pod("otherapp:2", "2026-01-01T00:00:00Z"), "rolling");
    assert_eq!(pod("registry.example/library/app:2", APPLIED), "ready");
    assert_eq!(pod("app:alias", "2026-01-01T00:00:12Z"), "ready");
}

#[test]
fn other_kinds() {
    let with = |kind, status| json!({"conditions": [{"type": kind, "status": status}]});
    let widget = ("example.com", "Widget");
    let daemons = |available| json!({"desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": available});
    let cases = [
        (("batch", "Job"), json!({"active": 1}), "rolling"),
        (("batch", "Job"), with("Complete", "True"), "ready"),
        (("batch", "Job"), with("Failed", "True"), "WorkloadFailed"),
        (("apps", "DaemonSet"), daemons(2), "ready"),
        (("apps", "DaemonSet"), daemons(1), "unready"),
        (("", "PersistentVolumeClaim"), json!({"phase": "Pending"}), "rolling"),
        (("", "PersistentVolumeClaim"), json!({"phase": "Bound"}), "ready"),
        (("", "Service"), json!({}), "ready"),
        (("apiregistration.k8s.io", "APIService"), json!({}), "rolling"),
        (("apiregistration.k8s.io", "APIService"), with("Available", "False"), "unready"),
        (("apiregistration.k8s.io", "APIService"), with("Available", "True"), "ready"),
        (widget, json!({"observedGeneration": 1}), "rolling"),
        (widget, json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}), "rolling"),
        (widget, with("Ready", "False"), "unready"),
        (widget, with("Reconciling", "True"), "rolling"),
        (widget, with("Stalled", "True"), "WorkloadFailed"),
        (widget, with("Ready", "True"), "ready"),
    ];
    for (group_kind, status, expected) in cases {
        assert_eq!(verdict(group_kind, json!({}), status.clone()), expected, "{group_kind:?} {status}");
    }
}

#[test]
fn an_old_pod_that_awaits_its_replacement_is_not_said_to_be_stopping() {
    let state = |wanted: i32, present, updated| {
        let mut status = replicas(present, updated, 1, json!({}));
        status["observedGeneration"] = json!(2);
        let json = json!({"metadata": {"generation": 2}, "spec": {"replicas": wanted}, "status": status});
        of(("apps", "Deployment"), &Object { json: &json, applied_at: APPLIED }).state
    };
    assert_eq!(state(1, 2, 1), rolling("old pods still run: 1 of 2"));
    assert_eq!(state(1, 3, 3), rolling("pods have yet to stop: 2 of 3"));
    assert_eq!(state(0, 2, 1), rolling("pods have yet to stop: 2 of 2"));
}
