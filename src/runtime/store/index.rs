//! A look-up of a cache's objects by values that are computed from them.

use std::{borrow::Borrow, collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;

use super::key::Key;

/// The objects of one store, by the values that a function gives for each. Clones share one table.
pub struct Index<V, T>(Arc<Table<V, T>>);

type ValuesOf<V, T> = dyn Fn(&Key, &T) -> Vec<V> + Send + Sync;

struct Table<V, T> {
    values_of: Box<ValuesOf<V, T>>,
    objects: RwLock<BTreeMap<V, BTreeMap<Key, Arc<T>>>>,
}

/// An index as its store sees it, whatever its values are.
pub trait Indexer<T>: Send + Sync {
    fn update(&self, key: &Key, old: Option<&Arc<T>>, new: Option<&Arc<T>>);
}

impl<V, T> Clone for Index<V, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Ord, T> Index<V, T> {
    pub(super) fn new(values_of: impl Fn(&Key, &T) -> Vec<V> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Table { values_of: Box::new(values_of), objects: RwLock::default() }))
    }

    /// The objects that have `value`, in key order.
    pub fn get<Q: Ord + ?Sized>(&self, value: &Q) -> Vec<(Key, Arc<T>)>
    where
        V: Borrow<Q>,
    {
        let objects = self.0.objects.read();
        objects.get(value).into_iter().flatten().map(|(key, object)| (key.clone(), object.clone())).collect()
    }

    /// The values that any object has, in order.
    pub fn values(&self) -> Vec<V>
    where
        V: Clone,
    {
        self.0.objects.read().keys().cloned().collect()
    }

    /// How many objects have `value`.
    pub fn count(&self, value: &V) -> usize {
        self.0.objects.read().get(value).map_or(0, BTreeMap::len)
    }

    /// The keys of the objects that have `value`, in order.
    pub fn keys<Q: Ord + ?Sized>(&self, value: &Q) -> Vec<Key>
    where
        V: Borrow<Q>,
    {
        self.0.objects.read().get(value).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }
}

impl<V: Ord + Send + Sync, T: Send + Sync> Indexer<T> for Index<V, T> {
    fn update(&self, key: &Key, old: Option<&Arc<T>>, new: Option<&Arc<T>>) {
        let values_of = &self.0.values_of;
        let mut objects = self.0.objects.write();
        for value in old.map(|old| values_of(key, old)).unwrap_or_default() {
            let Some(having) = objects.get_mut(&value) else { continue };
            having.remove(key);
            if having.is_empty() {
                objects.remove(&value);
            }
        }
        if let Some(new) = new {
            for value in values_of(key, new) {
                objects.entry(value).or_default().insert(key.clone(), new.clone());
            }
        }
    }
}
