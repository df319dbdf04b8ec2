//! Reads JSON and YAML files, within bounds.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;
use serde_saphyr::NonFiniteFloatPolicy;

use crate::node::Node;

/// The deepest nesting in a file; the JSON parser's own limit.
const MAX_DEPTH: usize = 128;

/// How much YAML aliases may add to a file, so that a few lines cannot multiply into gigabytes.
const ALIASED_EVENTS: usize = 1_000_000;
const ALIASED_BYTES: usize = 32 << 20;

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Unreadable {
    /// Where reading stopped, if that is known.
    pub line: Option<u64>,
    /// The cause.
    pub message: String,
}

impl From<String> for Unreadable {
    fn from(message: String) -> Self {
        Self { line: None, message }
    }
}

/// The text of a file of at most `limit` bytes, which `limits.document` sets.
pub fn read(path: &Path, limit: usize) -> Result<String, Unreadable> {
    read_within(path, limit)?.ok_or_else(|| too_large(limit))
}

/// The text of a file, unless it has more than `limit` bytes.
pub fn read_within(path: &Path, limit: usize) -> Result<Option<String>, Unreadable> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    if file.metadata().is_ok_and(|about| about.len() > limit as u64) {
        return Ok(None);
    }
    read_all(file, limit)
}

/// The same for a pipe or a device, which has no length to check beforehand.
pub fn read_all(source: impl Read, limit: usize) -> Result<Option<String>, Unreadable> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > limit {
        return Ok(None);
    }
    decode(&bytes).map(Some)
}

/// The text of a file of a kind that never has more than `limit` bytes.
pub fn read_small(path: &Path, limit: usize) -> Result<String, Unreadable> {
    read_within(path, limit)?.ok_or_else(|| format!("it is larger than {}", reach_core::text::bytes(limit)).into())
}

/// The error for a document of more than `limit` bytes.
pub fn too_large(limit: usize) -> Unreadable {
    format!("it is larger than the limit of {} (`limits.document`)", reach_core::text::bytes(limit)).into()
}

/// The text in `bytes`.
pub fn decode(bytes: &[u8]) -> Result<String, Unreadable> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if has_errors {
        return Err("it is not UTF-8 text; save it as UTF-8".to_owned().into());
    }
    Ok(text.into_owned())
}

/// The value in a JSON or YAML text.
pub fn parse(text: &str) -> Result<Value, Unreadable> {
    // JSON is YAML, but its own parser is many times faster, and keeps every digit of a number.
    reach_core::json::parse(text).or_else(|_| Ok(parse_yaml(text)?.to_value()))
}

pub(crate) fn parse_yaml(text: &str) -> Result<Node, Unreadable> {
    let events = 2 * text.len() + ALIASED_EVENTS;
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIASED_EVENTS },
        budget: serde_saphyr::budget! {
            max_events: events,
            max_nodes: events,
            max_aliases: events,
            max_anchors: events,
            max_merge_keys: events,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: text.len() + ALIASED_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let mut node: Node = serde_saphyr::from_str_with_options(text, options).map_err(|error| Unreadable {
        line: error.location().map(|location| location.line()),
        message: format!(
            "it is not valid YAML or JSON: {}",
            error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
        ),
    })?;
    node.restore_digits(text);
    Ok(node)
}
