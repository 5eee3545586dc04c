//! What the views show of an instance: its summary as far as that can be believed, and the parties that were asked for.

use std::collections::BTreeSet;

use super::watched::Observed;
use crate::{
    api::{InstanceSummaryStatus, PartyReport, PartyRow, Phase, Reason},
    model::versions::VersionNames,
};

pub struct Shown {
    pub namespace: String,
    pub name: String,
    /// Whether the summary is about the instance's present spec.
    pub is_current: bool,
    /// Whether there is a summary at all.
    pub has_summary: bool,
    /// With all of its rows.
    pub status: InstanceSummaryStatus,
    /// Those that were asked for, the worst first.
    pub parties: Vec<Party>,
}

pub struct Party {
    pub row: PartyRow,
    /// The short name of what it runs.
    pub version: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Any,
    /// Only instances with something wrong, with all of their parties.
    UnwellInstances,
    /// The same instances, with only the parties that are not well.
    UnwellParties,
}

#[derive(Default)]
pub struct Filter {
    /// `None` for every cluster.
    pub clusters: Option<BTreeSet<String>>,
    pub health: Health,
}

impl Filter {
    pub fn keeps_row(&self, row: &PartyRow) -> bool {
        self.clusters.as_ref().is_none_or(|clusters| clusters.contains(&row.cluster))
            && (self.health != Health::UnwellParties || !is_well(row))
    }

    pub fn keeps(&self, instance: &Shown) -> bool {
        let is_anywhere = self.clusters.is_none();
        if self.health == Health::Any {
            return is_anywhere || !instance.parties.is_empty();
        }
        instance.parties.iter().any(|party| !is_well(&party.row)) || (is_anywhere && instance.is_unwell())
    }
}

impl Shown {
    pub fn of(observed: &Observed, filter: &Filter) -> Self {
        let mut status = observed.status().cloned().unwrap_or_default();
        let is_current = observed.current_status().is_some();
        if !is_current {
            overrule(&mut status, observed);
        }
        let names = VersionNames::among(status.parties.iter().map(|row| &row.report));
        let rows = status.parties.iter().filter(|row| filter.keeps_row(row));
        Self {
            namespace: observed.namespace.clone(),
            name: observed.name.clone(),
            is_current,
            has_summary: observed.status().is_some(),
            parties: rows.map(|row| Party { row: row.clone(), version: names.of(&row.report) }).collect(),
            status,
        }
    }

    /// Whether something is wrong with the instance as a whole.
    pub fn is_unwell(&self) -> bool {
        match self.status.phase {
            Phase::Available => self.status.reason == Some(Reason::RolledBack),
            Phase::Progressing => !is_orderly_wait(self.status.reason),
            _ => true,
        }
    }

    /// How many parties have the current revision. A large summary omits the rows of its healthiest parties, and only
    /// those that are available are known to have it.
    pub fn updated_parties(&self) -> usize {
        let rows = self.status.parties.iter().filter(|row| row.report.phase != Phase::Terminating);
        let updated = rows.filter(|row| row.revision.is_some() && row.revision == self.status.revision);
        updated.count() + self.available_without_a_row()
    }

    fn available_without_a_row(&self) -> usize {
        let with_a_row = self.status.parties.iter().filter(|row| row.report.phase == Phase::Available).count();
        usize::try_from(self.status.available_parties).unwrap_or_default().saturating_sub(with_a_row)
    }
}

/// For a summary of an earlier spec, which would mislead: it could read Available just after a bad edit.
fn overrule(status: &mut InstanceSummaryStatus, observed: &Observed) {
    status.reason = None;
    status.stages.clear();
    if let Some(leaves) = &mut status.leaves {
        leaves.available = 0;
    }
    if observed.instance.as_ref().is_some_and(|instance| instance.meta.is_deleting()) {
        status.phase = Phase::Terminating;
        status.message = "being removed".to_owned();
        status.available_parties = 0;
        for row in &mut status.parties {
            row.report.phase = Phase::Terminating;
        }
    } else {
        status.phase = Phase::Progressing;
        status.message = "the controller has not seen the latest change yet".to_owned();
    }
}

/// A party is also well if it serves in full, and only waits for its turn to change.
pub fn is_well(row: &PartyRow) -> bool {
    let PartyReport { phase, reason, running_phase, replicas, available_replicas, .. } = &row.report;
    match phase {
        Phase::Available => {
            !matches!(reason, Some(Reason::PolicyDenied | Reason::RegionFailing | Reason::LeavesUnknown))
        }
        Phase::Pending => {
            is_orderly_wait(*reason)
                && row.revision.is_some()
                && available_replicas >= replicas
                && running_phase.is_none()
        }
        _ => false,
    }
}

/// Whether it is a wait that the instance's rollout, or the member's calendar, has planned.
fn is_orderly_wait(reason: Option<Reason>) -> bool {
    matches!(reason, Some(Reason::AwaitingRollout | Reason::AwaitingPromotion | Reason::AwaitingWindow))
}
