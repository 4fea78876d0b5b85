//! Reading JSON or YAML with every scalar kept as it was typed.
//!
//! Each value becomes a word of a command line, so `007` and `6.10` must not pass through a number,
//! nor `no` through a boolean. In the result, all scalars but null are strings.

use std::fmt::{self, Formatter};

use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{
    Error, NonFiniteFloatPolicy, Options, RenderOptions, SnippetMode, UserMessageFormatter,
};

/// A string with its escapes, or else a number or a boolean.
const JSON_SCALAR: &str = r#"("(?:[^"\\]|\\.)*")|-?[0-9][-+.0-9eE]*|true|false"#;

/// How the YAML parser's messages for all of its limits begin.
const OVER_LIMIT: &str = "too large or too complex";

/// UTF-8 or UTF-16, with or without a byte order mark. What is neither is taken for Latin-1.
pub(super) fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec())
            .unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect()),
    };
    text.trim_start_matches('\u{feff}').to_owned()
}

pub(super) fn from_json(text: &str) -> Result<Value, String> {
    let explain = |error: serde_json::Error| format!("is not valid JSON: {error}");
    // The text is checked as it was typed, so that an error has its true line and column.
    serde_json::from_str::<IgnoredAny>(text).map_err(explain)?;
    let scalar = Regex::new(JSON_SCALAR).expect("the pattern is a constant");
    let quoted = scalar.replace_all(text, |found: &Captures<'_>| match found.get(1) {
        Some(string) => string.as_str().to_owned(),
        None => format!("\"{}\"", &found[0]),
    });
    serde_json::from_str(&quoted).map_err(explain)
}

/// The parser gives a scalar's own text only to a reader that asks for a string. So a first pass
/// finds where the scalars are, and a second one asks for each.
pub(super) fn from_yaml(text: &str) -> Result<Value, String> {
    let options = || {
        let mut options = Options::default();
        options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
        options
    };
    let shape: Value =
        serde_saphyr::from_str_with_options(text, options()).map_err(explain_yaml)?;
    if shape.is_null() {
        return Ok(shape);
    }
    serde_saphyr::with_deserializer_from_str_with_options(text, options(), |document| {
        AsTyped(&shape).deserialize(document)
    })
    .map_err(explain_yaml)
}

fn explain_yaml(error: Error) -> String {
    let mut options = RenderOptions::new(&UserMessageFormatter);
    options.snippets = SnippetMode::Off;
    let message = error.render_with_options(options);
    let line = error.location().map_or(1, |location| location.line());
    match error.original_error() {
        Error::TaggedScalarCannotDeserializeIntoString { .. } => {
            format!("has a tag such as !!int on line {line}; leave the tag out")
        }
        _ if message.contains(OVER_LIMIT) => format!(
            "has too many entries, aliases or levels by line {line}; give at most {} jobs, each with plain values",
            super::MAX_JOBS
        ),
        _ => format!("is not valid YAML: {message}"),
    }
}

/// Reads a node that has the shape of this value.
struct AsTyped<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for AsTyped<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, node: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Null => IgnoredAny::deserialize(node).map(|_| Value::Null),
            Value::Array(_) => node.deserialize_seq(self),
            Value::Object(_) => node.deserialize_map(self),
            _ => String::deserialize(node).map(Value::String),
        }
    }
}

impl<'de> Visitor<'de> for AsTyped<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list, or keys with their values")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(AsTyped(&self.0[list.len()]))? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(AsTyped(&self.0[&key]))?;
            map.insert(key, value);
        }
        Ok(Value::Object(map))
    }
}
