//! What the controller would write to an instance's mirrors, by the same scheduler, renderer and planner.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result};

use super::{
    effect::{Effect, Effects},
    files::Subject,
    live, stages,
};
use crate::{
    api::{Chart, InstanceDeploymentSpec, InstanceMirror, InstanceMirrorSpec, Source, labels, names},
    chart::Cluster,
    cli::{
        chart_changes::{Setting, Unstored},
        dependencies::{self, Missing},
        instance,
        member::Connection,
    },
    initiator::{
        content::{self, ChartInputs, ChartPreview},
        instances::mirrors::{self, Mirrors, RenderedShare},
    },
    model::{Mirror, pieces},
    render::{self, ClusterInputs, Refusal, Shared, Tailoring},
    runtime::{clock, path::Path, rest::Rest},
    schedule::{self, Fleet, Placed},
};

/// Why there is no share to compare.
#[derive(Debug, thiserror::Error)]
enum Unrendered {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// It would come again for each cluster, and a fetch or a run of helm takes long.
    #[error(transparent)]
    Chart(anyhow::Error),
}

pub struct Preview<'a> {
    pub rest: &'a Rest,
    pub fleet: &'a Fleet,
    pub source: &'a Source,
    pub deselected_from: &'a (dyn Fn(&str) -> usize + Sync),
    pub propagated: &'a [Arc<Shared>],
    /// The members that are compared with what runs there, and not with their mirrors.
    pub live: &'a BTreeMap<String, Connection>,
}

impl Preview<'_> {
    /// The clusters that the change has an effect on in the end, whatever it has to wait for.
    pub async fn effects(&self, subject: &Subject) -> Result<Effects> {
        let spec = &InstanceDeploymentSpec { suspend: false, rollout: None, ..subject.after.clone() };
        let mirrors = self.mirrors().await?;
        let dependencies =
            dependencies::read(self.rest, &self.source.namespace, spec, Missing::PlacedEverywhere).await?;
        let inputs = schedule::Inputs {
            spec,
            namespace: &self.source.namespace,
            name: &self.source.name,
            uid: &subject.uid,
            generation: subject.generation,
            revision: schedule::Revision::default(),
            versions: schedule::Versions::default(),
            fleet: self.fleet,
            previous: &mirrors::previous(subject.status.as_ref(), &mirrors),
            promotions: &[],
            deselected_from: self.deselected_from,
            dependencies: &dependencies,
            // The stand-ins stay as the controller has them.
            hearing: schedule::Hearing { since: clock::now(), notices_within: Duration::MAX },
            now: clock::now(),
        };
        let bulk_removal = inputs.place()?.bulk_removal().map(str::to_owned);
        let placement = inputs.place_in_the_end()?;
        let clusters = placement.on_this_revision();
        let charts = match spec.workload.chart {
            Some(_) => Some(ChartPreview::new(self.rest, self.source).await?),
            None => None,
        };
        let cluster_inputs = &ClusterInputs::checked(spec, self.propagated)?;
        let (mut shares, mut refusals) = (Vec::new(), BTreeMap::new());
        for placed in &clusters {
            let mirror = mirrors.get(&placed.cluster).map(Arc::as_ref);
            match self.share(spec, cluster_inputs, placed, mirror, charts.as_ref()).await {
                Ok(share) => shares.push(share),
                Err(Unrendered::Refused(refusal)) => {
                    shares.push(RenderedShare::blocked(placed, refusal.clone().into()));
                    refusals.insert(&placed.cluster, refusal);
                }
                Err(Unrendered::Chart(error)) => return Err(error.context(format!("on {}", placed.cluster))),
            }
        }
        let decision = schedule::schedule(&inputs, placement, &mirrors::states(&shares));
        let writes = mirrors::plan_delivery(self.source, &inputs, &decision, &shares, &mirrors);

        let mut effects = Vec::new();
        let chart = charts.as_ref().zip(spec.workload.chart.as_ref());
        for cluster in decision.record.clusters() {
            let old = mirrors.get(&cluster.name).and_then(|mirror| mirrors::running(mirror));
            let share = shares.iter().find(|share| share.placed.cluster == cluster.name);
            if let Some(refusal) = refusals.remove(&cluster.name) {
                effects.push((cluster.name.clone(), Effect::Refused(refusal)));
            } else if cluster.is_placed()
                && let Some(problem) = cluster.hold()
            {
                effects.push((cluster.name.clone(), Effect::Blocked(problem.clone())));
            } else if let Some((member, share)) = self.live.get(&cluster.name).zip(share)
                && let Some(content) = &share.content
            {
                let whole = self.whole_share(content, share, chart, old).await?;
                let changes = live::changes(member, whole).await.with_context(|| format!("on {}", cluster.name))?;
                effects.push((cluster.name.clone(), Effect::Live(changes)));
            } else if let Some(new) = writes.get(&cluster.name).and_then(|write| write.spec()) {
                effects.push((cluster.name.clone(), self.change(&cluster.name, old, new, share, chart).await?));
            }
        }
        let stage_holds = stages::holds(subject, &inputs, &shares, self.propagated)?;
        Ok(Effects { clusters: effects, bulk_removal, stage_holds })
    }

    /// What deleting an instance with this spec does in the end.
    pub async fn effects_of_deleting(&self, spec: &InstanceDeploymentSpec) -> Result<Vec<(String, Effect)>> {
        let mut effects = Vec::new();
        for (cluster, mirror) in &self.mirrors().await? {
            let Some(old) = mirrors::running(mirror) else { continue };
            let mut tombstone = old.tombstone(spec.deletion_policy);
            tombstone.volume_claim_policy = spec.volume_claim_policy;
            effects.push((cluster.clone(), self.change(cluster, Some(old), &tombstone, None, None).await?));
        }
        Ok(effects)
    }

    /// The change from `old` to `new`, with their packed objects and their charts' if those may differ. `share` is what
    /// `new` was made from.
    async fn change(
        &self,
        cluster: &str,
        old: Option<&InstanceMirrorSpec>,
        new: &InstanceMirrorSpec,
        share: Option<&RenderedShare<'_>>,
        chart: Option<(&ChartPreview<'_>, &Chart)>,
    ) -> Result<Effect> {
        let (mut old, mut new) = (old.cloned(), new.clone());
        if old.as_ref().is_none_or(|old| old.packed != new.packed) {
            new = pieces::whole(&new, share.map(|share| share.packed.bytes()).unwrap_or_default())?;
            if let Some(old) = &mut old {
                *old = pieces::read_whole(self.rest, &self.source.namespace, old).await?;
            }
        }
        self.add_chart_objects(old.as_mut(), &mut new, cluster, share, chart).await?;
        Ok(Effect::Change { old: old.map(Box::new), new: Box::new(new) })
    }

    /// `content` is that of `share`, and `old` what the cluster has now.
    async fn whole_share<'c>(
        &self,
        content: &InstanceMirrorSpec,
        share: &RenderedShare<'_>,
        chart: Option<(&'c ChartPreview<'_>, &Chart)>,
        old: Option<&InstanceMirrorSpec>,
    ) -> Result<live::Share<'c>> {
        let spec = if old.is_some_and(|old| old.packed == content.packed) {
            pieces::read_whole(self.rest, &self.source.namespace, content).await?
        } else {
            pieces::whole(content, share.packed.bytes())?
        };
        let archive = match chart {
            Some((preview, chart)) if spec.chart.is_some() => Some(preview.archive(chart).await?.1.as_slice()),
            _ => None,
        };
        Ok(live::Share { spec, companions: share.secrets.clone(), archive, is_running: old.is_some() })
    }

    /// Adds the objects of a chart that the member renders, if they may differ.
    async fn add_chart_objects(
        &self,
        old: Option<&mut InstanceMirrorSpec>,
        new: &mut InstanceMirrorSpec,
        cluster: &str,
        share: Option<&RenderedShare<'_>>,
        chart: Option<(&ChartPreview<'_>, &Chart)>,
    ) -> Result<()> {
        let old_chart = old.as_ref().and_then(|old| old.chart.as_ref());
        if (old_chart.is_none() && new.chart.is_none()) || old.as_ref().is_some_and(|old| old.digest == new.digest) {
            return Ok(());
        }
        let mut unstored = Unstored::default();
        if let (Some(sent), Some((preview, chart))) = (&new.chart, chart) {
            unstored.archive = Some(&preview.archive(chart).await?.1);
            unstored.secret_values = sent.secret_values.as_ref().and_then(|name| share?.secrets.get(name));
        }
        let (namespace, outbox) = (&self.source.namespace, &names::outbox(cluster));
        let cluster = self.fleet.get(cluster).map_or(Cluster::Assumed(None), content::cluster_of);
        let setting =
            Setting { rest: self.rest, pieces_in: namespace, companions_in: outbox, home: namespace, cluster };
        setting.add_objects(old, new, &unstored).await;
        Ok(())
    }

    async fn mirrors(&self) -> Result<Mirrors> {
        let name = names::mirror(&self.source.namespace, &self.source.name);
        let path = Path::all::<InstanceMirror>().labelled(&format!("{}={}", labels::BOX, labels::OUTBOX)).named(&name);
        let listed = instance::list::<Mirror>(self.rest, &path).await?.into_iter();
        let by_member =
            listed.filter_map(|mirror| Some((names::member_of(&mirror.meta.namespace)?.to_owned(), Arc::new(mirror))));
        Ok(by_member.collect())
    }

    async fn share<'p>(
        &self,
        spec: &InstanceDeploymentSpec,
        cluster_inputs: &ClusterInputs,
        placed: &'p Placed<'p>,
        mirror: Option<&Mirror>,
        charts: Option<&ChartPreview<'_>>,
    ) -> Result<RenderedShare<'p>, Unrendered> {
        let Self { fleet, source, propagated, .. } = *self;
        let member = match fleet.admit(&placed.cluster, &source.namespace) {
            Ok(member) => member,
            Err(problem) => return Ok(RenderedShare::blocked(placed, problem)),
        };
        let tailoring = &mut Tailoring::new(cluster_inputs, &placed.cluster, member);
        let tailored = tailoring.apply(spec, placed)?;
        let (spec, parties) = (&*tailored.spec, &tailored.placed());
        let (chart, member_chart) = match charts.zip(ChartInputs::new(source, spec, parties, propagated, tailoring)?) {
            Some((charts, inputs)) => {
                charts.for_cluster(&inputs, &placed.cluster, member, mirror).await.map_err(Unrendered::Chart)?
            }
            None => Default::default(),
        };
        let input = render::Input {
            source,
            spec,
            placed: parties,
            propagated,
            chart: &chart,
            member_chart: member_chart.as_ref(),
            value_texts: tailoring.value_texts(),
        };
        Ok(RenderedShare::render(placed, &input, member, mirror)?)
    }
}
