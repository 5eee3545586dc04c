//! The scheduler's decision: who runs what count, at which revision, and why.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    api::{AwaitedPromotion, PartyFailover, Reason, StageRecord},
    problem::Problem,
};

/// One role on one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartyRecord {
    pub role: String,
    /// `Named`, `Selected`, `Picked`, `StandingIn` or `Dropped`. `None` for a party that is known only from its mirror.
    pub reason: Option<Reason>,
    /// The index of the entry of `spec.parties` that places it.
    pub entry: Option<usize>,
    pub replicas: Option<i32>,
    /// Its own part of a divided total.
    pub share: Option<i32>,
    /// What it had before a change that others wait for.
    pub grown_from: Option<i32>,
    /// Stand-ins do all of its work, so it has no say in the instance's phase.
    pub is_stood_in_for: bool,
    pub notes: Vec<Note>,
    /// Its cluster's stage.
    pub stage: Option<String>,
    /// A hash of its own inputs, as they were passed into that stage.
    pub inputs: Option<String>,
}

/// Something that a party's row says beside what its member reports.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// `Other` for words that only explain.
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterRecord {
    pub name: String,
    pub parties: Vec<PartyRecord>,
    /// The revision that it is given. `None` while it is given nothing.
    pub revision: Option<i64>,
    /// When a bulk removal dropped it.
    pub dropped_at: Option<Time>,
    pub action: Action,
}

/// What becomes of a cluster's mirror.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// It gets its share as the spec has it.
    Deliver,
    /// It stands in, or joins or returns behind a stage's gate, and gets its share as an earlier revision has it.
    DeliverEarlier(Problem),
    /// It gets its new counts, and waits for the rest.
    ScaleOnly(Problem),
    /// It keeps what it has.
    Hold(Problem),
    /// No entry places it any more, so its share is removed.
    Remove,
    /// No entry places it any more, but its share may not be removed yet.
    Retain(Problem),
}

impl ClusterRecord {
    /// Whether the spec places it.
    pub fn is_placed(&self) -> bool {
        !matches!(self.action, Action::Remove | Action::Retain(_))
    }

    /// Why it is not as the spec asks.
    pub fn hold(&self) -> Option<&Problem> {
        match &self.action {
            Action::DeliverEarlier(problem)
            | Action::ScaleOnly(problem)
            | Action::Hold(problem)
            | Action::Retain(problem) => Some(problem),
            Action::Deliver | Action::Remove => None,
        }
    }

    pub fn held_by(&self) -> Option<Reason> {
        self.hold()?.reason
    }

    /// `None` if the instance has no stages.
    pub fn stage(&self) -> Option<&str> {
        self.parties.first()?.stage.as_deref()
    }

    pub fn party(&self, role: &str) -> Option<&PartyRecord> {
        self.parties.iter().find(|party| party.role == role)
    }
}

/// The placed clusters in party order, and then the dropped ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    clusters: Vec<ClusterRecord>,
    /// Each cluster's position in `clusters`.
    positions: BTreeMap<String, usize>,
    pub(super) failovers: Vec<PartyFailover>,
    pub(super) stages: Vec<StageRecord>,
    /// That of a stage, and then that of a removal.
    pub(super) awaited_promotions: Vec<AwaitedPromotion>,
}

impl FromIterator<ClusterRecord> for Record {
    fn from_iter<I: IntoIterator<Item = ClusterRecord>>(clusters: I) -> Self {
        let clusters: Vec<_> = clusters.into_iter().collect();
        let positions = clusters.iter().enumerate().map(|(position, cluster)| (cluster.name.clone(), position));
        Self { positions: positions.collect(), clusters, ..Self::default() }
    }
}

impl Record {
    pub fn clusters(&self) -> &[ClusterRecord] {
        &self.clusters
    }

    pub fn placed(&self) -> impl Iterator<Item = &ClusterRecord> {
        self.clusters.iter().filter(|cluster| cluster.is_placed())
    }

    pub fn get(&self, cluster: &str) -> Option<&ClusterRecord> {
        self.clusters.get(*self.positions.get(cluster)?)
    }
}
