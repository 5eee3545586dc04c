//! A run for an instance that is deleted or missing.

use std::collections::{BTreeMap, BTreeSet};

use super::InstanceLoop;
use crate::{
    initiator::instances::{
        mirrors::{self, Batch, Deletion, Mirrors},
        packed,
        restored::Owner,
        shares::ShareState,
        state::ReconcileState,
        status::{self, Outcome},
    },
    model::Instance,
    runtime::{clock, failure::Failure, queue::Requeuer, store::Key},
    schedule::{Dependents, Fleet},
};

impl InstanceLoop {
    /// For an instance that someone has deleted: its mirrors become tombstones, and then it may go.
    pub(super) async fn remove(
        &self,
        instance: &Instance,
        state: &mut ReconcileState,
        requeuer: &mut Requeuer<'_, Key>,
    ) -> Result<(), Failure> {
        state.shares = ShareState::default();
        let key = instance.meta.key();
        let fleet = self.fleet.snapshot_for(&key);
        let mirrors = self.outboxes.mirrors_of(&key);

        if !mirrors.values().any(|mirror| mirror.is_tombstone()) {
            match self.finalizers.owner_of(&instance.meta).await? {
                Owner::Unchanged => {}
                Owner::Awaited => {
                    requeuer.retry();
                    return Ok(());
                }
                Owner::Restored => return self.finalizers.release_for_a_moment(instance).await,
            }
        }
        let mut deletion = self.plan_deletion(instance, &mirrors, &fleet).await?;

        let pieces = self.shares.pieces.of(&instance.meta);
        packed::name_in_tombstones(&pieces, &mirrors, &mut deletion.writes).await?;
        let batch = Batch::new(&key, &fleet, &mirrors, &deletion.writes);
        self.outboxes.write(&batch, &mut state.uncertain_writes, requeuer).await;
        // A write whose answer was lost may have left a mirror that is no tombstone, and nothing would remove it later.
        if deletion.is_finished && state.uncertain_writes.is_empty() {
            // The garbage collector would miss those that a restore has left with no owner.
            pieces.keep_only(&BTreeSet::new()).await?;
            self.statuses.delete_summary(&key).await?;
            return self.finalizers.release(&instance.meta).await;
        }
        if let Some(delay) = deletion.look_again {
            requeuer.again_in(delay);
        }
        let rows = status::rows(&deletion.record(), &BTreeMap::new(), &self.outboxes.mirrors_of(&key), &fleet);
        self.publish(instance, &Outcome::default(), rows, state, requeuer).await;
        Ok(())
    }

    async fn plan_deletion(&self, instance: &Instance, mirrors: &Mirrors, fleet: &Fleet) -> Result<Deletion, Failure> {
        let key = instance.meta.key();
        let plan = |dependents| {
            mirrors::plan_deletion(&self.source(&key), instance, mirrors, fleet, &dependents, clock::now())
        };
        let mut deletion = plan(self.surroundings.relations.dependents(&key, mirrors));
        if deletion.removes_anything() {
            if self.finalizers.goes_with_its_crd(&instance.meta).await? {
                deletion = Deletion::finished(mirrors::plan_stranding(mirrors, fleet));
            } else if self.finalizers.is_orphaned(&instance.meta).await? {
                // Its objects stay, so no dependent has to go first.
                deletion = plan(Dependents::default());
                deletion.orphan();
            }
        }
        Ok(deletion)
    }

    /// For mirrors whose instance is missing. They are stranded, unless its deletion was seen and had to be deferred.
    pub(super) async fn tend_leftovers(&self, key: &Key, state: &mut ReconcileState, requeuer: &mut Requeuer<'_, Key>) {
        state.shares = ShareState::default();
        let fleet = self.fleet.snapshot();
        let mirrors = self.outboxes.mirrors_of(key);
        let mut writes = mirrors::plan_stranding(&mirrors, &fleet);
        let dependents = self.surroundings.relations.dependents(key, &mirrors);
        writes.extend(mirrors::plan_deferred(&self.source(key), &mirrors, &dependents));
        self.outboxes.write(&Batch::new(key, &fleet, &mirrors, &writes), &mut state.uncertain_writes, requeuer).await;
    }
}
