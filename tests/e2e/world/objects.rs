//! Reading and writing objects as the admin. A kind is named as in a manifest: `Deployment`, `InstanceSummary`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use fedsync::testbed::{Cluster, until};
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::discovery::{Discovery, Scope};
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Site, block_on, must};

/// A CRD that was just applied takes a moment to be served.
const SERVED_WITHIN: Duration = Duration::from_secs(20);

/// The kinds of each cluster, which is told by its kubeconfig.
static KINDS: Mutex<BTreeMap<(PathBuf, String), (ApiResource, Scope)>> = Mutex::new(BTreeMap::new());

async fn resolve(cluster: &Cluster, kind: &str) -> Result<(ApiResource, Scope)> {
    let key = |kind: &str| (cluster.plane.kubeconfig().to_owned(), kind.to_owned());
    if !KINDS.lock().contains_key(&key(kind)) {
        let discovery = Discovery::new(cluster.plane.client()).run_aggregated().await?;
        // The core group sorts first, and so its Event wins.
        for (resource, abilities) in
            discovery.groups_alphabetical().iter().flat_map(|group| group.resources_by_stability())
        {
            KINDS.lock().entry(key(&resource.kind)).or_insert((resource, abilities.scope));
        }
    }
    KINDS.lock().get(&key(kind)).cloned().with_context(|| format!("{} serves no kind {kind}", cluster.name()))
}

fn scoped(cluster: &Cluster, (resource, scope): (ApiResource, Scope), ns: &str) -> Api<DynamicObject> {
    match scope {
        Scope::Cluster => Api::all_with(cluster.plane.client(), &resource),
        Scope::Namespaced => Api::namespaced_with(cluster.plane.client(), ns, &resource),
    }
}

pub(super) async fn api(cluster: &Cluster, kind: &str, ns: &str) -> Result<Api<DynamicObject>> {
    Ok(scoped(cluster, resolve(cluster, kind).await?, ns))
}

/// Null if there is no such object.
pub(super) async fn fetch(cluster: &Cluster, kind: &str, ns: &str, name: &str) -> Result<Value> {
    Ok(json!(api(cluster, kind, ns).await?.get_opt(name).await?))
}

pub(super) async fn fetch_all(site: &Site, kind: &str) -> Result<Vec<Value>> {
    Ok(api(site, kind, &site.ns).await?.list(&ListParams::default()).await?.iter().map(|item| json!(item)).collect())
}

impl Site {
    #[track_caller]
    pub fn create_namespace(&self) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.ns}}).to_string());
    }

    /// Applies YAML or JSON server-side, with force. It may be indented and hold several documents. An object
    /// without a namespace gets this one.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        if let Err(refusal) = self.try_apply(yaml) {
            panic!("{} refused a manifest: {refusal}", self.name());
        }
    }

    /// The error is the API server's message.
    #[track_caller]
    pub fn try_apply(&self, yaml: &str) -> Result<(), String> {
        for object in serde_saphyr::from_multiple::<Value>(&unindent(yaml)).unwrap() {
            let [api_version, kind, name] = [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]]
                .map(|part| part.as_str().expect("a manifest has an apiVersion, a kind and a name"));
            let (mut resource, scope) = must(until("the kind to be served", SERVED_WITHIN, || resolve(self, kind)));
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            (resource.group, resource.version, resource.api_version) =
                (group.into(), version.into(), api_version.into());
            let api = scoped(self, (resource, scope), object["metadata"]["namespace"].as_str().unwrap_or(&self.ns));
            let params = PatchParams::apply("test").force().validation_strict();
            match block_on(api.patch(name, &params, &Patch::Apply(&object))) {
                Err(kube::Error::Api(status)) => return Err(status.message),
                outcome => drop(outcome.unwrap()),
            }
        }
        Ok(())
    }

    /// A JSON merge patch. Returns the object as it then is.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        let (api, patch) = (self.api(kind), Patch::Merge(patch));
        json!(must(async { Ok(api.patch(name, &PatchParams::default(), &patch).await?) }))
    }

    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        let (api, patch) = (self.api(kind), Patch::Merge(json!({"status": status})));
        json!(must(async { Ok(api.patch_status(name, &PatchParams::default(), &patch).await?) }))
    }

    /// The object, or null if there is none: `site.json("Deployment", "web")["spec"]["replicas"]`.
    #[track_caller]
    pub fn json(&self, kind: &str, name: &str) -> Value {
        must(fetch(self, kind, &self.ns, name))
    }

    #[track_caller]
    pub fn json_list(&self, kind: &str) -> Vec<Value> {
        must(fetch_all(self, kind))
    }

    #[track_caller]
    pub fn get<K: Resource<DynamicType = ()> + DeserializeOwned>(&self, name: &str) -> Option<K> {
        serde_json::from_value(self.json(&K::kind(&()), name)).unwrap()
    }

    #[track_caller]
    pub fn list<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Vec<K> {
        serde_json::from_value(self.json_list(&K::kind(&())).into()).unwrap()
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        !self.json(kind, name).is_null()
    }

    /// In alphabetical order.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.json_list(kind).iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The UID of an object that has to exist.
    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> String {
        let object = self.json(kind, name);
        assert!(!object.is_null(), "{} has no {kind} {name} in {}", self.name(), self.ns);
        object["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    /// The condition of this type, or null.
    #[track_caller]
    pub fn condition(&self, kind: &str, name: &str, condition: &str) -> Value {
        let object = self.json(kind, name);
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|found| found["type"] == condition).cloned().unwrap_or_default()
    }

    /// The first row for `cluster` in the instance's summary, or null.
    #[track_caller]
    pub fn party(&self, instance: &str, cluster: &str) -> Value {
        let summary = self.json("InstanceSummary", instance);
        let mut rows = summary["status"]["parties"].as_array().into_iter().flatten();
        rows.find(|row| row["cluster"] == cluster).cloned().unwrap_or_default()
    }

    /// Waits until the instance's status and summary are for its present spec, and show this phase.
    #[track_caller]
    pub fn await_phase(&self, name: &str, phase: &str) {
        super::eventually(&format!("{name} is {phase}"), || {
            let instance = self.json("InstanceDeployment", name);
            let generation = &instance["metadata"]["generation"];
            let check = |status: &Value| {
                assert!(status["phase"] == phase && status["observedGeneration"] == *generation, "{status}")
            };
            check(&instance["status"]);
            check(&self.json("InstanceSummary", name)["status"]);
        });
    }

    /// Does not wait for finalizers. The object has to exist.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let api = self.api(kind);
        must(async { Ok(api.delete(name, &DeleteParams::background()).await.map(drop)?) });
    }

    #[track_caller]
    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        must(api(self, kind, &self.ns))
    }

    /// Deletes what would keep the controllers busy after a test, and does not wait.
    pub(super) fn clear(&self) {
        let (delete, all) = (DeleteParams::background(), ListParams::default());
        for kind in ["InstanceClaim", "InstancePool", "InstanceDeployment"] {
            let _ = block_on(async {
                anyhow::Ok(api(self, kind, &self.ns).await?.delete_collection(&delete, &all).await?)
            });
        }
    }
}

fn unindent(text: &str) -> String {
    let filled = text.lines().filter(|line| !line.trim().is_empty());
    let margin = filled.map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    text.lines().map(|line| format!("{}\n", line.get(margin..).unwrap_or_default())).collect()
}
