//! Decides which stage each cluster is in. Whoever may label a MemberCluster need not be someone who may promote, so a
//! change of labels moves a cluster only where that skips no gate.

use super::tracked::{TrackedStage, UNKNOWN_REVISION, recovered_pass};
use crate::{
    api::StageRecord,
    schedule::{fleet::Member, inputs::Inputs, running::Running, slot::Slot},
};

#[derive(Clone, Copy, Debug)]
pub struct Membership {
    /// Its position among the stages.
    pub stage: usize,
    /// A party that runs there has other inputs of its own than were passed into that stage.
    pub has_own_change: bool,
}

/// One for each of `clusters`, or none if there are no stages. A stage that has no record gets one from what they run.
pub fn assign(inputs: &Inputs, stages: &mut [TrackedStage], clusters: &[(&str, Vec<Slot>)]) -> Vec<Membership> {
    if stages.is_empty() {
        return Vec::new();
    }
    let layout = Layout {
        inputs,
        stages,
        is_edited: !inputs.previous.stages().iter().map(identity).eq(stages.iter().map(|it| identity(&it.record))),
        is_through: stages.iter().all(|stage| stage.has_version(inputs)),
    };
    let memberships: Vec<_> = clusters.iter().map(|(cluster, parties)| layout.membership(cluster, parties)).collect();
    for position in 0..stages.len() {
        let (earlier, [stage, later @ ..]) = stages.split_at_mut(position) else { break };
        if inputs.previous.stages().iter().all(|stored| stored.name != stage.name()) {
            let own = clusters.iter().zip(&memberships).filter(|(_, membership)| membership.stage == position);
            let mut past_the_gate: Vec<_> = later.iter().map(TrackedStage::name).collect();
            past_the_gate.extend(former_name(inputs, stage, earlier));
            past_the_gate.push(stage.name());
            let oldest = oldest_revision(inputs, own.map(|((cluster, _), _)| *cluster), &past_the_gate);
            stage.record.passed = inputs.revision.last_ended.or(oldest).map(recovered_pass);
        }
    }
    memberships
}

/// The name that a stage had in the last decision, if it was only renamed. `earlier` are the stages before it.
fn former_name<'a>(inputs: &Inputs<'a>, stage: &TrackedStage, earlier: &[TrackedStage]) -> Option<&'a str> {
    let former = inputs.previous.stages().iter().find(|stored| stored.selector == stage.record.selector)?;
    if earlier.iter().any(|other| other.name() == former.name) { None } else { Some(&former.name) }
}

/// The oldest revision that a stage's `clusters` run. It counts only if one of them got it before there were stages, or
/// in a stage that is named in `past_the_gate`: a cluster that was relabelled has brought its revision with it.
fn oldest_revision<'c>(
    inputs: &Inputs,
    clusters: impl Iterator<Item = &'c str>,
    past_the_gate: &[&str],
) -> Option<i64> {
    let mirrors: Vec<_> = clusters.filter_map(|cluster| inputs.previous.running(cluster)).collect();
    let oldest = mirrors.iter().filter_map(Running::revision).min()?;
    let mut with_oldest =
        mirrors.iter().filter(|mirror| mirror.revision() == Some(oldest) && mirror.is_numbered_by(inputs.uid));
    let has_passed = with_oldest.any(|mirror| mirror.stage().is_none_or(|name| past_the_gate.contains(&name)));
    // The spec may have the number of a revision that was delivered and never stored.
    Some(if has_passed && oldest < inputs.revision.number { oldest } else { UNKNOWN_REVISION })
}

fn identity(record: &StageRecord) -> (&str, &str) {
    (&record.name, &record.selector)
}

struct Layout<'a> {
    inputs: &'a Inputs<'a>,
    stages: &'a [TrackedStage<'a>],
    /// The stages' names, order or selectors have changed since the last decision.
    is_edited: bool,
    /// The spec's version has been passed into every stage.
    is_through: bool,
}

impl Layout<'_> {
    fn membership(&self, cluster: &str, parties: &[Slot]) -> Membership {
        let nobody = Member::default();
        let member = self.inputs.fleet.get(cluster).unwrap_or(&nobody);
        let labelled = self.stages.iter().position(|stage| stage.selects(member)).unwrap_or_default();
        let stage = match self.recorded(cluster) {
            Some(recorded) if recorded != labelled => self.after_relabelling(cluster, parties, recorded, labelled),
            _ => labelled,
        };
        Membership { stage, has_own_change: self.has_own_change(stage, parties) }
    }

    /// Its stage in the last decision, if that binds it. A member is often labelled between its invitation and its join.
    fn recorded(&self, cluster: &str) -> Option<usize> {
        let Inputs { previous, fleet, .. } = self.inputs;
        if self.is_edited || !(fleet.has_joined(cluster) || previous.is_on(cluster)) {
            return None;
        }
        let name = previous.groups(cluster).into_iter().find_map(|group| group.stage.as_deref())?;
        self.stages.iter().position(|stage| stage.name() == name)
    }

    fn after_relabelling(&self, cluster: &str, parties: &[Slot], recorded: usize, labelled: usize) -> usize {
        let Some(old) = self.stages.get(recorded) else { return labelled };
        // The same labels may change its share, and that must pass the gate that it is leaving.
        if self.has_own_change(recorded, parties) {
            return if old.is_manual() { recorded } else { recorded.max(labelled) };
        }
        if self.is_through {
            return labelled;
        }
        // One that has the version goes on trying it for the stages that follow.
        let is_held = self.inputs.previous.groups(cluster).iter().any(|group| group.held_by.is_some());
        if old.has_version(self.inputs) && !is_held { recorded } else { recorded.max(labelled) }
    }

    fn has_own_change(&self, stage: usize, parties: &[Slot]) -> bool {
        let Some(stage) = self.stages.get(stage) else { return false };
        let previous = self.inputs.previous;
        parties.iter().any(|party| {
            previous.runs(party.cluster, party.role())
                && stage.inputs_of(self.inputs, party) != previous.party_inputs(party.cluster, party.role())
        })
    }
}
