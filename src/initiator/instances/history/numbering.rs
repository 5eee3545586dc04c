//! Decides the number of a spec's revision, and which revisions are past the limit. Pure.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::revision::Revision;
use crate::{
    api::{InstanceDeploymentSpec, InstanceDeploymentStatus, StageRecord},
    render,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The number of the spec's revision.
    pub number: i64,
    pub write: Option<RevisionWrite>,
    /// The names of the revisions that are past the limit.
    pub expired: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RevisionWrite {
    Create,
    /// The spec is back at an earlier revision, which becomes the newest.
    Renumber,
}

/// The number that a generation of the spec was given. Stages and mirrors name that spec by it, so no other spec gets it,
/// even if its revision was never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Given {
    pub number: i64,
    pub generation: Option<i64>,
}

impl Given {
    pub fn shown_in(status: &InstanceDeploymentStatus) -> Self {
        Self { number: status.revision.unwrap_or_default(), generation: status.observed_generation }
    }
}

/// `name` is that of the spec's snapshot, `generation` the spec's, and `stored` are the instance's revisions. Those
/// that have or had a number in `needed` stay past the limit.
pub fn plan(
    spec: &InstanceDeploymentSpec,
    generation: i64,
    last: Given,
    name: &str,
    stored: &[Revision],
    needed: &BTreeSet<i64>,
) -> Plan {
    let newest = stored.iter().map(|revision| revision.number).max().unwrap_or_default();
    let next = next_number(newest, generation, last);
    let (number, write) = match stored.iter().find(|revision| revision.name == name) {
        Some(own) if own.number == newest.max(last.number) => (newest, None),
        Some(_) => (next, Some(RevisionWrite::Renumber)),
        // Such a spec is refused, and a Secret's data must not be copied into a revision.
        None if render::holds_secret_data(spec) => (next, None),
        None => (next, Some(RevisionWrite::Create)),
    };
    Plan { number, write, expired: expired(spec, needed, name, stored) }
}

fn next_number(newest_stored: i64, generation: i64, last: Given) -> i64 {
    if last.generation == Some(generation) && last.number > newest_stored {
        return last.number;
    }
    newest_stored.max(last.number).saturating_add(1)
}

fn expired(spec: &InstanceDeploymentSpec, needed: &BTreeSet<i64>, current: &str, stored: &[Revision]) -> Vec<String> {
    let limit = spec.revision_history_limit.unwrap_or(InstanceDeploymentSpec::DEFAULT_HISTORY_LIMIT);
    let limit = usize::try_from(limit).unwrap_or_default();
    let mut earlier: Vec<_> = stored.iter().filter(|revision| revision.name != current).collect();
    earlier.sort_by_key(|revision| Reverse(revision.number));
    let past_the_limit = earlier.into_iter().skip(limit);
    past_the_limit.filter(|revision| !revision.is_among(needed)).map(|old| old.name.clone()).collect()
}

/// The revisions that a cluster may be given in place of the spec's. A stand-in starts on the last one whose rollout has
/// ended, and a cluster that joins a stage gets what that stage has been passed.
pub fn deliverable(spec: &InstanceDeploymentSpec, last_ended: Option<i64>, stages: &[StageRecord]) -> BTreeSet<i64> {
    let mut numbers = BTreeSet::new();
    if spec.failover.is_some() || !spec.stages().is_empty() {
        numbers.extend(last_ended);
    }
    let passes = stages.iter().flat_map(|stage| stage.passed.iter().chain(&stage.last_completed));
    numbers.extend(passes.map(|pass| pass.revision));
    numbers
}

pub fn rolls_back(spec: &InstanceDeploymentSpec) -> bool {
    spec.rollout.as_ref().is_some_and(|rollout| rollout.auto_rollback)
}

/// For each number that a revision has lost, the one that it has now. Mirrors, reports and the status go on naming it by
/// the old one. `name` and `number` are those of the spec's revision, which may not be renumbered yet.
pub fn present_numbers(name: &str, number: i64, stored: &[Revision]) -> BTreeMap<i64, i64> {
    let mut present_numbers = BTreeMap::new();
    for revision in stored {
        let present = if revision.name == name { number } else { revision.number };
        let numbers = revision.former_numbers.iter().chain([&revision.number]);
        present_numbers.extend(numbers.filter(|former| **former != present).map(|former| (*former, present)));
    }
    present_numbers
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(parties: Value) -> InstanceDeploymentSpec {
        serde_json::from_value(json!({"template": {"image": "a"}, "parties": parties})).unwrap()
    }

    #[test]
    fn a_spec_with_a_secrets_data_is_not_recorded() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}});
        let mut listed = spec(json!([]));
        listed.workload.manifests = vec![json!({"apiVersion": "v1", "kind": "List", "items": [secret]}).into()];
        let patch = json!({"target": {"kind": "Secret"}, "patch": [{"op": "add", "path": "/data/a", "value": "Yg=="}]});
        for spec in [listed, spec(json!([{"cluster": "bob", "patches": [patch]}]))] {
            assert_eq!(plan(&spec, 0, Given::default(), "new", &[], &BTreeSet::new()).write, None);
        }
    }

    #[test]
    fn a_revision_is_found_by_every_number_that_it_has_had() {
        let good = Revision { name: "good".into(), number: 3, former_numbers: vec![1], ..Revision::default() };
        assert_eq!(good.former_numbers_after_return(), "1,3");
        let stored = [good, Revision { name: "v2".into(), number: 2, ..Revision::default() }];
        assert_eq!(present_numbers("new", 4, &stored), [(1, 3)].into());
        assert_eq!(present_numbers("good", 5, &stored), [(1, 5), (3, 5)].into());
    }

    #[test]
    fn a_number_whose_revision_was_not_stored_stays_with_its_generation() {
        let stored = [Revision { name: "r2".into(), number: 2, ..Revision::default() }];
        let last = Given { number: 3, generation: Some(7) };
        let number = |generation, name| plan(&spec(json!([])), generation, last, name, &stored, &[].into()).number;
        assert_eq!([number(7, "r3"), number(8, "r4"), number(8, "r2")], [3, 4, 4]);
    }

    #[test]
    fn numbers_grow_and_the_oldest_expire_but_for_those_needed() {
        let stored: Vec<_> =
            (1..=4).map(|number| Revision { name: format!("r{number}"), number, ..Revision::default() }).collect();
        let mut spec = spec(json!([]));
        spec.revision_history_limit = Some(1);
        let plan = |name| plan(&spec, 0, Given { number: 4, generation: None }, name, &stored, &[1].into());
        assert_eq!(plan("r4"), Plan { number: 4, write: None, expired: vec!["r2".into()] });
        assert_eq!(plan("r2"), Plan { number: 5, write: Some(RevisionWrite::Renumber), expired: vec!["r3".into()] });
        assert_eq!(
            plan("new"),
            Plan { number: 5, write: Some(RevisionWrite::Create), expired: vec!["r3".into(), "r2".into()] }
        );
    }
}
