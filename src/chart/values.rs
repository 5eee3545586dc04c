//! Chart values, merged as helm merges them.

use std::fmt::Write;

use serde_json::{Map, Value};

use crate::api::Json;

/// Later layers win. Maps merge, anything else replaces, and a null stays, to remove the chart's default.
pub fn merged<'a>(layers: impl IntoIterator<Item = &'a Json>) -> Json {
    let mut all = Value::Object(Map::new());
    layers.into_iter().for_each(|layer| merge(&mut all, layer.value()));
    all.into()
}

fn merge(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(under.entry(key).or_insert(Value::Null), value));
        }
        (under, over) => *under = over,
    }
}

/// JSON that a YAML reader takes for the same value. It would refuse some characters, and fold others as line breaks.
pub(super) fn file(values: &Json) -> String {
    let mut file = String::with_capacity(values.text().len());
    for c in values.text().chars() {
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            let _ = write!(file, "\\u{:04x}", u32::from(c));
        } else {
            file.push(c);
        }
    }
    file
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_merge_lists_replace_and_nulls_stay() {
        let layers = [json!({"a": {"x": 1, "y": [1, 2]}, "b": 1}), json!({"a": {"y": [3], "z": null}, "b": {"c": 1}})];
        let wanted = json!({"a": {"x": 1, "y": [3], "z": null}, "b": {"c": 1}});
        assert_eq!(merged(&layers.map(Json::from)).value(), wanted);
    }
}
