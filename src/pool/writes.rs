//! The writes that pools and claims share. Each holds only while its object is as it was read.

use kube::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use super::{start::Desk, stock::Unit};
use crate::{
    api::{InstanceDeployment, labels},
    runtime::{
        definition::Definition,
        failure::Failure,
        path::Path,
        rest::{Rest, Write},
        store::{Key, Store},
        stored::{Instance, Meta},
    },
};

/// What `kubectl delete --cascade=orphan` puts on an object.
const ORPHAN: &str = "orphan";

/// One cached object.
pub struct Guarded<'a, T> {
    rest: &'a Rest,
    store: &'a Store<T>,
    meta: &'a Meta,
    key: Key,
    path: Path,
}

pub fn add(path: &str, value: impl Serialize) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

impl<T: Send + Sync + 'static> Guarded<'_, T> {
    /// Applies JSON Patch operations. `false` if the object had changed or gone, which the cache then shows.
    pub async fn patch(&self, operations: impl IntoIterator<Item = Value>) -> Result<bool, Failure> {
        self.patch_at(&self.path, operations.into_iter().collect()).await
    }

    pub async fn set_status(&self, status: &(impl Serialize + Sync)) -> Result<bool, Failure> {
        self.patch_at(&self.path.join("status"), vec![add("/status", status)]).await
    }

    async fn patch_at(&self, path: &Path, mut operations: Vec<Value>) -> Result<bool, Failure> {
        operations.push(add("/metadata/resourceVersion", &self.meta.resource_version));
        self.settle(self.store.write(self.rest, Write::JsonPatch, path, &operations).await.map(drop)).await
    }

    /// Sets an annotation, and makes sure of our finalizer.
    pub async fn hold(&self, annotation: Option<(&str, &str)>) -> Result<bool, Failure> {
        let finalizers: Vec<_> = self.other_finalizers().chain([labels::FINALIZER]).collect();
        let mut metadata = json!({"resourceVersion": self.meta.resource_version, "finalizers": finalizers});
        if let Some((key, value)) = annotation {
            metadata["annotations"] = json!({key: value});
        }
        let written = self.store.write(self.rest, Write::Merge, &self.path, &json!({"metadata": metadata})).await;
        self.settle(written.map(drop)).await
    }

    fn other_finalizers(&self) -> impl Iterator<Item = &str> {
        self.meta.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != labels::FINALIZER)
    }

    pub async fn delete(&self) -> Result<bool, Failure> {
        self.settle(self.store.delete(self.rest, &self.key, &self.path, self.meta.same_version()).await).await
    }

    async fn settle(&self, written: Result<(), Failure>) -> Result<bool, Failure> {
        match written {
            Err(failure) if failure.is_conflict() || failure.is_not_found() => {
                self.store.refresh(self.rest, &self.key, &self.path).await.map(|()| false)
            }
            written => written.map(|()| true),
        }
    }
}

impl Desk {
    pub fn guarded<'a, K: Resource<DynamicType = ()>, T>(
        &'a self,
        store: &'a Store<T>,
        meta: &'a Meta,
    ) -> Guarded<'a, T> {
        let (key, path) = (Key::new(&meta.namespace, &meta.name), Path::within::<K>(&meta.namespace).join(&meta.name));
        Guarded { rest: &self.caches.rest, store, meta, key, path }
    }

    pub fn instance<'a>(&'a self, unit: &'a Unit) -> Guarded<'a, Instance> {
        self.guarded::<InstanceDeployment, _>(&self.caches.instances, unit.meta())
    }

    /// One that has its name already is put in the cache, and the conflict returned.
    pub async fn create(&self, namespace: &str, instance: &InstanceDeployment) -> Result<(), Failure> {
        let (store, rest) = (&self.caches.instances, &self.caches.rest);
        let (path, name) = (Path::within::<InstanceDeployment>(namespace), instance.metadata.name.as_deref());
        let written = store.write(rest, Write::Create, &path, instance).await;
        if let (Err(failure), Some(name)) = (&written, name)
            && failure.is_conflict()
        {
            store.refresh(rest, &Key::new(namespace, name), &path.join(name)).await?;
        }
        written.map(drop)
    }

    /// For a deleted pool or claim: removes the instances that it owns, and then lets it go.
    ///
    /// Its finalizer keeps the garbage collector away until then, so that instances can be set free when the owner
    /// only goes with its CRD.
    pub async fn dissolve<K, T>(
        &self,
        crd: &Definition,
        store: &Store<T>,
        meta: &Meta,
        owned: &[Unit],
    ) -> Result<(), Failure>
    where
        K: Resource<DynamicType = ()>,
        T: Send + Sync + 'static,
    {
        let owner = self.guarded::<K, T>(store, meta);
        let others: Vec<_> = owner.other_finalizers().collect();
        if owned.is_empty() && others.len() < meta.finalizers.len() {
            return owner.patch([add("/metadata/finalizers", others)]).await.map(drop);
        }
        let running: Vec<_> = owned.iter().filter(|unit| !unit.meta().is_deleting()).collect();
        let sets_free =
            !running.is_empty() && (others.contains(&ORPHAN) || crd.took(&self.caches.rest, store, meta).await?);
        for unit in running {
            // Either write, and a conflict too, changes the cache and so brings the owner's next run.
            if sets_free {
                let kept: Vec<_> = unit.meta().owner_references.iter().filter(|other| other.uid != meta.uid).collect();
                self.instance(unit).patch([add("/metadata/ownerReferences", kept)]).await?;
            } else {
                self.instance(unit).delete().await?;
            }
        }
        Ok(())
    }
}
