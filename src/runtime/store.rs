//! A cache of one kind that also shows its owner's own writes, so that a reconciler never reads a state older
//! than its last write.

mod entries;

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::Instant};

pub use self::entries::Usage;
use self::entries::{Entries, Entry};
use super::{
    failure::{Failure, found},
    path::Path,
    queue::Item,
    rest::{Rest, Write},
};

/// Sorted by name first, so that one name can be found across namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Key {
    #[serde(default)]
    pub name: String,
    /// Empty for a cluster-wide object.
    #[serde(default)]
    pub namespace: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { name: name.to_owned(), namespace: namespace.to_owned() }
    }
}

impl Item for Key {
    fn group(&self) -> &str {
        &self.namespace
    }
}

/// The part of an object that a cache keeps.
pub trait Cached: Send + Sync + 'static {
    /// Reads an object. It cannot fail: an object that does not parse is still present.
    fn read(json: &str) -> Self;
}

/// Whether the cache follows the server.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// A list has come through, so an object that is not in the cache did not exist.
    pub synced: bool,
    /// The last failure, and when the watch stopped working.
    pub failing: Option<(Failure, Instant)>,
}

impl Health {
    pub fn works(&self) -> bool {
        self.synced && self.failing.is_none()
    }

    /// Whether the cache cannot be from before a restore. A kind whose CRD is deleted has nothing to catch up with.
    pub fn is_current(&self) -> bool {
        self.failing.as_ref().is_none_or(|(failure, _)| failure.code() == Some(404))
    }
}

struct State<T> {
    entries: Entries<T>,
    limit: Option<Usage>,
    /// The watch has delivered everything up to this version.
    position: u64,
    lists: u64,
}

type Listener<T> = Box<dyn Fn(&Key, Option<&T>, Option<&T>) + Send + Sync>;

pub struct Store<T> {
    read: Box<dyn Fn(&str) -> T + Send + Sync>,
    state: RwLock<State<T>>,
    listeners: RwLock<Vec<Listener<T>>>,
    pub(super) health: watch::Sender<Health>,
}

#[derive(Default, Deserialize)]
pub(super) struct Head {
    #[serde(default)]
    kind: String,
    #[serde(default)]
    pub metadata: HeadMeta,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct HeadMeta {
    uid: String,
    name: String,
    namespace: String,
    pub resource_version: String,
    deletion_timestamp: Option<serde::de::IgnoredAny>,
    deletion_grace_period_seconds: Option<i64>,
    finalizers: Vec<serde::de::IgnoredAny>,
}

impl Head {
    pub(super) fn of(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    pub(super) fn key(&self) -> Key {
        Key::new(&self.metadata.namespace, &self.metadata.name)
    }

    pub(super) fn uid(&self) -> u64 {
        std::hash::BuildHasher::hash_one(
            &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(),
            &self.metadata.uid,
        )
    }

    /// Kubernetes orders the versions of one kind as integers.
    pub(super) fn version(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or_default()
    }
}

impl<T: Cached> Store<T> {
    pub fn new() -> Arc<Self> {
        Self::reading(T::read)
    }
}

impl<T: Send + Sync + 'static> Store<T> {
    /// A cache whose objects `read` makes, as [`Cached::read`] would.
    pub fn reading(read: impl Fn(&str) -> T + Send + Sync + 'static) -> Arc<Self> {
        let state = RwLock::new(State { entries: Entries::default(), limit: None, position: 0, lists: 0 });
        Arc::new(Self { read: Box::new(read), state, listeners: RwLock::default(), health: watch::Sender::default() })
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
            owner.upgrade().into_iter().for_each(|owner| handle(&owner, key, old, new))
        });
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.state.read().entries.get(key)?.value.clone()
    }

    pub fn all(&self) -> Vec<(Key, Arc<T>)> {
        self.scan("", |_| true)
    }

    /// The objects of this name, in every namespace.
    pub fn named(&self, name: &str) -> Vec<(Key, Arc<T>)> {
        self.scan(name, |key| key.name == name)
    }

    /// The objects whose names start with `prefix`, in every namespace.
    pub fn prefixed(&self, prefix: &str) -> Vec<(Key, Arc<T>)> {
        self.scan(prefix, |key| key.name.starts_with(prefix))
    }

    /// The objects that pass `test`. It looks at every one, and must not use the store.
    pub fn matching(&self, test: impl Fn(&Key, &T) -> bool) -> Vec<(Key, Arc<T>)> {
        let state = self.state.read();
        let present = state.entries.iter().filter_map(|(key, entry)| Some((key, entry.value.as_ref()?)));
        present.filter(|(key, value)| test(key, value)).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    fn scan(&self, from: &str, within: impl Fn(&Key) -> bool) -> Vec<(Key, Arc<T>)> {
        let state = self.state.read();
        let range = state.entries.range(Key::new("", from)..).take_while(|(key, _)| within(key));
        range.filter_map(|(key, entry)| Some((key.clone(), entry.value.clone()?))).collect()
    }

    /// The version up to which the watch has delivered everything.
    pub(super) fn position(&self) -> u64 {
        self.state.read().position
    }

    pub fn usage(&self, namespace: &str) -> Usage {
        self.state.read().entries.within(namespace)
    }

    /// Past `limit` the watch fails, and the cache stays as it was: a part of a list would read as absence.
    pub fn limit_to(&self, limit: Usage) {
        self.state.write().limit = Some(limit);
    }

    pub(super) fn check_size(&self) -> Result<(), Failure> {
        let held = self.state.read().entries.total();
        self.check(held)
    }

    fn check(&self, usage: Usage) -> Result<(), Failure> {
        let passed = self.state.read().limit.filter(|limit| usage.exceeds(*limit));
        passed.map_or(Ok(()), |Usage { objects, bytes }| Err(Failure::TooMuch { objects, mebibytes: bytes >> 20 }))
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    /// Waits until the watch's health passes `test`.
    pub async fn until(&self, test: impl FnMut(&Health) -> bool) {
        let _ = self.health.subscribe().wait_for(test).await;
    }

    /// Writes, and puts the server's answer in the cache.
    pub async fn write(&self, rest: &Rest, how: Write, path: &Path, body: &impl Serialize) -> Result<Arc<T>, Failure> {
        self.keep(&rest.write(how, path, body).await?)
    }

    /// Deletes an object if `preconditions` still hold, and shows that in the cache. One that is already gone counts
    /// as deleted.
    pub async fn delete(
        &self,
        rest: &Rest,
        key: &Key,
        path: &Path,
        preconditions: Preconditions,
    ) -> Result<(), Failure> {
        let options = DeleteOptions { preconditions: Some(preconditions), ..DeleteOptions::default() };
        self.delete_with(rest, key, path, &options).await
    }

    pub async fn delete_with(
        &self,
        rest: &Rest,
        key: &Key,
        path: &Path,
        options: &DeleteOptions,
    ) -> Result<(), Failure> {
        let before = self.version_of(key);
        let answer = found(rest.write(Write::Delete, path, options).await)?.unwrap_or_default();
        let head: Head = serde_json::from_slice(&answer).unwrap_or_default();
        let meta = &head.metadata;
        let lingers = !meta.finalizers.is_empty() || meta.deletion_grace_period_seconds.is_some_and(|grace| grace > 0);
        if head.kind != "Status" && meta.deletion_timestamp.is_some() && lingers {
            return self.keep(&answer).map(drop);
        }
        self.forget(key, before);
        Ok(())
    }

    /// Asks the server about one object, for when a write may or may not have gone through.
    pub async fn refresh(&self, rest: &Rest, key: &Key, path: &Path) -> Result<(), Failure> {
        let before = self.version_of(key);
        match found(rest.read(path).await)? {
            Some(answer) => self.keep(&answer).map(drop),
            None => {
                self.forget(key, before);
                Ok(())
            }
        }
    }

    /// Shows that the cached object is gone, if `is_it` says that it is the one that our write has ended.
    pub fn evict_if(&self, key: &Key, is_it: impl Fn(&T) -> bool) {
        let version = self.version_of(key);
        if self.get(key).is_some_and(|value| is_it(&value)) {
            self.forget(key, version);
        }
    }

    fn version_of(&self, key: &Key) -> Option<u64> {
        self.state.read().entries.get(key).map(|entry| entry.version)
    }

    fn forget(&self, key: &Key, version: Option<u64>) {
        let old = {
            let mut state = self.state.write();
            let lists = state.lists;
            state.entries.vacate(key, version, lists)
        };
        self.tell(key, old, None);
    }

    /// Puts an object that the server just sent in the cache, unless the watch is already past it.
    pub fn keep(&self, answer: &[u8]) -> Result<Arc<T>, Failure> {
        let json = str::from_utf8(answer).unwrap_or_default();
        let head = Head::of(json);
        let (key, version) = (head.key(), head.version());
        if key.name.is_empty() {
            return Err(Failure::Garbled("it holds no object".to_owned()));
        }
        let value = Arc::new((self.read)(json));
        let mut state = self.state.write();
        if version > state.position && state.entries.get(&key).is_none_or(|entry| version > entry.version) {
            let entry = Entry {
                version,
                uid: head.uid(),
                value: Some(value.clone()),
                written: Some(state.lists),
                bytes: json.len(),
            };
            let old = state.entries.insert(key.clone(), entry).and_then(|entry| entry.value);
            drop(state);
            self.tell(&key, old, Some(value.clone()));
        }
        Ok(value)
    }

    /// Takes in a watch event. `json` is `None` for a deletion.
    pub(super) fn observe(&self, head: &Head, json: Option<&str>) {
        let (key, version) = (head.key(), head.version());
        // Any change to an object that we have deleted was made before that, however late it arrives.
        let is_past = |entry: &Entry<T>| version <= entry.version || (entry.value.is_none() && entry.uid == head.uid());
        let is_news = |state: &State<T>| !state.entries.get(&key).is_some_and(is_past);
        // The echo of our own write is not even parsed.
        let value = json.filter(|_| is_news(&self.state.read())).map(|json| Arc::new((self.read)(json)));
        let mut state = self.state.write();
        state.position = state.position.max(version);
        let old = match (json, &value) {
            (Some(json), Some(_)) if is_news(&state) => state.entries.insert(
                key.clone(),
                Entry { version, uid: head.uid(), value: value.clone(), written: None, bytes: json.len() },
            ),
            (None, _) if state.entries.get(&key).is_some_and(|entry| version >= entry.version) => {
                state.entries.remove(&key)
            }
            _ => return,
        };
        drop(state);
        self.tell(&key, old.and_then(|entry| entry.value), value);
    }

    /// Lists `path` into the cache, and returns the version to watch from.
    pub(super) async fn reload(&self, rest: &Rest, path: &Path) -> Result<String, Failure> {
        let mut listing = self.begin_list();
        let each = |item: &serde_json::value::RawValue| {
            self.listed(&mut listing, item.get());
            self.check(listing.total())
        };
        let version = rest.try_list_each(path, each).await?;
        self.end_list(listing, version.parse().unwrap_or_default());
        Ok(version)
    }

    fn begin_list(&self) -> Listing<T> {
        self.state.write().lists += 1;
        Listing::default()
    }

    fn listed(&self, listing: &mut Listing<T>, json: &str) {
        let head = Head::of(json);
        let value = Some(Arc::new((self.read)(json)));
        listing.insert(
            head.key(),
            Entry { version: head.version(), uid: head.uid(), value, written: None, bytes: json.len() },
        );
    }

    /// Replaces the content with a list's. Versions may go back, as after a restore, so only what we wrote while
    /// the list was under way outlives it.
    fn end_list(&self, mut fresh: Listing<T>, position: u64) {
        let mut changes = Vec::new();
        {
            let mut state = self.state.write();
            let mut old = BTreeMap::new();
            for (key, entry) in state.entries.take() {
                let listed = fresh.get(&key).map(|listed| listed.version);
                let newer = entry.version > position || (entry.value.is_none() && listed == Some(entry.version));
                old.insert(key.clone(), entry.value.clone());
                if entry.written == Some(state.lists) && newer {
                    fresh.insert(key, entry);
                }
            }
            for (key, entry) in fresh.iter() {
                changes.push((key.clone(), old.remove(key).flatten(), entry.value.clone()));
            }
            changes.extend(old.into_iter().map(|(key, value)| (key, value, None)));
            (state.entries, state.position) = (fresh, position);
        }
        self.health.send_if_modified(|health| !std::mem::replace(&mut health.synced, true));
        changes.into_iter().for_each(|(key, old, new)| self.tell(&key, old, new));
    }

    fn tell(&self, key: &Key, old: Option<Arc<T>>, new: Option<Arc<T>>) {
        for listener in self.listeners.read().iter().filter(|_| old.is_some() || new.is_some()) {
            listener(key, old.as_deref(), new.as_deref());
        }
    }
}

/// A list on its way in.
type Listing<T> = Entries<T>;

#[cfg(test)]
mod tests;
