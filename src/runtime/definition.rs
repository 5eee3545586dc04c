//! Deleting a CRD deletes its objects, and nobody means the workloads by that. This tells the two deletions apart.

use std::time::{Duration, Instant};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::sync::Mutex;

use super::{
    failure::{Failure, found},
    path::Path,
    rest::Rest,
    store::{Cached, Store},
    stored::Meta,
};

/// Versions go back after a restore, which takes longer than this.
const MEMORY: Duration = Duration::from_secs(1);

/// The CRD of one kind.
pub struct Definition {
    name: &'static str,
    /// It was found standing after every deletion up to this version of the kind.
    stood: Mutex<Option<(u64, Instant)>>,
}

impl Definition {
    pub fn of<K: kube::CustomResourceExt>() -> Self {
        Self { name: K::crd_name(), stood: Mutex::default() }
    }

    /// Whether `deleted`, an object of `store`, may be going only because its CRD is. The server is asked, since a
    /// cache could be behind, and one answer serves all the deletions that came before the question.
    pub async fn took<T: Send + Sync + 'static>(
        &self,
        rest: &Rest,
        store: &Store<T>,
        deleted: &Meta,
    ) -> Result<bool, Failure> {
        let version = deleted.resource_version.parse().unwrap_or(u64::MAX);
        // Held while the server is asked, so that the deletions which gather meanwhile share the next question.
        let mut stood = self.stood.lock().await;
        if stood.is_some_and(|(position, at)| version <= position && at.elapsed() < MEMORY) {
            return Ok(false);
        }
        let asked = (store.position(), Instant::now());
        let crd = found(rest.metadata_only().read(&Path::all::<CustomResourceDefinition>().join(self.name)).await)?;
        let is_going = crd.is_none_or(|json| Meta::read(&String::from_utf8_lossy(&json)).is_deleting());
        *stood = (!is_going).then_some(asked);
        Ok(is_going)
    }
}
