//! A cache of one kind that also shows its owner's own writes, so that a reconciler never reads a state older
//! than its last write. That is why it is not kube's reflector store, which only a watch can feed.

mod contents;
mod entries;
mod header;
mod health;
mod index;
mod key;

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use parking_lot::RwLock;
use serde::Serialize;

pub(super) use self::header::Header;
use self::{
    contents::{Change, Contents},
    entries::{Entries, Entry},
};
pub use self::{entries::Usage, health::Health, index::Index, key::Key};
use super::{
    failure::{Failure, found},
    path::Path,
    rest::{Rest, Write},
    signal::Signal,
};

/// The part of an object that a cache keeps.
pub trait Cached: Send + Sync + 'static {
    /// Reads an object. It cannot fail: an object that does not parse is still present.
    fn read(json: &str) -> Self;
}

type Listener<T> = Box<dyn Fn(&Key, Option<&T>, Option<&T>) + Send + Sync>;

pub struct Store<T> {
    read: Box<dyn Fn(&str) -> T + Send + Sync>,
    contents: RwLock<Contents<T>>,
    limit: RwLock<Option<Usage>>,
    listeners: RwLock<Vec<Listener<T>>>,
    event_listeners: RwLock<Vec<Listener<T>>>,
    pub(super) health: Arc<Signal<Health>>,
}

/// What the server's answer to a delete says of the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleted {
    Gone,
    /// It stays for its finalizers or its grace period.
    Terminating,
}

/// A list on its way in. The cache shows none of it until it is whole.
pub(super) struct Listing<T>(Entries<T>);

impl<T: Cached> Store<T> {
    pub fn new() -> Arc<Self> {
        Self::reading(T::read)
    }
}

/// Setting up.
impl<T: Send + Sync + 'static> Store<T> {
    /// A cache whose objects `read` makes, as [`Cached::read`] would.
    pub fn reading(read: impl Fn(&str) -> T + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            read: Box::new(read),
            contents: RwLock::new(Contents::new()),
            limit: RwLock::default(),
            listeners: RwLock::default(),
            event_listeners: RwLock::default(),
            health: Arc::default(),
        })
    }

    /// Adds an index, which is current before any listener hears of a change. `values_of` must give the same values
    /// each time for one object, and must not use the store.
    pub fn index<V>(&self, values_of: impl Fn(&Key, &T) -> Vec<V> + Send + Sync + 'static) -> Index<V, T>
    where
        V: Ord + Send + Sync + 'static,
    {
        let index = Index::new(values_of);
        self.contents.write().add_index(Box::new(index.clone()));
        index
    }

    /// Calls `listener` with the key, the old value and the new one after each change, our own writes included.
    /// Listeners are called in the order in which they were added.
    pub fn on_change(&self, listener: impl Fn(&Key, Option<&T>, Option<&T>) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    /// As [`Self::on_change`], for an `owner` that holds this store and so must not be kept alive by it.
    pub fn route<O: Send + Sync + 'static>(&self, owner: &Arc<O>, handle: fn(&O, &Key, Option<&T>, Option<&T>)) {
        let owner = Arc::downgrade(owner);
        self.on_change(move |key, old, new| {
            if let Some(owner) = owner.upgrade() {
                handle(&owner, key, old, new);
            }
        });
    }

    /// As [`Self::on_change`], for only the versions that a watch event brings, and before the other listeners. A watch
    /// skips no version, as a list or an answer may, so nothing lies between the old value and the new one.
    pub fn on_watch_event(&self, listener: impl Fn(&Key, Option<&T>, Option<&T>) + Send + Sync + 'static) {
        self.event_listeners.write().push(Box::new(listener));
    }

    /// Past `limit` the watch fails, and the cache stays as it was: a part of a list would read as absence.
    pub fn limit_to(&self, limit: Usage) {
        *self.limit.write() = Some(limit);
    }

    fn notify(&self, changes: impl IntoIterator<Item = Change<T>>) {
        for Change { key, old, new } in changes {
            for listener in self.listeners.read().iter() {
                listener(&key, old.as_deref(), new.as_deref());
            }
        }
    }
}

/// Reading. Several objects come in key order.
impl<T: Send + Sync + 'static> Store<T> {
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.contents.read().entries.value(key).cloned()
    }

    pub fn all(&self) -> Vec<(Key, Arc<T>)> {
        self.prefixed("")
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<(Key, Arc<T>)> {
        let entries = &self.contents.read().entries;
        entries.keys_in(namespace).filter_map(|key| entries.value(&key).map(|value| (key, value.clone()))).collect()
    }

    /// The objects of this name, in every namespace.
    pub fn named(&self, name: &str) -> Vec<(Key, Arc<T>)> {
        self.contents.read().entries.values_from(name).take_while(|(key, _)| key.name == name).map(owned).collect()
    }

    /// How many objects have this name.
    pub fn count_named(&self, name: &str) -> usize {
        self.contents.read().entries.values_from(name).take_while(|(key, _)| key.name == name).count()
    }

    /// The objects whose names start with `prefix`, in every namespace.
    pub fn prefixed(&self, prefix: &str) -> Vec<(Key, Arc<T>)> {
        let entries = &self.contents.read().entries;
        entries.values_from(prefix).take_while(|(key, _)| key.name.starts_with(prefix)).map(owned).collect()
    }

    /// The objects that pass `test`, which must not use the store. It looks at every one: for events, use an index.
    pub fn matching(&self, test: impl Fn(&Key, &T) -> bool) -> Vec<(Key, Arc<T>)> {
        self.contents.read().entries.values_from("").filter(|(key, value)| test(key, value)).map(owned).collect()
    }

    pub fn usage(&self, namespace: &str) -> Usage {
        self.contents.read().entries.usage_in(namespace)
    }

    pub fn health(&self) -> Health {
        self.health.get()
    }

    /// Waits until the watch's health passes `test`.
    pub async fn until(&self, test: impl FnMut(&Health) -> bool) {
        self.health.until(test).await;
    }

    /// The version up to which the watch has delivered everything.
    pub(super) fn position(&self) -> u64 {
        self.contents.read().position
    }
}

fn owned<T>((key, value): (&Key, &Arc<T>)) -> (Key, Arc<T>) {
    (key.clone(), value.clone())
}

/// Calls whose answers go into the cache. `Writer` has the typed ones.
impl<T: Send + Sync + 'static> Store<T> {
    pub async fn write(&self, rest: &Rest, how: Write, path: &Path, body: &impl Serialize) -> Result<Arc<T>, Failure> {
        self.keep(&rest.write(how, path, body).await?)
    }

    /// Deletes an object if `preconditions` still hold. One that is already gone counts as deleted.
    pub async fn delete(
        &self,
        rest: &Rest,
        key: &Key,
        path: &Path,
        preconditions: Preconditions,
    ) -> Result<(), Failure> {
        let options = DeleteOptions { preconditions: Some(preconditions), ..DeleteOptions::default() };
        self.delete_with(rest, key, path, &options).await.map(drop)
    }

    pub async fn delete_with(
        &self,
        rest: &Rest,
        key: &Key,
        path: &Path,
        options: &DeleteOptions,
    ) -> Result<Deleted, Failure> {
        let cached_version = self.version_of(key);
        match found(rest.write(Write::Delete, path, options).await)? {
            Some(answer) if Header::of(&String::from_utf8_lossy(&answer)).is_terminating() => {
                self.keep(&answer)?;
                Ok(Deleted::Terminating)
            }
            _ => {
                self.evict(key, cached_version);
                Ok(Deleted::Gone)
            }
        }
    }

    /// Asks the server about one object, for when a write may or may not have gone through.
    pub async fn refresh(&self, rest: &Rest, key: &Key, path: &Path) -> Result<(), Failure> {
        let cached_version = self.version_of(key);
        if let Some(answer) = found(rest.read(path).await)? {
            self.keep(&answer)?;
        } else {
            self.evict(key, cached_version);
        }
        Ok(())
    }

    /// Puts an object that the server just sent in the cache, unless the watch is already past it.
    pub fn keep(&self, answer: &[u8]) -> Result<Arc<T>, Failure> {
        self.keep_as(answer, &self.read)
    }

    /// As [`Self::keep`], for a caller that knows what it has written, and so has asked only for the metadata.
    pub fn keep_as(&self, answer: &[u8], read: impl FnOnce(&str) -> T) -> Result<Arc<T>, Failure> {
        let json = str::from_utf8(answer).unwrap_or_default();
        let header = Header::of(json);
        let key = header.key();
        if key.name.is_empty() {
            return Err(Failure::Garbled("it holds no object".to_owned()));
        }
        let value = Arc::new(read(json));
        let change = self.contents.write().answered(key, Entry::new(&header, json, value.clone()));
        self.notify(change);
        Ok(value)
    }

    /// Shows that the cached object is gone, if `is_it` says that it is the one that our write has ended.
    pub fn evict_if(&self, key: &Key, is_it: impl Fn(&T) -> bool) {
        let cached_version = self.version_of(key);
        if self.get(key).is_some_and(|value| is_it(&value)) {
            self.evict(key, cached_version);
        }
    }

    fn version_of(&self, key: &Key) -> Option<u64> {
        self.contents.read().entries.get(key).map(|entry| entry.version)
    }

    fn evict(&self, key: &Key, cached_version: Option<u64>) {
        let Some(version) = cached_version else { return };
        let change = self.contents.write().found_gone(key, version);
        self.notify(change);
    }
}

/// What a watch feeds in.
impl<T: Send + Sync + 'static> Store<T> {
    pub(super) fn watch_applied(&self, header: &Header, json: &str) -> Result<(), Failure> {
        let key = header.key();
        // The echo of our own write is not even parsed, and no lock is held while anything else is.
        let is_past = self.contents.read().is_past(&key, header);
        let entry = if is_past { None } else { Some(self.entry(header, json)) };
        let change = self.contents.write().watch_applied(key, header, entry);
        if let Some(Change { key, old, new }) = &change {
            for listener in self.event_listeners.read().iter() {
                listener(key, old.as_deref(), new.as_deref());
            }
        }
        self.notify(change);
        let usage = self.contents.read().entries.total_usage();
        self.check_limit(usage)
    }

    pub(super) fn watch_deleted(&self, header: &Header) {
        let change = self.contents.write().watch_deleted(header.key(), header.version());
        self.notify(change);
    }

    pub(super) fn begin_list(&self) -> Listing<T> {
        self.contents.write().begin_list();
        Listing(Entries::default())
    }

    pub(super) fn add_listed(&self, listing: &mut Listing<T>, header: &Header, json: &str) -> Result<(), Failure> {
        listing.0.insert(header.key(), self.entry(header, json));
        self.check_limit(listing.0.total_usage())
    }

    pub(super) fn end_list(&self, listing: Listing<T>, list_version: u64) {
        let changes = self.contents.write().end_list(listing.0, list_version);
        self.health.update(|health| health.synced = true);
        self.notify(changes);
    }

    /// Whether the cache holds these objects at these versions, and no others.
    pub(super) fn holds_exactly(&self, versions: &BTreeMap<Key, u64>) -> bool {
        let entries = &self.contents.read().entries;
        let present = entries.iter().filter(|(_, entry)| entry.value.is_some());
        present.map(|(key, entry)| (key, &entry.version)).eq(versions)
    }

    /// Tells the listeners of every object, as the first list did.
    pub(super) fn replay(&self) {
        self.notify(self.all().into_iter().map(|(key, value)| Change { key, old: None, new: Some(value) }));
    }

    fn entry(&self, header: &Header, json: &str) -> Entry<T> {
        Entry::new(header, json, Arc::new((self.read)(json)))
    }

    pub(super) fn check_limit(&self, usage: Usage) -> Result<(), Failure> {
        match *self.limit.read() {
            Some(limit) if usage.exceeds(limit) => {
                Err(Failure::TooMuch { objects: limit.objects, mebibytes: limit.bytes >> 20 })
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
