//! `fedsync history`

use anyhow::{Context, anyhow};
use json_patch::PatchOperation;
use k8s_openapi::api::apps::v1::ControllerRevision;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    changes,
    colour::Palette,
    instance,
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{InstanceDeploymentSpec, labels, names},
    initiator::history::Snapshot,
    runtime::{path::Path, rest::Rest, stored::Meta, text},
};

/// How many changes a row names.
const NAMED: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    #[arg(value_parser = instance::parse_name)]
    name: String,
    /// Show what this revision ran, and how it differs from the one before
    #[arg(long, value_name = "N")]
    revision: Option<i64>,
    /// Print the revisions as data
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

#[derive(Serialize)]
pub struct Revision {
    pub revision: i64,
    /// It is what the spec says now.
    pub current: bool,
    time: String,
    cause: String,
    /// Since the revision before it that is still kept.
    changes: Vec<String>,
    pub spec: Snapshot,
}

/// An instance's revisions, the oldest first.
pub async fn read(rest: &Rest, meta: &Meta, spec: &InstanceDeploymentSpec) -> anyhow::Result<Vec<Revision>> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
        revision: i64,
        data: Snapshot,
    }
    let selector = format!("{}={}", labels::REVISION_OF, names::label_value(&meta.name));
    let path = Path::within::<ControllerRevision>(&meta.namespace).labelled(&selector);
    let mut stored = Vec::new();
    let listed = rest.list_each(&path, |json| stored.extend(serde_json::from_str::<Stored>(json.get()))).await;
    listed.context("cannot list the revisions")?;
    stored.retain(|one| one.metadata.owner_references.iter().any(|owner| owner.uid == meta.uid));
    stored.sort_by_key(|one| one.revision);

    let current = Snapshot::of(spec).name(meta);
    let mut revisions: Vec<Revision> = Vec::new();
    for Stored { metadata, revision, data } in stored {
        let annotation = |key| metadata.annotations.get(key).map(|words| text::line(words, 1024));
        let created = metadata.creation_timestamp.as_ref().map(|time| time.0.to_string());
        revisions.push(Revision {
            revision,
            current: metadata.name == current,
            time: annotation(labels::RESTORED_AT).or(created).unwrap_or_default(),
            cause: annotation(labels::CHANGE_CAUSE).unwrap_or_default(),
            changes: revisions.last().map(|last| differences(&json!(last.spec), &json!(data))).unwrap_or_default(),
            spec: data,
        });
    }
    Ok(revisions)
}

pub fn find<'a>(revisions: &'a [Revision], name: &str, number: i64) -> anyhow::Result<&'a Revision> {
    revisions.iter().find(|revision| revision.revision == number).ok_or_else(|| {
        let kept: Vec<_> = revisions.iter().map(|revision| revision.revision.to_string()).collect();
        let kept = if kept.is_empty() { "none".to_owned() } else { kept.join(", ") };
        anyhow!("instance {name:?} has no revision {number}; those kept are: {kept}")
    })
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let (meta, spec) = instance::read(&rest, &args.name).await?;
    let revisions = read(&rest, &meta, &spec).await?;
    let chosen = args.revision.map(|number| find(&revisions, &args.name, number)).transpose()?;
    match (chosen, args.output) {
        (Some(one), Some(format)) => output::value(one, format),
        (None, Some(format)) => output::value(&revisions, format),
        (Some(one), None) => show(one, revisions.iter().rfind(|other| other.revision < one.revision)),
        (None, None) => {
            if !revisions.iter().any(|revision| revision.current) {
                output::note("The controller has not recorded the latest change yet.");
            }
            output::say(&output::table(["REVISION", "TIME", "CAUSE", "CHANGES"], revisions.iter().map(row)))
        }
    }
}

fn row(revision: &Revision) -> [String; 4] {
    let or_dash = |words: String| if words.is_empty() { "-".to_owned() } else { words };
    let more = revision.changes.len().saturating_sub(NAMED);
    let named = revision.changes.iter().take(NAMED).cloned().chain((more > 0).then(|| format!("and {more} more")));
    [
        format!("{}{}", revision.revision, if revision.current { " (current)" } else { "" }),
        revision.time.clone(),
        or_dash(text::line(&revision.cause, 80)),
        or_dash(named.collect::<Vec<_>>().join(", ")),
    ]
}

fn show(one: &Revision, before: Option<&Revision>) -> anyhow::Result<()> {
    let yaml = output::yaml(&one.spec)?;
    let cause = if one.cause.is_empty() { String::new() } else { format!(": {}", one.cause) };
    output::say(&format!("# Revision {}, {}{cause}\n{}", one.revision, one.time, text::block(&yaml, usize::MAX)))?;
    let Some(before) = before else { return Ok(()) };
    let lines = changes::unified(&output::yaml(&before.spec)?, &yaml, Palette::for_stdout());
    output::say(&format!("\n# Changes since revision {}\n{lines}", before.revision))
}

/// Each changed field in a few words.
fn differences(old: &Value, new: &Value) -> Vec<String> {
    let short = |value: &Value| match value {
        Value::String(words) => (words.len() <= 80 && !words.contains('\n')).then(|| words.clone()),
        Value::Array(_) | Value::Object(_) => None,
        other => Some(other.to_string()),
    };
    let describe = |operation: &PatchOperation| {
        let path = operation.path();
        let mut field = String::new();
        for token in path.tokens().map(|token| token.decoded().into_owned()) {
            field += &if token.parse::<usize>().is_ok() { format!("[{token}]") } else { format!(".{token}") };
        }
        let field = field.strip_prefix(".template.spec").filter(|rest| !rest.is_empty()).unwrap_or(&field);
        let what = match operation {
            PatchOperation::Add(_) => " added".to_owned(),
            PatchOperation::Remove(_) => " removed".to_owned(),
            _ => match [old, new].map(|side| side.pointer(path.as_str()).and_then(short)) {
                [Some(old), Some(new)] => format!(": {old} -> {new}"),
                _ => " changed".to_owned(),
            },
        };
        text::line(&format!("{}{what}", field.trim_start_matches('.')), 300)
    };
    json_patch::diff(old, new).iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_named_by_field() {
        let old = json!({"template": {"spec": {"containers": [{"image": "a:1"}]}}, "config": {"a/b": "1\n"}, "x": 1});
        let new = json!({"template": {"spec": {"containers": [{"image": "a:2"}]}}, "config": {"a/b": "2\n"}, "y": {}});
        let mut found = differences(&old, &new);
        found.sort();
        assert_eq!(found, ["config.a/b changed", "containers[0].image: a:1 -> a:2", "x removed", "y added"]);
    }
}
