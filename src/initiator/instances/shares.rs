//! Renders each placed cluster's share, and skips that where its mirror is known to hold it already.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    alike::{Alike, Recipe},
    mirrors::{self, Mirrors, Outboxes, RenderedShare, Writes},
    verified::{Evidence, RenderInputs, RenderedFor, Verified, VerifiedMirror},
    waiting::WaitingShare,
};
use crate::{
    api::{InstanceMirrorSpec, Phase, Reason, Source, VolumeClaimPolicy},
    initiator::content::{
        ChartInputs, ChartLookup, Charts, ClusterChart, Pieces, PropagatedObjects, RenderingsUsed, Tasks,
    },
    model::Mirror,
    problem::Problem,
    render::{self, ClusterInputs, Refusal, SecretData, Shared, Tailoring},
    runtime::{failure::Failure, stored::Meta},
    schedule::{self, Member, Placed, Record, ShareChange},
};

pub struct ShareRenderer {
    pub charts: Charts,
    pub pieces: Pieces,
    pub propagated: PropagatedObjects,
}

pub struct ShareRequest<'a> {
    pub source: &'a Source,
    pub instance: &'a Meta,
    pub inputs: schedule::Inputs<'a>,
    pub mirrors: &'a Mirrors,
    /// The instance's own. An earlier revision that takes the place of its spec has `Retain` in `inputs`.
    pub volume_claim_policy: VolumeClaimPolicy,
}

pub struct Rendered<'a> {
    /// One for each placed cluster, in their order.
    pub shares: Vec<RenderedShare<'a>>,
    /// The data of companion Secrets, by name, for the clusters that were rendered.
    pub secrets: BTreeMap<String, SecretData>,
    /// The chart's hooks that are not run.
    pub skipped_hooks: Vec<String>,
    /// By cluster: what its rows should say about how the chart was rendered.
    pub notes: BTreeMap<String, String>,
    pub renderings: RenderingsUsed,
    /// Why pieces could not be stored, if they could not.
    pub piece_failure: Option<Failure>,
}

impl Rendered<'_> {
    /// Takes in what was rendered for other clusters.
    pub fn add(&mut self, mut other: Self) {
        self.shares.append(&mut other.shares);
        self.secrets.append(&mut other.secrets);
        self.notes.append(&mut other.notes);
        self.renderings.names.append(&mut other.renderings.names);
        self.renderings.failure = self.renderings.failure.take().or(other.renderings.failure);
        self.piece_failure = self.piece_failure.take().or(other.piece_failure);
    }
}

/// What is kept about an instance's shares between runs.
#[derive(Default)]
pub struct ShareState {
    verified: Verified,
    chart_tasks: Tasks,
    /// The hashes of the pieces of the last run's shares. One that waits for its turn has no mirror that keeps them.
    pub pieces: BTreeSet<String>,
}

impl ShareState {
    /// Keeps those of `shares` that `record` holds back, and for whose mirrors there are no `writes`.
    pub fn keep_waiting(&mut self, shares: &[RenderedShare], record: &Record, mirrors: &Mirrors, writes: &Writes) {
        for share in shares {
            let cluster = &share.placed.cluster;
            if let Some(content) = &share.content
                && let Some(decided) = record.get(cluster).filter(|decided| decided.hold().is_some())
                && let Some(verified) = self.verified.mirrors.get_mut(cluster)
                && verified.evidence.awaits(content)
                && !writes.contains_key(cluster)
            {
                let mirror = mirrors.get(cluster).map(Arc::as_ref);
                verified.waiting = WaitingShare::of(share, &decided.action, mirror).map(Box::new);
            }
        }
    }
}

impl ShareRenderer {
    pub async fn render<'a>(
        &self,
        request: &ShareRequest<'_>,
        placement: &'a [Placed<'a>],
        outboxes: &Outboxes,
        state: &mut ShareState,
    ) -> Rendered<'a> {
        let ShareRequest { instance, inputs, .. } = *request;
        let propagated = self.propagated.for_spec(inputs.spec, inputs.namespace);
        let rendered_from = RenderInputs {
            uid: instance.uid.clone(),
            generation: instance.generation,
            revision: inputs.revision.number,
            propagated: propagated.iter().flatten().map(Arc::downgrade).collect(),
        };
        if state.verified.rendered_from != rendered_from {
            let cluster_inputs = ClusterInputs::checked(inputs.spec, propagated.as_deref().unwrap_or_default());
            state.verified = Verified { rendered_from, cluster_inputs, mirrors: HashMap::new() };
        }

        let mut pass = Pass {
            request,
            propagated,
            outboxes,
            charts: self.charts.lookup(instance, inputs.revision.number, &mut state.chart_tasks),
            verified: &mut state.verified,
            alike: Alike::default(),
            pieces: &self.pieces,
            stored_pieces: Vec::new(),
            piece_failure: None,
            secrets: BTreeMap::new(),
            notes: BTreeMap::new(),
            skipped_hooks: BTreeSet::new(),
        };
        let mut shares = Vec::with_capacity(placement.len());
        for placed in placement {
            let share = pass.share(placed).await;
            shares.push(share.unwrap_or_else(|problem| RenderedShare::blocked(placed, problem)));
        }
        let Pass { charts, secrets, notes, piece_failure, skipped_hooks, .. } = pass;
        state.pieces = piece_hashes(&shares, request.mirrors);
        let renderings = charts.finish();
        Rendered {
            shares,
            secrets,
            notes,
            piece_failure,
            skipped_hooks: skipped_hooks.into_iter().collect(),
            renderings,
        }
    }
}

fn piece_hashes(shares: &[RenderedShare], mirrors: &Mirrors) -> BTreeSet<String> {
    let mut contents = BTreeSet::new();
    for share in shares {
        let spec = share.content.as_ref().or_else(|| mirrors::running(mirrors.get(&share.placed.cluster)?));
        contents.extend(spec.into_iter().flat_map(InstanceMirrorSpec::contents));
    }
    contents.into_iter().flat_map(|content| &content.0).map(|piece| piece.hash.clone()).collect()
}

/// One pass over an instance's clusters.
struct Pass<'p, 'a> {
    request: &'p ShareRequest<'p>,
    propagated: Result<Vec<Arc<Shared>>, Problem>,
    outboxes: &'p Outboxes,
    charts: ChartLookup<'p>,
    verified: &'p mut Verified,
    alike: Alike<'a>,
    pieces: &'p Pieces,
    /// The names of the pieces that were last found to be stored. Most clusters have the same.
    stored_pieces: Vec<String>,
    piece_failure: Option<Failure>,
    secrets: BTreeMap<String, SecretData>,
    notes: BTreeMap<String, String>,
    skipped_hooks: BTreeSet<String>,
}

impl<'a> Pass<'_, 'a> {
    async fn share(&mut self, placed: &'a Placed<'a>) -> Result<RenderedShare<'a>, Problem> {
        let ShareRequest { inputs, mirrors, .. } = *self.request;
        let member = inputs.fleet.admit(&placed.cluster, inputs.namespace)?;
        let mirror = mirrors.get(&placed.cluster).map(Arc::as_ref);
        if let Some(share) = self.already_verified(placed, member, mirror) {
            return Ok(share);
        }
        self.verified.mirrors.remove(&placed.cluster);

        let rendered_for = self.verified.rendered_for(inputs.spec, placed, member);
        let (mut share, ClusterChart { made_from, note, .. }) =
            self.render(placed, member, mirror, &rendered_for).await?;
        let skipped_hooks = std::mem::take(&mut share.skipped_hooks);
        self.secrets.append(&mut share.secrets);
        self.skipped_hooks.extend(skipped_hooks.iter().cloned());
        self.publish_pieces(&mut share).await?;

        // Which way a chart is rendered depends on what the mirror has, so it is looked at again after a write.
        let is_final = inputs.spec.workload.chart.is_none() || matches!(share.state, ShareChange::Unchanged(_));
        if is_final && let Some(content) = &share.content {
            let evidence = Evidence::of(content);
            let verified = VerifiedMirror { rendered_for, evidence, waiting: None, made_from, note, skipped_hooks };
            self.verified.mirrors.insert(placed.cluster.clone(), verified);
        }
        Ok(share)
    }

    async fn render(
        &mut self,
        placed: &'a Placed<'a>,
        member: &Member,
        mirror: Option<&Mirror>,
        rendered_for: &RenderedFor,
    ) -> Result<(RenderedShare<'a>, ClusterChart), Problem> {
        let ShareRequest { source, inputs, volume_claim_policy, .. } = *self.request;
        let propagated = &self.propagated.clone()?;
        let cluster_inputs = self.verified.cluster_inputs.as_ref().map_err(Refusal::clone)?;
        let tailoring = &mut Tailoring::new(cluster_inputs, &placed.cluster, member);
        let tailored = tailoring.apply(inputs.spec, placed)?;
        let (spec, parties) = (&*tailored.spec, &tailored.placed());

        let chart = match ChartInputs::new(source, spec, parties, propagated, tailoring)? {
            Some(chart) => self.charts.get(&chart, &placed.cluster, member, mirror).await?,
            None => ClusterChart::default(),
        };
        self.notes.extend(chart.note.clone().map(|note| (placed.cluster.clone(), note)));
        let recipe = &Recipe { rendered_for, chart: &chart, mirror };
        if let Some(share) = self.alike.find(inputs.spec, placed, recipe) {
            return Ok((share, chart));
        }
        let input = render::Input {
            source,
            spec,
            placed: parties,
            propagated,
            chart: &chart.rendered.objects,
            member_chart: chart.for_member.as_ref(),
            value_texts: tailoring.value_texts(),
        };
        let share = match RenderedShare::kept_under(volume_claim_policy, placed, &input, member, mirror) {
            Some(share) => share,
            None => RenderedShare::render(placed, &input, member, mirror)?,
        };
        self.alike.remember(inputs.spec, recipe, &share);
        Ok((share, chart))
    }

    /// Stores the share's pieces, and names them in it. Their bytes are let go of, so that a run holds one share's at a
    /// time.
    async fn publish_pieces(&mut self, share: &mut RenderedShare<'_>) -> Result<(), Problem> {
        let packed = std::mem::take(&mut share.packed);
        let Some(content) = share.content.as_mut().filter(|content| content.pieces().next().is_some()) else {
            return Ok(());
        };
        // A failure would come again for each member, and may take a whole deadline each time.
        if self.piece_failure.is_none() {
            match self.pieces.publish(self.request.instance, &share.placed.cluster, content, &packed).await {
                Ok(names) => content.piece_names = names,
                Err(failure) => self.piece_failure = Some(failure),
            }
        }
        match &self.piece_failure {
            Some(failure) => {
                Err(Problem::new(Phase::Pending, Reason::Retrying, format!("cannot store pieces: {failure}")))
            }
            None => Ok(()),
        }
    }

    /// The share as an earlier run rendered it, if neither its mirror nor what it refers to has changed since.
    fn already_verified(
        &mut self,
        placed: &'a Placed<'a>,
        member: &Arc<Member>,
        mirror: Option<&Mirror>,
    ) -> Option<RenderedShare<'a>> {
        self.propagated.as_ref().ok()?;
        let verified = self.verified.find(self.request.inputs.spec, placed, member)?;
        let (instance, cluster) = (self.request.instance, &placed.cluster);
        let mut is_intact = |spec: &InstanceMirrorSpec| {
            self.outboxes.has_companions(cluster, spec)
                && self.pieces.is_published(instance, cluster, spec, &mut self.stored_pieces)
        };
        if let Some(share) = verified.waiting.as_ref().and_then(|waiting| waiting.beside(placed, mirror)) {
            return if is_intact(share.content.as_ref()?) { Some(share) } else { None };
        }
        let (mirror, spec) = (mirror?, mirrors::running(mirror?)?);
        if !(verified.evidence.confirm(&mirror.meta, spec) && is_intact(spec) && self.charts.reuse(&verified.made_from))
        {
            return None;
        }
        verified.waiting = None;
        self.notes.extend(verified.note.clone().map(|note| (cluster.clone(), note)));
        self.skipped_hooks.extend(verified.skipped_hooks.iter().cloned());
        Some(RenderedShare::unchanged(placed, mirror))
    }
}
