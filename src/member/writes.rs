//! Carries out a plan's steps. Delivered objects are written as the applier, never as the controller.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::{Value, json};

use super::{
    autoscalers,
    link::Link,
    live::Live,
    look::Sight,
    plan::{Apply, Memory, Step},
    policy::Rules,
    refusal::Refusal,
    tenancy::Terms,
};
use crate::{
    api::{InstanceMirror, InstanceMirrorSpec, ObjectId, Reason, labels},
    runtime::{
        failure::{Failure, found},
        path::Path,
        problem::Problem,
        rest::{Rest, Write},
        store::Key,
        stored::{Mirror, new_meta},
    },
};

/// As an apply's resourceVersion: it creates the object, and conflicts with any that exists.
const ONLY_IF_ABSENT: &str = "1";

/// Why a round ended before its last step.
pub enum Stop {
    /// Something has been learnt. Plan again.
    Replan,
    Failed(Problem, Duration),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem, Duration::ZERO)
    }
}

pub fn retrying(what: &str) -> impl Fn(Failure) -> Stop {
    move |failure| Stop::Failed(Problem::retrying(what, &failure), failure.retry_after())
}

pub struct Writer<'a> {
    pub link: &'a Link,
    pub rules: Rules<'a>,
    pub mirror: &'a Key,
    /// The inbox mirror that the plan was made from.
    pub inbox: Option<&'a Mirror>,
    pub namespace: &'a str,
    pub terms: &'a Terms,
    pub sight: &'a mut Sight,
    pub memory: &'a mut Memory,
}

impl Writer<'_> {
    pub async fn carry_out(&mut self, steps: &[Step]) -> Result<(), Stop> {
        self.rehearse(steps).await?;
        for step in steps {
            let outcome = self.take(step).await;
            self.memory.took(step, matches!(outcome, Err(Stop::Failed(..))));
            outcome?;
        }
        Ok(())
    }

    async fn take(&mut self, step: &Step) -> Result<(), Stop> {
        let (link, inbox) = (self.link, retrying("the inbox"));
        match step {
            Step::Record(spec) => link.record(self.mirror, self.inbox, spec, false).await.map_err(inbox),
            Step::Forget => link.forget(self.mirror, self.inbox).await.map_err(inbox),
            Step::Recall => link.recall(self.mirror).await.map_err(inbox),
            Step::Look(id) => self.look(id).await,
            Step::FindAutoscalers => {
                let targets = autoscalers::targets(&link.home.rest, self.namespace).await;
                self.sight.autoscaled = Some(targets.map_err(retrying("the namespace's autoscalers"))?);
                Ok(())
            }
            Step::Apply(apply) => self.apply(apply).await,
            Step::Delete(id, live) => self.delete(id, live).await,
            Step::Release { id, live, keep_labels } => self.release(id, live, *keep_labels).await,
        }
    }

    /// Tries a version's writes as dry runs, so that one that is refused leaves the others unwritten. Only a refusal
    /// that the earlier writes could not cure counts.
    async fn rehearse(&mut self, steps: &[Step]) -> Result<(), Stop> {
        let applies = steps.iter().filter_map(|step| if let Step::Apply(apply) = step { Some(apply) } else { None });
        let applies: Vec<_> = applies.filter(|apply| !apply.repair).collect();
        for apply in applies.iter().filter(|apply| applies.len() > 1 && !apply.defined_here) {
            let (rest, collection) = self.applier(&apply.id)?;
            let path = collection.join(&apply.id.name).query("dryRun", "All");
            let Err(failure) = rest.write(Write::Apply, &path, &self.body(apply)?).await else { continue };
            match Refusal::of(&failure) {
                Refusal::Lasting(Reason::ImmutableField) if apply.replace => {}
                Refusal::Lasting(Reason::Invalid) if needs_recreate_strategy(apply, &failure) => {}
                Refusal::Lasting(Reason::Invalid | Reason::ImmutableField | Reason::TooLarge)
                | Refusal::OutsideRole
                | Refusal::Stale => return Err(self.stop(&apply.id, &failure).await),
                Refusal::Lasting(_) | Refusal::Passing => {}
            }
        }
        Ok(())
    }

    async fn apply(&mut self, apply: &Apply) -> Result<(), Stop> {
        let id = &apply.id;
        let (rest, collection) = self.applier(id)?;
        let (kind, path) = (self.sight.kind(id).map_err(retrying(&id.kind))?, collection.join(&id.name));
        if let Some(patch) = disowning(apply) {
            let disowned = rest.write(Write::JsonPatch, &path, &patch).await.map(drop);
            return self.replan_after(id, disowned).await;
        }
        let mut body = self.body(apply)?;
        let failure = match kind.store.write(&rest, Write::Apply, &path, &body).await {
            Ok(live) => {
                self.sight.wrote(id);
                self.memory.applied(apply, &live);
                return Ok(());
            }
            Err(failure) => failure,
        };
        let cured = match &apply.over {
            Some(live) if needs_recreate_strategy(apply, &failure) => switch_to_recreate(&rest, &path, live).await,
            Some(live) if apply.replace && Refusal::of(&failure) == Refusal::Lasting(Reason::ImmutableField) => {
                // Nothing is deleted for a replacement that would be refused. Validation comes before the name check.
                body["metadata"]["resourceVersion"] = Value::Null;
                match rest.write(Write::Create, &collection.query("dryRun", "All"), &body).await {
                    Err(failure)
                        if !matches!(
                            Refusal::of(&failure),
                            Refusal::Stale | Refusal::Lasting(Reason::QuotaExceeded)
                        ) && !is_allocated(&failure) =>
                    {
                        Err(failure)
                    }
                    _ => return self.delete(id, live).await.and(Err(Stop::Replan)),
                }
            }
            _ => Err(failure),
        };
        self.replan_after(id, cured).await
    }

    /// Follows a write that only clears the way for an apply.
    async fn replan_after(&mut self, id: &ObjectId, written: Result<(), Failure>) -> Result<(), Stop> {
        match written {
            Ok(()) => self.look(id).await.and(Err(Stop::Replan)),
            Err(failure) => Err(self.stop(id, &failure).await),
        }
    }

    fn body(&self, apply: &Apply) -> Result<Value, Stop> {
        let mut body = apply.manifest.clone();
        body["metadata"]["resourceVersion"] =
            apply.over.as_ref().map_or(ONLY_IF_ABSENT, |live| &live.resource_version).into();
        if let Some(name) = &apply.secret {
            let companion = self.link.home.secrets.get(&Key::new(&self.mirror.namespace, name));
            let missing = || Problem::waiting(format!("waiting for the companion Secret {name}"));
            body["data"] = json!(companion.ok_or_else(missing)?.data);
        }
        Ok(body)
    }

    async fn delete(&mut self, id: &ObjectId, live: &Live) -> Result<(), Stop> {
        let (rest, collection) = self.applier(id)?;
        let kind = self.sight.kind(id).map_err(retrying(&id.kind))?;
        let key = kind.served.key(self.namespace, &id.name);
        self.sight.wrote(id);
        match kind.store.delete_with(&rest, &key, &collection.join(&id.name), &delete_options(id, live)).await {
            // The answer is in the cache now, and with no label no event would take it out.
            Ok(()) if live.marks.initiator.as_ref() != Some(&self.link.name) => self.look(id).await,
            Ok(()) => Ok(()),
            Err(failure) => Err(self.stop_removal(id, &failure).await),
        }
    }

    async fn release(&mut self, id: &ObjectId, live: &Live, keep_labels: bool) -> Result<(), Stop> {
        let (rest, collection) = self.applier(id)?;
        match found(rest.write(Write::Merge, &collection.join(&id.name), &release_patch(live, keep_labels)).await) {
            Ok(_) => self.look(id).await,
            Err(failure) => Err(self.stop_removal(id, &failure).await),
        }
    }

    async fn look(&mut self, id: &ObjectId) -> Result<(), Stop> {
        self.sight.look(self.link, self.namespace, id).await.map_err(retrying(&id.to_string()))
    }

    fn applier(&self, id: &ObjectId) -> Result<(Rest, Path), Stop> {
        let kind = self.sight.kind(id).map_err(retrying(&id.kind))?;
        Ok((self.link.tenancy.applier(self.namespace, !kind.served.namespaced), kind.served.collection(self.namespace)))
    }

    /// A removal is owed even where the namespace is no longer allowed, so it may need its binding back.
    async fn stop_removal(&mut self, id: &ObjectId, failure: &Failure) -> Stop {
        if Refusal::of(failure) == Refusal::OutsideRole {
            let _ = self.link.tenancy.bind_only(self.namespace, self.terms).await;
        }
        self.stop(id, failure).await
    }

    async fn stop(&mut self, id: &ObjectId, failure: &Failure) -> Stop {
        let refusal = match Refusal::of(failure) {
            Refusal::Stale => return self.look(id).await.err().unwrap_or(Stop::Replan),
            Refusal::OutsideRole if self.link.tenancy.excuses_refusal(self.namespace).await => Refusal::Passing,
            refusal => refusal,
        };
        let namespaced = self.sight.kind(id).is_ok_and(|kind| kind.served.namespaced);
        let rule = self.rules.rule(if namespaced { "clusterRole" } else { "clusterResources.clusterRole" });
        Stop::Failed(refusal.problem(id, failure, &rule), failure.retry_after())
    }
}

impl Link {
    /// Creates an inbox mirror, or replaces the spec of `existing`.
    pub(super) async fn record(
        &self,
        key: &Key,
        existing: Option<&Mirror>,
        spec: &InstanceMirrorSpec,
        proposal: bool,
    ) -> Result<(), Failure> {
        let (home, mirrors) = (&self.home, Path::within::<InstanceMirror>(&key.namespace));
        let written = match existing {
            Some(existing) => {
                let patch = existing.meta.set_if_spec_unchanged("/spec", spec);
                home.inbox.write(&home.rest, Write::JsonPatch, &mirrors.join(&key.name), &patch).await
            }
            None => {
                let instance = crate::api::names::label_value(&spec.source.name);
                let mut labels = vec![(labels::BOX, labels::INBOX), (labels::INSTANCE, &instance)];
                labels.extend(proposal.then_some((labels::PROPOSAL, "true")));
                let mirror =
                    InstanceMirror { metadata: new_meta(&key.name, &labels), spec: spec.clone(), status: None };
                home.inbox.write(&home.rest, Write::Create, &mirrors, &mirror).await
            }
        };
        if written.is_err() {
            let _ = self.recall(key).await;
        }
        written.map(drop)
    }

    async fn recall(&self, key: &Key) -> Result<(), Failure> {
        let path = Path::within::<InstanceMirror>(&key.namespace).join(&key.name);
        self.home.inbox.refresh(&self.home.rest, key, &path).await
    }

    pub(super) async fn forget(&self, key: &Key, existing: Option<&Mirror>) -> Result<(), Failure> {
        let Some(existing) = existing else { return Ok(()) };
        let path = Path::within::<InstanceMirror>(&key.namespace).join(&key.name);
        self.home.inbox.delete(&self.home.rest, key, &path, existing.meta.same_object()).await
    }
}

/// Deletes only this very object. One that may own pods stays visible until they are gone.
pub fn delete_options(id: &ObjectId, live: &Live) -> DeleteOptions {
    let is_leaf = match id.group() {
        "" => id.kind != "ReplicationController",
        group => ["autoscaling", "policy", "networking.k8s.io", "rbac.authorization.k8s.io"].contains(&group),
    };
    DeleteOptions {
        preconditions: Some(Preconditions { uid: Some(live.uid.clone()), resource_version: None }),
        propagation_policy: Some(if is_leaf { "Background" } else { "Foreground" }.to_owned()),
        ..DeleteOptions::default()
    }
}

pub fn release_patch(live: &Live, keep_labels: bool) -> Value {
    let mut patch = json!({"metadata": {
        "resourceVersion": live.resource_version,
        "labels": {},
        "annotations": {labels::OWNER: null, labels::SHARED: null, labels::RELEASED_BY: live.marks.owner},
    }});
    let ours = [labels::INITIATOR, labels::INSTANCE, labels::ROLE].into_iter().filter(|_| !keep_labels);
    for key in ours.chain(live.marks.managed_by_fedsync.then_some(labels::MANAGED_BY)) {
        patch["metadata"]["labels"][key] = Value::Null;
    }
    patch
}

/// A Service that is to be replaced still holds the address or port that its replacement asks for.
fn is_allocated(failure: &Failure) -> bool {
    failure.to_string().contains("already allocated")
}

/// The defaulted `rollingUpdate` block belongs to nobody, so no apply can remove it.
fn needs_recreate_strategy(apply: &Apply, failure: &Failure) -> bool {
    let causes = failure.status().and_then(|status| status.details.as_ref()).map(|details| details.causes.as_slice());
    apply.manifest["spec"]["strategy"] == json!({"type": "Recreate"})
        && matches!(causes, Some([only]) if only.field == "spec.strategy.rollingUpdate")
}

async fn switch_to_recreate(rest: &Rest, path: &Path, live: &Live) -> Result<(), Failure> {
    let patch = json!({
        "metadata": {"resourceVersion": live.resource_version},
        "spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}},
    });
    rest.write(Write::Merge, path, &patch).await.map(drop)
}

/// That patch owns the type too, which would keep a later version from dropping it. This gives it up for one that does.
fn disowning(apply: &Apply) -> Option<Value> {
    let live = apply.over.as_ref().filter(|_| apply.manifest["spec"]["strategy"]["type"].is_null())?;
    Some(json!([
        {"op": "add", "path": "/metadata/resourceVersion", "value": live.resource_version},
        {"op": "remove", "path": format!("/metadata/managedFields/{}", live.patched?)},
    ]))
}
