//! Renders a cluster's share, compares it with its mirror, and chooses the form that it is sent in. Pure, and the
//! same for the controller and for `diff`.

use std::collections::BTreeMap;

use super::{
    form::Form,
    observed::{delivered, running},
};
use crate::{
    api::{Capability, InstanceDeploymentSpec, InstanceMirrorSpec, VolumeClaimPolicy},
    model::{Mirror, pieces::Cut},
    problem::Problem,
    render::{self, Refusal, SecretData, ValueTexts, hooks},
    schedule::{Member, Placed, Reach, ShareChange},
};

pub struct RenderedShare<'a> {
    pub placed: &'a Placed<'a>,
    /// What the scheduler is told.
    pub state: ShareChange,
    /// What the mirror should hold, with no serial or revision yet. `None` if the share is blocked, or is
    /// known to be what the mirror holds.
    pub content: Option<InstanceMirrorSpec>,
    /// The data of its companion Secrets, by name. Empty where nothing was rendered.
    pub secrets: BTreeMap<String, SecretData>,
    /// The content of its `packed`. Empty where nothing was rendered.
    pub packed: Cut,
    /// The runs of its chart's hooks that will not take place. Empty where nothing was rendered.
    pub skipped_hooks: Vec<String>,
    /// Its mirror is known to have its replicas already.
    pub has_its_counts: bool,
}

impl<'a> RenderedShare<'a> {
    pub fn blocked(placed: &'a Placed<'a>, problem: Problem) -> Self {
        Self::without_content(placed, ShareChange::Blocked(problem))
    }

    /// For a share that is known to be what `mirror` holds.
    pub fn unchanged(placed: &'a Placed<'a>, mirror: &Mirror) -> Self {
        Self::without_content(placed, ShareChange::Unchanged(delivered(mirror)))
    }

    pub fn without_content(placed: &'a Placed<'a>, state: ShareChange) -> Self {
        Self {
            placed,
            state,
            content: None,
            secrets: BTreeMap::new(),
            packed: Cut::default(),
            skipped_hooks: Vec::new(),
            has_its_counts: false,
        }
    }

    /// This share for another cluster, which is rendered from the same and whose `mirror` holds the same. The data of its
    /// companions and pieces is not repeated.
    pub fn repeated_for(&self, placed: &'a Placed<'a>, mirror: Option<&Mirror>) -> Self {
        let state = match (&self.state, mirror) {
            (ShareChange::Unchanged(_), Some(mirror)) => ShareChange::Unchanged(delivered(mirror)),
            (ShareChange::Rescaled(_), Some(mirror)) => ShareChange::Rescaled(delivered(mirror)),
            (state, _) => state.clone(),
        };
        let (content, skipped_hooks) = (self.content.clone(), self.skipped_hooks.clone());
        Self { content, skipped_hooks, ..Self::without_content(placed, state) }
    }

    /// `placed` is that of `input`. The first release sent no delete or rollback hooks. They are left out for a member
    /// that cannot run them, and for as long as adding them would be the mirror's only change.
    pub fn render(
        placed: &'a Placed<'a>,
        input: &render::Input,
        member: &Member,
        mirror: Option<&Mirror>,
    ) -> Result<Self, Refusal> {
        let can_run_all = runs_all_hooks(member, mirror);
        if can_run_all && !input.chart.iter().any(hooks::is_unlisted) {
            return Self::render_as_given(placed, input, member, mirror);
        }
        let (unlisted, listed): (Vec<_>, Vec<_>) = input.chart.iter().cloned().partition(hooks::is_unlisted);
        let without = Self::render_as_given(placed, &render::Input { chart: &listed, ..*input }, member, mirror);
        if !can_run_all {
            return Ok(Self { skipped_hooks: hooks::unlisted_runs(input.chart), ..without? });
        }
        match without {
            Ok(share) if matches!(share.state, ShareChange::Unchanged(_) | ShareChange::Rescaled(_)) => {
                Ok(Self { skipped_hooks: hooks::unlisted_runs(&unlisted), ..share })
            }
            _ => Self::render_as_given(placed, input, member, mirror),
        }
    }

    /// The share under the instance's `own` policy, if `input` has another and the mirror holds that share already. An
    /// automatic rollback sends `Retain` to spare claims, and such a cluster loses none: the failed revision never
    /// reached it, or the first release rolled it back. A new digest would only ask it for an approval.
    pub fn kept_under(
        own: VolumeClaimPolicy,
        placed: &'a Placed<'a>,
        input: &render::Input,
        member: &Member,
        mirror: Option<&Mirror>,
    ) -> Option<Self> {
        if input.spec.volume_claim_policy == own || running(mirror?)?.volume_claim_policy != own {
            return None;
        }
        let spec = &InstanceDeploymentSpec { volume_claim_policy: own, ..input.spec.clone() };
        let share = Self::render(placed, &render::Input { spec, ..*input }, member, mirror).ok()?;
        matches!(share.state, ShareChange::Unchanged(_) | ShareChange::Rescaled(_)).then_some(share)
    }

    fn render_as_given(
        placed: &'a Placed<'a>,
        input: &render::Input,
        member: &Member,
        mirror: Option<&Mirror>,
    ) -> Result<Self, Refusal> {
        let rendered = render::render_update(input, mirror.and_then(running))?;
        Ok(Self {
            secrets: rendered.companions,
            ..Self::compare(placed, rendered.spec, input.value_texts, member, mirror)
        })
    }

    /// A mirror keeps its form, and so its digest, until its content changes. A new digest would ask for a new
    /// approval on every member that is upgraded.
    pub(super) fn compare(
        placed: &'a Placed<'a>,
        content: InstanceMirrorSpec,
        values: &ValueTexts,
        member: &Member,
        mirror: Option<&Mirror>,
    ) -> Self {
        let share =
            |state, (content, packed)| Self { content: Some(content), packed, ..Self::without_content(placed, state) };
        let chosen = Form::choose(&content, values, member);
        let mut state = ShareChange::Changed;
        if let Some((mirror, old)) = mirror.and_then(|mirror| Some((mirror, running(mirror)?))) {
            let form = match &chosen {
                _ if !Form::of(old).is_unreadable_to(member) => Form::of(old),
                Ok(chosen) => *chosen,
                Err(problem) => return Self::blocked(placed, problem.clone()),
            };
            let (sealed, packed) = form.seal(&content, values);
            if sealed.digest == old.digest {
                return share(ShareChange::Unchanged(delivered(mirror)), (sealed, packed));
            }
            if render::is_rescaled(old, &sealed, placed) {
                state = ShareChange::Rescaled(delivered(mirror));
            }
            if chosen == Ok(form) {
                return share(state, (sealed, packed));
            }
        }
        match chosen {
            Ok(form) => share(state, form.seal(&content, values)),
            Err(problem) => Self::blocked(placed, problem),
        }
    }
}

/// A MemberCluster that was made again lists no capabilities until the next heartbeat, so its mirror tells meanwhile.
fn runs_all_hooks(member: &Member, mirror: Option<&Mirror>) -> bool {
    let was_sent_them = mirror.and_then(running).is_some_and(|spec| spec.capabilities.contains(&Capability::HelmHooks));
    member.capabilities.contains(&Capability::HelmHooks) || (member.reach != Reach::Fresh && was_sent_them)
}

/// The shares as [`crate::schedule::schedule`] takes them.
pub fn states<'a>(shares: &'a [RenderedShare<'a>]) -> Vec<(&'a Placed<'a>, &'a ShareChange)> {
    shares.iter().map(|share| (share.placed, &share.state)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::{Hook, Source},
        initiator::instances::samples,
        render::ChartObject,
        schedule,
    };

    #[test]
    fn an_automatic_rollback_leaves_alone_a_mirror_that_has_the_earlier_revision() {
        let source = &Source { initiator: "alice".into(), namespace: "risk".into(), name: "web".into() };
        let spec = |name: &str, policy: &str| -> InstanceDeploymentSpec {
            let manifests = json!([{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}}]);
            let spec = json!({"parties": [{"cluster": "bob"}], "manifests": manifests, "volumeClaimPolicy": policy});
            serde_json::from_value(spec).unwrap()
        };
        let (fallback, member) = (spec("earlier", "Retain"), &Member::default());
        let placed = &schedule::place_named(&fallback).unwrap()[0];
        let input = render::Input::new(source, &fallback, placed);
        for (name, is_kept) in [("earlier", true), ("failed", false)] {
            let running = render::Input { spec: &spec(name, "Delete"), ..input };
            let sent = RenderedShare::render(placed, &running, member, None).unwrap().content.unwrap();
            let mirror = samples::mirror(&sent, json!(null));
            let kept = RenderedShare::kept_under(VolumeClaimPolicy::Delete, placed, &input, member, Some(&mirror));
            assert_eq!(kept.and_then(|share| share.content), is_kept.then_some(sent));
        }
    }

    #[test]
    fn delete_hooks_reach_only_a_member_that_runs_them_and_only_with_a_change() {
        let source = Source { initiator: "alice".into(), namespace: "risk".into(), name: "web".into() };
        let spec: InstanceDeploymentSpec = serde_json::from_value(json!({"parties": [{"cluster": "bob"}]})).unwrap();
        let placed = &schedule::place_named(&spec).unwrap()[0];
        let share = |text: &str, capabilities: &[Capability], mirror: Option<&Mirror>| {
            let plain =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": text}});
            let metadata = json!({"name": "bye", "annotations": {hooks::ANNOTATION: "pre-delete"}});
            let farewell = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata});
            let hook = Some(Hook { events: Vec::new(), weight: 0, release: "r".into() });
            let chart =
                &[ChartObject { manifest: plain.into(), hook: None }, ChartObject { manifest: farewell.into(), hook }];
            let input = render::Input { chart, ..render::Input::new(&source, &spec, placed) };
            let member = Member { reach: Reach::Fresh, capabilities: capabilities.to_vec(), ..Member::default() };
            let share = RenderedShare::render(placed, &input, &member, mirror).unwrap();
            (share.content.unwrap(), share.skipped_hooks)
        };
        let (first, skipped) = share("1", &[], None);
        assert_eq!((first.objects.len(), &skipped[..]), (1, &["Job/bye (pre-delete)".to_owned()][..]));

        let (mirror, upgraded) = (samples::mirror(&first, json!(null)), [Capability::Protocol2, Capability::HelmHooks]);
        assert_eq!(share("1", &upgraded, Some(&mirror)), (first, skipped));
        let (changed, skipped) = share("2", &upgraded, Some(&mirror));
        assert_eq!((changed.objects.len(), changed.capabilities, skipped.len()), (2, vec![Capability::HelmHooks], 0));
    }
}
