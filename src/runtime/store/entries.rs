//! A cache's objects, with a running account of how much they are.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
    sync::Arc,
};

use super::Key;

/// A number of objects, and the bytes of their JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub objects: usize,
    pub bytes: usize,
}

impl Usage {
    pub fn exceeds(self, limit: Self) -> bool {
        self.objects > limit.objects || self.bytes > limit.bytes
    }
}

pub(super) struct Entry<T> {
    pub version: u64,
    /// A hash of the UID.
    pub uid: u64,
    /// `None` from our own delete until the watch reports it, so that older events cannot bring the object back.
    pub value: Option<Arc<T>>,
    /// The number of lists begun when our own write made this entry.
    pub written: Option<u64>,
    pub bytes: usize,
}

/// Reads as a map.
pub(super) struct Entries<T> {
    map: BTreeMap<Key, Entry<T>>,
    total: Usage,
    by_namespace: HashMap<String, Usage>,
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self { map: BTreeMap::new(), total: Usage::default(), by_namespace: HashMap::new() }
    }
}

impl<T> Deref for Entries<T> {
    type Target = BTreeMap<Key, Entry<T>>;

    fn deref(&self) -> &Self::Target {
        &self.map
    }
}

impl<T> Entries<T> {
    pub fn insert(&mut self, key: Key, entry: Entry<T>) -> Option<Entry<T>> {
        let old = self.remove(&key);
        for usage in [&mut self.total, self.by_namespace.entry(key.namespace.clone()).or_default()] {
            (usage.objects, usage.bytes) = (usage.objects + 1, usage.bytes + entry.bytes);
        }
        self.map.insert(key, entry);
        old
    }

    pub fn remove(&mut self, key: &Key) -> Option<Entry<T>> {
        let old = self.map.remove(key)?;
        for usage in self.by_namespace.get_mut(&key.namespace).into_iter().chain([&mut self.total]) {
            (usage.objects, usage.bytes) = (usage.objects - 1, usage.bytes - old.bytes);
        }
        if self.within(&key.namespace).objects == 0 {
            self.by_namespace.remove(&key.namespace);
        }
        Some(old)
    }

    /// Takes the value of the entry at `version`, and leaves the entry as a mark of our own delete.
    pub fn vacate(&mut self, key: &Key, version: Option<u64>, lists: u64) -> Option<Arc<T>> {
        let entry = self.map.get_mut(key).filter(|entry| Some(entry.version) == version)?;
        entry.written = Some(lists);
        entry.value.take()
    }

    pub fn take(&mut self) -> BTreeMap<Key, Entry<T>> {
        std::mem::take(self).map
    }

    pub fn total(&self) -> Usage {
        self.total
    }

    pub fn within(&self, namespace: &str) -> Usage {
        self.by_namespace.get(namespace).copied().unwrap_or_default()
    }
}
