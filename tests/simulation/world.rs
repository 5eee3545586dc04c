//! One initiator, two members and one instance: what is stored, and how a history moves it on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fedsync::{
    api::{InstanceMirrorSpec, InstanceMirrorStatus},
    runtime::stored::{self, Meta, Stored},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    history::{Event, History, News, STARTS, Start, Step, Turn, Watch},
    initiator::Initiator,
    member::Member,
    object::{Kind, Object},
    server::{Fault, Log},
    wish::{BOB, CAROL, Edit, Holding, Label, Parties, Wish},
    witness::{Milestone, Witness},
};

pub const INITIATOR: &str = "alice";
pub const NAMESPACE: &str = "risk";
pub const INSTANCE: &str = "web";

#[derive(Clone)]
pub struct Instance {
    pub stored: Arc<stored::Instance>,
    pub wish: Wish,
    /// When the user wrote this spec.
    pub time: usize,
    pub revision: i64,
}

#[derive(Clone, PartialEq)]
pub struct MemberCluster {
    pub labels: Vec<Label>,
    pub reachable: bool,
}

/// A mirror, with facts about it that only the checks see.
#[derive(Clone)]
pub struct Mirror {
    pub stored: Arc<stored::Mirror>,
    /// When the user wrote the spec that it was made from.
    pub time: usize,
    /// Counts the changes of its digest.
    pub epoch: usize,
    /// The epoch that its status was made for, and what was then really running.
    pub reported: Option<(usize, Holding)>,
}

impl Mirror {
    pub fn spec(&self) -> &InstanceMirrorSpec {
        self.stored.spec.as_ref().unwrap()
    }
}

impl Log<Mirror> {
    /// A create, or a patch that tests the UID and generation of `over`. Returns whether it went through.
    pub fn put(&mut self, over: Option<&Mirror>, spec: &InstanceMirrorSpec, time: usize) -> bool {
        let identity = |mirror: &Mirror| (mirror.stored.meta.uid.clone(), mirror.stored.meta.generation);
        if self.now().map(identity) != over.map(identity) {
            return false;
        }
        let old = self.now().cloned();
        let new = || Meta { uid: self.next_version(), ..Meta::default() };
        let mut meta = old.as_ref().map_or_else(new, |old| old.stored.meta.clone());
        (meta.generation, meta.resource_version) = (meta.generation + 1, self.next_version());
        let epoch = old.as_ref().map_or(0, |old| old.epoch + usize::from(old.spec().digest != spec.digest));
        let (status, reported) = old.map(|old| (old.stored.status.clone(), old.reported)).unwrap_or_default();
        let stored = Arc::new(Stored { meta, spec: Ok(spec.clone()), status });
        self.write(Some(Mirror { stored, time, epoch, reported }));
        true
    }

    /// A patch of the status that tests the UID of `about`.
    pub fn report(&mut self, about: &Mirror, status: InstanceMirrorStatus, running: Holding) -> bool {
        let Some(mut mirror) = self.now().filter(|now| now.stored.meta.uid == about.stored.meta.uid).cloned() else {
            return false;
        };
        let stored = Arc::make_mut(&mut mirror.stored);
        (stored.status, stored.meta.resource_version) = (Some(status), self.next_version());
        mirror.reported = Some((about.epoch, running));
        self.write(Some(mirror));
        true
    }
}

/// The initiator's API server.
#[derive(Clone, Default)]
pub struct Hub {
    pub instance: Log<Instance>,
    pub clusters: [Log<MemberCluster>; 2],
    pub outboxes: [Log<Mirror>; 2],
    /// The deletion of the instance has outlasted the initiator's patience.
    pub overdue: bool,
    /// An instance has gone with no cascade, and no later one has taken over. Its mirrors may stay.
    pub vanished: bool,
    /// A mirror has gone with no confirmation, and none has replaced it. What runs on that member may stay.
    pub abandoned: [bool; 2],
}

impl Hub {
    pub fn labels(&self, member: usize) -> Option<&[Label]> {
        self.clusters[member].now().map(|cluster| cluster.labels.as_slice())
    }

    /// Changes the instance. One that is deleted goes with its last finalizer.
    pub fn update(&mut self, mut instance: Instance, change: impl FnOnce(&mut stored::Instance)) {
        let stored = Arc::make_mut(&mut instance.stored);
        change(stored);
        stored.meta.resource_version = self.instance.next_version();
        let stays = !stored.meta.is_deleting() || !stored.meta.finalizers.is_empty();
        self.instance.write(stays.then_some(instance));
    }
}

#[derive(Clone)]
pub struct World {
    pub hub: Hub,
    pub initiator: Initiator,
    pub members: [Member; 2],
    pub witness: Witness,
    /// The spec that the user applied last, and the one before.
    wishes: [Wish; 2],
    /// Each MemberCluster, as its admin would create it.
    pub clusters: [MemberCluster; 2],
}

impl World {
    /// The worlds that histories start from.
    pub fn starts() -> BTreeMap<Start, Self> {
        let start = |parties: Start| {
            let clusters = [vec![Label::Eu], Vec::new()].map(|labels| MemberCluster { labels, reachable: true });
            let mut world = Self {
                hub: Hub::default(),
                initiator: Initiator::default(),
                members: [BOB, CAROL].map(Member::new),
                witness: Witness::default(),
                wishes: [Wish::first(); 2],
                clusters,
            };
            let apply = parties.map(|parties| Event::Apply(Edit::Place(parties)));
            [Event::Register(BOB), Event::Register(CAROL)].into_iter().chain(apply).for_each(|e| world.happen(e));
            world.heal();
            assert_eq!(world.witness.violation, None, "starting from {parties:?}");
            world.witness.reached.clear();
            world
        };
        STARTS.into_iter().map(|parties| (parties, start(parties))).collect()
    }

    /// The states that the history reached, or the first promise that it broke.
    pub fn play(mut self, history: &History) -> Result<BTreeSet<Milestone>, String> {
        for step in &history.steps {
            self.step(step, &history.slow);
            self.witness.violation.take().map_or(Ok(()), Err)?;
        }
        let reached = std::mem::take(&mut self.witness.reached);
        self.heal();
        self.witness.violation.map_or(Ok(reached), |violation| Err(format!("after the last fault, {violation}")))
    }

    pub fn step(&mut self, step: &Step, slow: &[Watch]) {
        self.happen(step.event);
        let news = |watch| if slow.contains(&watch) { step.news } else { News::All };
        let run = |turn| match turn {
            Turn::Runs => Some(None::<Fault>),
            Turn::Meets(fault) => Some(Some(fault)),
            Turn::Waits => None,
        };
        let Self { hub, initiator, members, witness, clusters, .. } = self;
        initiator.hear(hub, news);
        run(step.initiator).into_iter().for_each(|fault| initiator.run(hub, fault, witness));
        for (index, member) in members.iter_mut().enumerate() {
            (0..step.work).for_each(|_| member.cluster.work());
            // The end of a MemberCluster is the end of its member's access.
            let is_linked = clusters[index].reachable && hub.clusters[index].now().is_some();
            let outbox = &mut hub.outboxes[index];
            member.hear(outbox, is_linked, news);
            run(step.members[index]).into_iter().for_each(|fault| member.run(outbox, fault, witness));
        }
    }

    pub fn happen(&mut self, event: Event) {
        self.witness.time += 1;
        let [last, before] = self.wishes;
        let instance = self.hub.instance.now().cloned();
        match event {
            Event::Nothing => {}
            Event::Apply(edit) => self.apply(last.edited(edit)),
            Event::Revert => self.apply(if instance.is_some() { before } else { last }),
            Event::Delete => {
                if let Some(instance) = instance.filter(|instance| !instance.stored.meta.is_deleting()) {
                    (self.hub.overdue, self.hub.vanished) = (false, instance.stored.meta.finalizers.is_empty());
                    self.hub.update(instance, |stored| {
                        stored.meta.deletion_timestamp = Some(Time(Default::default()));
                        stored.meta.generation += 1;
                    });
                }
            }
            Event::Vanish => {
                self.hub.vanished |= instance.is_some();
                self.hub.instance.write(None);
            }
            Event::Relabel(member, label) => self.register(member, |cluster| match cluster.labels.contains(&label) {
                true => cluster.labels.retain(|other| *other != label),
                false => cluster.labels.push(label),
            }),
            Event::Reselect(label) => {
                if !self.clusters[BOB].labels.contains(&label) {
                    self.happen(Event::Relabel(BOB, label));
                }
                self.happen(Event::Apply(Edit::Place(Parties::Labelled(label))));
            }
            Event::Register(member) => {
                let log = &mut self.hub.clusters[member];
                log.write(log.now().is_none().then(|| self.clusters[member].clone()));
            }
            Event::Cut(member) => self.register(member, |cluster| cluster.reachable ^= true),
            Event::LoseMirror(member) => {
                self.hub.abandoned[member] |= self.hub.outboxes[member].now().is_some();
                self.hub.outboxes[member].write(None);
            }
            Event::LoseInbox(member) => self.members[member].lose_inbox(),
            Event::Squat(member, kind, copies_labels) => {
                let cluster = &mut self.members[member].cluster;
                let mut object = Object::new(kind, cluster.log(kind).next_version());
                copies_labels.then(|| object.copy_labels());
                cluster.store(kind, Some(object));
            }
            Event::Tamper(member, kind) => self.members[member].cluster.change(kind, |object| object.tamper(false)),
            Event::Rescale(member) => self.members[member].cluster.change(Kind::Workload, |object| object.tamper(true)),
            Event::Unlabel(member, kind) => self.members[member].cluster.change(kind, Object::unlabel),
            Event::Remove(member, kind) => self.members[member].cluster.store(kind, None),
            Event::Wait => self.hub.overdue = true,
        }
        if let Some(instance) = self.hub.instance.now() {
            for member in [BOB, CAROL] {
                self.witness.observe(
                    instance.wish,
                    instance.stored.meta.is_deleting(),
                    member,
                    self.hub.labels(member),
                );
            }
        }
    }

    fn apply(&mut self, wish: Wish) {
        let (time, spec) = (self.witness.time, || Ok(wish.spec()));
        match self.hub.instance.now().cloned() {
            Some(old) if old.stored.meta.is_deleting() || old.wish == wish => return,
            Some(old) => {
                let revision = old.revision + i64::from(old.wish.revision() != wish.revision());
                self.hub.update(Instance { wish, time, revision, ..old }, |stored| {
                    (stored.spec, stored.meta.generation) = (spec(), stored.meta.generation + 1);
                });
            }
            None => {
                let meta = Meta { uid: self.hub.instance.next_version(), generation: 1, ..Meta::default() };
                let stored = Arc::new(Stored { meta, spec: spec(), status: None });
                self.hub.update(Instance { stored, wish, time, revision: 1 }, |_| {});
            }
        }
        self.wishes = [wish, self.wishes[0]];
    }

    fn register(&mut self, member: usize, change: impl FnOnce(&mut MemberCluster)) {
        change(&mut self.clusters[member]);
        let log = &mut self.hub.clusters[member];
        log.write(log.now().map(|_| self.clusters[member].clone()));
    }
}
