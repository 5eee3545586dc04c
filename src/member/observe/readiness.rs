//! Judges an object by more than its kind's own rules: by a rule of `spec.health`, or by what its CRD prints.

use serde::Deserialize;
use serde_json::Value;

use super::{
    health::{NOT_OBSERVED, State, failed, rolling, unready},
    status::Object,
};
use crate::api::{HealthRule, Reason};

pub fn by_rule(rule: &HealthRule, object: &Object) -> State {
    if rule.skip {
        State::Ready
    } else if object.has_stale_status() {
        rolling(NOT_OBSERVED)
    } else if let Some(kind) = &rule.condition {
        by_condition(kind, object)
    } else {
        by_value(rule, object)
    }
}

pub fn by_condition(kind: &str, object: &Object) -> State {
    match object.conditions().find(|condition| condition.text("type") == kind) {
        None => rolling(format!("it has no condition {kind} yet")),
        Some(condition) if condition.is_older_than(object.generation()) => rolling(NOT_OBSERVED),
        Some(condition) if condition.text("status") == "True" => State::Ready,
        Some(condition) => unready(format!("its condition {kind} is not True: {}", condition.description())),
    }
}

fn by_value(rule: &HealthRule, object: &Object) -> State {
    let path = rule.path.as_deref().unwrap_or_default();
    let wanted = rule.equals.as_deref().unwrap_or_default();
    let value = match object.json.pointer(path) {
        None | Some(Value::Null) => return rolling(format!("it has no {path} yet")),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    if value == wanted {
        State::Ready
    } else if rule.fails_on.contains(&value) {
        failed(Reason::WorkloadFailed, &format!("{path} is {value:?}"))
    } else {
        unready(format!("{path} is {value:?}, not {wanted:?}"))
    }
}

/// What a CRD prints as `Ready`. It shows that a controller is going to say whether an object is, so one that has no
/// status yet is not.
#[derive(Clone, Debug, PartialEq)]
pub enum ReadyColumn {
    /// The status of the condition of this type.
    Condition(String),
    /// The field at this JSON Pointer.
    Field(String),
}

/// The part of a CustomResourceDefinition that names its columns.
#[derive(Deserialize)]
pub struct Definition {
    spec: DefinitionSpec,
}

#[derive(Deserialize)]
struct DefinitionSpec {
    versions: Vec<DefinitionVersion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DefinitionVersion {
    name: String,
    #[serde(default)]
    additional_printer_columns: Vec<Column>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Column {
    name: String,
    json_path: String,
}

impl ReadyColumn {
    pub fn of(definition: &Definition, version: &str) -> Option<Self> {
        let columns =
            &definition.spec.versions.iter().find(|served| served.name == version)?.additional_printer_columns;
        Self::parse(&columns.iter().find(|column| column.name.eq_ignore_ascii_case("ready"))?.json_path)
    }

    fn parse(json_path: &str) -> Option<Self> {
        if let Some(filter) = json_path.strip_prefix(".status.conditions[?(@.type") {
            return filter.split(['"', '\'']).nth(1).map(|kind| Self::Condition(kind.to_owned()));
        }
        json_path.starts_with(".status.").then(|| Self::Field(json_path.replace('.', "/")))
    }

    pub fn judge(&self, object: &Object) -> State {
        match self {
            Self::Condition(kind) => by_condition(kind, object),
            Self::Field(_) if object.json["status"].is_null() => rolling("it has no status yet"),
            Self::Field(pointer) => match object.json.pointer(pointer) {
                Some(value) if *value == false || *value == "False" => unready("it is not ready"),
                _ => State::Ready,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn word(judge: impl Fn(&Object) -> State, status: &Value) -> &'static str {
        let json = json!({"metadata": {"generation": 2}, "status": status});
        match judge(&Object { json: &json, applied_at: "" }) {
            State::Ready => "ready",
            State::Rolling(_) => "rolling",
            State::Unready { .. } => "unready",
            State::Failed(_) | State::Relayed(_) => "failed",
        }
    }

    fn synced(status: &str, generation: i64) -> Value {
        json!({"conditions": [{"type": "Synced", "status": status, "observedGeneration": generation}]})
    }

    #[test]
    fn a_rule_judges_by_a_condition_or_a_value_of_the_present_generation() {
        let condition = json!({"condition": "Synced"});
        let phase = json!({"path": "/status/phase", "equals": "Running", "failsOn": ["Error"]});
        let cases = [
            (&condition, Value::Null, "rolling"),
            (&condition, synced("True", 2), "ready"),
            (&condition, synced("True", 1), "rolling"),
            (&condition, synced("False", 2), "unready"),
            (&phase, Value::Null, "rolling"),
            (&phase, json!({"phase": "Running"}), "ready"),
            (&phase, json!({"phase": "Running", "observedGeneration": 1}), "rolling"),
            (&phase, json!({"phase": "Starting"}), "unready"),
            (&phase, json!({"phase": "Error"}), "failed"),
            (&json!({"path": "/status/up", "equals": "true"}), json!({"up": true}), "ready"),
            (&json!({"skip": true}), json!({"observedGeneration": 1}), "ready"),
        ];
        for (fields, status, expected) in cases {
            let mut rule = fields.clone();
            rule["target"] = json!({"kind": "Widget"});
            let rule = HealthRule::deserialize(rule).unwrap();
            assert_eq!(word(|object| by_rule(&rule, object), &status), expected, "{fields} {status}");
        }
    }

    #[test]
    fn a_ready_column_is_waited_for_however_it_is_written() {
        let cases = [
            (r#".status.conditions[?(@.type=="Synced")].status"#, json!({"observedGeneration": 2}), "rolling"),
            (".status.conditions[?(@.type == 'Synced')].status", synced("True", 2), "ready"),
            (".status.ready", Value::Null, "rolling"),
            (".status.ready", json!({"ready": false}), "unready"),
            (".status.ready", json!({"ready": true}), "ready"),
            (".status.readyReplicas", json!({"replicas": 0}), "ready"),
        ];
        for (json_path, status, expected) in cases {
            let column = ReadyColumn::parse(json_path).unwrap();
            assert_eq!(word(|object| column.judge(object), &status), expected, "{json_path} {status}");
        }
        assert_eq!(ReadyColumn::parse(".spec.ready"), None);
    }
}
