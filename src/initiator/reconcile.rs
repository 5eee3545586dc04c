//! One run for one instance: the mirrors first, then the bookkeeping.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;

use super::{
    bookkeeping::{Pacing, Unrecorded},
    caches::Caches,
    charts::{Needed, Tasks},
    deliver::{self, Change, Mirrors, Plan},
    finalizer,
    fleet::Fleet,
    history::{self, Snapshot},
    status::Outcome,
    summary::{self, Rows},
    wanted::{Inputs, Matches},
};
use crate::{
    api::{InstanceDeploymentSpec, Reason, Source, names},
    runtime::{
        failure::Failure,
        problem::Problem,
        queue::{Next, Turn},
        store::Key,
        stored::{Instance, Meta},
    },
};

/// What is kept in memory about an instance between runs.
#[derive(Default)]
pub struct Notes {
    matches: Matches,
    pub renders: Tasks,
    /// The instance's UID and generation, and the name of that spec's revision.
    revision_name: Option<(String, i64, String)>,
    /// Members whose mirror a failed write may have changed all the same.
    pub doubts: BTreeSet<String>,
    pub pacing: Pacing,
    pub unrecorded: Option<Box<Unrecorded>>,
}

pub struct Run<'a> {
    pub caches: &'a Caches,
    pub key: &'a Key,
    pub source: Source,
    /// The name of the instance's mirrors.
    pub mirror: String,
    pub fleet: Arc<Fleet>,
    /// The instance that this run decides by.
    pub instance: Option<Arc<Instance>>,
    pub turn: Turn,
    pub notes: Notes,
    pub next: Next,
}

pub async fn run(caches: Arc<Caches>, key: Key, turn: Turn) -> Next {
    caches.current().await;
    let notes = caches.notes.lock().remove(&key).unwrap_or_default();
    let mut run = Run {
        caches: &caches,
        key: &key,
        source: Source { initiator: caches.name.clone(), namespace: key.namespace.clone(), name: key.name.clone() },
        mirror: names::mirror(&key.namespace, &key.name),
        fleet: caches.fleet(),
        instance: None,
        turn,
        notes,
        next: Next::default(),
    };
    if let Err(failure) = run.steps().await {
        run.failed("the instance", &failure);
    }
    let Run { notes, next, .. } = run;
    if caches.instances.get(&key).is_some() || !notes.doubts.is_empty() {
        caches.notes.lock().insert(key, notes);
    }
    next
}

impl Run<'_> {
    pub fn failed(&mut self, what: &str, failure: &Failure) {
        tracing::info!(namespace = self.key.namespace, instance = self.key.name, what, %failure, "a write failed");
        self.next.fail(failure.retry_after());
    }

    pub fn mirrors(&self) -> Mirrors {
        self.caches.mirrors_named(&self.mirror)
    }

    async fn steps(&mut self) -> Result<(), Failure> {
        self.settle_doubts().await?;
        let Some(mut instance) = self.caches.instances.get(self.key) else {
            self.notes.renders = Tasks::default();
            let mirrors = self.mirrors();
            self.carry_out(&deliver::missing(&mirrors, &self.fleet).changes, &mirrors, &BTreeMap::new()).await;
            return self.prune_companions().await;
        };
        if finalizer::is_due(&instance) {
            let Some(held) = self.set_finalizer(&instance.meta, true).await? else { return Ok(()) };
            instance = held;
        }
        self.notes
            .unrecorded
            .take_if(|earlier| earlier.instance.meta.uid != instance.meta.uid || instance.meta.is_deleting());
        self.instance = Some(instance.clone());
        match &instance.spec {
            _ if instance.meta.is_deleting() => self.remove(&instance).await?,
            Ok(spec) => self.deliver(&instance, spec).await?,
            Err(unreadable) => {
                let problem =
                    Problem::failed(Reason::Invalid, format!("the spec cannot be read: {}", unreadable.error));
                self.keep(&instance, Outcome { problem: Some(problem), ..Outcome::default() }).await;
            }
        }
        self.prune_companions().await
    }

    async fn deliver(&mut self, instance: &Instance, written: &InstanceDeploymentSpec) -> Result<(), Failure> {
        let (meta, status) = (&instance.meta, instance.status.clone().unwrap_or_default());
        if self.notes.unrecorded.as_ref().is_some_and(|earlier| earlier.instance.meta.generation != meta.generation) {
            self.record_history().await;
        }
        let revisions = self.caches.revisions_of(meta);
        let history = history::plan(meta, written, &status, &self.revision_name(meta, written), &revisions);
        let rolls_back = written.rollout.as_ref().is_some_and(|rollout| rollout.auto_rollback);
        let proven = revisions.iter().find(|revision| Some(revision.number) == status.last_available_revision);
        let proven = proven.filter(|proven| rolls_back && proven.number != history.number);
        let fallback = match proven.filter(|_| status.rolled_back_revision == Some(history.number)) {
            Some(proven) => self.read_revision(&proven.name).await?.map(|then| (proven.number, then.restore(written))),
            None => None,
        };
        let (revision, spec) = fallback.as_ref().map_or((history.number, written), |(number, spec)| (*number, spec));
        let mut outcome = Outcome {
            revision: Some(history.number),
            fallback: fallback.as_ref().map(|_| revision),
            ..Outcome::default()
        };

        let (mirrors, fleet) = (self.mirrors(), self.fleet.clone());
        let runs_on = |cluster: &str| mirrors.get(cluster).is_some_and(|mirror| !deliver::is_tombstone(mirror));
        let placed = match fleet.place(spec, &meta.namespace, runs_on) {
            Ok(placed) => placed,
            Err(refusal) => {
                outcome.problem = Some(Problem::failed(refusal.reason, refusal.message));
                self.note_history(history).await;
                self.keep(instance, outcome).await;
                return Ok(());
            }
        };
        let inputs = Inputs {
            caches: self.caches,
            source: &self.source,
            spec,
            instance: meta,
            revision,
            fleet: &fleet,
            mirrors: &mirrors,
        };
        let wanted = inputs.wanted(&placed, &mut self.notes.matches, &mut self.notes.renders).await;
        wanted.failure.iter().for_each(|failure| self.next.fail(failure.retry_after()));
        let mut plan = deliver::live(&deliver::Live {
            source: &self.source,
            spec,
            revision,
            proven: status.last_available_revision == Some(revision),
            is_fallback: fallback.is_some(),
            wants: &wanted.wants,
            mirrors: &mirrors,
            fleet: &fleet,
            now: Timestamp::now(),
        });
        plan.again_in.into_iter().for_each(|delay| self.next.again_in(delay));
        plan.held.extend(self.carry_out(&plan.changes, &mirrors, &wanted.companions).await);
        self.note_history(history).await;
        self.keep_renderings(meta, &Needed { revision, names: wanted.renderings }).await;

        // The rollback starts from the status that says so, which makes it survive a restart.
        let starts_rollback = proven.filter(|_| plan.failed_on_member && !written.suspend);
        outcome.fallback = outcome.fallback.or(starts_rollback.map(|proven| proven.number));
        let Plan { held, halted, rolling, .. } = plan;
        let outcome = Outcome { halted, rolling, skipped_hooks: wanted.skipped_hooks, ..outcome };
        let parties: Vec<_> =
            placed.iter().map(|p| (p.cluster.as_str(), p.parties.iter().map(|a| a.entry.role()).collect())).collect();
        // The reports are those that the plan saw, and the specs those that it wrote.
        let mirrors = if plan.changes.is_empty() { mirrors } else { self.mirrors() };
        let rows = self.rows(&parties, &held, Some(revision), &mirrors);
        if spec.share_status {
            self.share(&rows, &mirrors).await;
        }
        self.publish(instance, &outcome, rows).await;
        Ok(())
    }

    /// Changes no mirror, and shows the outcome's problem on the parties that have one.
    async fn keep(&mut self, instance: &Instance, outcome: Outcome) {
        self.notes.renders = Tasks::default();
        let mirrors = self.mirrors();
        let live = mirrors.iter().filter(|(_, mirror)| !deliver::is_tombstone(mirror));
        let parties: Vec<_> = live.map(|(cluster, mirror)| (cluster.as_str(), summary::roles(mirror))).collect();
        let held =
            parties.iter().filter_map(|(cluster, _)| Some(((*cluster).to_owned(), outcome.problem.clone()?))).collect();
        let rows = self.rows(&parties, &held, None, &mirrors);
        self.publish(instance, &outcome, rows).await;
    }

    async fn remove(&mut self, instance: &Instance) -> Result<(), Failure> {
        self.notes.renders = Tasks::default();
        let (meta, mirrors) = (&instance.meta, self.mirrors());
        let (removal, claims) = finalizer::policies(instance);
        let since = meta.deletion_timestamp.as_ref().map(|time| Timestamp::now().duration_since(time.0));
        let waited = since.and_then(|since| since.try_into().ok()).unwrap_or_default();
        let mut plan = deliver::deleted(&deliver::Deleted {
            source: &self.source,
            removal,
            claims,
            waited,
            mirrors: &mirrors,
            fleet: &self.fleet,
        });
        let buries = plan.changes.iter().any(|(_, change)| matches!(change, Change::Put(_)));
        if buries && self.caches.crd.took(&self.caches.rest, &self.caches.instances, meta).await? {
            plan = deliver::missing(&mirrors, &self.fleet);
        }
        self.carry_out(&plan.changes, &mirrors, &BTreeMap::new()).await;
        if finalizer::may_go(&plan, &self.notes.doubts) {
            return self.release(meta).await;
        }
        plan.again_in.into_iter().for_each(|delay| self.next.again_in(delay));
        let rows = self.rows(&[], &BTreeMap::new(), None, &self.mirrors());
        self.publish(instance, &Outcome::default(), rows).await;
        Ok(())
    }

    fn rows(
        &self,
        parties: &[(&str, Vec<&str>)],
        held: &BTreeMap<String, Problem>,
        revision: Option<i64>,
        mirrors: &Mirrors,
    ) -> Rows {
        summary::rows(&summary::Observed { parties, held, revision, mirrors, fleet: &self.fleet })
    }

    fn revision_name(&mut self, meta: &Meta, spec: &InstanceDeploymentSpec) -> String {
        self.notes.revision_name.take_if(|(uid, generation, _)| (&*uid, *generation) != (&meta.uid, meta.generation));
        let named = || (meta.uid.clone(), meta.generation, Snapshot::of(spec).name(meta));
        self.notes.revision_name.get_or_insert_with(named).2.clone()
    }
}
