//! Starts the initiator and member halves, and the pools, under one leader lease.

use std::{
    convert::Infallible,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use anyhow::Context;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    chart::Sources,
    initiator, link, member, pool,
    runtime::{
        http,
        leader::Election,
        metrics::{self, Reading, Source},
        rest::Rest,
        watch::Pace,
    },
};

pub struct Settings {
    /// This replica's name on the leader lease.
    pub identity: String,
    pub pace: Pace,
    pub charts: Sources,
}

struct Controller {
    rest: Rest,
    pace: Pace,
    name: String,
    charts: Sources,
    cluster_uid: String,
    election: Election,
    /// The leader's caches are filled, or a standby sees who leads.
    ready: Arc<AtomicBool>,
}

/// Runs until `stop` ends. A replica that loses the lead drops all that it knew, and stands by again.
pub async fn run(
    rest: Rest,
    settings: Settings,
    listener: Option<TcpListener>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let name = link::installed_name(&rest).await?;
    let cluster_uid = link::cluster_uid(&rest).await.context("cannot read the namespace kube-system")?;
    tracing::info!(cluster = name, identity = settings.identity, version = env!("CARGO_PKG_VERSION"), "starting");
    let election = Election::new(rest.clone(), settings.identity);
    let rest = rest.fenced(&election.fence);
    let controller = Arc::new(Controller {
        rest,
        pace: settings.pace,
        name,
        charts: settings.charts,
        cluster_uid,
        election,
        ready: Arc::default(),
    });
    metrics::register(Arc::downgrade(&controller) as Weak<dyn Source>);
    let _server = listener.map(|listener| {
        tokio_util::task::AbortOnDropHandle::new(tokio::spawn(http::serve(listener, controller.ready.clone())))
    });
    let outcome = tokio::select! {
        failed = controller.terms() => failed.map(|never| match never {}),
        () = stop => Ok(()),
    };
    controller.election.release().await;
    tracing::info!("stopped");
    outcome
}

impl Controller {
    async fn terms(&self) -> anyhow::Result<Infallible> {
        loop {
            self.election.acquire(self.pace, |led| self.ready.store(led, Ordering::Relaxed)).await;
            tracing::info!("leading");
            let mut halves = self.start();
            tokio::select! {
                () = self.election.hold() => tracing::warn!("lost the lead"),
                Some(Err(error)) = halves.join_next() => return Err(error).context("the controller stopped"),
            }
            halves.shutdown().await;
            self.ready.store(false, Ordering::Relaxed);
        }
    }

    fn start(&self) -> JoinSet<Infallible> {
        let unsynced = Arc::new(AtomicUsize::new(3));
        let synced = || {
            let (unsynced, ready) = (unsynced.clone(), self.ready.clone());
            move || {
                if unsynced.fetch_sub(1, Ordering::Relaxed) == 1 {
                    tracing::info!("ready");
                    ready.store(true, Ordering::Relaxed);
                }
            }
        };
        let mut halves = JoinSet::new();
        let caches = initiator::caches(self.rest.clone(), self.pace, self.name.clone(), self.charts.clone());
        halves.spawn(pool::run(caches.clone(), synced()));
        halves.spawn(initiator::run(caches, synced()));
        halves.spawn(member::run(self.rest.clone(), self.pace, self.cluster_uid.clone(), synced()));
        halves
    }
}

impl Source for Controller {
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64)) {
        report(Reading::Leader, "", (!self.election.fence.remaining().is_zero()).into());
    }
}
