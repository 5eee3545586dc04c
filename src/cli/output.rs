//! Prints results. Unlike `println!`, nothing here panics when the reader has gone.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use crate::runtime::text;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// Prints a line on standard output.
pub fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

/// Prints a line on standard error.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr().lock(), "{text}");
}

/// Prints an error and its causes on one line of standard error.
pub fn error(error: &anyhow::Error) {
    note(&format!("error: {}", text::line(&format!("{error:#}"), 4096)));
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// YAML that kubectl reads back as the same value.
pub fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    let tree = serde_json::to_value(value)?;
    // The value itself keeps its fields in their declared order, which reads better.
    Ok(if holds_awkward_text(&tree) {
        serde_saphyr::to_string(&Quoting(&tree))
    } else {
        serde_saphyr::to_string(value)
    }?)
}

/// Text that the serializer, left to itself, may write in a form that kubectl's YAML 1.1 reads otherwise or refuses.
fn is_awkward(text: &str) -> bool {
    let special = |c| matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    text.starts_with(char::is_whitespace) || text.contains(special)
}

fn holds_awkward_text(value: &Value) -> bool {
    match value {
        Value::String(text) => is_awkward(text),
        Value::Array(items) => items.iter().any(holds_awkward_text),
        Value::Object(fields) => fields.iter().any(|(key, field)| is_awkward(key) || holds_awkward_text(field)),
        _ => false,
    }
}

/// Writes awkward text in double quotes.
struct Quoting<'a>(&'a Value);

impl Serialize for Quoting<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) if is_awkward(text) => DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Quoting)),
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, field)| (key, Quoting(field)))),
            other => other.serialize(serializer),
        }
    }
}

pub fn value(value: &impl Serialize, format: Format) -> anyhow::Result<()> {
    match format {
        Format::Json => say(&serde_json::to_string_pretty(value)?),
        Format::Yaml => Ok(io::stdout().lock().write_all(yaml(value)?.as_bytes())?),
    }
}

/// Prints Kubernetes objects for `kubectl apply -f -`: YAML documents, or in JSON one object or a List.
pub fn objects<T: Serialize>(items: &[T], format: Format) -> anyhow::Result<()> {
    match (items, format) {
        ([only], _) => value(only, format),
        (_, Format::Json) => value(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}), format),
        (_, Format::Yaml) => items.iter().try_for_each(|item| say("---").and_then(|()| value(item, format))),
    }
}

/// Lines up rows as kubectl does. Cells lose their control characters.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = std::iter::once(head.map(str::to_owned)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| text::line(&cell, 1024))).collect();
    let mut widths = [0; N];
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
