//! One label-selected watch for each kind that an initiator uses, started and stopped with the use.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::{
    live::Live,
    served::{Served, Version},
};
use crate::{
    api::{ObjectId, labels},
    runtime::{
        failure::Failure,
        rest::Rest,
        store::{Key, Store},
        timing::Timing,
        watch,
    },
};

/// How long a reconcile waits for a new watch's first list.
const FIRST_LIST: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindName {
    api_version: String,
    kind: String,
}

impl KindName {
    pub fn of(id: &ObjectId) -> Self {
        Self { api_version: id.api_version.clone(), kind: id.kind.clone() }
    }

    fn object(&self, key: &Key) -> ObjectId {
        let namespace = Some(key.namespace.clone()).filter(|namespace| !namespace.is_empty());
        ObjectId { api_version: self.api_version.clone(), kind: self.kind.clone(), name: key.name.clone(), namespace }
    }
}

/// A kind and its cache. The watch goes on for as long as a mirror holds this.
pub struct WatchedKind {
    pub served: Served,
    pub store: Arc<Store<Live>>,
    /// A watch that has failed for less than this has missed little, and its cache is still used.
    grace: Duration,
    turns: Mutex<BTreeMap<Key, Weak<tokio::sync::Mutex<()>>>>,
    _watch: AbortOnDropHandle<Infallible>,
}

impl WatchedKind {
    /// Why the cache cannot be trusted, if it cannot.
    pub fn outage(&self) -> Option<String> {
        let health = self.store.health();
        match health.failing {
            Some((failure, since)) if !health.synced || since.elapsed() > self.grace => Some(failure.to_string()),
            _ if !health.synced => Some("its first list has not come yet".to_owned()),
            _ => None,
        }
    }

    /// Waits until no other mirror of the link is writing this object, and keeps them from it while the guard lives.
    pub async fn take_turn(&self, key: &Key) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(key).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(key.clone(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    /// Whether the server has stopped serving it, as when its CRD is deleted.
    fn is_gone(&self) -> bool {
        self.store.health().is_unserved()
    }
}

/// Is called with an object, whose namespace is spelt out, and its state before and after each change.
type Listener = Arc<dyn Fn(&ObjectId, Option<&Live>, Option<&Live>) + Send + Sync>;

struct Watch {
    kind: Arc<WatchedKind>,
    was_unused_at_last_sweep: bool,
}

/// The watches of one link.
pub struct Kinds {
    rest: Rest,
    selector: String,
    timing: Timing,
    listener: Listener,
    watches: Mutex<BTreeMap<KindName, Watch>>,
}

impl Kinds {
    pub fn new(
        rest: Rest,
        initiator: &str,
        timing: Timing,
        listener: impl Fn(&ObjectId, Option<&Live>, Option<&Live>) + Send + Sync + 'static,
    ) -> Self {
        let selector = format!("{}={initiator}", labels::INITIATOR);
        Self { rest, selector, timing, listener: Arc::new(listener), watches: Mutex::default() }
    }

    /// The kind of `id` with its cache filled, or `None` if the member does not serve it.
    pub async fn watch(&self, id: &ObjectId, version: Version) -> Result<Option<Arc<WatchedKind>>, Failure> {
        let kind = match self.already_watched(&KindName::of(id)) {
            Some(kind) => kind,
            None => match Served::find(&self.rest, id, version).await? {
                Some(served) => self.start(served),
                None => return Ok(None),
            },
        };
        let first_answer = kind.store.until(|health| health.synced || health.failing.is_some());
        // A watch that takes longer shows as an outage.
        let _ = tokio::time::timeout(FIRST_LIST, first_answer).await;
        Ok(Some(kind))
    }

    fn already_watched(&self, name: &KindName) -> Option<Arc<WatchedKind>> {
        let mut watches = self.watches.lock();
        let watch = watches.get_mut(name).filter(|watch| !watch.kind.is_gone())?;
        watch.was_unused_at_last_sweep = false;
        Some(watch.kind.clone())
    }

    fn start(&self, served: Served) -> Arc<WatchedKind> {
        let name = KindName { api_version: served.api_version.clone(), kind: served.kind.clone() };
        let mut watches = self.watches.lock();
        // Another reconcile may have started it while this one asked the server.
        if let Some(watch) = watches.get(&name)
            && !watch.kind.is_gone()
        {
            return watch.kind.clone();
        }
        let store = self.new_store(served.clone(), name.clone());
        let task = tokio::spawn({
            let (store, rest, timing) = (store.clone(), self.rest.clone(), self.timing);
            let path = served.all_namespaces().labelled(&self.selector);
            async move { watch::follow(&store, &rest, path, timing).await }
        });
        let grace = self.timing.member_timeout / 2;
        let kind = Arc::new(WatchedKind {
            served,
            store,
            grace,
            turns: Mutex::default(),
            _watch: AbortOnDropHandle::new(task),
        });
        watches.insert(name, Watch { kind: kind.clone(), was_unused_at_last_sweep: false });
        kind
    }

    fn new_store(&self, served: Served, name: KindName) -> Arc<Store<Live>> {
        let store = Store::reading(move |json| served.parse(json));
        let listener = self.listener.clone();
        store.on_change(move |key, old, new| listener(&name.object(key), old, new));
        store
    }

    /// Stops the watches that no mirror has used since the sweep before.
    pub fn sweep(&self) {
        self.watches.lock().retain(|_, watch| {
            let is_unused = Arc::strong_count(&watch.kind) == 1;
            let should_stop = is_unused && watch.was_unused_at_last_sweep;
            watch.was_unused_at_last_sweep = is_unused;
            !should_stop
        });
    }

    /// How many watches cannot be trusted.
    pub fn outages(&self) -> usize {
        self.watches.lock().values().filter(|watch| watch.kind.is_gone() || watch.kind.outage().is_some()).count()
    }
}
