//! Carries out a plan's steps, and logs each write of an object with its cause.
//!
//! Delivered objects are written as the *applier*, a ServiceAccount with the rights that the member's admin gave. They
//! are never written as the controller.

mod deletion;
mod recovery;

use std::{fmt::Display, sync::Arc};

use serde_json::json;
use tokio::sync::OwnedMutexGuard;

use super::{
    bindings::Grant,
    helm,
    plan::{
        memory::Memory,
        step::{Apply, Step},
    },
    refusal::{self, Refusal},
    requests,
    sender::{Request, Sender},
    stop::Stop,
    tenancy::{Scope, Tenancy},
};
use crate::{
    api::{ObjectId, Phase, labels},
    member::{
        admit::{
            desired::{self, Rank},
            policy::{Overridable, Rules},
            target::Target,
        },
        observe::{
            kinds::WatchedKind,
            live::Live,
            objects::{Observation, Observer},
        },
        pull::{companions, inbox::Inbox, mirrors::Mirrors},
    },
    problem::Problem,
    runtime::{
        failure::Failure,
        path::Path,
        rest::{Rest, Write},
    },
};

/// Writes for one plan.
pub struct Writer<'a, 'o> {
    pub inbox: &'a Inbox,
    pub tenancy: &'a Tenancy,
    pub rules: Rules<'a>,
    pub deleter: Deleter<'a>,
    /// What the plan was made from.
    pub mirrors: &'a Mirrors<'a>,
    pub target: &'a Target<'a>,
    pub observation: &'a Observation,
    pub observer: &'a mut Observer<'o>,
    pub memory: &'a mut Memory,
}

/// Who deletes and releases objects.
#[derive(Clone, Copy)]
pub enum Deleter<'a> {
    Applier,
    /// The person who runs a command.
    Person(&'a Rest),
}

/// What has become of a step that did not end its round.
enum Taken {
    Done,
    /// An apply has failed over something that a later step may mend.
    PutOff(Problem),
}

/// Where one object is written, and as whom.
struct Destination {
    kind: Arc<WatchedKind>,
    applier: Rest,
    collection: Path,
    object: Path,
}

impl Writer<'_, '_> {
    pub async fn carry_out(&mut self, steps: &[Step]) -> Result<(), Stop> {
        if steps.iter().any(|step| step.as_apply().is_some()) {
            if !self.target.is_tombstone() && self.has_new_companions() {
                return Err(Stop::Replan);
            }
            self.dry_run(steps).await?;
            let applier = self.tenancy.applier(&self.target.identity, Scope::Namespace);
            let retired = helm::retire_adopted(steps, self.target, self.observer.rest(), &applier).await;
            retired.map_err(|failure| Stop::retrying("Helm's record of the release", &failure))?;
        }
        let mut put_off = None;
        for step in steps {
            match self.take(step).await {
                Ok(Taken::Done) => self.memory.note_answered(step),
                Ok(Taken::PutOff(problem)) => drop(put_off.get_or_insert(problem)),
                Err(Stop::Replan) => {
                    self.memory.note_answered(step);
                    return Err(Stop::Replan);
                }
                Err(stop) => {
                    self.memory.note_failed(step);
                    return Err(stop);
                }
            }
        }
        put_off.map_or(Ok(()), |problem| Err(problem.into()))
    }

    /// Whether a Secret's data has come since the plan was made. It may show that the Secret needs no write, or may
    /// not have one.
    fn has_new_companions(&self) -> bool {
        let unknown =
            self.target.objects.iter().filter(|object| !self.observation.wanted_data.contains_key(&object.id));
        unknown.filter_map(|object| object.secret.as_ref()).any(|name| self.inbox.secret(name).is_some())
    }

    /// Tries a version's applies as dry runs, so that one that is refused leaves the others unwritten.
    async fn dry_run(&mut self, steps: &[Step]) -> Result<(), Stop> {
        let applies: Vec<_> =
            steps.iter().filter_map(Step::as_apply).filter(|apply| !apply.cause.undoes_an_edit()).collect();
        if applies.len() < 2 {
            return Ok(());
        }
        // The version's own webhook may have yet to fill in what a custom resource lacks.
        let brings_webhooks = self.brings_webhooks();
        let can_be_judged =
            |apply: &&Apply| !(apply.has_own_definition || brings_webhooks && desired::is_custom_resource(&apply.id));
        let judged: Vec<_> = applies.into_iter().filter(can_be_judged).collect();
        let mut outcome = Ok(());
        // Each further dry run of such a kind would wait as long, and the row would name the cause only after the last.
        let mut hanging_kinds = Vec::new();
        for apply in judged {
            if hanging_kinds.contains(&apply.id.group_kind()) {
                continue;
            }
            let to = self.destination(&apply.id)?;
            let turn = self.take_turn(apply, &to).await?;
            let mut request = self.request(apply, &to).await?;
            let Err(failure) = self.sender(apply, &to).dry_run(&mut request).await else { continue };
            drop(turn);
            // Every object that is to be adopted or taken back shows like this. One round must find them all.
            if Refusal::of(&failure) == Refusal::Stale {
                self.read(&apply.id).await?;
                outcome = Err(Stop::Replan);
                continue;
            }
            if refusal::has_timed_out(&failure) {
                hanging_kinds.push(apply.id.group_kind());
            }
            if !refusal::dooms_the_version(&failure) {
                continue;
            }
            self.check_curable(apply, &to, request.body, failure).await?;
        }
        outcome
    }

    fn brings_webhooks(&self) -> bool {
        self.target.objects.iter().any(|object| Rank::of(&object.id) == Rank::Webhooks)
    }

    async fn take(&mut self, step: &Step) -> Result<Taken, Stop> {
        let name = self.mirrors.name;
        let record = self.mirrors.record.as_deref();
        let about_inbox = |failure| Stop::retrying("the inbox", &failure);
        let done = match step {
            Step::Record(spec) => self.inbox.record(name, record, spec).await.map_err(about_inbox),
            Step::DeleteRecord => match record {
                Some(record) => self.inbox.delete(record).await.map_err(about_inbox),
                None => Ok(()),
            },
            Step::ReadRecord => self.inbox.refresh(name).await.map_err(about_inbox),
            Step::Read(id) => self.read(id).await,
            Step::ListAutoscalers => {
                let listed = self.observer.list_autoscalers(self.target).await;
                listed.map_err(|failure| Stop::retrying("the namespace's autoscalers", &failure))
            }
            Step::Apply(apply) => return self.apply(apply).await,
            Step::Relabel { id, live } => self.relabel(id, live).await,
            Step::Delete { id, live, cause, claims } => self.delete(id, live, *cause, *claims).await,
            Step::Release { id, live, cause, heir } => self.release(id, live, *cause, heir.as_deref()).await,
        };
        done.map(|()| Taken::Done)
    }

    async fn apply(&mut self, apply: &Apply) -> Result<Taken, Stop> {
        let id = &apply.id;
        let to = self.destination(id)?;
        let _turn = self.take_turn(apply, &to).await?;
        let mut request = self.request(apply, &to).await?;
        let answer = self.sender(apply, &to).send(&mut request).await;
        match answer.and_then(|answer| to.kind.store.keep(&answer)) {
            Ok(stored) => {
                self.observer.note_written(id);
                self.memory.note_applied(apply, &stored);
                self.log(apply.cause.verb(), id, apply.cause);
                Ok(Taken::Done)
            }
            Err(failure) => self.recover(apply, &to, request.body, failure).await,
        }
    }

    async fn relabel(&mut self, id: &ObjectId, live: &Live) -> Result<(), Stop> {
        let Destination { applier, object, .. } = self.destination(id)?;
        let patch = requests::relabel_patch(live, &self.target.identity.initiator);
        if let Err(failure) = applier.write(Write::Merge, &object, &json!({"metadata": patch})).await {
            return Err(self.stop_for(id, &failure).await);
        }
        self.memory.note_relabelled();
        self.log("repaired", id, "the label by which it is watched was edited on the member");
        self.read(id).await
    }

    /// The holders of a shared object write it one at a time. All but the first then find that they need not, without
    /// a request that conflicts.
    async fn take_turn(&mut self, apply: &Apply, to: &Destination) -> Result<Option<OwnedMutexGuard<()>>, Stop> {
        if apply.manifest["metadata"]["annotations"].get(labels::SHARED).is_none() {
            return Ok(None);
        }
        let key = to.kind.served.key(self.target.identity.namespace_of(&apply.id), &apply.id.name);
        let turn = to.kind.take_turn(&key).await;
        let planned_for = apply.existing.as_ref().map(|live| &live.resource_version);
        if to.kind.store.get(&key).is_some_and(|cached| Some(&cached.resource_version) != planned_for) {
            self.observer.note_written(&apply.id);
            return Err(Stop::Replan);
        }
        Ok(Some(turn))
    }

    async fn read(&mut self, id: &ObjectId) -> Result<(), Stop> {
        self.observer.read(&self.target.identity, id).await.map_err(|failure| Stop::retrying(&id.to_string(), &failure))
    }

    async fn read_and_replan(&mut self, id: &ObjectId) -> Stop {
        match self.read(id).await {
            Ok(()) => Stop::Replan,
            Err(stop) => stop,
        }
    }

    fn sender<'s>(&'s self, apply: &'s Apply, to: &'s Destination) -> Sender<'s> {
        let Destination { applier, collection, .. } = to;
        Sender { apply, applier, collection, observer: self.observer, identity: &self.target.identity }
    }

    async fn request(&self, apply: &Apply, to: &Destination) -> Result<Request, Stop> {
        let companion = match &apply.secret {
            Some(name) => Some(self.inbox.secret(name).ok_or_else(|| companions::missing(name))?),
            None => None,
        };
        let request = self.sender(apply, to).request(companion.as_deref()).await;
        request.map_err(|failure| Stop::retrying(&apply.id.to_string(), &failure))
    }

    fn destination(&self, id: &ObjectId) -> Result<Destination, Stop> {
        let namespace = self.target.identity.namespace_of(id);
        let kind = self.observer.kind(id).map_err(|failure| Stop::retrying(&id.kind, &failure))?;
        let applier = self.tenancy.applier(&self.target.identity, self.scope(id));
        let collection = kind.served.collection(namespace);
        Ok(Destination { kind, applier, object: collection.join(&id.name), collection })
    }

    fn scope(&self, id: &ObjectId) -> Scope {
        let is_namespaced = self.observer.kind(id).is_ok_and(|kind| kind.served.namespaced);
        if is_namespaced { Scope::Namespace } else { Scope::Cluster }
    }

    fn grant(&self, id: &ObjectId) -> Grant {
        self.scope(id).grant(&self.target.identity, self.target.identity.namespace_of(id))
    }

    async fn stop_for_apply(&mut self, apply: &Apply, failure: &Failure) -> Stop {
        let stop = self.stop_for(&apply.id, failure).await;
        if let Stop::Failed { problem, .. } = &stop
            && problem.phase == Phase::Failed
        {
            self.memory.note_refused(apply, problem);
        }
        stop
    }

    /// What a failed write of `id` means for the round.
    async fn stop_for(&mut self, id: &ObjectId, failure: &Failure) -> Stop {
        let source = &self.target.spec.source.namespace;
        let mut refusal = Refusal::of(failure);
        if refusal == Refusal::Stale {
            return self.read_and_replan(id).await;
        }
        if refusal == Refusal::OutsideRole && self.tenancy.excuses_refusal(source, &self.grant(id)).await {
            refusal = Refusal::Passing;
        }
        let (rule, line) = match self.scope(id) {
            Scope::Namespace if id.is_instance() => (Overridable::ClusterRole, "clusterRole: fedsync-region"),
            Scope::Namespace => (Overridable::ClusterRole, "clusterRole: ROLE"),
            Scope::Cluster => (Overridable::ClusterResourcesRole, "clusterResourcesRole: ROLE"),
        };
        let role = format!("{} ({})", self.rules.location_for(source, rule), self.rules.how_to_allow(source, line));
        Stop::Failed { problem: refusal.problem(id, failure, &role), retry_after: failure.retry_after() }
    }

    /// The line names the object and quotes nothing of its content, so no Secret's data can be in it.
    fn log(&self, verb: &str, id: &ObjectId, cause: impl Display) {
        let namespace = (self.scope(id) == Scope::Namespace).then_some(self.target.identity.namespace_of(id));
        let revision = self.target.spec.revision;
        tracing::info!(object = id.to_string(), namespace, revision, cause = cause.to_string(), "{verb}");
    }
}
