//! Chooses the earlier revision that a cluster gets while it may not have the spec's.
//!
//! A revision is rendered with today's ConfigMaps and Secrets, since no copy of the earlier ones is kept. So it is chosen
//! only where that gives what was passed, and otherwise the cluster waits.

use super::tracked::{TrackedStage, recovered_pass};
use crate::{
    api::{InstanceDeploymentSpec, Propagated, StagePass},
    schedule::{
        inputs::Inputs,
        running::Running,
        slot::Slot,
        version::{entry_inputs, settings_of},
    },
};

/// A cluster's stage, among all of them.
#[derive(Clone, Copy)]
pub struct InStage<'a> {
    pub own: &'a TrackedStage<'a>,
    pub all: &'a [TrackedStage<'a>],
}

impl InStage<'_> {
    /// For a cluster that joins or returns behind a closed gate.
    pub fn revision_to_catch_up(&self, inputs: &Inputs, cluster: &str, parties: &[Slot]) -> Option<i64> {
        let pass = self.own.record.passed.as_ref()?;
        if let Some(running) = inputs.previous.running(cluster)
            && !self.is_behind(inputs, &running, pass)
            && !parties.iter().any(|party| inputs.lacks_its_pod(party))
        {
            return None;
        }
        if is_reproducible(inputs, pass, cluster, parties) { Some(pass.revision) } else { None }
    }

    fn is_behind(&self, inputs: &Inputs, running: &Running, pass: &StagePass) -> bool {
        let Some(has) = running.revision() else { return false };
        // What a cluster got before it came into this stage is not taken back.
        if has > pass.revision && running.stage() != Some(self.own.name()) {
            return false;
        }
        // A version that an edit overtook half way through the stage spreads no further: the edit may be its fix.
        // A rollout can end with a stage incomplete, if all of that stage's clusters are silent.
        let may_spread = pass.completed || inputs.revision.last_ended == Some(pass.revision);
        may_spread && has != pass.revision && has != inputs.revision.number
    }

    /// For a stand-in behind a closed gate: the newest revision that was passed and has been available.
    pub fn revision_to_stand_in(&self, inputs: &Inputs, cluster: &str, parties: &[Slot]) -> Option<i64> {
        let has = inputs.previous.running(cluster).and_then(|running| running.revision());
        if has == Some(inputs.revision.number) {
            return None;
        }
        let role = parties.first()?.role();
        let mut passes = self.passes(inputs);
        let pass = passes.find(|pass| has == Some(pass.revision) || self.has_been_available(inputs, role, pass))?;
        if is_reproducible(inputs, &pass, cluster, parties) { Some(pass.revision) } else { None }
    }

    /// For a stand-in in a stage that has been passed the spec's version: the newest revision that has been available, if
    /// that is an earlier one. The objects that the spec reads have been passed with it.
    pub fn known_to_work(&self, inputs: &Inputs, role: &str) -> Option<i64> {
        let pass = self.passes(inputs).find(|pass| self.has_been_available(inputs, role, pass))?;
        let earlier = inputs.versions.find(pass.revision).filter(|found| found.number != inputs.revision.number)?;
        let is_passed = |object: Propagated| objects_of(inputs.spec).any(|passed| passed == object);
        let reads_only_passed_objects = earlier.objects == pass.objects || objects_of(earlier.spec).all(is_passed);
        if reads_only_passed_objects { Some(earlier.number) } else { None }
    }

    /// The newest first. A revision whose rollout has ended was passed into every stage.
    fn passes(&self, inputs: &Inputs) -> impl Iterator<Item = StagePass> {
        self.own.passes().cloned().chain(inputs.revision.last_ended.map(recovered_pass))
    }

    fn has_been_available(&self, inputs: &Inputs, role: &str, pass: &StagePass) -> bool {
        let proves_it = |other: &StagePass| other.revision == pass.revision && other.completed && !other.was_empty;
        inputs.revision.last_ended == Some(pass.revision)
            || self.all.iter().flat_map(TrackedStage::passes).any(proves_it)
            || inputs.is_available_somewhere(role, pass.revision)
    }
}

/// Whether rendering the revision of `pass` for the cluster brings it nothing that has not been passed. Settings such as
/// a restart, and an entry that only places it, mean nothing to a cluster that runs nothing yet.
fn is_reproducible(inputs: &Inputs, pass: &StagePass, cluster: &str, parties: &[Slot]) -> bool {
    let Some(revision) = inputs.versions.find(pass.revision) else { return false };
    if revision.objects != pass.objects {
        return false;
    }
    let mut from_new_entries = parties.iter().filter(|party| revision.new_entries.contains(&party.entry_index));
    if inputs.previous.running(cluster).is_none() {
        return from_new_entries.all(|party| entry_inputs(party.entry).is_none());
    }
    pass.version.as_deref().and_then(settings_of) == settings_of(inputs.versions.current)
        && from_new_entries.next().is_none()
}

fn objects_of(spec: &InstanceDeploymentSpec) -> impl Iterator<Item = Propagated> {
    spec.workload.propagate.iter().cloned().chain(spec.objects_read())
}
