//! One reconcile of one mirror. It admits a version, observes, plans and writes, round after round until nothing is
//! left to do. Then it reports.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tracing::Instrument;

use super::{
    admit::{
        capacity,
        offer::Offer,
        policy::Rules,
        target::Target,
        verdict::{self, Verdict},
    },
    apply::{adopters::Adopters, tenancy::Tenancy},
    charts::{ChartState, Charts, Progress, Workshop},
    connection::Connection,
    init::Initialiser,
    initiators::Initiators,
    observe::{kinds::Kinds, objects::Observer, pods::TemplatePods, related::Related},
    pull::{inbox::Inbox, mirrors::Mirrors, outbox::Outbox, pieces::Pieces},
    queue::{MirrorName, MirrorQueue, Requeuer, source_namespace},
    report::{diagnosis::Diagnosis, findings::Findings, publish::Publisher},
    round::{Round, Rounds},
    router::Router,
    state::MirrorState,
    terms::Terms,
};
use crate::{
    api::{InitiatorClusterSpec, InstanceMirrorSpec, Reason, Share},
    model::pieces::PieceError,
    problem::Problem,
    runtime::{
        clock,
        failure::Failure,
        leadership::TermLocal,
        queue::{Priority, Requeue},
        rest::Rest,
    },
};

/// A reconcile that needs more gives the other mirrors a turn, and goes on later.
const MAX_ROUNDS: usize = 24;
/// How soon a large share asks again for the memory that others have.
const MEMORY_POLL: Duration = Duration::from_millis(250);

/// The stages of one link. No stage is handed this: each gets only the parts that it needs.
pub struct Reconciler {
    /// The name of the InitiatorCluster.
    pub initiator: String,
    pub initiators: Arc<Initiators>,
    /// The controller's own client. The stages read with it, and write delivered objects as the applier.
    pub rest: Rest,
    pub outbox: Arc<Outbox>,
    pub inbox: Arc<Inbox>,
    pub pieces: Arc<Pieces>,
    pub workshop: Arc<Workshop>,
    pub adopters: Adopters,
    pub kinds: Kinds,
    pub pods: TemplatePods,
    pub related: Related,
    pub tenancy: Arc<Tenancy>,
    pub connection: Arc<Connection>,
    pub router: Arc<Router>,
    pub queue: Arc<MirrorQueue>,
    /// By the name of the mirror. A reconcile takes its mirror's out, and puts it back at the end.
    pub states: TermLocal<BTreeMap<String, Box<MirrorState>>>,
}

impl Reconciler {
    pub async fn reconcile(self: Arc<Self>, MirrorName(name): MirrorName, priority: Priority) -> Requeue {
        // The fields are those of the initiator's span, so that one filter follows an instance through both logs.
        let (namespace, instance) = name.split_once('.').unwrap_or(("", &name));
        let span = tracing::info_span!("mirror", namespace, instance, initiator = self.initiator);
        self.reconcile_with_state(name, priority).instrument(span).await
    }

    /// Frees the large content, and the caches of related objects, that no reconcile has used since the last call.
    pub fn free_unused_content(&self) {
        self.related.sweep();
        self.pieces.sweep();
        for state in self.states.lock().values_mut() {
            state.chart.sweep();
        }
    }

    async fn reconcile_with_state(&self, name: String, priority: Priority) -> Requeue {
        self.inbox.until_current().await;
        let initiator = self.initiators.get(&self.initiator);
        // The supervisor is about to stop a link whose InitiatorCluster is gone or unreadable.
        let Some(Ok(settings)) = initiator.as_ref().map(|initiator| &initiator.spec) else { return Requeue::default() };
        let policy = settings.policy.for_source(source_namespace(&name)).into_owned();
        let settings = &InitiatorClusterSpec { policy, ..settings.clone() };
        let offer = self.outbox.get(&name);
        let mut state = self.states.lock().remove(&name).unwrap_or_default();

        let mut observer = Observer::new(&self.rest, &self.kinds, &self.related);
        let mut requeuer = Requeuer::new(&self.queue, priority);
        self.converge(&name, offer.as_deref(), settings, &mut observer, &mut state, &mut requeuer).await;
        state.watched_kinds = observer.into_kinds();

        if offer.is_some() || self.inbox.get(&name).is_some() || state.apply.memory.is_record_uncertain() {
            self.states.lock().insert(name, state);
        } else {
            self.router.unregister(&name);
        }
        requeuer.finish()
    }

    async fn converge(
        &self,
        name: &str,
        offer: Option<&Offer>,
        settings: &InitiatorClusterSpec,
        observer: &mut Observer<'_>,
        state: &mut MirrorState,
        requeuer: &mut Requeuer<'_>,
    ) {
        let terms = &Terms::new(&self.initiator, settings, source_namespace(name), clock::now());
        let rules = terms.rules;
        let as_stored = Mirrors::read(name, offer, &self.inbox);
        let Some(_memory) = self.pieces.reserve(&as_stored, state.chart.bytes()) else {
            return requeuer.again_in(MEMORY_POLL);
        };
        let unpacked = self.unpack_offer(&as_stored, terms, requeuer).await;
        let offer = unpacked.as_ref().or(offer);
        let mut failed_offer: Option<Problem> = None;
        for rounds_left in (0..MAX_ROUNDS).rev() {
            if !self.inbox.is_current() {
                requeuer.retry();
                return;
            }
            let mut mirrors = Mirrors::read(name, offer, &self.inbox);
            let unpacked_record = self.pieces.unpack_record(&mut mirrors).await;
            let refused = failed_offer.clone().or_else(|| self.lack_of_room(&mirrors, rules, requeuer));
            let rescaled = terms.rescaled(&mirrors);
            let mut verdict = self.admit(&mirrors, terms, refused.as_ref(), rescaled.as_ref(), &state.chart);
            terms.look_again_at_opening(&verdict, requeuer);
            if let Err(error) = unpacked_record {
                requeuer.retry();
                stop_short_of_record(&mut verdict, &mirrors, error);
            }
            let charts = self.charts(&mirrors, terms);
            match charts.advance(&mut verdict, &mut state.chart, requeuer).await {
                Progress::Settled => {}
                Progress::Loaded => continue,
                Progress::OfferWaits(problem) => {
                    failed_offer = Some(problem);
                    continue;
                }
            }
            self.adopters.note(name, mirrors.offered(), verdict.target.as_ref(), rules);

            let mut round = Round::default();
            if let Some(target) = &verdict.target {
                round = self.rounds().run(&mirrors, target, rules, observer, &mut state.apply, requeuer).await;
                if round.needs_another {
                    if rounds_left > 0 {
                        continue;
                    }
                    round.plan.give_up(Problem::waiting("its objects keep changing"));
                }
                if round.plan.retry {
                    requeuer.retry();
                }
                if refused.is_none()
                    && rounds_left > 0
                    && let Some(problem) = round.plan.reason_to_fall_back(target, mirrors.accepted())
                {
                    failed_offer = Some(problem.clone());
                    continue;
                }
            }

            self.report(&mirrors, &verdict, &round, &settings.policy.share, state, requeuer).await;
            let reached = if round.plan.problem.is_none() { verdict.target.as_ref() } else { None };
            if let Err(failure) = self.tidy_inbox(&charts, verdict.proposal, reached, &mut state.chart).await {
                requeuer.retry_after(&failure);
            }
            return;
        }
        requeuer.retry();
    }

    /// The offer with all of its objects, if it has some in pieces. None are fetched for a version that the member would
    /// not take anyway.
    async fn unpack_offer(
        &self,
        mirrors: &Mirrors<'_>,
        terms: &Terms<'_>,
        requeuer: &mut Requeuer<'_>,
    ) -> Option<Offer> {
        let rules = terms.rules;
        let spec = mirrors.offered().filter(|spec| !spec.packed.is_empty())?;
        let no_room = self.lack_of_room(mirrors, rules, requeuer);
        let held = self.admit(mirrors, terms, no_room.as_ref(), None, &ChartState::default()).held;
        let needs_objects = |held: &Problem| held.reason == Some(Reason::AwaitingApproval) || terms.is_window(held);
        if let Some(problem) = held.filter(|held| !needs_objects(held)) {
            return Some(mirrors.offer?.unpacked(Err(problem)));
        }
        let whole = self.pieces.unpack_offer(mirrors.name, spec, rules).await;
        if whole.is_err() {
            requeuer.retry();
        }
        Some(mirrors.offer?.unpacked(whole))
    }

    /// Why the inbox cannot take the offer, if it cannot. No event tells when room is made, so it is asked again.
    fn lack_of_room(&self, mirrors: &Mirrors, rules: Rules, requeuer: &mut Requeuer) -> Option<Problem> {
        let problem =
            capacity::check_mirror(rules, self.inbox.usage(), mirrors.offered()?, mirrors.accepted()).err()?;
        requeuer.retry();
        Some(problem)
    }

    fn admit<'a>(
        &self,
        mirrors: &'a Mirrors,
        terms: &Terms,
        refused: Option<&Problem>,
        rescaled: Option<&'a InstanceMirrorSpec>,
        chart: &ChartState,
    ) -> Verdict<'a> {
        verdict::decide(&verdict::Input {
            name: mirrors.name,
            rules: terms.rules,
            suspend: terms.suspend,
            closed: terms.closed.as_ref(),
            offer: mirrors.offer,
            accepted: mirrors.accepted(),
            rescaled,
            approved: mirrors.approved(),
            refused,
            chart_objects: &|spec| chart.objects_of(spec).to_vec(),
            namespace: &|name| {
                // The verdict rests on this namespace, so its next change must bring another.
                if name != self.inbox.namespace {
                    self.router.register(mirrors, name);
                }
                self.tenancy.namespace(name)
            },
        })
    }

    fn charts<'a>(&'a self, mirrors: &'a Mirrors, terms: &'a Terms) -> Charts<'a> {
        let Self { workshop, outbox, tenancy, queue, .. } = self;
        let Terms { rules, suspend, ref closed } = *terms;
        Charts { workshop, outbox, tenancy, queue, rules, suspend, closed: closed.as_ref(), mirrors }
    }

    fn rounds(&self) -> Rounds<'_> {
        let Self { outbox, inbox, adopters, pods, tenancy, router, .. } = self;
        Rounds { outbox, inbox, adopters, pods, tenancy, router }
    }

    async fn report(
        &self,
        mirrors: &Mirrors<'_>,
        verdict: &Verdict<'_>,
        round: &Round,
        share: &[Share],
        state: &mut MirrorState,
        requeuer: &mut Requeuer<'_>,
    ) {
        let MirrorState { chart, report: state, .. } = state;
        let mut findings = verdict.target.as_ref().map(|target| {
            Findings::new(target, mirrors.accepted(), &round.observation, &round.plan, self.pods.of(target))
        });
        let (outbox, inbox, connection) = (&self.outbox, &self.inbox, &self.connection);
        match &mut findings {
            Some(findings) => {
                findings.share = share;
                findings.chart_caveat = chart.caveat(findings.target.spec);
                findings.stopping = state.stopping.poll(&self.related, findings, requeuer).await;
                findings.causes = state.diagnosis.update(&self.rest, &self.related, share, findings, requeuer).await;
                let mut init = Initialiser {
                    inbox,
                    pods: &self.pods.store,
                    queue: &self.queue,
                    leadership: self.rest.leadership(),
                    task: &mut state.init,
                };
                findings.init = init.advance(mirrors, findings, requeuer).await.err();
            }
            None => state.diagnosis = Diagnosis::default(),
        }
        let mut publisher = Publisher { outbox, inbox, connection, pace: &mut state.pace, requeuer };
        publisher.publish(mirrors, findings.as_ref(), verdict.held.as_ref()).await;
    }

    /// Deletes the renderings, companion Secrets and pieces that no version needs, and keeps the proposal in step with the verdict.
    async fn tidy_inbox(
        &self,
        charts: &Charts<'_>,
        proposal: Option<&InstanceMirrorSpec>,
        reached: Option<&Target<'_>>,
        chart: &mut ChartState,
    ) -> Result<(), Failure> {
        let mirrors = charts.mirrors;
        // Until the outbox is listed, a missing offer does not mean that it was withdrawn.
        if !self.outbox.is_listed() {
            return Ok(());
        }
        charts.tidy(reached.map(|target| target.spec), chart).await?;
        let of_charts = chart.holder_of_companions();
        self.inbox
            .companions(&self.inbox.key(mirrors.name))
            .prune(&[mirrors.accepted(), mirrors.offered(), Some(&of_charts)])
            .await?;
        self.pieces.prune(mirrors).await?;
        self.inbox.set_proposal(mirrors.name, mirrors.proposal.as_deref(), proposal).await
    }
}

/// For a record whose objects in pieces cannot be had. A part of a version is neither repaired nor reported on. Pieces
/// that are lost for good do not keep the next version out.
fn stop_short_of_record(verdict: &mut Verdict, mirrors: &Mirrors, error: PieceError) {
    let is_record = |target: &Target| mirrors.accepted().is_some_and(|accepted| std::ptr::eq(accepted, target.spec));
    let needs_record = verdict.target.as_ref().is_some_and(|target| is_record(target) && !target.is_tombstone());
    if needs_record || matches!(error, PieceError::Unavailable(_)) {
        verdict.target = None;
        verdict.held.get_or_insert(error.into());
    }
}
