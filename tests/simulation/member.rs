//! A member's controller: it feeds the product's decisions as `member::reconcile` does, and sends their writes as
//! `member::writes` does.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fedsync::{
    api::{ObjectId, Policy, Reason, names},
    member::{
        delete_options,
        gate::{self, Target},
        live::Live,
        plan::{self, Memory, Plan, Seen, Step},
        policy::Rules,
        release_patch,
        report::{self, Findings, Subject},
    },
    runtime::problem::Problem,
};

use crate::{
    cluster::Cluster,
    history::{News, Watch},
    object::Kind,
    server::{Cursor, Fault, Log, Network},
    wish::MEMBERS,
    witness::{Milestone, Witness},
    world::{INITIATOR, INSTANCE, Mirror, NAMESPACE},
};

const MOST_ROUNDS: usize = 24;

#[derive(Clone, Default)]
pub struct Member {
    index: usize,
    pub cluster: Cluster,
    is_linked: bool,
    /// `None` until a list comes through.
    outbox: Option<Cursor>,
    inbox: Cursor,
    objects: [Cursor; 3],
    memory: Memory,
    /// What the last run saw, unless it asked for another. Like the product's queue, nothing else starts one.
    done: Option<Picture>,
}

/// Whether the link is up, and what the watches show of the outbox, the inbox and the objects.
type Picture = (bool, Option<Cursor>, Cursor, [Option<Cursor>; 3]);

impl Member {
    pub fn new(index: usize) -> Self {
        Self { index, cluster: Cluster::new(index), ..Self::default() }
    }

    pub fn hear(&mut self, outbox: &Log<Mirror>, is_linked: bool, news: impl Fn(Watch) -> News) {
        self.is_linked = is_linked;
        if is_linked {
            outbox.deliver(self.outbox.get_or_insert(outbox.end()), news(Watch::Outbox));
        }
        self.cluster.inbox.deliver(&mut self.inbox, news(Watch::Inbox));
        for kind in Kind::ALL {
            self.cluster.log(kind).deliver(&mut self.objects[kind as usize], news(Watch::Objects));
        }
    }

    /// The member learns of it at once. Until it does, nothing that it creates can be in an inventory.
    pub fn lose_inbox(&mut self) {
        self.cluster.unlisted = self.cluster.ours().map(|(kind, _)| kind).collect();
        self.cluster.inbox.write(None);
        self.inbox = self.cluster.inbox.end();
    }

    /// A watch shows only the objects with our label.
    fn cached(&self, kind: Kind) -> Option<&Arc<Live>> {
        let object = self.cluster.log(kind).at(self.objects[kind as usize]);
        object.map(|object| &object.live).filter(|live| live.marks.initiator.is_some())
    }

    fn picture(&self) -> Picture {
        let objects = Kind::ALL.map(|kind| self.cached(kind).map(|_| self.objects[kind as usize]));
        (self.is_linked, self.outbox, self.inbox, objects)
    }

    fn offer<'a>(&self, outbox: &'a Log<Mirror>) -> Option<&'a Mirror> {
        outbox.at(self.outbox?)
    }

    pub fn run(&mut self, outbox: &mut Log<Mirror>, fault: Option<Fault>, witness: &mut Witness) {
        if self.done == Some(self.picture()) {
            return;
        }
        let offer = self.offer(outbox).cloned();
        let (network, looked) = (Network::with(fault), BTreeMap::new());
        let (offer, refused) = (offer.as_ref(), None);
        let mut run = Run {
            member: self,
            outbox,
            offer,
            network,
            witness,
            looked,
            knows_autoscalers: false,
            refused,
            retry: false,
        };
        let ends = (0..MOST_ROUNDS).any(|_| !run.round());
        let Run { network, retry, .. } = run;
        witness.require(ends, || format!("{}'s plans never run out of steps", MEMBERS[self.index]));
        // The answer to a report may have brought a newer spec.
        let is_current = self.offer(outbox).map(Mirror::spec) == offer.map(Mirror::spec);
        self.done = (is_current && !retry && network.struck().is_none()).then(|| self.picture());
        if network.crashed() {
            witness.note(Milestone::MemberCrashedBetweenWrites, fault.is_some_and(|fault| fault.after > 0));
            (self.outbox, self.memory) = (None, Memory::default());
            self.hear(outbox, self.is_linked, |_| News::All);
        }
    }
}

enum Stop {
    Replan,
    Failed,
}

struct Run<'a> {
    member: &'a mut Member,
    outbox: &'a mut Log<Mirror>,
    offer: Option<&'a Mirror>,
    network: Network,
    witness: &'a mut Witness,
    looked: BTreeMap<Kind, Option<Arc<Live>>>,
    knows_autoscalers: bool,
    refused: Option<Problem>,
    retry: bool,
}

impl Run<'_> {
    /// Returns whether another round is needed.
    fn round(&mut self) -> bool {
        let inbox = self.member.cluster.inbox.at(self.member.inbox).cloned();
        let (accepted, refused) = (inbox.as_ref().map(Mirror::spec), self.refused.clone());
        let policy = Policy { namespaces: vec![NAMESPACE.to_owned()], ..Policy::default() };
        let name = names::mirror(NAMESPACE, INSTANCE);
        let verdict = gate::decide(&gate::Input {
            name: &name,
            rules: Rules { initiator: INITIATOR, policy: &policy },
            suspend: false,
            offer: self.offer.map(|offer| &*offer.stored),
            accepted,
            approved: None,
            refused: refused.as_ref(),
            namespace: &|_| None,
        });
        let (mut seen, mut plan) = (BTreeMap::new(), Plan::default());
        if let Some(target) = &verdict.target {
            seen = plan::ids(target, accepted).into_iter().map(|id| (id.clone(), self.seen(&id))).collect();
            plan = plan::plan(&plan::Observed {
                target,
                accepted,
                seen: &seen,
                cluster_wide: &BTreeSet::new(),
                no_cluster_wide: None,
                may_adopt: policy.adopt,
                held_by_others: &BTreeSet::new(),
                autoscaled: self.knows_autoscalers.then_some(&[]),
                memory: &self.member.memory,
            });
            self.note(&plan, target);
            let time = self.offer.filter(|_| verdict.held.is_none()).or(inbox.as_ref()).unwrap().time;
            let mut steps = std::mem::take(&mut plan.steps);
            // One member is always busy, and the other never.
            if plan.record_may_wait && self.member.index == 0 {
                self.member.memory.put_off_record(&mut steps);
            }
            let taken = steps.iter().try_for_each(|step| {
                let outcome = self.take(step, inbox.as_ref(), time);
                self.member.memory.took(step, matches!(outcome, Err(Stop::Failed)));
                self.member.cluster.check_inventory(self.witness);
                outcome
            });
            match taken {
                Ok(()) if steps.is_empty() => {}
                Ok(()) | Err(Stop::Replan) => return true,
                Err(Stop::Failed) => (plan.problem, plan.retry) = (Some(Problem::waiting("a write failed")), true),
            }
            self.retry |= plan.retry;
            if let Some(problem) = plan.refusal(target, accepted).filter(|_| refused.is_none()) {
                self.refused = Some(problem.clone());
                return true;
            }
        }
        let (plan, seen, causes, stopping) = (&plan, &seen, &BTreeMap::new(), &BTreeSet::new());
        let findings = verdict.target.as_ref().map(|target| Findings {
            target,
            plan,
            accepted,
            seen,
            pods: &[],
            stopping,
            causes,
            init: None,
        });
        self.report(findings.as_ref(), verdict.held.as_ref());
        false
    }

    fn seen(&self, id: &ObjectId) -> Seen {
        let kind = Kind::of(id);
        match self.looked.get(&kind) {
            Some(looked) => looked.clone().map_or(Seen::Absent, Seen::Present),
            None => self.member.cached(kind).cloned().map_or(Seen::Unlabelled, Seen::Present),
        }
    }

    fn note(&mut self, plan: &Plan, target: &Target) {
        let takes = |test: fn(&Step) -> bool| plan.steps.iter().any(test);
        let (deletes, removes) = (takes(|step| matches!(step, Step::Delete(..))), target.spec.removal.is_some());
        let is_conflict = plan.problem.as_ref().is_some_and(|problem| problem.reason == Some(Reason::Conflict));
        let witness = &mut *self.witness;
        witness.note(Milestone::ObjectDroppedByAnEdit, deletes && !removes);
        witness.note(Milestone::ObjectDeletedByATombstone, deletes && removes);
        witness.note(Milestone::WaitedForPodsToStop, removes && plan.problem.is_some());
        witness.note(Milestone::ConflictWithAForeignObject, is_conflict);
        witness
            .note(Milestone::RepairWithNoOffer, self.offer.is_none() && takes(|step| matches!(step, Step::Apply(_))));
        witness.note(Milestone::MemberInDoubt, !self.member.memory.doubts.is_empty());
    }

    fn take(&mut self, step: &Step, inbox: Option<&Mirror>, time: usize) -> Result<(), Stop> {
        let Self { member, network, witness, .. } = self;
        let cluster = &mut member.cluster;
        let (id, answer) = match step {
            Step::Record(spec) => {
                let time = inbox.filter(|inbox| inbox.spec().digest == spec.digest).map_or(time, |inbox| inbox.time);
                if network.send(|| cluster.record(inbox, spec, time)) != Some(true) {
                    return self.recall().and(Err(Stop::Failed));
                }
                member.inbox = cluster.inbox.end();
                return Ok(());
            }
            Step::Forget => {
                let forgotten = network.send(|| cluster.forget(inbox.unwrap())) == Some(true);
                return forgotten.then(|| member.inbox = cluster.inbox.end()).ok_or(Stop::Failed);
            }
            Step::Recall => return self.recall(),
            Step::Look(id) => return self.look(Kind::of(id)),
            Step::FindAutoscalers => return network.read().map(|()| self.knows_autoscalers = true).ok_or(Stop::Failed),
            Step::Apply(apply) => (&apply.id, network.send(|| cluster.apply(apply, time, witness))),
            Step::Delete(id, live) => {
                (id, network.send(|| cluster.delete(Kind::of(id), &delete_options(id, live), witness)))
            }
            Step::Release { id, live, keep_labels } => {
                (id, network.send(|| cluster.release(Kind::of(id), &release_patch(live, *keep_labels), witness)))
            }
        };
        let kind = Kind::of(id);
        if !answer.ok_or(Stop::Failed)? {
            witness.note(Milestone::PreconditionRefusedAWrite, true);
            return self.look(kind).and(Err(Stop::Replan));
        }
        if matches!(step, Step::Release { .. }) {
            return self.look(kind);
        }
        self.looked.remove(&kind);
        member.objects[kind as usize] = cluster.log(kind).end();
        Ok(())
    }

    fn recall(&mut self) -> Result<(), Stop> {
        self.network.read().ok_or(Stop::Failed)?;
        self.member.inbox = self.member.cluster.inbox.end();
        Ok(())
    }

    fn look(&mut self, kind: Kind) -> Result<(), Stop> {
        self.network.read().ok_or(Stop::Failed)?;
        let log = self.member.cluster.log(kind);
        self.looked.insert(kind, log.now().map(|object| object.live.clone()));
        self.member.objects[kind as usize] = log.end();
        Ok(())
    }

    fn report(&mut self, findings: Option<&Findings>, held: Option<&Problem>) {
        let Some(offer) = self.offer.filter(|_| self.member.is_linked) else { return };
        let (before, cluster) = (offer.stored.status.as_ref(), &self.member.cluster);
        let status = report::status(&Subject::of(offer.spec(), before), findings, held);
        if status.reason == Some(Reason::Removed) {
            let is_clean =
                cluster.inbox.now().is_none() && cluster.ours().all(|(kind, _)| cluster.unlisted.contains(&kind));
            self.witness.require(is_clean, || format!("{} confirmed a removal too soon", MEMBERS[self.member.index]));
        }
        if before == Some(&status) {
            return;
        }
        match self.network.send(|| self.outbox.report(offer, status, cluster.running())) {
            Some(true) => self.member.outbox = Some(self.outbox.end()),
            _ => self.retry = true,
        }
    }
}
