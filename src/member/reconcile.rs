//! One run for one mirror: decide, write and look again until nothing is left to do, then report.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    capacity,
    diagnose::Diagnosis,
    gate::{self, Mode, Target, Verdict},
    init::Job,
    kinds::Kind,
    link::Link,
    look::{Sight, View},
    plan::{self, Memory, Observed, Plan, Step},
    policy::Rules,
    publish::Pacing,
    stopping,
    tenancy::Terms,
    writes::{Stop, Writer, retrying},
};
use crate::{
    api::{InitiatorClusterSpec, InstanceMirrorSpec, labels, names},
    runtime::{
        problem::Problem,
        queue::{Next, Turn},
        retry::{self, Retry},
        store::{Health, Key},
        stored::Mirror,
    },
};

/// A run that needs more gives the other mirrors a turn, and goes on later.
const MAX_ROUNDS: usize = 24;

/// What is kept in memory about a mirror between runs.
#[derive(Default)]
pub struct Notes {
    memory: Memory,
    /// Keeps these kinds' watches running.
    kinds: Vec<Arc<Kind>>,
    place: Option<(String, String)>,
    /// When the next repair may be made. It moves out while someone keeps undoing them.
    repairs: Option<Box<(Instant, Retry)>>,
    pub diagnosis: Option<Box<Diagnosis>>,
    pub init: Option<Job>,
    pub pacing: Pacing,
    /// By the resourceVersion of each workload at zero.
    pub stopping: BTreeMap<String, stopping::Pods>,
}

pub struct Run<'a> {
    pub link: &'a Link,
    pub settings: &'a InitiatorClusterSpec,
    /// Of the inbox mirror.
    pub key: Key,
    pub offer: Option<&'a Mirror>,
    pub turn: Turn,
    pub notes: &'a mut Notes,
    pub next: Next,
    sight: Sight,
    /// Why the offer has failed to apply in this run.
    refused: Option<Problem>,
}

pub async fn run(link: Arc<Link>, name: String, turn: Turn) -> Next {
    // After a restore of this cluster the caches are listed again one by one. An inbox from before it would bring
    // back objects that the stored inventory lacks, and nothing would ever remove them.
    link.home.inbox.until(Health::is_current).await;
    let initiator = link.initiator();
    let Some(Ok(settings)) = initiator.as_ref().map(|initiator| &initiator.spec) else { return Next::default() };
    let offer = link.peer.as_ref().and_then(|peer| link.outbox.get(&Key::new(&peer.outbox, &name)));
    let mut notes = link.notes.lock().remove(&name).unwrap_or_default();
    notes.memory.ended.extend(link.ended.lock().remove(&name).unwrap_or_default());
    let key = Key::new(&link.inbox, &name);
    let mut run = Run {
        link: &link,
        settings,
        key: key.clone(),
        offer: offer.as_deref(),
        turn,
        notes: &mut notes,
        next: Next::default(),
        sight: Sight::default(),
        refused: None,
    };
    let mut rounds = 1;
    while run.round(rounds == MAX_ROUNDS).await {
        rounds += 1;
    }
    let next = run.next;
    notes.kinds = run.sight.kinds();
    if offer.is_some() || link.home.inbox.get(&key).is_some() || notes.memory.doubts.contains(&Step::Recall) {
        link.notes.lock().insert(name, notes);
    } else if let Some(place) = notes.place {
        link.places.lock().remove(&place);
    }
    next
}

impl<'a> Run<'a> {
    pub fn rules(&self) -> Rules<'a> {
        Rules { initiator: &self.link.name, policy: &self.settings.policy }
    }

    /// Returns whether another round is needed.
    async fn round(&mut self, is_last: bool) -> bool {
        let (link, name) = (self.link, self.key.name.clone());
        if !link.home.inbox.health().is_current() {
            self.next.fail(Duration::ZERO);
            return false;
        }
        let inbox = link.home.inbox.get(&self.key);
        let accepted = inbox.as_ref().and_then(|inbox| inbox.spec.as_ref().ok());
        let proposal_key = Key::new(&link.inbox, &names::proposal(&name));
        let proposal = link.home.inbox.get(&proposal_key);
        let refused = self.refused.clone().or_else(|| self.lack_of_room(accepted));
        self.note_place(accepted);
        let namespace = |name: &str| link.home.namespaces.get(&Key::new("", name));
        let verdict = gate::decide(&gate::Input {
            name: &name,
            rules: self.rules(),
            suspend: self.settings.suspend,
            offer: self.offer,
            accepted,
            approved: proposal.as_ref().and_then(|proposal| proposal.meta.annotations.get(labels::APPROVED)),
            refused: refused.as_ref(),
            namespace: &namespace,
        });
        let (mut view, mut plan) = (View::default(), Plan::default());
        if let Some(target) = &verdict.target {
            view = self.sight.view(link, &name, target, accepted).await;
            plan = self.plan(target, accepted, &view);
            let mut steps = std::mem::take(&mut plan.steps);
            if plan.record_may_wait && (steps.len() > 1 || self.gives_way()) {
                self.notes.memory.put_off_record(&mut steps);
            }
            match self.advance(target, inbox.as_deref(), &steps).await {
                Ok(()) if steps.is_empty() => {}
                Ok(()) | Err(Stop::Replan) if !is_last => return true,
                Ok(()) | Err(Stop::Replan) => {
                    (plan.problem, plan.retry) = (Some(Problem::waiting("its objects keep changing")), true)
                }
                Err(Stop::Failed(problem, at_least)) => {
                    tracing::info!(initiator = link.name, mirror = name, problem = problem.message, "a write failed");
                    self.next.fail(at_least);
                    (plan.problem, plan.retry) = (Some(problem), true);
                }
            }
            if plan.retry {
                self.next.fail(Duration::ZERO);
                if let Some(problem) = plan.refusal(target, accepted).filter(|_| refused.is_none() && !is_last) {
                    self.refused = Some(problem.clone());
                    return true;
                }
            }
        }
        self.publish(&verdict, inbox.as_deref(), &view, &plan).await;
        if let Err(failure) = self.tidy(&verdict, accepted, &proposal_key, proposal.as_deref()).await {
            self.next.fail(failure.retry_after());
        }
        false
    }

    /// Why the inbox cannot take the offer. Nothing tells when room is made, so it is asked again.
    fn lack_of_room(&mut self, accepted: Option<&InstanceMirrorSpec>) -> Option<Problem> {
        let problem =
            capacity::admit(self.rules(), self.link.used(), self.offer?.spec.as_ref().ok()?, accepted).err()?;
        self.next.fail(Duration::ZERO);
        Some(problem)
    }

    /// Lets the changes of pods and of the namespace find this mirror.
    fn note_place(&mut self, accepted: Option<&InstanceMirrorSpec>) {
        let spec = accepted.or(self.offer.and_then(|offer| offer.spec.as_ref().ok()));
        let is_sound =
            |spec: &&InstanceMirrorSpec| names::mirror(&spec.source.namespace, &spec.source.name) == self.key.name;
        let Some(spec) = spec.filter(|_| self.notes.place.is_none()).filter(is_sound) else { return };
        let recorded =
            accepted.and_then(|accepted| accepted.inventory.as_ref()).map(|inventory| inventory.namespace.as_str());
        let identity = self.rules().identity(&spec.source, recorded);
        let place = self.notes.place.insert((identity.namespace, identity.instance));
        self.link.places.lock().insert(place.clone(), self.key.name.clone());
    }

    fn plan(&self, target: &Target, accepted: Option<&InstanceMirrorSpec>, view: &View) -> Plan {
        let (rules, source) = (self.rules(), &target.spec.source.namespace);
        let is_barred = !view.cluster_wide.is_empty() && rules.cluster_role(source).is_none();
        let barred = is_barred.then(|| format!("namespace {source:?} is not in {}", rules.rule("clusterResources")));
        plan::plan(&Observed {
            target,
            accepted,
            seen: &view.seen,
            cluster_wide: &view.cluster_wide,
            no_cluster_wide: barred.as_deref(),
            may_adopt: rules.policy.adopt,
            held_by_others: &view.held_by_others,
            autoscaled: self.sight.autoscaled.as_deref(),
            memory: &self.notes.memory,
        })
    }

    async fn advance(&mut self, target: &Target<'_>, inbox: Option<&Mirror>, steps: &[Step]) -> Result<(), Stop> {
        let (link, rules) = (self.link, self.rules());
        let (source, namespace) = (&target.spec.source.namespace, &target.identity.namespace);
        let terms = Terms::of(rules, source);
        if target.spec.removal.is_none() {
            let applies = steps.iter().any(|step| matches!(step, Step::Apply(_)));
            // A changed policy reaches a namespace in use, even one in which nothing is to be written.
            let existing =
                link.home.namespaces.get(&Key::new("", namespace)).filter(|existing| !existing.is_deleting());
            let is_in_use =
                inbox.is_some() && existing.is_some_and(|e| rules.namespace(source, namespace, Some(&e)).is_ok());
            if applies || is_in_use {
                link.tenancy.prepare(namespace, &terms).await.map_err(|failure| match failure.code() {
                    // Nothing may run without the quota that was meant, and only the member's admin can mend it.
                    Some(422) => Problem::failed(
                        crate::api::Reason::PolicyDenied,
                        format!("{} is at fault: {failure}", rules.rule("quotas")),
                    )
                    .into(),
                    _ => retrying(&format!("namespace {namespace:?}"))(failure),
                })?;
            }
            if applies || (target.mode == Mode::Converge && inbox.is_some()) {
                link.fetch_companions(rules, &self.key, target.spec).await?;
            }
        }
        if steps.iter().any(|step| matches!(step, Step::Apply(apply) if apply.repair)) {
            self.pace_repair().await?;
        }
        if !steps.is_empty() {
            link.queue.hurry();
        }
        let (sight, memory) = (&mut self.sight, &mut self.notes.memory);
        Writer { link, rules, mirror: &self.key, inbox, namespace, terms: &terms, sight, memory }.carry_out(steps).await
    }

    /// Slows down a fight with another controller over one of our fields.
    async fn pace_repair(&mut self) -> Result<(), Problem> {
        let now = Instant::now();
        self.notes.repairs.take_if(|repairs| now > repairs.0 + retry::CAP);
        let (allowed, retry) =
            &mut **self.notes.repairs.get_or_insert_with(|| Box::new((now, Retry::up_to(retry::CAP))));
        if *allowed > now + Duration::from_secs(1) {
            self.next.again_in(*allowed - now);
            return Err(Problem::waiting("something on the member keeps changing its objects back"));
        }
        tokio::time::sleep_until(*allowed).await;
        *allowed = Instant::now() + retry.next(Duration::ZERO);
        Ok(())
    }

    /// Keeps the proposal and the companion Secrets in step with the verdict.
    async fn tidy(
        &self,
        verdict: &Verdict<'_>,
        accepted: Option<&InstanceMirrorSpec>,
        key: &Key,
        proposal: Option<&Mirror>,
    ) -> Result<(), crate::runtime::failure::Failure> {
        if !self.link.outbox.health().synced {
            return Ok(());
        }
        let offered = self.offer.and_then(|offer| offer.spec.as_ref().ok());
        self.link.companions(&self.key).prune(&[accepted, offered]).await?;
        let proposed = proposal.and_then(|proposal| proposal.spec.as_ref().ok());
        if verdict.proposal.map(|spec| &spec.digest) == proposed.map(|spec| &spec.digest) {
            return Ok(());
        }
        // A new object, so that no approval outlives what it was given for.
        self.link.forget(key, proposal).await?;
        match verdict.proposal {
            Some(spec) => {
                self.link.record(key, None, &InstanceMirrorSpec { inventory: None, ..spec.clone() }, true).await
            }
            None => Ok(()),
        }
    }
}
