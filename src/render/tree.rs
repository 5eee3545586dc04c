//! Edits users' JSON, naming the field that has the wrong shape.

use serde_json::Value;

use super::Refusal;

pub type Map = serde_json::Map<String, Value>;

pub fn as_map<'a>(value: &'a mut Value, name: &str) -> Result<&'a mut Map, Refusal> {
    value.as_object_mut().ok_or_else(|| Refusal::invalid(format!("{name} must be an object")))
}

/// The object at a dotted `path` below `root`, made if it is missing.
pub fn map_at<'a>(root: &'a mut Map, path: &str) -> Result<&'a mut Map, Refusal> {
    let mut walked = Vec::new();
    path.split('.').try_fold(root, |parent, key| {
        walked.push(key);
        as_map(parent.entry(key).or_insert_with(|| Map::new().into()), &walked.join("."))
    })
}

/// The list at `key`, made if it is missing. `place` is the parent's path.
pub fn list_at<'a>(parent: &'a mut Map, key: &str, place: &str) -> Result<&'a mut Vec<Value>, Refusal> {
    let list = parent.entry(key).or_insert_with(|| Value::Array(Vec::new()));
    list.as_array_mut().ok_or_else(|| Refusal::invalid(format!("{place}.{key} must be a list")))
}

/// The text at `pointer`, or an empty one.
pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Removes the fields that are null. A list keeps its items, since their positions carry meaning.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, field| !field.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// How deep a value is nested, and roughly how many bytes it takes.
pub fn measure(value: &Value) -> (usize, usize) {
    let add = |(depth, bytes): (usize, usize), (key, child): (usize, &Value)| {
        let inner = measure(child);
        (depth.max(inner.0 + 1), bytes + key + inner.1)
    };
    match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.len() + 3, child)).fold((1, 2), add),
        Value::Array(items) => items.iter().map(|child| (0, child)).fold((1, 2), add),
        Value::String(text) => (0, text.len() + 2),
        _ => (0, 1),
    }
}
