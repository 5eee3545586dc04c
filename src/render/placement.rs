//! Decides which clusters play which roles, and with how many replicas.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::{Refusal, divide::divide};
use crate::api::{InstanceDeploymentSpec, Party, ReplicaMode, names};

/// One role on one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment<'a> {
    pub entry: &'a Party,
    /// `None` if neither the party nor the spec sets replicas.
    pub replicas: Option<i32>,
}

/// A cluster and its roles.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed<'a> {
    pub cluster: String,
    pub parties: Vec<Assignment<'a>>,
}

/// A cluster that a selector may match.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub labels: &'a BTreeMap<String, String>,
}

/// Clusters in the order of their first mention, a selector's matches by name. The first entry that matches a
/// (cluster, role) wins, and a named cluster is placed even if it is no candidate. A malformed selector is refused,
/// so that a typo never reads as "matches nothing" and removes what runs.
pub fn place<'a>(spec: &'a InstanceDeploymentSpec, candidates: &[Candidate]) -> Result<Vec<Placed<'a>>, Refusal> {
    let mut taken = BTreeSet::new();
    let mut parties = Vec::new();
    for (index, entry) in spec.parties.iter().enumerate() {
        let clusters =
            clusters(entry, candidates).map_err(|refusal| refusal.within(format!("spec.parties[{index}]")))?;
        for cluster in clusters.into_iter().filter(|cluster| taken.insert((*cluster, entry.role()))) {
            parties.push((cluster, Assignment { entry, replicas: entry.replicas.or(spec.replicas) }));
        }
    }
    if let (ReplicaMode::Divided, Some(total), false) = (spec.replica_mode, spec.replicas, parties.is_empty()) {
        share_out(total, parties.iter_mut().map(|(_, party)| party).collect())?;
    }

    let mut positions = BTreeMap::new();
    let mut placed = Vec::new();
    for (cluster, party) in parties {
        let position = *positions.entry(cluster).or_insert(placed.len());
        match placed.get_mut(position) {
            Some(Placed { parties, .. }) => parties.push(party),
            None => placed.push(Placed { cluster: cluster.to_owned(), parties: vec![party] }),
        }
    }
    Ok(placed)
}

fn clusters<'a>(entry: &'a Party, candidates: &[Candidate<'a>]) -> Result<BTreeSet<&'a str>, Refusal> {
    match (&entry.cluster, &entry.selector) {
        (Some(cluster), None) => Ok(BTreeSet::from([cluster.as_str()])),
        (None, Some(selector)) => {
            let selector = parse(selector).map_err(|problem| Refusal::invalid(format!("selector: {problem}")))?;
            Ok(candidates.iter().filter(|c| selector.matches(c.labels)).map(|c| c.name).collect())
        }
        _ => Err(Refusal::invalid("set exactly one of cluster and selector")),
    }
}

/// As strict as an API server is with the selectors of its own kinds.
fn parse(selector: &LabelSelector) -> Result<Selector, String> {
    for (key, value) in selector.match_labels.iter().flatten() {
        check_label(key, std::slice::from_ref(value))?;
    }
    for expression in selector.match_expressions.iter().flatten() {
        let (key, values) = (&expression.key, expression.values.as_deref().unwrap_or_default());
        check_label(key, values)?;
        match (expression.operator.as_str(), values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
            (operator @ ("In" | "NotIn"), true) => return Err(format!("{operator} on {key:?} needs values")),
            (operator @ ("Exists" | "DoesNotExist"), _) => {
                return Err(format!("{operator} on {key:?} takes no values"));
            }
            (operator, _) => return Err(format!("operator {operator:?} is not In, NotIn, Exists or DoesNotExist")),
        }
    }
    Selector::try_from(selector.clone()).map_err(|error| error.to_string())
}

/// Whether a label could have this key and these values.
pub fn check_label(key: &str, values: &[String]) -> Result<(), String> {
    let word = |text: &str| {
        let edge = |c: char| c.is_ascii_alphanumeric();
        text.len() <= 63
            && text.starts_with(edge)
            && text.ends_with(edge)
            && text.chars().all(|c| edge(c) || "-_.".contains(c))
    };
    let valid = match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && word(name),
        None => word(key),
    };
    if !valid {
        return Err(format!("{key:?} is not a label's key"));
    }
    match values.iter().find(|value| !value.is_empty() && !word(value)) {
        Some(value) => Err(format!("{value:?} is not a label's value")),
        None => Ok(()),
    }
}

/// Whether `text` can name most kinds of object.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|label| names::is_dns_label(label, 253))
}

fn share_out(total: i32, mut parties: Vec<&mut Assignment>) -> Result<(), Refusal> {
    let own: i64 = parties.iter().filter_map(|party| party.entry.replicas).map(i64::from).sum();
    let rest = u32::try_from(i64::from(total) - own).map_err(|_| {
        Refusal::invalid(format!("spec.replicas is {total}, but the parties' own replicas add up to {own}"))
    })?;
    parties.retain(|party| party.entry.replicas.is_none());
    let weights: Vec<_> = parties.iter().map(|p| u32::try_from(p.entry.weight.unwrap_or(1)).unwrap_or(0)).collect();
    let shares = divide(rest, &weights).ok_or_else(|| {
        Refusal::invalid(format!("spec.replicas is {total}, and no party has a weight to take {rest} of them"))
    })?;
    for (party, share) in parties.into_iter().zip(shares) {
        party.replicas = Some(i32::try_from(share).unwrap_or(i32::MAX));
    }
    Ok(())
}
