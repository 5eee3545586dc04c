//! One run for one pool: delete, create within its rate, and write its status.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::{
    refill::{self, Plan},
    start::Desk,
    stock::{self, Pool, Why},
};
use crate::{
    api::{InstancePool, InstancePoolSpec, Reason, labels},
    runtime::{conditions::Conditions, failure::Failure, queue::Next, store::Key, stored::Meta},
};

const DEFAULT_RATE: usize = 20;
const SECOND: Duration = Duration::from_secs(1);
/// How long a pool gives way to claims that are being bound, and how often it looks whether they are through.
const PATIENCE: Duration = Duration::from_millis(500);
const GLANCE: Duration = Duration::from_millis(10);
/// The least time between two writes of a status.
const INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Pacing {
    /// When each create of the last second ended.
    creates: VecDeque<Instant>,
    giving_way: Option<Instant>,
    status_written: Option<Instant>,
}

impl Pacing {
    /// How long the next create must wait.
    pub(super) fn create_in(&mut self, rate: usize, now: Instant) -> Duration {
        self.creates.retain(|at| now < *at + SECOND);
        let blocking = self.creates.len().checked_sub(rate).and_then(|index| self.creates.get(index));
        blocking.map(|at| *at + SECOND - now).unwrap_or_default()
    }

    pub(super) fn created(&mut self, now: Instant) {
        self.creates.push_back(now);
    }
}

struct Run<'a> {
    desk: &'a Desk,
    key: &'a Key,
    pacing: Pacing,
    next: Next,
}

pub async fn run(desk: Arc<Desk>, key: Key) -> Next {
    let pacing = desk.pacing.lock().remove(&key).unwrap_or_default();
    let Some(pool) = desk.pools.get(&key) else { return Next::default() };
    let mut run = Run { desk: &desk, key: &key, pacing, next: Next::default() };
    if let Err(failure) = run.steps(&pool).await {
        tracing::info!(namespace = key.namespace, pool = key.name, %failure, "a write failed");
        run.next.fail(failure.retry_after());
    }
    let Run { pacing, next, .. } = run;
    desk.pacing.lock().insert(key, pacing);
    next
}

impl Run<'_> {
    async fn steps(&mut self, pool: &Pool) -> Result<(), Failure> {
        let (desk, meta) = (self.desk, &pool.meta);
        if meta.is_deleting() {
            let owned = desk.units(self.key, |instance| stock::is_owned(instance, meta));
            return desk.dissolve::<InstancePool, _>(&desk.pool_crd, &desk.pools, meta, &owned).await;
        }
        let guarded = desk.guarded::<InstancePool, _>(&desk.pools, meta);
        if !meta.finalizers.iter().any(|finalizer| finalizer == labels::FINALIZER) {
            return guarded.hold(None).await.map(drop);
        }
        if self.gives_way() {
            self.next.again_in(GLANCE);
            return Ok(());
        }
        let (free, now) = (desk.units(self.key, |instance| stock::is_free(instance, meta)), Timestamp::now());
        let fleet = desk.caches.fleet();
        let (mut plan, mut written) = (Plan::default(), Ok(()));
        match &pool.spec {
            Ok(spec) => {
                plan = refill::plan(&refill::Observed { meta, spec, free: &free, fleet: &fleet, now });
                plan.again_in.into_iter().for_each(|delay| self.next.again_in(delay));
                written = self.carry_out(meta, spec, &plan).await;
            }
            Err(unreadable) => {
                let why = Why::new(Reason::Invalid, format!("the spec cannot be read: {}", unreadable.error));
                plan.shortfall = Some((why, true));
            }
        }
        if let Err(failure) = &written {
            // The server's words name the instance, whose name is new with each try.
            let code = failure.code().map_or("no answer".to_owned(), |code| format!("HTTP {code}"));
            let known = pool.status.iter().flat_map(|status| &status.conditions).map(|ready| &ready.message).next();
            let start = format!("cannot write an instance ({code}): ");
            let message =
                known.filter(|known| known.starts_with(&start)).cloned().unwrap_or(format!("{start}{failure}"));
            plan.shortfall = Some((Why::new(Reason::Retrying, message), false));
        }

        let before = pool.status.clone().unwrap_or_default();
        let maker = Conditions { before: &before.conditions, generation: Some(meta.generation), now };
        let status = refill::status(&plan, self.claimed(), &maker);
        let left = self.pacing.status_written.map(|at| INTERVAL.saturating_sub(at.elapsed())).unwrap_or_default();
        if status != before && left.is_zero() {
            self.pacing.status_written = Some(Instant::now());
            guarded.set_status(&status).await?;
        } else if status != before {
            self.next.again_in(left);
        }
        written
    }

    fn gives_way(&mut self) -> bool {
        let is_busy = !self.desk.reserved.lock().is_empty();
        let waits = is_busy && self.pacing.giving_way.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
        self.pacing.giving_way.take_if(|_| !waits);
        waits
    }

    fn claimed(&self) -> usize {
        let is_claimed = |instance: &Meta| {
            instance.labels.get(labels::POOL) == Some(&self.key.name)
                && instance.labels.get(labels::CLAIM).is_some()
                && !instance.is_deleting()
        };
        self.desk.units(self.key, is_claimed).len()
    }

    async fn carry_out(&mut self, meta: &Meta, spec: &InstancePoolSpec, plan: &Plan<'_>) -> Result<(), Failure> {
        for unit in &plan.delete {
            // It has changed, and may have been claimed: the plan is out of date, and the next run is queued.
            if !self.desk.instance(unit).delete().await? {
                return Ok(());
            }
        }
        let rate = spec.max_creates_per_second.and_then(|rate| usize::try_from(rate).ok()).unwrap_or(DEFAULT_RATE);
        let started = Instant::now();
        for cluster in &plan.create {
            // A long refill looks up now and then: the pool may have changed, and other pools wait.
            let wait = self.pacing.create_in(rate, Instant::now());
            if !wait.is_zero() || started.elapsed() > SECOND {
                self.next.again_in(wait);
                break;
            }
            let mut instance = stock::instance(&new_name(&meta.name), &meta.name, spec, cluster);
            instance.metadata.owner_references = Some(vec![stock::owner::<InstancePool>(meta)]);
            let created = self.desk.create(&meta.namespace, &instance).await;
            self.pacing.created(Instant::now());
            created?;
        }
        Ok(())
    }
}

/// Long enough that no name comes again: an instance takes over what an earlier one of its name left on a member.
fn new_name(pool: &str) -> String {
    const LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
    stock::prefix(pool)
        .chars()
        .chain((0..8).filter_map(|_| fastrand::choice(LETTERS.bytes()).map(char::from)))
        .collect()
}
