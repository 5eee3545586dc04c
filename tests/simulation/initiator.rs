//! The initiator's controller: it feeds the product's decisions as `initiator::reconcile` does, and sends their writes
//! as `initiator::writes` does.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fedsync::{
    api::{ConditionType, DeletionPolicy, InstanceDeploymentSpec, InstanceMirrorSpec, Phase, Reason, Source, labels},
    initiator::{
        deliver::{self, Change, Mirrors, Plan, Want},
        finalizer,
        fleet::{self, Fleet, Reach},
        premise::Premise,
        status::{self, Outcome},
        summary,
    },
    render::{self, placement::Placed},
    runtime::{conditions, problem::Problem, stored::Meta},
};
use k8s_openapi::jiff::Timestamp;

use crate::{
    history::{News, Watch},
    object::Kind,
    server::{Cursor, Fault, Network},
    wish::{BOB, CAROL, Label, MEMBERS, Wish},
    witness::{Fate, Milestone, Witness},
    world::{Hub, INITIATOR, INSTANCE, Instance, Mirror, NAMESPACE},
};

#[derive(Clone, Copy, Default, PartialEq)]
struct Caches {
    instance: Cursor,
    clusters: [Cursor; 2],
    mirrors: [Cursor; 2],
}

#[derive(Clone, Default)]
pub struct Initiator {
    caches: Caches,
    doubts: BTreeSet<String>,
    /// What the last run saw, unless it asked for another. Like the product's queue, nothing else starts one.
    done: Option<(Caches, bool)>,
}

impl Initiator {
    pub fn hear(&mut self, hub: &Hub, news: impl Fn(Watch) -> News) {
        hub.instance.deliver(&mut self.caches.instance, news(Watch::Instances));
        for member in [BOB, CAROL] {
            hub.clusters[member].deliver(&mut self.caches.clusters[member], news(Watch::MemberClusters));
            hub.outboxes[member].deliver(&mut self.caches.mirrors[member], news(Watch::Mirrors));
        }
    }

    pub fn run(&mut self, hub: &mut Hub, fault: Option<Fault>, witness: &mut Witness) {
        let seen = Some((self.caches, hub.overdue));
        if std::mem::replace(&mut self.done, seen) == seen {
            return;
        }
        let members = [BOB, CAROL].into_iter().filter_map(|member| {
            let cluster = hub.clusters[member].at(self.caches.clusters[member])?;
            let reach = if cluster.reachable { Reach::Fresh } else { Reach::Lost(None) };
            let known =
                fleet::Member { labels: label_map(&cluster.labels), reach, has_outbox: true, ..Default::default() };
            Some((MEMBERS[member].to_owned(), known))
        });
        let fleet = Fleet(members.collect());
        let source = Source { initiator: INITIATOR.into(), namespace: NAMESPACE.into(), name: INSTANCE.into() };
        let (mut network, Self { caches, doubts, .. }) = (Network::with(fault), &mut *self);
        Run { hub, caches, doubts, network: &mut network, witness, fleet: &fleet, source: &source }.steps();
        if network.struck().is_some() || !self.doubts.is_empty() {
            self.done = None;
        }
        if network.crashed() {
            witness.note(Milestone::InitiatorCrashedBetweenWrites, fault.is_some_and(|fault| fault.after > 0));
            *self = Self::default();
            self.hear(hub, |_| News::All);
        }
    }
}

fn label_map(labels: &[Label]) -> BTreeMap<String, String> {
    labels.iter().map(|label| (format!("{label:?}"), "yes".to_owned())).collect()
}

fn index(cluster: &str) -> usize {
    MEMBERS.iter().position(|name| *name == cluster).unwrap()
}

struct Run<'a> {
    hub: &'a mut Hub,
    caches: &'a mut Caches,
    doubts: &'a mut BTreeSet<String>,
    network: &'a mut Network,
    witness: &'a mut Witness,
    fleet: &'a Fleet,
    source: &'a Source,
}

impl Run<'_> {
    fn mirror(&self, member: usize) -> Option<&Mirror> {
        self.hub.outboxes[member].at(self.caches.mirrors[member])
    }

    fn mirrors(&self) -> Mirrors {
        let named = |member: usize| Some((MEMBERS[member].to_owned(), self.mirror(member)?.stored.clone()));
        [BOB, CAROL].into_iter().filter_map(named).collect()
    }

    /// `None` if the run ends early.
    fn steps(&mut self) -> Option<()> {
        while let Some(member) = self.doubts.first().map(|cluster| index(cluster)) {
            self.witness
                .note(Milestone::InitiatorInDoubt, self.caches.mirrors[member] != self.hub.outboxes[member].end());
            self.network.read()?;
            self.caches.mirrors[member] = self.hub.outboxes[member].end();
            self.doubts.pop_first();
        }
        let Some(mut instance) = self.hub.instance.at(self.caches.instance).cloned() else {
            self.carry_out(&deliver::missing(&self.mirrors(), self.fleet), None);
            return Some(());
        };
        if finalizer::is_due(&instance.stored) {
            instance = self.set_finalizer(&instance, true)?;
        }
        if instance.stored.meta.is_deleting() { self.remove(&instance) } else { self.deliver(&instance) }
    }

    fn deliver(&mut self, instance: &Instance) -> Option<()> {
        let (spec, mirrors, fleet) = (instance.stored.spec.as_ref().unwrap(), self.mirrors(), self.fleet);
        let runs_on = |cluster: &str| mirrors.get(cluster).is_some_and(|mirror| !deliver::is_tombstone(mirror));
        let placed = fleet.place(spec, NAMESPACE, runs_on).unwrap();
        let wanted = |placed| self.rendered(instance.wish, spec, placed);
        let wants: Vec<_> = placed
            .iter()
            .map(|placed| Want { placed, spec: fleet.admit(&placed.cluster, NAMESPACE).map(|_| wanted(placed)) })
            .collect();
        let proven = instance.stored.status.as_ref().and_then(|status| status.last_available_revision);
        let mut plan = deliver::live(&deliver::Live {
            source: self.source,
            spec,
            revision: instance.revision,
            proven: proven == Some(instance.revision),
            is_fallback: false,
            wants: &wants,
            mirrors: &mirrors,
            fleet,
            now: Timestamp::default(),
        });
        let awaits_rollout = plan.held.values().any(|held| held.reason == Some(Reason::AwaitingRollout));
        self.witness.note(Milestone::RolloutHeldAMemberBack, awaits_rollout);
        let failed = self.carry_out(&plan, Some(instance));
        plan.held.extend(failed);
        let parties: Vec<_> =
            placed.iter().map(|p| (p.cluster.as_str(), p.parties.iter().map(|a| a.entry.role()).collect())).collect();
        self.publish(instance, &parties, plan)
    }

    /// Rendering is the dearest step and is pure, so all histories share its results.
    fn rendered(&self, wish: Wish, spec: &InstanceDeploymentSpec, placed: &Placed) -> InstanceMirrorSpec {
        thread_local!(static KNOWN: RefCell<BTreeMap<(Wish, usize), InstanceMirrorSpec>> = RefCell::default());
        let input = render::Input { source: self.source, spec, placed, propagated: &[], chart: &[] };
        KNOWN.with_borrow_mut(|known| {
            let entry = known.entry((wish.rendering(), index(&placed.cluster)));
            entry.or_insert_with(|| render::render(&input).unwrap().spec).clone()
        })
    }

    fn remove(&mut self, instance: &Instance) -> Option<()> {
        let (removal, claims) = finalizer::policies(&instance.stored);
        let waited = if self.hub.overdue { deliver::PATIENCE } else { Duration::ZERO };
        let (source, mirrors, fleet) = (self.source, &self.mirrors(), self.fleet);
        let plan = deliver::deleted(&deliver::Deleted { source, removal, claims, waited, mirrors, fleet });
        self.carry_out(&plan, Some(instance));
        match finalizer::may_go(&plan, self.doubts) {
            true => self.set_finalizer(instance, false).map(drop),
            false => self.publish(instance, &[], Plan::default()),
        }
    }

    /// A patch on a resourceVersion precondition. After a conflict the instance is read again.
    fn set_finalizer(&mut self, instance: &Instance, wanted: bool) -> Option<Instance> {
        let Self { hub, witness, .. } = self;
        let is_current = self.caches.instance == hub.instance.end();
        self.network.send(|| {
            if !is_current {
                return;
            }
            hub.vanished &= !wanted;
            let finalizers = wanted.then(|| labels::FINALIZER.to_owned());
            hub.update(instance.clone(), |stored| stored.meta.finalizers = finalizers.into_iter().collect());
            for mirror in hub.outboxes.iter().filter_map(|outbox| outbox.now()).filter(|_| !wanted) {
                witness.require(mirror.spec().removal.is_some(), || "the finalizer went before a tombstone".to_owned());
                witness.note(Milestone::FinalizerReleasedBeforeAConfirmation, true);
            }
        })?;
        if !is_current {
            self.network.read()?;
        }
        self.caches.instance = self.hub.instance.end();
        self.hub.instance.now().filter(|_| is_current).cloned()
    }

    fn carry_out(&mut self, plan: &Plan, instance: Option<&Instance>) -> BTreeMap<String, Problem> {
        let mut failed = BTreeMap::new();
        for (cluster, change) in &plan.changes {
            // What is held back is still of the spec that it was made from.
            let time = instance.filter(|_| !plan.held.contains_key(cluster)).map(|instance| instance.time);
            if self.change(index(cluster), change, instance, time).is_none() {
                self.doubts.insert(cluster.clone());
                failed.insert(cluster.clone(), Problem::new(Phase::Pending, Reason::Retrying, "a write failed"));
            }
        }
        failed
    }

    fn change(
        &mut self,
        member: usize,
        change: &Change,
        instance: Option<&Instance>,
        time: Option<usize>,
    ) -> Option<()> {
        let (name, cached) = (MEMBERS[member], self.mirror(member).cloned());
        let Self { hub, network, witness, .. } = self;
        if let Some(premise) = Premise::of(name, change, instance.map(|instance| &*instance.stored), self.fleet) {
            network.read()?;
            let cluster = hub.labels(member).map(|labels| Meta { labels: label_map(labels).into(), ..Meta::default() });
            if !premise.holds(cluster.as_ref(), hub.instance.now().map(|instance| &instance.stored.meta)) {
                witness.note(Milestone::StaleMemberClusterFoundOut, true);
                return Some(());
            }
        }
        let went_through = network.send(|| match change {
            Change::Put(spec) => {
                let is_held = instance.is_some_and(|instance| !instance.stored.meta.finalizers.is_empty());
                witness.require(is_held || cached.is_some(), || format!("{name}'s mirror came before the finalizer"));
                if let Some((removal, cached)) = spec.removal.zip(cached.as_ref()) {
                    let fate = if removal == DeletionPolicy::Orphan { Fate::Released } else { Fate::Deleted };
                    let is_decided = witness.allows(member, Kind::Workload, fate, cached.time);
                    witness.require(is_decided, || format!("{name}'s mirror became a tombstone without a decision"));
                }
                let revives = spec.removal.is_none() && cached.as_ref().is_some_and(|old| old.spec().removal.is_some());
                witness.note(Milestone::TombstoneRevived, revives);
                witness.note(Milestone::MirrorStranded, spec.stranded);
                let time = time.or(cached.as_ref().map(|cached| cached.time)).unwrap();
                let put = hub.outboxes[member].put(cached.as_ref(), spec, time);
                hub.abandoned[member] &= !put;
                put
            }
            Change::Delete => {
                let Some(mirror) = hub.outboxes[member].now() else { return true };
                if cached.is_none_or(|cached| cached.stored.meta != mirror.stored.meta) {
                    return false;
                }
                let says_so =
                    mirror.stored.status.as_ref().is_some_and(|status| status.reason == Some(Reason::Removed));
                let confirmed = says_so && mirror.reported.as_ref().is_some_and(|(epoch, _)| *epoch == mirror.epoch);
                let is_spent = mirror.spec().removal.is_some() && (confirmed || hub.clusters[member].now().is_none());
                witness.require(is_spent, || format!("{name}'s mirror was deleted before {name} confirmed a removal"));
                witness.note(Milestone::TombstoneConfirmed, confirmed);
                witness.note(Milestone::TombstoneClearedWithItsMemberCluster, !confirmed);
                hub.abandoned[member] |= !confirmed;
                hub.outboxes[member].write(None);
                true
            }
            Change::AvailableSince(_) => panic!("no wish has minReadySeconds"),
        })?;
        went_through.then(|| self.caches.mirrors[member] = self.hub.outboxes[member].end())
    }

    fn publish(&mut self, instance: &Instance, parties: &[(&str, Vec<&str>)], plan: Plan) -> Option<()> {
        let (stored, revision, mirrors) = (&instance.stored, Some(instance.revision), &self.mirrors());
        let rows =
            summary::rows(&summary::Observed { parties, held: &plan.held, revision, mirrors, fleet: self.fleet });
        let before = &stored.status.clone().unwrap_or_default();
        let outcome = &Outcome { revision, halted: plan.halted, rolling: plan.rolling, ..Outcome::default() };
        let (meta, spec, now) = (&stored.meta, stored.spec.as_ref().ok(), Timestamp::default());
        let finished = status::finish(&status::Observed { meta, spec, before, outcome, now }, rows);

        let is_ready = conditions::holds(&finished.status.conditions, ConditionType::Ready);
        for row in finished.summary.parties.iter().filter(|row| row.report.phase != Phase::Terminating) {
            let is_available = is_ready || row.report.phase == Phase::Available;
            self.check_row(index(&row.cluster), is_available, instance.wish);
        }
        if finished.status == *before {
            return Some(());
        }
        let hub = &mut *self.hub;
        let written = self.network.send(|| {
            let now = hub.instance.now().filter(|now| now.stored.meta.uid == meta.uid).cloned();
            now.map(|now| hub.update(now, |stored| stored.status = Some(finished.status)))
        });
        written.flatten().map(|()| self.caches.instance = self.hub.instance.end())
    }

    fn check_row(&mut self, member: usize, is_available: bool, wish: Wish) {
        let (name, mirror) = (MEMBERS[member], self.mirror(member).cloned());
        let reported =
            mirror.as_ref().and_then(|mirror| mirror.reported.as_ref().filter(|(at, _)| *at == mirror.epoch));
        let has_same_digest =
            |mirror: &Mirror| mirror.stored.status.as_ref().is_some_and(|s| s.digest == mirror.spec().digest);
        let is_echo = reported.is_none() && mirror.as_ref().is_some_and(has_same_digest);
        self.witness.note(Milestone::ReportOnAnEarlierVersionOfTheSameDigest, is_echo);
        if is_available {
            let (wanted, running) = (wish.holding(), reported.map(|(_, running)| running));
            let runs = running.is_some_and(|running| wanted.iter().all(|(kind, it)| running.get(kind) == Some(it)));
            self.witness.require(runs, || format!("{name} is Available for {wanted:?}, having seen {running:?} run"));
            self.witness.require(self.fleet.is_fresh(name), || format!("{name} is Available with no heartbeat"));
            self.witness.note(Milestone::AvailableAfterAnEdit, mirror.is_some_and(|mirror| mirror.epoch > 0));
        }
    }
}
