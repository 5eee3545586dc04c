//! Users' own manifests, carried without a schema.

use std::{borrow::Cow, fmt, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A JSON value held as canonical text: a tenth of the memory of a tree, and equal values are equal strings.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Arc<str>);

impl Json {
    /// The most values in one input. As a tree, each takes from 32 to 700 bytes, however few it has as text.
    pub(crate) const MAX_VALUES: usize = 1_000_000;

    /// About how many values a JSON text has, found without building them.
    pub(crate) fn count_values(text: &[u8]) -> usize {
        let mut count = 0;
        let mut is_in_string = false;
        let mut bytes = text.iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_string = !is_in_string,
                b'\\' => _ = bytes.next(),
                b',' | b'[' | b'{' if !is_in_string => count += 1,
                _ => {}
            }
        }
        count
    }

    /// The value as a tree.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// The canonical text: sorted keys and no white space.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Whether a clone of it exists. Clones share their text.
    pub(crate) fn has_clones(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Whether this manifest is a PersistentVolumeClaim, makes one or mounts one. In canonical text these words cannot
    /// be part of a string, so nothing has to be parsed.
    pub(crate) fn uses_volume_claim(&self) -> bool {
        const WORDS: [&str; 3] = [
            r#""kind":"PersistentVolumeClaim","metadata":"#,
            r#""volumeClaimTemplates":[{"#,
            r#""persistentVolumeClaim":{"claimName":""#,
        ];
        WORDS.iter().any(|words| self.0.contains(words))
    }
}

impl From<Value> for Json {
    fn from(mut value: Value) -> Self {
        value.sort_all_objects();
        whole_numbers(&mut value);
        Self(value.to_string().into())
    }
}

/// An API server stores `1.0` as `1`. Doing the same keeps a digest equal on both sides of it.
fn whole_numbers(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(whole_numbers),
        Value::Array(items) => items.iter_mut().for_each(whole_numbers),
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64().filter(|f| f.fract() == 0.0 && f.abs() < 9e18) {
                *number = (float as i64).into();
            }
        }
        _ => {}
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

impl JsonSchema for Json {
    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
