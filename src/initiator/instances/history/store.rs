//! Reads and writes an instance's revisions.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::apis::meta::v1::Preconditions};
use serde::{Deserialize, Serialize};

use super::{
    numbering::{self, Given, Plan, RevisionWrite},
    revision::{self, Revision},
    snapshot::Snapshot,
    stored::StoredSnapshot,
    target::{EarlierRevision, TargetRevision},
};
use crate::{
    api::{InstanceDeploymentSpec, InstanceDeploymentStatus, StageRecord, VolumeClaimPolicy, labels},
    initiator::content::Pieces,
    model::{Instance, pieces::PieceError},
    runtime::{
        clock, conditions,
        failure::Failure,
        path::Path,
        queue::Requeuer,
        rest::{Rest, Write},
        store::{Index, Key, Store},
        stored::Meta,
        writer::MetadataPatch,
    },
    schedule::{self, RevisionState},
};

pub struct History {
    rest: Rest,
    pub revisions: Arc<Store<Revision>>,
    by_instance_uid: Index<String, Revision>,
    pieces: Pieces,
}

/// What is kept about an instance's history between runs.
#[derive(Default)]
pub struct HistoryState {
    /// Naming a revision hashes the whole spec, so it is done once for each generation.
    named: Option<RevisionName>,
    /// A revision is delivered first and recorded later, so that members do not wait for the write. It stays here if that
    /// write fails.
    unrecorded: Option<Box<Unrecorded>>,
    /// The earlier revisions that each run needs, by their names.
    earlier: BTreeMap<String, Snapshot>,
}

struct RevisionName {
    uid: String,
    generation: i64,
    name: String,
}

struct Unrecorded {
    instance: Arc<Instance>,
    plan: Plan,
}

impl HistoryState {
    /// Nothing is recorded for an instance that is deleted, or that another of its name has replaced.
    pub fn forget_unless_for(&mut self, instance: &Meta) {
        self.unrecorded.take_if(|earlier| earlier.instance.meta.uid != instance.uid || instance.is_deleting());
    }

    fn last_given(&self, status: &InstanceDeploymentStatus) -> Given {
        let shown = Given::shown_in(status);
        let Some(unrecorded) = &self.unrecorded else { return shown };
        shown.max(Given { number: unrecorded.plan.number, generation: Some(unrecorded.instance.meta.generation) })
    }

    fn revision_name(&mut self, instance: &Meta, spec: &InstanceDeploymentSpec) -> &str {
        self.named.take_if(|named| named.uid != instance.uid || named.generation != instance.generation);
        let named = self.named.get_or_insert_with(|| RevisionName {
            uid: instance.uid.clone(),
            generation: instance.generation,
            name: Snapshot::of(spec).name(instance),
        });
        &named.name
    }
}

impl History {
    pub fn new(rest: Rest, revisions: Arc<Store<Revision>>, pieces: Pieces) -> Self {
        let by_instance_uid = revisions.index(|_, revision| vec![revision.instance_uid.clone()]);
        Self { rest, revisions, by_instance_uid, pieces }
    }

    /// Numbers the spec's revision, and says which revision to deliver. What has to be written for that waits in
    /// `state` for [`Self::record`].
    pub async fn target<'a>(
        &self,
        instance: &Arc<Instance>,
        spec: &'a InstanceDeploymentSpec,
        stages: &[StageRecord],
        state: &mut HistoryState,
        requeuer: &mut Requeuer<'_, Key>,
    ) -> Result<TargetRevision<'a>, Failure> {
        let meta = &instance.meta;
        // An earlier spec that was delivered keeps its number only if it is recorded before this one is numbered.
        if state.unrecorded.as_ref().is_some_and(|earlier| earlier.instance.meta.generation != meta.generation) {
            self.record(state, requeuer).await;
        }
        let no_status = InstanceDeploymentStatus::default();
        let status = instance.status.as_ref().unwrap_or(&no_status);
        let stored = self.stored_for(meta);
        let name = state.revision_name(meta, spec).to_owned();
        let mut deliverable = numbering::deliverable(spec, status.last_available_revision, stages);
        let fallback = if numbering::rolls_back(spec) { status.last_available_revision } else { None };
        let needed = deliverable.iter().copied().chain(fallback).collect();
        let plan = numbering::plan(spec, meta.generation, state.last_given(status), &name, &stored, &needed);
        let number = plan.number;
        let present_numbers = numbering::present_numbers(&name, number, &stored);
        let has_writes = plan.write.is_some() || !plan.expired.is_empty();
        state.unrecorded = has_writes.then(|| Box::new(Unrecorded { instance: instance.clone(), plan }));

        let last_ended = status.last_available_revision.map(|ended| *present_numbers.get(&ended).unwrap_or(&ended));
        let fallback = if fallback.is_some() && last_ended != Some(number) { last_ended } else { None };
        let rollback_to = fallback.filter(|fallback| stored.iter().any(|revision| revision.number == *fallback));
        let rolled_back_to = if status.rolled_back_revision == Some(number) { rollback_to } else { None };
        deliverable.extend(rolled_back_to);
        // After a rollback the spec's own revision is one of the others: stages that were passed it still name it.
        let is_other = |revision: &&Revision| rolled_back_to.is_some() || revision.name != name;
        let others: Vec<_> =
            stored.iter().filter(|revision| revision.is_among(&deliverable)).filter(is_other).collect();

        let progress = if last_ended == Some(number) { RevisionState::Proven } else { RevisionState::New };
        let mut target = TargetRevision {
            spec: Cow::Borrowed(spec),
            revision: schedule::Revision { number, state: progress, last_ended },
            earlier: self.restore(meta, spec, &others, state).await?,
            name,
            spec_revision: number,
            rollback_to,
            present_numbers,
        };
        if let Some(earlier) = rolled_back_to {
            target.fall_back_to(earlier);
        }
        Ok(target)
    }

    /// `spec` as each of `wanted` has it, less those that are missing. `state` keeps their snapshots while they are wanted.
    async fn restore(
        &self,
        instance: &Meta,
        spec: &InstanceDeploymentSpec,
        wanted: &[&Revision],
        state: &mut HistoryState,
    ) -> Result<Vec<EarlierRevision>, Failure> {
        state.earlier.retain(|name, _| wanted.iter().any(|revision| revision.name == *name));
        let mut restored = Vec::new();
        for Revision { name, number, .. } in wanted {
            if !state.earlier.contains_key(name)
                && let Some(snapshot) = self.read_snapshot(instance, name).await?
            {
                state.earlier.insert(name.clone(), snapshot);
            }
            let Some(snapshot) = state.earlier.get(name) else { continue };
            restored.push(EarlierRevision {
                number: *number,
                name: name.clone(),
                // Nobody has decided that a claim which the later revision added should go, with its data.
                spec: InstanceDeploymentSpec {
                    volume_claim_policy: VolumeClaimPolicy::Retain,
                    ..snapshot.restore(spec)
                },
                new_entries: snapshot.new_entries(spec),
            });
        }
        Ok(restored)
    }

    /// The numbers of the instance's stored revisions.
    pub fn numbers(&self, instance: &Meta) -> BTreeSet<i64> {
        self.stored_for(instance).iter().map(|revision| revision.number).collect()
    }

    /// For each of the instance's stored revisions, the hashes of its pieces.
    pub fn pieces_kept(&self, instance: &Meta) -> Vec<String> {
        self.stored_for(instance).into_iter().map(|revision| revision.pieces).collect()
    }

    pub async fn record_when_idle(&self, state: &mut HistoryState, requeuer: &mut Requeuer<'_, Key>) {
        if state.unrecorded.is_some() && !requeuer.should_defer() {
            self.record(state, requeuer).await;
        }
    }

    /// Makes the writes that [`Self::target`] has left.
    pub async fn record(&self, state: &mut HistoryState, requeuer: &mut Requeuer<'_, Key>) {
        let Some(Unrecorded { instance, plan }) = state.unrecorded.as_deref() else { return };
        let Ok(spec) = &instance.spec else { return };
        let written = self.write(&instance.meta, spec, plan).await;
        if written.is_ok() {
            state.unrecorded = None;
        }
        requeuer.retry_if_failed("the history", written);
    }

    fn stored_for(&self, instance: &Meta) -> Vec<Revision> {
        let owned = self.by_instance_uid.get(&instance.uid).into_iter();
        owned.filter(|(key, _)| key.namespace == instance.namespace).map(|(_, revision)| (*revision).clone()).collect()
    }

    async fn write(&self, instance: &Meta, spec: &InstanceDeploymentSpec, plan: &Plan) -> Result<(), Failure> {
        let writer = self.revisions.writer::<ControllerRevision>(&self.rest);
        match plan.write {
            Some(RevisionWrite::Create) => {
                let (new, packed) =
                    revision::new_revision(Snapshot::of(spec), instance, plan.number, &self.stored_for(instance));
                self.pieces.of(instance).store(&packed).await?;
                writer.create(&instance.namespace, &new).await?;
            }
            Some(RevisionWrite::Renumber) => self.renumber(instance, spec, plan.number).await?,
            None => {}
        }
        for name in &plan.expired {
            writer.delete(&Key::new(&instance.namespace, name), Preconditions::default()).await?;
            tracing::debug!(name, cause = "it is past revisionHistoryLimit", "deleted a revision");
        }
        Ok(())
    }

    async fn renumber(&self, instance: &Meta, spec: &InstanceDeploymentSpec, number: i64) -> Result<(), Failure> {
        #[derive(Serialize)]
        struct Patch {
            metadata: MetadataPatch,
            revision: i64,
        }
        let mut annotations = BTreeMap::from([
            (labels::CHANGE_CAUSE.to_owned(), None),
            (labels::EARLIER_CAUSE.to_owned(), None),
            (labels::RESTORED_AT.to_owned(), Some(conditions::time(clock::now()).0.to_string())),
        ]);
        let (name, stored) = (Snapshot::of(spec).name(instance), self.stored_for(instance));
        if let Some((key, cause)) = revision::cause_annotation(instance, &stored) {
            annotations.insert(key.to_owned(), Some(cause.to_owned()));
        }
        if let Some(own) = stored.iter().find(|revision| revision.name == name) {
            annotations.insert(labels::FORMER_NUMBERS.to_owned(), Some(own.former_numbers_after_return()));
        }
        let patch = Patch { metadata: MetadataPatch { annotations, ..MetadataPatch::default() }, revision: number };
        let path = Path::within::<ControllerRevision>(&instance.namespace).join(&name);
        self.revisions.write(&self.rest, Write::Merge, &path, &patch).await?;
        Ok(())
    }

    /// A revision that has lost a piece counts as missing.
    async fn read_snapshot(&self, instance: &Meta, name: &str) -> Result<Option<Snapshot>, Failure> {
        #[derive(Deserialize)]
        struct Stored {
            data: StoredSnapshot,
        }
        let path = Path::within::<ControllerRevision>(&instance.namespace).join(name);
        let Some(Stored { data }) = self.rest.get(&path).await? else { return Ok(None) };
        let loaded = self.pieces.of(instance).load(&data.packed).await;
        match loaded.and_then(|bytes| data.unpack(&bytes)) {
            Err(PieceError::Unavailable(failure)) => Err(failure),
            unpacked => Ok(unpacked.ok()),
        }
    }
}
