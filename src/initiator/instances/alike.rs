//! Lets clusters that get the same share have one rendering between them. An add-on of some mebibytes takes a tenth of a
//! second to render, and is the same on hundreds of clusters.

use std::sync::Arc;

use super::{
    mirrors::{RenderedShare, running},
    verified::RenderedFor,
};
use crate::{
    api::{InstanceDeploymentSpec, InstanceMirrorSpec},
    initiator::content::ClusterChart,
    model::Mirror,
    schedule::{Placed, ShareChange},
};

/// How many different shares are remembered. An instance whose shares all differ compares each with this many.
const REMEMBERED: usize = 8;

/// All that one cluster's share is made from, besides the instance and the cluster's name.
pub struct Recipe<'r> {
    pub rendered_for: &'r RenderedFor,
    pub chart: &'r ClusterChart,
    pub mirror: Option<&'r Mirror>,
}

/// The shares that one run has rendered last.
#[derive(Default)]
pub struct Alike<'a>(Vec<Remembered<'a>>);

struct Remembered<'a> {
    rendered_for: RenderedFor,
    chart: ClusterChart,
    running: Option<InstanceMirrorSpec>,
    share: RenderedShare<'a>,
}

impl<'a> Alike<'a> {
    pub fn find(
        &self,
        spec: &InstanceDeploymentSpec,
        placed: &'a Placed<'a>,
        recipe: &Recipe,
    ) -> Option<RenderedShare<'a>> {
        if names_its_cluster(spec, placed) {
            return None;
        }
        let alike = self.0.iter().find(|earlier| {
            earlier.rendered_for.is_like(recipe.rendered_for)
                && is_same_chart(&earlier.chart, recipe.chart)
                && earlier.running.as_ref() == recipe.mirror.and_then(running)
        })?;
        Some(alike.share.repeated_for(placed, recipe.mirror))
    }

    pub fn remember(&mut self, spec: &InstanceDeploymentSpec, recipe: &Recipe, share: &RenderedShare<'a>) {
        if names_its_cluster(spec, share.placed) || matches!(share.state, ShareChange::Blocked(_)) {
            return;
        }
        self.0.truncate(REMEMBERED - 1);
        let remembered = Remembered {
            rendered_for: recipe.rendered_for.clone(),
            chart: recipe.chart.clone(),
            running: recipe.mirror.and_then(running).cloned(),
            share: share.repeated_for(share.placed, recipe.mirror),
        };
        self.0.insert(0, remembered);
    }
}

/// Whether rendering may read the cluster's name: a template's pods are told it, and a placeholder can stand for it.
fn names_its_cluster(spec: &InstanceDeploymentSpec, placed: &Placed) -> bool {
    spec.workload.template.is_some() || spec.workload.substitute || spec.restarts.clusters.contains_key(&placed.cluster)
}

/// A run loads each stored rendering once.
fn is_same_chart(one: &ClusterChart, other: &ClusterChart) -> bool {
    let have_no_objects = one.rendered.objects.is_empty() && other.rendered.objects.is_empty();
    one.for_member == other.for_member && (have_no_objects || Arc::ptr_eq(&one.rendered, &other.rendered))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::{Capability, Source},
        initiator::instances::{samples, verified::Verified},
        render::{self, ClusterInputs, Tailoring},
        schedule::{Member, Reach, place_named},
    };

    /// Which of the clusters repeat an earlier one's share. Each that does must get what rendering gives it.
    fn repeats(changes: Value, members: [Member; 3], reports: [Option<Value>; 3]) -> Vec<bool> {
        let mut spec = json!({
            "parties": [{"cluster": "a"}],
            "manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"k": "${cluster.name}"}}],
        });
        json_patch::merge(&mut spec, &changes);
        let spec: &InstanceDeploymentSpec = &serde_json::from_value(spec).unwrap();
        let first = place_named(spec).unwrap().remove(0);
        let placement = ["a", "b", "c"].map(|cluster| Placed { cluster: cluster.into(), ..first.clone() });
        let verified = Verified { cluster_inputs: ClusterInputs::checked(spec, &[]), ..Verified::default() };
        let source = &Source { initiator: "alice".into(), namespace: "risk".into(), name: "web".into() };

        let (mut alike, mut repeats) = (Alike::default(), Vec::new());
        for ((placed, member), report) in placement.iter().zip(members.map(Arc::new)).zip(reports) {
            let mut tailoring = Tailoring::new(verified.cluster_inputs.as_ref().unwrap(), &placed.cluster, &member);
            let tailored = tailoring.apply(spec, placed).unwrap();
            let parties = tailored.placed();
            let input = render::Input::new(source, &tailored.spec, &parties);
            let render = |mirror| RenderedShare::render(placed, &input, &member, mirror).unwrap();
            let mirror = report.map(|report| samples::mirror(&render(None).content.unwrap(), report));
            let rendered = render(mirror.as_deref());

            let rendered_for = &verified.rendered_for(spec, placed, &member);
            let recipe = &Recipe { rendered_for, chart: &ClusterChart::default(), mirror: mirror.as_deref() };
            let repeated = alike.find(spec, placed, recipe);
            if let Some(repeated) = &repeated {
                assert_eq!((&repeated.state, &repeated.content), (&rendered.state, &rendered.content));
            }
            repeats.push(repeated.is_some());
            alike.remember(spec, recipe, &rendered);
        }
        repeats
    }

    #[test]
    fn a_share_is_repeated_only_where_rendering_would_give_the_same() {
        let plain = || Member { reach: Reach::Fresh, ..Member::default() };
        let (same, new) = (|| [plain(), plain(), plain()], || [None, None, None]);
        assert_eq!(repeats(json!({}), same(), new()), [false, true, true]);

        let reports = [None, Some(json!({})), Some(json!({"phase": "Failed"}))];
        assert_eq!(repeats(json!({}), same(), reports), [false, false, true]);
        let newer = Member { capabilities: vec![Capability::Protocol2], ..plain() };
        assert_eq!(repeats(json!({}), [plain(), newer, plain()], new()), [false, false, true]);

        let patches = json!([{"target": {"kind": "ConfigMap"}, "patch": [{"op": "remove", "path": "/data"}]}]);
        let overrides = json!({"overrides": [{"selector": {"matchLabels": {"env": "prod"}}, "patches": patches}]});
        let prod = Member { labels: [("env".into(), "prod".into())].into(), ..plain() };
        assert_eq!(repeats(overrides, [plain(), prod.clone(), prod], new()), [false, false, true]);

        let template = json!({"template": {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}});
        for names_it in [template, json!({"substitute": true})] {
            assert_eq!(repeats(names_it, same(), new()), [false; 3]);
        }
    }
}
