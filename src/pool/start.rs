//! Puts the two loops together, and runs them.

use std::{
    convert::Infallible,
    sync::{Arc, Weak},
};

use tracing::{Instrument, info_span};

use super::{
    claims::{ClaimLoop, FirstSeen},
    finalizer::Finalizer,
    gauges::Gauges,
    inventory::Inventory,
    pools::PoolLoop,
    reservations::Reservations,
    triggers::Triggers,
};
use crate::{
    api::{InstanceClaim, InstancePool},
    initiator::Watched,
    model::metrics::{self, QueueName, Source},
    runtime::{
        crd::follow_owners,
        queue::Queue,
        rest::Rest,
        store::{Key, Store},
        timing::Timing,
    },
};

const CLAIM_WORKERS: usize = 16;
const POOL_WORKERS: usize = 4;

/// Runs pools and claims. `ready` is called once the caches that they read are filled.
pub async fn run(rest: Rest, timing: Timing, watched: Watched, ready: impl FnOnce()) -> Infallible {
    let pools = Store::new();
    let claims = Store::new();
    let inventory = Inventory::new(rest.clone(), watched.instances.clone(), watched.summaries.clone());
    let reservations = Arc::new(Reservations::new(claims.clone(), rest.leadership()));
    let pool_loop = Arc::new(PoolLoop {
        rest: rest.clone(),
        pools: pools.clone(),
        fleet: watched.fleet.clone(),
        inventory: inventory.clone(),
        reservations: reservations.clone(),
        finalizer: Finalizer::new(rest.clone(), pools.clone(), inventory.clone()),
        pacing: Default::default(),
    });
    let claim_loop = Arc::new(ClaimLoop {
        rest: rest.clone(),
        claims: claims.clone(),
        pools: pools.clone(),
        secrets: watched.secrets.clone(),
        fleet: watched.fleet.clone(),
        finalizer: Finalizer::new(rest.clone(), claims.clone(), inventory.clone()),
        first_seen: FirstSeen::of(&claims),
        inventory,
        reservations,
    });
    let pool_queue = Queue::new(QueueName::Pools);
    let claim_queue = Queue::new(QueueName::Claims);
    let _triggers = Triggers::listen(&watched, (&pools, &pool_queue), (&claims, &claim_queue));
    let gauges = Arc::new(Gauges { pools: pools.clone(), claims: claims.clone() });
    metrics::register(Arc::downgrade(&gauges) as Weak<dyn Source>);

    let reconcile_pool = |key: Key, _| {
        let span = info_span!("pool", namespace = key.namespace, pool = key.name);
        pool_loop.clone().reconcile(key).instrument(span)
    };
    let reconcile_claim = |key: Key, _| {
        let span = info_span!("claim", namespace = key.namespace, claim = key.name);
        claim_loop.clone().reconcile(key).instrument(span)
    };
    let loops = async {
        tokio::join!(watched.synced(), pools.until(|health| health.synced), claims.until(|health| health.synced));
        ready();
        tokio::join!(
            claim_queue.run(rest.leadership(), CLAIM_WORKERS, reconcile_claim),
            pool_queue.run(rest.leadership(), POOL_WORKERS, reconcile_pool),
        )
    };
    let watch_pools = follow_owners::<InstancePool>(&pools, &rest, timing);
    let watch_claims = follow_owners::<InstanceClaim>(&claims, &rest, timing);
    tokio::join!(watch_pools, watch_claims, loops).0
}
