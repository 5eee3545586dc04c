//! Tells whether an instance was deleted with `--cascade=orphan`.
//!
//! The API server says so by the finalizer `orphan`, which the garbage collector removes within moments, whether or not
//! this controller runs. What lasts is the collector's work: it has taken the instance off its summary's owners.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use crate::{
    api::InstanceSummary,
    model::Instance,
    runtime::{
        failure::Failure,
        path::Path,
        rest::Rest,
        store::Store,
        stored::{Meta, ORPHAN_FINALIZER},
    },
};

/// What the cache has shown of the deleted instances, by their UIDs.
#[derive(Default)]
pub struct Orphaned(Mutex<BTreeMap<String, Seen>>);

#[derive(Clone, Debug, PartialEq)]
enum Seen {
    /// It had the finalizer. One that is new may have no summary yet.
    Orphaned,
    /// This version is the deletion itself, and lacks the finalizer, so the collector cannot have removed that.
    PlainDeletion { resource_version: String },
}

impl Orphaned {
    pub fn among(instances: &Store<Instance>) -> Arc<Self> {
        let orphaned = Arc::new(Self::default());
        let witness = orphaned.clone();
        instances.on_watch_event(move |_, old, new| witness.note_event(meta_of(old), meta_of(new)));
        instances.route(&orphaned, |orphaned, _, old, new| orphaned.note_change(meta_of(old), meta_of(new)));
        orphaned
    }

    fn note_event(&self, old: Option<&Meta>, new: Option<&Meta>) {
        let (Some(old), Some(new)) = (old, new) else { return };
        let is_the_deletion = old.uid == new.uid && !old.is_deleting() && new.is_deleting();
        if is_the_deletion && !new.has_finalizer(ORPHAN_FINALIZER) {
            let seen = Seen::PlainDeletion { resource_version: new.resource_version.clone() };
            self.0.lock().insert(new.uid.clone(), seen);
        }
    }

    fn note_change(&self, old: Option<&Meta>, new: Option<&Meta>) {
        if let Some(old) = old
            && new.is_none_or(|new| new.uid != old.uid)
        {
            self.0.lock().remove(&old.uid);
        }
        if let Some(new) = new
            && new.is_deleting()
            && new.has_finalizer(ORPHAN_FINALIZER)
        {
            self.0.lock().insert(new.uid.clone(), Seen::Orphaned);
        }
    }

    /// `None` if the finalizer may have come and gone unseen.
    fn as_seen(&self, deleted: &Meta) -> Option<bool> {
        if deleted.has_finalizer(ORPHAN_FINALIZER) {
            return Some(true);
        }
        match self.0.lock().get(&deleted.uid)? {
            Seen::Orphaned => Some(true),
            Seen::PlainDeletion { resource_version } if *resource_version == deleted.resource_version => Some(false),
            Seen::PlainDeletion { .. } => None,
        }
    }

    pub async fn includes(&self, rest: &Rest, deleted: &Meta) -> Result<bool, Failure> {
        if let Some(is_orphaned) = self.as_seen(deleted) {
            return Ok(is_orphaned);
        }
        // The server is asked, since the cache of summaries may be behind that of instances.
        let path = Path::within::<InstanceSummary>(&deleted.namespace).join(&deleted.name);
        Ok(rest.get_meta(&path).await?.is_some_and(|summary| summary.owner_references.is_empty()))
    }
}

fn meta_of(instance: Option<&Instance>) -> Option<&Meta> {
    instance.map(|instance| &instance.meta)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::runtime::store::Cached;

    fn deleted(version: &str, finalizers: &[&str]) -> Meta {
        let at = "2026-01-01T00:00:00Z";
        let metadata =
            json!({"uid": "u", "resourceVersion": version, "deletionTimestamp": at, "finalizers": finalizers});
        Meta::read(&json!({"metadata": metadata}).to_string())
    }

    #[test]
    fn only_the_event_of_the_deletion_itself_shows_that_nothing_is_orphaned() {
        let live = Meta { uid: "u".into(), ..Meta::default() };
        let (plain, orphaning, later) = (deleted("2", &[]), deleted("2", &[ORPHAN_FINALIZER]), deleted("3", &[]));
        let after_events = |versions: &[&Meta], now: &Meta| {
            let orphaned = Orphaned::default();
            for pair in versions.windows(2) {
                orphaned.note_event(Some(pair[0]), Some(pair[1]));
                orphaned.note_change(Some(pair[0]), Some(pair[1]));
            }
            orphaned.as_seen(now)
        };
        assert_eq!(after_events(&[&live, &plain], &plain), Some(false));
        assert_eq!(after_events(&[&live, &orphaning, &later], &later), Some(true));
        assert_eq!(after_events(&[&live, &plain], &later), None, "a version that a list has brought");
        assert_eq!(after_events(&[&plain, &later], &later), None, "it was deleted before the watch began");
    }
}
