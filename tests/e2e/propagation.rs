//! ConfigMaps and Secrets follow an instance, and a Secret's data is only ever in Secrets.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::world::*;

fn secret(password: &str, shared: bool) -> String {
    let labels = json!({"fedsync.io/share": shared.to_string()});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "labels": labels}, "stringData": {"password": password}}).to_string()
}

fn propagating(kind: &str, name: &str) -> Value {
    json!({"propagate": [{"kind": kind, "name": name}]})
}

#[test]
fn a_secret_follows_its_instance_and_its_data_is_nowhere_else() {
    let w = World::shared("secret");
    let link = w.faulty_link(&w.bob);
    let passwords = [format!("first-{}", fastrand::u64(..)), format!("second-{}", fastrand::u64(..))];
    let has = |password: &str| w.bob.json("Secret", "db")["data"]["password"] == STANDARD.encode(password);
    // kubectl keeps a copy of the data in an annotation, which must not travel either.
    let apply = |password, shared| {
        assert!(w.alice.kubectl_with(&["apply", "-f", "-"], &secret(password, shared)).status.success())
    };
    apply(&passwords[0], false);
    let mut spec = propagating("Secret", "db");
    spec["parties"] = on(&[&link.member])["parties"].take();
    w.alice.apply(&instance("web", spec));
    let row = w.alice.await_party("web", &link.member, "Failed");
    assert!(row["message"].as_str().unwrap().contains(r#"Secret "db" with the label fedsync.io/share=true"#), "{row}");

    apply(&passwords[0], true);
    w.alice.await_phase("web", "Available");
    assert!(has(&passwords[0]));
    let template = w.bob.json("Deployment", "web")["spec"]["template"].clone();
    apply(&passwords[1], true);
    eventually("the change rolls the pods", || {
        has(&passwords[1]) && w.bob.json("Deployment", "web")["spec"]["template"] != template
    });
    eventually("the old companions go", || {
        link.outbox.names("Secret").len() == 1 && link.inbox.names("Secret").len() == 2
    });

    w.alice.delete("Secret", "db");
    assert_eq!(w.alice.await_party("web", &link.member, "Failed")["reason"], "RenderFailed");
    link.fault(Fault::Cut);
    w.bob.delete("Secret", "db");
    eventually("it is put back from the inbox", || has(&passwords[1]));
    link.fault(Fault::Pass);

    for site in [&w.alice, &w.bob] {
        let stored =
            site.kubectl(&["get", "fedsync,events,controllerrevisions,deployments,configmaps", "-A", "-o", "json"]);
        assert!(stored.stdout.contains(&w.mirror("web")));
        let everything = stored.stdout + &site.log();
        assert!(
            !passwords
                .iter()
                .any(|password| everything.contains(password) || everything.contains(&STANDARD.encode(password)))
        );
    }
    w.alice.delete("InstanceDeployment", "web");
    eventually("no copy is left", || {
        w.bob.names("Secret").is_empty()
            && link.outbox.names("Secret").is_empty()
            && link.inbox.names("Secret") == ["credential"]
    });
}

#[test]
fn an_object_that_two_instances_share_stays_until_the_last_lets_go() {
    let w = World::shared("sharing");
    let settings = |text: &str| {
        w.alice.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings, labels: {{fedsync.io/share: 'true'}}}}, data: {{text: {text}}}}}"));
    };
    settings("one");
    for name in ["a", "b"] {
        let mut spec = propagating("ConfigMap", "settings");
        spec["configReload"] = json!("Live");
        w.running(name, spec);
    }
    let (uid, pods) = (w.bob.uid("ConfigMap", "settings"), w.bob.uids());

    // One holds back the change, and the two do not fight over it.
    w.alice.edit("b", json!({"suspend": true}));
    w.alice.await_phase("b", "Available");
    settings("two");
    eventually("it changes", || w.bob.json("ConfigMap", "settings")["data"]["text"] == "two");
    let version = w.bob.json("ConfigMap", "settings")["metadata"]["resourceVersion"].clone();
    stays(std::time::Duration::from_secs(2), || {
        w.bob.json("ConfigMap", "settings")["metadata"]["resourceVersion"] == version
    });
    w.alice.edit("b", json!({"suspend": false}));
    w.alice.await_phase("b", "Available");
    assert_eq!(w.bob.uids(), pods);

    w.alice.delete("InstanceDeployment", "a");
    eventually("the other takes it over", || {
        !w.alice.exists("InstanceDeployment", "a")
            && w.bob.json("ConfigMap", "settings")["metadata"]["labels"]["fedsync.io/instance"] == "b"
    });
    assert_eq!(w.bob.uid("ConfigMap", "settings"), uid);
    w.alice.edit("b", json!({"propagate": null}));
    eventually("it goes with the last", || !w.bob.exists("ConfigMap", "settings"));
}
