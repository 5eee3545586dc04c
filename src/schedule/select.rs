//! Decides which clusters play which roles.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;

use super::{
    fleet::{Fleet, Member},
    selector,
    slot::Slot,
};
use crate::{
    api::{InstanceDeploymentSpec, Party, Reason},
    problem::Problem,
};

/// The most parties of one instance.
const MAX_PARTIES: usize = 5000;

/// The parties in the order of their entries. The first entry that takes a cluster and a role wins, and a named cluster
/// is placed even if it is no member.
///
/// For each entry with a selector, `choose` gets its index and the matches that are still free, by name, and returns
/// those that it takes.
pub(super) fn select<'a>(
    spec: &'a InstanceDeploymentSpec,
    fleet: &'a Fleet,
    mut choose: impl FnMut(usize, &'a Party, Vec<&'a str>) -> Vec<&'a str>,
) -> Result<Vec<Slot<'a>>, Problem> {
    let mut taken = BTreeSet::new();
    let mut slots = Vec::new();
    for (index, entry) in spec.parties.iter().enumerate() {
        let invalid = |why| Problem::failed(Reason::Invalid, format!("spec.parties[{index}]: {why}"));
        let mut clusters = matches(entry, fleet).map_err(invalid)?;
        clusters.retain(|cluster| !taken.contains(&(*cluster, entry.role())));
        if entry.selector.is_some() {
            clusters = choose(index, entry, clusters);
        }
        for cluster in clusters {
            taken.insert((cluster, entry.role()));
            slots.push(Slot::new(cluster, entry, index, reason_of(entry), entry.replicas.or(spec.replicas)));
        }
    }
    if slots.len() > MAX_PARTIES {
        let message = format!("{} parties, and the limit is {MAX_PARTIES}", slots.len());
        return Err(Problem::failed(Reason::TooLarge, message));
    }
    Ok(slots)
}

fn reason_of(entry: &Party) -> Reason {
    match (&entry.cluster, entry.pick) {
        (Some(_), _) => Reason::Named,
        (None, Some(_)) => Reason::Picked,
        (None, None) => Reason::Selected,
    }
}

/// The cluster that an entry names, or the members that its selector matches.
pub(super) fn matches<'a>(entry: &'a Party, fleet: &'a Fleet) -> Result<Vec<&'a str>, String> {
    match (&entry.cluster, &entry.selector) {
        (Some(cluster), None) => Ok(vec![cluster]),
        (None, Some(selector)) => selected(selector, fleet).map_err(|why| format!("selector: {why}")),
        _ => Err("set exactly one of cluster and selector".to_owned()),
    }
}

/// A match has each of `matchLabels`, so only the members with the rarest of those are looked at.
fn selected<'a>(written: &LabelSelector, fleet: &'a Fleet) -> Result<Vec<&'a str>, String> {
    let selector = selector::parse(written)?;
    let is_match = |member: &Member| selector.matches(&member.labels);
    let having_each = written.match_labels.iter().flatten().map(|(key, value)| fleet.labelled(key, value));
    Ok(match having_each.min_by_key(|names| names.len()) {
        Some(names) => names.iter().map(String::as_str).filter(|name| fleet.get(name).is_some_and(is_match)).collect(),
        None => fleet.iter().filter(|(_, member)| is_match(member)).map(|(name, _)| name.as_str()).collect(),
    })
}

/// Whether the entry names the member or selects it. A malformed selector drops nobody, so it counts as a match.
pub fn entry_matches(entry: &Party, name: &str, member: &Member) -> bool {
    match &entry.selector {
        Some(selector) => selector::parse(selector).ok().is_none_or(|selector| selector.matches(&member.labels)),
        None => entry.cluster.as_deref() == Some(name),
    }
}

/// Whether it is the member's labels that keep the instance from it.
pub fn is_deselected(spec: &InstanceDeploymentSpec, name: &str, member: &Member) -> bool {
    spec.parties.iter().any(|entry| entry.selector.is_some())
        && !spec.parties.iter().any(|entry| entry_matches(entry, name, member))
}
