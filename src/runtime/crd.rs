//! Deleting a CRD deletes its objects, and nobody means the workloads by that. This tells the two deletions apart,
//! and keeps a cache from outliving its kind.

use std::{convert::Infallible, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::{sync::Mutex, time::Instant};

use super::{
    failure::Failure,
    path::Path,
    rest::Rest,
    store::{Health, Store},
    stored::Meta,
    timing::Timing,
    watch::follow,
};

/// How long an answer is reused. Versions go back after a restore, which takes longer than this.
const MAX_AGE: Duration = Duration::from_secs(1);

/// How often the CRD is asked for while its kind is not served and objects of it are still cached.
const RECHECK: Duration = Duration::from_secs(1);

/// As [`follow`], for a custom kind whose objects own others.
///
/// A watch can end before it has shown the deletions that a CRD's deletion brings, and no list corrects the cache then.
/// A loop would go on making things for an owner that is gone, as fast as the garbage collector deletes them.
pub async fn follow_owners<K>(store: &Store<impl Send + Sync + 'static>, rest: &Rest, timing: Timing) -> Infallible
where
    K: kube::CustomResourceExt + kube::Resource<DynamicType = ()>,
{
    tokio::select! {
        biased;
        never = follow(store, rest, Path::all::<K>(), timing) => never,
        never = empty_once_deleted(store, rest, K::crd_name()) => never,
    }
}

async fn empty_once_deleted<T: Send + Sync + 'static>(store: &Store<T>, rest: &Rest, crd_name: &str) -> Infallible {
    let crd = Path::all::<CustomResourceDefinition>().join(crd_name);
    loop {
        store.until(Health::is_unserved).await;
        let cached = store.all();
        // A gateway answers 404 too, so only the API server's word on the CRD shows that the objects are gone.
        if !cached.is_empty() && matches!(rest.get_meta(&crd).await, Ok(None)) {
            for (key, gone) in cached {
                store.evict_if(&key, |now| std::ptr::eq(now, &*gone));
            }
        }
        tokio::time::sleep(RECHECK).await;
    }
}

/// The CRD of one kind.
pub struct Crd {
    name: &'static str,
    last_found: Mutex<Option<Found>>,
}

/// The CRD was there, and not being deleted.
struct Found {
    /// The server was asked after every change up to this version of the kind.
    after_version: u64,
    asked_at: Instant,
}

impl Crd {
    pub fn of<K: kube::CustomResourceExt>() -> Self {
        Self { name: K::crd_name(), last_found: Mutex::default() }
    }

    /// Whether `deleted`, an object of `store`, may be going only because its CRD is. The server is asked, since a
    /// cache could be behind, and one answer serves all the deletions that came before the question.
    pub async fn is_deleting<T: Send + Sync + 'static>(
        &self,
        rest: &Rest,
        store: &Store<T>,
        deleted: &Meta,
    ) -> Result<bool, Failure> {
        let version = deleted.resource_version.parse().unwrap_or(u64::MAX);
        // Held while the server is asked, so that the deletions which gather meanwhile share the next question.
        let mut last_found = self.last_found.lock().await;
        if let Some(last) = &*last_found
            && version <= last.after_version
            && last.asked_at.elapsed() < MAX_AGE
        {
            return Ok(false);
        }
        let question = Found { after_version: store.position(), asked_at: Instant::now() };
        let crd = rest.get_meta(&Path::all::<CustomResourceDefinition>().join(self.name)).await?;
        let is_deleting = crd.is_none_or(|crd| crd.is_deleting());
        *last_found = if is_deleting { None } else { Some(question) };
        Ok(is_deleting)
    }
}
