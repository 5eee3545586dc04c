//! `fedsync install`, the kustomization and the Helm chart.

use std::path::{Path, PathBuf};

use fedsync::testbed::{Authority, Output, programs::Program, run};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::world::{Site, eventually, must};

const IMAGE: &str = "registry.test/fedsync:1";

fn deploy() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy")
}

fn helm(site: &Site, verb: &str, more: &[&str]) -> Output {
    let mut helm = site.plane.command(&must(Program::Helm.locate()));
    helm.env("HOME", site.plane.sandbox().folder()).args([verb, "fedsync"]).arg(deploy().join("chart"));
    helm.args(["--set", &format!("name=alice,image={IMAGE}")]).args(more);
    must(run(helm, ""))
}

/// The overlay that docs/install.md shows.
fn overlay(site: &Site) -> String {
    let folder = site.plane.sandbox().folder().canonicalize().unwrap().join("overlay");
    // kustomize takes no absolute path.
    let base =
        format!("{}{}", "../".repeat(folder.components().count() - 1), deploy().strip_prefix("/").unwrap().display());
    let name = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "fedsync", "namespace": "fedsync-system"}, "data": {"name": "alice"},
    });
    let overlay = json!({
        "resources": [base],
        "images": [{"name": "fedsync.invalid/fedsync", "newName": "registry.test/fedsync", "newTag": "1"}],
        "patches": [{"patch": name.to_string()}],
    });
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("kustomization.yaml"), overlay.to_string()).unwrap();
    folder.display().to_string()
}

fn objects(output: Output) -> Vec<Value> {
    let mut objects: Vec<Value> = serde_saphyr::from_str_multiple(&output.checked().unwrap()).unwrap();
    // kustomize writes a schema's `1.0` as `1`.
    for crd in objects.iter_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
        *crd = json!(serde_json::from_value::<CustomResourceDefinition>(crd.take()).unwrap());
    }
    objects.sort_by_key(|object| (object["kind"].to_string(), object["metadata"]["name"].to_string()));
    objects
}

#[track_caller]
fn assert_same(ours: &[Value], theirs: &[Value]) {
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert!(ours == theirs, "{} differs: {}", ours["metadata"]["name"], json_patch::diff(ours, theirs));
    }
}

#[test]
fn the_command_the_kustomization_and_the_chart_give_the_same_objects() {
    let site = Site::bare_shared("same-objects");
    let print = |more: &[&str]| objects(site.fedsync(&[&["install", "--name", "alice", "--print"], more].concat()));
    let chart = |set: &[&str]| objects(helm(&site, "template", &[&["--include-crds"], set].concat()));

    let printed = print(&["--image", IMAGE]);
    assert!(printed.iter().any(|object| object["kind"] == "Deployment"));
    assert_same(&printed, &objects(site.kubectl(&["kustomize", &overlay(&site)])));
    assert_same(&printed, &chart(&[]));
    assert_same(&print(&["--no-controller"]), &chart(&["--set", "controller=false"]));
    let without_flow_control = print(&["--image", IMAGE, "--no-flow-control"]);
    assert!(
        json!(printed).to_string().contains("flowcontrol")
            && !json!(without_flow_control).to_string().contains("flowcontrol")
    );
    assert_same(&without_flow_control, &chart(&["--set", "flowControl=false"]));
    let with_source = print(&["--image", IMAGE, "--chart-source", "oci://charts.test/*"]);
    assert!(json!(with_source).to_string().contains("--chart-source=oci://charts.test/*"));
    assert_same(&with_source, &chart(&["--set", "chartSources[0]=oci://charts.test/*"]));

    let authority = Authority::new("charts").unwrap().pem();
    let ca_file = site.plane.sandbox().write("chart-ca.pem", &authority).unwrap().display().to_string();
    let with_ca = print(&["--image", IMAGE, "--chart-ca-file", &ca_file]);
    assert!(with_ca.iter().any(|object| object["data"]["ca.crt"] == authority));
    assert_same(&with_ca, &chart(&["--set-file", &format!("chartCA={ca_file}")]));
    assert!(helm(&site, "template", &["--set", "chartCA=ca.pem"]).stderr.contains("--set-file"));

    let slow = print(&["--image", IMAGE, "--lease-duration=1m", "--renew-deadline=40s", "--retry-period=5s"]);
    assert!(json!(slow).to_string().contains("--lease-duration=60s"));
    assert_same(&slow, &chart(&["--set", "leaseDuration=60s,renewDeadline=40s,retryPeriod=5s"]));
    let unsafe_times = site.fedsync(&["install", "--name", "alice", "--image", IMAGE, "--renew-deadline=40s"]);
    assert!(unsafe_times.stderr.contains("must be longer than --renew-deadline"), "{unsafe_times:?}");

    let too_old = helm(&site, "template", &["--kube-version", "1.29.15"]);
    assert!(too_old.stderr.contains("requires kubeVersion: >=1.30"), "{too_old:?}");
    assert_same(&printed, &chart(&["--kube-version", "1.30.0-eks-5f8a"]));

    assert!(!site.exists("Namespace", "fedsync-system"), "--print wrote to the cluster");
    assert!(site.fedsync(&["install", "--name", "alice"]).stderr.contains("--image <REF>|--no-controller"));
}

#[test]
fn each_way_installs_a_restricted_controller_and_keeps_the_clusters_name() {
    let site = Site::bare("install").within("fedsync-system");
    let runs = || {
        assert_eq!(
            site.json("Namespace", &site.ns)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
            "restricted"
        );
        eventually("two pods are admitted", || site.json("Deployment", "fedsync")["status"]["availableReplicas"] == 2);
    };
    let uninstall = || {
        site.fedsync(&["uninstall", "--yes"]).checked().unwrap();
        assert!(!site.exists("Namespace", &site.ns) && site.names("CustomResourceDefinition").is_empty());
    };

    helm(&site, "install", &[]).checked().unwrap();
    runs();
    assert!(helm(&site, "upgrade", &["--set", "name=other"]).stderr.contains("already named \"alice\""));
    uninstall();

    site.kubectl(&["apply", "-k", &overlay(&site)]).checked().unwrap();
    runs();
    let deployment = site.json("Deployment", "fedsync");
    for _ in 0..2 {
        site.fedsync(&["install", "--name", "alice", "--image", IMAGE]).checked().unwrap();
    }
    assert_eq!(site.json("Deployment", "fedsync")["spec"], deployment["spec"]);

    let renamed = site.fedsync(&["install", "--name", "other", "--no-controller"]);
    assert!(!renamed.status.success() && renamed.stderr.contains("already named \"alice\""), "{renamed:?}");
    assert_eq!(site.json("ConfigMap", "fedsync")["data"]["name"], "alice");
}
