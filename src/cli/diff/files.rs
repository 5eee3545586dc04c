//! Sorts the objects of the user's files, and gives each as it would be after `kubectl apply`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

use super::dry_run;
use crate::{
    api::{InstanceDeployment, InstanceDeploymentSpec, ObjectId, Propagated, PropagatedKind},
    cli::{instance, output},
    documents::Document,
    render::Shared,
    runtime::{
        path::Path,
        rest::{self, Rest},
        stored::Instance,
        text,
    },
};

/// An instance as it is and as it would be.
pub struct Subject {
    pub namespace: String,
    pub name: String,
    pub before: Option<InstanceDeploymentSpec>,
    pub after: InstanceDeploymentSpec,
}

pub struct Files<'a> {
    rest: &'a Rest,
    manager: Option<&'a str>,
    /// By namespace and name.
    instances: BTreeMap<(String, String), Document>,
    /// By namespace.
    shared: BTreeMap<(String, Propagated), Document>,
}

impl<'a> Files<'a> {
    /// `forced` is the namespace that `-n` gave.
    pub fn sort(
        rest: &'a Rest,
        documents: Vec<Document>,
        forced: Option<&str>,
        manager: Option<&'a str>,
    ) -> Result<Self> {
        let mut files = Self { rest, manager, instances: BTreeMap::new(), shared: BTreeMap::new() };
        for document in documents {
            let (id, place) = (ObjectId::of(&document.value), document.place.clone());
            ensure!(
                !id.api_version.is_empty() && !id.kind.is_empty(),
                "{place}: an object needs an apiVersion and a kind"
            );
            let kind = match id.group_kind() {
                ("fedsync.io", "InstanceDeployment") => None,
                ("", "ConfigMap") => Some(PropagatedKind::ConfigMap),
                ("", "Secret") => Some(PropagatedKind::Secret),
                (group, kind) => {
                    let is_misspelt = kind.eq_ignore_ascii_case("InstanceDeployment");
                    ensure!(
                        !is_misspelt,
                        "{place}: an instance is an InstanceDeployment of fedsync.io, not a {kind} of {group:?}"
                    );
                    output::note(&text::line(&format!("{place}: skipped {id}, which is no instance"), 1024));
                    continue;
                }
            };
            ensure!(!id.name.is_empty(), "{place}: the {} has no metadata.name", id.kind);
            let written = document.value["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
            if let Some((written, forced)) = written.zip(forced).filter(|(written, forced)| written != forced) {
                bail!("{place}: {id} is in namespace {written:?}, but -n says {forced:?}");
            }
            let namespace = written.unwrap_or(rest.default_namespace()).to_owned();
            let earlier = match kind {
                None => files.instances.insert((namespace, id.name.clone()), document),
                Some(kind) => files.shared.insert((namespace, Propagated { kind, name: id.name.clone() }), document),
            };
            if let Some(earlier) = earlier {
                bail!("{place}: {id} is also at {}", earlier.place);
            }
        }
        ensure!(
            !files.instances.is_empty() || !files.shared.is_empty(),
            "the input holds no InstanceDeployment, ConfigMap or Secret"
        );
        Ok(files)
    }

    /// The files' instances, and those on the cluster that propagate one of the files' ConfigMaps or Secrets.
    pub async fn subjects(&self) -> Result<Vec<Subject>> {
        let mut subjects = Vec::new();
        for ((namespace, name), Document { value, place }) in &self.instances {
            let collection = Path::within::<InstanceDeployment>(namespace);
            let applied =
                dry_run::apply(self.rest, &collection, name, value, self.manager).await.context(place.clone())?;
            let spec = |object: &Value| serde_json::from_value(object["spec"].clone());
            let after = spec(&applied.after).with_context(|| format!("{place}: the spec cannot be read"))?;
            let before = applied.before.and_then(|before| spec(&before).ok());
            subjects.push(Subject { namespace: namespace.clone(), name: name.clone(), before, after });
        }
        let mut namespaces: Vec<_> = self.shared.keys().map(|(namespace, _)| namespace).collect();
        namespaces.dedup();
        for namespace in namespaces {
            let listed = instance::list(self.rest, &Path::within::<InstanceDeployment>(namespace)).await;
            for Instance { meta, spec, .. } in listed.map_err(instance::explained)? {
                let is_given = self.instances.contains_key(&(namespace.clone(), meta.name.clone()));
                let Some(spec) = spec.ok().filter(|_| !is_given && !meta.is_deleting()) else { continue };
                if spec.workload.propagate.iter().any(|one| self.shared.contains_key(&(namespace.clone(), one.clone())))
                {
                    subjects.push(Subject {
                        namespace: meta.namespace,
                        name: meta.name,
                        before: Some(spec.clone()),
                        after: spec,
                    });
                }
            }
        }
        Ok(subjects)
    }

    /// A propagated object: from the files if they have it, or else as it is on the cluster.
    pub async fn propagated(&self, namespace: &str, wanted: &Propagated) -> Result<Option<Shared>> {
        let collection = match wanted.kind {
            PropagatedKind::ConfigMap => Path::within::<ConfigMap>(namespace),
            PropagatedKind::Secret => Path::within::<Secret>(namespace),
        };
        let object = match self.shared.get(&(namespace.to_owned(), wanted.clone())) {
            Some(Document { value, place }) => {
                let applied = dry_run::apply(self.rest, &collection, &wanted.name, value, self.manager).await;
                Some(applied.context(place.clone())?.after)
            }
            None => self.rest.get::<Value>(&collection.join(&wanted.name)).await?,
        };
        let Some(json) = object.map(|object| object.to_string()) else { return Ok(None) };
        Ok(Some(match wanted.kind {
            PropagatedKind::ConfigMap => Shared::ConfigMap(rest::parse(json.as_bytes())?),
            PropagatedKind::Secret => Shared::Secret(rest::parse(json.as_bytes())?),
        }))
    }
}
