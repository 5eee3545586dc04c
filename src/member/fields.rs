//! Finds drift through field ownership, never by comparing values.
//!
//! Whoever changes or removes a field takes it out of fedsync's entry in `managedFields`. So an object has drifted
//! exactly when that entry no longer covers the manifest. Defaults, normalised quantities, injected sidecars and a
//! webhook's edits of our own write leave the entry whole.

use serde_json::{Map, Value};

/// Whether `owned`, a `fieldsV1` tree, has every field of `manifest`.
pub fn covers(owned: &Value, manifest: &Value) -> bool {
    let Some(fields) = manifest.as_object() else { return true };
    fields.iter().all(|(key, value)| match key.as_str() {
        "apiVersion" | "kind" | "status" => true,
        "metadata" => ["labels", "annotations"].iter().all(|map| has(&owned["f:metadata"], map, &value[map])),
        _ => has(owned, key, value),
    })
}

fn has(parent: &Value, key: &str, wanted: &Value) -> bool {
    match parent.get(format!("f:{key}")) {
        Some(owned) => within(owned, wanted),
        None => is_hollow(wanted),
    }
}

/// An empty value sets no field, so nobody owns it.
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_hollow),
        _ => false,
    }
}

fn within(owned: &Value, wanted: &Value) -> bool {
    // A leaf owns its whole value: a scalar, or an atomic list or map.
    let Some(children) = owned.as_object().filter(|children| !children.is_empty()) else { return true };
    match wanted {
        Value::Object(map) => map.iter().all(|(key, value)| has(owned, key, value)),
        Value::Array(items) => {
            let entries: Vec<_> =
                children.iter().filter_map(|(key, owned)| Some((Entry::parse(key)?, owned))).collect();
            items.iter().all(|item| entries.iter().any(|(entry, owned)| entry.names(item) && entry.holds(owned, item)))
        }
        _ => true,
    }
}

/// How `fieldsV1` names an item of a list.
enum Entry {
    Keyed(Map<String, Value>),
    Valued(Value),
}

impl Entry {
    fn parse(key: &str) -> Option<Self> {
        match key.split_once(':')? {
            ("k", keys) => serde_json::from_str(keys).ok().map(Self::Keyed),
            ("v", value) => serde_json::from_str(value).ok().map(Self::Valued),
            _ => None,
        }
    }

    /// A key that the item leaves out has been defaulted, as a port's protocol is.
    fn names(&self, item: &Value) -> bool {
        match self {
            Self::Keyed(keys) => keys.iter().all(|(key, value)| item.get(key).is_none_or(|own| own == value)),
            Self::Valued(value) => value == item,
        }
    }

    fn holds(&self, owned: &Value, item: &Value) -> bool {
        matches!(self, Self::Valued(_)) || within(owned, item)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest() -> Value {
        json!({"kind": "Pod", "metadata": {"name": "a", "labels": {"x": "y"}}, "spec": {"containers": [
            {"name": "c", "image": "i", "args": ["a"], "env": [], "resources": {}, "ports": [{"containerPort": 80}]},
        ]}})
    }

    fn owned() -> Value {
        json!({"f:metadata": {"f:labels": {"f:x": {}}}, "f:spec": {"f:containers": {r#"k:{"name":"c"}"#: {
            ".": {}, "f:name": {}, "f:image": {}, "f:args": {},
            "f:ports": {r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}}},
        }}}})
    }

    #[test]
    fn defaults_and_empty_values_are_no_drift() {
        assert!(covers(&owned(), &manifest()));
    }

    #[test]
    fn any_field_that_another_took_or_removed_is_drift() {
        let container = r#"/f:spec/f:containers/k:{"name":"c"}"#;
        let lost = [
            (container, "f:image"),
            (container, "f:args"),
            (container, "f:ports"),
            // A server drops a parent with its last field.
            ("", "f:metadata"),
            ("", "f:spec"),
        ];
        for (parent, key) in lost {
            let mut owned = owned();
            owned.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key).unwrap();
            assert!(!covers(&owned, &manifest()), "{key}");
        }
        assert!(!covers(&Value::Null, &manifest()));
    }
}
