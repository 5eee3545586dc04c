use serde_json::{Value, json};

use super::*;
use crate::{
    member::samples::{self, object, source, spec},
    runtime::store::Cached,
};

fn with<T>(policy: Value, ask: impl FnOnce(Rules) -> T) -> T {
    ask(Rules { initiator: "hq", policy: &serde_json::from_value(policy).unwrap() })
}

#[test]
fn a_namespace_is_used_only_if_it_is_allowed_and_new_ours_or_offered() {
    let (denied, conflict) = (Some(Reason::PolicyDenied), Some(Reason::Conflict));
    let made_for = |name: &str| json!({"labels": {labels::INITIATOR: name}});
    let cases = [
        (json!({}), "risk", Value::Null, denied),
        (json!({"namespaces": ["team-*"]}), "risk", Value::Null, denied),
        (json!({"namespaces": ["r*"]}), "risk", Value::Null, None),
        (json!({"namespaces": ["*"]}), "risk", made_for("hq"), None),
        (json!({"namespaces": ["other"]}), "risk", made_for("hq"), denied),
        (json!({"namespaces": ["*"]}), "risk", json!({}), denied),
        (json!({"namespaces": ["risk"]}), "risk", json!({}), None),
        (json!({"namespaces": ["*"], "adopt": true}), "risk", json!({}), None),
        (json!({"adopt": true}), "risk", json!({}), denied),
        (json!({"namespaces": ["*"]}), "risk", made_for("carol"), conflict),
        (json!({"namespaces": ["risk"]}), "risk", made_for("carol"), None),
        (json!({"namespaces": ["*"]}), "risk", json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}), None),
        (json!({"namespaces": ["kube-system"], "adopt": true}), "kube-system", json!({}), denied),
        (json!({"namespaces": ["*"]}), "fedsync-from-hq", made_for("hq"), denied),
        (json!({"namespaces": ["system"], "namespacePrefix": "kube-"}), "system", json!({}), denied),
        (json!({"namespaces": ["kube-system"], "namespacePrefix": "hq-"}), "kube-system", Value::Null, None),
    ];
    for (policy, namespace, existing, expected) in cases {
        let meta = existing.is_object().then(|| Meta::read(&json!({"metadata": existing}).to_string()));
        let verdict = with(policy.clone(), |rules| {
            let target = rules.identity(&Source { namespace: namespace.into(), ..source() }, None).namespace;
            rules.namespace(namespace, &target, meta.as_ref())
        });
        assert_eq!(verdict.err().and_then(|problem| problem.reason), expected, "{policy} {namespace} {existing}");
    }
}

#[test]
fn the_recorded_namespace_outlasts_a_prefix_and_a_long_one_is_cut() {
    with(json!({"namespacePrefix": "hq-"}), |rules| {
        assert_eq!(rules.identity(&source(), None).namespace, "hq-risk");
        assert_eq!(rules.identity(&source(), Some("old-risk")).namespace, "old-risk");
        let long = rules.identity(&Source { namespace: "n".repeat(63), ..source() }, None).namespace;
        assert!(long.starts_with("hq-") && names::is_dns_label(&long, 63), "{long}");
    });
}

#[test]
fn every_image_in_a_pod_template_is_judged_wherever_it_is() {
    let (good, bad) = (json!([{"image": "ours.example/app:1"}]), json!([{"image": "theirs.example/app:1"}]));
    let cases = [
        (json!({"containers": good}), true),
        (json!({"containers": bad}), false),
        (json!({"containers": good, "initContainers": bad}), false),
        (json!({"ephemeralContainers": bad}), false),
        (json!({"volumes": [{"image": {"reference": "theirs.example/data"}}]}), false),
        (json!({"groups": [{"jobTemplate": {"spec": {"containers": bad}}}]}), false),
    ];
    for (pod, allowed) in cases {
        let objects =
            desired::objects(&spec([object("Widget/w", json!({"spec": pod}))]), &samples::identity()).unwrap();
        let passes = |policy| with(policy, |rules| rules.images(&objects).is_ok());
        assert_eq!(passes(json!({"images": ["ours.example/*"]})), allowed, "{pod}");
        assert!(passes(json!({})) && !passes(json!({"images": []})), "{pod}");
    }
}

#[test]
fn only_listed_namespaces_get_the_cluster_role() {
    with(json!({"clusterResources": {"clusterRole": "wide", "namespaces": ["ops-*"]}}), |rules| {
        assert_eq!((rules.cluster_role("ops-a"), rules.cluster_role("risk")), (Some("wide"), None));
    });
    with(json!({"namespaces": ["*"]}), |rules| assert_eq!(rules.cluster_role("ops-a"), None));
}
