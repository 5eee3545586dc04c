//! Asks the API server what `kubectl apply` would make of an object, with its defaults and its validation.

use anyhow::{Result, anyhow};
use serde_json::{Map, Value};

use crate::{
    api::Json,
    cli::instance,
    render::manifest,
    runtime::{
        failure::Failure,
        path::Path,
        rest::{self, Rest, Write},
    },
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Applied {
    pub before: Option<Value>,
    pub after: Value,
}

/// `manager` is the field manager of a server-side apply.
pub async fn apply(
    rest: &Rest,
    collection: &Path,
    name: &str,
    object: &Value,
    manager: Option<&str>,
) -> Result<Applied> {
    let before = rest.get::<Value>(&collection.join(name)).await.map_err(instance::explained)?;
    // kubectl sends `2.0` as `2`, and so does this.
    let mut object = Json::from(object.clone()).value();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        // What an exported object carries says nothing of what it should be.
        metadata.retain(|field, _| !matches!(field.as_str(), "resourceVersion" | "uid" | "managedFields"));
    }
    let collection = collection.clone().query("dryRun", "All").query("fieldValidation", "Strict");
    let answer = match (manager, &before) {
        // An API server takes the first of two values, so this one stands in place of fedsync's own.
        (Some(manager), _) => {
            rest.write(Write::Apply, &collection.join(name).query("fieldManager", manager), &object).await
        }
        (None, None) => rest.write(Write::Create, &collection, &object).await,
        (None, Some(live)) => {
            let last = live["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
            let patch = merge_patch(&serde_json::from_str(last).unwrap_or_default(), &object);
            rest.write(Write::Merge, &collection.join(name), &patch).await
        }
    };
    let answer = answer.map_err(|failure| refusal(&failure, manifest::is_secret(&object)))?;
    Ok(Applied { before, after: rest::parse(&answer)? })
}

/// The server may quote the whole object, and the cause comes after that.
fn refusal(failure: &Failure, is_secret: bool) -> anyhow::Error {
    let details = failure.status().and_then(|status| status.details.as_ref());
    let causes = details.iter().flat_map(|details| &details.causes);
    match failure.code() {
        Some(400 | 422 | 500) if is_secret => {
            let fields: Vec<_> = causes.map(|cause| cause.field.as_str()).filter(|field| *field != "patch").collect();
            let hint =
                if fields.is_empty() { "its field names, and that data is base64".into() } else { fields.join(", ") };
            anyhow!("the API server refuses this Secret, in words that may quote its data: check {hint}")
        }
        _ => match causes.filter(|cause| cause.field == "patch").find_map(|cause| cause.message.rsplit_once("}\": ")) {
            Some((_, cause)) => anyhow!("{cause}"),
            None => anyhow!("{failure}"),
        },
    }
}

/// As a client-side apply: sets what the file has, and removes what the last applied file had and this one has not.
fn merge_patch(last: &Value, wanted: &Value) -> Value {
    let Value::Object(wanted) = wanted else { return wanted.clone() };
    let dropped = last.as_object().into_iter().flat_map(Map::keys).filter(|field| !wanted.contains_key(*field));
    // A null that was applied before is a value, and sending it again would remove it.
    let set = wanted.iter().filter(|(field, value)| !value.is_null() || last.get(field) != Some(&Value::Null));
    let set = set.map(|(field, value)| (field.clone(), merge_patch(&last[field], value)));
    Value::Object(dropped.map(|field| (field.clone(), Value::Null)).chain(set).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_file_no_longer_has_is_removed() {
        let last = json!({"spec": {"a": 1, "b": {"c": 1, "kept": null}, "list": [1]}});
        let wanted = json!({"spec": {"b": {"d": 2, "kept": null}, "list": [2]}});
        assert_eq!(merge_patch(&last, &wanted), json!({"spec": {"a": null, "b": {"c": null, "d": 2}, "list": [2]}}));
    }
}
