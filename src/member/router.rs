//! Turns each change in a cache into the mirrors that must be reconciled. None of it scans a cache.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    admit::offer::Offer,
    bulk::BulkRemovals,
    observe::{ended_jobs::EndedJobs, live::Live, pods::PodView},
    pull::{
        inbox::{Inbox, is_proposal},
        mirrors::Mirrors,
        outbox::Outbox,
    },
    queue::{MirrorName, MirrorQueue, source_namespace},
};
use crate::{
    api::{ObjectId, names},
    link::inspection::slot,
    model::Mirror,
    runtime::store::Key,
};

/// The router of one link.
pub struct Router {
    initiator: String,
    queue: Arc<MirrorQueue>,
    outbox: Arc<Outbox>,
    inbox: Arc<Inbox>,
    places: Mutex<Places>,
    pub ended_jobs: EndedJobs,
    pub bulk_removals: BulkRemovals,
}

/// The namespaces that each mirror uses or asks for. A pod or a namespace does not name its mirror, so this finds it.
#[derive(Default)]
struct Places {
    by_mirror: BTreeMap<String, Vec<Place>>,
    mirrors: BTreeSet<(Place, String)>,
}

impl Places {
    /// From the first mirror at `place` on, in order.
    fn starting_at(&self, place: Place) -> impl Iterator<Item = &(Place, String)> {
        self.mirrors.range((place, String::new())..)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// The member's namespace.
    namespace: String,
    /// The value of the instance label.
    instance: String,
}

impl Router {
    pub fn new(initiator: &str, queue: Arc<MirrorQueue>, outbox: Arc<Outbox>, inbox: Arc<Inbox>) -> Self {
        let initiator = initiator.to_owned();
        Self {
            initiator,
            queue,
            outbox,
            inbox,
            places: Mutex::default(),
            ended_jobs: EndedJobs::default(),
            bulk_removals: BulkRemovals::default(),
        }
    }

    /// Lets the changes of a namespace, and of the instance's pods in it, find this mirror.
    pub fn register(&self, mirrors: &Mirrors, namespace: &str) {
        let Some(spec) = mirrors.accepted().or(mirrors.offered()) else { return };
        let place = Place { namespace: namespace.to_owned(), instance: names::label_value(&spec.source.name) };
        let mut places = self.places.lock();
        if places.mirrors.insert((place.clone(), mirrors.name.to_owned())) {
            places.by_mirror.entry(mirrors.name.to_owned()).or_default().push(place);
        }
    }

    pub fn unregister(&self, mirror: &str) {
        let mut places = self.places.lock();
        for place in places.by_mirror.remove(mirror).unwrap_or_default() {
            places.mirrors.remove(&(place, mirror.to_owned()));
        }
    }

    pub fn requeue(&self, mirror: &str) {
        self.queue.add(MirrorName(mirror.to_owned()));
    }

    /// For a change that concerns every mirror of the link, such as a new policy.
    pub fn requeue_all(&self) {
        for name in self.outbox.names() {
            self.queue.reset_and_add(MirrorName(name));
        }
        for (key, mirror) in self.inbox.all() {
            self.requeue_for_inbox_mirror(&key, &mirror);
        }
        // An offer may have been withdrawn after its pieces were copied, and before it had a record.
        for name in self.inbox.mirrors_with_pieces() {
            self.requeue(&name);
        }
    }

    pub fn outbox_changed(&self, key: &Key, old: Option<&Offer>, new: Option<&Offer>) {
        let old = old.map(|offer| &offer.mirror);
        let new = new.map(|offer| &offer.mirror);
        if digest_of(old) != digest_of(new) {
            if new.is_some_and(Mirror::is_tombstone) {
                self.bulk_removals.note_tombstone(source_namespace(&key.name), Instant::now());
            }
            // A new version does not wait out the delay that the last one's failures have earned.
            self.queue.reset_and_add(MirrorName(key.name.clone()));
        } else if !self.outbox.echoes.is_echo(key, old, new) && !slot::only_announces(old, new) {
            self.requeue(&key.name);
        }
    }

    pub fn inbox_changed(&self, key: &Key, old: Option<&Mirror>, new: Option<&Mirror>) {
        if let Some(mirror) = new.or(old)
            && !self.inbox.echoes.is_echo(key, old, new)
        {
            self.requeue_for_inbox_mirror(key, mirror);
            // The object itself does not change when a holder lets go, so no other event tells the last one.
            for holder in old.into_iter().flat_map(|old| self.inbox.last_holders(key, old)) {
                self.requeue(&holder);
            }
        }
    }

    /// A proposal is looked after by the reconcile of the mirror that it is a version of.
    fn requeue_for_inbox_mirror(&self, key: &Key, mirror: &Mirror) {
        match &mirror.spec {
            Ok(spec) if is_proposal(mirror) => self.requeue(&names::mirror(&spec.source.namespace, &spec.source.name)),
            _ => self.requeue(&key.name),
        }
    }

    pub fn pod_changed(&self, key: &Key, old: Option<&PodView>, new: Option<&PodView>) {
        if let Some(pod) = new.or(old)
            && old != new
        {
            let place = Place { namespace: key.namespace.clone(), instance: pod.instance.clone() };
            let places = self.places.lock();
            for (_, mirror) in places.starting_at(place.clone()).take_while(|(found, _)| *found == place) {
                self.requeue(mirror);
            }
        }
    }

    pub fn namespace_changed(&self, namespace: &str) {
        let places = self.places.lock();
        let first = Place { namespace: namespace.to_owned(), instance: String::new() };
        for (_, mirror) in places.starting_at(first).take_while(|(place, _)| place.namespace == namespace) {
            self.requeue(mirror);
        }
    }

    /// A delivered object has changed. If its owner has too, both owners are told.
    pub fn object_changed(&self, id: &ObjectId, old: Option<&Live>, new: Option<&Live>) {
        let going = new.map_or(old, |live| live.deleting.is_some().then_some(live));
        if let Some(deleted) = going
            && let Some(mirror) = self.owning_mirror(deleted)
            // No reconcile would ever take the note of a mirror that has no record.
            && let Some(record) = self.inbox.get(mirror)
            && let Some(inventory) = record.spec.as_ref().ok().and_then(|spec| spec.inventory.as_ref())
        {
            self.ended_jobs.note_deleted(mirror, &id.clone().relative_to(&inventory.namespace), deleted);
        }
        if let (Some(old), Some(new)) = (old, new)
            && old.marks.owner.is_some()
            && let Some(heir) = self.mirror_named_by(new.marks.released_by.as_deref())
        {
            self.queue.reset_and_add(MirrorName(heir.to_owned()));
        }
        for live in old.into_iter().chain(new) {
            let Some(mirror) = self.owning_mirror(live) else { continue };
            self.requeue(mirror);
            if live.marks.shared {
                for holder in self.inbox.other_holders(mirror, id) {
                    self.requeue(&holder);
                }
            }
        }
    }

    /// The mirror that the object's annotation names, if that is one of this link's.
    fn owning_mirror<'a>(&self, live: &'a Live) -> Option<&'a str> {
        self.mirror_named_by(live.marks.owner.as_deref())
    }

    fn mirror_named_by<'a>(&self, owner: Option<&'a str>) -> Option<&'a str> {
        let (initiator, mirror) = owner?.split_once('/')?;
        (initiator == self.initiator).then_some(mirror)
    }
}

fn digest_of(mirror: Option<&Mirror>) -> Option<&str> {
    Some(&mirror?.spec.as_ref().ok()?.digest)
}
