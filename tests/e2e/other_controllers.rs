//! fedsync shares its objects with autoscalers, injectors and the API server's defaults, and fights none of them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::world::*;

/// Does what an autoscaler does.
fn scale(site: &Site, replicas: u32) {
    assert!(site.kubectl(&["scale", "deploy/web", &format!("--replicas={replicas}")]).status.success());
}

fn autoscale(site: &Site, deployment: &str) {
    site.apply(&format!(
        "{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: theirs}},
          spec: {{maxReplicas: 9, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {deployment}}}}}}}"
    ));
}

/// Makes each edit, and checks that the count never leaves 4: a dip would end one of the four pods or, on a new
/// image, be put right by nobody.
fn count_survives(w: &World, edits: &[Value]) {
    eventually("the summary follows", || w.alice.party("web", "bob")["availableReplicas"] == 4);
    for edit in edits {
        w.alice.edit("web", edit.clone());
        w.alice.await_phase("web", "Available");
        assert_eq!(w.bob.json("Deployment", "web")["spec"]["replicas"], 4, "after {edit}");
    }
}

#[test]
fn the_count_of_fedsyncs_autoscaler_survives_changes_and_its_removal() {
    let w = World::shared("own-hpa");
    w.running("web", json!({"replicas": 1, "autoscaling": {"minReplicas": 2, "maxReplicas": 9}}));
    assert_eq!(w.bob.json("Deployment", "web")["spec"]["replicas"], 2);
    assert_eq!(w.bob.json("HorizontalPodAutoscaler", "web")["spec"]["scaleTargetRef"]["name"], "web");
    scale(&w.bob, 4);
    count_survives(&w, &[image("app:2"), json!({"autoscaling": {"maxReplicas": 8}})]);
    assert_eq!(w.bob.json("HorizontalPodAutoscaler", "web")["spec"]["maxReplicas"], 8);
    assert_eq!(w.alice.party("web", "bob")["reason"], Value::Null);
    count_survives(&w, &[json!({"autoscaling": null}), image("app:3")]);
    assert!(!w.bob.exists("HorizontalPodAutoscaler", "web"));
    count_survives(&w, &[json!({"autoscaling": {"maxReplicas": 8}}), json!({"autoscaling": null, "replicas": null})]);

    w.alice.edit("web", json!({"replicas": 1}));
    eventually("a new count rules again", || w.bob.json("Deployment", "web")["spec"]["replicas"] == 1);
}

#[test]
fn the_count_of_the_members_own_autoscaler_survives_until_it_lets_go() {
    let w = World::shared("their-hpa");
    let comes_to = |replicas: u32, reason: Value| {
        eventually("the party shows the count", || {
            let party = w.alice.party("web", "bob");
            assert_eq!((&party["availableReplicas"], &party["reason"]), (&json!(replicas), &reason));
        })
    };
    w.running("web", json!({"replicas": 2}));
    autoscale(&w.bob, "web");
    scale(&w.bob, 4);
    comes_to(4, json!("ReplicasIgnored"));
    assert_eq!(w.alice.json("InstanceSummary", "web")["status"]["reason"], Value::Null);
    autoscale(&w.bob, "other");
    comes_to(2, Value::Null);

    autoscale(&w.bob, "web");
    scale(&w.bob, 4);
    count_survives(&w, &[image("app:2"), json!({"replicas": 3})]);
    let why = "not apply on bob: Deployment/web: an autoscaler of the member's own sets its replicas";
    for (line, code) in [("scale web --replicas 0 --wait", 1), ("scale web --replicas 1", 0)] {
        let output = w.alice.typed(line);
        assert!(output.status.code() == Some(code) && output.stderr.contains(why), "{output:?}");
        assert!(!output.stdout.contains("Every party"), "{output:?}");
    }
    w.alice.await_phase("web", "Available");
    w.bob.delete("HorizontalPodAutoscaler", "theirs");
    comes_to(1, Value::Null);
}

#[test]
fn an_autoscalers_count_is_no_drift_under_a_tightened_policy() {
    let w = World::shared("frozen-hpa");
    let link = w.link(&w.bob);
    w.running("web", json!({"replicas": 2, "parties": [{"cluster": link.member}]}));
    autoscale(&w.bob, "web");
    link.set_policy(json!({"images": ["other:*"]}));
    eventually("it says so", || w.alice.party("web", &link.member)["reason"] == "PolicyDenied");
    scale(&w.bob, 4);
    eventually("it is well at the new count", || {
        let party = w.alice.party("web", &link.member);
        assert_eq!((&party["availableReplicas"], &party["phase"]), (&json!(4), &json!("Available")));
    });
}

#[test]
fn what_others_inject_stays_and_starts_no_write_loop() {
    let w = World::shared("inject");
    let link = w.link(&w.bob);
    link.set_policy(json!({"clusterResources": {"clusterRole": "cluster-admin", "namespaces": ["*"]}}));
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": w.ns},
        "webhooks": [{"name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"caBundle": "", "service": {"name": "s", "namespace": w.ns}}}]});
    let container = |image| json!({"name": "app", "image": image, "resources": {"requests": {"cpu": "0.5"}}, "ports": [{"containerPort": 80}], "env": []});
    let template = |image| json!({"spec": {"containers": [container(image)]}});
    w.running(
        "web",
        json!({"parties": [{"cluster": link.member}], "manifests": [webhook], "template": template("app:1")}),
    );

    let mark = w.bob.audit_mark();
    let sidecar = r#"{"metadata":{"annotations":{"mesh":"on"}},"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"proxy:1"}]}}}}"#;
    assert!(w.bob.kubectl(&["patch", "deploy/web", "-p", sidecar]).status.success());
    let bundle = r#"{"webhooks":[{"name":"a.example.com","clientConfig":{"caBundle":"Q0E="}}]}"#;
    assert!(w.bob.kubectl(&["patch", "validatingwebhookconfiguration", &w.ns, "-p", bundle]).status.success());
    stays(Duration::from_secs(2), || {
        !w.bob.requests_since(mark).iter().any(|r| r.is_write() && (r.namespace == w.ns || r.name == w.ns))
    });

    let relabel = json!({"target": {"kind": "ValidatingWebhookConfiguration"}, "patch": [{"op": "add", "path": "/metadata/labels", "value": {"v": "2"}}]});
    w.alice.edit(
        "web",
        json!({"template": template("app:2"), "parties": [{"cluster": link.member, "patches": [relabel]}]}),
    );
    w.alice.await_phase("web", "Available");
    let deployment = w.bob.json("Deployment", "web");
    assert_eq!(deployment["metadata"]["annotations"]["mesh"], "on");
    assert!(["proxy:1", "app:2"].iter().all(|image| deployment["spec"].to_string().contains(image)));
    let webhook = w.bob.json("ValidatingWebhookConfiguration", &w.ns);
    assert_eq!(
        (&webhook["metadata"]["labels"]["v"], &webhook["webhooks"][0]["clientConfig"]["caBundle"]),
        (&json!("2"), &json!("Q0E="))
    );
}
