//! Decides which version of a mirror the member works towards: the one on offer, the one it last accepted, or none.

use std::sync::Arc;

use super::{
    desired::{self, Desired},
    live::Identity,
    policy::Rules,
};
use crate::{
    api::{Approval, InstanceMirrorSpec, PROTOCOL, Phase, Reason, names},
    runtime::{
        problem::Problem,
        stored::{Meta, Mirror},
    },
};

pub struct Input<'a> {
    pub name: &'a str,
    pub rules: Rules<'a>,
    pub suspend: bool,
    /// The outbox mirror, if the member has seen one.
    pub offer: Option<&'a Mirror>,
    /// The spec of the inbox mirror.
    pub accepted: Option<&'a InstanceMirrorSpec>,
    /// The digest that the member's admin approved.
    pub approved: Option<&'a str>,
    /// Why the offer has just failed to apply.
    pub refused: Option<&'a Problem>,
    pub namespace: &'a (dyn Fn(&str) -> Option<Arc<Meta>> + Sync),
}

/// How far the member goes to make a version real.
#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    /// Apply it, and remove what it drops.
    Converge,
    /// Put back what is missing or edited. Remove nothing, and leave alone what a newer version wrote.
    Repair,
    /// Write nothing, for this reason.
    Frozen(Problem),
}

pub struct Target<'a> {
    pub spec: &'a InstanceMirrorSpec,
    pub identity: Identity,
    /// Empty for a tombstone.
    pub objects: Vec<Desired>,
    pub mode: Mode,
}

pub struct Verdict<'a> {
    pub target: Option<Target<'a>>,
    /// Why the offer is not the target.
    pub held: Option<Problem>,
    /// The version that the member's admin should find under `fedsync approve`.
    pub proposal: Option<&'a InstanceMirrorSpec>,
}

pub fn decide<'a>(input: &Input<'a>) -> Verdict<'a> {
    let mut proposal = None;
    let held = match input.offer.map(|offer| input.consider(offer, &mut proposal)) {
        Some(Ok(target)) => return Verdict { target: Some(target), held: None, proposal },
        Some(Err(problem)) => Some(problem),
        None => None,
    };
    let target = input.accepted.and_then(|spec| {
        let mode = match spec.removal {
            Some(_) if input.suspend => Mode::Frozen(input.suspended()),
            Some(_) => Mode::Converge,
            None => Mode::Repair,
        };
        input.target(spec, mode).ok()
    });
    Verdict { target, held, proposal }
}

impl<'a> Input<'a> {
    fn consider(
        &self,
        offer: &'a Mirror,
        proposal: &mut Option<&'a InstanceMirrorSpec>,
    ) -> Result<Target<'a>, Problem> {
        let spec = sound(self.name, offer)?;
        let is_new = self.accepted.is_none_or(|accepted| accepted.digest != spec.digest);
        if spec.stranded {
            let message = "the instance is missing on the initiator";
            return Err(Problem::new(Phase::Pending, Reason::Stranded, message));
        }
        if self.suspend && (is_new || spec.removal.is_some()) {
            return Err(self.suspended());
        }
        let target = self.target(spec, Mode::Converge)?;
        if spec.removal.is_some() {
            return Ok(target);
        }
        if !is_new {
            return self.refused.cloned().map_or(Ok(target), Err);
        }
        if let Mode::Frozen(problem) = target.mode {
            return Err(problem);
        }
        if self.rules.policy.approval == Approval::Manual {
            *proposal = Some(spec);
            if self.approved != Some(&spec.digest) {
                let message = format!("digest {} waits for `fedsync approve` on the member", spec.digest);
                return Err(Problem::new(Phase::Pending, Reason::AwaitingApproval, message));
            }
        }
        self.refused.cloned().map_or(Ok(target), Err)
    }

    fn target(&self, spec: &'a InstanceMirrorSpec, mode: Mode) -> Result<Target<'a>, Problem> {
        let recorded = self.accepted.and_then(|accepted| accepted.inventory.as_ref());
        let identity = self.rules.identity(&spec.source, recorded.map(|inventory| inventory.namespace.as_str()));
        if spec.removal.is_some() {
            return Ok(Target { spec, identity, objects: Vec::new(), mode });
        }
        let objects = desired::objects(spec, &identity)?;
        let namespace = (self.namespace)(&identity.namespace);
        let allowed = self.rules.namespace(&spec.source.namespace, &identity.namespace, namespace.as_deref());
        let mode = match allowed.and_then(|()| self.rules.images(&objects)).and_then(|()| self.rules.init(spec)) {
            Err(problem) => Mode::Frozen(problem),
            Ok(()) if namespace.is_some_and(|namespace| namespace.is_deleting()) => Mode::Frozen(Problem::waiting(
                format!("waiting for namespace {:?} to finish terminating", identity.namespace),
            )),
            Ok(()) => mode,
        };
        Ok(Target { spec, identity, objects, mode })
    }

    fn suspended(&self) -> Problem {
        let message =
            format!("the member takes no changes: spec.suspend of InitiatorCluster {:?}", self.rules.initiator);
        Problem::new(Phase::Pending, Reason::Suspended, message)
    }
}

/// The offer's spec, if it is one that this member can read and that is what it claims to be.
fn sound<'a>(name: &str, offer: &'a Mirror) -> Result<&'a InstanceMirrorSpec, Problem> {
    let invalid = |message: String| Err(Problem::failed(Reason::Invalid, message));
    let protocol =
        offer.spec.as_ref().map_or_else(|unreadable| unreadable.field("protocol"), |spec| Some(spec.protocol));
    if let Some(protocol) = protocol.filter(|protocol| *protocol != PROTOCOL) {
        let message = format!("the member speaks protocol {PROTOCOL}, not {protocol}: its admin must upgrade fedsync");
        return Err(Problem::failed(Reason::UnsupportedProtocol, message));
    }
    let spec = match &offer.spec {
        Ok(spec) => spec,
        Err(unreadable) => return invalid(format!("the mirror cannot be read: {}", unreadable.error)),
    };
    let bytes: usize = spec.objects.iter().map(|object| object.manifest.text().len()).sum();
    let (most_objects, most_bytes) = (InstanceMirrorSpec::MAX_OBJECTS, InstanceMirrorSpec::MAX_BYTES);
    if spec.objects.len() > most_objects || bytes > most_bytes {
        let message = format!("a mirror holds at most {most_objects} objects and {most_bytes} bytes");
        return Err(Problem::failed(Reason::TooLarge, message));
    }
    let expected = names::mirror(&spec.source.namespace, &spec.source.name);
    if !names::is_dns_label(&spec.source.namespace, 63) || name != expected {
        return invalid(format!(
            "a mirror of this source must be named {expected:?}, and its namespace be a DNS label"
        ));
    }
    match spec.computed_digest() {
        digest if digest == spec.digest => Ok(spec),
        digest => invalid(format!("spec.digest does not match the mirror's content, whose digest is {digest}")),
    }
}

#[cfg(test)]
mod tests;
