//! One run for one claim: decide and write until nothing is left to do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::OwnerReference, jiff::Timestamp};

use super::{
    claim::{self, Plan, Preparation, Step},
    start::{Desk, is_pending},
    stock::{self, Claim, Pool, Unit},
    writes::add,
};
use crate::{
    api::{ClaimPhase, ClaimSource, InstanceClaim, InstanceClaimStatus, labels, names},
    runtime::{failure::Failure, metrics, queue::Next, store::Key, stored::Meta},
};

/// A claim that needs more writes gives the others a turn.
const MAX_ROUNDS: usize = 8;

pub async fn run(desk: Arc<Desk>, key: Key) -> Next {
    let mut next = Next::default();
    let mut refused = None;
    for round in 1..=MAX_ROUNDS {
        let Some(claim) = desk.claims.get(&key) else { break };
        let name = claim.spec.as_ref().map_or_else(|bad| bad.field("pool"), |spec| Some(spec.pool.clone()));
        let pool_key = Key::new(&key.namespace, &name.unwrap_or_default());
        let pool = desk.pools.get(&pool_key);
        let (written, is_last) = if claim.meta.is_deleting() {
            let owned = desk.units(&pool_key, |instance| stock::is_owned(instance, &claim.meta));
            (desk.dissolve::<InstanceClaim, _>(&desk.claim_crd, &desk.claims, &claim.meta, &owned).await, true)
        } else {
            let Plan { step, again_in } = desk.plan(&key, &claim, &pool_key, pool.as_deref(), refused.as_deref());
            next.after = if round == MAX_ROUNDS { Some(Duration::ZERO) } else { again_in };
            let Some(step) = step else { break };
            (desk.carry_out(&claim, pool.as_deref(), &step).await, false)
        };
        if let Err(failure) = &written {
            tracing::info!(namespace = key.namespace, claim = key.name, %failure, "a write failed");
            next.fail(failure.retry_after());
            // One more round, so that a claim with no instance can say why.
            if refused.replace(format!("a write failed: {failure}")).is_some() {
                break;
            }
        }
        if is_last {
            break;
        }
    }
    desk.reserved.lock().remove(&key);
    next
}

impl Desk {
    /// Decides and reserves in one step, so that no two claims go for one instance.
    fn plan(&self, key: &Key, claim: &Claim, pool_key: &Key, pool: Option<&Pool>, refused: Option<&str>) -> Plan {
        let wanted = claim.spec.as_ref().ok().and_then(|spec| spec.token_secret.as_ref());
        let secret = wanted.and_then(|wanted| self.caches.secrets.get(&Key::new(&key.namespace, &wanted.name)));
        let (fleet, now) = (self.caches.fleet(), Timestamp::now());
        let seen = self.seen.lock().get(&claim.meta.uid).copied().unwrap_or(now);
        let held = self.units(pool_key, |instance| stock::is_owned(instance, &claim.meta) && !instance.is_deleting());

        let mut reserved = self.reserved.lock();
        let seeks = pool.filter(|_| is_pending(claim));
        let free = seeks.map(|pool| self.units(pool_key, |instance| stock::is_free(instance, &pool.meta)));
        let others = reserved.iter().filter(|(other, _)| other.namespace == key.namespace && *other != key);
        let plan = claim::plan(&claim::Observed {
            claim,
            pool,
            held: &held,
            free: &free.unwrap_or_default(),
            reserved: &others.map(|(_, name)| name.as_str()).collect(),
            secret: secret.as_deref(),
            fleet: &fleet,
            refused,
            seen,
            now,
        });
        reserved.extend(plan.step.as_ref().and_then(Step::candidate).map(|name| (key.clone(), name.to_owned())));
        plan
    }

    async fn carry_out(&self, claim: &Claim, pool: Option<&Pool>, step: &Step) -> Result<(), Failure> {
        let meta = &claim.meta;
        let guarded = self.guarded::<InstanceClaim, _>(&self.claims, meta);
        match step {
            Step::Record(name) => guarded.hold(Some((labels::CANDIDATE, name))).await.map(drop),
            Step::Lock(unit, source, preparation) => self.lock(meta, unit, *source, preparation).await,
            Step::Create { name, cluster, preparation } => {
                let Some((pool, Ok(spec))) = pool.map(|pool| (&pool.meta, &pool.spec)) else { return Ok(()) };
                let mut instance = stock::instance(name, &pool.name, spec, cluster);
                preparation.apply(&mut instance.spec);
                let made = &mut instance.metadata;
                let (labels, annotations) =
                    (made.labels.get_or_insert_default(), made.annotations.get_or_insert_default());
                made.owner_references = Some(vec![mark(meta, ClaimSource::Created, labels, annotations)]);
                self.create(&meta.namespace, &instance).await
            }
            Step::Status(status) => {
                if guarded.set_status(status).await? {
                    count(claim, status);
                }
                Ok(())
            }
            Step::Delete(unit) => self.instance(unit).delete().await.map(drop),
            Step::SetAside(unit) => {
                let mut annotations = unit.meta().annotations.to_map();
                annotations.insert(labels::FAILED.to_owned(), "true".to_owned());
                self.instance(unit).patch([add("/metadata/annotations", annotations)]).await.map(drop)
            }
            Step::Expire => guarded.delete().await.map(drop),
        }
    }

    async fn lock(&self, claim: &Meta, unit: &Unit, source: ClaimSource, with: &Preparation) -> Result<(), Failure> {
        let meta = unit.meta();
        let (mut labels, mut annotations) = (meta.labels.to_map(), meta.annotations.to_map());
        let others = meta.owner_references.iter().filter(|owner| owner.controller != Some(true)).cloned();
        let owners: Vec<_> = others.chain([mark(claim, source, &mut labels, &mut annotations)]).collect();
        let mut operations = vec![
            add("/metadata/ownerReferences", owners),
            add("/metadata/labels", labels),
            add("/metadata/annotations", annotations),
        ];
        let image = format!("/spec/template{}/image", Preparation::CONTAINER);
        operations.extend(with.image.iter().map(|wanted| add(&image, wanted)));
        operations.extend(with.init.iter().map(|init| add("/spec/init", init)));
        if !self.instance(unit).patch(operations).await? {
            metrics::claim_collided();
        }
        Ok(())
    }
}

/// Marks an instance as claimed for good, and returns its owner.
fn mark(
    claim: &Meta,
    source: ClaimSource,
    labels: &mut BTreeMap<String, String>,
    annotations: &mut BTreeMap<String, String>,
) -> OwnerReference {
    labels.insert(labels::CLAIM.to_owned(), names::label_value(&claim.name));
    annotations.insert(labels::CLAIM_SOURCE.to_owned(), format!("{source:?}"));
    stock::owner::<InstanceClaim>(claim)
}

fn count(claim: &Claim, status: &InstanceClaimStatus) {
    let is_news = claim.status.as_ref().is_none_or(|before| before.phase != status.phase);
    let took = status.timings.as_ref().and_then(|timings| u64::try_from(timings.bound_milliseconds?).ok());
    if let (true, Some(ClaimPhase::Bound), Some(source), Some(took)) = (is_news, status.phase, status.source, took) {
        metrics::claim_bound(source, Duration::from_millis(took));
    }
}
