//! What one watch fills: a store, or two that divide a collection between them.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;

use super::object::RawObject;
use crate::runtime::{
    failure::Failure,
    signal::Signal,
    store::{Health, Listing, Store},
};

pub(super) trait Feed {
    /// A list on its way in.
    type Listing;

    fn healths(&self) -> Vec<Arc<Signal<Health>>>;
    fn begin_list(&self) -> Self::Listing;
    fn listed(&self, listing: &mut Self::Listing, object: &RawObject) -> Result<(), Failure>;
    fn end_list(&self, listing: Self::Listing, version: u64);
    fn applied(&self, object: &RawObject) -> Result<(), Failure>;
    fn deleted(&self, object: &RawObject);
}

impl<T: Send + Sync + 'static> Feed for Store<T> {
    type Listing = Listing<T>;

    fn healths(&self) -> Vec<Arc<Signal<Health>>> {
        vec![self.health.clone()]
    }

    fn begin_list(&self) -> Listing<T> {
        Store::begin_list(self)
    }

    fn listed(&self, listing: &mut Listing<T>, object: &RawObject) -> Result<(), Failure> {
        self.add_listed(listing, &object.header, object.json())
    }

    fn end_list(&self, listing: Listing<T>, version: u64) {
        Store::end_list(self, listing, version);
    }

    fn applied(&self, object: &RawObject) -> Result<(), Failure> {
        self.watch_applied(&object.header, object.json())
    }

    fn deleted(&self, object: &RawObject) {
        self.watch_deleted(&object.header);
    }
}

/// Two stores, each for the objects with one value of `label`.
pub struct Split<'a, A, B> {
    pub label: &'a str,
    pub first: Side<'a, A>,
    pub second: Side<'a, B>,
}

pub struct Side<'a, T> {
    pub value: &'a str,
    pub store: &'a Store<T>,
}

impl<T: Send + Sync + 'static> Side<'_, T> {
    /// An object whose label has another `value` by now leaves the store, as it would with a watch of its own.
    fn applied(&self, value: Option<&str>, object: &RawObject) -> Result<(), Failure> {
        if value == Some(self.value) {
            return self.store.applied(object);
        }
        self.store.deleted(object);
        Ok(())
    }
}

impl<A: Send + Sync + 'static, B: Send + Sync + 'static> Feed for Split<'_, A, B> {
    type Listing = (Listing<A>, Listing<B>);

    fn healths(&self) -> Vec<Arc<Signal<Health>>> {
        [self.first.store.healths(), self.second.store.healths()].concat()
    }

    fn begin_list(&self) -> Self::Listing {
        (self.first.store.begin_list(), self.second.store.begin_list())
    }

    fn listed(&self, (first, second): &mut Self::Listing, object: &RawObject) -> Result<(), Failure> {
        match label_of(object, self.label) {
            Some(value) if value == self.first.value => self.first.store.listed(first, object),
            Some(value) if value == self.second.value => self.second.store.listed(second, object),
            _ => Ok(()),
        }
    }

    fn end_list(&self, (first, second): Self::Listing, version: u64) {
        self.first.store.end_list(first, version);
        self.second.store.end_list(second, version);
    }

    fn applied(&self, object: &RawObject) -> Result<(), Failure> {
        let value = label_of(object, self.label);
        self.first.applied(value.as_deref(), object)?;
        self.second.applied(value.as_deref(), object)
    }

    fn deleted(&self, object: &RawObject) {
        self.first.store.deleted(object);
        self.second.store.deleted(object);
    }
}

/// It parses nothing else, so that an object that is otherwise unreadable still reaches its store.
fn label_of(object: &RawObject, label: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        labels: BTreeMap<String, String>,
    }
    serde_json::from_str::<Object>(object.json()).ok()?.metadata.labels.remove(label)
}
