//! A control plane enforces RBAC, audits fedsync's accounts, and survives restarts, compaction and restores.

use fedsync::testbed::Verb;
use kube::ResourceExt;
use kube::api::{ListParams, VersionMatch};

use crate::world::{Site, block_on, eventually, must};

fn config_map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}")
}

#[test]
fn the_audit_log_holds_what_fedsyncs_accounts_did_under_rbac() {
    let other = Site::bare_shared("audit");
    let ours = other.within(&format!("fedsync-{}", other.ns));
    ours.create_namespace();
    let run_as = |site: &Site, args: &[&str]| {
        site.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: actor}}");
        let kubeconfig = must(site.plane.service_account_kubeconfig(&site.ns, "actor"));
        ours.kubectl(&[&["--kubeconfig", kubeconfig.to_str().unwrap()], args].concat())
    };
    let mark = ours.audit_mark();
    for site in [&other, &ours] {
        let refused = run_as(site, &["delete", "configmap", "note"]);
        assert!(refused.stderr.contains("Forbidden"), "{refused:?}");
    }
    let account = format!("--serviceaccount={}:actor", ours.ns);
    ours.kubectl(&["create", "clusterrolebinding", &ours.ns, "--clusterrole=cluster-admin", &account])
        .checked()
        .unwrap();
    eventually("the binding counts", || run_as(&ours, &["auth", "can-i", "create", "configmaps"]).checked());
    run_as(&ours, &["create", "configmap", "note", "--as=someone", "--as-group=system:masters"]).checked().unwrap();

    eventually("both writes are logged, and no other account's", || {
        let writes = ours.writes_since(mark);
        let seen: Vec<_> =
            writes.iter().map(|w| (w.verb, &*w.resource, &*w.name, w.code, w.impersonated.as_deref())).collect();
        let expected = [
            (Verb::Delete, "configmaps", "note", 403, None),
            (Verb::Create, "configmaps", "note", 201, Some("someone")),
        ];
        assert_eq!(seen, expected);
    });
    assert!(ours.writes_since(ours.audit_mark()).is_empty());
}

#[test]
fn a_plane_keeps_its_objects_over_a_restart_and_goes_back_to_a_snapshot() {
    let site = Site::bare("phoenix");
    site.apply(&config_map("early"));
    let first_version = site.get::<k8s_openapi::api::core::v1::ConfigMap>("early").unwrap().resource_version().unwrap();
    let snapshot = site.snapshot();
    site.apply(&config_map("late"));

    site.compact();
    site.stop_api_server();
    assert!(block_on(site.plane.client().apiserver_version()).is_err());
    site.start_api_server();
    assert_eq!(site.names("ConfigMap"), ["early", "late"]);
    let history = ListParams::default().at(&first_version).matching(VersionMatch::Exact);
    let refusal = block_on(site.api("ConfigMap").list(&history)).unwrap_err();
    assert!(matches!(&refusal, kube::Error::Api(status) if status.code == 410), "{refusal}");

    site.restore(&snapshot);
    assert_eq!(site.names("ConfigMap"), ["early"]);
    site.kubectl(&["create", "deployment", "web", "--image=web"]).checked().unwrap();
    eventually("workloads run again", || assert_eq!(site.json("Deployment", "web")["status"]["availableReplicas"], 1));
}
