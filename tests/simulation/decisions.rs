//! What people have really decided, action by action.
//!
//! A controller works from caches, so it may act on a decision that has been superseded. But a cache never goes back.
//! So a write is in order if some decision calls for it that is no older than those which the controller has already
//! shown that it knows. The searches here return the earliest such decision, which is all that the write proves.

use crate::{
    cast::{Member, Part, PerMember},
    desired::{Desired, Labels, Release, Removal},
    servers::Mirror,
};

/// Counts people's actions.
pub type Time = usize;

/// The initiator's cluster after one action.
#[derive(Clone)]
pub struct Decision {
    /// An instance that is absent decides nothing.
    pub instance: Option<Instance>,
    /// `None` for a member whose MemberCluster is missing.
    pub labels: PerMember<Option<Labels>>,
}

#[derive(Clone)]
pub struct Instance {
    pub uid: String,
    pub generation: i64,
    pub desired: Desired,
    /// The user has deleted it. One that only goes with its CRD has not been deleted in this sense.
    pub is_deleted: bool,
}

impl Decision {
    /// The instance, unless `spec.suspend` holds back its changes.
    fn in_force(&self) -> Option<&Instance> {
        self.instance.as_ref().filter(|instance| instance.is_deleted || !instance.desired.is_suspended)
    }

    fn takes_instance_from(&self, member: Member) -> bool {
        self.in_force().is_some_and(|instance| {
            instance.is_deleted || instance.desired.places(member, self.labels[member].as_ref()) == Some(false)
        })
    }
}

#[derive(Clone, Default)]
pub struct Decisions(Vec<Decision>);

impl Decisions {
    pub fn push(&mut self, decision: Decision) {
        self.0.push(decision);
    }

    pub fn latest(&self) -> &Decision {
        self.0.last().unwrap()
    }

    pub fn since(&self, time: Time) -> &[Decision] {
        &self.0[time..]
    }

    fn earliest(&self, since: Time, test: impl Fn(&Decision, &Instance) -> bool) -> Option<Time> {
        (since..self.0.len()).find(|time| self.readings(*time).iter().any(|instance| test(&self.0[*time], instance)))
    }

    /// What the decision of this time may call for. Under stages, that includes the objects of any earlier spec: which of
    /// them a member may get has a promise of its own.
    fn readings(&self, time: Time) -> Vec<Instance> {
        let Some(instance) = self.0[time].in_force() else { return Vec::new() };
        if instance.desired.gate.is_none() {
            return vec![instance.clone()];
        }
        let earlier = self.0[..=time].iter().filter_map(|decision| decision.instance.as_ref());
        earlier
            .map(|it| Instance { desired: instance.desired.with_release_of(it.desired), ..instance.clone() })
            .collect()
    }

    /// When the user wrote the spec that an instance had at `generation`, and that spec.
    pub fn spec_at(&self, uid: &str, generation: i64) -> Option<(Time, Desired)> {
        let mut found: Option<(Time, &Instance)> = None;
        for (time, decision) in self.0.iter().enumerate() {
            if let Some(instance) = &decision.instance
                && instance.uid == uid
                && instance.generation <= generation
                && found.is_none_or(|(_, earlier)| earlier.generation < instance.generation)
            {
                found = Some((time, instance));
            }
        }
        found.map(|(time, instance)| (time, instance.desired))
    }

    /// The earliest decision that calls for this version of a member's mirror, from an instance that passes `test`.
    pub fn behind_mirror(
        &self,
        member: Member,
        mirror: Mirror,
        since: Time,
        test: impl Fn(&Instance) -> bool,
    ) -> Option<Time> {
        let has_policy =
            |instance: &Instance| test(instance) && instance.desired.deletes_claims == mirror.deletes_claims();
        if mirror.is_tombstone() {
            return self.earliest(since, |decision, instance| {
                has_policy(instance)
                    && decision.takes_instance_from(member)
                    && instance.desired.orphans == mirror.orphans()
            });
        }
        // Placement is left out: labels that lag may add a party for a while, which harms nothing.
        let contents = mirror.contents();
        self.earliest(since, |_, instance| {
            !instance.is_deleted && has_policy(instance) && instance.desired.allows(&contents)
        })
    }

    /// Whether a decision calls for the mirror's objects with fewer replicas.
    pub fn calls_for_fewer(&self, mirror: Mirror, since: Time) -> bool {
        let contents = mirror.contents();
        self.earliest(since, |_, instance| !instance.is_deleted && instance.desired.is_exceeded_by(&contents)).is_some()
    }

    /// Whether the present instance asked for `release` before it first asked for `other`.
    pub fn asked_earlier_for(&self, release: Release, other: Release) -> bool {
        let Some(present) = &self.latest().instance else { return false };
        let specs = self.0.iter().filter_map(|decision| decision.instance.as_ref()).filter(|it| it.uid == present.uid);
        specs.map(|it| it.desired.release()).find(|asked| [release, other].contains(asked)) == Some(release)
    }

    /// The fewest replicas that any of these decisions gives a party as its own.
    pub fn least_share(&self, since: Time) -> Option<i64> {
        let instances = self.0[since..].iter().filter_map(|decision| decision.instance.as_ref());
        instances.map(|instance| instance.desired.replicas.into()).min()
    }

    /// A party's own replicas under each of these decisions, in order. With no instance, it has none.
    pub fn shares_since(&self, since: Time) -> Vec<i64> {
        let instances = self.0[since..].iter().map(|decision| decision.instance.as_ref().filter(|it| !it.is_deleted));
        instances.map(|instance| instance.map_or(0, |instance| instance.desired.replicas.into())).collect()
    }

    /// The earliest decision that calls for this version of an object.
    pub fn behind_apply(&self, part: Part, version: &str, since: Time) -> Option<Time> {
        self.earliest(since, |_, instance| {
            !instance.is_deleted && instance.desired.has(part) && instance.desired.content(part).version == version
        })
    }

    /// The earliest decision that calls for this removal of an object.
    pub fn behind_removal(&self, member: Member, part: Part, removal: Removal, since: Time) -> Option<Time> {
        self.earliest(since, |decision, Instance { desired, .. }| {
            let is_dropped = !desired.has(part) && desired.removal_when_dropped(part) == removal;
            is_dropped || (decision.takes_instance_from(member) && desired.removal_when_leaving(part) == removal)
        })
    }
}
