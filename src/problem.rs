//! Why a party is not, or not yet, as wanted.

use std::fmt::Display;

use crate::api::{PartyReport, Phase, Reason};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub phase: Phase,
    pub reason: Option<Reason>,
    pub message: String,
}

impl Problem {
    pub fn new(phase: Phase, reason: Reason, message: impl Into<String>) -> Self {
        Self { phase, reason: Some(reason), message: message.into() }
    }

    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Phase::Failed, reason, message)
    }

    pub fn waiting(message: impl Into<String>) -> Self {
        Self { phase: Phase::Progressing, reason: None, message: message.into() }
    }

    pub fn retrying(what: &str, failure: &impl Display) -> Self {
        Self::new(Phase::Progressing, Reason::Retrying, format!("{what}: {failure}"))
    }

    /// Makes this the party's state. Its replicas stay.
    pub fn mark(&self, party: &mut PartyReport) {
        party.phase = self.phase;
        party.reason = self.reason;
        party.message.clone_from(&self.message);
        party.running_phase = None;
        // They have been counted for another version than this is about.
        if let Some(leaves) = &mut party.leaves {
            leaves.available = 0;
        }
    }

    /// As [`Self::mark`], for a change that is held back from a party. If what it runs is not well, it still says so.
    pub fn mark_over_running(&self, party: &mut PartyReport) {
        if party.phase == Phase::Available {
            return self.mark(party);
        }
        let running_phase = party.running_phase.unwrap_or(party.phase);
        let message = format!("{}; what runs is {}: {}", self.message, party.phase, party.message);
        self.mark(party);
        party.running_phase = Some(running_phase);
        party.message = message;
    }
}
