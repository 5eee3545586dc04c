//! What a soak did, and what it found.

use std::collections::BTreeMap;

use serde::Serialize;

/// What a run has to see on the members before it may say that it has tested charts, failover and stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Happening {
    ChartInstalled,
    /// To the chart's other version.
    ChartUpgraded,
    ChartValuesChanged,
    /// A ConfigMap of a chart was deleted, and its Deployment was not.
    ChartDroppedAnObject,
    /// A member ran more replicas than its own share has ever been.
    StandInCame,
    StandInLeft,
    /// An image appeared behind an automatic gate, after it had soaked on the canary.
    PassedBySoak,
    PassedByPromotion,
}

impl Happening {
    pub const ALL: [Self; 8] = [
        Self::ChartInstalled,
        Self::ChartUpgraded,
        Self::ChartValuesChanged,
        Self::ChartDroppedAnObject,
        Self::StandInCame,
        Self::StandInLeft,
        Self::PassedBySoak,
        Self::PassedByPromotion,
    ];
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub seed: u64,
    pub seconds: u64,
    pub instances: usize,
    /// Instances that were created, edited or deleted.
    pub operations: usize,
    /// How often each kind of fault was injected.
    pub faults: BTreeMap<String, usize>,
    /// How often each was seen. One that never was is left out.
    pub happenings: BTreeMap<Happening, usize>,
    /// Objects that the members deleted.
    pub deletions: usize,
    /// Those deletions that no change called for.
    pub wrong_deletions: Vec<String>,
    /// What was left after a round, and should have gone.
    pub leaked: Vec<String>,
    /// Images that got past a closed gate or that nobody asked for, and shares that were taken away.
    pub wrong_deliveries: Vec<String>,
    /// Parties that a restore stranded, and that were taken back.
    pub stranded: usize,
    /// For each round, from the end of its last fault.
    pub converge_seconds: Vec<f64>,
    /// What else went wrong.
    pub failures: Vec<String>,
    pub start_memory_mib: BTreeMap<&'static str, u64>,
    pub end_memory_mib: BTreeMap<&'static str, u64>,
}

impl Report {
    /// Whether fedsync did nothing wrong.
    pub fn is_sound(&self) -> bool {
        [&self.wrong_deletions, &self.wrong_deliveries, &self.leaked, &self.failures].iter().all(|it| it.is_empty())
    }

    /// What the run has not tested, since it never happened.
    pub fn untested(&self) -> Vec<Happening> {
        Happening::ALL.into_iter().filter(|happening| !self.happenings.contains_key(happening)).collect()
    }
}
