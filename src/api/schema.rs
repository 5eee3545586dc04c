//! Pieces of schema that several kinds share.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One CEL rule, with the field that its message is about.
pub(super) fn rule(field: &str, rule: &str, message: &str) -> Value {
    match field {
        "" => json!({"rule": rule, "message": message}),
        _ => json!({"rule": rule, "message": message, "fieldPath": field}),
    }
}

/// One CEL rule that refuses each of `fields` unless `condition` holds, and names the first. An API server pays for
/// every rule at every write, those of the status included.
pub(super) fn only_if(condition: &str, fields: &[&str], message: &str) -> Value {
    let any: Vec<_> = fields.iter().map(|field| format!("has(self.{field})")).collect();
    let named: String = fields.iter().map(|field| format!("has(self.{field}) ? '{field} {message}' : ")).collect();
    json!({"rule": format!("{condition} || !({})", any.join(" || ")), "messageExpression": format!("{named}'{message}'")})
}

/// A string that a newer release may give more values, so the schema lists none.
pub(super) fn open_word(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "maxLength": 64})
}

/// A Kubernetes quantity, such as `2`, `500m` or `10Gi`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Quantity {
    /// A whole number.
    Number(i64),
    /// A number with a suffix.
    Text(String),
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
        })
    }
}
