//! A member's API server. Every write that fedsync sends it is checked against what the user really decided.

use std::collections::{BTreeMap, BTreeSet};

use fedsync::{api::InstanceMirrorSpec, member::plan::Apply};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::Value;

use crate::{
    object::{Content, Kind, Object, Whose},
    server::{Cursor, Log},
    wish::{Holding, MEMBERS},
    witness::{Fate, Milestone, Witness},
    world::Mirror,
};

#[derive(Clone, Default)]
pub struct Cluster {
    member: usize,
    pub inbox: Log<Mirror>,
    objects: [Log<Object>; 3],
    /// Objects whose inventory someone has deleted. They may leak.
    pub unlisted: BTreeSet<Kind>,
    /// What fedsync last applied and has not removed, and whether that has been up since.
    applied: BTreeMap<Kind, (Content, bool)>,
}

impl Cluster {
    pub fn new(member: usize) -> Self {
        Self { member, ..Self::default() }
    }

    pub fn log(&self, kind: Kind) -> &Log<Object> {
        &self.objects[kind as usize]
    }

    pub fn versions(&self) -> impl Iterator<Item = Cursor> {
        self.objects.iter().map(Log::end).chain([self.inbox.end()])
    }

    pub fn ours(&self) -> impl Iterator<Item = (Kind, &Object)> {
        let all = Kind::ALL.into_iter().filter_map(|kind| Some((kind, self.log(kind).now()?)));
        all.filter(|(_, object)| matches!(object.whose, Whose::Ours(_)))
    }

    /// What the member could truthfully call available. Others' edits since then reach it only through a watch.
    pub fn running(&self) -> Holding {
        self.applied.iter().filter(|(_, (_, up))| *up).map(|(kind, (content, _))| (*kind, content.clone())).collect()
    }

    pub fn store(&mut self, kind: Kind, object: Option<Object>) {
        if let (Some(object), Some((content, up))) = (&object, self.applied.get_mut(&kind)) {
            *up |= object.is_ready() && object.content == *content;
        }
        let log = &mut self.objects[kind as usize];
        log.write(object.map(|object| object.stored(log.next_version())));
    }

    pub fn change(&mut self, kind: Kind, change: impl FnOnce(&mut Object)) {
        let mut object = self.log(kind).now().cloned();
        object.as_mut().map(change);
        self.store(kind, object);
    }

    /// Kubernetes' own controllers take each object one stage further.
    pub fn work(&mut self) {
        for kind in Kind::ALL {
            match self.log(kind).now() {
                Some(object) if object.deleting => self.store(kind, None),
                Some(object) if !object.is_ready() => self.change(kind, Object::progress),
                _ => {}
            }
        }
    }

    pub fn check_inventory(&self, witness: &mut Witness) {
        let inventory = self.inbox.now().and_then(|inbox| inbox.spec().inventory.as_ref());
        for (kind, _) in self.ours().filter(|(kind, _)| !self.unlisted.contains(kind)) {
            let is_listed = inventory.is_some_and(|all| all.objects.iter().any(|entry| Kind::of(&entry.id) == kind));
            witness.require(is_listed, || format!("{}'s {kind:?} exists outside the inventory", MEMBERS[self.member]));
        }
    }

    // The writes. Each returns whether its preconditions held.

    pub fn record(&mut self, over: Option<&Mirror>, spec: &InstanceMirrorSpec, time: usize) -> bool {
        let put = self.inbox.put(over, spec, time);
        for entry in spec.inventory.iter().flat_map(|inventory| &inventory.objects).filter(|_| put) {
            self.unlisted.remove(&Kind::of(&entry.id));
        }
        put
    }

    pub fn forget(&mut self, inbox: &Mirror) -> bool {
        let is_it = self.inbox.now().is_none_or(|now| now.stored.meta.uid == inbox.stored.meta.uid);
        is_it.then(|| self.inbox.write(None)).is_some()
    }

    /// An apply's resourceVersion counts only if the object exists.
    pub fn apply(&mut self, apply: &Apply, time: usize, witness: &mut Witness) -> bool {
        let (kind, version) = (Kind::of(&apply.id), apply.over.as_ref().map(|live| &live.resource_version));
        let mut object = match self.log(kind).now().cloned() {
            Some(object) if Some(&object.live.resource_version) != version => return false,
            Some(object) => {
                let name = MEMBERS[self.member];
                witness.require(object.whose != Whose::Foreign, || format!("a foreign {kind:?} on {name} was changed"));
                witness.note(Milestone::ReleasedObjectTakenBack, object.whose == Whose::Released);
                witness.note(Milestone::DriftRepaired, apply.repair);
                object
            }
            None => Object::new(kind, self.log(kind).next_version()),
        };
        object.apply(&apply.manifest);
        object.whose = Whose::Ours(time);
        self.applied.insert(kind, (object.content.clone(), false));
        self.store(kind, Some(object));
        true
    }

    pub fn delete(&mut self, kind: Kind, options: &DeleteOptions, witness: &mut Witness) -> bool {
        let Some(mut object) = self.log(kind).now().cloned() else { return true };
        if options.preconditions.as_ref().and_then(|holds| holds.uid.as_ref()).is_some_and(|uid| *uid != object.uid) {
            return false;
        }
        self.judge(kind, &object, Fate::Deleted, witness);
        object.deleting = object.finalizer(options.propagation_policy.as_deref() == Some("Foreground")).is_some();
        self.store(kind, object.deleting.then_some(object));
        true
    }

    pub fn release(&mut self, kind: Kind, patch: &Value, witness: &mut Witness) -> bool {
        let Some(mut object) = self.log(kind).now().cloned() else { return true };
        if patch["metadata"]["resourceVersion"].as_str().is_some_and(|version| version != object.live.resource_version)
        {
            return false;
        }
        self.judge(kind, &object, Fate::Released, witness);
        witness.note(Milestone::ObjectReleased, true);
        object.patch(patch);
        object.whose = Whose::Released;
        self.store(kind, Some(object));
        true
    }

    fn judge(&mut self, kind: Kind, object: &Object, fate: Fate, witness: &mut Witness) {
        let name = MEMBERS[self.member];
        self.applied.remove(&kind);
        match object.whose {
            Whose::Ours(since) => {
                let is_decided = witness.allows(self.member, kind, fate, since);
                witness.require(is_decided, || format!("{name}'s {kind:?} was {fate:?} without a decision"));
            }
            whose => witness.require(false, || format!("a {whose:?} {kind:?} on {name} was {fate:?}")),
        }
    }
}
