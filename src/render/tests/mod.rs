//! Renders instances written as YAML. Each is `scoring` in namespace `risk` of the initiator alice.

mod artifacts;
mod generated;
mod init;
mod manifests;
mod regions;
mod reload;
mod rules;
mod tailor;

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::*;
use crate::api::{InstanceDeploymentSpec, ObjectId, Reason, Source};

const TEMPLATE: &str = "template: {spec: {containers: [{name: app, image: 'app:1'}]}}";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The fields of a flow map. Without parties, bob is the one.
fn spec(fields: &str) -> InstanceDeploymentSpec {
    let mut spec = yaml(&format!("{{{fields}}}"));
    spec.as_object_mut().unwrap().entry("parties").or_insert(json!([{"cluster": "bob"}]));
    serde_json::from_value(spec).unwrap()
}

fn templated(fields: &str) -> InstanceDeploymentSpec {
    spec(&format!("{TEMPLATE}, {fields}"))
}

/// What the first cluster is rendered from.
struct Case {
    name: String,
    spec: InstanceDeploymentSpec,
    propagated: Vec<Arc<Shared>>,
    chart: Vec<ChartObject>,
}

impl Case {
    fn new(spec: InstanceDeploymentSpec) -> Self {
        Self { name: "scoring".into(), spec, propagated: Vec::new(), chart: Vec::new() }
    }

    fn sharing(mut self, object: &str) -> Self {
        let mut object = yaml(object);
        object["apiVersion"] = json!("v1");
        object["metadata"]["labels"]["fedsync.io/share"] = json!("true");
        self.propagated.push(Arc::new(match object["kind"].as_str() {
            Some("Secret") => Shared::Secret(serde_json::from_value(object).unwrap()),
            _ => Shared::ConfigMap(serde_json::from_value(object).unwrap()),
        }));
        self
    }

    fn with_chart(mut self, object: &str) -> Self {
        self.chart.push(ChartObject { manifest: yaml(object).into(), hook: None });
        self
    }

    fn render(&self) -> Result<Rendered, Refusal> {
        self.with_input(render)
    }

    fn with_input(&self, render: impl Fn(&Input) -> Result<Rendered, Refusal>) -> Result<Rendered, Refusal> {
        let source = Source { initiator: "alice".into(), namespace: "risk".into(), name: self.name.clone() };
        let placed = &crate::schedule::place_named(&self.spec).unwrap()[0];
        render(&Input { propagated: &self.propagated, chart: &self.chart, ..Input::new(&source, &self.spec, placed) })
    }

    #[track_caller]
    fn mirror(&self) -> InstanceMirrorSpec {
        self.render().unwrap().spec
    }

    /// The manifest of `Kind/name`.
    #[track_caller]
    fn object(&self, id: &str) -> Value {
        let mut manifests = self.mirror().objects.into_iter().map(|object| object.manifest.value());
        manifests.find(|manifest| ObjectId::of(manifest).to_string() == id).unwrap_or_else(|| panic!("no {id}"))
    }

    fn ids(&self) -> Vec<String> {
        self.mirror().objects.iter().map(|object| ObjectId::of(&object.manifest.value()).to_string()).collect()
    }

    #[track_caller]
    fn pod_spec(&self) -> Value {
        self.object("Deployment/scoring")["spec"]["template"]["spec"].take()
    }

    #[track_caller]
    fn refuses(&self, reason: Reason, words: &str) -> String {
        let refusal = self.render().err().unwrap_or_else(|| panic!("rendered, but should say: {words}"));
        assert!(refusal.reason == reason && refusal.message.contains(words), "{refusal:?} should say: {words}");
        refusal.message
    }
}
