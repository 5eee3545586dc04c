//! Builds JSON values from the events of a YAML parser, with kubectl's documents, anchors and merge keys.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Fault, scalar};
use crate::render::tree::measure;

/// As deep as a JSON reader goes.
const MAX_DEPTH: usize = 127;
/// The bytes that one file's anchors and aliases may copy. A few lines of them can stand for gigabytes.
const MAX_COPIED: usize = 4 * 1024 * 1024;

/// Every document of `text`, with its first line.
pub(super) fn values(text: &str) -> Result<Vec<(usize, Value)>, Fault> {
    let (mut values, mut copied) = (Vec::new(), 0);
    for (skipped, document) in split(text)? {
        let events = Parser::new_from_str(&document);
        let mut builder = Builder { events, anchors: HashMap::new(), copied: &mut copied, line: 1 };
        let value = builder.document().map_err(|problem| Fault(skipped + builder.line, problem))?;
        values.extend(value.map(|(line, value)| (skipped + line, value)));
    }
    Ok(values)
}

/// kubectl cuts a file at its `---` lines before any parser sees it. Each part comes with the count of lines above.
fn split(text: &str) -> Result<Vec<(usize, String)>, Fault> {
    let (mut parts, mut skipped, mut part) = (Vec::new(), 0, String::new());
    // A lone CR is a line break too, and in YAML 1.1 so is NEL.
    let text = text.replace("\r\n", "\n").replace(['\r', '\u{85}'], "\n");
    for (line, number) in text.lines().zip(1..) {
        let fault = |problem: &str| Err(Fault(number, problem.to_owned()));
        if line.chars().any(|c| c.is_control() && c != '\t') {
            return fault("control characters are not allowed (UTF-16 needs a BOM)");
        }
        match line.strip_prefix("---").map(str::trim) {
            Some(rest) if !rest.is_empty() && !rest.starts_with('#') => return fault("only a comment may follow ---"),
            Some(_) => parts.push((std::mem::replace(&mut skipped, number), std::mem::take(&mut part))),
            None => part.extend([line, "\n"]),
        }
    }
    parts.push((skipped, part));
    parts.retain(|(_, part)| !part.is_empty());
    Ok(parts)
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    copied: &'a mut usize,
    /// Of the last event or error.
    line: usize,
}

impl<'a> Builder<'a> {
    fn document(&mut self) -> Result<Option<(usize, Value)>, String> {
        let mut found = None;
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(found),
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
                // kubectl would drop it in silence.
                _ if found.is_some() => return Err("a second document needs a --- line above it".into()),
                event => found = Some((self.line, self.node(event, 0)?)),
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, String> {
        loop {
            let (event, span) = self.events.next().ok_or("the text ends too early")?.map_err(|error| {
                self.line = error.marker().line();
                match error.kind() {
                    ErrorKind::UnexpectedCharacter { .. } => {
                        "broken YAML: a value cannot start with this character".into()
                    }
                    _ => format!("broken YAML: {}", error.info()),
                }
            })?;
            self.line = span.start.line();
            let framing =
                matches!(event, Event::StreamStart | Event::StreamEnd | Event::DocumentStart(..) | Event::DocumentEnd);
            // What is left is comments.
            if framing || event.is_node() || matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                return Ok(event);
            }
        }
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Value, String> {
        check_depth(depth)?;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar(text, style, _, tag) => match (tag.as_deref().map(core_name), style) {
                (Some(tag), _) => scalar::tagged(&tag, &text)?,
                (None, ScalarStyle::Plain) => scalar::plain(&text)?,
                (None, _) => text.into(),
            },
            Event::SequenceStart(..) => self.sequence(depth + 1)?.into(),
            Event::MappingStart(..) => self.mapping(depth + 1)?.into(),
            Event::Alias(id) => copy(self.anchors.get(&id).ok_or("an anchor contains itself")?, depth, self.copied)?,
            _ => return Err("broken YAML: expected a value".into()),
        };
        if let Some(id) = anchor {
            self.anchors.insert(id, copy(&value, depth, self.copied)?);
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Value>, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    /// Of two equal keys the later wins, even if it comes from a merge.
    fn mapping(&mut self, depth: usize) -> Result<Map<String, Value>, String> {
        let mut fields = Map::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(fields),
                Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<" => None,
                event => Some(match self.node(event, depth)? {
                    Value::String(text) => text,
                    key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                    _ => return Err("a key must be text or a number (is this an unrendered {{ template }}?)".into()),
                }),
            };
            let event = self.next()?;
            match (key, self.node(event, depth)?) {
                (Some(key), value) => drop(fields.insert(key, value)),
                (None, Value::Array(sources)) => sources.into_iter().rev().try_for_each(|s| merge(&mut fields, s))?,
                (None, source) => merge(&mut fields, source)?,
            }
        }
    }
}

/// `str` for `!!str`; empty for a tag that is not YAML's own.
fn core_name(tag: &Tag) -> String {
    tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default().into_owned()
}

fn merge(fields: &mut Map<String, Value>, source: Value) -> Result<(), String> {
    let Value::Object(source) = source else { return Err("<< takes a map, or a list of maps".into()) };
    fields.extend(source);
    Ok(())
}

fn copy(value: &Value, depth: usize, copied: &mut usize) -> Result<Value, String> {
    let (height, bytes) = measure(value);
    check_depth(depth + height)?;
    *copied += bytes;
    if *copied > MAX_COPIED {
        return Err(format!("anchors and aliases expand to more than {} MiB", MAX_COPIED >> 20));
    }
    Ok(value.clone())
}

fn check_depth(depth: usize) -> Result<(), String> {
    if depth > MAX_DEPTH { Err(format!("nested more than {MAX_DEPTH} levels deep")) } else { Ok(()) }
}
