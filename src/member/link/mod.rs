//! Puts together the parts that serve one initiator, and runs them. Each link has its own client, watches and queue, so
//! that one initiator's trouble does not reach another.

mod heartbeat;
mod invitation;
mod upkeep;

use std::{convert::Infallible, sync::Arc};

use self::{heartbeat::HeartbeatLoop, invitation::Joiner};
use super::{
    apply::{adopters::Adopters, tenancy::Tenancy},
    caches::SharedCaches,
    charts::Workshop,
    connection::Connection,
    inspect::{self, Inspector},
    local::LocalCluster,
    observe::{kinds::Kinds, pods::TemplatePods, related::Related},
    pull::{
        inbox::Inbox,
        outbox::{Outbox, Peer},
        pieces::Pieces,
    },
    queue::MirrorQueue,
    reconcile::Reconciler,
    router::Router,
};
use crate::{
    chart::Lanes,
    model::metrics::QueueName,
    runtime::{leadership::TermLocal, timing::Timing},
};

/// Enough that round trips to a distant initiator overlap.
const WORKERS: usize = 16;

/// Only the supervisor holds this. Each loop of the link is handed the parts that it needs.
pub struct Link {
    /// The name of the InitiatorCluster.
    name: String,
    local: LocalCluster,
    caches: SharedCaches,
    timing: Timing,
    pub outbox: Arc<Outbox>,
    pub router: Arc<Router>,
    pub connection: Arc<Connection>,
    reconciler: Arc<Reconciler>,
    inspector: Arc<Inspector>,
}

impl Link {
    pub fn new(name: &str, peer: Option<Peer>, local: LocalCluster, caches: SharedCaches, timing: Timing) -> Self {
        let rest = &local.rest;
        let queue = MirrorQueue::new(QueueName::Mirrors);
        let outbox = Arc::new(Outbox::new(peer));
        let inbox = Arc::new(Inbox::new(rest.clone(), caches.inboxes.clone(), name));
        let connection = Arc::new(Connection::new(timing));
        let pods = TemplatePods::default();

        let router = Arc::new(Router::new(name, queue.clone(), outbox.clone(), inbox.clone()));
        outbox.mirrors.route(&router, Router::outbox_changed);
        pods.store.route(&router, Router::pod_changed);
        let kinds = Kinds::new(rest.clone(), name, timing, {
            let router = router.clone();
            move |id, old, new| router.object_changed(id, old, new)
        });

        let pieces = Arc::new(Pieces::new(outbox.clone(), inbox.clone()));
        let workshop = Arc::new(Workshop {
            initiator: name.to_owned(),
            rest: rest.clone(),
            inbox: inbox.clone(),
            pieces: pieces.clone(),
            renderings: caches.renderings.clone(),
            facts: caches.facts.clone(),
            lanes: Lanes::default(),
        });
        let tenancy = Arc::new(Tenancy::new(rest.clone(), name, caches.namespaces.clone()));
        let inspector = Inspector::new(inspect::Sources {
            initiator: name.to_owned(),
            initiators: caches.initiators.clone(),
            rest: rest.clone(),
            outbox: outbox.clone(),
            inbox: inbox.clone(),
            tenancy: tenancy.clone(),
        });
        let reconciler = Arc::new(Reconciler {
            initiator: name.to_owned(),
            initiators: caches.initiators.clone(),
            rest: rest.clone(),
            outbox: outbox.clone(),
            pieces,
            workshop,
            inbox,
            adopters: Adopters::default(),
            kinds,
            pods,
            related: Related::new(rest, timing, caches.autoscalers.clone()),
            tenancy,
            connection: connection.clone(),
            router: router.clone(),
            queue,
            states: TermLocal::new(rest.leadership()),
        });
        Self { name: name.to_owned(), local, caches, timing, outbox, router, connection, reconciler, inspector }
    }

    pub async fn run(self: Arc<Self>) -> Infallible {
        let Self { name, local, caches, outbox, router, connection, .. } = &*self;
        let Reconciler { pods, kinds, tenancy, inbox, .. } = &*self.reconciler;
        let (timing, leadership) = (self.timing, local.rest.leadership());
        let joiner = Joiner::new(name, local, &caches.initiators, timing);
        let heartbeats =
            HeartbeatLoop { name, local, timing, caches, outbox, pods, connection, router, joiner: &joiner };
        let (never, ..) = tokio::join!(
            outbox.watch(timing),
            pods.watch(&local.rest, name, timing),
            joiner.run(),
            heartbeats.run(),
            upkeep::keep_credential_fresh(name, &caches.initiators, outbox, leadership, timing),
            upkeep::keep_rights_within_policy(name, &caches.initiators, tenancy, inbox, leadership, timing),
            upkeep::tidy_watches(kinds, tenancy, || self.reconciler.free_unused_content(), router, leadership, timing),
            self.reconcile_mirrors(),
            self.report_after_breaks(),
            self.inspector.run(),
        );
        never
    }

    /// No report is written while the outbox's watch is broken. The heartbeat loop sees only a break that it runs into,
    /// so the reports that a shorter one kept back would never follow.
    async fn report_after_breaks(&self) -> Infallible {
        loop {
            self.outbox.mirrors.until(|health| health.failing.is_some()).await;
            self.outbox.mirrors.until(|health| health.works()).await;
            self.router.requeue_all();
        }
    }

    async fn reconcile_mirrors(&self) -> Infallible {
        // A report made without the pods would be wrong.
        self.reconciler.pods.store.until(|health| health.synced).await;
        // A tombstone that is waiting should be seen before anything is repaired. An initiator that does not answer
        // must not hold up repairs for long.
        let _ = tokio::time::timeout(self.timing.heartbeat_period, self.outbox.first_answer()).await;
        self.router.requeue_all();
        // A controller that stopped just after a removal has left these behind.
        for mirror in self.caches.renderings.mirrors_in(&self.reconciler.inbox.namespace) {
            self.router.requeue(&mirror);
        }
        let work = |mirror, priority| self.reconciler.clone().reconcile(mirror, priority);
        self.reconciler.queue.run(self.local.rest.leadership(), WORKERS, work).await
    }
}
