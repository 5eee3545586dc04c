//! Stops the faults, lets the world come to rest, and checks what is left.

use fedsync::{
    api::{ConditionType, Phase},
    runtime::conditions,
};

use crate::{
    history::{Event, News, Step, Turn},
    object::{Kind, Whose},
    server::{Cursor, Log},
    wish::{BOB, CAROL, Edit, Holding, MEMBERS},
    world::World,
};

/// Far more steps than the longest way to rest takes.
const MOST_STEPS: usize = 40;

impl World {
    pub fn heal(&mut self) {
        for member in [BOB, CAROL] {
            if !self.clusters[member].reachable {
                self.happen(Event::Cut(member));
            }
        }
        self.settle();
        self.check_removals();

        // What only a person can mend.
        for member in [BOB, CAROL] {
            if self.hub.clusters[member].now().is_none() {
                self.happen(Event::Register(member));
            }
            for kind in Kind::ALL {
                if self.members[member].cluster.log(kind).now().is_some_and(|object| object.whose == Whose::Foreign) {
                    self.happen(Event::Remove(member, kind));
                }
            }
        }
        if self.hub.instance.now().is_some_and(|instance| instance.wish.suspended) {
            self.happen(Event::Apply(Edit::Suspend));
        }
        self.settle();
        self.check_removals();
        [BOB, CAROL].into_iter().for_each(|member| self.check_member(member));
        self.check_status();
    }

    fn versions(&self) -> Vec<Cursor> {
        let members = self.members.iter().flat_map(|member| member.cluster.versions());
        members.chain(self.hub.outboxes.iter().map(Log::end)).chain([self.hub.instance.end()]).collect()
    }

    fn settle(&mut self) {
        let calm =
            Step { event: Event::Nothing, news: News::All, initiator: Turn::Runs, work: 2, members: [Turn::Runs; 2] };
        let rests = (0..MOST_STEPS).any(|_| {
            let before = self.versions();
            self.step(&calm, &[]);
            before == self.versions() || self.witness.violation.is_some()
        });
        self.witness.require(rests, || "the writes never stop".to_owned());
    }

    fn check_removals(&mut self) {
        let is_stuck = self.hub.instance.now().is_some_and(|instance| instance.stored.meta.is_deleting());
        self.witness.require(!is_stuck, || "the finalizer is left over".to_owned());
        for (outbox, name) in self.hub.outboxes.iter().zip(MEMBERS) {
            let is_left = outbox.now().is_some_and(|mirror| mirror.spec().removal.is_some());
            self.witness.require(!is_left, || format!("{name}'s tombstone is left over"));
        }
    }

    fn wanted(&self, member: usize) -> Option<Holding> {
        let wish = self.hub.instance.now()?.wish;
        wish.places(member, self.hub.labels(member))?.then(|| wish.holding())
    }

    fn check_member(&mut self, member: usize) {
        let (name, wanted) = (MEMBERS[member], self.wanted(member));
        let Self { hub, members, witness, .. } = self;
        let (mirror, cluster) = (hub.outboxes[member].now(), &members[member].cluster);
        if let Some(mirror) = mirror.filter(|_| hub.vanished && hub.instance.now().is_none()) {
            return witness.require(mirror.spec().stranded, || format!("{name}'s mirror is not flagged as stranded"));
        }
        let state = if wanted.is_some() { "missing" } else { "left over" };
        witness.require(mirror.is_some() == wanted.is_some(), || format!("{name}'s outbox mirror is {state}"));
        if wanted.is_none() && hub.abandoned[member] {
            return;
        }
        witness
            .require(cluster.inbox.now().is_some() == wanted.is_some(), || format!("{name}'s inbox mirror is {state}"));
        let wanted = wanted.unwrap_or_default();
        let ours = cluster.ours().filter(|(kind, _)| wanted.contains_key(kind) || !cluster.unlisted.contains(kind));
        let held: Holding = ours.map(|(kind, object)| (kind, object.content.clone())).collect();
        witness.require(held == wanted, || format!("{name} holds {held:?}, not {wanted:?}"));
    }

    fn check_status(&mut self) {
        let parties = [BOB, CAROL].into_iter().filter_map(|member| self.wanted(member)).count();
        let Some(instance) = self.hub.instance.now().map(|instance| &instance.stored) else { return };
        let status = instance.status.clone().unwrap_or_default();
        let is_ready =
            conditions::holds(&status.conditions, ConditionType::Ready) && status.phase == Some(Phase::Available);
        let is_right = status.observed_generation == Some(instance.meta.generation)
            && usize::try_from(status.available_parties) == Ok(parties)
            && is_ready == (parties > 0);
        self.witness.require(is_right, || format!("{parties} parties are available, and the status is {status:?}"));
    }
}
