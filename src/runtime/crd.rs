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
    crd: Meta,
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
            return Ok(was_installed_again(&last.crd, deleted));
        }
        let (after_version, asked_at) = (store.position(), Instant::now());
        let crd = rest.get_meta(&Path::all::<CustomResourceDefinition>().join(self.name)).await?;
        *last_found = crd.filter(|crd| !crd.is_deleting()).map(|crd| Found { after_version, asked_at, crd });
        Ok(last_found.as_ref().is_none_or(|found| was_installed_again(&found.crd, deleted)))
    }
}

/// Whether `deleted` went with an earlier CRD of this name, and is only left in a cache that is behind.
fn was_installed_again(crd: &Meta, deleted: &Meta) -> bool {
    // Times are in whole seconds, and the API servers' clocks may differ, so neither comparison is enough alone.
    crd.creation_timestamp > deleted.creation_timestamp && crd.creation_timestamp >= deleted.deletion_timestamp
}

#[cfg(test)]
mod tests {
    use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

    use super::*;

    #[test]
    fn only_a_crd_that_is_newer_than_the_object_and_its_deletion_is_another() {
        let at = |second| Some(Time(Timestamp::from_second(second).unwrap()));
        let cases = [
            // The CRD's creation, the object's, its deletion, and whether the CRD is another.
            (0, 10, 20, false),
            (10, 10, 10, false),
            (11, 10, 20, false),
            (20, 10, 20, true),
            (30, 10, 20, true),
        ];
        for (installed, created, deleted, expected) in cases {
            let crd = Meta { creation_timestamp: at(installed), ..Meta::default() };
            let object = Meta { creation_timestamp: at(created), deletion_timestamp: at(deleted), ..Meta::default() };
            assert_eq!(was_installed_again(&crd, &object), expected, "{installed} {created} {deleted}");
        }
    }
}
