//! What `wrap` makes of files. `tests/e2e/getting_started.rs` feeds it a real `kubectl get`.

use clap::{Args as _, FromArgMatches};

use super::*;

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop}, stringData: {k: hunter2}}";

/// The printed objects and the notes.
fn wrapped(namespace: Option<&str>, objects: &[&str]) -> anyhow::Result<(Value, String)> {
    let words = "wrap -f - --name app --cluster bob --adopt".split(' ');
    let args = Args::from_arg_matches(&Args::augment_args(clap::Command::new("wrap")).get_matches_from(words))?;
    let (documents, mut notes) = (documents::parse(objects.join("\n---\n").as_bytes(), "f")?, Vec::new());
    Ok((json!(wrap(&args, namespace, documents, &mut notes)?), notes.join("\n")))
}

#[test]
fn secrets_are_printed_apart_and_propagated() {
    let (printed, notes) =
        wrapped(None, &[MAP, SECRET, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"]).unwrap();
    assert_eq!(
        printed[0]["metadata"],
        json!({"name": "s", "namespace": "shop", "labels": {"fedsync.io/share": "true"}})
    );
    assert_eq!(printed[0]["stringData"]["k"], "hunter2");
    assert_eq!(printed[1]["metadata"], json!({"name": "app", "namespace": "shop"}));
    let spec = json!({
        "manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}],
        "propagate": [{"kind": "Secret", "name": "s"}],
        "parties": [{"cluster": "bob"}],
        "adopt": true,
        "configReload": "Live",
    });
    assert_eq!(printed[1]["spec"], spec);
    assert!(notes.contains("left out Namespace/shop"), "{notes}");
}

#[test]
fn the_namespace_flag_moves_the_objects_and_says_so() {
    let (printed, notes) = wrapped(Some("prod"), &[MAP, SECRET]).unwrap();
    assert_eq!([&printed[0]["metadata"]["namespace"], &printed[1]["metadata"]["namespace"]], ["prod", "prod"]);
    assert!(notes.contains("from namespace shop to prod"), "{notes}");
}

#[test]
fn an_address_stays_if_someone_chose_it() {
    let spec = |metadata: &str| {
        let spec = "{clusterIP: 10.0.0.9, ports: [{nodePort: 30001}, {nodePort: 30002}]}";
        let service = format!("{{apiVersion: v1, kind: Service, metadata: {{name: a, {metadata}}}, spec: {spec}}}");
        wrapped(None, &[&service]).unwrap().0[0]["spec"]["manifests"][0]["spec"].take()
    };
    assert_eq!(spec("creationTimestamp: null")["clusterIP"], "10.0.0.9");
    let written = json!({manifest::LAST_APPLIED: r#"{"spec": {"ports": [{"nodePort": 30002}]}}"#});
    assert_eq!(spec(&format!("uid: u, annotations: {written}")), json!({"ports": [{}, {"nodePort": 30002}]}));
}

#[test]
fn a_culprit_is_named_with_its_line() {
    let elsewhere = MAP.replace("name: a", "name: a, namespace: other");
    for (objects, words) in [
        (&[MAP, SECRET, MAP][..], "duplicate object ConfigMap/a: at f:1 and f:5"),
        (
            &[MAP, "{apiVersion: batch/v1, kind: Job, metadata: {generateName: a-}}"],
            "f:3: the Job has no metadata.name",
        ),
        (&[MAP, "replicaCount: 2"], "f:3: the object has no kind"),
        (&[SECRET, &elsewhere], "f:1 is in \"shop\" and f:3 in \"other\""),
        (&["{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}"], "kubectl kustomize"),
        (&[&SECRET.replace("Secret", "secret")], "f:1: secret/s has data, but is not a v1 Secret"),
        (&["# nothing"], "nothing to run"),
    ] {
        let message = format!("{:#}", wrapped(None, objects).unwrap_err());
        assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
    }
}
