//! The simulated node writes what a real one would, and fails or holds pods on request.

use std::time::Duration;

use fedsync::testbed::Hold;
use serde_json::{Value, json};

use crate::world::{Site, eventually, stays};

const A_WHILE: Duration = Duration::from_secs(1);

fn create_pod(site: &Site, name: &str, spec: Value) {
    eventually("pods are admitted", || site.exists("ServiceAccount", "default"));
    site.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string());
}

fn running(image: &str) -> Value {
    json!({"containers": [{"name": "app", "image": image}]})
}

fn container(site: &Site, pod: &str) -> Value {
    site.json("Pod", pod)["status"]["containerStatuses"][0].clone()
}

fn is_ready(site: &Site, pod: &str) -> bool {
    site.condition("Pod", pod, "Ready")["status"] == "True"
}

fn warned(site: &Site, name: &str, reason: &str) -> bool {
    let events = site.json_list("Event");
    events.iter().any(|e| e["involvedObject"]["name"] == name && e["reason"] == reason && e["type"] == "Warning")
}

#[test]
fn workloads_become_ready_and_their_pods_go_with_them() {
    let site = Site::bare_shared("workloads");
    let kinds =
        [("Deployment", "availableReplicas"), ("StatefulSet", "availableReplicas"), ("DaemonSet", "numberReady")];
    for (kind, _) in kinds {
        let labels = json!({"kind": kind});
        let mut pod = running("web");
        pod["initContainers"] =
            json!([{"name": "setup", "image": "setup"}, {"name": "side", "image": "side", "restartPolicy": "Always"}]);
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        site.apply(
            &json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "web"}, "spec": spec}).to_string(),
        );
    }
    for (kind, count) in kinds {
        eventually(kind, || assert_eq!(site.json(kind, "web")["status"][count], 1));
    }
    let pod = site.json("Pod", "web-0");
    assert_eq!([&pod["status"]["phase"], &pod["status"]["podIP"]], ["Running", "127.0.0.1"]);
    assert_eq!(site.condition("Node", pod["spec"]["nodeName"].as_str().unwrap(), "Ready")["status"], "True");
    stays(A_WHILE, || assert_eq!(site.json("Pod", "web-0"), pod));

    kinds.iter().for_each(|(kind, _)| site.delete(kind, "web"));
    eventually("the pods are gone", || assert_eq!(site.names("Pod"), [""; 0]));
}

#[test]
fn a_new_image_restarts_the_container_in_place() {
    let site = Site::bare_shared("in-place");
    create_pod(&site, "app", running("app:1"));
    eventually("it is ready", || is_ready(&site, "app"));
    let before = container(&site, "app");
    assert_eq!(before["restartCount"], 0);

    site.patch("Pod", "app", json!({"spec": {"activeDeadlineSeconds": 3600}}));
    eventually("the edit is observed", || assert_eq!(site.json("Pod", "app")["status"]["observedGeneration"], 2));
    assert_eq!(container(&site, "app"), before);

    site.kubectl(&["set", "image", "pod/app", "app=app:2"]).checked().unwrap();
    eventually("it runs the new image", || assert_eq!(container(&site, "app")["image"], "app:2"));
    let after = container(&site, "app");
    assert_eq!((&after["restartCount"], &after["ready"]), (&json!(1), &json!(true)));
    assert_eq!(after["lastState"]["terminated"]["startedAt"], before["state"]["running"]["startedAt"]);
}

#[test]
fn an_images_name_chooses_how_its_pod_fails() {
    let site = Site::bare_shared("failures");
    let cases = [
        ("missing", "Pending", "/containerStatuses/0/state/waiting/reason", json!("ImagePullBackOff"), "Failed"),
        ("crash", "Running", "/containerStatuses/0/state/waiting/reason", json!("CrashLoopBackOff"), "BackOff"),
        ("oom", "Running", "/containerStatuses/0/lastState/terminated/reason", json!("OOMKilled"), "BackOff"),
        ("unready", "Running", "/containerStatuses/0/started", json!(true), "Unhealthy"),
        ("unschedulable", "Pending", "/conditions/0/reason", json!("Unschedulable"), "FailedScheduling"),
    ];
    for (word, phase, path, expected, event) in cases {
        create_pod(&site, word, running(&format!("shop/{word}:1")));
        eventually(word, || assert_eq!(site.json("Pod", word)["status"].pointer(path), Some(&expected)));
        assert_eq!(site.json("Pod", word)["status"]["phase"], phase, "{word}");
        assert!(!is_ready(&site, word) && warned(&site, word, event), "{word}");
    }
    let crashed = container(&site, "crash");
    assert_eq!([&crashed["restartCount"], &crashed["lastState"]["terminated"]["exitCode"]], [3, 1]);
    assert_eq!(crashed["lastState"]["terminated"]["message"], "fatal: simulated crash");

    let mut spec = running("app");
    spec["initContainers"] = json!([{"name": "setup", "image": "crash"}]);
    create_pod(&site, "init", spec);
    eventually("it waits", || assert_eq!(container(&site, "init")["state"]["waiting"]["reason"], "PodInitializing"));
    assert_eq!(site.condition("Pod", "init", "Initialized")["status"], "False");

    let pods = site.json_list("Pod");
    stays(A_WHILE, || assert_eq!(site.json_list("Pod"), pods));
}

#[test]
fn a_job_completes_or_fails() {
    let site = Site::bare_shared("jobs");
    for (image, policy, outcome) in
        [("task", "Never", "Complete"), ("chore", "OnFailure", "Complete"), ("crash", "Never", "Failed")]
    {
        site.apply(&format!(
            "
            apiVersion: batch/v1
            kind: Job
            metadata: {{name: {image}}}
            spec:
              backoffLimit: 0
              template:
                spec: {{restartPolicy: {policy}, containers: [{{name: app, image: {image}}}]}}
            "
        ));
        eventually(outcome, || assert_eq!(site.condition("Job", image, outcome)["status"], "True"));
    }
}

#[test]
fn pods_can_be_held_and_released() {
    let site = Site::bare_shared("holds");
    create_pod(&site, "old", running("app"));
    eventually("old is ready", || is_ready(&site, "old"));

    site.hold(Hold::Starting);
    create_pod(&site, "new", running("app"));
    eventually("new has started", || container(&site, "new")["started"] == true);
    stays(A_WHILE, || is_ready(&site, "old") && !is_ready(&site, "new"));
    site.release(Hold::Starting);
    eventually("new is ready", || is_ready(&site, "new"));

    site.hold_pod("old", Hold::Unready);
    eventually("only old is unready", || !is_ready(&site, "old") && is_ready(&site, "new"));
    site.release_pod("old", Hold::Unready);
    eventually("old is ready again", || is_ready(&site, "old"));

    site.hold_pod("old", Hold::Terminating);
    site.delete("Pod", "old");
    stays(A_WHILE, || site.exists("Pod", "old"));
    site.release_pod("old", Hold::Terminating);
    eventually("old is gone", || !site.exists("Pod", "old"));
}

#[test]
fn claims_are_bound_and_grow_and_load_balancers_get_an_address() {
    const CLAIM: &str = "PersistentVolumeClaim";
    let site = Site::bare_shared("infrastructure");
    site.apply(
        "
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        ---
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: lost}
        spec: {storageClassName: missing, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        ---
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {type: LoadBalancer, ports: [{port: 80}]}
        ---
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: web}
        spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
        ",
    );
    eventually("data is bound", || assert_eq!(site.json(CLAIM, "data")["status"]["phase"], "Bound"));
    site.patch(CLAIM, "data", json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    eventually("data grows", || assert_eq!(site.json(CLAIM, "data")["status"]["capacity"]["storage"], "2Gi"));

    eventually("lost is warned of", || warned(&site, "lost", "ProvisioningFailed"));
    assert_eq!(site.json(CLAIM, "lost")["status"]["phase"], "Pending");

    for kind in ["Service", "Ingress"] {
        eventually(kind, || {
            assert_eq!(site.json(kind, "web")["status"]["loadBalancer"]["ingress"][0]["ip"], "127.0.0.1")
        });
    }
}
