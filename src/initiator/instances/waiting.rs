//! Keeps the share of a cluster that waits for its turn. A gate may stay closed for days with most of a fleet behind it,
//! and each report would otherwise have all those shares rendered again.

use super::mirrors::RenderedShare;
use crate::{
    api::InstanceMirrorSpec,
    model::Mirror,
    schedule::{Action, Placed, ShareChange},
};

pub struct WaitingShare {
    content: InstanceMirrorSpec,
    /// The UID and generation of the mirror that it was compared with, if there was one.
    compared_with: Option<(String, i64)>,
    has_its_counts: bool,
}

impl WaitingShare {
    /// For a run that has decided on `action`, and has found nothing to write to `mirror`. A share with companions is not
    /// kept, since its delivery needs their data.
    pub fn of(share: &RenderedShare, action: &Action, mirror: Option<&Mirror>) -> Option<Self> {
        let content = share.content.as_ref()?;
        if share.state != ShareChange::Changed || content.companions().next().is_some() {
            return None;
        }
        Some(Self {
            content: content.clone(),
            compared_with: mirror.map(|mirror| (mirror.meta.uid.clone(), mirror.meta.generation)),
            has_its_counts: matches!(action, Action::ScaleOnly(_)),
        })
    }

    /// The share, unless the mirror's spec has changed since.
    pub fn beside<'a>(&self, placed: &'a Placed<'a>, mirror: Option<&Mirror>) -> Option<RenderedShare<'a>> {
        let then = self.compared_with.as_ref().map(|(uid, generation)| (uid, *generation));
        if then != mirror.map(|mirror| (&mirror.meta.uid, mirror.meta.generation)) {
            return None;
        }
        Some(RenderedShare {
            content: Some(self.content.clone()),
            has_its_counts: self.has_its_counts,
            ..RenderedShare::without_content(placed, ShareChange::Changed)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::{MirrorObject, Reason},
        initiator::instances::samples,
        problem::Problem,
    };

    #[test]
    fn a_waiting_share_is_kept_until_its_mirror_changes_and_never_with_secrets() {
        let placed = &Placed { cluster: "bob".into(), parties: Vec::new() };
        let share = |secret| {
            let objects = vec![MirrorObject { secret, ..MirrorObject::new(json!({"kind": "Secret"})) }];
            let content = Some(InstanceMirrorSpec { objects, ..Default::default() });
            RenderedShare { content, ..RenderedShare::without_content(placed, ShareChange::Changed) }
        };
        let problem = Problem::failed(Reason::Other, "");
        let (scaled, held) = (&Action::ScaleOnly(problem.clone()), &Action::Hold(problem));
        let mirror = &*samples::mirror(&InstanceMirrorSpec::default(), json!(null));
        assert!(WaitingShare::of(&share(Some("companion".into())), scaled, Some(mirror)).is_none());

        for (action, has_its_counts) in [(scaled, true), (held, false)] {
            let waiting = WaitingShare::of(&share(None), action, Some(mirror)).unwrap();
            let kept = waiting.beside(placed, Some(mirror)).unwrap();
            assert_eq!((kept.content, kept.has_its_counts), (share(None).content, has_its_counts));

            let mut edited = mirror.clone();
            edited.meta.generation += 1;
            assert!(waiting.beside(placed, Some(&edited)).is_none() && waiting.beside(placed, None).is_none());
        }
    }
}
