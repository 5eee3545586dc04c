//! The member's rules, as far as they can be judged before anything is written. RBAC, admission and quotas judge
//! the rest.

use super::{
    desired::{self, Desired},
    live::Identity,
};
use crate::{
    api::{InstanceMirrorSpec, Policy, Reason, Source, labels, names},
    runtime::{glob, problem::Problem, stored::Meta},
};

/// One initiator's policy.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// The name of the InitiatorCluster.
    pub initiator: &'a str,
    pub policy: &'a Policy,
}

impl Rules<'_> {
    /// `recorded` is the namespace in the inventory, which outlasts a link made again with another prefix.
    pub fn identity(self, source: &Source, recorded: Option<&str>) -> Identity {
        let prefixed = || names::fit(&format!("{}{}", self.policy.namespace_prefix, source.namespace), 63);
        identity(self.initiator, source, recorded.map_or_else(prefixed, str::to_owned))
    }

    /// Where a rule is, for messages.
    pub fn rule(self, field: &str) -> String {
        format!("spec.policy.{field} of InitiatorCluster {:?}", self.initiator)
    }

    /// Whether instances of `source` may use the namespace `target`, which is `existing` if it exists.
    pub fn namespace(self, source: &str, target: &str, existing: Option<&Meta>) -> Result<(), Problem> {
        let rule = self.rule("namespaces");
        let denied = |message| Err(Problem::failed(Reason::PolicyDenied, message));
        if ["kube-", "fedsync-"].iter().any(|reserved| target.starts_with(reserved)) {
            return denied(format!("namespace {target:?} is reserved: kube-* and fedsync-* are never used"));
        }
        if !glob::any_matches(&self.policy.namespaces, source) {
            return denied(format!("the member refused namespace {source:?}: its admin can add it to {rule}"));
        }
        let Some(existing) = existing else { return Ok(()) };
        let creator = existing.labels.get(labels::INITIATOR);
        let invited = self.policy.adopt || self.policy.namespaces.iter().any(|name| name == source);
        match creator {
            _ if existing.is_deleting() => Ok(()),
            Some(creator) if creator != self.initiator && !invited => Err(Problem::failed(
                Reason::Conflict,
                format!(
                    "namespace {target:?} was created for another initiator: the member's admin can name it exactly in {rule}"
                ),
            )),
            None if !invited => denied(format!(
                "namespace {target:?} exists on the member and is not fedsync's: its admin can name it exactly in {rule}"
            )),
            _ => Ok(()),
        }
    }

    pub fn images(self, objects: &[Desired]) -> Result<(), Problem> {
        let Some(allowed) = &self.policy.images else { return Ok(()) };
        objects.iter().try_for_each(|object| {
            let mut images = Vec::new();
            desired::images(&object.manifest, &mut images);
            images.into_iter().find(|image| !glob::any_matches(allowed, image)).map_or(Ok(()), |image| {
                let message = format!("{}: image {image:?} is not in {}", object.id, self.rule("images"));
                Err(Problem::failed(Reason::PolicyDenied, message))
            })
        })
    }

    pub fn init(self, spec: &InstanceMirrorSpec) -> Result<(), Problem> {
        match &spec.init {
            Some(_) if !self.policy.runtime_init => {
                let message = format!("the member posts no init request to a pod: {}", self.rule("runtimeInit"));
                Err(Problem::failed(Reason::PolicyDenied, message))
            }
            Some(init) => init.request.check().map(drop).map_err(|why| Problem::failed(Reason::Invalid, why)),
            None => Ok(()),
        }
    }

    /// The ClusterRole under which instances of `source` may bring cluster-wide objects.
    pub fn cluster_role(&self, source: &str) -> Option<&str> {
        let allowed = self.policy.cluster_resources.as_ref();
        allowed
            .filter(|allowed| glob::any_matches(&allowed.namespaces, source))
            .map(|allowed| allowed.cluster_role.as_str())
    }
}

pub fn identity(initiator: &str, source: &Source, namespace: String) -> Identity {
    Identity {
        initiator: initiator.to_owned(),
        instance: names::label_value(&source.name),
        owner: format!("{initiator}/{}", names::mirror(&source.namespace, &source.name)),
        namespace,
    }
}

#[cfg(test)]
mod tests;
