//! Which changes replace pods.

use super::*;
use crate::api::labels;

fn stateful_set(name: &str, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}}}, spec: {{template: {{spec: {{{pod}}}}}}}}}"
    )
}

/// The workloads whose pod template differs between two cases.
fn rolled(before: &Case, after: &Case) -> Vec<String> {
    let template = |case: &Case, id: &str| case.object(id)["spec"]["template"].take();
    before.ids().into_iter().filter(|id| template(before, id) != template(after, id)).collect()
}

#[test]
fn a_changed_secret_rolls_those_that_read_it_unless_reloading_is_live() {
    let workloads = [
        stateful_set("env", "containers: [{envFrom: [{secretRef: {name: s}}]}]"),
        stateful_set("volume", "volumes: [{secret: {secretName: s}}]"),
        stateful_set("projected", "volumes: [{projected: {sources: [{secret: {name: s}}]}}]"),
        stateful_set("other", "volumes: [{configMap: {name: s}}]"),
    ];
    let case = |reload, config, data| {
        let fields = format!("configReload: {reload}, config: {{a: {config}}}, propagate: [{{kind: Secret, name: s}}]");
        Case::new(templated(&format!("{fields}, manifests: [{}]", workloads.join(","))))
            .sharing(&format!("{{kind: Secret, metadata: {{name: s}}, data: {{k: {data}}}}}"))
    };
    let before = case("Restart", "one", "YQ==");
    let readers = ["Deployment/scoring", "StatefulSet/env", "StatefulSet/volume", "StatefulSet/projected"];
    assert_eq!(rolled(&before, &case("Restart", "one", "Yg==")), readers);
    assert_eq!(rolled(&before, &case("Restart", "two", "YQ==")), ["Deployment/scoring"]);
    assert_eq!(before.object("StatefulSet/other"), yaml(&workloads[3]));
    assert_eq!(rolled(&case("Live", "one", "YQ=="), &case("Live", "two", "Yg==")), [""; 0]);
}

#[test]
fn a_restart_rolls_every_workload_of_the_clusters_that_it_names() {
    let case =
        |restarts| Case::new(templated(&format!("restarts: {{{restarts}}}, manifests: [{}]", stateful_set("db", ""))));
    let all = ["Deployment/scoring", "StatefulSet/db"];
    assert_eq!(rolled(&case(""), &case("all: t1")), all);
    assert_eq!(rolled(&case("all: t1"), &case("all: t1, clusters: {bob: t2}")), all);
    assert_eq!(rolled(&case("all: t1, clusters: {bob: t2}"), &case("all: t3, clusters: {bob: t2}")), all);
    assert_eq!(case("").mirror(), case("clusters: {carol: t2}").mirror());
}

#[test]
fn every_change_of_a_bare_pod_but_its_image_shows_in_a_variable() {
    let pod = |fields: &str| Case::new(templated(&format!("workloadKind: Pod, {fields}"))).object("Pod/scoring");
    let env = |fields: &str| pod(fields)["spec"]["containers"][0]["env"].take();
    let patch = |patch| format!("parties: [{{cluster: bob, templatePatch: {patch}}}]");
    assert_eq!(pod("")["metadata"]["labels"][labels::ROLE], "main");
    assert_eq!(env(""), env(&patch("{spec: {containers: [{name: app, image: 'app:2'}]}}")));
    assert_ne!(env(""), env(&patch("{metadata: {labels: {a: b}}}")));
    assert_ne!(env(""), env(&patch("{metadata: {annotations: {a: b}}}")));
    assert_ne!(env(""), env("restarts: {all: now}"));
    assert_ne!(env("config: {a: one}"), env("config: {a: two}"));
    assert_eq!(env("configReload: Live, config: {a: one}"), env("configReload: Live, config: {a: two}"));
}
