//! Renders in the background. A task belongs to its instance's notes, and so ends with them and with the term.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::{keep, stored::Order};
use crate::{
    api::{Phase, Reason},
    chart::{Location, Sources},
    initiator::caches::Caches,
    render::Refusal,
    runtime::{
        failure::Failure,
        path::Path,
        problem::Problem,
        queue::Queue,
        rest::{Rest, Write},
        retry::{self, Retry},
        store::{Key, Store},
        stored::Meta,
    },
};

/// Each try starts processes, and may count against a registry's quota.
const LEAST_DELAY: Duration = Duration::from_secs(1);

/// A rendering waits for a place in each, narrowest first. So whatever is slow fills its own lane and no wider one.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Lane {
    Instance(Key),
    Chart(String),
    Host(String),
    All,
}

impl Lane {
    fn places(&self) -> usize {
        match self {
            Self::Instance(_) => 2,
            Self::Chart(_) => 4,
            Self::Host(_) => 10,
            Self::All => 24,
        }
    }
}

/// What all renderings share.
pub struct Renderer {
    pub(super) sources: Sources,
    lanes: Mutex<HashMap<Lane, Weak<Semaphore>>>,
}

impl Renderer {
    pub fn new(sources: Sources) -> Arc<Self> {
        Arc::new(Self { sources, lanes: Mutex::default() })
    }

    async fn enter(&self, instance: &Key, chart: &Location) -> Vec<OwnedSemaphorePermit> {
        let (host, chart) = (chart.authority.clone(), chart.to_string());
        let mut places = Vec::new();
        for lane in [Lane::Instance(instance.clone()), Lane::Chart(chart), Lane::Host(host), Lane::All] {
            places.extend(self.lane(lane).acquire_owned().await.ok());
        }
        places
    }

    fn lane(&self, lane: Lane) -> Arc<Semaphore> {
        let mut lanes = self.lanes.lock();
        lanes.get(&lane).and_then(Weak::upgrade).unwrap_or_else(|| {
            lanes.retain(|_, used| used.strong_count() > 0);
            let opened = Arc::new(Semaphore::new(lane.places()));
            lanes.insert(lane, Arc::downgrade(&opened));
            opened
        })
    }
}

pub struct Job {
    pub order: Order,
    pub location: Location,
    pub pull_secret: Option<String>,
    pub instance: Meta,
    pub revision: i64,
}

/// An instance's unfinished renderings, by name.
#[derive(Default)]
pub struct Tasks(HashMap<String, Task>);

struct Task {
    job: Arc<Job>,
    /// Why the last try failed. It stands during the next, so that the status holds still.
    failure: Arc<Mutex<Option<Problem>>>,
    _running: AbortOnDropHandle<()>,
}

pub fn under_way() -> Problem {
    Problem::new(Phase::Pending, Reason::Rendering, "the chart is being rendered")
}

impl Tasks {
    /// Starts the job unless it runs, and says how it stands. A changed spec starts a failed one afresh.
    pub(super) fn ensure(&mut self, caches: &Caches, job: Job) -> Problem {
        if let Some(task) = self.0.get(&job.order.name) {
            let (was, failure) = (&task.job, task.failure.lock().clone());
            let is_same = was.instance.uid == job.instance.uid && was.pull_secret == job.pull_secret;
            if is_same && (failure.is_none() || was.instance.generation == job.instance.generation) {
                return failure.unwrap_or_else(under_way);
            }
        }
        let (job, failure) = (Arc::new(job), Arc::default());
        let worker = Worker {
            rest: caches.rest.clone(),
            store: caches.renderings.clone(),
            queue: caches.queue.clone(),
            renderer: caches.renderer.clone(),
            job: job.clone(),
        };
        let running = AbortOnDropHandle::new(tokio::spawn(worker.run(Arc::clone(&failure))));
        self.0.insert(job.order.name.clone(), Task { job, failure, _running: running });
        under_way()
    }

    /// Stops the others.
    pub(super) fn retain(&mut self, is_awaited: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| is_awaited(name));
        self.0.shrink_to_fit();
    }
}

/// It holds no [`Caches`], which hold it.
struct Worker {
    rest: Rest,
    store: Arc<Store<Meta>>,
    queue: Arc<Queue<Key>>,
    renderer: Arc<Renderer>,
    job: Arc<Job>,
}

impl Worker {
    /// The run that finds the rendering stored ends this. Until then it goes on, in case the Secret is deleted first.
    async fn run(self, failure: Arc<Mutex<Option<Problem>>>) {
        let key = Key::new(&self.job.instance.namespace, &self.job.instance.name);
        let mut retry = Retry::up_to(retry::CAP);
        loop {
            let problem = self.attempt(&key).await.err();
            let delay = if problem.is_some() { retry.next(LEAST_DELAY) } else { retry::CAP };
            let before = std::mem::replace(&mut *failure.lock(), problem.clone());
            if let Some(Problem { message, .. }) = problem.as_ref().filter(|_| before != problem) {
                tracing::info!(namespace = key.namespace, instance = key.name, problem = message, "a chart failed");
            }
            if problem.is_none() || before != problem {
                self.queue.add(key.clone());
            }
            tokio::time::sleep(delay).await;
        }
    }

    async fn attempt(&self, key: &Key) -> Result<(), Problem> {
        let Job { order, location, pull_secret, instance, revision } = &*self.job;
        let failed = |refusal: Refusal| Problem::failed(refusal.reason, refusal.message);
        let _places = self.renderer.enter(key, location).await;
        let rendering = super::render(&self.rest, order, pull_secret.as_deref(), &self.renderer.sources).await;
        let secret = rendering.and_then(|rendering| order.secret(&rendering, instance, *revision)).map_err(failed)?;
        self.save(&secret).await.map_err(|failure| {
            let message = format!("cannot store the rendered chart: {failure}");
            match failure.code() {
                Some(403 | 422) => Problem::failed(Reason::RenderFailed, message),
                _ => Problem::new(Phase::Pending, Reason::Retrying, message),
            }
        })
    }

    async fn save(&self, secret: &Secret) -> Result<(), Failure> {
        let Job { order, instance, .. } = &*self.job;
        let (key, secrets) = (Key::new(&instance.namespace, &order.name), Path::within::<Secret>(&instance.namespace));
        let path = secrets.join(&order.name);
        if let Some(leftover) = self.store.get(&key).filter(|stored| keep::is_leftover(stored, instance)) {
            self.store.delete(&self.rest, &key, &path, leftover.same_object()).await?;
        }
        match self.store.write(&self.rest, Write::Create, &secrets, secret).await {
            // The first one stands, since members may run its passwords. If it has lost its label, it gets it back.
            Err(failure) if failure.is_conflict() && self.store.get(&key).is_none() => {
                let labels = json!({"metadata": {"labels": secret.metadata.labels}});
                self.store.write(&self.rest, Write::Merge, &path, &labels).await.map(drop)
            }
            written => written.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_slow_instance_chart_or_host_leaves_room_for_the_others() {
        let renderer = Renderer::new(Sources::default());
        let enter = |instance: String, chart: String| {
            let chart = Location::parse(&format!("oci://{chart}")).unwrap();
            renderer.enter(&Key::new("", &instance), &chart).now_or_never()
        };
        let mut stuck = Vec::new();
        stuck.extend((0..50).filter_map(|_| enter("one".into(), "a/slow".into())));
        assert!(enter("other".into(), "a/slow".into()).is_some());
        stuck.extend((0..50).filter_map(|n| enter(n.to_string(), "a/slow".into())));
        assert!(enter("other".into(), "a/quick".into()).is_some());
        stuck.extend((0..50).filter_map(|n| enter(n.to_string(), format!("a/{n}"))));
        assert!(enter("other".into(), "b/quick".into()).is_some());
        stuck.extend((0..50).filter_map(|n| enter(n.to_string(), format!("host{n}/c"))));
        assert_eq!(stuck.len(), Lane::All.places());
    }
}
