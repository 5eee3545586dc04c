//! What the soak has decided, and so which deletions it would accept. It knows nothing of what the controllers did.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::CLUSTERS;

/// The ConfigMaps that an instance may have beside its Deployment.
const EXTRAS: [&str; 3] = ["a", "b", "c"];

/// One version of an instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub members: BTreeSet<&'static str>,
    pub extras: BTreeSet<&'static str>,
    pub tag: u32,
    pub replicas: i32,
}

impl Version {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        let members = (0..rng.usize(1..=2)).filter_map(|_| rng.choice(CLUSTERS)).collect();
        Self { members, extras: EXTRAS.into_iter().filter(|_| rng.bool()).collect(), tag: rng.u32(..), replicas: 1 }
    }

    /// The next version, or `None` for a deletion.
    pub fn changed(&self, rng: &mut fastrand::Rng) -> Option<Self> {
        let other = Self::random(rng);
        match rng.u8(..10) {
            0..3 => Some(Self { tag: other.tag, ..self.clone() }),
            3 => Some(Self { replicas: (self.replicas + 1) % 3, ..self.clone() }),
            4..6 => Some(Self { extras: other.extras, ..self.clone() }),
            6..8 => Some(Self { members: other.members, ..self.clone() }),
            _ => None,
        }
    }

    pub fn image(&self) -> String {
        format!("app:{}", self.tag)
    }

    pub fn spec(&self, instance: &str) -> Value {
        let extra = |extra| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{instance}-{extra}")}});
        json!({
            "template": {"spec": {"containers": [{"name": "app", "image": self.image()}]}},
            "replicas": self.replicas,
            "manifests": self.extras.iter().map(extra).collect::<Vec<_>>(),
            "parties": self.members.iter().map(|member| json!({"cluster": member})).collect::<Vec<_>>(),
        })
    }

    /// The names of its objects on each of its members. A Deployment has the instance's own.
    pub fn objects(&self, instance: &str) -> BTreeSet<Placed> {
        let names = self.extras.iter().map(|extra| format!("{instance}-{extra}")).chain([instance.to_owned()]);
        names.flat_map(|name| self.members.iter().map(move |member| (*member, name.clone()))).collect()
    }

    /// Every object that any version could have on this one's members.
    fn possible(&self, instance: &str) -> BTreeSet<Placed> {
        Self { extras: EXTRAS.into(), ..self.clone() }.objects(instance)
    }
}

/// A member, and the name of an object or an instance there.
pub type Placed = (&'static str, String);
pub type Instances = BTreeMap<String, Version>;

/// It starts afresh whenever the clusters have converged, so that an old decision excuses no later deletion.
#[derive(Default)]
pub struct Ledger {
    pub instances: Instances,
    /// Since when each object may be deleted.
    dropped: BTreeMap<Placed, Timestamp>,
    /// What earlier versions lacked. A restore can bring one of them back.
    lacked: BTreeSet<Placed>,
    /// The parties of the instances that were changed.
    touched: BTreeSet<Placed>,
    restored: bool,
}

impl Ledger {
    pub fn decide(&mut self, instance: &str, new: Option<Version>, at: Timestamp) {
        let old = self.instances.remove(instance);
        let wanted = new.as_ref().map(|new| new.objects(instance)).unwrap_or_default();
        for version in old.iter().chain(&new) {
            self.allow(&version.possible(instance) - &wanted, at);
            self.lacked.extend(&version.possible(instance) - &version.objects(instance));
            self.touched.extend(version.members.iter().map(|member| (*member, instance.to_owned())));
        }
        self.instances.extend(new.map(|new| (instance.to_owned(), new)));
    }

    /// An earlier version that returns drops objects. A party or an instance that the backup lacks loses none.
    pub fn restore(&mut self, backup: Instances, at: Timestamp) {
        (self.instances, self.restored) = (backup, true);
        self.allow(self.lacked.clone(), at);
    }

    fn allow(&mut self, objects: BTreeSet<Placed>, at: Timestamp) {
        objects.into_iter().for_each(|object| _ = self.dropped.entry(object).or_insert(at));
    }

    pub fn allows_deletion(&self, object: &Placed, at: Timestamp) -> bool {
        self.dropped.get(object).is_some_and(|since| *since <= at)
    }

    pub fn wants(&self, (member, instance): &Placed) -> Option<&Version> {
        self.instances.get(instance).filter(|version| version.members.contains(member))
    }

    /// Whether a restore may have taken this party's mirror, or its tombstone, out of the outbox.
    pub fn may_strand(&self, party: &Placed) -> bool {
        self.restored && self.touched.contains(party) && self.wants(party).is_none()
    }

    pub fn converged(&mut self) {
        *self = Self { instances: std::mem::take(&mut self.instances), ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(members: &[&'static str], extras: &[&'static str]) -> Option<Version> {
        let (members, extras) = (members.iter().copied().collect(), extras.iter().copied().collect());
        Some(Version { members, extras, tag: 1, replicas: 1 })
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_a_recent_decision_excuses_a_deletion() {
        let mut ledger = Ledger::default();
        ledger.decide("web", version(&["bob", "carol"], &["a"]), at(0));
        ledger.converged();
        ledger.decide("web", version(&["bob"], &[]), at(10));
        ledger.decide("web", version(&["bob", "carol"], &["a"]), at(11));
        let allows = |member, name: &str, second| ledger.allows_deletion(&(member, name.to_owned()), at(second));
        assert!(allows("carol", "web", 12) && allows("bob", "web-a", 12));
        assert!(!allows("carol", "web", 9) && !allows("bob", "web", 12));
        ledger.converged();
        assert!(!ledger.allows_deletion(&("carol", "web".to_owned()), at(13)));
    }

    #[test]
    fn a_restore_drops_objects_but_strands_parties() {
        let mut ledger = Ledger::default();
        ledger.decide("web", version(&["bob"], &[]), at(0));
        ledger.converged();
        let backup = ledger.instances.clone();
        ledger.decide("web", version(&["bob", "carol"], &["a"]), at(10));
        let (extra, party) = (("bob", "web-a".to_owned()), ("carol", "web".to_owned()));
        assert!(!ledger.allows_deletion(&extra, at(30)) && !ledger.may_strand(&party));
        ledger.restore(backup, at(20));
        assert!(ledger.allows_deletion(&extra, at(30)) && !ledger.allows_deletion(&party, at(30)));
        assert!(ledger.may_strand(&party) && !ledger.may_strand(&("bob", "web".to_owned())));
    }
}
