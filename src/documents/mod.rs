//! Reads users' YAML and JSON as kubectl does. An error names the file and line, and never quotes the content, which
//! may be a Secret's.

mod files;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use serde_json::Value;

pub use self::files::{read, read_recursively};
use crate::render::manifest;

/// The most bytes in one call's input.
pub const MAX_BYTES: usize = 32 * 1024 * 1024;

/// One object of a file. There is no `Debug`, since it may be a Secret.
#[derive(Clone, PartialEq)]
pub struct Document {
    /// Always a JSON object.
    pub value: Value,
    /// Where it starts, for messages: `app.yaml:12`, or in a List `app.yaml:1.items[3]`.
    pub place: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}:{line}: {problem}")]
    Syntax { file: String, line: usize, problem: String },
    #[error("cannot read {file}")]
    Unreadable { file: String, source: std::io::Error },
    #[error("{0}: more than {limit} MiB of input", limit = MAX_BYTES >> 20)]
    TooLarge(String),
    #[error("{0} holds no .yaml, .yml or .json file")]
    NoFiles(String),
}

/// What is wrong at a line, counted from 1.
struct Fault(usize, String);

/// The objects in `bytes`, with Lists unwrapped and empty documents skipped.
pub fn parse(bytes: &[u8], source_name: &str) -> Result<Vec<Document>, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLarge(source_name.to_owned()));
    }
    let syntax = |Fault(line, problem)| Error::Syntax { file: source_name.to_owned(), line, problem };
    let mut documents = Vec::new();
    for (line, value) in decode(bytes).and_then(|text| values(&text)).map_err(syntax)? {
        if value.is_null() {
            continue;
        }
        for (place, value) in manifest::unwrap_lists(value, format!("{source_name}:{line}")) {
            if !value.is_object() {
                return Err(syntax(Fault(line, "expected an object, with fields such as apiVersion and kind".into())));
            }
            documents.push(Document { value, place });
        }
    }
    Ok(documents)
}

/// UTF-8, or UTF-16 behind its byte order mark, as Windows PowerShell writes it.
fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let invalid = |before: &str| Fault(line_after(before), "the text is not UTF-8, or UTF-16 with a BOM".into());
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            let valid = || bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            return String::from_utf8(bytes.to_vec()).map_err(|_| invalid(valid()));
        }
    };
    let (pairs, odd) = rest.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| invalid(&text))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(invalid(&text)) }
}

/// The line on which whatever follows `text` stands.
fn line_after(text: &str) -> usize {
    text.matches('\n').count() + 1
}

/// Every document, with its first line. What starts with a brace is JSON, unless it only reads as YAML.
fn values(text: &str) -> Result<Vec<(usize, Value)>, Fault> {
    if !text.trim_start().starts_with('{') {
        return yaml::values(text);
    }
    json_values(text).or_else(|json| yaml::values(text).map_err(|yaml| if yaml.0 > json.0 { yaml } else { json }))
}

fn json_values(text: &str) -> Result<Vec<(usize, Value)>, Fault> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut values, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text.get(stream.byte_offset()..).unwrap_or_default().trim_start().len();
        line += line_after(text.get(counted..start).unwrap_or_default()) - 1;
        counted = start;
        match stream.next() {
            None => return Ok(values),
            Some(Ok(value)) => values.push((line, value)),
            Some(Err(error)) => return Err(Fault(error.line(), format!("broken JSON: {error}"))),
        }
    }
}
