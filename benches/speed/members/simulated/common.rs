//! What all simulated members share: their settings, a switch for their heartbeats, and counts of what they did.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::Result;
use fedsync::{
    api::{ChartSupport, RenderRule},
    chart,
    cli::output,
    runtime::{
        failure::Failure,
        retry::{self, Retry},
        timing::Timing,
    },
};
use parking_lot::Mutex;

use crate::fleet::Site;

pub struct Common {
    /// As a member's own flags would give it.
    pub timing: Timing,
    pub retries: Retries,
    pub(super) chart_support: ChartSupport,
    pub(super) fetched_bytes: AtomicUsize,
    are_heartbeats_held: AtomicBool,
}

impl Common {
    /// The members have the default policy, and the APIs that the initiator has.
    pub async fn new(alice: &Site, timing: Timing) -> Result<Self> {
        let chart_support = ChartSupport {
            render_charts: vec![RenderRule { namespaces: vec!["*".to_owned()], allowed: true }],
            api_versions: chart::served_api_versions(&alice.rest).await?,
        };
        Ok(Self {
            timing,
            retries: Retries::default(),
            chart_support,
            fetched_bytes: AtomicUsize::new(0),
            are_heartbeats_held: AtomicBool::new(false),
        })
    }

    /// Members skip their heartbeats until the result is dropped.
    pub fn hold_heartbeats(&self) -> HeldHeartbeats<'_> {
        self.are_heartbeats_held.store(true, Ordering::Relaxed);
        HeldHeartbeats(self)
    }

    pub(super) fn are_heartbeats_held(&self) -> bool {
        self.are_heartbeats_held.load(Ordering::Relaxed)
    }

    /// The bytes of content in the pieces that members have fetched since this was last called.
    pub fn take_fetched_bytes(&self) -> usize {
        self.fetched_bytes.swap(0, Ordering::Relaxed)
    }
}

pub struct HeldHeartbeats<'a>(&'a Common);

impl Drop for HeldHeartbeats<'_> {
    fn drop(&mut self) {
        self.0.are_heartbeats_held.store(false, Ordering::Relaxed);
    }
}

/// Tries requests again as the controllers do, since a busy API server turns some away.
#[derive(Default)]
pub struct Retries {
    count: AtomicUsize,
    /// The first failure with each status code is printed.
    printed: Mutex<BTreeSet<Option<u16>>>,
}

impl Retries {
    pub async fn until_done<F: Future<Output = Result<()>>>(&self, request: impl Fn() -> F) {
        let mut delays = Retry::up_to(retry::CAP);
        while let Err(error) = request().await {
            self.count.fetch_add(1, Ordering::Relaxed);
            let failure = error.downcast_ref::<Failure>();
            if self.printed.lock().insert(failure.and_then(Failure::code)) {
                output::note(&format!("a request is tried again: {error:#}"));
            }
            tokio::time::sleep(delays.next(failure.map_or(Duration::ZERO, Failure::retry_after))).await;
        }
    }

    /// How many there were since this was last called.
    pub fn take(&self) -> usize {
        self.printed.lock().clear();
        self.count.swap(0, Ordering::Relaxed)
    }
}
