//! What is edited on a member is repaired, what is left to others is not, and an apply takes what kubectl takes.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::world::*;

fn only(manifests: Value) -> Value {
    json!({"template": null, "manifests": manifests})
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn pods_with(container: Value) -> Value {
    json!({"replicas": 0, "template": {"spec": {"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]}}})
}

fn container(site: &Site) -> Value {
    site.json("Deployment", "web")["spec"]["template"]["spec"]["containers"][0].take()
}

fn json_patch(site: &Site, object: &str, operations: Value) {
    site.kubectl(&["patch", object, "--type=json", "-p", &operations.to_string()]).checked().unwrap();
}

fn replace(path: &str, value: Value) -> Value {
    json!({"op": "replace", "path": path, "value": value})
}

fn share_secret(w: &World, password: &str) {
    let metadata = json!({"name": "db", "labels": {"fedsync.io/share": "true"}});
    let data = json!({"password": STANDARD.encode(password)});
    w.alice.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}).to_string());
}

fn holder(name: &str) -> Value {
    json!({"template": null, "manifests": [config_map(name, json!({"a": "b"}))], "propagate": [{"kind": "Secret", "name": "db"}]})
}

fn await_password(site: &Site, password: &str) {
    eventually(password, || assert_eq!(site.json("Secret", "db")["data"]["password"], STANDARD.encode(password)));
}

fn writes_nothing(w: &World, names: impl Fn(&AuditedRequest) -> bool, edit: impl FnOnce()) {
    let mark = w.bob.audit_mark();
    edit();
    stays(Duration::from_secs(2), || {
        let writes: Vec<_> =
            w.bob.requests_since(mark).into_iter().filter(|request| request.is_write() && names(request)).collect();
        assert!(writes.is_empty(), "{writes:?}");
    });
}

/// Merges `edit` into a ConfigMap again and again, until `party` says that the member has slowed its repairs.
fn fight_over(site: &Site, config_map: &str, edit: Value, party: impl Fn() -> Value) {
    eventually("the party tells of the fight", || {
        site.patch("ConfigMap", config_map, edit.clone());
        mentions(party()["message"].as_str().unwrap_or_default(), &["keeps changing its objects back"]);
    });
}

#[test]
fn a_fight_over_a_field_shows_in_the_row_and_ends_with_a_repair() {
    let w = World::shared("fight");
    w.running("app", only(json!([config_map("c", json!({"key": "ours"}))])));
    fight_over(&w.bob, "c", json!({"data": {"key": "theirs"}}), || w.alice.party("app", "bob"));
    eventually("the field is back", || w.bob.json("ConfigMap", "c")["data"]["key"] == "ours");
    w.alice.await_party("app", "bob", "Available");
}

#[test]
fn a_secrets_data_is_repaired_however_it_was_changed() {
    let w = World::shared("secret-drift");
    share_secret(&w, "right");
    w.running("web", holder("web"));
    w.bob.patch("Secret", "db", json!({"data": {"password": STANDARD.encode("wrong")}}));
    await_password(&w.bob, "right");
    w.bob.patch("Secret", "db", json!({"data": null}));
    await_password(&w.bob, "right");
    // This leaves `data` with its owner.
    w.bob.apply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: wrong, theirs: kept}}");
    await_password(&w.bob, "right");
    assert_eq!(w.bob.json("Secret", "db")["data"]["theirs"], STANDARD.encode("kept"));
}

#[test]
fn an_edited_key_of_a_list_is_repaired_and_an_added_item_stays() {
    let w = World::shared("list-keys");
    let mut spec = pods_with(json!({
        "name": "app", "image": "app:1", "ports": [{"containerPort": 80}],
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}],
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        "livenessProbe": {"httpGet": {"port": 80}},
    }));
    spec["service"] = json!({"ports": [{"name": "http", "port": 80}]});
    w.running("web", spec);
    let (pod, ports) = (
        w.bob.json("Deployment", "web")["spec"]["template"].take(),
        w.bob.json("Service", "web")["spec"]["ports"].take(),
    );

    let theirs = json!({"name": "metrics", "port": 9090, "protocol": "TCP", "targetPort": 9090});
    let added = json!({"op": "add", "path": "/spec/ports/-", "value": theirs});
    json_patch(&w.bob, "service/web", json!([replace("/spec/ports/0/port", json!(81)), added]));
    eventually("port 80 is back", || {
        // The server decides where another manager's item stands among ours.
        let mut now = w.bob.json("Service", "web")["spec"]["ports"].take();
        now.as_array_mut().unwrap().sort_by_key(|port| port["port"].as_u64());
        assert_eq!(now, json!([ports[0], theirs]));
    });

    let at = |path: &str| format!("/spec/template/spec/containers/0/{path}");
    let last = container(&w.bob)["env"].as_array().unwrap().len() - 1;
    let from_a_field = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let edits = [
        json!([
            replace(&at(&format!("env/{last}/name")), json!("C")),
            replace(&at("ports/0/protocol"), json!("UDP")),
            replace(&at("volumeMounts/0/mountPath"), json!("/var/tmp")),
        ]),
        json!([replace(&at("name"), json!("renamed"))]),
        // Each of these sets a field that cannot stand beside the manifest's.
        json!([
            replace(&at(&format!("env/{}", last - 1)), from_a_field),
            replace(&at("livenessProbe"), json!({"exec": {"command": ["true"]}})),
            replace("/spec/template/spec/volumes/0", json!({"name": "tmp", "configMap": {"name": "other"}})),
        ]),
    ];
    for edit in edits {
        json_patch(&w.bob, "deployment/web", edit.clone());
        eventually(&format!("{edit} is undone"), || {
            assert_eq!(w.bob.json("Deployment", "web")["spec"]["template"], pod)
        });
    }
    w.alice.await_phase("web", "Available");
}

#[test]
fn adoption_takes_the_fields_over_from_the_tool_that_applied_them() {
    let w = World::shared("adopt-fields");
    let link = w.link(&w.bob);
    link.set_policy(json!({"namespaces": [w.ns], "adopt": true}));
    w.bob.create_namespace();
    let both = json!({"kept": "1", "dropped": "2"});
    let tools: [&[&str]; 3] = [&["apply"], &["apply", "--server-side"], &["create"]];
    for (index, tool) in tools.iter().enumerate() {
        let manifest = config_map(&format!("c{index}"), both.clone()).to_string();
        w.bob.kubectl_with(&[tool, &["-f", "-"][..]].concat(), &manifest).checked().unwrap();
    }
    // More than one reconcile has rounds for, and by a tool that fedsync has never heard of.
    let names: Vec<_> = (0..30).map(|index| format!("c{index}")).collect();
    for name in &names[tools.len()..] {
        w.bob.apply(&config_map(name, both.clone()).to_string());
    }
    w.bob.patch("ConfigMap", "c0", json!({"data": {"theirs": "3"}}));
    let all = |data: &Value| only(names.iter().map(|name| config_map(name, data.clone())).collect());

    let mut spec = all(&both);
    (spec["parties"], spec["adopt"]) = (on(&[&link.member])["parties"].take(), json!(true));
    w.running("app", spec);
    w.alice.edit("app", all(&json!({"kept": "1"})));
    w.alice.await_phase("app", "Available");
    assert_eq!(w.bob.json("ConfigMap", "c0")["data"], json!({"kept": "1", "theirs": "3"}));
    for name in &names[1..] {
        assert_eq!(w.bob.json("ConfigMap", name)["data"], json!({"kept": "1"}), "{name}");
    }
}

#[test]
fn an_object_with_a_held_versions_content_gets_its_label_back_and_keeps_that_content() {
    let w = World::shared("relabel");
    let link = w.link(&w.bob);
    let version = |value: &str| only(json!([config_map("c", json!({"key": value}))]));
    let mut spec = version("old");
    spec["parties"] = on(&[&link.member])["parties"].take();
    w.running("app", spec);
    w.bob.patch("InitiatorCluster", &link.alias, json!({"spec": {"suspend": true}}));
    link.await_settings();
    w.alice.edit("app", version("new"));
    eventually("the edit is held", || w.alice.party("app", &link.member)["reason"] == "Suspended");

    // The object is as a crash between its apply and the record leaves it, and then loses the label.
    let metadata = json!({"labels": {"fedsync.io/initiator": null}, "annotations": {"fedsync.io/applied": "newer"}});
    w.bob.patch("ConfigMap", "c", json!({"metadata": metadata, "data": {"key": "new"}}));
    let stored = || w.bob.json("ConfigMap", "c");
    eventually("the label is back", || stored()["metadata"]["labels"]["fedsync.io/initiator"] == link.alias);
    let party = || w.alice.party("app", &link.member);
    fight_over(&w.bob, "c", json!({"metadata": {"labels": {"fedsync.io/initiator": null}}}), party);
    // The newer content keeps the accepted version from being whole, and the wait does not hide that.
    assert_eq!((&party()["reason"], &party()["runningPhase"]), (&json!("Suspended"), &json!("Progressing")));
    assert_eq!(stored()["data"]["key"], "new");

    w.bob.patch("InitiatorCluster", &link.alias, json!({"spec": {"suspend": false}}));
    w.alice.await_phase("app", "Available");
    assert_ne!(stored()["metadata"]["annotations"]["fedsync.io/applied"], "newer");
}

#[test]
fn the_newest_content_of_a_shared_secret_wins() {
    let w = World::shared("newest");
    share_secret(&w, "old");
    // Mirrors are queued in the order of their names, so the one that is held back hears of a deletion first.
    for name in ["a-held", "b-current"] {
        w.running(name, holder(name));
    }
    w.alice.edit("a-held", json!({"suspend": true}));
    w.alice.await_phase("a-held", "Available");
    share_secret(&w, "new");
    await_password(&w.bob, "new");
    eventually("the member has recorded it", || {
        let [offer, record] = [w.alice.within("fedsync-to-bob"), w.bob.within("fedsync-from-alice")]
            .map(|site| site.json("InstanceMirror", &w.mirror("b-current"))["spec"]["digest"].take());
        assert_eq!(offer, record);
    });

    let never_old = || assert_ne!(w.bob.json("Secret", "db")["data"]["password"], STANDARD.encode("old"));
    let mark = w.bob.audit_mark();
    for _ in 0..3 {
        w.bob.delete("Secret", "db");
        await_password(&w.bob, "new");
    }
    eventually("each was one write", || {
        assert_eq!(w.bob.writes_since(mark).len(), 3, "{:?}", w.bob.writes_since(mark))
    });
    w.alice.delete("InstanceDeployment", "b-current");
    eventually("the other holds it alone", || !w.alice.exists("InstanceDeployment", "b-current"));
    w.bob.patch("Secret", "db", json!({"metadata": {"annotations": {"wakes": "its holder"}}}));
    stays(Duration::from_secs(1), never_old);
}

#[test]
fn a_secret_that_many_instances_share_is_written_once_for_each_content() {
    let w = World::shared("shared-cost");
    share_secret(&w, "first");
    let names: Vec<_> = (0..12).map(|index| format!("app{index}")).collect();
    let mark = w.bob.audit_mark();
    let outcomes = || -> Vec<u16> {
        w.bob
            .writes_since(mark)
            .iter()
            .filter(|write| write.resource == "secrets" && write.code != 403)
            .map(|write| write.code)
            .collect()
    };
    for name in &names {
        w.alice.apply(&instance(name, holder(name)));
    }
    for name in &names {
        w.alice.await_phase(name, "Available");
    }
    share_secret(&w, "second");
    await_password(&w.bob, "second");
    eventually("every instance has the second", || {
        for name in &names {
            let mirror = w.alice.within("fedsync-to-bob").json("InstanceMirror", &w.mirror(name));
            assert_eq!((&mirror["status"]["serial"], &mirror["status"]["phase"]), (&json!(2), &json!("Available")));
        }
    });
    assert_eq!(outcomes(), [201, 200]);
    let conflicts =
        w.bob.requests_since(mark).into_iter().filter(|request| request.namespace == w.ns && request.code == 409);
    assert_eq!(conflicts.filter(|request| request.resource == "secrets").count(), 0);
}

#[test]
fn placeholders_and_what_platforms_change_are_left_alone_on_repair_and_on_the_next_revision() {
    let w = World::shared("left-alone");
    let link = w.link(&w.bob);
    link.set_policy(json!({"clusterResources": {"clusterRole": "cluster-admin", "namespaces": ["*"]}}));
    let ours = json!({"key": "ours", "operator": "Exists"});
    let spec = |version: &str| {
        let metadata = json!({"name": w.ns, "labels": {"version": version}});
        let webhook = |name: &str| {
            json!({
                "name": name, "sideEffects": "None", "admissionReviewVersions": ["v1"], "failurePolicy": "Ignore",
                "timeoutSeconds": 5, "namespaceSelector": {"matchExpressions": [ours]},
                "clientConfig": {"caBundle": "", "service": {"name": "s", "namespace": w.ns}},
            })
        };
        let webhooks = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": metadata,
            "webhooks": [webhook("rev.validation.istio.io"), webhook("other.example.com")],
        });
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": [],
            "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"kubernetes.io/bootstrapping": "rbac-defaults", "rbac.authorization.k8s.io/aggregate-to-view": "true"}}]},
        });
        let claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata,
            "spec": {"volumeName": "", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        });
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": [{"name": "ours"}]});
        let settings = config_map("settings", json!({"token": "", "seed": version, "version": version}));
        let mut spec = only(json!([webhooks, role, claim, account, settings]));
        spec["parties"] = on(&[&link.member])["parties"].take();
        spec["ignore"] = json!([
            {"target": {"kind": "ValidatingWebhookConfiguration"}, "paths": ["/webhooks/*/timeoutSeconds"]},
            {"target": {"kind": "ConfigMap", "name": "settings"}, "paths": ["/data/seed"]},
        ]);
        spec
    };
    w.running("app", spec("1"));
    assert_eq!(w.alice.party("app", &link.member)["reason"], Value::Null);

    let configuration = format!("validatingwebhookconfiguration/{}", w.ns);
    let by_aks = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    writes_nothing(
        &w,
        |request| request.namespace == w.ns || request.name == w.ns,
        || {
            let edits = json!([
                replace("/webhooks/0/failurePolicy", json!("Fail")),
                replace("/webhooks/1/timeoutSeconds", json!(9)),
                replace("/webhooks/1/namespaceSelector/matchExpressions", json!([ours, by_aks])),
                {"op": "add", "path": "/webhooks/1/clientConfig/caBundle", "value": "Q0E="},
            ]);
            json_patch(&w.bob, &configuration, edits);
            w.bob.patch("ConfigMap", "settings", json!({"data": {"token": "filled"}}));
            w.bob.patch(
                "ServiceAccount",
                &w.ns,
                json!({"imagePullSecrets": [{"name": "ours"}, {"name": "a-dockercfg-x7k2p"}]}),
            );
        },
    );
    let left_alone = || {
        let fields = [
            ("ValidatingWebhookConfiguration", "webhooks"),
            ("ServiceAccount", "imagePullSecrets"),
            ("PersistentVolumeClaim", "spec"),
        ];
        fields.map(|(kind, field)| w.bob.json(kind, &w.ns)[field].take())
    };
    let before = left_alone();

    json_patch(&w.bob, &configuration, json!([replace("/webhooks/1/failurePolicy", json!("Fail"))]));
    eventually("only that is repaired", || assert_eq!(left_alone(), before));
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    w.bob.patch("ClusterRole", &w.ns, json!({"rules": rules}));
    w.alice.edit("app", spec("2"));
    w.alice.await_phase("app", "Available");
    assert_eq!(left_alone(), before);
    assert_eq!(w.bob.json("ConfigMap", "settings")["data"], json!({"token": "filled", "seed": "1", "version": "2"}));
    assert!(w.bob.json("ClusterRole", &w.ns)["rules"].as_array().is_some_and(|rules| !rules.is_empty()));

    w.alice.edit("app", json!({"ignore": null}));
    w.alice.await_phase("app", "Available");
    assert_eq!(w.bob.json("ConfigMap", "settings")["data"]["seed"], "2");
    assert_eq!(left_alone()[0][1]["timeoutSeconds"], 5);
}

#[test]
fn a_variable_that_is_named_twice_runs_as_under_kubectl_create() {
    let w = World::shared("duplicates");
    let env = |values: &[&str]| values.iter().map(|value| json!({"name": "MODE", "value": value})).collect::<Value>();
    let spec = |values: &[&str], more: Value| {
        let mut app = json!({"name": "app", "image": "app:1", "env": env(values)});
        json_patch::merge(&mut app, &more);
        pods_with(app)
    };
    let modes = || {
        container(&w.bob)["env"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|variable| variable["name"] == "MODE")
            .cloned()
            .collect::<Value>()
    };
    let ports =
        json!({"args": ["a"], "ports": [{"name": "a", "containerPort": 80}, {"name": "b", "containerPort": 80}]});
    w.running("web", spec(&["a", "$(MODE)b"], ports));
    assert_eq!((modes(), &container(&w.bob)["ports"][1]["name"]), (env(&["a", "$(MODE)b"]), &json!("b")));

    let last = container(&w.bob)["env"].as_array().unwrap().len() - 1;
    json_patch(
        &w.bob,
        "deployment/web",
        json!([replace(&format!("/spec/template/spec/containers/0/env/{last}/value"), json!("x"))]),
    );
    eventually("an edit is repaired", || assert_eq!(modes(), env(&["a", "$(MODE)b"])));
    w.alice.await_phase("web", "Available");
    writes_nothing(
        &w,
        |request| request.namespace == w.ns,
        || {
            w.bob.patch("Deployment", "web", json!({"metadata": {"annotations": {"theirs": "1"}}}));
        },
    );

    for values in [&["c", "d", "e"][..], &["f"], &["g", "h"]] {
        w.alice.edit("web", spec(values, json!({})));
        w.alice.await_phase("web", "Available");
        assert_eq!(modes(), env(values));
        assert!(container(&w.bob)["args"].is_null() && container(&w.bob)["ports"].is_null());
    }
}
