//! Decides which pod is initialised next. Its address comes from the member's own cache, never from the mirror.

use std::net::SocketAddr;

use crate::{
    api::{MirrorInit, Purpose, Reason, names},
    member::{gate::Mode, pods::PodView, report::Findings},
    runtime::problem::Problem,
};

#[derive(Debug, PartialEq)]
pub struct Call {
    pub pod: PodView,
    pub address: SocketAddr,
    /// Stands for this request to this run of the pod's containers.
    pub mark: String,
}

#[derive(Debug, PartialEq)]
pub struct Due {
    pub call: Call,
    /// The recorded marks that still count.
    pub done: Vec<String>,
    pub is_last: bool,
}

/// A pod of a workload that has rolled out.
struct Running<'a> {
    pod: &'a PodView,
    /// For a bare Pod, which is changed in place: its manifest's hash.
    manifest: &'a str,
    /// The cache that judged the workload has seen a later state of this pod.
    is_behind: bool,
}

/// `None` once every pod is initialised.
pub fn next(init: &MirrorInit, findings: &Findings) -> Result<Option<Due>, Problem> {
    let mut pods = Vec::new();
    for workload in findings.target.objects.iter().filter(|object| object.purpose == Some(Purpose::Workload)) {
        let has_rolled_out = findings.plan.problem.is_none() && findings.trouble(workload, false).is_none();
        let live = findings.live(&workload.id).filter(|_| has_rolled_out).ok_or_else(unready)?;
        let own = findings.pods_of(workload).filter(|pod| pod.instance == findings.target.identity.instance);
        let own: Vec<_> = own.filter(|pod| pod.serves()).collect();
        if i32::try_from(own.len()).ok() != live.health.counts.map(|counts| counts.wanted) {
            return Err(unready());
        }
        let is_bare = workload.id.kind == "Pod";
        pods.extend(own.into_iter().map(|pod| Running {
            pod,
            manifest: if is_bare { &workload.hash } else { "" },
            is_behind: is_bare && pod.version < live.resource_version.parse().unwrap_or_default(),
        }));
    }
    let inventory = findings.accepted.and_then(|accepted| accepted.inventory.as_ref());
    among(init, &pods, inventory.map_or(&[], |inventory| &inventory.initialized), &findings.target.mode)
}

fn unready() -> Problem {
    Problem::waiting("init waits for the pods to be ready")
}

fn among(init: &MirrorInit, pods: &[Running], recorded: &[String], mode: &Mode) -> Result<Option<Due>, Problem> {
    let marked = pods.iter().map(|running| {
        let covered = (init, &running.pod.uid, &running.pod.containers, running.manifest);
        (running, names::hash(&serde_json::to_vec(&covered).unwrap_or_default(), 16))
    });
    let (done, left): (Vec<_>, Vec<_>) = marked.partition(|(_, mark)| recorded.contains(mark));
    let Some((Running { pod, is_behind, .. }, mark)) = left.first() else { return Ok(None) };
    if let Mode::Frozen(rule) = mode {
        return Err(rule.clone());
    }
    if pod.host_network {
        let message = format!("Pod/{} uses the host's network, and init is never sent to such a pod", pod.name);
        return Err(Problem::failed(Reason::PolicyDenied, message));
    }
    let port = init.request.check().map_err(|why| Problem::failed(Reason::Invalid, why))?;
    let ip = pod.ip.parse().ok().filter(|_| !is_behind).ok_or_else(unready)?;
    let call = Call { pod: PodView::clone(pod), address: SocketAddr::new(ip, port), mark: mark.clone() };
    Ok(Some(Due { call, done: done.into_iter().map(|(_, mark)| mark).collect(), is_last: left.len() == 1 }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::store::Cached;

    fn pod(patch: Value) -> PodView {
        let container = json!({"name": "app", "image": "a", "imageID": "a", "ready": true, "restartCount": 0});
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "uid": "1"}, "spec": {"containers": []},
            "status": {"podIP": "127.0.0.1", "containerStatuses": [container]},
        });
        json_patch::merge(&mut pod, &patch);
        PodView::read(&pod.to_string())
    }

    fn due(port: u16, pod: &PodView, recorded: &[String], mode: &Mode) -> Result<Option<Due>, Problem> {
        let init = serde_json::from_value(json!({"port": port})).unwrap();
        among(&init, &[Running { pod, manifest: "", is_behind: false }], recorded, mode)
    }

    #[test]
    fn only_a_new_container_pod_or_request_is_initialised_again() {
        let first = due(80, &pod(json!({})), &[], &Mode::Converge).unwrap().unwrap();
        assert_eq!(first.call.address.to_string(), "127.0.0.1:80");
        let recorded = [first.call.mark];
        let again = |port, patch| due(port, &pod(patch), &recorded, &Mode::Repair).unwrap().map(|due| due.done);
        assert_eq!(again(80, json!({"metadata": {"resourceVersion": "9"}})), None);
        let restarted = json!({"name": "app", "image": "a", "imageID": "a", "ready": true, "restartCount": 1});
        assert_eq!(again(80, json!({"status": {"containerStatuses": [restarted]}})), Some(vec![]));
        assert_eq!(again(80, json!({"metadata": {"uid": "2"}})), Some(vec![]));
        assert_eq!(again(81, json!({})), Some(vec![]));
    }

    #[test]
    fn nothing_is_sent_to_the_hosts_network_or_against_the_policy() {
        let on_host = due(80, &pod(json!({"spec": {"hostNetwork": true}})), &[], &Mode::Converge);
        assert_eq!(on_host.unwrap_err().reason, Some(Reason::PolicyDenied));
        let rule = Problem::failed(Reason::PolicyDenied, "no");
        assert_eq!(due(80, &pod(json!({})), &[], &Mode::Frozen(rule.clone())), Err(rule));
        assert_eq!(due(80, &pod(json!({"status": {"podIP": null}})), &[], &Mode::Converge), Err(unready()));
    }
}
