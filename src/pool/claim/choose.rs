//! Chooses the instance that a claim goes for.

use std::{cmp::Reverse, time::Duration};

use serde_json::Value;

use super::{Observed, Step};
use crate::{
    api::{
        ClaimSource, Init, InitRequest, InstanceClaimSpec, InstanceClaimStatus, InstanceDeploymentSpec,
        InstancePoolSpec, Reason, Workload, labels, names,
    },
    pool::stock::{self, State, Unit, Why},
    render,
};

pub enum Obstacle {
    /// Waiting would not help.
    Final(Why),
    Passing(Why),
}

/// What a claim changes in its instance's spec. A plain claim changes nothing, so its member hears nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    pub image: Option<String>,
    pub init: Option<Init>,
}

impl Preparation {
    /// Where the image goes in a template.
    pub const CONTAINER: &str = "/spec/containers/0";

    fn of(claim: &InstanceClaimSpec, pool: &InstancePoolSpec) -> Result<Self, String> {
        let (name, token_secret) = (&claim.pool, claim.token_secret.clone());
        if pool.init.is_none() && (!claim.env.is_empty() || !claim.mounts.is_empty() || token_secret.is_some()) {
            return Err(format!("env, tokenSecret and mounts are sent to init, and pool {name:?} has no spec.init"));
        }
        let init = pool.init.clone().map(|endpoint| Init {
            request: InitRequest { endpoint, env: claim.env.clone(), mounts: claim.mounts.clone() },
            token_secret,
        });
        init.as_ref().map(|init| init.request.check()).transpose()?;
        let preparation = Self { image: claim.image.clone(), init };
        match preparation.fits(&pool.instance) {
            true => Ok(preparation),
            false => Err(format!("image and init need a container in spec.instance.template of pool {name:?}")),
        }
    }

    fn fits(&self, workload: &Workload) -> bool {
        let has_container = |template: Value| template.pointer(Self::CONTAINER).is_some_and(Value::is_object);
        *self == Self::default() || workload.template.as_ref().is_some_and(|template| has_container(template.value()))
    }

    pub fn apply(&self, spec: &mut InstanceDeploymentSpec) {
        spec.init.clone_from(&self.init);
        if let (Some(image), Some(template)) = (&self.image, &mut spec.workload.template) {
            let mut changed = template.value();
            if let Some(Value::Object(container)) = changed.pointer_mut(Self::CONTAINER) {
                container.insert("image".to_owned(), image.as_str().into());
            }
            *template = changed.into();
        }
    }
}

impl Observed<'_> {
    /// A lock or a create.
    pub(super) fn choose(&self, spec: &InstanceClaimSpec, before: &InstanceClaimStatus) -> Result<Step, Obstacle> {
        let (meta, name) = (&self.claim.meta, &spec.pool);
        let passing = |reason, message| Obstacle::Passing(Why::new(reason, message));
        let invalid = |message| Obstacle::Final(Why::new(Reason::Invalid, message));
        // The pool or the Secret may be a moment behind the claim, as when one file holds them all.
        let pool = self.pool.filter(|pool| !pool.meta.is_deleting()).ok_or_else(|| {
            passing(Reason::PoolNotFound, format!("namespace {:?} has no InstancePool {name:?}", meta.namespace))
        })?;
        let pool = pool.spec.as_ref().map_err(|bad| invalid(format!("pool {name:?} cannot be read: {}", bad.error)))?;
        let preparation = Preparation::of(spec, pool).map_err(invalid)?;
        if let Some(wanted) = &spec.token_secret {
            render::token(wanted, self.secret).map_err(|message| passing(Reason::TokenNotFound, message))?;
        }
        let open = self.open_clusters(spec, pool, before)?;

        // The same name after a crash, so that a create whose answer was lost is not made twice.
        let attempt = format!("{}/{}", meta.uid, before.failures);
        let own_name = format!("{}{}", stock::prefix(name), names::hash(attempt.as_bytes(), 10));
        let recorded = meta.annotations.get(labels::CANDIDATE);
        let may_create = spec.create_on_empty != Some(false);
        let is_creating = may_create && recorded == Some(&own_name);
        let hash = stock::hash(pool);
        let usable =
            self.free.iter().filter(|unit| !self.reserved.contains(unit.name()) && open.contains(&unit.cluster));
        let mut usable: Vec<_> = usable.filter_map(|unit| Some((unit, self.source(spec, unit)?))).collect();
        usable.sort_by_cached_key(|(unit, _)| {
            (recorded != Some(unit.name()), !unit.is_ready(), !unit.is_of(&hash), Reverse(unit.age(self.now)))
        });
        let fits = |unit: &Unit| unit.instance.spec.as_ref().is_ok_and(|spec| preparation.fits(&spec.workload));
        if let Some((unit, source)) = usable.into_iter().find(|(unit, _)| !is_creating && fits(unit)) {
            return Ok(Step::Lock(unit.clone(), source, preparation));
        }
        // Spread by the claim's UID, so that every look at this claim gives the same cluster.
        let cluster = open.into_iter().min_by_key(|cluster| names::hash(format!("{attempt}/{cluster}").as_bytes(), 8));
        match cluster.filter(|_| may_create) {
            Some(cluster) => Ok(Step::Create { name: own_name, cluster, preparation }),
            None => {
                let stuck = self.free.iter().find_map(|unit| match &unit.state {
                    State::Stuck(why) => Some(format!("; {}", why.on(&unit.cluster).message)),
                    _ => None,
                });
                let cause = stuck.unwrap_or_default();
                let message = format!("pool {name:?} has no instance ready, and createOnEmpty is false{cause}");
                Err(passing(Reason::PoolEmpty, message))
            }
        }
    }

    fn source(&self, spec: &InstanceClaimSpec, unit: &Unit) -> Option<ClaimSource> {
        match (&unit.state, spec.speculate_after.map(Duration::from)) {
            (State::Ready(_), _) => Some(ClaimSource::Warm),
            (State::Starting(_), Some(least)) if unit.age(self.now) >= least => Some(ClaimSource::Starting),
            _ => None,
        }
    }

    /// At least one.
    fn open_clusters(
        &self,
        spec: &InstanceClaimSpec,
        pool: &InstancePoolSpec,
        before: &InstanceClaimStatus,
    ) -> Result<Vec<String>, Obstacle> {
        let mut sites =
            stock::sites(pool, &self.claim.meta.namespace, self.fleet, self.free).map_err(Obstacle::Passing)?;
        sites.retain(|site| spec.cluster.as_ref().is_none_or(|wanted| *wanted == site.cluster));
        if sites.is_empty() {
            let which = spec.cluster.as_ref().map_or("any cluster".to_owned(), |name| format!("cluster {name:?}"));
            return Err(Obstacle::Passing(Why::new(
                Reason::NoParties,
                format!("pool {:?} is not on {which}", spec.pool),
            )));
        }
        sites.retain(|site| !before.refused_by.contains(&site.cluster));
        let (open, closed): (Vec<_>, Vec<_>) = sites.into_iter().partition(|site| site.closed.is_none());
        match (closed.into_iter().find_map(|site| site.closed), &before.last_failure) {
            _ if !open.is_empty() => Ok(open.into_iter().map(|site| site.cluster).collect()),
            (Some(why), _) => Err(Obstacle::Passing(why)),
            (None, Some(last)) => Err(Obstacle::Final(Why::new(last.reason, &last.message))),
            (None, None) => Err(Obstacle::Final(Why::new(Reason::PolicyDenied, "every member has refused it"))),
        }
    }
}
