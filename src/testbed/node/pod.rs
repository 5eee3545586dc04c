//! Decides what a scheduler and a kubelet would write about a pod.

use k8s_openapi::api::core::v1::{Container, ContainerStatus, HostIP, Pod, PodCondition, PodIP, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::container::{self, Circumstances, Fate};
use super::{ADDRESS, Hold, Write};

const NO_ROOM: &str = "0/1 nodes are available: 1 Insufficient cpu.";

pub(super) fn plan(pod: &Pod, holds: &[Hold], now: &Time) -> Vec<Write> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let old = pod.status.clone().unwrap_or_default();
    if pod.metadata.deletion_timestamp.is_some() {
        // The API server stores a grace of zero, and then deletes. A crash or a snapshot can fall between the two.
        let awaits_finalizers = pod.metadata.deletion_grace_period_seconds == Some(0) && !pod.finalizers().is_empty();
        return if awaits_finalizers || holds.contains(&Hold::Terminating) { Vec::new() } else { vec![Write::Remove] };
    }
    let gated = spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty());
    if gated || matches!(old.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return Vec::new();
    }
    let containers = || spec.init_containers.iter().flatten().chain(&spec.containers);
    let mut status = old.clone();
    let mut writes = if spec.node_name.is_some() {
        status.observed_generation = pod.metadata.generation;
        run(spec, &mut status, holds, now);
        containers().flat_map(container::warnings).collect()
    } else if containers().any(|container| Fate::of(container) == Fate::Unschedulable) {
        set_condition(&mut status, "PodScheduled", Some(("Unschedulable", NO_ROOM.to_owned())), now);
        vec![Write::Warn { reason: "FailedScheduling", message: NO_ROOM.to_owned() }]
    } else {
        return vec![Write::Bind];
    };
    if status == old {
        return Vec::new();
    }
    // Last, so that whoever sees the status finds its Events.
    writes.push(Write::Status(json!(status)));
    writes
}

fn run(spec: &PodSpec, status: &mut PodStatus, holds: &[Hold], now: &Time) {
    let finishes = matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure"));
    let mut given = Circumstances { blocked: false, finishes, restarts: !finishes, holds: &[], now };

    let mut init = Vec::new();
    for container in spec.init_containers.iter().flatten() {
        let sidecar = container.restart_policy.as_deref() == Some("Always");
        given.finishes = !sidecar;
        let mut next = container::status(container, previous(&status.init_container_statuses, container), &given);
        next.ready |= exit_code(&next) == Some(0);
        given.blocked |= !next.ready;
        init.push(next);
    }
    let given = Circumstances { finishes, holds, ..given };
    let next = |container| container::status(container, previous(&status.container_statuses, container), &given);
    let main: Vec<_> = spec.containers.iter().map(next).collect();

    let failed = |container: &ContainerStatus| exit_code(container).is_some_and(|code| code != 0);
    let over = main.iter().all(|container| exit_code(container).is_some()) || init.iter().any(failed);
    let never_ran = |container: &ContainerStatus| container.container_id.is_none() && container.restart_count == 0;
    let phase = match over {
        true if init.iter().chain(&main).any(failed) => "Failed",
        true => "Succeeded",
        false if main.iter().any(never_ran) => "Pending",
        false => "Running",
    };
    let unready = match phase {
        "Succeeded" => Some(("PodCompleted", String::new())),
        "Failed" => Some(("PodFailed", String::new())),
        _ => unready_names(&main)
            .map(|names| ("ContainersNotReady", format!("containers with unready status: [{names}]"))),
    };
    let uninitialized = unready_names(&init)
        .map(|names| ("ContainersNotInitialized", format!("containers with incomplete status: [{names}]")));

    set_condition(status, "PodScheduled", None, now);
    set_condition(status, "Initialized", uninitialized, now);
    set_condition(status, "ContainersReady", unready.clone(), now);
    set_condition(status, "Ready", unready, now);
    status.phase = Some(phase.to_owned());
    status.start_time.get_or_insert_with(|| now.clone());
    status.host_ip = Some(ADDRESS.to_owned());
    status.host_ips = Some(vec![HostIP { ip: ADDRESS.to_owned() }]);
    status.pod_ip = Some(ADDRESS.to_owned());
    status.pod_ips = Some(vec![PodIP { ip: ADDRESS.to_owned() }]);
    status.init_container_statuses = (!init.is_empty()).then_some(init);
    status.container_statuses = Some(main);
}

fn previous<'a>(statuses: &'a Option<Vec<ContainerStatus>>, container: &Container) -> Option<&'a ContainerStatus> {
    statuses.iter().flatten().find(|status| status.name == container.name)
}

fn exit_code(status: &ContainerStatus) -> Option<i32> {
    Some(status.state.as_ref()?.terminated.as_ref()?.exit_code)
}

fn unready_names(statuses: &[ContainerStatus]) -> Option<String> {
    let names: Vec<_> = statuses.iter().filter(|status| !status.ready).map(|status| status.name.as_str()).collect();
    (!names.is_empty()).then(|| names.join(" "))
}

/// The condition is true unless there is an `obstacle`, a reason with its message.
fn set_condition(status: &mut PodStatus, kind: &str, obstacle: Option<(&str, String)>, now: &Time) {
    let mut next = PodCondition {
        type_: kind.to_owned(),
        status: if obstacle.is_none() { "True" } else { "False" }.to_owned(),
        reason: obstacle.as_ref().map(|(reason, _)| (*reason).to_owned()),
        message: obstacle.map(|(_, message)| message).filter(|message| !message.is_empty()),
        last_transition_time: Some(now.clone()),
        ..Default::default()
    };
    let conditions = status.conditions.get_or_insert_default();
    match conditions.iter_mut().find(|condition| condition.type_ == kind) {
        Some(old) => {
            if old.status == next.status {
                next.last_transition_time = old.last_transition_time.take();
            }
            *old = next;
        }
        None => conditions.push(next),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    #[test]
    fn a_deletion_that_the_api_server_left_half_done_is_finished() {
        let now = Time(Timestamp::UNIX_EPOCH);
        for (grace, finalizers, is_removed) in [(30, vec!["a/b"], true), (0, vec!["a/b"], false), (0, vec![], true)] {
            let metadata =
                json!({"deletionTimestamp": now, "deletionGracePeriodSeconds": grace, "finalizers": finalizers});
            let pod: Pod = serde_json::from_value(json!({"metadata": metadata, "spec": {"containers": []}})).unwrap();
            assert_eq!(plan(&pod, &[], &now), Vec::from_iter(is_removed.then_some(Write::Remove)), "{metadata}");
        }
    }

    #[test]
    fn a_status_that_comes_back_from_the_server_needs_no_second_write() {
        let at = |second| Time(Timestamp::from_second(second).unwrap());
        for image in ["app", "missing", "crash", "oom", "unready"] {
            for policy in ["Always", "Never"] {
                let containers = json!([{"name": "app", "image": image}]);
                let spec = json!({"nodeName": "node", "restartPolicy": policy, "containers": containers});
                let mut pod: Pod = serde_json::from_value(json!({"spec": spec})).unwrap();
                let Some(Write::Status(mut status)) = plan(&pod, &[], &at(1)).pop() else {
                    panic!("{image}: no status")
                };
                status["containerStatuses"][0].as_object_mut().unwrap().entry("lastState").or_insert(json!({}));
                pod.status = serde_json::from_value(status).unwrap();
                assert_eq!(plan(&pod, &[], &at(2)), [], "{image}, {policy}");
            }
        }
    }
}
