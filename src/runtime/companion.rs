//! Companion Secrets: they hold the data of a mirror's Secrets, beside it in an outbox or an inbox.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};

use super::{
    failure::Failure,
    path::Path,
    rest::{Rest, Write},
    store::{Key, Store},
    stored::new_meta,
};
use crate::api::{InstanceMirrorSpec, labels, names};

/// The companions of one mirror.
pub struct Companions<'a, T> {
    pub rest: &'a Rest,
    pub store: &'a Store<T>,
    /// [`labels::OUTBOX`] or [`labels::INBOX`].
    pub side: &'a str,
    pub mirror: &'a Key,
}

impl<T: Send + Sync + 'static> Companions<'_, T> {
    pub fn has(&self, name: &str) -> bool {
        self.store.get(&Key::new(&self.mirror.namespace, name)).is_some()
    }

    pub async fn create(&self, name: &str, data: &BTreeMap<String, ByteString>) -> Result<(), Failure> {
        let mut metadata = new_meta(name, &[(labels::BOX, self.side)]);
        metadata.annotations = Some([(labels::MIRROR.to_owned(), self.mirror.name.clone())].into());
        let secret = Secret { metadata, data: Some(data.clone()), immutable: Some(true), ..Secret::default() };
        let secrets = Path::within::<Secret>(&self.mirror.namespace);
        match self.store.write(self.rest, Write::Create, &secrets, &secret).await {
            // Its name is a hash of its content, so the one that exists is the one that is wanted.
            Err(failure) if failure.is_conflict() => {
                self.store.refresh(self.rest, &Key::new(&self.mirror.namespace, name), &secrets.join(name)).await
            }
            written => written.map(drop),
        }
    }

    /// Deletes those that none of `specs` refers to.
    pub async fn prune(&self, specs: &[Option<&InstanceMirrorSpec>]) -> Result<(), Failure> {
        for (key, _) in self.store.prefixed(&names::companion_prefix(&self.mirror.name)) {
            let mut used = specs.iter().flatten().flat_map(|spec| spec.companions());
            if key.namespace == self.mirror.namespace && !used.any(|name| name == key.name) {
                let path = Path::within::<Secret>(&key.namespace).join(&key.name);
                self.store.delete(self.rest, &key, &path, Default::default()).await?;
            }
        }
        Ok(())
    }
}
