//! Decides which instances a pool creates and deletes, and what its status says. It sees only unclaimed ones.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::stock::{self, Site, State, Unit, Why};
use crate::{
    api::{InstancePoolSpec, InstancePoolStatus, Reason},
    initiator::fleet::Fleet,
    runtime::{conditions::Conditions, stored::Meta},
};

/// An instance whose pod has ended is replaced at this age, so that a pod that ends at once causes no storm.
const LEAST_LIFE: Duration = Duration::from_secs(30);

pub struct Observed<'a> {
    pub meta: &'a Meta,
    pub spec: &'a InstancePoolSpec,
    pub free: &'a [Unit],
    pub fleet: &'a Fleet,
    pub now: Timestamp,
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// A cluster for each instance to create. Clusters take turns, so that a rate cuts off none of them.
    pub create: Vec<String>,
    pub delete: Vec<&'a Unit>,
    pub again_in: Option<Duration>,
    /// Without generation, claims and conditions.
    pub counts: InstancePoolStatus,
    /// Why the pool is not full, and whether that needs a person.
    pub shortfall: Option<(Why, bool)>,
}

pub fn plan<'a>(observed: &Observed<'a>) -> Plan<'a> {
    let Observed { meta, spec, free, fleet, .. } = *observed;
    let mut plan = Plan::default();
    let sites = match stock::sites(spec, &meta.namespace, fleet, free) {
        Ok(sites) => sites,
        Err(why) => return Plan { shortfall: Some((why, true)), ..plan },
    };
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    free.iter().for_each(|unit| by_cluster.entry(unit.cluster.as_str()).or_default().push(unit));
    let (hash, mut creates, mut fewest) = (stock::hash(spec), Vec::new(), None);
    for site in &sites {
        let units = by_cluster.remove(site.cluster.as_str()).unwrap_or_default();
        let ready = units.iter().filter(|unit| unit.is_ready() && site.closed.is_none()).count();
        let outdated = units.iter().filter(|unit| !unit.is_of(&hash)).count();
        plan.counts.ready += count(ready);
        plan.counts.unready += count(units.len() - ready);
        plan.counts.outdated += count(outdated);
        fewest = Some(fewest.unwrap_or(ready).min(ready));
        let shortfall = observed.shortfall(site, &units, &hash, ready);
        if shortfall.as_ref().map(|(_, stalled)| stalled) > plan.shortfall.as_ref().map(|(_, stalled)| stalled) {
            plan.shortfall = shortfall;
        }
        let (have, missing) = observed.balance(site, units, &hash, &mut plan);
        creates.extend((have..have + missing).map(|turn| (turn, &site.cluster)));
    }
    creates.sort();
    plan.create = creates.into_iter().map(|(_, cluster)| cluster.clone()).collect();
    // With its MemberCluster missing, nobody can tell whether a selector still matches a cluster.
    let selects = spec.clusters.iter().any(|entry| entry.selector.is_some());
    for (cluster, units) in by_cluster {
        plan.counts.unready += count(units.len());
        plan.delete.extend(units.into_iter().filter(|_| !selects || fleet.get(cluster).is_some()));
    }
    (plan.counts.size, plan.counts.clusters) = (count(fewest.unwrap_or_default()), count(sites.len()));
    if sites.is_empty() {
        plan.shortfall = Some((Why::new(Reason::NoParties, "no MemberCluster matches spec.clusters"), false));
    }
    plan
}

pub fn count(number: usize) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}

impl<'a> Observed<'a> {
    fn size(&self) -> usize {
        usize::try_from(self.spec.size).unwrap_or_default()
    }

    /// Adds one cluster's deletes. Returns how many current instances stay there, and how many to create.
    fn balance(&self, site: &Site, mut units: Vec<&'a Unit>, hash: &str, plan: &mut Plan<'a>) -> (usize, usize) {
        let size = self.size();
        // The best first, since the last are deleted.
        units.sort_by_key(|unit| (!unit.is_ready(), !unit.is_of(hash), Reverse(unit.age(self.now)), unit.name()));
        if site.closed.is_some() {
            // Nothing could take their place, so only a smaller size deletes.
            plan.delete.extend(units.into_iter().skip(size));
            return (0, 0);
        }
        let (mut current, mut outdated, mut ready) = (0, 0, 0);
        for unit in units {
            let life_left =
                matches!(unit.state, State::Ended(_)).then(|| LEAST_LIFE.saturating_sub(unit.age(self.now)));
            let stays = match unit.is_of(hash) {
                true => current < size && life_left != Some(Duration::ZERO),
                false => unit.is_ready() && ready < size,
            };
            if !stays {
                plan.delete.push(unit);
                continue;
            }
            plan.again_in = plan.again_in.into_iter().chain(life_left).min();
            ready += usize::from(unit.is_ready());
            *(if unit.is_of(hash) { &mut current } else { &mut outdated }) += 1;
        }
        // An outdated instance goes only once a new one is ready, so a change needs this much room.
        let surge = size.div_ceil(4);
        (current, (size - current).min((size + surge).saturating_sub(current + outdated)))
    }

    fn shortfall(&self, site: &Site, units: &[&Unit], hash: &str, ready: usize) -> Option<(Why, bool)> {
        if let Some(why) = &site.closed {
            return Some((why.clone(), matches!(why.reason, Reason::PolicyDenied | Reason::MemberNotFound)));
        }
        let (cluster, size) = (&site.cluster, self.size());
        let stuck = units.iter().filter(|unit| unit.is_of(hash)).find_map(|unit| match &unit.state {
            State::Stuck(why) | State::Ended(why) => Some(why.on(&format!("{} on {cluster}", unit.name()))),
            _ => None,
        });
        let progressing = |message| Some((Why::new(Reason::Progressing, message), false));
        match stuck {
            Some(why) => Some((why, true)),
            None if ready != size || units.len() != size => {
                progressing(format!("{cluster}: {ready} of {size} are ready"))
            }
            None if units.iter().any(|unit| !unit.is_of(hash)) => {
                progressing(format!("{cluster}: instances are being replaced"))
            }
            None => None,
        }
    }
}

pub fn status(plan: &Plan, claimed: usize, maker: &Conditions) -> InstancePoolStatus {
    let full = (Why::new(Reason::Available, "the pool is full"), false);
    let (why, stalled) = plan.shortfall.as_ref().unwrap_or(&full);
    InstancePoolStatus {
        observed_generation: maker.generation,
        claimed: count(claimed),
        conditions: why.conditions(maker, plan.shortfall.is_none(), *stalled),
        ..plan.counts.clone()
    }
}
