//! Renders what each placed cluster should run, and skips that where its mirror is known to hold it already.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Weak},
};

use super::{
    caches::Caches,
    charts::{Charts, Found, Tasks},
    deliver::{self, Mirrors, Want},
    fleet::Fleet,
};
use crate::{
    api::{InstanceDeploymentSpec, InstanceMirrorSpec, Reason, Source, labels, names},
    render::{self, SecretData, Shared, placement::Placed},
    runtime::{failure::Failure, problem::Problem, store::Key, stored::Meta},
};

/// Which mirrors were found to equal a fresh rendering, and of what.
#[derive(Default)]
pub struct Matches {
    /// The instance's UID and generation, and the revision that runs.
    spec: (String, i64, i64),
    fleet: Weak<Fleet>,
    shared: Vec<Weak<Shared>>,
    /// By cluster.
    mirrors: HashMap<String, Match>,
    /// Of every rendering of the chart that was read for this spec.
    skipped_hooks: BTreeSet<String>,
}

struct Match {
    /// The mirror's UID and generation.
    version: (String, i64),
    /// The stored rendering of the chart.
    rendering: Option<String>,
}

pub struct Inputs<'a> {
    pub caches: &'a Caches,
    pub source: &'a Source,
    pub spec: &'a InstanceDeploymentSpec,
    pub instance: &'a Meta,
    /// The revision that `spec` is.
    pub revision: i64,
    pub fleet: &'a Arc<Fleet>,
    pub mirrors: &'a Mirrors,
}

#[derive(Default)]
pub struct Wanted<'a> {
    /// In party order.
    pub wants: Vec<Want<'a>>,
    /// The data of companion Secrets, by name, for the clusters that were rendered.
    pub companions: BTreeMap<String, SecretData>,
    /// The chart's hooks that are not run.
    pub skipped_hooks: Vec<String>,
    /// The names of the chart's renderings that the clusters should run, stored or not.
    pub renderings: BTreeSet<String>,
    /// A read that must be tried again.
    pub failure: Option<Failure>,
}

impl Inputs<'_> {
    pub async fn wanted<'a>(&self, placed: &'a [Placed<'a>], matches: &mut Matches, tasks: &mut Tasks) -> Wanted<'a> {
        let Self { caches, source, instance, revision, .. } = *self;
        let identity = (instance.uid.clone(), instance.generation, revision);
        let shared = self.propagated();
        let weak: Vec<_> = shared.iter().flatten().map(Arc::downgrade).collect();
        let same_shared =
            weak.len() == matches.shared.len() && weak.iter().zip(&matches.shared).all(|(a, b)| a.ptr_eq(b));
        if matches.spec != identity || !matches.fleet.ptr_eq(&Arc::downgrade(self.fleet)) || !same_shared {
            *matches =
                Matches { spec: identity, fleet: Arc::downgrade(self.fleet), shared: weak, ..Matches::default() };
        }
        let mut wanted = Wanted::default();
        let mut charts = Charts { caches, source, instance, revision, tasks, found: Found::default() };
        for placed in placed {
            let spec = self.one(placed, shared.as_deref(), matches, &mut charts, &mut wanted.companions).await;
            wanted.wants.push(Want { placed, spec });
        }
        let skipped_hooks = matches.skipped_hooks.iter().cloned().collect();
        Wanted { skipped_hooks, renderings: charts.found.wanted, failure: charts.found.failure, ..wanted }
    }

    async fn one(
        &self,
        placed: &Placed<'_>,
        propagated: Result<&[Arc<Shared>], &Problem>,
        matches: &mut Matches,
        charts: &mut Charts<'_>,
        companions: &mut BTreeMap<String, SecretData>,
    ) -> Result<InstanceMirrorSpec, Problem> {
        let cluster = &placed.cluster;
        let member = self.fleet.admit(cluster, &self.source.namespace)?;
        let propagated = propagated.map_err(Problem::clone)?;
        let mirror = self.mirrors.get(cluster);
        let held = mirror.and_then(|mirror| deliver::running(mirror));
        let version = mirror.map(|mirror| (mirror.meta.uid.clone(), mirror.meta.generation));
        let exists = |name: &str| self.caches.companions.get(&Key::new(&names::outbox(cluster), name)).is_some();
        if let Some(held) = held.filter(|held| held.companions().all(exists))
            && let Some(matched) = matches.mirrors.get(cluster).filter(|m| Some(&m.version) == version.as_ref())
            && matched.rendering.as_ref().is_none_or(|name| charts.retain(name))
        {
            return Ok(held.clone());
        }
        matches.mirrors.remove(cluster);
        let loaded = match &self.spec.workload.chart {
            Some(chart) => Some(charts.get(chart, placed, member).await?),
            None => None,
        };
        matches.skipped_hooks.extend(loaded.into_iter().flat_map(|loaded| loaded.skipped_hooks.clone()));
        let chart = loaded.map_or(&[][..], |loaded| &loaded.objects);
        let input = render::Input { source: self.source, spec: self.spec, placed, propagated, chart };
        let rendered = render::render(&input).map_err(|refusal| Problem::failed(refusal.reason, refusal.message))?;
        companions.extend(rendered.companions);
        let is_held =
            held.is_some_and(|held| held.digest == rendered.spec.digest && held.computed_digest() == held.digest);
        let rendering = loaded.map(|loaded| loaded.name.clone());
        let matched = version.filter(|_| is_held).map(|version| Match { version, rendering });
        matches.mirrors.extend(matched.map(|matched| (cluster.clone(), matched)));
        Ok(rendered.spec)
    }

    fn propagated(&self) -> Result<Vec<Arc<Shared>>, Problem> {
        let namespace = &self.source.namespace;
        let objects = self.spec.workload.propagate.iter().map(|wanted| {
            self.caches.shared(wanted.kind).get(&Key::new(namespace, &wanted.name)).ok_or_else(|| {
                let (kind, name, label) = (wanted.kind, &wanted.name, labels::SHARE);
                let message = format!(
                    "spec.propagate: namespace {namespace:?} has no {kind:?} {name:?} with the label {label}=true"
                );
                Problem::failed(Reason::RenderFailed, message)
            })
        });
        // Rendering says what is wrong if the token's Secret is missing.
        let token =
            self.spec.token_source().and_then(|token| self.caches.secrets.get(&Key::new(namespace, &token.name)));
        objects.chain(token.map(Ok)).collect()
    }
}
