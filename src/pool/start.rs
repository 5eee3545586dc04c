//! Starts pools and claims: watches the two kinds, and routes the initiator's changes to them.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Weak},
};

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use parking_lot::Mutex;

use super::{
    claims, pools,
    stock::{self, Claim, Pool, Unit},
};
use crate::{
    api::{ClaimPhase, InstanceClaim, InstancePool, InstancePoolStatus, labels},
    initiator::Caches,
    runtime::{
        definition::Definition,
        metrics::{self, QueueName, Reading, Source},
        path::Path,
        queue::Queue,
        store::{Key, Store},
        stored::{Instance, Meta},
        watch::follow,
    },
};

/// How many claims are worked on at once.
const CLAIM_WORKERS: usize = 16;
const POOL_WORKERS: usize = 4;

pub struct Desk {
    pub caches: Arc<Caches>,
    pub pools: Arc<Store<Pool>>,
    pub claims: Arc<Store<Claim>>,
    pub pool_crd: Definition,
    pub claim_crd: Definition,
    pub pool_queue: Arc<Queue<Key>>,
    pub claim_queue: Arc<Queue<Key>>,
    /// From a claim to the instance that it is about to lock. It only spares collisions: the lock is what decides.
    pub reserved: Mutex<HashMap<Key, String>>,
    /// When each claim was first seen, until its status records that.
    pub seen: Mutex<HashMap<String, Timestamp>>,
    pub pacing: Mutex<HashMap<Key, pools::Pacing>>,
}

/// Runs pools and claims on the initiator's `caches`. `ready` is called once its own are filled.
pub async fn run(caches: Arc<Caches>, ready: impl FnOnce()) -> Infallible {
    let desk = Arc::new(Desk {
        caches,
        pools: Store::new(),
        claims: Store::new(),
        pool_crd: Definition::of::<InstancePool>(),
        claim_crd: Definition::of::<InstanceClaim>(),
        pool_queue: Queue::new(QueueName::Pools),
        claim_queue: Queue::new(QueueName::Claims),
        reserved: Mutex::default(),
        seen: Mutex::default(),
        pacing: Mutex::default(),
    });
    listen(&desk);
    metrics::register(Arc::downgrade(&desk) as Weak<dyn Source>);
    let (rest, pace) = (&desk.caches.rest, desk.caches.pace);
    let work = async {
        tokio::join!(desk.caches.synced(), desk.pools.until(|h| h.synced), desk.claims.until(|h| h.synced));
        // The candidates that an earlier leader recorded are still those claims'.
        for (key, claim) in desk.claims.matching(|_, claim| is_pending(claim)) {
            desk.reserved.lock().extend(claim.meta.annotations.get(labels::CANDIDATE).map(|n| (key, n.to_owned())));
        }
        ready();
        tokio::select! {
            never = desk.claim_queue.run(CLAIM_WORKERS, |key, _| claims::run(desk.clone(), key)) => never,
            never = desk.pool_queue.run(POOL_WORKERS, |key, _| pools::run(desk.clone(), key)) => never,
        }
    };
    tokio::select! {
        never = follow(&desk.pools, rest, Path::all::<InstancePool>(), pace) => never,
        never = follow(&desk.claims, rest, Path::all::<InstanceClaim>(), pace) => never,
        never = work => never,
    }
}

fn phase(claim: &Claim) -> ClaimPhase {
    claim.status.as_ref().and_then(|status| status.phase).unwrap_or_default()
}

pub fn is_pending(claim: &Claim) -> bool {
    phase(claim) == ClaimPhase::Pending
}

fn listen(desk: &Arc<Desk>) {
    desk.claims.route(desk, |desk, key, old: Option<&Claim>, new| {
        let is_unstarted = |claim: &&Claim| claim.status.as_ref().is_none_or(|status| status.timings.is_none());
        let mut seen = desk.seen.lock();
        let earlier = old.and_then(|old| seen.remove_entry(&old.meta.uid));
        if let Some(Claim { meta, .. }) = new.filter(is_unstarted) {
            let same = earlier.filter(|(uid, _)| *uid == meta.uid);
            seen.insert(meta.uid.clone(), same.map_or_else(Timestamp::now, |(_, at)| at));
        }
        desk.claim_queue.add(key.clone());
    });
    desk.pools.route(desk, |desk, key, _: Option<&Pool>, _| {
        desk.pool_queue.add(key.clone());
        desk.wake_claims(key);
    });
    desk.caches.instances.route(desk, |desk, _, old: Option<&Instance>, new| {
        old.into_iter().for_each(|old| desk.wake_owners(&old.meta));
        new.into_iter().for_each(|new| desk.instance_changed(&new.meta));
    });
    desk.caches.summaries.route(desk, |desk, key, _, _| {
        desk.caches.instances.get(key).into_iter().for_each(|instance| desk.instance_changed(&instance.meta));
    });
    desk.caches.members.route(desk, |desk, _, _, _| desk.fleet_changed());
    desk.caches.outboxes.route(desk, |desk, _, _, _| desk.fleet_changed());
}

impl Desk {
    fn wake_owners(&self, instance: &Meta) {
        let Some(pool) = instance.labels.get(labels::POOL) else { return };
        self.pool_queue.add(Key::new(&instance.namespace, pool));
        let claims = instance.owner_references.iter().filter(|owner| owner.kind == InstanceClaim::kind(&()));
        claims.for_each(|owner| self.claim_queue.add(Key::new(&instance.namespace, &owner.name)));
    }

    fn instance_changed(&self, instance: &Meta) {
        self.wake_owners(instance);
        if let (Some(pool), None) = (instance.labels.get(labels::POOL), instance.labels.get(labels::CLAIM)) {
            self.wake_claims(&Key::new(&instance.namespace, pool));
        }
    }

    /// Queues the claims that wait on a pool, the oldest first.
    fn wake_claims(&self, pool: &Key) {
        let mut waiting = self.claims.matching(|key, claim| {
            is_pending(claim)
                && key.namespace == pool.namespace
                && claim.spec.as_ref().is_ok_and(|s| s.pool == pool.name)
        });
        waiting.sort_by_key(|(_, claim)| claim.meta.creation_timestamp.as_ref().map(|time| time.0));
        waiting.into_iter().for_each(|(key, _)| self.claim_queue.add(key));
    }

    fn fleet_changed(&self) {
        self.pools.all().into_iter().for_each(|(key, _)| self.pool_queue.add(key));
    }

    /// The instances that a pool of this name made and that pass `test`, whoever owns them now.
    pub fn units(&self, pool: &Key, test: impl Fn(&Meta) -> bool) -> Vec<Unit> {
        let near = self.caches.instances.prefixed(&stock::prefix(&pool.name)).into_iter();
        let own = near.filter(|(key, instance)| key.namespace == pool.namespace && test(&instance.meta));
        own.map(|(key, instance)| Unit::of(instance, self.caches.summaries.get(&key).as_deref())).collect()
    }
}

impl Source for Desk {
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64)) {
        let (claims, pools) = (self.claims.all(), self.pools.all());
        for wanted in [ClaimPhase::Pending, ClaimPhase::Preparing, ClaimPhase::Bound, ClaimPhase::Failed] {
            let count = claims.iter().filter(|(_, claim)| phase(claim) == wanted).count();
            report(Reading::Claims, &wanted.to_string(), count.try_into().unwrap_or(i64::MAX));
        }
        let total = |field: fn(&InstancePoolStatus) -> i32| {
            pools.iter().filter_map(|(_, pool)| pool.status.as_ref()).map(|status| i64::from(field(status))).sum()
        };
        report(Reading::PoolInstances, "ready", total(|status| status.ready));
        report(Reading::PoolInstances, "unready", total(|status| status.unready));
        report(Reading::PoolInstances, "claimed", total(|status| status.claimed));
    }
}
