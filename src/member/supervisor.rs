//! Starts and stops links as InitiatorClusters come and go, and hands the shared caches' events to them.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{
    admit::capacity,
    caches::SharedCaches,
    initiators::Initiator,
    link::Link,
    local::LocalCluster,
    observe::autoscalers::Autoscaler,
    pull::outbox::{Outbox, Peer},
    router::Router,
    unlinked,
};
use crate::{
    api::{InitiatorClusterSpec, Reason, labels, names},
    link::{Credential, Fault, pending},
    model::{
        Mirror,
        metrics::{self, QueueName, Reading, Source},
    },
    runtime::{
        peer::{Endpoint, PeerConnector},
        queue::Queue,
        rest::Rest,
        store::{Key, Store},
        stored::{Data, Meta},
        timing::Timing,
    },
};

const UNLINKED_WORKERS: usize = 2;

/// The member half.
pub struct Supervisor {
    local: LocalCluster,
    timing: Timing,
    caches: SharedCaches,
    /// By the name of the InitiatorCluster.
    links: Mutex<BTreeMap<String, RunningLink>>,
    links_are_stale: Notify,
    /// The inbox mirrors that no running link looks after.
    unlinked: Arc<Queue<Key>>,
}

struct RunningLink {
    settings: Settings,
    link: Arc<Link>,
    _task: AbortOnDropHandle<Infallible>,
}

/// What a link is made from, so that it is started again when this changes. The token and the policy are not among it:
/// a running link takes new ones.
#[derive(PartialEq)]
struct Settings {
    /// Of the InitiatorCluster.
    uid: String,
    member: String,
    cluster_uid: String,
    /// `None` while there is no credential, which holds the CA.
    endpoint: Option<Endpoint>,
}

impl Supervisor {
    pub fn new(rest: Rest, timing: Timing, cluster_uid: String, peers: PeerConnector) -> Arc<Self> {
        let supervisor = Arc::new(Self {
            caches: SharedCaches::new(&rest),
            local: LocalCluster { rest, uid: cluster_uid, peers },
            timing,
            links: Mutex::default(),
            links_are_stale: Notify::new(),
            unlinked: Queue::new(QueueName::Unlinked),
        });
        supervisor.listen();
        supervisor
    }

    /// The cache of the mirrors in every inbox, which the caller must keep current.
    pub fn mirrors(&self) -> Arc<Store<Mirror>> {
        self.caches.inboxes.mirrors.clone()
    }

    /// `ready` is called once the caches are filled.
    pub async fn run(self: Arc<Self>, ready: impl FnOnce()) -> Infallible {
        metrics::register(Arc::downgrade(&self) as Weak<dyn Source>);
        let work = async {
            self.caches.until_synced().await;
            ready();
            tokio::join!(self.keep_links_running(), self.flag_unlinked_mirrors()).0
        };
        tokio::join!(self.caches.watch(&self.local.rest, self.timing), work).0
    }

    fn listen(self: &Arc<Self>) {
        let SharedCaches { initiators, inboxes, renderings, namespaces, autoscalers, .. } = &self.caches;
        initiators.store.route(self, Self::initiator_changed);
        inboxes.mirrors.route(self, Self::inbox_mirror_changed);
        inboxes.secrets.route(self, Self::inbox_secret_changed);
        inboxes.pieces.route(self, Self::inbox_piece_changed);
        renderings.0.route(self, Self::rendering_changed);
        namespaces.route(self, |supervisor, key, _, _| supervisor.namespace_changed(&key.name));
        autoscalers.store.route(self, Self::autoscaler_changed);
    }

    fn initiator_changed(&self, key: &Key, old: Option<&Initiator>, new: Option<&Initiator>) {
        let spec_version = |initiator: &Initiator| (initiator.meta.uid.clone(), initiator.meta.generation);
        if old.map(spec_version) == new.map(spec_version) {
            return;
        }
        self.links_are_stale.notify_one();
        if let Some(router) = self.router(&key.name) {
            router.requeue_all();
        }
    }

    fn inbox_mirror_changed(&self, key: &Key, old: Option<&Mirror>, new: Option<&Mirror>) {
        match self.router_of_inbox(&key.namespace) {
            Some(router) => router.inbox_changed(key, old, new),
            None => self.unlinked.add(key.clone()),
        }
    }

    fn inbox_secret_changed(&self, key: &Key, old: Option<&Data>, new: Option<&Data>) {
        let companion_of = new.or(old).and_then(|secret| secret.meta.annotations.get(labels::MIRROR));
        match (companion_of, self.router_of_inbox(&key.namespace)) {
            (Some(mirror), Some(router)) => router.requeue(mirror),
            // It may be a credential or an invitation.
            _ => self.links_are_stale.notify_one(),
        }
    }

    fn inbox_piece_changed(&self, key: &Key, old: Option<&Meta>, new: Option<&Meta>) {
        if let Some(mirror) = new.or(old).and_then(|piece| piece.annotations.get(labels::MIRROR))
            && let Some(router) = self.router_of_inbox(&key.namespace)
        {
            router.requeue(mirror);
        }
    }

    fn rendering_changed(&self, key: &Key, old: Option<&Meta>, new: Option<&Meta>) {
        if let Some(mirror) = new.or(old).and_then(|secret| secret.annotations.get(labels::MIRROR))
            && let Some(router) = self.router_of_inbox(&key.namespace)
        {
            router.requeue(mirror);
        }
    }

    /// A workload's count is ours again when its autoscaler goes, or turns to another.
    fn autoscaler_changed(&self, key: &Key, old: Option<&Autoscaler>, new: Option<&Autoscaler>) {
        if old.is_some_and(|old| !old.is_delivered) && old != new {
            self.namespace_changed(&key.namespace);
        }
    }

    fn namespace_changed(&self, namespace: &str) {
        for running in self.links.lock().values() {
            running.link.router.namespace_changed(namespace);
        }
    }

    fn router(&self, initiator: &str) -> Option<Arc<Router>> {
        self.links.lock().get(initiator).map(|running| running.link.router.clone())
    }

    fn router_of_inbox(&self, inbox: &str) -> Option<Arc<Router>> {
        self.router(names::initiator_of(inbox)?)
    }

    async fn flag_unlinked_mirrors(&self) -> Infallible {
        let work = |key: Key, _| {
            let (rest, caches) = (self.local.rest.clone(), self.caches.clone());
            async move { unlinked::reconcile(&rest, &caches.initiators, &caches.inboxes, &key).await }
        };
        self.unlinked.run(self.local.rest.leadership(), UNLINKED_WORKERS, work).await
    }

    async fn keep_links_running(&self) -> Infallible {
        loop {
            self.align_links().await;
            self.caches.initiators.changed.notify_waiters();
            self.links_are_stale.notified().await;
        }
    }

    /// Makes the running links those that the InitiatorClusters describe.
    async fn align_links(&self) {
        let initiators = self.caches.initiators.store.matching(|_, initiator| !initiator.meta.is_deleting());
        let is_wanted =
            |name: &str| initiators.iter().any(|(key, initiator)| key.name == name && initiator.spec.is_ok());
        let unwanted: Vec<_> = self.links.lock().keys().filter(|name| !is_wanted(name)).cloned().collect();
        for name in unwanted {
            self.stop_link(&name);
        }
        for (_, initiator) in &initiators {
            match &initiator.spec {
                Ok(spec) => self.start_or_update_link(initiator, spec),
                Err(unreadable) => {
                    let fault = Fault::new(Reason::Invalid, format!("the spec cannot be read: {}", unreadable.error));
                    self.caches.initiators.set_readiness(initiator, Err(fault)).await;
                }
            }
        }
    }

    fn stop_link(&self, name: &str) {
        self.links.lock().remove(name);
        tracing::info!(initiator = name, "the link is stopped");
        for (key, _) in self.caches.inboxes.mirrors.in_namespace(&names::inbox(name)) {
            self.unlinked.add(key);
        }
    }

    fn start_or_update_link(&self, initiator: &Initiator, spec: &InitiatorClusterSpec) {
        let name = &initiator.meta.name;
        let credential = self.caches.initiators.credential(name).filter(|stored| stored.is_for(&spec.cluster_uid));
        let settings = Settings {
            uid: initiator.meta.uid.clone(),
            member: spec.member.clone(),
            cluster_uid: spec.cluster_uid.clone(),
            endpoint: credential.as_ref().map(|credential| pending::endpoint(spec, &credential.ca)),
        };
        if let Some(running) = self.links.lock().get(name)
            && running.settings == settings
        {
            configure(&running.link.outbox, spec, credential.as_ref());
            return;
        }
        let peer = self.connect(name, &settings);
        let link = Arc::new(Link::new(name, peer, self.local.clone(), self.caches.clone(), self.timing));
        configure(&link.outbox, spec, credential.as_ref());
        tracing::info!(initiator = name, server = spec.server, "the link is started");
        // The lock is held until the link is listed, so that no event is lost between its first reconcile and that.
        let mut links = self.links.lock();
        links.remove(name);
        let task = AbortOnDropHandle::new(tokio::spawn(link.clone().run()));
        links.insert(name.clone(), RunningLink { settings, link, _task: task });
    }

    fn connect(&self, name: &str, settings: &Settings) -> Option<Peer> {
        match self.local.connect(settings.endpoint.as_ref()?) {
            Ok(rest) => Some(Peer { rest, outbox: names::outbox(&settings.member) }),
            Err(error) => {
                tracing::warn!(initiator = name, error = format!("{error:#}"), "cannot make a client");
                None
            }
        }
    }
}

/// Gives an outbox the settings that can change while its link runs.
fn configure(outbox: &Outbox, spec: &InitiatorClusterSpec, credential: Option<&Credential>) {
    outbox.mirrors.limit_to(capacity::outbox_limit(&spec.policy));
    if let (Some(peer), Some(credential)) = (&outbox.peer, credential) {
        peer.rest.set_token(&credential.token);
    }
}

impl Source for Supervisor {
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64)) {
        for (name, running) in self.links.lock().iter() {
            report(Reading::LinkReady, name, running.link.connection.state().is_ready.into());
            if let Some(credential) = self.caches.initiators.credential(name) {
                report(Reading::CredentialExpiry, name, credential.expires_at.as_second());
            }
        }
    }
}
