//! An instance's chart: rendered in the background, once for each set of inputs, and kept in Secrets.

mod keep;
mod stored;
mod tasks;

use std::collections::{BTreeSet, HashMap};

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;

pub(super) use self::{
    keep::Needed,
    tasks::{Renderer, Tasks},
};
use self::{stored::Order, tasks::Job};
use super::{caches::Caches, fleet::Member};
use crate::{
    api::{Chart, InstanceDeploymentSpec, Phase, Reason, Source},
    chart::{self, Credentials, KubernetesVersion, Location, Rendering, Sources},
    render::{ChartObject, Refusal, placement::Placed},
    runtime::{
        failure::Failure,
        path::Path,
        problem::Problem,
        rest::Rest,
        store::Key,
        stored::{Data, Meta},
    },
};

/// The chart's objects for one cluster: the stored rendering if there is one of these inputs, or else a new one by
/// the `helm` on the PATH. It stores nothing.
pub async fn preview(
    rest: &Rest,
    source: &Source,
    spec: &InstanceDeploymentSpec,
    placed: &Placed<'_>,
    kubernetes_version: Option<&str>,
) -> anyhow::Result<Vec<ChartObject>> {
    let Some(chart) = &spec.workload.chart else { return Ok(Vec::new()) };
    let order = Order::new(source, chart, placed, kubernetes_version.and_then(KubernetesVersion::parse));
    let rendering = match unless_forbidden(stored::load(rest, &source.namespace, &order.name).await)? {
        Some(stored) => stored?,
        None => {
            let others = unless_forbidden(stored::list(rest, source).await)?;
            render(rest, &order.pinned(others.iter()), chart.pull_secret.as_deref(), &Sources::any()).await?
        }
    };
    Ok(rendering.objects(&order.name).0)
}

/// A stored rendering of this chart and version, whatever its values.
pub async fn any_stored(rest: &Rest, source: &Source, chart: &Chart) -> anyhow::Result<Option<Rendering>> {
    let unreadable = "cannot read the Secrets that hold the rendered chart";
    let all = stored::list(rest, source).await.context(unreadable)?;
    let Some(secret) = stored::newest_of(&stored::chart_id(chart), all.iter()) else { return Ok(None) };
    Ok(stored::load(rest, &source.namespace, &secret.name).await.context(unreadable)?.transpose()?)
}

/// Someone who may not read Secrets can still render.
fn unless_forbidden<T: Default>(result: Result<T, Failure>) -> Result<T, Failure> {
    result.or_else(|failure| if failure.code() == Some(403) { Ok(T::default()) } else { Err(failure) })
}

async fn render(
    rest: &Rest,
    order: &Order,
    pull_secret: Option<&str>,
    sources: &Sources,
) -> Result<Rendering, Refusal> {
    let location = sources.admit(&order.request.reference)?;
    let credentials = match pull_secret {
        Some(name) => credentials(rest, &order.request.namespace, name, &location)
            .await
            .map_err(|why| Refusal::failed(format!("spec.chart.pullSecret: Secret {name:?}: {why}")))?,
        None => Credentials::default(),
    };
    chart::render(&order.request, sources, &credentials).await
}

async fn credentials(rest: &Rest, namespace: &str, name: &str, chart: &Location) -> Result<Credentials, String> {
    let secret: Option<Data> =
        rest.get(&Path::within::<Secret>(namespace).join(name)).await.map_err(|e| e.to_string())?;
    Credentials::read(&secret.ok_or_else(|| format!("it is not in namespace {namespace:?}"))?.data, chart)
}

/// The renderings of one instance, during one run.
pub(super) struct Charts<'a> {
    pub caches: &'a Caches,
    pub source: &'a Source,
    pub instance: &'a Meta,
    /// The revision that runs.
    pub revision: i64,
    pub tasks: &'a mut Tasks,
    pub found: Found,
}

#[derive(Default)]
pub(super) struct Found {
    /// The names of the renderings that clusters should run, stored or not.
    pub wanted: BTreeSet<String>,
    /// A read that the run must try again.
    pub failure: Option<Failure>,
    loaded: HashMap<String, Result<Loaded, Problem>>,
}

pub(super) struct Loaded {
    pub name: String,
    pub objects: Vec<ChartObject>,
    pub skipped_hooks: Vec<String>,
}

impl Charts<'_> {
    /// Whether the rendering that a mirror was made from is still stored. If so, it counts as wanted.
    pub fn retain(&mut self, name: &str) -> bool {
        let is_stored = self.is_stored(name);
        self.found.wanted.extend(is_stored.then(|| name.to_owned()));
        is_stored
    }

    fn is_stored(&self, name: &str) -> bool {
        let secret = self.caches.renderings.get(&Key::new(&self.source.namespace, name));
        secret.is_some_and(|secret| !keep::is_leftover(&secret, self.instance))
    }

    /// The cluster's rendering. One that is not stored is started, and its end queues the instance.
    pub async fn get(&mut self, chart: &Chart, placed: &Placed<'_>, member: &Member) -> Result<&Loaded, Problem> {
        let kubernetes = member.kubernetes_version.as_deref().and_then(KubernetesVersion::parse).ok_or_else(|| {
            let message = "the chart is rendered once the member has reported its Kubernetes version";
            Problem::new(Phase::Pending, Reason::AwaitingMember, message)
        })?;
        let order = Order::new(self.source, chart, placed, Some(kubernetes));
        let name = order.name.clone();
        self.found.wanted.insert(name.clone());
        let loaded = match self.found.loaded.remove(&name) {
            Some(loaded) => loaded,
            None if self.is_stored(&name) => self.load(&name).await,
            None => Err(self.start(chart, order)),
        };
        self.found.loaded.entry(name).or_insert(loaded).as_ref().map_err(Problem::clone)
    }

    async fn load(&mut self, name: &str) -> Result<Loaded, Problem> {
        match stored::load(&self.caches.rest, &self.source.namespace, name).await {
            Ok(Some(Ok(rendering))) => {
                let (objects, skipped_hooks) = rendering.objects(name);
                Ok(Loaded { name: name.to_owned(), objects, skipped_hooks })
            }
            Ok(Some(Err(refusal))) => Err(Problem::failed(refusal.reason, refusal.message)),
            // The watch is about to say so too.
            Ok(None) => Err(tasks::under_way()),
            Err(failure) => {
                let message = format!("cannot read the rendered chart: {failure}");
                self.found.failure = Some(failure);
                Err(Problem::new(Phase::Pending, Reason::Retrying, message))
            }
        }
    }

    fn start(&mut self, chart: &Chart, order: Order) -> Problem {
        let location = match self.caches.renderer.sources.admit(&chart.reference) {
            Ok(location) => location,
            Err(refusal) => return Problem::failed(refusal.reason, refusal.message),
        };
        let others = keep::stored(self.caches, self.instance);
        let own = others.iter().map(|other| &**other).filter(|other| !keep::is_leftover(other, self.instance));
        let job = Job {
            order: order.pinned(own),
            location,
            pull_secret: chart.pull_secret.clone(),
            instance: self.instance.clone(),
            revision: self.revision,
        };
        self.tasks.ensure(self.caches, job)
    }
}
