//! The first half of a run: observes, has the scheduler decide, and writes the mirrors.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    dependencies::Relations,
    history::TargetRevision,
    mirrors::{self, Batch, Outboxes},
    packed,
    shares::{ShareRenderer, ShareRequest},
    state::ReconcileState,
    status::{self, Rows},
    versions::{Catalogue, Sources},
};
use crate::{
    api::{DeletionPolicy, Schedule, Source, names},
    initiator::members::Heartbeats,
    model::{Instance, Promotions},
    problem::Problem,
    runtime::{
        clock,
        queue::Requeuer,
        store::{Key, Store},
        timing::Timing,
    },
    schedule::{self, Decision, Dependencies, Fleet, Hearing, Renderable, Revision, RevisionState},
};

/// What the scheduler is told besides the instance, its mirrors and the fleet.
pub struct Surroundings {
    pub instances: Arc<Store<Instance>>,
    pub promotions: Arc<Store<Promotions>>,
    pub heartbeats: Arc<Heartbeats>,
    pub relations: Arc<Relations>,
    pub timing: Timing,
}

pub struct Deliverer<'a> {
    pub source: &'a Source,
    pub fleet: &'a Fleet,
    pub surroundings: &'a Surroundings,
    pub shares: &'a ShareRenderer,
    pub outboxes: &'a Outboxes,
}

/// What a run has decided and written, for the bookkeeping that follows.
pub struct Delivery {
    pub decision: Decision,
    /// The decision's record, as it is stored.
    pub schedule: Schedule,
    pub rows: Rows,
    /// The names of the chart's renderings that the clusters need.
    pub renderings: BTreeSet<String>,
    pub skipped_hooks: Vec<String>,
}

impl Deliverer<'_> {
    /// It fails, with nothing written, if the spec cannot be placed.
    pub async fn deliver(
        &self,
        instance: &Instance,
        target: &TargetRevision<'_>,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) -> Result<Delivery, Problem> {
        let Self { source, fleet, surroundings, outboxes, .. } = *self;
        let key = instance.meta.key();
        let dependencies = self.dependencies(instance, target, state, requeuer)?;
        let mirrors = outboxes.mirrors_of(&key);
        let promotions = surroundings.promotions.get(&key);
        let promotions = promotions.as_ref().and_then(|stored| stored.spec.as_ref().ok());
        let previous = state.unstored.previous(instance, &mirrors);
        let own_spec = instance.spec.as_ref().unwrap_or(&target.spec);
        let sources = Sources { namespace: &key.namespace, fleet, propagated: &self.shares.propagated };
        let catalogue = Catalogue::new(target, own_spec, &sources);
        let inputs = schedule::Inputs {
            spec: &target.spec,
            namespace: &key.namespace,
            name: &key.name,
            uid: &instance.meta.uid,
            generation: instance.meta.generation,
            revision: target.revision,
            versions: catalogue.versions(),
            fleet,
            previous: &previous,
            promotions: promotions.map_or(&[], |spec| &spec.promotions),
            deselected_from: &|cluster| self.deselected_from(cluster),
            dependencies: &dependencies,
            hearing: surroundings.hearing(),
            now: clock::now(),
        };
        let mut placement = inputs.place()?;
        if target.spec.deletion_policy == DeletionPolicy::Delete {
            placement.wait_for_dependents(|| surroundings.relations.dependents(&key, &mirrors));
        }

        let volume_claim_policy = own_spec.volume_claim_policy;
        let request = ShareRequest { source, instance: &instance.meta, inputs, mirrors: &mirrors, volume_claim_policy };
        let clusters = placement.on_this_revision();
        let on_earlier =
            inputs.versions.revisions.iter().map(|earlier| (earlier, placement.on_earlier_revision(earlier)));
        let on_earlier: Vec<_> = on_earlier.filter(|(_, clusters)| !clusters.is_empty()).collect();
        let mut rendered = self.shares.render(&request, &clusters, outboxes, &mut state.shares).await;
        state.earlier_shares.retain(|number, _| on_earlier.iter().any(|(earlier, _)| earlier.number == *number));
        for (Renderable { number, spec, .. }, clusters) in &on_earlier {
            let revision = Revision { number: *number, state: RevisionState::Proven, ..inputs.revision };
            let request = ShareRequest { inputs: schedule::Inputs { spec, revision, ..inputs }, ..request };
            let shares = state.earlier_shares.entry(*number).or_default();
            rendered.add(self.shares.render(&request, clusters, outboxes, shares).await);
        }
        requeuer.retry_if_failed("a rendered chart", rendered.renderings.failure.take().map_or(Ok(()), Err));
        requeuer.retry_if_failed("a piece", rendered.piece_failure.take().map_or(Ok(()), Err));

        let decision = schedule::schedule(&inputs, placement, &mirrors::states(&rendered.shares));
        let mut writes = mirrors::plan_delivery(source, &inputs, &decision, &rendered.shares, &mirrors);
        state.shares.keep_waiting(&rendered.shares, &decision.record, &mirrors, &writes);
        let named = packed::name_in_tombstones(&self.shares.pieces.of(&instance.meta), &mirrors, &mut writes).await;
        if let Err(failure) = named {
            writes.retain(|_, write| write.spec().is_none_or(|spec| spec.removal.is_none()));
            requeuer.retry_if_failed("a piece", Err(failure));
        }
        let batch = Batch::new(&key, fleet, &mirrors, &writes).for_instance(instance).with_secrets(&rendered.secrets);
        let failed_writes = outboxes.write(&batch, &mut state.uncertain_writes, requeuer).await;
        if let Some(delay) = decision.look_again {
            requeuer.again_in(delay);
        }

        // A report counts only for the spec beside it, so the mirrors are read again if that was just written.
        let rewritten = (!writes.is_empty()).then(|| outboxes.mirrors_of(&key));
        let mut rows = status::rows(&decision.record, &failed_writes, rewritten.as_ref().unwrap_or(&mirrors), fleet);
        rows.add_notes(&rendered.notes);
        let schedule = decision.record.to_stored();
        let (renderings, skipped_hooks) = (rendered.renderings.names, rendered.skipped_hooks);
        Ok(Delivery { decision, schedule, rows, renderings, skipped_hooks })
    }

    /// It fails if they make a cycle.
    fn dependencies(
        &self,
        instance: &Instance,
        target: &TargetRevision,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) -> Result<Dependencies<'_>, Problem> {
        let instances = self.surroundings.relations.dependencies(&instance.meta.key(), &target.spec.depends_on)?;
        let settles_in = state.settling.time_left(instance, Instant::now());
        if let Some(delay) = settles_in {
            requeuer.again_in(delay);
        }
        let present_numbers = target.present_numbers.clone();
        Ok(Dependencies { instances, is_just_edited: settles_in.is_some(), present_numbers })
    }

    /// Tombstones count too, since those of instances with no delay may have been written a moment ago.
    fn deselected_from(&self, cluster: &str) -> usize {
        let Some(member) = self.fleet.get(cluster) else { return 0 };
        let mirrors = self.outboxes.mirrors.in_namespace(&names::outbox(cluster));
        let sources = mirrors.iter().filter_map(|(_, mirror)| Some(&mirror.spec.as_ref().ok()?.source));
        let instances =
            sources.filter_map(|source| self.surroundings.instances.get(&Key::new(&source.namespace, &source.name)));
        let deselected = instances
            .filter(|instance| instance.spec.as_ref().is_ok_and(|spec| schedule::is_deselected(spec, cluster, member)));
        deselected.take(schedule::MOST_DESELECTED + 1).count()
    }
}

impl Surroundings {
    fn hearing(&self) -> Hearing {
        // A member's last contact is stored in whole seconds, and its MemberCluster takes a moment to be written.
        const MARGIN: Duration = Duration::from_secs(2);
        let now = clock::now();
        Hearing {
            since: now.checked_sub(self.heartbeats.listening_for()).unwrap_or(now),
            notices_within: self.heartbeats.notices_within(self.timing) + MARGIN,
        }
    }
}
