//! What helm printed, as objects and hooks.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Hook, HookEvent, Json, ObjectId},
    documents,
    render::{ChartObject, Refusal, tree},
    runtime::text,
};

const HOOK: &str = "/metadata/annotations/helm.sh~1hook";
const WEIGHT: &str = "/metadata/annotations/helm.sh~1hook-weight";

/// A rendered chart. It holds Secrets' data, so there is no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rendering {
    /// The version that the registry or repository gave.
    pub version: Option<String>,
    /// The chart's own values.
    pub defaults: Json,
    /// Hooks included, but for tests.
    manifests: Vec<Json>,
}

impl Rendering {
    pub(super) fn read(output: &[u8], defaults: Json, version: Option<String>) -> Result<Self, Refusal> {
        let documents = documents::parse(output, "helm's output").map_err(|e| Refusal::failed(e.to_string()))?;
        let is_test = |manifest: &Value| events(manifest).is_some_and(|events| events.is_empty());
        let manifests = documents.into_iter().map(|document| document.value).filter(|manifest| !is_test(manifest));
        Ok(Self { version, defaults, manifests: manifests.map(Json::from).collect() })
    }

    /// The plain objects followed by the hooks in their order, and the hooks that are not run. Hooks run once for
    /// each `release`.
    pub fn objects(&self, release: &str) -> (Vec<ChartObject>, Vec<String>) {
        let (mut objects, mut hooks, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        for manifest in &self.manifests {
            let mut value = manifest.value();
            let Some(named) = events(&value) else {
                objects.push(ChartObject { manifest: manifest.clone(), hook: None });
                continue;
            };
            let stem = tree::text(&value, "/metadata/generateName").to_owned();
            if !stem.is_empty() && ObjectId::of(&value).name.is_empty() {
                value["metadata"]["name"] = format!("{stem}hook").into();
            }
            let id = ObjectId::of(&value);
            let (run, left): (Vec<_>, Vec<_>) = named.iter().partition(|name| event(name, &named).is_some());
            skipped.extend(left.into_iter().map(|name| text::line(&format!("{id} ({name})"), 200)));
            let events: Vec<_> = run.into_iter().filter_map(|name| event(name, &named)).collect();
            if !events.is_empty() {
                let weight = tree::text(&value, WEIGHT).trim().parse().unwrap_or_default();
                let hook = Some(Hook { events, weight, release: release.to_owned() });
                hooks.push(((weight, id.name), ChartObject { manifest: value.into(), hook }));
            }
        }
        hooks.sort_by(|(a, _), (b, _)| a.cmp(b));
        objects.extend(hooks.into_iter().map(|(_, hook)| hook));
        (objects, skipped)
    }
}

/// The events of a hook, but for tests. `None` for a plain object.
fn events(manifest: &Value) -> Option<Vec<String>> {
    let named = manifest.pointer(HOOK)?.as_str()?.split(',').map(|name| name.trim().to_lowercase());
    Some(named.filter(|name| !matches!(name.as_str(), "test" | "test-success" | "test-failure")).collect())
}

/// An object runs once in a release, so one that is due both before and after runs before.
fn event(name: &str, all: &[String]) -> Option<HookEvent> {
    let lacks = |other: &str| !all.iter().any(|name| name == other);
    match name {
        "pre-install" => Some(HookEvent::PreInstall),
        "pre-upgrade" => Some(HookEvent::PreUpgrade),
        "post-install" if lacks("pre-install") => Some(HookEvent::PostInstall),
        "post-upgrade" if lacks("pre-upgrade") => Some(HookEvent::PostUpgrade),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{HookEvent::*, *};

    #[test]
    fn hooks_are_sorted_dropped_or_named() {
        let job = |name: &str, hook: &str, weight: &str| {
            let annotations = json!({"helm.sh/hook": hook, "helm.sh/hook-weight": weight});
            let key = if name.ends_with('-') { "generateName" } else { "name" };
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {key: name, "annotations": annotations}})
        };
        let output = [
            job("b", "pre-install, Post-Upgrade", "10"),
            job("a", "pre-install,post-install,pre-delete", "10"),
            job("c-", "post-install,test", "9"),
            job("test", "test", "0"),
            job("undo", "post-rollback", "0"),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "plain"}}),
        ];
        let output = output.map(|object| format!("---\n# Source: x\n{object}\n")).concat();
        let (objects, skipped) = Rendering::read(output.as_bytes(), json!({}).into(), None).unwrap().objects("r");
        let seen = objects.into_iter().map(|o| (ObjectId::of(&o.manifest.value()).name, o.hook.map(|h| h.events)));
        let wanted = [
            ("plain", None),
            ("c-hook", Some(vec![PostInstall])),
            ("a", Some(vec![PreInstall])),
            ("b", Some(vec![PreInstall, PostUpgrade])),
        ];
        assert_eq!(seen.collect::<Vec<_>>(), wanted.map(|(name, events)| (name.to_owned(), events)));
        assert_eq!(skipped, ["Job/a (post-install)", "Job/a (pre-delete)", "Job/undo (post-rollback)"]);
    }
}
