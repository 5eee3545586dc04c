//! What a regional initiator tells its own initiator about an instance that it was sent. Pure.

use serde::Deserialize;

use crate::{
    api::{ConditionType, InstanceDeploymentStatus, Leaves, ObjectId, ObservedInput, Reason, Share, labels},
    member::{admit::desired::Desired, observe::live::Live},
    problem::Problem,
    runtime::conditions,
};

/// One of a version's objects that is an instance, with the status that this cluster's initiator half has given it.
pub struct SentInstance<'a> {
    id: &'a ObjectId,
    status: InstanceDeploymentStatus,
    /// The status is about the manifest of this version.
    is_observed: bool,
    /// A ConfigMap or Secret that came with it, and has changed since the status was worked out.
    unseen_input: Option<&'a Desired>,
    /// One that came with it, and that it may not use.
    unshared_input: Option<&'a Desired>,
    /// The policy lets the initiator know the leaves' names and messages.
    names_leaves: bool,
}

impl<'a> SentInstance<'a> {
    /// `delivered` are all of the version's objects that exist. `None` if the instance has no status yet.
    pub fn read(
        object: &'a Desired,
        live: &Live,
        delivered: impl Iterator<Item = (&'a Desired, &'a Live)>,
        share: &[Share],
    ) -> Option<Self> {
        let stored = live.status.as_ref()?.value();
        let status = InstanceDeploymentStatus::deserialize(&stored["status"]).ok()?;
        let is_observed = live.deleting.is_none()
            && live.has_manifest(&object.hash)
            && status.observed_generation == stored["metadata"]["generation"].as_i64();
        let (mut unseen_input, mut unshared_input) = (None, None);
        for (other, live) in delivered.filter(|(other, _)| other.id.namespace == object.id.namespace) {
            let Some(input) = observed_input(&status, &other.id) else { continue };
            if input.version.is_none() && other.manifest["metadata"]["labels"][labels::SHARE] != "true" {
                unshared_input = Some(other);
            } else if input.version != Some(ObservedInput::version_of(&live.uid, live.marks.applied.as_deref())) {
                unseen_input = Some(other);
            }
        }
        let names_leaves = share.contains(&Share::Diagnostics);
        Some(Self { id: &object.id, status, is_observed, unseen_input, unshared_input, names_leaves })
    }

    /// What keeps it from counting as available. `judged` is what its status alone says of that.
    pub fn problem(&self, judged: Option<Problem>) -> Option<Problem> {
        let id = self.id;
        if !self.is_observed {
            return judged;
        }
        if let Some(input) = self.unseen_input {
            return Some(Problem::waiting(format!(
                "{id}: its controller has not seen this version of {} yet",
                input.id
            )));
        }
        let mut problem = judged?;
        if let Some(input) = self.unshared_input {
            return Some(Problem::failed(Reason::RenderFailed, format!("{id}: {}", how_to_pass_on(input))));
        }
        if self.names_leaves
            && let Some(ready) = conditions::find(&self.status.conditions, ConditionType::Ready)
        {
            problem.message = format!("{}; {}", problem.message, ready.message);
        }
        Some(problem)
    }

    pub fn leaves(self) -> Option<Leaves> {
        let mut leaves = *self.status.leaves?;
        if !self.is_observed || self.unseen_input.is_some() {
            leaves.available = 0;
        }
        if !self.names_leaves {
            leaves.causes.clear();
        }
        Some(leaves)
    }

    /// `None` if its status does not say.
    pub fn has_volume_claims(&self) -> Option<bool> {
        Some(self.status.upstream.as_ref()?.has_volume_claims)
    }
}

fn observed_input<'s>(status: &'s InstanceDeploymentStatus, id: &ObjectId) -> Option<&'s ObservedInput> {
    let mut inputs = status.upstream.as_ref()?.observed_inputs.iter();
    inputs.find(|input| input.name == id.name && id.group_kind() == ("", format!("{:?}", input.kind).as_str()))
}

fn how_to_pass_on(input: &Desired) -> String {
    let (place, label) = if input.is_shared() { ("original", labels::PASS_ON) } else { ("manifest", labels::SHARE) };
    format!("it may not pass {} on to the region's members: give the {place} the label {label}=true", input.id)
}
