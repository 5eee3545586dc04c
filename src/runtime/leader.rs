//! Leader election on a Lease. Times are measured on each replica's own clock, never read from the Lease.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use tokio::sync::Notify;

use super::{
    failure::Failure,
    path::Path,
    rest::{Fence, Rest, Write},
    store::{Key, Store},
    stored::{Stored, new_meta},
    watch::{self, Pace},
};
use crate::api::names::{CONTROLLER, SYSTEM_NAMESPACE};

/// How long a standby waits after the last renewal that it saw.
const LEASE: Duration = Duration::from_secs(15);
/// How long a leader writes after it sent its last renewal. The rest of [`LEASE`] is for writes under way.
const TENURE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);

type Held = Stored<LeaseSpec, ()>;

pub struct Election {
    rest: Rest,
    identity: String,
    lease: Arc<Store<Held>>,
    changed: Arc<Notify>,
    /// Open while this replica leads.
    pub fence: Fence,
}

impl Election {
    pub fn new(rest: Rest, identity: String) -> Self {
        let (lease, changed) = (Store::new(), Arc::new(Notify::new()));
        let notify = changed.clone();
        lease.on_change(move |_, _, _| notify.notify_one());
        Self { rest, identity, lease, changed, fence: Fence::default() }
    }

    /// Waits to become the leader. `standing_by` hears whether another replica is known to lead.
    pub async fn acquire(&self, pace: Pace, standing_by: impl Fn(bool)) {
        let campaign = async {
            // What an earlier term left in the cache says nothing about who leads now.
            while self.refresh().await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
            let mut seen = (None, Instant::now());
            loop {
                let held = self.held();
                let version = held.as_ref().map(|held| held.meta.resource_version.clone());
                // A Lease that was deleted may still have a leader, which will write it again.
                let vanished = version.is_none() && seen.0.is_some();
                if version != seen.0 && !vanished {
                    seen = (version, Instant::now());
                }
                let taken = (vanished || self.is_anothers(held.as_deref())) && seen.1.elapsed() < LEASE;
                standing_by(taken && self.lease.health().failing.is_none());
                if !taken && self.renew().await.is_ok() {
                    return;
                }
                let _ = tokio::time::timeout(RETRY, self.changed.notified()).await;
            }
        };
        tokio::select! {
            () = campaign => {}
            never = watch::follow(&self.lease, &self.rest, collection().named(CONTROLLER), pace) => match never {},
        }
    }

    /// Renews the lease, and returns when the lead is lost.
    pub async fn hold(&self) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let renewal = async {
                while let Err(failure) = self.renew().await {
                    tracing::warn!(%failure, "cannot renew the leader lease");
                    if self.is_anothers(self.held().as_deref()) {
                        return false;
                    }
                    tokio::time::sleep(RETRY).await;
                }
                true
            };
            let left = self.fence.remaining();
            if left.is_zero() || tokio::time::timeout(left, renewal).await != Ok(true) {
                return self.fence.set(None);
            }
        }
    }

    /// Hands the lease over at once. Call it when all work has stopped.
    pub async fn release(&self) {
        if self.fence.remaining().is_zero() {
            return;
        }
        self.fence.set(None);
        // A renewal that was cut off may have gone through, so the guard is the holder and not the version.
        let patch = serde_json::json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "replace", "path": "/spec/holderIdentity", "value": ""},
        ]);
        let path = collection().join(CONTROLLER);
        let _ = tokio::time::timeout(RENEWAL, self.rest.write(Write::JsonPatch, &path, &patch)).await;
    }

    fn held(&self) -> Option<Arc<Held>> {
        self.lease.get(&Key::new(SYSTEM_NAMESPACE, CONTROLLER))
    }

    fn is_anothers(&self, held: Option<&Held>) -> bool {
        let holder = held.and_then(|held| held.spec.as_ref().ok()?.holder_identity.as_deref());
        holder.is_some_and(|holder| !holder.is_empty() && holder != self.identity)
    }

    async fn refresh(&self) -> Result<(), Failure> {
        self.lease.reload(&self.rest, &collection().named(CONTROLLER)).await.map(drop)
    }

    /// Writes our name over the version that was last read. After a failure the Lease is read again.
    async fn renew(&self) -> Result<(), Failure> {
        let held = self.held();
        let mut metadata = new_meta(CONTROLLER, &[]);
        metadata.resource_version = held.as_ref().map(|held| held.meta.resource_version.clone());
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: i32::try_from(LEASE.as_secs()).ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let (how, path) = match held {
            Some(_) => (Write::Replace, collection().join(CONTROLLER)),
            None => (Write::Create, collection()),
        };
        let sent = Instant::now();
        let written = self.lease.write(&self.rest, how, &path, &Lease { metadata, spec: Some(spec) }).await;
        match &written {
            Ok(_) => self.fence.set(Some(sent + TENURE)),
            Err(_) => self.refresh().await?,
        }
        written.map(drop)
    }
}

fn collection() -> Path {
    Path::within::<Lease>(SYSTEM_NAMESPACE)
}
