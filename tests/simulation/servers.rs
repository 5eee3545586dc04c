//! The three API servers' contents, and a write to them as the checks see it.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

use fedsync::api::{labels, names};
use serde_json::Value;

use crate::{
    cast::{self, Actor, Cluster, INSTANCE, Member, NAMESPACE, OPERATOR, Part, PerMember},
    desired::{Contents, Label, Labels, Release, Removal},
    server::{Change, Key, Object, Storage},
};

#[derive(Clone)]
pub struct Servers {
    initiator: Storage,
    members: PerMember<Storage>,
}

impl Servers {
    pub fn empty() -> Self {
        Self { initiator: Storage::new(cast::INITIATOR), members: PerMember::new(|member| Storage::new(member.name())) }
    }

    pub fn on_initiator(&self, key: &Key) -> Option<&Arc<Object>> {
        self.initiator.get(key)
    }

    /// A cluster is known by the UID of its `kube-system`.
    pub fn uid_of(&self, cluster: Cluster) -> String {
        self[cluster].get(&Key::new("namespaces", "", "kube-system")).unwrap().uid().to_owned()
    }

    pub fn instance(&self) -> Option<&Arc<Object>> {
        self.initiator.get(&cast::instance())
    }

    /// Whether the CRD of instances is installed, and is not being deleted.
    pub fn keeps_instance_definition(&self) -> bool {
        self.initiator.get(&cast::instance_definition()).is_some_and(|definition| !definition.is_deleting())
    }

    /// `status.schedule.awaitedPromotion`, if it is a stage that waits.
    pub fn awaited_promotion(&self) -> Option<&Value> {
        let awaited = &self.instance()?["status"]["schedule"]["awaitedPromotion"];
        awaited.get("stage").and(Some(awaited))
    }

    pub fn outbox_mirror(&self, member: Member) -> Option<&Arc<Object>> {
        self.initiator.get(&member.outbox_mirror())
    }

    pub fn inbox_mirror(&self, member: Member) -> Option<&Arc<Object>> {
        self.members[member].get(&cast::inbox_mirror())
    }

    pub fn object(&self, member: Member, part: Part) -> Option<&Arc<Object>> {
        self.members[member].get(&part.key())
    }

    /// `None` if the member has no MemberCluster.
    pub fn labels(&self, member: Member) -> Option<Labels> {
        let stored = &self.initiator.get(&member.member_cluster())?["metadata"]["labels"];
        Some(Label::ALL.into_iter().filter(|label| stored.get(label.key()).is_some()).collect())
    }
}

impl Index<Cluster> for Servers {
    type Output = Storage;

    fn index(&self, cluster: Cluster) -> &Storage {
        match cluster {
            Cluster::Initiator => &self.initiator,
            Cluster::Member(member) => &self.members[member],
        }
    }
}

impl IndexMut<Cluster> for Servers {
    fn index_mut(&mut self, cluster: Cluster) -> &mut Storage {
        match cluster {
            Cluster::Initiator => &mut self.initiator,
            Cluster::Member(member) => &mut self.members[member],
        }
    }
}

/// The stored objects that the checks are about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Instance,
    Summary,
    MemberCluster(Member),
    OutboxMirror(Member),
    InboxMirror(Member),
    Object(Member, Part),
    /// In the member's outbox.
    OperatorMirror(Member),
    /// The operator's instance, its summary, or what it has on a member.
    Operator,
    Heartbeat,
    Other,
}

impl Subject {
    fn of(cluster: Cluster, key: &Key) -> Self {
        if key.name == OPERATOR || key.name == names::mirror(NAMESPACE, OPERATOR) {
            let outbox_of = names::member_of(&key.namespace).and_then(Member::named);
            return outbox_of.map_or(Self::Operator, Self::OperatorMirror);
        }
        let known = match (cluster, key.kind.name.as_str()) {
            (_, "Lease") => Some(Self::Heartbeat),
            (Cluster::Initiator, "InstanceDeployment") => Some(Self::Instance),
            (Cluster::Initiator, "InstanceSummary") => Some(Self::Summary),
            (Cluster::Initiator, "MemberCluster") => Member::named(&key.name).map(Self::MemberCluster),
            (Cluster::Initiator, "InstanceMirror") => {
                names::member_of(&key.namespace).and_then(Member::named).map(Self::OutboxMirror)
            }
            (Cluster::Member(member), "InstanceMirror") => Some(Self::InboxMirror(member)),
            (Cluster::Member(member), kind) if key.namespace == NAMESPACE && key.name == INSTANCE => {
                Part::of_kind(kind).map(|part| Self::Object(member, part))
            }
            _ => None,
        };
        known.unwrap_or(Self::Other)
    }
}

/// A change that a server has just stored.
pub struct Write<'a> {
    pub actor: Actor,
    pub subject: Subject,
    pub old: Option<&'a Object>,
    pub new: Option<&'a Object>,
}

/// What fedsync does to one of the instance's objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Apply,
    Remove(Removal),
}

impl<'a> Write<'a> {
    pub fn new(actor: Actor, cluster: Cluster, change: &'a Change) -> Self {
        Self {
            actor,
            subject: Subject::of(cluster, &change.key),
            old: change.old.as_deref(),
            new: change.new.as_deref(),
        }
    }

    pub fn is_by_fedsync(&self) -> bool {
        matches!(self.actor, Actor::Fedsync(_))
    }

    /// The initiator creates an outbox mirror, or gives it another digest.
    pub fn new_mirror_version(&self) -> Option<(Member, Mirror<'a>)> {
        let (Subject::OutboxMirror(member), Actor::Fedsync(Cluster::Initiator)) = (self.subject, self.actor) else {
            return None;
        };
        let new = Mirror(self.new?);
        let is_same = self.old.is_some_and(|old| Mirror(old).digest() == new.digest());
        if is_same { None } else { Some((member, new)) }
    }

    /// The initiator gives a member other objects than its mirror had, and not only another count.
    pub fn new_release(&self) -> Option<(Member, Release)> {
        let (member, mirror) = self.new_mirror_version()?;
        let release = mirror.release()?;
        if self.old.map(Mirror).and_then(Mirror::release) == Some(release) { None } else { Some((member, release)) }
    }

    /// A member writes the status of its outbox mirror.
    pub fn report(&self) -> Option<(Member, Mirror<'a>)> {
        match (self.subject, self.actor) {
            (Subject::OutboxMirror(member), Actor::Fedsync(Cluster::Member(_))) => Some((member, Mirror(self.new?))),
            _ => None,
        }
    }

    /// A member changes one of the instance's objects, or what stands in its place.
    pub fn operation(&self) -> Option<(Member, Part, Operation)> {
        let (Subject::Object(member, part), Actor::Fedsync(_)) = (self.subject, self.actor) else { return None };
        let operation = match self.new {
            None => Operation::Remove(Removal::Delete),
            Some(new) if new.is_deleting() && self.old.is_some_and(|old| !old.is_deleting()) => {
                Operation::Remove(Removal::Delete)
            }
            Some(new) if new["metadata"]["annotations"][labels::OWNER].is_null() => Operation::Remove(Removal::Release),
            Some(_) => Operation::Apply,
        };
        Some((member, part, operation))
    }

    /// An object that had lost the label by which it is watched keeps its content and the mark of its manifest.
    pub fn only_puts_the_label_back(&self, part: Part) -> bool {
        let (Some(old), Some(new)) = (self.old, self.new) else { return false };
        old["metadata"]["labels"][labels::INITIATOR].is_null()
            && new["metadata"]["labels"][labels::INITIATOR].is_string()
            && old["metadata"]["annotations"] == new["metadata"]["annotations"]
            && part.content(old) == part.content(new)
    }
}

/// Reads a stored InstanceMirror. It uses none of the product's code, which is what is under test.
#[derive(Clone, Copy)]
pub struct Mirror<'a>(pub &'a Object);

impl<'a> Mirror<'a> {
    pub fn digest(self) -> &'a Value {
        &self.0["spec"]["digest"]
    }

    pub fn serial(self) -> &'a Value {
        &self.0["spec"]["serial"]
    }

    pub fn is_tombstone(self) -> bool {
        self.0["spec"]["removal"].is_string()
    }

    pub fn orphans(self) -> bool {
        self.0["spec"]["removal"] == "Orphan"
    }

    pub fn deletes_claims(self) -> bool {
        self.0["spec"]["volumeClaimPolicy"] == "Delete"
    }

    pub fn defers_its_removal(self) -> bool {
        self.0["metadata"]["annotations"]["fedsync.io/deferred-removal"].is_string()
    }

    pub fn is_stranded(self) -> bool {
        self.0["spec"]["stranded"] == true
    }

    /// What it tells its member to run.
    pub fn contents(self) -> Contents {
        let mut contents = Contents::new();
        for object in self.0["spec"]["objects"].as_array().into_iter().flatten() {
            let manifest: Value = serde_json::from_str(object["manifest"].as_str().unwrap()).unwrap();
            let part = Part::of_kind(manifest["kind"].as_str().unwrap()).unwrap();
            contents.insert(part, part.content(&manifest));
        }
        contents
    }

    /// `None` for a tombstone.
    pub fn release(self) -> Option<Release> {
        if self.is_tombstone() { None } else { Some(Release::of(&self.contents())) }
    }

    /// `None` for a tombstone.
    pub fn replicas(self) -> Option<i64> {
        if self.is_tombstone() { None } else { self.contents()[&Part::Deployment].replicas }
    }

    pub fn inventory_lists(self, part: Part) -> bool {
        let mut entries = self.0["spec"]["inventory"]["objects"].as_array().into_iter().flatten();
        entries.any(|entry| entry["kind"].as_str().and_then(Part::of_kind) == Some(part))
    }

    /// The status, whichever version it is about.
    pub fn last_report(self) -> &'a Value {
        &self.0["status"]
    }

    /// The status if it quotes the present digest and serial, and otherwise null.
    pub fn current_report(self) -> &'a Value {
        let status = self.last_report();
        if status["digest"] == *self.digest() && status["serial"] == *self.serial() { status } else { &Value::Null }
    }
}

/// Whether the object's condition `Ready` is true.
pub fn is_ready(object: &Object) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// The rows of a summary.
pub fn rows(summary: &Object) -> impl Iterator<Item = (Member, &Value)> {
    let rows = summary["status"]["parties"].as_array().into_iter().flatten();
    rows.map(|row| (row["cluster"].as_str().and_then(Member::named).unwrap(), row))
}
