//! One label-selected watch per kind that an initiator uses, started and stopped with the use.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::live::Live;
use crate::{
    api::{ObjectId, labels},
    runtime::{
        failure::Failure,
        path::Path,
        rest::Rest,
        store::{Key, Store},
        watch::{self, Pace},
    },
};

/// A kind as the member serves it.
#[derive(Clone, Debug)]
pub struct Served {
    api_version: String,
    kind: String,
    plural: String,
    pub namespaced: bool,
}

impl Served {
    /// Asks the API server for the kind of `id`. With `any_version`, another version will do if its own is gone.
    pub async fn find(rest: &Rest, id: &ObjectId, any_version: bool) -> Result<Option<Self>, Failure> {
        let found = Self::within(rest, &id.api_version, &id.kind).await?;
        if found.is_some() || !any_version || id.group().is_empty() {
            return Ok(found);
        }
        let group: Option<APIGroup> = discover(rest, &Path::root("apis").join(id.group())).await?;
        for version in group.map(|group| group.versions).unwrap_or_default() {
            if let Some(found) = Self::within(rest, &version.group_version, &id.kind).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    async fn within(rest: &Rest, api_version: &str, kind: &str) -> Result<Option<Self>, Failure> {
        let list: Option<APIResourceList> = discover(rest, &Path::group_version(api_version)).await?;
        let mut resources = list.into_iter().flat_map(|list| list.resources);
        let resource =
            resources.find(|r| r.kind == kind && !r.name.contains('/') && r.verbs.iter().any(|v| v == "watch"));
        Ok(resource.map(|resource| Self {
            api_version: api_version.to_owned(),
            kind: resource.kind,
            plural: resource.name,
            namespaced: resource.namespaced,
        }))
    }

    pub fn key(&self, namespace: &str, name: &str) -> Key {
        Key::new(if self.namespaced { namespace } else { "" }, name)
    }

    pub fn collection(&self, namespace: &str) -> Path {
        Path::collection(&self.api_version, &self.plural, self.namespaced.then_some(namespace))
    }

    pub fn read(&self, json: &str) -> Live {
        Live::read((self.api_version.split_once('/').map_or("", |(group, _)| group), &self.kind), json)
    }

    /// One object's JSON, whoever owns it. It is a list, since the controller may list any kind and get only some.
    pub async fn look(&self, rest: &Rest, namespace: &str, name: &str) -> Result<Option<String>, Failure> {
        let mut found = None;
        rest.list_each(&self.collection(namespace).named(name), |item| found = Some(item.get().to_owned())).await?;
        Ok(found)
    }
}

/// A group that is not served gets a plain 404, with no Status in it.
async fn discover<T: serde::de::DeserializeOwned>(rest: &Rest, path: &Path) -> Result<Option<T>, Failure> {
    match rest.get(path).await {
        Err(failure) if failure.code() == Some(404) => Ok(None),
        answer => answer,
    }
}

/// A watched kind. The watch ends when the last mirror lets go of it.
pub struct Kind {
    pub served: Served,
    pub store: Arc<Store<Live>>,
    _watch: AbortOnDropHandle<std::convert::Infallible>,
}

impl Kind {
    /// Why the cache cannot be trusted. A watch that failed a moment ago has missed little.
    pub fn blind(&self, pace: Pace) -> Option<String> {
        let health = self.store.health();
        match health.failing {
            Some((failure, since)) if !health.synced || since.elapsed() > pace.timeout / 2 => Some(failure.to_string()),
            _ => (!health.synced).then(|| "its first list has not come yet".to_owned()),
        }
    }

    fn is_gone(&self) -> bool {
        self.store.health().failing.is_some_and(|(failure, _)| failure.code() == Some(404))
    }
}

type Listener = Arc<dyn Fn(&ObjectId, Option<&Live>, Option<&Live>) + Send + Sync>;

struct Slot {
    kind: Arc<Kind>,
    /// No mirror used it at the last sweep.
    idle: bool,
}

pub struct Kinds {
    rest: Rest,
    selector: String,
    pace: Pace,
    listener: Listener,
    slots: Mutex<HashMap<(String, String), Slot>>,
}

impl Kinds {
    pub fn new(
        rest: Rest,
        initiator: &str,
        pace: Pace,
        listener: impl Fn(&ObjectId, Option<&Live>, Option<&Live>) + Send + Sync + 'static,
    ) -> Self {
        let selector = format!("{}={initiator}", labels::INITIATOR);
        Self { rest, selector, pace, listener: Arc::new(listener), slots: Mutex::default() }
    }

    /// The kind of `id` with its cache filled, or `None` if the member does not serve it.
    pub async fn of(&self, id: &ObjectId, any_version: bool) -> Result<Option<Arc<Kind>>, Failure> {
        let known = self.known(&(id.api_version.clone(), id.kind.clone()));
        let kind = match known {
            Some(kind) => kind,
            None => match Served::find(&self.rest, id, any_version).await? {
                Some(served) => self.start(served),
                None => return Ok(None),
            },
        };
        let settled = kind.store.until(|health| health.synced || health.failing.is_some());
        let _ = tokio::time::timeout(Duration::from_secs(5), settled).await;
        Ok(Some(kind))
    }

    fn known(&self, key: &(String, String)) -> Option<Arc<Kind>> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(key).filter(|slot| !slot.kind.is_gone())?;
        slot.idle = false;
        Some(slot.kind.clone())
    }

    fn start(&self, served: Served) -> Arc<Kind> {
        let key = (served.api_version.clone(), served.kind.clone());
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(&key).filter(|slot| !slot.kind.is_gone()) {
            return slot.kind.clone();
        }
        let reader = served.clone();
        let store = Store::reading(move |json| reader.read(json));
        let (listener, (api_version, kind)) = (self.listener.clone(), key.clone());
        store.on_change(move |key, old, new| {
            listener(
                &ObjectId { api_version: api_version.clone(), kind: kind.clone(), name: key.name.clone() },
                old,
                new,
            );
        });
        let path = Path::collection(&served.api_version, &served.plural, None).labelled(&self.selector);
        let (watched, rest, pace) = (store.clone(), self.rest.clone(), self.pace);
        let task = tokio::spawn(async move { watch::follow(&watched, &rest, path, pace).await });
        let kind = Arc::new(Kind { served, store, _watch: AbortOnDropHandle::new(task) });
        slots.insert(key, Slot { kind: kind.clone(), idle: false });
        kind
    }

    /// Stops the watches that no mirror has used since the sweep before.
    pub fn sweep(&self) {
        self.slots.lock().retain(|_, slot| {
            let unused = Arc::strong_count(&slot.kind) == 1;
            !(std::mem::replace(&mut slot.idle, unused) && unused)
        });
    }

    /// How many watches cannot be trusted.
    pub fn blind(&self) -> usize {
        self.slots.lock().values().filter(|slot| slot.kind.is_gone() || slot.kind.blind(self.pace).is_some()).count()
    }
}
