//! The member decides: each rule of its policy refuses with its own name, takes effect at once, and deletes nothing.

use std::time::Duration;

use fedsync::testbed::LinkOptions;
use serde_json::{Value, json};

use crate::world::*;

/// Waits until the party is refused for `reason`, in words that hold `named`.
fn refused(w: &World, instance: &str, cluster: &str, reason: &str, named: &str) {
    eventually(&format!("{cluster} refuses {instance} naming {named}"), || {
        let row = w.alice.await_party(instance, cluster, "Failed");
        assert!(row["reason"] == reason && row["message"].as_str().unwrap().contains(named), "{row}");
    });
}

fn with(mut spec: Value, more: Value) -> Value {
    json_patch::merge(&mut spec, &more);
    spec
}

#[test]
fn a_namespace_needs_leave_and_withdrawing_it_blocks_changes_but_not_removal() {
    let w = World::shared("allow");
    let link = w.link_with(&w.alice, &w.bob, LinkOptions { namespaces: strings(["other-*"]), ..Default::default() });
    w.alice.apply(&instance("web", on(&[&link.member])));
    refused(
        &w,
        "web",
        &link.member,
        "PolicyDenied",
        &format!("spec.policy.namespaces of InitiatorCluster {:?}", link.alias),
    );
    assert!(!w.bob.exists("Namespace", &w.ns));
    let mistyped = r#"{"spec":{"policy":{"namespaces":["a,b"]}}}"#;
    assert!(
        w.bob
            .kubectl(&["patch", "icl", &link.alias, "--type=merge", "-p", mistyped])
            .stderr
            .contains("spec.policy.namespaces[0]")
    );
    link.set_policy(json!({"namespaces": ["allow*"]}));
    w.alice.await_phase("web", "Available");
    let before = w.bob.uids();

    link.set_policy(json!({"namespaces": []}));
    eventually("it says so", || w.alice.party("web", &link.member)["reason"] == "PolicyDenied");
    let summary = w.alice.json("InstanceSummary", "web")["status"].clone();
    assert_eq!((&summary["phase"], &summary["reason"]), (&json!("Available"), &json!("PolicyDenied")));
    assert!(summary["message"].as_str().unwrap().contains("changes and repairs are blocked"), "{summary}");
    w.alice.says("status web --wait");
    assert_eq!(w.alice.party("web", &link.member)["phase"], "Available");
    w.alice.edit("web", image("app:2"));
    refused(&w, "web", &link.member, "PolicyDenied", "spec.policy.namespaces");
    assert_eq!(w.bob.uids(), before);

    w.bob.delete("RoleBinding", &link.inbox.ns);
    w.alice.delete("InstanceDeployment", "web");
    eventually("the tombstone gets through", || !w.bob.exists("Deployment", "web"));
}

#[test]
fn reserved_namespaces_are_judged_after_prefixing_and_the_prefix_is_fixed() {
    let w = World::shared("reserved");
    let options = LinkOptions { join_args: strings(["--namespace-prefix", "kube"]), ..Default::default() };
    let link = w.link_with(&w.alice, &w.bob, options);
    w.running("web", on(&[&link.member]));
    assert!(w.bob.within(&format!("kube{}", w.ns)).exists("Deployment", "web"));
    for change in [r#"{"spec":{"policy":{"namespacePrefix":"x-"}}}"#, r#"{"spec":{"policy":null}}"#] {
        let refusal = w.bob.kubectl(&["patch", "icl", &link.alias, "--type=merge", "-p", change]);
        assert!(refusal.stderr.contains("namespacePrefix is immutable"), "{}", refusal.stderr);
    }

    let options = LinkOptions { join_args: strings(["--namespace-prefix", "fed"]), ..Default::default() };
    let link = w.link_with(&w.alice, &w.bob, options);
    let source = w.alice.within(&unique("sync"));
    source.create_namespace();
    source.apply(&instance("web", on(&[&link.member])));
    let row = source.await_party("web", &link.member, "Failed");
    assert!(row["message"].as_str().unwrap().contains("is reserved"), "{row}");
    source.delete("InstanceDeployment", "web");
}

#[test]
fn source_namespaces_close_a_member_and_delete_nothing() {
    let w = World::shared("source");
    let link =
        w.link_with(&w.alice, &w.bob, LinkOptions { labels: vec![format!("test={}", w.ns)], ..Default::default() });
    let selected = json!({"parties": [{"selector": {"matchLabels": {"test": w.ns}}}]});
    w.running("web", selected.clone());
    w.alice.patch("MemberCluster", &link.member, json!({"spec": {"sourceNamespaces": ["prod-*"]}}));
    refused(&w, "web", &link.member, "PolicyDenied", "spec.sourceNamespaces");
    w.alice.edit("web", image("app:2"));
    w.alice.apply(&instance("named", on(&[&link.member])));
    w.alice.apply(&instance("selected", selected));
    refused(&w, "named", &link.member, "PolicyDenied", "spec.sourceNamespaces");
    eventually("a selector passes over it", || {
        w.alice.condition("InstanceDeployment", "selected", "Ready")["reason"] == "NoParties"
    });
    assert_eq!((w.bob.names("Deployment"), w.bob.image("web")), (vec!["web".to_owned()], json!("app:1")));

    w.alice.patch("MemberCluster", &link.member, json!({"spec": {"sourceNamespaces": ["source*"]}}));
    eventually("all get through", || w.bob.names("Deployment").len() == 3 && w.bob.image("web") == "app:2");
}

#[test]
fn writes_go_through_the_applier_and_its_role_decides_the_kinds() {
    let w = World::shared("role");
    let link = w.link(&w.bob);
    let mark = w.bob.audit_mark();
    w.running("web", on(&[&link.member]));
    let writers: Vec<_> =
        w.bob.writes_since(mark).into_iter().filter(|write| write.resource == "deployments").collect();
    let applier = format!("system:serviceaccount:{}:{}", link.inbox.ns, w.ns);
    assert!(
        !writers.is_empty() && writers.iter().all(|write| write.impersonated.as_ref() == Some(&applier)),
        "{writers:?}"
    );
    assert!(link.inbox.exists("ServiceAccount", &w.ns));

    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "extra"}});
    w.alice.edit("web", with(image("app:2"), json!({"manifests": [role]})));
    refused(&w, "web", &link.member, "PolicyDenied", "Role/extra is outside spec.policy.clusterRole");
    assert_eq!(w.bob.image("web"), "app:1");
    link.set_policy(json!({"clusterRole": "cluster-admin"}));
    w.alice.await_phase("web", "Available");
    assert!(w.bob.exists("Role", "extra"));
}

#[test]
fn cluster_wide_objects_need_their_own_leave_and_role() {
    let w = World::shared("wide");
    let link = w.link(&w.bob);
    link.set_policy(json!({"clusterRole": "cluster-admin"}));
    let class =
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": w.ns}, "value": 1});
    w.alice.apply(&instance("web", with(on(&[&link.member]), json!({"manifests": [class]}))));
    refused(&w, "web", &link.member, "PolicyDenied", "spec.policy.clusterResources of");
    link.set_policy(json!({"clusterResources": {"clusterRole": "view", "namespaces": [w.ns]}}));
    refused(&w, "web", &link.member, "PolicyDenied", "spec.policy.clusterResources.clusterRole");
    assert!(!w.bob.exists("Deployment", "web"));
    link.set_policy(json!({"clusterResources": {"clusterRole": "cluster-admin"}}));
    w.alice.await_phase("web", "Available");
    assert!(w.bob.exists("PriorityClass", &w.ns));

    link.set_policy(json!({"clusterResources": null}));
    w.alice.delete("InstanceDeployment", "web");
    eventually("it can still be removed", || !w.bob.exists("PriorityClass", &w.ns));
}

#[test]
fn images_are_checked_in_every_pod_template() {
    let w = World::shared("images");
    let link = w.link(&w.bob);
    link.set_policy(json!({"images": ["app:*"]}));
    w.running("web", on(&[&link.member]));
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "app:1"}], "initContainers": [{"name": "i", "image": "miner:1"}]}});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": pod}}}});
    w.alice.edit("web", json!({"manifests": [cron]}));
    refused(
        &w,
        "web",
        &link.member,
        "PolicyDenied",
        r#"CronJob/nightly: image "miner:1" is not in spec.policy.images"#,
    );
    link.set_policy(json!({"images": null}));
    w.alice.await_phase("web", "Available");
}

#[test]
fn a_created_namespace_gets_the_pod_security_level_and_the_quota() {
    let w = World::shared("quota");
    let link = w.link(&w.bob);
    let hard = json!({"requests.cpu": 4, "requests.memory": "1Gi", "requests.nvidia.com/gpu": 1});
    link.set_policy(json!({"quotas": [
        {"namespaces": ["other"], "hard": {"pods": 0}}, {"namespaces": ["quota*"], "hard": hard}, {"namespaces": ["*"], "hard": {"pods": 0}},
    ]}));
    let resources = json!({"limits": {"cpu": "100m", "memory": "64Mi", "nvidia.com/gpu": 1}});
    let template = json!({"template": {"spec": {"containers": [{"name": "app", "image": "app:1", "resources": resources}]}}, "replicas": 2});
    w.alice.apply(&instance("web", with(on(&[&link.member]), template)));
    refused(&w, "web", &link.member, "QuotaExceeded", "requests.nvidia.com/gpu");
    assert_eq!(w.bob.names("Pod").len(), 1);
    let level = || w.bob.json("Namespace", &w.ns)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"].clone();
    assert_eq!(level(), "baseline");

    link.set_policy(json!({"quotas": [{"namespaces": ["*"], "hard": {"cpus": 1}}]}));
    refused(&w, "web", &link.member, "PolicyDenied", "spec.policy.quotas");
    link.set_policy(json!({"quotas": null, "podSecurity": "restricted"}));
    eventually("the namespace follows", || level() == "restricted" && !w.bob.exists("ResourceQuota", "fedsync"));
    w.alice.apply(&instance("root", on(&[&link.member])));
    refused(&w, "root", &link.member, "PolicyDenied", "violates PodSecurity \"restricted");
}

#[test]
fn a_suspended_member_takes_no_changes_and_still_repairs_and_reports() {
    let w = World::shared("suspend");
    let link = w.link(&w.bob);
    w.running("web", on(&[&link.member]));
    let suspend = |on: bool| {
        let generation =
            w.bob.patch("InitiatorCluster", &link.alias, json!({"spec": {"suspend": on}}))["metadata"]["generation"]
                .clone();
        eventually("bob sees it", || {
            w.bob.condition("InitiatorCluster", &link.alias, "Ready")["observedGeneration"] == generation
        });
    };
    suspend(true);
    w.alice.edit("web", image("app:2"));
    eventually("it says so", || w.alice.party("web", &link.member)["reason"] == "Suspended");
    w.bob.delete("Deployment", "web");
    eventually("the accepted version is put back", || w.bob.image("web") == "app:1");
    w.alice.delete("InstanceDeployment", "web");
    eventually("the removal waits", || {
        w.alice.await_party("web", &link.member, "Terminating")["reason"] == "Suspended"
    });
    assert!(w.bob.exists("Deployment", "web"));
    suspend(false);
    eventually("it goes", || !w.bob.exists("Deployment", "web") && !w.alice.exists("InstanceDeployment", "web"));
}

#[test]
fn an_existing_namespace_is_used_only_if_named_and_is_not_relabelled() {
    let w = World::shared("existing");
    w.bob.create_namespace();
    let link = w.link(&w.bob);
    link.set_policy(json!({"quotas": [{"namespaces": ["*"], "hard": {"pods": 0}}]}));
    let before = w.bob.json("Namespace", &w.ns);
    w.alice.apply(&instance("web", on(&[&link.member])));
    refused(&w, "web", &link.member, "PolicyDenied", "name it exactly");
    link.set_policy(json!({"namespaces": [w.ns]}));
    w.alice.await_phase("web", "Available");
    assert_eq!(w.bob.json("Namespace", &w.ns), before);
    assert!(w.bob.names("ResourceQuota").is_empty());
}

#[test]
fn a_terminating_namespace_is_waited_for() {
    let w = World::shared("terminating");
    w.bob.create_namespace();
    w.bob.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: anchor, finalizers: [example.com/hold]}}");
    w.bob.delete("Namespace", &w.ns);
    w.alice.apply(&instance("web", json!({})));
    let row = w.alice.await_party("web", "bob", "Progressing");
    assert!(row["message"].as_str().unwrap().contains("to finish terminating"), "{row}");
    w.bob.patch("ConfigMap", "anchor", json!({"metadata": {"finalizers": null}}));
    w.alice.await_phase("web", "Available");
}

#[test]
fn the_second_of_two_initiators_is_in_conflict_and_touches_nothing() {
    let w = World::shared("two");
    w.running("web", json!({}));
    let before = (w.bob.uids(), w.bob.json("Deployment", "web")["metadata"]["generation"].clone());
    let link = w.link_with(&w.carol, &w.bob, LinkOptions::default());
    w.carol.create_namespace();
    w.carol.apply(&instance("web", with(on(&[&link.member]), json!({"adopt": true}))));
    assert_eq!(w.carol.await_party("web", &link.member, "Failed")["reason"], "Conflict");
    link.set_policy(json!({"namespaces": [w.ns], "adopt": true}));
    eventually("the object is named", || {
        let row = w.carol.party("web", &link.member);
        assert!(
            row["reason"] == "Conflict" && row["message"].as_str().unwrap().starts_with("Deployment/web belongs to"),
            "{row}"
        );
    });
    w.carol.apply(&instance("own", on(&[&link.member])));
    w.carol.await_phase("own", "Available");
    w.carol.delete("InstanceDeployment", "web");
    eventually("carol's is gone", || !w.carol.exists("InstanceDeployment", "web"));
    let left = w.bob.fedsync(&["leave", &link.alias, "--delete-workloads", "--yes"]);
    assert!(left.status.success(), "{}", left.stderr);
    eventually("only carol's own goes", || w.bob.uids() == before.0);
    stays(Duration::from_secs(1), || w.bob.json("Deployment", "web")["metadata"]["generation"] == before.1);
}
