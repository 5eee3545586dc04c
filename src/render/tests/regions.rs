//! Instances whose manifests are instances.

use super::*;

/// An instance with `fields`, which sends the instance `inner` with `inner_fields`.
fn nesting(fields: &str, inner_fields: &str) -> String {
    let identity = "apiVersion: fedsync.io/v1alpha1, kind: InstanceDeployment, metadata: {name: inner}";
    format!("manifests: [{{{identity}, spec: {{{inner_fields}}}}}], {fields}")
}

fn inner_spec(fields: &str, inner_fields: &str) -> Value {
    Case::new(spec(&nesting(fields, inner_fields))).object("InstanceDeployment/inner")["spec"].take()
}

#[test]
fn a_null_that_removes_something_reaches_the_region() {
    let edits =
        "chart: {values: {probe: null}}, parties: [{templatePatch: {spec: null}, patches: [{patch: [{value: null}]}]}]";
    assert_eq!(inner_spec("", &format!("replicas: null, {edits}")), yaml(&format!("{{{edits}}}")));
}

#[test]
fn a_restart_reaches_the_region_beside_its_own() {
    assert_eq!(inner_spec("restarts: {all: t1}", "")["restarts"], json!({"all": "t1"}));
    assert_eq!(inner_spec("restarts: {clusters: {bob: t2}}", "restarts: {all: t0}")["restarts"]["all"], "t0,t2");
    assert_eq!(inner_spec("restarts: {clusters: {carol: t2}}", ""), json!({}));
}

#[test]
fn a_secrets_data_is_refused_at_any_level() {
    let secret = "manifests: [{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: b}}]";
    let patch =
        "parties: [{cluster: a, patches: [{target: {kind: Secret}, patch: [{op: add, path: /data/a, value: Yg==}]}]}]";
    for inner in [secret, patch, &nesting("", secret), &format!("parties: nonsense, {secret}")] {
        let case = Case::new(spec(&nesting("", inner)));
        assert!(holds_secret_data(&case.spec), "{inner}");
        case.refuses(Reason::Invalid, "InstanceDeployment/inner: a Secret's data may not be written inline");
    }
}

#[test]
fn a_copy_can_be_propagated_again_only_if_its_original_says_so() {
    for (labels, share) in [("{}", Value::Null), ("{fedsync.io/pass-on: 'true'}", json!("true"))] {
        let case = Case::new(spec(&nesting("propagate: [{kind: Secret, name: db}]", "")))
            .sharing(&format!("{{kind: Secret, metadata: {{name: db, labels: {labels}}}}}"));
        assert_eq!(case.object("Secret/db")["metadata"]["labels"]["fedsync.io/share"], share);
    }
}
