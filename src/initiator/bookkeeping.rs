//! Writes what people read: revisions, the summary, the instance's status, and the peers that members see.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{api::apps::v1::ControllerRevision, jiff::Timestamp};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::{
    deliver::{self, Change, Mirrors},
    history::{self, Record, Snapshot},
    reconcile::Run,
    status::{self, Finished, Outcome},
    summary::Rows,
};
use crate::{
    api::{
        InstanceDeployment, InstanceDeploymentSpec, InstanceDeploymentStatus, InstanceMirrorSpec, InstanceSummary,
        InstanceSummaryStatus, Phase, labels,
    },
    runtime::{
        conditions, events,
        failure::{Failure, found},
        path::Path,
        rest::Write,
        store::Key,
        stored::{Instance, Meta, new_meta},
    },
};

/// The least time between two writes, unless the instance's phase changes.
const INTERVAL: Duration = Duration::from_secs(1);
/// Members tend to report together, so the first report waits this long for the others.
const SETTLE: Duration = Duration::from_millis(250);
/// After this many changes of phase with no edit and no [`CALM`] between them, the next ones keep the interval too.
const MAX_FLAPS: u8 = 5;
const CALM: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Pacing {
    status: Timer,
    peers: Timer,
    flaps: u8,
}

#[derive(Default)]
struct Timer {
    written: Option<Instant>,
    stale: Option<Instant>,
}

impl Timer {
    /// How much longer a change must wait.
    fn left(&mut self) -> Duration {
        let settled = SETTLE.saturating_sub(self.stale.get_or_insert_with(Instant::now).elapsed());
        settled.max(self.written.map(|at| INTERVAL.saturating_sub(at.elapsed())).unwrap_or_default())
    }

    fn reset(&mut self) {
        *self = Self { written: Some(Instant::now()), stale: None };
    }
}

/// How soon a changed status is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Urgency {
    /// At once: what is shown claims too much, or a rollback starts from it.
    Alarm,
    /// The instance's status at once, since people wait for it, and the summary when deliveries allow.
    Relief,
    /// When deliveries allow. A status of an earlier generation claims nothing, and one that is too modest harms nobody.
    Routine,
    /// As that, and at most once a second.
    Detail,
}

/// `shown` is the phase in the summary.
fn urgency(before: &InstanceDeploymentStatus, now: &InstanceDeploymentStatus, shown: Option<Phase>) -> Urgency {
    let is_unobserved = now.observed_generation != before.observed_generation;
    match now.phase {
        _ if now.rolled_back_revision.is_some() && before.rolled_back_revision.is_none() => Urgency::Alarm,
        Some(Phase::Progressing | Phase::Terminating) if is_unobserved => Urgency::Routine,
        Some(Phase::Available) if is_unobserved || before.phase != now.phase => Urgency::Relief,
        Some(Phase::Available) if shown != now.phase => Urgency::Routine,
        phase if is_unobserved || before.phase != phase || shown.is_some_and(|shown| Some(shown) != phase) => {
            Urgency::Alarm
        }
        _ => Urgency::Detail,
    }
}

/// A revision that has been delivered, and waits to be recorded.
pub struct Unrecorded {
    pub instance: Arc<Instance>,
    pub plan: history::Plan,
}

impl Run<'_> {
    pub(super) async fn publish(&mut self, instance: &Instance, outcome: &Outcome, rows: Rows) {
        let (meta, before) = (&instance.meta, instance.status.clone().unwrap_or_default());
        let observed = status::Observed {
            meta,
            spec: instance.spec.as_ref().ok(),
            before: &before,
            outcome,
            now: Timestamp::now(),
        };
        let Finished { status, summary, note } = status::finish(&observed, rows);
        let stored = self.caches.summaries.get(self.key);
        let is_ours = stored
            .as_ref()
            .is_some_and(|stored| stored.meta.owner_references.iter().any(|owner| owner.uid == meta.uid));
        let summary_is_stale = match &stored {
            Some(stored) => stored.status.as_ref() != Some(&summary) || !is_ours,
            // Nothing is created for an instance that is on its way out.
            None => !meta.is_deleting(),
        };
        if !summary_is_stale && status == before {
            return self.notes.pacing.status.stale = None;
        }
        let shown = stored.as_ref().and_then(|stored| stored.status.as_ref()).map(|shown| shown.phase);
        let urgency = urgency(&before, &status, shown);
        let pacing = &mut self.notes.pacing;
        let is_edited = status.observed_generation != before.observed_generation;
        if is_edited || pacing.status.written.is_some_and(|at| at.elapsed() > CALM) {
            pacing.flaps = 0;
        }
        let is_flap = status.phase != before.phase;
        let must_settle = pacing.flaps >= MAX_FLAPS
            || urgency == Urgency::Detail
            || (urgency == Urgency::Routine && meta.is_deleting());
        let left = if must_settle { self.notes.pacing.status.left() } else { Duration::ZERO };
        if !left.is_zero() {
            return self.next.again_in(left);
        }
        // Pools and claims wait for the summary, which names the pod.
        let is_awaited = urgency == Urgency::Relief && meta.labels.get(labels::POOL).is_some();
        let is_late = urgency != Urgency::Alarm && !is_awaited && self.gives_way();
        if is_late && urgency != Urgency::Relief {
            return;
        }
        if urgency == Urgency::Relief {
            self.caches.queue.hurry();
        }
        self.record_history().await;
        if status != before {
            let path = Path::within::<InstanceDeployment>(&meta.namespace).join(&meta.name).join("status");
            let patch = meta.set("/status", &status);
            let write = self.caches.instances.write(&self.caches.rest, Write::JsonPatch, &path, &patch);
            match (found(self.caches.status_echoes.expect(meta, &status, write).await), note) {
                (Ok(Some(_)), Some(note)) => events::record::<InstanceDeployment>(&self.caches.rest, meta, &note).await,
                (Ok(_), _) => {}
                (Err(failure), _) => self.failed("the status", &failure),
            }
        }
        if summary_is_stale
            && !is_late
            && let Err(failure) = self.write_summary(meta, stored.as_ref().map(|s| &s.meta), is_ours, summary).await
        {
            self.failed("the summary", &failure);
        }
        self.notes.pacing.flaps = self.notes.pacing.flaps.saturating_add(is_flap.into());
        self.notes.pacing.status.reset();
    }

    fn gives_way(&mut self) -> bool {
        self.caches.queue.gives_way(self.turn, &mut self.next)
    }

    async fn write_summary(
        &self,
        instance: &Meta,
        stored: Option<&Meta>,
        is_ours: bool,
        status: InstanceSummaryStatus,
    ) -> Result<(), Failure> {
        let (store, rest) = (&self.caches.summaries, &self.caches.rest);
        let summaries = Path::within::<InstanceSummary>(&instance.namespace);
        let path = summaries.join(&instance.name);
        let written = match stored.filter(|_| is_ours) {
            Some(stored) => {
                let patch = stored.set("/status", &status);
                self.caches
                    .summary_echoes
                    .expect(stored, &status, store.write(rest, Write::JsonPatch, &path, &patch))
                    .await
            }
            None => {
                let mut metadata = new_meta(&instance.name, &[(labels::MANAGED_BY, labels::MANAGER)]);
                metadata.owner_references = Some(vec![history::owner(instance)]);
                metadata.resource_version = stored.map(|stored| stored.resource_version.clone());
                let summary = InstanceSummary { metadata, status: Some(status), ..InstanceSummary::default() };
                let (how, path) = if stored.is_some() { (Write::Replace, &path) } else { (Write::Create, &summaries) };
                store.write(rest, how, path, &summary).await
            }
        };
        if written.is_err() {
            let _ = store.refresh(rest, self.key, &path).await;
        }
        written.map(drop)
    }

    /// Tells every member how the parties are doing. Peers are outside the digest, so this starts no rollout.
    pub(super) async fn share(&mut self, rows: &Rows, mirrors: &Mirrors) {
        let peers = rows.peers();
        let open = mirrors.iter().filter(|(cluster, _)| self.fleet.admit(cluster, &self.key.namespace).is_ok());
        let changes = open.filter_map(|(cluster, mirror)| {
            let spec = deliver::running(mirror).filter(|spec| spec.peers != peers)?;
            Some((cluster.clone(), Change::Put(Box::new(InstanceMirrorSpec { peers: peers.clone(), ..spec.clone() }))))
        });
        let changes: Vec<_> = changes.collect();
        if changes.is_empty() {
            return self.notes.pacing.peers.stale = None;
        }
        match self.notes.pacing.peers.left() {
            Duration::ZERO => {
                self.carry_out(&changes, mirrors, &BTreeMap::new()).await;
                self.notes.pacing.peers.reset();
            }
            left => self.next.again_in(left),
        }
    }

    /// Records the spec's revision when deliveries allow, and in any case before the next revision or status.
    pub(super) async fn note_history(&mut self, plan: history::Plan) {
        let instance = self.instance.clone().filter(|_| plan.write.is_some() || !plan.expired.is_empty());
        self.notes.unrecorded = instance.map(|instance| Box::new(Unrecorded { instance, plan }));
        if self.notes.unrecorded.is_some() && !self.gives_way() {
            self.record_history().await;
        }
    }

    pub(super) async fn record_history(&mut self) {
        let Some(Unrecorded { instance, plan }) = self.notes.unrecorded.take().map(|unrecorded| *unrecorded) else {
            return;
        };
        if let Ok(spec) = &instance.spec
            && let Err(failure) = self.write_history(&instance.meta, spec, &plan).await
        {
            self.failed("the history", &failure);
        }
    }

    async fn write_history(
        &self,
        meta: &Meta,
        spec: &InstanceDeploymentSpec,
        plan: &history::Plan,
    ) -> Result<(), Failure> {
        let (store, rest) = (&self.caches.revisions, &self.caches.rest);
        let revisions = Path::within::<ControllerRevision>(&meta.namespace);
        let stored = self.caches.revisions_of(meta);
        match plan.write {
            Some(Record::Create) => drop(
                store
                    .write(rest, Write::Create, &revisions, &Snapshot::of(spec).to_revision(meta, plan.number, &stored))
                    .await?,
            ),
            Some(Record::Renumber) => {
                let cause = history::cause(meta, &stored);
                let under = |key| cause.filter(|(chosen, _)| *chosen == key).map(|(_, cause)| cause);
                let annotations = json!({
                    labels::CHANGE_CAUSE: under(labels::CHANGE_CAUSE),
                    labels::EARLIER_CAUSE: under(labels::EARLIER_CAUSE),
                    labels::RESTORED_AT: conditions::time(Timestamp::now()),
                });
                let patch = json!({"metadata": {"annotations": annotations}, "revision": plan.number});
                store.write(rest, Write::Merge, &revisions.join(&Snapshot::of(spec).name(meta)), &patch).await?;
            }
            None => {}
        }
        for name in &plan.expired {
            store.delete(rest, &Key::new(&meta.namespace, name), &revisions.join(name), Default::default()).await?;
        }
        Ok(())
    }

    pub(super) async fn read_revision(&self, name: &str) -> Result<Option<Snapshot>, Failure> {
        #[derive(Deserialize)]
        struct Stored {
            data: Snapshot,
        }
        let path = Path::within::<ControllerRevision>(&self.key.namespace).join(name);
        Ok(self.caches.rest.get::<Stored>(&path).await?.map(|stored| stored.data))
    }
}

#[cfg(test)]
mod tests {
    use super::{Phase::*, *};

    #[test]
    fn only_what_claims_too_little_may_wait() {
        let status = |generation, phase| InstanceDeploymentStatus {
            observed_generation: Some(generation),
            phase: Some(phase),
            ..Default::default()
        };
        let cases = [
            (Available, 1, Unavailable, Available, Urgency::Alarm),
            (Available, 1, Progressing, Available, Urgency::Alarm),
            (Available, 2, Failed, Available, Urgency::Alarm),
            (Unknown, 1, Unknown, Available, Urgency::Alarm),
            (Progressing, 1, Available, Progressing, Urgency::Relief),
            (Available, 1, Available, Progressing, Urgency::Routine),
            (Available, 2, Progressing, Available, Urgency::Routine),
            (Failed, 1, Failed, Failed, Urgency::Detail),
        ];
        for (before, generation, now, shown, expected) in cases {
            assert_eq!(
                urgency(&status(1, before), &status(generation, now), Some(shown)),
                expected,
                "{before} to {now}"
            );
        }
    }
}
