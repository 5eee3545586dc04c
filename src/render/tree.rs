//! Edits users' JSON, naming the field that has the wrong shape.

use serde_json::Value;

use super::refusal::Refusal;

pub type Map = serde_json::Map<String, Value>;

pub fn as_map<'a>(value: &'a mut Value, name: &str) -> Result<&'a mut Map, Refusal> {
    value.as_object_mut().ok_or_else(|| Refusal::invalid(format!("{name} must be an object")))
}

/// The object at a dotted `path` below `root`, made if it is missing.
pub fn map_at<'a>(root: &'a mut Map, path: &str) -> Result<&'a mut Map, Refusal> {
    let mut map = root;
    let mut walked = Vec::new();
    for key in path.split('.') {
        walked.push(key);
        let child = map.entry(key).or_insert_with(|| Map::new().into());
        map = as_map(child, &walked.join("."))?;
    }
    Ok(map)
}

/// The list at `key`, made if it is missing. `place` is the parent's path.
pub fn list_at<'a>(parent: &'a mut Map, key: &str, place: &str) -> Result<&'a mut Vec<Value>, Refusal> {
    let list = parent.entry(key).or_insert_with(|| Value::Array(Vec::new()));
    list.as_array_mut().ok_or_else(|| Refusal::invalid(format!("{place}.{key} must be a list")))
}

/// The items of the list at `pointer`, or none.
pub fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map(Vec::as_mut_slice).unwrap_or_default()
}

/// The text at `pointer`, or an empty one.
pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Removes the fields that are null. A list keeps its items, since their positions carry meaning.
pub fn drop_nulls(value: &mut Value) {
    drop_nulls_outside(value, &[]);
}

/// As [`drop_nulls`], but leaves alone what is inside the fields that have one of these `names`.
pub fn drop_nulls_outside(value: &mut Value, names: &[&str]) {
    match value {
        Value::Object(map) => {
            map.retain(|_, field| !field.is_null());
            for (name, field) in map {
                if !names.contains(&name.as_str()) {
                    drop_nulls_outside(field, names);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls_outside(item, names);
            }
        }
        _ => {}
    }
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    /// The levels of objects and lists.
    pub depth: usize,
    /// Roughly the length as JSON.
    pub bytes: usize,
}

pub fn size(value: &Value) -> Size {
    const BRACKETS_OR_QUOTES: usize = 2;
    let mut total = Size { depth: 1, bytes: BRACKETS_OR_QUOTES };
    let mut add_child = |child: &Value, key_bytes: usize| {
        let child = size(child);
        total.depth = total.depth.max(child.depth + 1);
        total.bytes += key_bytes + child.bytes;
    };
    match value {
        Value::Object(map) => {
            for (key, child) in map {
                add_child(child, key.len() + r#""":"#.len());
            }
        }
        Value::Array(items) => {
            for child in items {
                add_child(child, 0);
            }
        }
        Value::String(text) => return Size { depth: 0, bytes: text.len() + BRACKETS_OR_QUOTES },
        _ => return Size { depth: 0, bytes: 1 },
    }
    total
}
