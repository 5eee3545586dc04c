//! What the soak has asked for, and so which deletions it would accept. It knows nothing of what the controllers did.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;

use super::version::{OnMember, Version};

/// The instance that is divided among all members and never changed, so that a silent member always has stand-ins.
pub const STEADY: &str = "steady";

pub type Instances = BTreeMap<String, Version>;

/// The instances that should exist, and what has changed about them since the clusters last converged.
#[derive(Default)]
pub struct Desired {
    pub instances: Instances,
    /// Since when each object may be deleted.
    deletable_since: BTreeMap<OnMember, Timestamp>,
    /// The objects that an earlier version did without. A restore can bring that version back, which deletes them.
    absent_from_earlier_versions: BTreeSet<OnMember>,
    /// The parties, old and new, of the instances that were changed.
    changed_parties: BTreeSet<OnMember>,
    was_restored: bool,
}

impl Desired {
    /// Records that the instance was created, edited or, with `None`, deleted.
    pub fn record_change(&mut self, instance: &str, new: Option<Version>, at: Timestamp) {
        let old = self.instances.remove(instance);
        let wanted = new.as_ref().map(|new| new.objects(instance)).unwrap_or_default();
        for version in old.iter().chain(&new) {
            self.allow_deletion(&version.possible_objects(instance) - &wanted, at);
            self.absent_from_earlier_versions.extend(version.absent_objects(instance));
            self.changed_parties.extend(version.members.iter().map(|member| OnMember::new(member, instance)));
        }
        if let Some(new) = new {
            self.instances.insert(instance.to_owned(), new);
        }
    }

    /// Records that the initiator went back to a backup. An earlier version that returns may delete the objects that
    /// it lacks. A party or an instance that the backup lacks altogether must keep all of its own.
    pub fn record_restore(&mut self, backup: Instances, at: Timestamp) {
        self.instances = backup;
        self.was_restored = true;
        self.allow_deletion(self.absent_from_earlier_versions.clone(), at);
    }

    fn allow_deletion(&mut self, objects: BTreeSet<OnMember>, at: Timestamp) {
        for object in objects {
            self.deletable_since.entry(object).or_insert(at);
        }
    }

    pub fn allows_deletion(&self, object: &OnMember, at: Timestamp) -> bool {
        self.deletable_since.get(object).is_some_and(|since| *since <= at)
    }

    /// The version that this party should run, if it should run at all.
    pub fn version_of(&self, party: &OnMember) -> Option<&Version> {
        self.instances.get(&party.name).filter(|version| version.members.contains(party.member))
    }

    /// Whether a restore may have taken this party's mirror, or its tombstone, out of the outbox.
    pub fn may_strand(&self, party: &OnMember) -> bool {
        self.was_restored && self.changed_parties.contains(party) && self.version_of(party).is_none()
    }

    /// Called once the clusters have converged, so that an old change excuses no later deletion.
    pub fn forget_changes(&mut self) {
        *self = Self { instances: std::mem::take(&mut self.instances), ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(members: &[&'static str], config_maps: &[&'static str]) -> Option<Version> {
        Some(Version {
            members: members.iter().copied().collect(),
            config_maps: config_maps.iter().copied().collect(),
            ..Version::steady()
        })
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_a_recent_change_excuses_a_deletion() {
        let mut desired = Desired::default();
        desired.record_change("web", version(&["bob", "carol"], &["a"]), at(0));
        desired.forget_changes();
        desired.record_change("web", version(&["bob"], &[]), at(10));
        desired.record_change("web", version(&["bob", "carol"], &["a"]), at(11));
        let allows = |member, name, second| desired.allows_deletion(&OnMember::new(member, name), at(second));
        assert!(allows("carol", "web", 12) && allows("bob", "web-a", 12));
        assert!(!allows("carol", "web", 9) && !allows("bob", "web", 12));
        desired.forget_changes();
        assert!(!desired.allows_deletion(&OnMember::new("carol", "web"), at(13)));
    }

    #[test]
    fn a_restore_drops_objects_but_strands_parties() {
        let mut desired = Desired::default();
        desired.record_change("web", version(&["bob"], &[]), at(0));
        desired.forget_changes();
        let backup = desired.instances.clone();
        desired.record_change("web", version(&["bob", "carol"], &["a"]), at(10));
        let config_map = OnMember::new("bob", "web-a");
        let party = OnMember::new("carol", "web");
        assert!(!desired.allows_deletion(&config_map, at(30)) && !desired.may_strand(&party));
        desired.record_restore(backup, at(20));
        assert!(desired.allows_deletion(&config_map, at(30)) && !desired.allows_deletion(&party, at(30)));
        assert!(desired.may_strand(&party) && !desired.may_strand(&OnMember::new("bob", "web")));
    }
}
