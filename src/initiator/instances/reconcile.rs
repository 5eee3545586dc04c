//! One run for one instance: the mirrors first, since members wait for them, and then the bookkeeping.

mod removal;

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
};

use tokio::time::Instant;
use tracing::Instrument;

use super::{
    delivery::{Deliverer, Delivery, Surroundings},
    finalizer::Finalizers,
    gathering::Gathering,
    history::{History, TargetRevision},
    mirrors::{self, Batch, Outboxes},
    packed,
    shares::{ShareRenderer, ShareState},
    state::ReconcileState,
    status::{self, Outcome, Rows, StatusWriter, When},
    upstream,
};
use crate::{
    api::{InstanceDeploymentSpec, Reason, Schedule, Source, UpstreamStatus},
    initiator::{content::InUse, fleet::FleetCache},
    model::Instance,
    problem::Problem,
    runtime::{
        clock,
        failure::Failure,
        leadership::{Leadership, TermLocal},
        queue::{Priority, Queue, Requeue, Requeuer},
        store::{Health, Key, Store},
        stored::Meta,
    },
    schedule,
};

const WORKERS: usize = 8;

/// The loop's parts. Each owns the caches that it writes through, and none knows of another.
pub struct InstanceLoop {
    /// This cluster's name.
    pub initiator: String,
    pub queue: Arc<Queue<Key>>,
    pub gathering: Arc<Gathering>,
    pub instances: Arc<Store<Instance>>,
    pub fleet: FleetCache,
    pub surroundings: Surroundings,
    pub finalizers: Finalizers,
    pub history: History,
    pub shares: ShareRenderer,
    pub outboxes: Outboxes,
    pub statuses: StatusWriter,
    pub states: TermLocal<HashMap<Key, ReconcileState>>,
}

impl InstanceLoop {
    pub async fn run(self: &Arc<Self>, leadership: &Leadership) -> Infallible {
        let reconcile = |key: Key, priority| {
            let span = tracing::info_span!("instance", namespace = key.namespace, instance = key.name);
            self.clone().reconcile(key, priority).instrument(span)
        };
        self.queue.run(leadership, WORKERS, reconcile).await
    }

    async fn reconcile(self: Arc<Self>, key: Key, priority: Priority) -> Requeue {
        self.until_caches_are_current().await;
        let mut state = self.states.lock().remove(&key).unwrap_or_default();
        let mut requeuer = Requeuer::new(&self.queue, priority);
        if let Some(since) = self.gathering.run_begins(&key) {
            state.status_pacing.record_stale_since(since);
        }

        let result = self.converge(&key, &mut state, &mut requeuer).await;
        self.gathering.run_ends(&key, self.outboxes.count_mirrors(&key));
        requeuer.retry_if_failed("the instance", result);

        if self.instances.get(&key).is_some() || !state.uncertain_writes.is_empty() {
            self.states.lock().insert(key, state);
        }
        requeuer.finish()
    }

    /// After a restore the caches are listed again one by one, and an instance from before it beside mirrors from
    /// after it would read as a decision to delete.
    async fn until_caches_are_current(&self) {
        tokio::join!(
            self.instances.until(Health::is_current),
            self.outboxes.mirrors.until(Health::is_current),
            self.fleet.until_current(),
        );
    }

    async fn converge(
        &self,
        key: &Key,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) -> Result<(), Failure> {
        self.outboxes.read_back(key, &mut state.uncertain_writes).await?;
        match self.instances.get(key) {
            None if self.finalizers.bring_back(key).await? => {}
            None => self.tend_leftovers(key, state, requeuer).await,
            Some(instance) => {
                let Some(instance) = self.finalizers.ensure(instance).await? else { return Ok(()) };
                state.history.forget_unless_for(&instance.meta);
                match &instance.spec {
                    _ if instance.meta.is_deleting() => self.remove(&instance, state, requeuer).await?,
                    Ok(spec) => self.deliver_and_report(&instance, spec, state, requeuer).await?,
                    Err(unreadable) => {
                        let message = format!("the spec cannot be read: {}", unreadable.error);
                        let problem = Problem::failed(Reason::Invalid, message);
                        self.hold_everything(&instance, problem, Outcome::default(), state, requeuer).await;
                    }
                }
            }
        }
        // After a failed write the caches may lack a mirror that exists, so nothing may be cleaned up.
        if !requeuer.has_failed() {
            self.outboxes.prune_companions(key).await?;
            self.prune_pieces(key, state).await?;
        }
        Ok(())
    }

    /// The usual run, for an instance that exists and can be read.
    async fn deliver_and_report(
        &self,
        instance: &Arc<Instance>,
        spec: &InstanceDeploymentSpec,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) -> Result<(), Failure> {
        let stages = state.unstored.stages(instance);
        let target = self.history.target(instance, spec, stages, &mut state.history, requeuer).await?;
        let upstream = upstream::status(&instance.meta, spec, &self.shares.propagated, &self.outboxes);
        let deliverer = Deliverer {
            source: &self.source(&instance.meta.key()),
            fleet: &self.fleet.snapshot_for(&instance.meta.key()),
            surroundings: &self.surroundings,
            shares: &self.shares,
            outboxes: &self.outboxes,
        };
        let delivery = deliverer.deliver(instance, &target, state, requeuer).await;
        self.history.record_when_idle(&mut state.history, requeuer).await;
        match delivery {
            Ok(delivery) => {
                self.retain_renderings(&instance.meta, target.revision.number, &delivery, requeuer).await;
                self.report(instance, &target, delivery, upstream, state, requeuer).await;
            }
            Err(problem) => self.hold_everything(instance, problem, outcome_of(&target), state, requeuer).await,
        }
        Ok(())
    }

    async fn report(
        &self,
        instance: &Instance,
        target: &TargetRevision<'_>,
        delivery: Delivery,
        upstream: Option<UpstreamStatus>,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) {
        let Delivery { decision, schedule, rows, skipped_hooks, .. } = delivery;
        state.unstored.remember(&instance.meta, &schedule);
        if target.spec.share_status {
            self.share_peers(&instance.meta.key(), &rows, state, requeuer).await;
        }
        let stored = instance.status.as_ref().and_then(|status| status.schedule.as_ref());
        let outcome = Outcome {
            fallback: target.fallback_after(&decision.rollout),
            moves: schedule::moves(stored.unwrap_or(&Schedule::default()), &schedule, &self.fleet.snapshot()),
            promoted: decision.promoted,
            schedule: Some(schedule),
            rollout: decision.rollout,
            stages: decision.stages,
            failover: decision.failover,
            too_few_clusters: decision.too_few_clusters,
            skipped_hooks,
            upstream,
            ..outcome_of(target)
        };
        self.publish(instance, &outcome, rows, state, requeuer).await;
    }

    /// For a spec that cannot be read or placed: no mirror changes, and every party shows the problem.
    async fn hold_everything(
        &self,
        instance: &Instance,
        problem: Problem,
        outcome: Outcome,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) {
        state.shares = ShareState::default();
        let mirrors = self.outboxes.mirrors_of(&instance.meta.key());
        let record = state.unstored.previous(instance, &mirrors).held_by(&problem);
        let rows = status::rows(&record, &BTreeMap::new(), &mirrors, &self.fleet.snapshot_for(&instance.meta.key()));
        let outcome = Outcome { problem: Some(problem), schedule: Some(record.to_stored()), ..outcome };
        self.publish(instance, &outcome, rows, state, requeuer).await;
    }

    /// Deletes the pieces that no mirror, share, revision or rendering refers to. Those of a missing instance stay, since a
    /// restore may be under way.
    async fn prune_pieces(&self, key: &Key, state: &ReconcileState) -> Result<(), Failure> {
        let Some(instance) = self.instances.get(key) else { return Ok(()) };
        let (shelf, charts) = (self.shares.pieces.of(&instance.meta), &self.shares.charts);
        if shelf.is_empty() {
            return Ok(());
        }
        tokio::join!(self.history.revisions.until(Health::is_current), charts.renderings().until(Health::is_current));
        let mut kept = self.history.pieces_kept(&instance.meta);
        kept.extend(charts.pieces_kept(&instance.meta));
        kept.extend(state.earlier_shares.values().chain([&state.shares]).flat_map(|shares| &shares.pieces).cloned());
        packed::prune(&shelf, &self.outboxes.mirrors_of(key), &kept).await
    }

    /// Keeps the chart's renderings that a revision or a mirror could need, and deletes the others.
    async fn retain_renderings(
        &self,
        instance: &Meta,
        revision: i64,
        delivery: &Delivery,
        requeuer: &mut Requeuer<'_, Key>,
    ) {
        let charts = &self.shares.charts;
        if !charts.has_any(instance) {
            return;
        }
        let mut live_revisions = self.history.numbers(instance);
        live_revisions.extend(mirrors::running_revisions(&self.outboxes.mirrors_of(&instance.key())));
        let is_between_stages = delivery.decision.stages.iter().any(|stage| stage.state.is_at_gate());
        let in_use = InUse { revision, renderings: delivery.renderings.clone(), live_revisions, is_between_stages };
        requeuer.retry_if_failed("a rendered chart", charts.annotate_used(instance, &in_use).await);
        if !requeuer.has_failed() {
            requeuer.retry_if_failed("a rendered chart", charts.delete_unused(instance, &in_use).await);
        }
    }

    /// Tells every member how the parties are doing. Peers are outside the digest, so this starts no rollout.
    async fn share_peers(&self, key: &Key, rows: &Rows, state: &mut ReconcileState, requeuer: &mut Requeuer<'_, Key>) {
        let fleet = &self.fleet.snapshot();
        let mirrors = self.outboxes.mirrors_of(key);
        let writes = mirrors::plan_peers(&rows.peers(), &key.namespace, &mirrors, fleet);
        if writes.is_empty() {
            return state.peer_pacing.record_no_change();
        }
        if let Some(delay) = state.peer_pacing.delay(Instant::now()) {
            return requeuer.again_in(delay);
        }
        self.outboxes.write(&Batch::new(key, fleet, &mirrors, &writes), &mut state.uncertain_writes, requeuer).await;
        state.peer_pacing.record_write(Instant::now());
    }

    /// Writes the instance's status and its summary, if they have changed and their time has come.
    async fn publish(
        &self,
        instance: &Instance,
        outcome: &Outcome,
        mut rows: Rows,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) {
        rows.add_charts(&self.shares.charts.titles(instance, outcome.revision));
        if let Some(schedule) = &outcome.schedule {
            let relations = &self.surroundings.relations;
            for dependent in relations.decision_made(&instance.meta, schedule, &state.uncertain_writes) {
                self.queue.add(dependent);
            }
        }
        let report = status::report(instance, outcome, rows, clock::now());
        let Some(change) = self.statuses.change(instance, &report) else {
            state.unstored.clear();
            return state.status_pacing.record_no_change();
        };
        let mut with_summary = true;
        match state.status_pacing.decide(&change, Instant::now()) {
            When::After(delay) => return requeuer.again_in(delay),
            When::Idle if requeuer.should_defer() => return,
            When::StatusNowSummaryIdle => with_summary = !requeuer.should_defer(),
            When::Idle | When::Now => {}
        }
        if change.is_awaited() {
            requeuer.mark_busy();
        }
        // The status names the revision, so the revision must be there first.
        self.history.record(&mut state.history, requeuer).await;
        let written = self.statuses.write_status(instance, &report).await;
        if written.is_ok() {
            state.unstored.clear();
        }
        requeuer.retry_if_failed("the status", written);
        if with_summary {
            requeuer.retry_if_failed("the summary", self.statuses.write_summary(&instance.meta, &report.summary).await);
        }
        state.status_pacing.record_write(&change, Instant::now());
    }

    fn source(&self, key: &Key) -> Source {
        Source { initiator: self.initiator.clone(), namespace: key.namespace.clone(), name: key.name.clone() }
    }
}

fn outcome_of(target: &TargetRevision) -> Outcome {
    Outcome {
        revision: Some(target.spec_revision),
        fallback: target.fallback(),
        last_ended: target.revision.last_ended,
        present_numbers: target.present_numbers.clone(),
        ..Outcome::default()
    }
}
