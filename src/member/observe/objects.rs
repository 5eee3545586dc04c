//! Gathers the state of one mirror's objects: from the caches, and from the API server where a plan asked for that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    health::State,
    kinds::{KindName, Kinds, WatchedKind},
    live::Live,
    readiness,
    related::Related,
    replica_sets::FailedDeployment,
    secrets::Digests,
    served::Version,
    status,
};
use crate::{
    api::{HealthRule, ObjectId},
    member::admit::{identity::Identity, target::Target},
    runtime::{
        clock,
        failure::Failure,
        rest::{self, Rest},
    },
};

/// What is known of one object on the member.
#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    KindNotServed,
    /// The watch of its kind does not work, for this reason.
    WatchFailing(String),
    /// It is not among the cached objects, which are those with our label. It may still exist.
    NotCached,
    /// The API server has just said that there is none.
    Absent,
    Present(Arc<Live>),
}

/// The state of a mirror's objects at one moment.
#[derive(Default)]
pub struct Observation {
    pub objects: BTreeMap<ObjectId, Observed>,
    /// Those that are of a cluster-wide kind.
    pub cluster_wide: BTreeSet<ObjectId>,
    /// The shared ones that other instances hold too.
    pub held_by_others: BTreeSet<ObjectId>,
    /// For a shared one that is missing: the mirror that has newer content for it, if one has.
    pub newer_holders: BTreeMap<ObjectId, String>,
    /// What each Secret should hold, once its companion is in the inbox.
    pub wanted_data: BTreeMap<ObjectId, Digests>,
    /// The workloads that autoscalers scale, if that is known of each whose count is not its manifest's.
    pub autoscaled: Option<Vec<ObjectId>>,
}

impl Observation {
    pub fn get(&self, id: &ObjectId) -> &Observed {
        self.objects.get(id).unwrap_or(&Observed::NotCached)
    }
}

/// Observes for one reconcile, and keeps what that has learnt beyond the caches.
pub struct Observer<'a> {
    rest: &'a Rest,
    watches: &'a Kinds,
    related: &'a Related,
    /// `None` is a kind that is not served.
    kinds: BTreeMap<KindName, Option<Arc<WatchedKind>>>,
    /// The server's answers about single objects. They stand until we write the object.
    answers: BTreeMap<ObjectId, Observed>,
    /// The workloads that autoscalers scale, if the API server has been asked.
    autoscaled: Option<Vec<ObjectId>>,
    /// When the health of something that was observed changes with no event.
    look_again: Option<Duration>,
}

impl<'a> Observer<'a> {
    pub fn new(rest: &'a Rest, watches: &'a Kinds, related: &'a Related) -> Self {
        Self {
            rest,
            watches,
            related,
            kinds: BTreeMap::new(),
            answers: BTreeMap::new(),
            autoscaled: None,
            look_again: None,
        }
    }

    /// The client that it reads with.
    pub fn rest(&self) -> &'a Rest {
        self.rest
    }

    pub fn look_again(&self) -> Option<Duration> {
        self.look_again
    }

    /// `has_other_holders` tells whether other instances want a shared object.
    pub async fn observe(
        &mut self,
        target: &Target<'_>,
        ids: Vec<ObjectId>,
        has_other_holders: impl Fn(&ObjectId) -> bool,
    ) -> Observation {
        let mut observation = Observation::default();
        for id in ids {
            let version = if target.wants(&id) { Version::Exact } else { Version::Any };
            let observed = match self.watch_kind(&id, version).await {
                Err(failure) => Observed::WatchFailing(failure.to_string()),
                Ok(None) => Observed::KindNotServed,
                Ok(Some(kind)) => {
                    if !kind.served.namespaced {
                        observation.cluster_wide.insert(id.clone());
                    }
                    if version == Version::Any
                        && !kind.served.namespaced
                        && is_wanted_under_another_namespace(target, &id)
                    {
                        Observed::Absent
                    } else {
                        self.state_of(&kind, &target.identity, &id)
                    }
                }
            };
            let observed = self.judged(observed, target.spec.health.iter().find(|rule| rule.target.matches(&id))).await;
            if matches!(&observed, Observed::Present(live) if live.marks.shared) && has_other_holders(&id) {
                observation.held_by_others.insert(id.clone());
            }
            observation.objects.insert(id, observed);
        }
        observation.autoscaled = self.autoscaled.clone().or_else(|| self.autoscaled_by_cache(target, &observation));
        observation
    }

    /// Of the workloads whose count is not their manifest's, those with an autoscaler. `None` if the cache cannot tell.
    fn autoscaled_by_cache(&self, target: &Target, observation: &Observation) -> Option<Vec<ObjectId>> {
        let mut autoscaled = Vec::new();
        for object in &target.objects {
            if let Observed::Present(live) = observation.get(&object.id)
                && status::replicas(&object.manifest).is_some_and(|wanted| live.replicas != Some(wanted))
                && self.related.autoscalers.scales(&object.id.absolute(&target.identity.namespace), live)?
            {
                autoscaled.push(object.id.clone());
            }
        }
        Some(autoscaled)
    }

    /// `observed` with the health that depends on more than the object: on its `rule`, StorageClass or ReplicaSets.
    async fn judged(&mut self, observed: Observed, rule: Option<&HealthRule>) -> Observed {
        let Observed::Present(live) = &observed else { return observed };
        let state = if let Some(rule) = rule {
            live.judged_by(|object| readiness::by_rule(rule, object))
        } else if let Some(class) = &live.awaited_class {
            match self.related.binds_late(class).await {
                Ok(true) => State::Ready,
                Ok(false) => return observed,
                Err(failure) => return Observed::WatchFailing(format!("its StorageClass cannot be read: {failure}")),
            }
        } else if let Some(deployment) = &live.failed_deployment {
            self.judge_by_replica_sets(deployment).await
        } else {
            return observed;
        };
        let mut live = Live::clone(live);
        live.health.state = state;
        Observed::Present(Arc::new(live))
    }

    async fn judge_by_replica_sets(&mut self, deployment: &FailedDeployment) -> State {
        let judgement = match self.related.replica_sets_of(deployment).await {
            Ok(replica_sets) => deployment.judge(&replica_sets, clock::now()),
            Err(failure) => deployment.judge_without_replica_sets(&failure),
        };
        self.look_again = self.look_again.into_iter().chain(judgement.look_again).min();
        judgement.state
    }

    async fn watch_kind(&mut self, id: &ObjectId, version: Version) -> Result<Option<Arc<WatchedKind>>, Failure> {
        let name = KindName::of(id);
        if let Some(known) = self.kinds.get(&name) {
            return Ok(known.clone());
        }
        let kind = self.watches.watch(id, version).await?;
        self.kinds.insert(name, kind.clone());
        Ok(kind)
    }

    fn state_of(&self, kind: &WatchedKind, identity: &Identity, id: &ObjectId) -> Observed {
        let key = kind.served.key(identity.namespace_of(id), &id.name);
        // The answer to one of our writes may show an object that has lost our label. The watch sends no event about
        // such an object, so nothing else would ever take it out of the cache.
        kind.store.evict_if(&key, |cached| !cached.is_watched_for(&identity.initiator));
        if let Some(why) = kind.outage() {
            return Observed::WatchFailing(why);
        }
        if let Some(answer) = self.answers.get(id) {
            return answer.clone();
        }
        kind.store.get(&key).map_or(Observed::NotCached, Observed::Present)
    }

    /// The kind of an object that has been observed.
    pub fn kind(&self, id: &ObjectId) -> Result<Arc<WatchedKind>, Failure> {
        let kind = self.kinds.get(&KindName::of(id)).cloned().flatten();
        kind.ok_or_else(|| Failure::Transport(format!("the kind {} is not served", id.kind)))
    }

    /// Asks the API server about one object, and corrects the cache by the answer.
    pub async fn read(&mut self, identity: &Identity, id: &ObjectId) -> Result<(), Failure> {
        let kind = self.kind(id)?;
        let key = kind.served.key(identity.namespace_of(id), &id.name);
        let cached = kind.store.get(&key);
        let json = kind.served.fetch(self.rest, identity.namespace_of(id), &id.name).await?;
        let live = json.as_deref().map(|json| Arc::new(kind.served.parse(json)));
        if let (Some(json), Some(live)) = (&json, &live)
            && live.is_watched_for(&identity.initiator)
        {
            kind.store.keep(json.as_bytes())?;
        } else if let Some(cached) = cached {
            // It is gone, or has lost our label. Left in the cache, it would mislead the next reconcile until the
            // watch catches up.
            kind.store.evict_if(&key, |now| now.resource_version == cached.resource_version);
        }
        self.answers.insert(id.clone(), live.map_or(Observed::Absent, Observed::Present));
        Ok(())
    }

    /// The whole object, of which the cache keeps only a part.
    pub async fn fetch(&self, identity: &Identity, id: &ObjectId) -> Result<Option<Value>, Failure> {
        let json = self.kind(id)?.served.fetch(self.rest, identity.namespace_of(id), &id.name).await?;
        json.map(|json| rest::parse(json.as_bytes())).transpose()
    }

    pub async fn list_autoscalers(&mut self, target: &Target<'_>) -> Result<(), Failure> {
        let identity = &target.identity;
        let scalable = target.objects.iter().filter(|object| status::replicas(&object.manifest).is_some());
        let namespaces: BTreeSet<_> = scalable.map(|object| identity.namespace_of(&object.id)).collect();
        let mut autoscaled = Vec::new();
        for namespace in namespaces {
            let workloads = self.related.autoscalers.list_targets(self.rest, namespace).await?;
            autoscaled.extend(workloads.into_iter().map(|id| id.relative_to(&identity.namespace)));
        }
        self.autoscaled = Some(autoscaled);
        Ok(())
    }

    /// We have written the object, so the cache knows better than an earlier answer.
    pub fn note_written(&mut self, id: &ObjectId) {
        self.answers.remove(id);
    }

    /// The answer to our delete has said that the object is gone.
    pub fn note_gone(&mut self, id: &ObjectId) {
        self.answers.insert(id.clone(), Observed::Absent);
    }

    /// The kinds that were used. Their watches go on for as long as these are held.
    pub fn into_kinds(self) -> Vec<Arc<WatchedKind>> {
        self.kinds.into_values().flatten().collect()
    }
}

/// A cluster-wide object is the same whatever namespace its manifest names, or its instance is in. An inventory entry
/// from before a change of either must count as gone, or the object that is still wanted would be removed for it.
fn is_wanted_under_another_namespace(target: &Target, id: &ObjectId) -> bool {
    target.objects.iter().any(|object| object.id.name == id.name && object.id.group_kind() == id.group_kind())
}
