//! The initiator's metrics that are read from its caches at each scrape.

use std::{collections::HashMap, sync::Arc};

use super::{fleet::FleetCache, members::Heartbeats};
use crate::{
    api::{ConditionType, Phase},
    model::{
        Instance, Summary,
        metrics::{Reading, Source},
    },
    runtime::{conditions, store::Store},
};

pub struct Gauges {
    pub instances: Arc<Store<Instance>>,
    pub summaries: Arc<Store<Summary>>,
    pub fleet: FleetCache,
    pub heartbeats: Arc<Heartbeats>,
}

impl Source for Gauges {
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64)) {
        let parties = self.parties_by_phase();
        for phase in Phase::ALL {
            report(Reading::Parties, &phase.to_string(), parties.get(&phase).copied().unwrap_or_default());
        }
        for condition in [ConditionType::FailedOver, ConditionType::FailoverHeld] {
            report(Reading::FailoverInstances, &condition.to_string(), self.instances_with(condition));
        }
        let stand_ins = self.stand_ins_by_member();
        let fleet = self.fleet.snapshot();
        for (name, _) in fleet.iter() {
            report(Reading::StandIns, name, stand_ins.get(name).copied().unwrap_or_default());
            report(Reading::MemberReady, name, fleet.is_fresh(name).into());
            let age = self.heartbeats.age(name).as_secs();
            report(Reading::HeartbeatAge, name, age.try_into().unwrap_or(i64::MAX));
        }
    }
}

impl Gauges {
    fn instances_with(&self, condition: ConditionType) -> i64 {
        let instances = self.instances.all();
        let statuses = instances.iter().filter_map(|(_, instance)| instance.status.as_ref());
        statuses.map(|status| i64::from(conditions::holds(&status.conditions, condition))).sum()
    }

    /// By the member that they stand in for.
    fn stand_ins_by_member(&self) -> HashMap<String, i64> {
        let mut counts = HashMap::new();
        for (_, instance) in self.instances.all() {
            let schedule = instance.status.as_ref().and_then(|status| status.schedule.as_ref());
            for failover in schedule.iter().flat_map(|schedule| &schedule.failovers) {
                *counts.entry(failover.cluster.clone()).or_default() +=
                    i64::try_from(failover.stand_ins.len()).unwrap_or(0);
            }
        }
        counts
    }

    fn parties_by_phase(&self) -> HashMap<Phase, i64> {
        let mut counts = HashMap::new();
        for (_, summary) in self.summaries.all() {
            let Some(status) = &summary.status else { continue };
            for row in &status.parties {
                *counts.entry(row.report.phase).or_default() += 1;
            }
            for omitted in &status.omitted_by_phase {
                *counts.entry(omitted.phase).or_default() += i64::from(omitted.parties);
            }
        }
        counts
    }
}
