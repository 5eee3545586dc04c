//! What goes around a template: services, storage, config, single pods, and the other parties' status.

use serde_json::{Value, json};

use crate::world::*;

#[test]
fn endpoints_are_what_the_member_assigned_and_stay_through_changes() {
    let w = World::shared("endpoints");
    let service = |name: &str, spec: Value| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "front"},
        "spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}});
    w.running(
        "web",
        json!({
            "service": {"type": "LoadBalancer", "externalIPs": ["192.0.2.7"], "ports": [{"port": 80}]},
            "manifests": [service("peers", json!({"clusterIP": "None", "ports": [{"port": 7000}]})), ingress],
        }),
    );
    let assigned = w.bob.json("Service", "web")["spec"].clone();
    assert_eq!(assigned["selector"]["fedsync.io/instance"], "web");
    let endpoint = |kind, name, address: &Value, port: &Value| json!({"kind": kind, "name": name, "address": address, "port": port});
    let (local, http) = (json!("127.0.0.1"), json!(80));
    let expected = json!([
        endpoint("LoadBalancer", "web", &local, &http),
        endpoint("ExternalIP", "web", &json!("192.0.2.7"), &http),
        {"kind": "NodePort", "name": "web", "port": assigned["ports"][0]["nodePort"]},
        endpoint("ClusterIP", "web", &assigned["clusterIP"], &http),
        endpoint("Headless", "peers", &json!(format!("peers.{}.svc", w.ns)), &json!(7000)),
        endpoint("Ingress", "front", &local, &http),
    ]);
    eventually("all are listed", || assert_eq!(w.alice.party("web", "bob")["endpoints"], expected));

    w.alice.edit("web", json!({"service": {"type": "NodePort", "externalIPs": null}}));
    w.alice.await_phase("web", "Available");
    let now = w.bob.json("Service", "web")["spec"].clone();
    assert_eq!((&now["clusterIP"], &now["ports"]), (&assigned["clusterIP"], &assigned["ports"]));
    w.alice.edit("web", json!({"service": null}));
    eventually("it goes with its field", || w.bob.names("Service") == ["peers"]);
}

#[test]
fn the_active_pod_is_ready_and_not_terminating() {
    let w = World::shared("active");
    w.running("web", json!({}));
    let active = || w.alice.party("web", "bob")["activePod"].clone();
    let first = w.bob.names("Pod").remove(0);
    eventually("it is named", || active() == json!({"name": first, "ip": "127.0.0.1"}));
    w.bob.hold(Hold::Starting);
    w.bob.hold_pod(&first, Hold::Terminating);
    w.bob.delete("Pod", &first);
    eventually("there is none", || active().is_null());
    w.bob.release(Hold::Starting);
    eventually("the new one is named", || active()["name"].as_str().is_some_and(|name| name != first));
    w.bob.release_pod(&first, Hold::Terminating);
}

#[test]
fn a_claim_grows_is_never_replaced_and_goes_only_under_its_policy() {
    let w = World::shared("claims");
    let claims = |size, class| json!({"replaceImmutable": true, "volumeClaims": [{"name": "data", "mountPath": "/data", "size": size, "storageClassName": class}]});
    w.running("db", claims("1Gi", "standard"));
    let uid = w.bob.uid("PersistentVolumeClaim", "db-data");
    w.alice.edit("db", claims("2Gi", "standard"));
    w.alice.await_phase("db", "Available");
    assert_eq!(w.bob.json("PersistentVolumeClaim", "db-data")["spec"]["resources"]["requests"]["storage"], "2Gi");
    for change in [claims("500Mi", "standard"), claims("2Gi", "fast")] {
        w.alice.edit("db", change);
        assert_eq!(w.alice.await_party("db", "bob", "Failed")["reason"], "ImmutableField");
    }

    w.alice.delete("InstanceDeployment", "db");
    eventually("the instance is gone", || !w.alice.exists("InstanceDeployment", "db"));
    w.running("db", claims("2Gi", "standard"));
    assert_eq!(w.bob.uid("PersistentVolumeClaim", "db-data"), uid);

    w.alice.edit("db", json!({"volumeClaimPolicy": "Delete"}));
    w.alice.delete("InstanceDeployment", "db");
    eventually("the claim goes too", || w.bob.names("PersistentVolumeClaim").is_empty());
}

#[test]
fn config_is_per_party_and_rolls_the_pods_unless_it_is_live() {
    let w = World::shared("config");
    let parties = json!([{"cluster": "bob", "config": {"site": "bob"}}, {"cluster": "carol"}]);
    w.running("web", json!({"config": {"model": "v1", "site": "any"}, "parties": parties}));
    assert_eq!(w.bob.json("ConfigMap", "web-config")["data"], json!({"model": "v1", "site": "bob"}));
    assert_eq!(w.carol.json("ConfigMap", "web-config")["data"]["site"], "any");
    let template = || w.bob.json("Deployment", "web")["spec"]["template"].clone();
    for (change, rolls) in [
        (json!({"config": {"model": "v2"}}), true),
        (json!({"configReload": "Live"}), true),
        (json!({"config": {"model": "v3"}}), false),
    ] {
        let before = template();
        w.alice.edit("web", change);
        w.alice.await_phase("web", "Available");
        assert_eq!(template() != before, rolls);
    }
    assert_eq!(w.bob.json("ConfigMap", "web-config")["data"]["model"], "v3");
}

#[test]
fn a_pod_changes_its_image_in_place_and_is_replaced_for_anything_else() {
    let w = World::shared("pod");
    w.running("desk", json!({"workloadKind": "Pod"}));
    let uid = w.bob.uid("Pod", "desk");
    w.bob.hold(Hold::Starting);
    w.alice.edit("desk", image("app:2"));
    w.alice.await_party("desk", "bob", "Progressing");
    w.bob.release(Hold::Starting);
    w.alice.await_phase("desk", "Available");
    assert_eq!(w.bob.json("Pod", "desk")["status"]["containerStatuses"][0]["image"], "app:2");

    let container = |policy| json!({"template": {"spec": {"containers": [{"name": "app", "image": "app:2", "imagePullPolicy": policy}]}}});
    w.alice.edit("desk", container("Sometimes"));
    assert_eq!(w.alice.await_party("desk", "bob", "Failed")["reason"], "Invalid");
    assert_eq!(w.bob.uid("Pod", "desk"), uid);
    w.alice.edit("desk", container("Always"));
    w.alice.await_phase("desk", "Available");
    assert_ne!(w.bob.uid("Pod", "desk"), uid);
}

#[test]
fn shared_status_reaches_the_inbox_and_the_live_file_and_restarts_nothing() {
    let w = World::shared("peers");
    w.running("fl", json!({"shareStatus": true, "service": {"ports": [{"port": 80}]}, "parties": [{"cluster": "bob"}, {"cluster": "carol"}]}));
    let before = w.bob.uids();
    let carol_is = |phase: &str| {
        let file = w.bob.json("ConfigMap", "fl-parties")["data"]["parties.json"].clone();
        let parties = serde_json::from_str::<Value>(file.as_str().unwrap()).unwrap()["parties"].clone();
        assert_eq!((&parties[1]["cluster"], &parties[1]["phase"]), (&json!("carol"), &json!(phase)));
        assert_eq!(parties[1]["endpoints"][0]["address"], w.carol.json("Service", "fl")["spec"]["clusterIP"]);
        assert_eq!(
            w.bob.within("fedsync-from-alice").json("InstanceMirror", &w.mirror("fl"))["spec"]["peers"],
            parties
        );
    };
    eventually("bob sees carol", || carol_is("Available"));
    w.carol.hold(Hold::Unready);
    eventually("bob sees her fail", || carol_is("Unavailable"));
    assert_eq!(w.bob.uids(), before);

    w.alice.edit("fl", json!({"shareStatus": false}));
    eventually("it is withdrawn", || !w.bob.exists("ConfigMap", "fl-parties"));
    assert!(w.alice.within("fedsync-to-bob").json("InstanceMirror", &w.mirror("fl"))["spec"]["peers"].is_null());
}
