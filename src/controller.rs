//! Starts the initiator and member halves, and the pools, under one leader lease.

use std::{
    convert::Infallible,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use anyhow::{Context, anyhow};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::{
        InstanceMirror, labels,
        names::{CONTROLLER, SYSTEM_NAMESPACE},
    },
    chart::Sources,
    initiator::{HeartbeatBudget, Initiator},
    link, member,
    model::{
        Mirror,
        metrics::{self, Reading, Source},
    },
    pool,
    runtime::{
        http,
        leader::{Candidate, Election, LeaseTimes},
        leadership::Leadership,
        path::Path,
        peer::PeerConnector,
        rest::Rest,
        store::{Key, Store},
        timing::Timing,
        watch::{self, Side, Split},
    },
};

/// The initiator half, the member half and the pools.
const PARTS: usize = 3;

pub struct Settings {
    /// This replica's name on the leader lease.
    pub identity: String,
    pub timing: Timing,
    pub heartbeat_budget: HeartbeatBudget,
    pub charts: Sources,
    pub peers: PeerConnector,
    pub lease: LeaseTimes,
    /// Where the lease's own thread connects. With `None` the election shares the controller's client and runtime.
    pub lease_thread: Option<kube::Config>,
}

/// Runs until `stop` ends.
pub async fn run(
    rest: Rest,
    settings: Settings,
    listener: Option<TcpListener>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let name = link::installed_name(&rest).await?;
    let cluster_uid = link::cluster_uid(&rest).await.context("cannot read the namespace kube-system")?;
    tracing::info!(cluster = name, identity = settings.identity, version = env!("CARGO_PKG_VERSION"), "starting");

    let status = Arc::new(Status {
        leadership: Leadership::standby(),
        standing_by: Arc::default(),
        unsynced_parts: AtomicUsize::new(PARTS),
    });
    metrics::register(Arc::downgrade(&status) as Weak<dyn Source>);
    let _server = listener.map(|listener| serve(listener, status.clone()));
    let mut election = join_election(&rest, &settings, &status)?;

    let controller = Controller { rest: rest.fenced(&status.leadership), settings, name, cluster_uid, status };
    let outcome = tokio::select! {
        biased;
        () = stop => Ok(()),
        () = election.died() => Err(anyhow!("the leader election stopped")),
        error = controller.lead() => Err(error),
    };
    election.resign().await;
    tracing::info!("stopped");
    outcome
}

fn serve(listener: TcpListener, status: Arc<Status>) -> AbortOnDropHandle<Infallible> {
    AbortOnDropHandle::new(tokio::spawn(http::serve(listener, move || status.is_ready(), metrics::scrape)))
}

fn join_election(rest: &Rest, settings: &Settings, status: &Status) -> anyhow::Result<Election> {
    let candidate = Candidate {
        lease: Key::new(SYSTEM_NAMESPACE, CONTROLLER),
        identity: settings.identity.clone(),
        times: settings.lease,
        timing: settings.timing,
        leadership: status.leadership.clone(),
        standing_by: status.standing_by.clone(),
    };
    match &settings.lease_thread {
        Some(config) => Election::on_own_thread(candidate, config.clone()),
        None => Ok(Election::on_this_runtime(candidate, rest.clone())),
    }
}

/// What `/readyz` and the metric `leader` show.
struct Status {
    leadership: Leadership,
    standing_by: Arc<AtomicBool>,
    /// How many parts have yet to fill their caches.
    unsynced_parts: AtomicUsize,
}

impl Status {
    /// The leader's caches are filled, or a standby sees who leads.
    fn is_ready(&self) -> bool {
        let is_working = self.leadership.is_leading() && self.unsynced_parts.load(Ordering::Relaxed) == 0;
        is_working || self.standing_by.load(Ordering::Relaxed)
    }

    fn part_synced(&self) {
        if self.unsynced_parts.fetch_sub(1, Ordering::Relaxed) == 1 {
            tracing::info!("ready");
        }
    }
}

impl Source for Status {
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64)) {
        report(Reading::Leader, "", self.leadership.holds_lease().into());
    }
}

struct Controller {
    /// It writes only while this replica leads.
    rest: Rest,
    settings: Settings,
    /// This cluster's name.
    name: String,
    cluster_uid: String,
    status: Arc<Status>,
}

impl Controller {
    /// Starts the parts once this replica is elected. They run on through a loss of the lead, paused, and are started
    /// anew only if their caches cannot be trusted afterwards. Returns if one of them panics.
    async fn lead(&self) -> anyhow::Error {
        let leadership = &self.status.leadership;
        loop {
            // Caches that are filled from here on cannot be behind an earlier leader.
            leadership.caught_up(leadership.until_elected().await);
            let mut parts = self.start_parts();
            tokio::select! {
                biased;
                Some(Err(panic)) = parts.join_next() => return anyhow!(panic).context("the controller stopped"),
                () = self.resume_while_caches_are_current() => {}
            }
            tracing::warn!("a cache could not be shown to be current, so all are filled again");
            parts.shutdown().await;
        }
    }

    /// Each time that this replica takes the lead back from another, checks the caches and lets the work resume.
    /// Returns when a check fails.
    async fn resume_while_caches_are_current(&self) {
        let leadership = &self.status.leadership;
        loop {
            let term = leadership.until_regained().await;
            // One initiator that does not answer must not hold up the work for all the others.
            let check = tokio::time::timeout(self.settings.lease.renew_deadline, leadership.caches_are_current());
            if check.await != Ok(true) {
                return;
            }
            tracing::info!("the caches are current");
            leadership.caught_up(term);
        }
    }

    fn start_parts(&self) -> JoinSet<Infallible> {
        let Settings { timing, heartbeat_budget, charts, peers, .. } = &self.settings;
        self.status.unsynced_parts.store(PARTS, Ordering::Relaxed);
        let on_synced = || {
            let status = self.status.clone();
            move || status.part_synced()
        };
        let mut parts = JoinSet::new();
        let initiator =
            Initiator::with_budget(self.rest.clone(), *timing, *heartbeat_budget, self.name.clone(), charts.clone());
        parts.spawn(pool::run(self.rest.clone(), *timing, initiator.watched(), on_synced()));
        parts.spawn(initiator.flow_schemas().run(*timing));
        let member = member::Supervisor::new(self.rest.clone(), *timing, self.cluster_uid.clone(), peers.clone());
        parts.spawn(watch_mirrors(self.rest.clone(), *timing, initiator.mirrors(), member.mirrors()));
        parts.spawn(initiator.run(on_synced()));
        parts.spawn(member.run(on_synced()));
        parts
    }
}

/// Fills both halves' caches of mirrors. With a list for each half, the API server would read every mirror twice.
pub async fn watch_mirrors(
    rest: Rest,
    timing: Timing,
    outboxes: Arc<Store<Mirror>>,
    inboxes: Arc<Store<Mirror>>,
) -> Infallible {
    let split = Split {
        label: labels::BOX,
        first: Side { value: labels::OUTBOX, store: &outboxes },
        second: Side { value: labels::INBOX, store: &inboxes },
    };
    watch::follow_split(&split, &rest, Path::all::<InstanceMirror>(), timing).await
}
