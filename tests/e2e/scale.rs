//! `fedsync scale` and `fedsync restart`.

use std::time::Duration;

use fedsync::testbed::{Hold, LinkOptions};
use serde_json::{Value, json};

use crate::{
    charts_served::{DEPLOYMENT, Shelf, charted},
    world::{Session, Site, World, eventually, instance, mentions, on, refused, stays, strings},
};

fn available(member: &Site, deployment: &str) -> Value {
    member.json("Deployment", deployment)["status"]["availableReplicas"].clone()
}

#[test]
fn all_or_one_cluster_is_scaled_and_no_revision_is_made() {
    let w = World::shared("scale");
    let options = LinkOptions { labels: strings([&format!("test={}", w.ns)]), ..LinkOptions::default() };
    let link = w.link_with(&w.alice, &w.carol, options);
    let selector = json!({"selector": {"matchLabels": {"test": w.ns}}});
    w.running("web", json!({"parties": [{"cluster": "bob"}, {"cluster": "bob", "role": "side"}, selector]}));
    let counts = || json!([available(&w.bob, "web"), available(&w.bob, "web-side"), available(&w.carol, "web")]);

    w.alice.says("scale web --replicas 2 --wait");
    assert_eq!(counts(), json!([2, 2, 2]));
    w.alice.says("scale web --replicas 1 --cluster bob --role side --wait");
    let editor = w.alice.kubeconfig_with_role("edit");
    w.alice.says(&format!("scale web --replicas 3 --cluster {} --wait --kubeconfig {}", link.member, editor.display()));
    assert_eq!(counts(), json!([2, 1, 3]));
    mentions(&w.alice.typed("scale web --replicas 1 --wait").stderr, &["keep a count of their own: bob/side"]);
    assert_eq!(counts(), json!([1, 1, 3]));
    w.alice.says("scale web --replicas 2 --cluster bob --wait");
    assert_eq!(counts(), json!([2, 2, 3]));
    assert_eq!(w.alice.json("InstanceDeployment", "web")["status"]["revision"], 1);

    refused(w.alice.typed("scale web --replicas 5"), "every party has a count of its own");
    refused(
        w.alice.typed("scale web --replicas 5 --cluster nobody"),
        "no party on cluster \"nobody\"; its clusters are: bob",
    );
    refused(w.alice.typed("scale web --replicas 5 --cluster bob --role x"), "its roles are: main, side");
    refused(w.alice.typed("scale nope --replicas 5"), "there is no instance \"nope\"");
    assert_eq!(w.alice.typed("scale web --replicas -1").status.code(), Some(2));
}

/// Scales `web` to zero while one pod is slow to stop, and an evicted one stays for good.
fn waits_for_the_last_pod(w: &World) {
    w.alice.await_phase("web", "Available");
    let evicted = w.bob.names("Pod").remove(0);
    w.bob.patch_status("Pod", &evicted, json!({"phase": "Failed", "reason": "Evicted"}));
    eventually("it is replaced", || w.bob.json_list("Pod").iter().any(|pod| pod["status"]["phase"] == "Running"));

    w.bob.hold(Hold::Terminating);
    let mut scaling = Session::start(w.alice.line("scale web --replicas 0 --wait"));
    eventually("it says what it waits for", || {
        assert_eq!(w.alice.party("web", "bob")["message"], "Deployment/web: its pods have yet to stop");
    });
    stays(Duration::from_secs(2), || scaling.runs());
    w.bob.release(Hold::Terminating);
    scaling.ends_with(0);
    assert_eq!(w.bob.names("Pod"), [evicted]);
}

#[test]
fn scaling_to_zero_waits_until_the_pods_are_gone() {
    let w = World::shared("scale-zero");
    w.alice.apply(&instance("web", json!({})));
    waits_for_the_last_pod(&w);
}

#[test]
fn scaling_a_chart_to_zero_waits_until_its_pods_are_gone() {
    let by_expression = DEPLOYMENT
        .1
        .replace("matchLabels: {app: {{ .Release.Name }}}", "matchExpressions: [{key: app, operator: Exists}]");
    assert_ne!(by_expression, DEPLOYMENT.1);
    for template in [DEPLOYMENT.1, &by_expression] {
        let (w, shelf) = (World::shared("scale-chart"), Shelf::new());
        shelf.add("app", "1.0.0", &[(DEPLOYMENT.0, template)]);
        let server = shelf.serve(None);
        w.alice.apply(&charted("web", &server.url("app"), json!({})));
        let mark = w.bob.audit_mark();
        waits_for_the_last_pod(&w);
        w.bob.lists_only_to_watch(mark);
    }
}

#[test]
fn a_kubectl_scale_that_can_have_no_effect_shows_as_a_condition() {
    let w = World::shared("scale-kubectl");
    let ignored = || {
        w.alice.await_phase("web", "Available");
        w.alice.condition("InstanceDeployment", "web", "ReplicasIgnored")["message"].clone()
    };
    w.alice.apply(&instance("web", json!({"autoscaling": {"maxReplicas": 3}})));
    assert_eq!(ignored(), Value::Null);
    w.alice.kubectl(&["scale", "idep/web", "--replicas=2"]).checked().unwrap();
    mentions(ignored().as_str().unwrap(), &["spec.autoscaling"]);
    w.alice.edit("web", json!({"autoscaling": null, "parties": [{"cluster": "bob", "replicas": 1}]}));
    mentions(ignored().as_str().unwrap(), &["every party has a count of its own"]);
    w.alice.edit("web", on(&["bob"]));
    assert_eq!(ignored(), Value::Null);
}

#[test]
fn scaling_that_could_have_no_effect_says_why() {
    let w = World::shared("scale-why");
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    let divided = json!({"replicaMode": "Divided", "replicas": 1, "parties": [{"cluster": "x"}, {"cluster": "y"}]});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "listed"});
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"},
        "spec": {"maxReplicas": 3, "scaleTargetRef": target}});
    let cases = [
        ("listed", json!({"replicas": 1, "manifests": [autoscaler]}), "", "an autoscaler in spec.manifests"),
        ("auto", json!({"autoscaling": {"maxReplicas": 3}}), "", "spec.autoscaling sets the replicas"),
        ("plain", json!({"template": null, "manifests": [map]}), "", "only manifests"),
        ("pod", json!({"workloadKind": "Pod"}), "", "runs 0 or 1"),
        ("divided", divided, " --cluster x", "own replicas add up to 2"),
    ];
    for (name, spec, flags, why) in cases {
        w.alice.apply(&instance(name, spec));
        refused(w.alice.typed(&format!("scale {name} --replicas 2{flags}")), why);
        assert_eq!(w.alice.json("InstanceDeployment", name)["metadata"]["generation"], 1);
    }
    w.alice.await_phase("listed", "Available");
    assert_eq!(w.alice.condition("InstanceDeployment", "listed", "ReplicasIgnored")["status"], "True");
    w.running("held", json!({}));
    w.alice.edit("held", json!({"suspend": true}));
    mentions(
        &Session::start(w.alice.line("scale held --replicas 2 --wait")).ends_with(1),
        &["no effect yet", "spec.suspend"],
    );
    assert_eq!(available(&w.bob, "held"), 1);
}

#[test]
fn a_restart_replaces_the_pods_of_all_clusters_or_of_one() {
    let w = World::shared("restart");
    w.running("web", on(&["bob", "carol"]));
    let pods = || {
        [&w.bob, &w.carol].map(|member| {
            let staying =
                member.json_list("Pod").into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            staying.map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>()
        })
    };
    let first = pods();
    w.alice.says("restart web --cluster bob --wait");
    let second = pods();
    assert!(second[0].len() == 1 && second[0] != first[0] && second[1] == first[1], "{first:?} {second:?}");
    w.alice.says("restart web --wait");
    let third = pods();
    assert!(third.iter().zip(&second).all(|(now, then)| now.len() == 1 && now != then), "{second:?} {third:?}");
    assert_eq!(w.alice.json("InstanceDeployment", "web")["status"]["revision"], 1);
    refused(w.alice.typed("restart web --cluster nobody"), "its clusters are: bob, carol");
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    w.alice.apply(&instance("plain", json!({"template": null, "manifests": [map]})));
    refused(w.alice.typed("restart plain"), "would have no effect");
    refused(w.alice.typed("restart nope"), "there is no instance \"nope\"");
}
