//! The objects of an installation: the files of `deploy/`, filled in as the Helm chart fills in its templates.

use anyhow::Context;
use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use crate::{
    api::{self, names::SYSTEM_NAMESPACE},
    render,
    runtime::path::Path,
};

const NAMESPACE: &str = include_str!("../../../deploy/namespace.yaml");
const NAME: &str = include_str!("../../../deploy/name.yaml");
const RBAC: &str = include_str!("../../../deploy/rbac.yaml");
const ROLES: &str = include_str!("../../../deploy/roles.yaml");
const FLOW_CONTROL: &str = include_str!("../../../deploy/flow-control.yaml");
const CONTROLLER: &str = include_str!("../../../deploy/controller.yaml");

const CHART_CA_CONFIG_MAP: &str = "fedsync-chart-ca";
const CHART_CA_FOLDER: &str = "/etc/fedsync/chart-ca";
const CHART_CA_FILE: &str = "ca.crt";

/// What the user chose for the controller's Deployment.
pub struct Controller<'a> {
    pub image: &'a str,
    pub chart_sources: &'a [String],
    /// PEM.
    pub chart_authorities: Option<String>,
    pub lease_flags: Vec<String>,
}

/// All that an installation must have, in the order of its creation.
pub fn installation(cluster_name: &str, controller: Option<&Controller>) -> anyhow::Result<Vec<DynamicObject>> {
    let mut objects: Vec<DynamicObject> = serde_json::from_value(json!(api::crds()))?;
    objects.extend(parse(&[NAMESPACE, NAME, RBAC, ROLES])?);
    find(&mut objects, "ConfigMap")?["data"]["name"] = json!(cluster_name);

    if let Some(controller) = controller {
        if let Some(authorities) = &controller.chart_authorities {
            objects.push(chart_ca_config_map(authorities)?);
        }
        objects.extend(parse(&[CONTROLLER])?);
        controller.configure(&mut find(&mut objects, "Deployment")?["spec"]["template"]["spec"])?;
    }
    Ok(objects)
}

/// The part of an installation that may be left out, in the order of its creation.
pub fn flow_control() -> anyhow::Result<Vec<DynamicObject>> {
    parse(&[FLOW_CONTROL])
}

/// The other objects of `deploy/` as they are written there, in the order of their creation.
pub fn as_shipped() -> anyhow::Result<Vec<DynamicObject>> {
    parse(&[NAMESPACE, NAME, RBAC, ROLES, CONTROLLER])
}

fn parse(files: &[&str]) -> anyhow::Result<Vec<DynamicObject>> {
    let mut objects = Vec::new();
    for file in files {
        let in_file: Vec<DynamicObject> = serde_saphyr::from_str_multiple(file)?;
        objects.extend(in_file);
    }
    Ok(objects)
}

/// The fields of the first object of a kind.
fn find<'a>(objects: &'a mut [DynamicObject], wanted_kind: &str) -> anyhow::Result<&'a mut Value> {
    let object = objects.iter_mut().find(|object| kind(object) == wanted_kind);
    Ok(&mut object.with_context(|| format!("the built-in manifests lack a {wanted_kind}"))?.data)
}

impl Controller<'_> {
    fn configure(&self, pod: &mut Value) -> anyhow::Result<()> {
        pod["containers"][0]["image"] = json!(self.image);
        for glob in self.chart_sources {
            append(pod, "/containers/0/args", json!(format!("--chart-source={}", render::literal(glob))))?;
        }
        if self.chart_authorities.is_some() {
            append(pod, "/containers/0/args", json!(format!("--chart-ca-file={CHART_CA_FOLDER}/{CHART_CA_FILE}")))?;
            let mount = json!({"name": "chart-ca", "mountPath": CHART_CA_FOLDER, "readOnly": true});
            append(pod, "/containers/0/volumeMounts", mount)?;
            append(pod, "/volumes", json!({"name": "chart-ca", "configMap": {"name": CHART_CA_CONFIG_MAP}}))?;
        }
        for flag in &self.lease_flags {
            append(pod, "/containers/0/args", json!(flag))?;
        }
        Ok(())
    }
}

fn append(pod: &mut Value, pointer: &str, item: Value) -> anyhow::Result<()> {
    let list = pod.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.with_context(|| format!("the built-in controller's pod lacks {pointer}"))?.push(item);
    Ok(())
}

fn chart_ca_config_map(authorities: &str) -> serde_json::Result<DynamicObject> {
    serde_json::from_value(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": CHART_CA_CONFIG_MAP,
            "namespace": SYSTEM_NAMESPACE,
            "labels": {"app.kubernetes.io/name": "fedsync"},
        },
        "data": {CHART_CA_FILE: authorities},
    }))
}

pub fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

pub fn describe(object: &DynamicObject) -> String {
    format!("{} {}", kind(object), object.name_any())
}

/// Where one of the installation's objects lives. Each of their kinds has a regular plural.
pub fn path(object: &DynamicObject) -> Path {
    let version = object.types.as_ref().map_or("", |types| &types.api_version);
    let plural = format!("{}s", kind(object).to_lowercase());
    Path::collection(version, &plural, object.metadata.namespace.as_deref()).join(&object.name_any())
}
