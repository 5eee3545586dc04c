//! One initiator's client, watches and queue. Nothing here is shared with another initiator.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    sync::{Arc, Weak},
};

use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;

use super::{
    heartbeat::Standing,
    home::{Home, Initiator},
    kinds::Kinds,
    live::Live,
    pods::PodView,
    reconcile::{self, Notes},
    tenancy::Tenancy,
};
use crate::{
    api::{InstanceMirror, InstanceMirrorStatus, ObjectId, Outcome, labels, names},
    runtime::{
        echo::Echoes,
        metrics::QueueName,
        path::Path,
        queue::{Item, Queue},
        rest::Rest,
        store::{Key, Store},
        stored::Mirror,
        watch::follow,
    },
};

/// Enough that round trips to a distant initiator overlap.
const WORKERS: usize = 16;

/// A mirror's name. Mirrors take turns by their source namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub String);

impl Item for Name {
    fn group(&self) -> &str {
        self.0.split('.').next().unwrap_or_default()
    }
}

pub struct Peer {
    pub rest: Rest,
    pub outbox: String,
}

/// A Job that was deleted after it ended: its manifest's hash, and how it ended.
pub type Ended = (ObjectId, (String, Outcome));

pub struct Link {
    /// The name of the InitiatorCluster.
    pub name: String,
    pub inbox: String,
    pub home: Arc<Home>,
    /// `None` while there is no usable credential. What runs is still repaired.
    pub peer: Option<Peer>,
    pub outbox: Arc<Store<Mirror>>,
    pub outbox_echoes: Echoes<InstanceMirrorStatus>,
    pub inbox_echoes: Echoes<InstanceMirrorStatus>,
    pub pods: Arc<Store<PodView>>,
    pub kinds: Kinds,
    pub tenancy: Tenancy,
    pub queue: Arc<Queue<Name>>,
    pub notes: Mutex<HashMap<String, Notes>>,
    pub ended: Mutex<HashMap<String, Vec<Ended>>>,
    /// From a namespace and an instance label to the mirror.
    pub places: Mutex<BTreeMap<(String, String), String>>,
    /// Mirrors whose reports must be current before the next heartbeat vouches for them.
    pub owed: Mutex<BTreeSet<String>>,
    pub standing: Mutex<Standing>,
}

impl Link {
    pub fn new(name: &str, home: Arc<Home>, peer: Option<Peer>) -> Arc<Self> {
        let link = Arc::new_cyclic(|link: &Weak<Self>| {
            let link = link.clone();
            let on_object = move |id: &ObjectId, old: Option<&Live>, new: Option<&Live>| {
                link.upgrade().into_iter().for_each(|link| link.object_changed(id, old, new));
            };
            Self {
                name: name.to_owned(),
                inbox: names::inbox(name),
                peer,
                outbox: Store::new(),
                outbox_echoes: Echoes::default(),
                inbox_echoes: Echoes::default(),
                pods: Store::new(),
                kinds: Kinds::new(home.rest.clone(), name, home.pace, on_object),
                tenancy: Tenancy::new(home.rest.clone(), name, home.namespaces.clone()),
                queue: Queue::new(QueueName::Mirrors),
                notes: Mutex::default(),
                ended: Mutex::default(),
                places: Mutex::default(),
                owed: Mutex::default(),
                standing: Mutex::default(),
                home,
            }
        });
        link.outbox.route(&link, |link, key, old, new| {
            let digest = |mirror: Option<&Mirror>| Some(mirror?.spec.as_ref().ok()?.digest.clone());
            let name = Name(key.name.clone());
            if digest(old) != digest(new) {
                link.queue.add_afresh(name);
            } else if !link.outbox_echoes.is_echo(key, old, new) {
                link.queue.add(name);
            }
        });
        link.pods.route(&link, |link, key, old, new| {
            if let Some(pod) = new.or(old).filter(|_| old != new) {
                let mirror = link.places.lock().get(&(key.namespace.clone(), pod.instance.clone())).cloned();
                mirror.into_iter().for_each(|mirror| link.queue.add(Name(mirror)));
            }
        });
        link
    }

    pub async fn run(self: Arc<Self>) -> Infallible {
        let (rest, pace) = (&self.home.rest, self.home.pace);
        let outbox = async {
            match &self.peer {
                Some(peer) => {
                    follow(&self.outbox, &peer.rest, Path::within::<InstanceMirror>(&peer.outbox), pace).await
                }
                None => std::future::pending().await,
            }
        };
        let pods = Path::all::<Pod>().labelled(&format!("{}={}", labels::INITIATOR, self.name));
        let work = async {
            // Reports need the pods. And a tombstone that is waiting should be seen before anything is repaired.
            self.pods.until(|health| health.synced).await;
            let first_answer =
                self.outbox.until(|health| health.synced || health.failing.is_some() || self.peer.is_none());
            let _ = tokio::time::timeout(pace.heartbeat, first_answer).await;
            self.requeue_all();
            self.queue.run(WORKERS, |name, turn| reconcile::run(self.clone(), name.0, turn)).await
        };
        tokio::select! {
            never = outbox => never,
            never = follow(&self.pods, rest, pods, pace) => never,
            never = self.keep_alive() => never,
            never = work => never,
        }
    }

    pub fn initiator(&self) -> Option<Arc<Initiator>> {
        self.home.initiators.get(&Key::new("", &self.name))
    }

    pub fn requeue_all(&self) {
        self.outbox.all().into_iter().for_each(|(key, _)| self.queue.add_afresh(Name(key.name)));
        for (key, mirror) in self.home.inbox.matching(|key, _| key.namespace == self.inbox) {
            self.inbox_changed(&key, &mirror);
        }
    }

    pub fn inbox_changed(&self, key: &Key, mirror: &Mirror) {
        let proposed = mirror.spec.as_ref().ok().filter(|_| mirror.meta.labels.get(labels::PROPOSAL).is_some());
        let name = proposed.map(|spec| names::mirror(&spec.source.namespace, &spec.source.name));
        self.queue.add(Name(name.unwrap_or_else(|| key.name.clone())));
    }

    pub fn namespace_changed(&self, namespace: &str) {
        let places = self.places.lock();
        let within = places.range((namespace.to_owned(), String::new())..).take_while(|((own, _), _)| own == namespace);
        within.for_each(|(_, mirror)| self.queue.add(Name(mirror.clone())));
    }

    fn object_changed(&self, id: &ObjectId, old: Option<&Live>, new: Option<&Live>) {
        for live in old.into_iter().chain(new) {
            let owner = live.marks.owner.as_deref().and_then(|owner| owner.split_once('/'));
            let Some((_, mirror)) = owner.filter(|(initiator, _)| *initiator == self.name) else { continue };
            let is_known = || self.home.inbox.get(&Key::new(&self.inbox, mirror)).is_some();
            if let (None, Some(hash), Some(outcome)) = (new, &live.marks.applied, live.health.outcome)
                && is_known()
            {
                self.ended.lock().entry(mirror.to_owned()).or_default().push((id.clone(), (hash.clone(), outcome)));
            }
            self.queue.add(Name(mirror.to_owned()));
            if live.marks.shared {
                self.holders(mirror, id).into_iter().for_each(|holder| self.queue.add(Name(holder)));
            }
        }
    }

    /// The other mirrors from `mirror`'s namespace that want the shared object `id`.
    pub fn holders(&self, mirror: &str, id: &ObjectId) -> Vec<String> {
        let neighbours = self.home.inbox.prefixed(&format!("{}.", Name(mirror.to_owned()).group()));
        let wants = |neighbour: &Mirror| neighbour.spec.as_ref().is_ok_and(|spec| spec.holds(id));
        let others = neighbours.into_iter().filter(|(key, _)| key.namespace == self.inbox && key.name != mirror);
        others.filter(|(_, neighbour)| wants(neighbour)).map(|(key, _)| key.name).collect()
    }
}
