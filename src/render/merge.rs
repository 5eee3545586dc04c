//! The strategic merge of a PodTemplateSpec, with the results and the order that `kubectl patch` gives.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::{
    Refusal,
    tree::{self, Map},
};

/// How a list takes a patch.
#[derive(Clone, Copy)]
enum Strategy {
    Replace,
    /// Strings are added.
    Set,
    /// Items are matched by this field.
    Keyed(&'static str),
    /// Items are matched by name, and hold just one of several fields.
    Union,
}

/// `parent` is the dotted path of the object that holds `field`, without positions in lists.
fn strategy(parent: &str, field: &str) -> Strategy {
    const CONTAINERS: [&str; 3] = [".spec.containers", ".spec.initContainers", ".spec.ephemeralContainers"];
    let metadata = matches!(parent, ".metadata" | ".spec.volumes.ephemeral.volumeClaimTemplate.metadata");
    let (pod, container) = (parent == ".spec", CONTAINERS.contains(&parent));
    match field {
        "finalizers" if metadata => Strategy::Set,
        "ownerReferences" if metadata => Strategy::Keyed("uid"),
        "containers" | "initContainers" | "ephemeralContainers" if pod => Strategy::Keyed("name"),
        "imagePullSecrets" | "schedulingGates" if pod => Strategy::Keyed("name"),
        "volumes" | "resourceClaims" if pod => Strategy::Union,
        "hostAliases" if pod => Strategy::Keyed("ip"),
        "topologySpreadConstraints" if pod => Strategy::Keyed("topologyKey"),
        "env" if container => Strategy::Keyed("name"),
        "ports" if container => Strategy::Keyed("containerPort"),
        "volumeMounts" if container => Strategy::Keyed("mountPath"),
        "volumeDevices" if container => Strategy::Keyed("devicePath"),
        _ => Strategy::Replace,
    }
}

impl Strategy {
    fn key(self) -> Option<&'static str> {
        match self {
            Self::Keyed(key) => Some(key),
            Self::Union => Some("name"),
            Self::Replace | Self::Set => None,
        }
    }

    /// What tells `item` from the others in its list.
    fn identity(self, item: &Value) -> String {
        self.key().map_or(item, |key| &item[key]).to_string()
    }
}

pub fn merge(template: &mut Map, mut patch: Value) -> Result<(), Refusal> {
    merge_map(template, std::mem::take(tree::as_map(&mut patch, "templatePatch")?), "")
}

fn wrong(path: &str, problem: &str) -> Refusal {
    Refusal::invalid(format!("templatePatch{path}: {problem}"))
}

fn merge_map(base: &mut Map, mut patch: Map, path: &str) -> Result<(), Refusal> {
    match patch.remove("$patch") {
        None => {}
        Some(directive) if directive == "replace" => base.clear(),
        Some(directive) if directive == "delete" => {
            base.clear();
            return Ok(());
        }
        Some(_) => return Err(wrong(path, "$patch must be replace or delete")),
    }
    if let Some(keys) = patch.remove("$retainKeys") {
        let keys = keys.as_array().ok_or_else(|| wrong(path, "$retainKeys must be a list"))?;
        let keys: HashSet<_> = keys.iter().filter_map(Value::as_str).collect();
        base.retain(|key, _| keys.contains(key.as_str()));
    }
    let mut orders = Vec::new();
    for (field, value) in patch {
        let here = format!("{path}.{field}");
        match (field.split_once('/'), value) {
            (Some(("$setElementOrder", list)), Value::Array(order)) => orders.push((list.to_owned(), order)),
            (Some(("$deleteFromPrimitiveList", list)), Value::Array(gone)) => {
                let gone: HashSet<_> = gone.iter().collect();
                if let Some(Value::Array(items)) = base.get_mut(list) {
                    items.retain(|item| !gone.contains(item));
                }
            }
            (_, Value::Null) => drop(base.remove(&field)),
            (_, Value::Object(inner))
                if !base.contains_key(&field) && inner.get("$patch").is_some_and(|d| d == "delete") => {}
            (_, Value::Object(inner)) => {
                let mut merged = if let Some(Value::Object(old)) = base.remove(&field) { old } else { Map::new() };
                merge_map(&mut merged, inner, &here)?;
                base.insert(field, merged.into());
            }
            (_, Value::Array(items)) => {
                let old = if let Some(Value::Array(old)) = base.remove(&field) { old } else { Vec::new() };
                let merged = merge_list(old, items, strategy(path, &field), &here)?;
                base.insert(field, merged.into());
            }
            (_, value) => drop(base.insert(field, value)),
        }
    }
    for (field, order) in orders {
        if let Some(Value::Array(items)) = base.get_mut(&field) {
            let strategy = strategy(path, &field);
            *items = arrange(std::mem::take(items), usize::MAX, &positions(&order, strategy), strategy);
        }
    }
    Ok(())
}

fn merge_list(mut base: Vec<Value>, patch: Vec<Value>, strategy: Strategy, path: &str) -> Result<Vec<Value>, Refusal> {
    let (directives, patch): (Vec<_>, Vec<_>) = patch.into_iter().partition(|item| item.get("$patch").is_some());
    let mut replace = matches!(strategy, Strategy::Replace);
    let mut gone = HashSet::new();
    for directive in &directives {
        match (directive["$patch"].as_str(), strategy.key()) {
            (Some("replace"), _) => replace = true,
            (Some("delete"), Some(key)) if directive.get(key).is_some() => {
                gone.insert(strategy.identity(directive));
            }
            (Some("delete"), Some(key)) => return Err(wrong(path, &format!("$patch: delete needs the item's {key}"))),
            (Some("delete"), None) => {
                return Err(wrong(path, "this list is replaced whole, so $patch: delete does not apply"));
            }
            _ => return Err(wrong(path, "$patch must be replace or delete")),
        }
    }
    if replace {
        return Ok(patch);
    }
    base.retain(|item| !gone.contains(&strategy.identity(item)));
    let (known, order) = (base.len(), positions(&patch, strategy));
    let mut found = positions(&base, strategy);
    for item in patch {
        let position = *found.entry(strategy.identity(&item)).or_insert(base.len());
        let Some(key) = strategy.key() else {
            base.extend((position == base.len()).then_some(item));
            continue;
        };
        let fields = match item {
            Value::Object(fields) if fields.get(key).is_some_and(|id| !id.is_null()) => fields,
            _ => return Err(wrong(path, &format!("every item needs its {key}, by which it is merged"))),
        };
        if position == base.len() {
            base.push(Map::new().into());
        }
        let Some(Value::Object(old)) = base.get_mut(position) else { continue };
        // What `kubectl apply` spells out with $retainKeys: a volume given another source loses its first.
        let sets_source = fields.iter().any(|(name, value)| name != key && !name.starts_with('$') && !value.is_null());
        if matches!(strategy, Strategy::Union) && sets_source {
            old.retain(|name, _| fields.contains_key(name));
        }
        merge_map(old, fields, path)?;
    }
    Ok(arrange(base, known, &order, strategy))
}

/// Where each identity first appears.
fn positions(items: &[Value], strategy: Strategy) -> HashMap<String, usize> {
    items.iter().enumerate().rev().map(|(position, item)| (strategy.identity(item), position)).collect()
}

/// Puts the items that `order` mentions in that order. Another item goes ahead of one of them only if it already
/// was, so new items, which are those from position `known` on, come as early as they can.
fn arrange(items: Vec<Value>, known: usize, order: &HashMap<String, usize>, strategy: Strategy) -> Vec<Value> {
    let (mut mentioned, mut others) = (Vec::new(), VecDeque::new());
    for (position, item) in items.into_iter().enumerate() {
        match order.get(&strategy.identity(&item)) {
            Some(rank) => mentioned.push((*rank, position, item)),
            None => others.push_back((position, item)),
        }
    }
    mentioned.sort_by_key(|(rank, ..)| *rank);
    let mut arranged = Vec::new();
    for (_, position, item) in mentioned {
        while let Some((_, other)) = others.pop_front_if(|(other, _)| position < known && *other < position) {
            arranged.push(other);
        }
        arranged.push(item);
    }
    arranged.extend(others.into_iter().map(|(_, item)| item));
    arranged
}
