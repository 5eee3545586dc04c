//! Remembers what each cluster's share was rendered as. With 1,000 members, one report or one changed label would
//! otherwise cost 1,000 renderings.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use super::waiting::WaitingShare;
use crate::{
    api::{InstanceDeploymentSpec, InstanceMirrorSpec, names},
    render::{ClusterInputs, Refusal, Shared},
    runtime::stored::Meta,
    schedule::{Member, Placed, Reach},
};

pub struct Verified {
    pub rendered_from: RenderInputs,
    /// Those of the spec of `rendered_from`.
    pub cluster_inputs: Result<ClusterInputs, Refusal>,
    /// By cluster.
    pub mirrors: HashMap<String, VerifiedMirror>,
}

impl Default for Verified {
    fn default() -> Self {
        Self {
            rendered_from: RenderInputs::default(),
            cluster_inputs: Ok(ClusterInputs::default()),
            mirrors: HashMap::new(),
        }
    }
}

/// Stands for all that every share is rendered from. A cache replaces an object's `Arc` when it changes.
#[derive(Default)]
pub struct RenderInputs {
    pub uid: String,
    pub generation: i64,
    pub revision: i64,
    pub propagated: Vec<Weak<Shared>>,
}

impl PartialEq for RenderInputs {
    fn eq(&self, other: &Self) -> bool {
        self.uid == other.uid
            && self.generation == other.generation
            && self.revision == other.revision
            && self.propagated.iter().map(Weak::as_ptr).eq(other.propagated.iter().map(Weak::as_ptr))
    }
}

pub struct VerifiedMirror {
    pub rendered_for: RenderedFor,
    pub evidence: Evidence,
    /// The share itself, while its cluster may not have it yet.
    pub waiting: Option<Box<WaitingShare>>,
    /// The stored Secrets of the chart that it was made from.
    pub made_from: Vec<String>,
    pub note: Option<String>,
    pub skipped_hooks: Vec<String>,
}

/// How to tell that a mirror holds the share that was rendered.
pub enum Evidence {
    /// The share was new, and this run may write it.
    Content { digest: String, piece_names: Vec<String> },
    /// This version of the mirror was found to hold it.
    Mirror { uid: String, generation: i64 },
}

impl Evidence {
    pub fn of(share: &InstanceMirrorSpec) -> Self {
        Self::Content { digest: share.digest.clone(), piece_names: share.piece_names.clone() }
    }

    /// Whether it is of this share, which no mirror has been found to hold.
    pub fn awaits(&self, share: &InstanceMirrorSpec) -> bool {
        matches!(self, Self::Content { digest, .. } if *digest == share.digest)
    }

    /// Whether the mirror holds the share. Its spec is hashed once, since an edit can leave its digest as it was.
    pub fn confirm(&mut self, mirror: &Meta, spec: &InstanceMirrorSpec) -> bool {
        if let Self::Content { digest, piece_names } = self
            && spec.digest == *digest
            && spec.piece_names == *piece_names
            && spec.computed_digest() == *digest
        {
            *self = Self::Mirror { uid: mirror.uid.clone(), generation: mirror.generation };
        }
        matches!(self, Self::Mirror { uid, generation } if *uid == mirror.uid && *generation == mirror.generation)
    }
}

/// Stands for what one share alone is rendered from.
#[derive(Clone)]
pub struct RenderedFor {
    /// Stand-ins and handovers change this while the spec and the fleet stay as they are.
    parties: Vec<(usize, Option<i32>)>,
    member_digest: String,
    /// Only a fresh member's capabilities are believed. So what suits it suits it when it falls silent too, and an
    /// outage costs no rendering.
    was_fresh: bool,
    /// The last version of the member that was found to have that digest.
    member: Weak<Member>,
}

impl RenderedFor {
    /// Whether the two have nothing to tell them apart but their clusters' names.
    pub fn is_like(&self, other: &Self) -> bool {
        self.parties == other.parties && self.member_digest == other.member_digest && self.was_fresh == other.was_fresh
    }
}

impl Verified {
    pub fn rendered_for(&self, spec: &InstanceDeploymentSpec, placed: &Placed, member: &Arc<Member>) -> RenderedFor {
        RenderedFor {
            parties: entries_and_counts(placed).collect(),
            member_digest: member_digest(spec, self.cluster_inputs.as_ref().ok(), placed, member),
            was_fresh: member.reach == Reach::Fresh,
            member: Arc::downgrade(member),
        }
    }

    /// The cluster's mirror, unless its parties or something that its share takes from the member has changed.
    pub fn find(
        &mut self,
        spec: &InstanceDeploymentSpec,
        placed: &Placed,
        member: &Arc<Member>,
    ) -> Option<&mut VerifiedMirror> {
        let verified = self.mirrors.get_mut(&placed.cluster)?;
        let then = &mut verified.rendered_for;
        if !then.parties.iter().copied().eq(entries_and_counts(placed)) {
            return None;
        }
        if then.member.as_ptr() != Arc::as_ptr(member) {
            if (member.reach == Reach::Fresh && !then.was_fresh)
                || then.member_digest != member_digest(spec, self.cluster_inputs.as_ref().ok(), placed, member)
            {
                return None;
            }
            then.member = Arc::downgrade(member);
        }
        Some(verified)
    }
}

fn entries_and_counts(placed: &Placed) -> impl Iterator<Item = (usize, Option<i32>)> {
    placed.parties.iter().map(|party| (party.entry_index, party.replicas))
}

/// Stands for all that rendering reads of a member, but for its reach. It is never stored.
fn member_digest(
    spec: &InstanceDeploymentSpec,
    inputs: Option<&ClusterInputs>,
    placed: &Placed,
    member: &Member,
) -> String {
    let Member { kubernetes_version, capabilities, charts, .. } = member;
    let charts = if spec.workload.chart.is_some() { charts.as_ref() } else { None };
    let labels_and_values = inputs.and_then(|inputs| inputs.digest(placed, member));
    names::hash(format!("{:?}", (kubernetes_version, capabilities, charts, labels_and_values)).as_bytes(), 16)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::Capability, schedule::place_named};

    #[test]
    fn a_share_is_rendered_again_only_for_what_it_reads_of_its_member() {
        let spec =
            json!({"substitute": true, "config": {"f": "${cluster.values.read}"}, "parties": [{"cluster": "bob"}]});
        let spec = &serde_json::from_value(spec).unwrap();
        let placed = &place_named(spec).unwrap()[0];
        let mut verified = Verified { cluster_inputs: ClusterInputs::checked(spec, &[]), ..Verified::default() };
        let one = |key: &str| [(key.to_owned(), "1".to_owned())].into();
        let fresh = Member { reach: Reach::Fresh, ..Member::default() };
        let lost = Member { reach: Reach::Lost(None), ..Member::default() };
        for (then, now, is_kept) in [
            (&fresh, Member { values: one("other"), labels: one("read"), ..fresh.clone() }, true),
            (&fresh, Member { values: one("read"), ..fresh.clone() }, false),
            (&fresh, Member { capabilities: vec![Capability::HelmHooks], ..fresh.clone() }, false),
            (&fresh, lost.clone(), true),
            (&lost, fresh.clone(), false),
        ] {
            let rendered_for = verified.rendered_for(spec, placed, &Arc::new(then.clone()));
            let (evidence, (made_from, skipped_hooks)) = (Evidence::of(&Default::default()), Default::default());
            let mirror = VerifiedMirror { rendered_for, evidence, waiting: None, made_from, note: None, skipped_hooks };
            verified.mirrors.insert("bob".into(), mirror);
            assert_eq!(verified.find(spec, placed, &Arc::new(now.clone())).is_some(), is_kept, "{now:?}");
        }
    }

    #[test]
    fn a_mirror_holds_a_share_only_with_its_very_content_and_until_it_is_edited() {
        let share = InstanceMirrorSpec::default().sealed();
        let version = |generation| Meta { generation, ..Meta::default() };
        let mut evidence = Evidence::of(&share);
        let edited = InstanceMirrorSpec { adopt: true, ..share.clone() };
        let renamed = InstanceMirrorSpec { piece_names: vec!["other".into()], ..share.clone() };
        for other in [edited.clone().sealed(), edited, renamed] {
            assert!(!evidence.confirm(&version(1), &other), "{other:?}");
        }
        assert!(evidence.confirm(&version(2), &share) && evidence.confirm(&version(2), &share));
        assert!(!evidence.confirm(&version(3), &share));
    }
}
