//! The ConfigMaps and Secrets that instances may propagate.

use std::sync::Arc;

use crate::{
    api::{InstanceDeploymentSpec, ObservedInput, Propagated, PropagatedKind, Reason, labels},
    problem::Problem,
    render::Shared,
    runtime::store::{Key, Store},
};

pub struct PropagatedObjects {
    pub config_maps: Arc<Store<Shared>>,
    pub secrets: Arc<Store<Shared>>,
}

impl PropagatedObjects {
    /// What `spec.propagate` names, and the other objects that the spec reads.
    pub fn for_spec(&self, spec: &InstanceDeploymentSpec, namespace: &str) -> Result<Vec<Arc<Shared>>, Problem> {
        let mut objects = Vec::new();
        for wanted in &spec.workload.propagate {
            objects.push(self.get(wanted, namespace).ok_or_else(|| missing(wanted, namespace))?);
        }
        // Rendering says what is wrong if one of these is missing.
        objects.extend(spec.objects_read().filter_map(|object| self.get(&object, namespace)));
        Ok(objects)
    }

    /// Which delivery the cache has of each object that the spec names.
    pub fn observe(&self, spec: &InstanceDeploymentSpec, namespace: &str) -> Vec<ObservedInput> {
        let named = spec.workload.propagate.iter().cloned().chain(spec.objects_read());
        let observed = named.map(|wanted| {
            let version = self.get(&wanted, namespace).map(|object| version_of(&object));
            ObservedInput { kind: wanted.kind, name: wanted.name, version }
        });
        observed.collect()
    }

    fn get(&self, wanted: &Propagated, namespace: &str) -> Option<Arc<Shared>> {
        let store = match wanted.kind {
            PropagatedKind::ConfigMap => &self.config_maps,
            PropagatedKind::Secret => &self.secrets,
        };
        store.get(&Key::new(namespace, &wanted.name))
    }
}

fn version_of(object: &Shared) -> String {
    let metadata = object.metadata();
    let applied = metadata.annotations.as_ref().and_then(|annotations| annotations.get(labels::APPLIED));
    ObservedInput::version_of(metadata.uid.as_deref().unwrap_or_default(), applied.map(String::as_str))
}

fn missing(wanted: &Propagated, namespace: &str) -> Problem {
    let Propagated { kind, name } = wanted;
    let label = labels::SHARE;
    let message =
        format!("spec.propagate: namespace {namespace:?} has no {kind:?} {name:?} with the label {label}=true");
    Problem::failed(Reason::RenderFailed, message)
}
