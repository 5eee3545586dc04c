//! Reads `managedFields`: who owns which field of an object.
//!
//! Each entry has a `fieldsV1` *tree*. It names a map's field as `f:<name>`, and a list's item as `k:<its keys>` or
//! `v:<its value>`. A leaf of the tree owns its whole value: a scalar, or an atomic list or map.

use serde_json::{Map, Value, json};

use crate::api::labels;

/// The way to a field: the names of maps' fields, and the positions of lists' items.
pub type FieldPath = Vec<String>;

/// One entry of `managedFields`.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub &'a Value);

impl<'a> Entry<'a> {
    pub fn all(object: &'a Value) -> impl Iterator<Item = Self> {
        object["metadata"]["managedFields"].as_array().into_iter().flatten().map(Self)
    }

    pub fn manager(self) -> &'a str {
        self.0["manager"].as_str().unwrap_or_default()
    }

    pub fn tree(self) -> &'a Value {
        &self.0["fieldsV1"]
    }

    pub fn is_apply(self) -> bool {
        self.0["operation"] == "Apply"
    }

    /// Whether it comes from a write of the status or the scale, and not of the object itself.
    pub fn is_of_subresource(self) -> bool {
        self.0.get("subresource").is_some()
    }

    /// Whether it comes from fedsync's write of a manifest. A patch of nothing but metadata, as for a release, is none.
    /// Nor is the status that a regional initiator gives an instance which it was sent.
    pub fn is_ours(self) -> bool {
        let is_only_metadata = self.tree().as_object().is_none_or(|tree| tree.keys().all(|key| key == "f:metadata"));
        self.manager() == labels::MANAGER && !self.is_of_subresource() && (self.is_apply() || !is_only_metadata)
    }
}

/// The tree that owns all that any of `entries` does, or `None` if there are none.
pub fn union<'a>(mut entries: impl Iterator<Item = Entry<'a>>) -> Option<Value> {
    let mut all = entries.next()?.tree().clone();
    for entry in entries {
        add(&mut all, entry.tree());
    }
    Some(all)
}

/// The tree of what others have written to the object itself, and not to its status or its scale.
pub fn owned_by_others(object: &Value) -> Value {
    union(Entry::all(object).filter(|entry| !entry.is_ours() && !entry.is_of_subresource())).unwrap_or_default()
}

/// Adds the tree `more` to `tree`.
pub fn add(tree: &mut Value, more: &Value) {
    let (Some(tree), Some(more)) = (tree.as_object_mut(), more.as_object()) else { return };
    for (key, added) in more {
        match tree.get_mut(key) {
            // Items that have the same keys are owned together, as one leaf.
            Some(present) if key.starts_with("k:") && (is_leaf(present) || is_leaf(added)) => *present = json!({}),
            Some(present) => add(present, added),
            None => _ = tree.insert(key.clone(), added.clone()),
        }
    }
}

fn is_leaf(tree: &Value) -> bool {
    tree.as_object().is_some_and(Map::is_empty)
}

/// The outermost fields of `manifest` that `tree` lacks.
pub fn unowned(tree: &Value, manifest: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    for (name, value) in manifest.as_object().into_iter().flatten() {
        match name.as_str() {
            "apiVersion" | "kind" | "status" => {}
            "metadata" => {
                for map in ["labels", "annotations"] {
                    let mut path = vec![name.clone(), map.to_owned()];
                    find_unowned(subtree(&tree["f:metadata"], value, map), &value[map], &mut path, &mut found);
                }
            }
            _ => find_unowned(subtree(tree, manifest, name), value, &mut vec![name.clone()], &mut found),
        }
    }
    found
}

fn find_unowned(tree: Option<&Value>, value: &Value, path: &mut FieldPath, found: &mut Vec<FieldPath>) {
    match tree {
        None if value.is_null() => {}
        None => found.push(path.clone()),
        Some(tree) if is_leaf(tree) => {}
        Some(tree) => {
            // Whoever edits one of several items with the same keys takes the item itself, and none of its fields.
            let mut items = Item::all(tree);
            items.retain(|item| is_leaf(item.tree) || item.tree.get(".").is_some());
            for (segment, child) in children(value) {
                let owned =
                    if value.is_array() { Item::tree_of(&items, child) } else { subtree(tree, value, &segment) };
                path.push(segment);
                find_unowned(owned, child, path, found);
                path.pop();
            }
        }
    }
}

/// Whether `tree` owns the field of `object` at `path` as one value, or as a part of one.
pub fn owns_whole(mut tree: &Value, mut object: &Value, path: &[String]) -> bool {
    for segment in path {
        let Some((owned, value)) = subtree(tree, object, segment).zip(child(object, segment)) else { return false };
        if is_leaf(owned) {
            return true;
        }
        (tree, object) = (owned, value);
    }
    false
}

/// What `tree`, which is about `parent`, says of one child.
fn subtree<'t>(tree: &'t Value, parent: &Value, segment: &str) -> Option<&'t Value> {
    if parent.is_array() {
        Item::tree_of(&Item::all(tree), child(parent, segment)?)
    } else {
        tree.get(format!("f:{segment}"))
    }
}

/// An item of a list, as a tree has it.
pub struct Item<'t> {
    /// Its name in the tree.
    pub name: &'t str,
    pub tree: &'t Value,
    identity: Identity,
}

enum Identity {
    Keys(Map<String, Value>),
    Value(Value),
}

impl<'t> Item<'t> {
    /// The items in the tree of a list.
    pub fn all(list: &'t Value) -> Vec<Self> {
        let parse = |(name, tree): (&'t String, &'t Value)| {
            let identity = match name.split_once(':')? {
                ("k", keys) => Identity::Keys(serde_json::from_str(keys).ok()?),
                ("v", value) => Identity::Value(serde_json::from_str(value).ok()?),
                _ => return None,
            };
            Some(Self { name, tree, identity })
        };
        list.as_object().into_iter().flatten().filter_map(parse).collect()
    }

    fn tree_of(items: &[Self], value: &Value) -> Option<&'t Value> {
        items.iter().find(|item| item.is(value)).map(|item| item.tree)
    }

    /// Whether `value` is this item. A key that it leaves out has been defaulted, as a port's protocol is to TCP.
    pub fn is(&self, value: &Value) -> bool {
        match &self.identity {
            Identity::Keys(keys) => keys.iter().all(|(key, wanted)| match value.get(key) {
                Some(own) => own == wanted,
                None => key != "protocol" || wanted == "TCP",
            }),
            Identity::Value(wanted) => wanted == value,
        }
    }

    pub fn has_key(&self, field: &str) -> bool {
        matches!(&self.identity, Identity::Keys(keys) if keys.contains_key(field))
    }
}

/// The fields of a map, or the items of a list, each with its segment of a path.
pub fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(map) => map.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    }
}

pub fn child<'v>(parent: &'v Value, segment: &str) -> Option<&'v Value> {
    match parent {
        Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
        _ => parent.get(segment),
    }
}

pub fn at<'v>(object: &'v Value, path: &[String]) -> Option<&'v Value> {
    path.iter().try_fold(object, |parent, segment| child(parent, segment))
}

pub fn at_mut<'v>(object: &'v mut Value, path: &[String]) -> Option<&'v mut Value> {
    path.iter().try_fold(object, |parent, segment| match parent {
        Value::Array(items) => items.get_mut(segment.parse::<usize>().ok()?),
        _ => parent.get_mut(segment),
    })
}

/// The position in the list `stored` of what a manifest has as `item`, at `index`. Others may have added items of
/// their own, so it goes by the item's name where it has one.
pub fn position_in(stored: &Value, item: &Value, index: usize) -> Option<usize> {
    let stored = stored.as_array()?;
    let Some(key) = ["mountPath", "name", "containerPort", "port"].into_iter().find(|key| item.get(key).is_some())
    else {
        return (index < stored.len()).then_some(index);
    };
    let is_it = |other: &Value| other[key] == item[key];
    if stored.get(index).is_some_and(is_it) { Some(index) } else { stored.iter().position(is_it) }
}

/// The path in `stored` of the field that `manifest` has at `path`.
pub fn locate(mut manifest: &Value, mut stored: &Value, path: &[String]) -> Option<FieldPath> {
    let mut located = Vec::new();
    for segment in path {
        let wanted = child(manifest, segment)?;
        let segment = if manifest.is_array() {
            position_in(stored, wanted, segment.parse().ok()?)?.to_string()
        } else {
            segment.clone()
        };
        (manifest, stored) = (wanted, child(stored, &segment)?);
        located.push(segment);
    }
    Some(located)
}

/// The value in `stored` of the field that `manifest` has at `path`.
pub fn counterpart<'s>(manifest: &Value, stored: &'s Value, path: &[String]) -> Option<&'s Value> {
    at(stored, &locate(manifest, stored, path)?)
}

/// Whether it sets no field: it is null, an empty list, or a map of nothing else.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_blank),
        _ => false,
    }
}
