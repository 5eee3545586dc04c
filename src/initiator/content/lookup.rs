//! Finds each cluster's chart during one run for an instance, and starts the work on whatever is not stored yet.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    inputs::{self, ChartInputs},
    stored::{self, Archive, Purpose, Stored},
    tasks::{self, Job, Renderer, Tasks, Work},
    way::{Situation, Way},
};
use crate::{
    api::{Content, Phase, Reason},
    chart::{Cluster, kept},
    model::Mirror,
    problem::Problem,
    render::{ChartObject, MemberChart},
    runtime::{failure::Failure, stored::Meta},
    schedule::Member,
};

/// Clusters that share a rendering cost one read.
pub struct ChartLookup<'a> {
    renderer: &'a Arc<Renderer>,
    instance: &'a Meta,
    /// The one that runs.
    revision: i64,
    stored: Stored,
    tasks: &'a mut Tasks,
    loaded: HashMap<String, Result<Arc<Loaded>, Problem>>,
    /// The Secrets that were last found to be stored. Most clusters have the same.
    reused: Vec<String>,
    used: RenderingsUsed,
}

/// What a [`ChartLookup`] was asked for.
#[derive(Default)]
pub struct RenderingsUsed {
    /// The Secrets that clusters need, stored or not.
    pub names: BTreeSet<String>,
    /// A read that must be tried again.
    pub failure: Option<Failure>,
}

/// One cluster's chart. The default is that of an instance with none.
#[derive(Clone, Default)]
pub struct ClusterChart {
    /// The names of the Secrets that it was made from.
    pub made_from: Vec<String>,
    /// Empty if the member renders it.
    pub rendered: Arc<Loaded>,
    pub for_member: Option<MemberChart>,
    /// What the cluster's rows should say about it.
    pub note: Option<String>,
}

/// A stored rendering.
#[derive(Default)]
pub struct Loaded {
    pub objects: Vec<ChartObject>,
}

impl<'a> ChartLookup<'a> {
    pub(super) fn new(
        renderer: &'a Arc<Renderer>,
        instance: &'a Meta,
        revision: i64,
        stored: Stored,
        tasks: &'a mut Tasks,
    ) -> Self {
        Self {
            renderer,
            instance,
            revision,
            stored,
            tasks,
            loaded: HashMap::new(),
            reused: Vec::new(),
            used: RenderingsUsed::default(),
        }
    }

    /// Whether the Secrets that a mirror was made from are all still stored. If so, they count as used.
    pub fn reuse(&mut self, names: &[String]) -> bool {
        if names != self.reused && names.iter().all(|name| self.is_stored(name)) {
            self.used.names.extend(names.iter().cloned());
            self.reused = names.to_vec();
        }
        names == self.reused
    }

    /// What is not stored is started, and its end queues the instance.
    pub async fn get(
        &mut self,
        inputs: &ChartInputs<'_>,
        cluster: &str,
        member: &Member,
        mirror: Option<&Mirror>,
    ) -> Result<ClusterChart, Problem> {
        let archive_name = inputs::archive_name(inputs.source, inputs.chart);
        let archive = match self.stored.archive(inputs.source, inputs.chart) {
            Some(archive) if self.is_stored(&archive_name) => Some(archive),
            _ => None,
        };
        let mut chart = ClusterChart::default();
        if archive.is_some() {
            self.used.names.insert(archive_name.clone());
            chart.made_from.push(archive_name.clone());
        }
        let situation = Situation { inputs, cluster, member, mirror, stored: &self.stored, archive: archive.as_ref() };
        let way = situation.decide()?;
        let Archive { content: archive, traits, .. } = archive.unwrap_or_default();
        let check = Work::Check { archive: archive.clone(), values: inputs.values.clone() };
        match way {
            Way::NeedsArchive => {
                let version = self.stored.version_to_fetch(inputs.source, inputs.chart);
                return Err(self.start(inputs, &archive_name, Work::Fetch { chart: inputs.chart.clone(), version }));
            }
            Way::OnMember { chart: for_member, check: name } => {
                self.admit_if_new(inputs, &for_member, mirror)?;
                if let Some(name) = name {
                    self.require(inputs, &name, check)?;
                    chart.made_from.push(name);
                }
                chart.for_member = Some(*for_member);
            }
            Way::OnInitiator { rendering, cluster, note } => {
                if traits.has_schema && !self.is_stored(&rendering) {
                    self.require(inputs, &inputs.check_name(), check)?;
                }
                chart.rendered = self.rendering(inputs, &rendering, archive, cluster).await?;
                chart.made_from.push(rendering);
                chart.note = note;
            }
        }
        Ok(chart)
    }

    /// Stops the tasks whose Secret is stored by now, or that no cluster needs.
    pub fn finish(self) -> RenderingsUsed {
        let awaited: BTreeSet<_> = self.used.names.iter().filter(|name| !self.is_stored(name)).cloned().collect();
        self.tasks.retain(|name| awaited.contains(name));
        self.used
    }

    /// The Secret of an archive counts only with its pieces.
    fn is_stored(&self, name: &str) -> bool {
        let has_pieces = |archive: Archive| self.renderer.pieces.of(self.instance).has(&archive.content);
        self.stored.get(name).is_some_and(|secret| Archive::of(secret).is_none_or(has_pieces))
    }

    /// A source that is no longer allowed gets no new rendering on a member either.
    fn admit_if_new(&self, inputs: &ChartInputs, chart: &MemberChart, mirror: Option<&Mirror>) -> Result<(), Problem> {
        let sent = mirror.and_then(|mirror| mirror.spec.as_ref().ok()?.chart.as_ref());
        if sent.is_none_or(|sent| sent.archive != chart.archive || sent.values != chart.values.text()) {
            self.renderer.sources.admit(&inputs.chart.reference)?;
        }
        Ok(())
    }

    async fn rendering(
        &mut self,
        inputs: &ChartInputs<'_>,
        name: &str,
        archive: Content,
        cluster: Cluster,
    ) -> Result<Arc<Loaded>, Problem> {
        self.require(inputs, name, Work::Render { archive, request: inputs.request(cluster) })?;
        if let Some(loaded) = self.loaded.get(name) {
            return loaded.clone();
        }
        let loaded = self.load(name).await;
        self.loaded.insert(name.to_owned(), loaded.clone());
        loaded
    }

    async fn load(&mut self, name: &str) -> Result<Arc<Loaded>, Problem> {
        match kept::load(&self.renderer.rest, &self.instance.namespace, name).await {
            Ok(Some(rendering)) => Ok(Arc::new(Loaded { objects: rendering?.objects(name) })),
            // It has been deleted. The watch is about to say so too, and the next run renders it again.
            Ok(None) => Err(tasks::under_way()),
            Err(failure) => {
                let message = format!("cannot read the rendered chart: {failure}");
                self.used.failure = Some(failure);
                Err(Problem::new(Phase::Pending, Reason::Retrying, message))
            }
        }
    }

    /// Fails with why the cluster has to wait, unless the Secret that `work` makes is stored.
    fn require(&mut self, inputs: &ChartInputs, name: &str, work: Work) -> Result<(), Problem> {
        if !self.is_stored(name) {
            return Err(self.start(inputs, name, work));
        }
        self.used.names.insert(name.to_owned());
        Ok(())
    }

    /// Returns why the cluster has to wait.
    fn start(&mut self, inputs: &ChartInputs, name: &str, work: Work) -> Problem {
        let location = match self.renderer.sources.admit(&inputs.chart.reference) {
            Ok(location) => location,
            Err(refusal) => return refusal.into(),
        };
        let purpose = match work {
            Work::Fetch { .. } => Purpose::Archive,
            Work::Check { .. } => Purpose::Check,
            Work::Render { .. } => Purpose::Rendering,
        };
        let mut metadata = self.stored.metadata(name, purpose, inputs.chart, self.instance, self.revision);
        if purpose != Purpose::Archive {
            let annotations = metadata.annotations.get_or_insert_default();
            annotations.extend(inputs.values_from_hash.clone().map(|hash| (stored::VALUES_FROM.into(), hash)));
            annotations.extend(inputs.tailored_to.clone().map(|cluster| (stored::TAILORED_TO.into(), cluster)));
        }
        self.used.names.insert(name.to_owned());
        let job = Job { name: name.to_owned(), metadata, work, location, instance: self.instance.clone() };
        self.tasks.ensure(self.renderer, job)
    }
}
