//! Follows summaries, and their instances where the user may read those.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::{InstanceDeployment, InstanceSummary, InstanceSummaryStatus},
    cli::instance,
    runtime::{
        failure::Failure,
        path::Path,
        rest::Rest,
        store::{Cached, Store},
        stored::{Instance, Summary},
        watch::{self, Pace},
    },
};

const PACE: Pace = Pace { heartbeat: Duration::from_secs(2), timeout: Duration::from_secs(40) };
/// How soon a broken watch shows.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// What is known of one instance.
#[derive(Clone, Default)]
pub struct Entry {
    pub namespace: String,
    pub name: String,
    pub summary: Option<Arc<Summary>>,
    pub instance: Option<Arc<Instance>>,
}

impl Entry {
    /// The summary, unless it is that of an earlier instance of this name.
    pub fn status(&self) -> Option<&InstanceSummaryStatus> {
        let summary = self.summary.as_ref()?;
        let owns = |instance: &Instance| summary.meta.owner_references.iter().any(|o| o.uid == instance.meta.uid);
        summary.status.as_ref().filter(|_| self.instance.as_deref().is_none_or(owns))
    }

    /// The summary, unless it is known to be about an earlier spec.
    pub fn current(&self) -> Option<&InstanceSummaryStatus> {
        let generation = self.instance.as_ref().map_or(0, |instance| instance.meta.generation);
        self.status().filter(|status| status.observed_generation >= generation)
    }
}

struct Followed<T> {
    store: Arc<Store<T>>,
    _task: AbortOnDropHandle<Infallible>,
}

impl<T: Cached> Followed<T> {
    async fn start(rest: Rest, path: Path, changed: Arc<Notify>) -> Result<Self, Failure> {
        let store = Store::new();
        store.on_change(move |_, _, _| changed.notify_one());
        let fed = store.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move { watch::follow(&fed, &rest, path, PACE).await }));
        store.until(|health| health.synced || health.failing.is_some()).await;
        let health = store.health();
        match health.failing.filter(|_| !health.synced) {
            Some((failure, _)) => Err(failure),
            None => Ok(Self { store, _task: task }),
        }
    }
}

pub struct Board {
    summaries: Followed<Summary>,
    instances: Option<Followed<Instance>>,
    changed: Arc<Notify>,
}

impl Board {
    /// Without a namespace, all of them.
    pub async fn open(rest: &Rest, namespace: Option<&str>, name: Option<&str>) -> anyhow::Result<Self> {
        let narrow = |path: Path| name.into_iter().fold(path, Path::named);
        let summaries = narrow(namespace.map_or_else(Path::all::<InstanceSummary>, Path::within::<InstanceSummary>));
        let instances =
            narrow(namespace.map_or_else(Path::all::<InstanceDeployment>, Path::within::<InstanceDeployment>));
        // A list needs only the generations.
        let reader = if name.is_some() { rest.clone() } else { rest.metadata_only() };
        let changed = Arc::new(Notify::new());
        let instances = match Followed::start(reader, instances, changed.clone()).await {
            Err(failure) if failure.code() == Some(403) => None,
            started => Some(started.map_err(instance::explained)?),
        };
        let summaries = Followed::start(rest.clone(), summaries, changed.clone()).await.map_err(instance::explained)?;
        Ok(Self { summaries, instances, changed })
    }

    pub fn sees_instances(&self) -> bool {
        self.instances.is_some()
    }

    /// By namespace and name.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries = BTreeMap::<_, Entry>::new();
        for (key, summary) in self.summaries.store.all() {
            entries.entry((key.namespace, key.name)).or_default().summary = Some(summary);
        }
        for (key, instance) in self.instances.iter().flat_map(|instances| instances.store.all()) {
            entries.entry((key.namespace, key.name)).or_default().instance = Some(instance);
        }
        // A summary outlives its instance until the garbage collector comes.
        let present = entries.into_iter().filter(|(_, entry)| entry.instance.is_some() || !self.sees_instances());
        present.map(|((namespace, name), entry)| Entry { namespace, name, ..entry }).collect()
    }

    /// Why the entries may be out of date.
    pub fn failure(&self) -> Option<Failure> {
        self.summaries.store.health().failing.map(|(failure, _)| failure)
    }

    pub async fn next_change(&self) {
        let _ = tokio::time::timeout(LOOK_AGAIN, self.changed.notified()).await;
    }
}
