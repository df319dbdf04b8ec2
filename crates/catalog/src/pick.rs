//! A JSONPath that gives one value, and the names of the members that lead to it.

use std::collections::BTreeSet;

use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

use crate::Setting;

/// How many sources are kept for one field of a result. Past that, the field counts as coming from anywhere.
pub(crate) const MAX_SOURCES: usize = 256;

/// A JSONPath that gives one value.
#[derive(Debug)]
pub struct Pick {
    path: JsonPath,
    /// Whether the path can match several values, and so always gives a list.
    is_plural: bool,
    /// The names that are written in the path.
    pub(crate) names: Vec<String>,
}

impl Pick {
    pub(crate) fn read(setting: Setting<'_>) -> Option<Self> {
        Self::parse(setting.text()?).inspect_err(|fault| setting.report(fault)).ok()
    }

    /// Parses a JSONPath, in which `$.` may be left out.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = if text.starts_with('$') { text.to_owned() } else { format!("$.{text}") };
        let path = JsonPath::parse(&text).map_err(|fault| format!("`{text}` is no JSONPath: {fault}"))?;
        Ok(Self { path, is_plural: is_plural(&text), names: member_names(&text) })
    }

    pub(crate) fn into_path(self) -> JsonPath {
        self.path
    }

    pub(crate) fn first_name(&self) -> Option<&str> {
        self.names.first().map(String::as_str)
    }

    /// What it finds in `value`, unless that is nothing or null.
    pub fn something_in(&self, value: &Value) -> Option<Value> {
        let found = self.gather(self.path.query(value))?;
        let matches_nothing = self.is_plural && found == Value::Array(Vec::new());
        if found.is_null() || matches_nothing {
            return None;
        }
        Some(found)
    }

    /// What it finds in `value`. The dotted path to each part of that is added to `sources`, unless it is the written one.
    pub(crate) fn find(&self, value: &Value, sources: &mut BTreeSet<String>) -> Option<Value> {
        let found = self.path.query_located(value);
        for place in found.locations() {
            let names = || place.iter().filter_map(PathElement::as_name);
            if sources.len() <= MAX_SOURCES && !names().eq(&self.names) {
                sources.insert(names().collect::<Vec<_>>().join("."));
            }
        }
        self.gather(found.nodes())
    }

    fn gather<'a>(&self, found: impl IntoIterator<Item = &'a Value>) -> Option<Value> {
        let mut found = found.into_iter().cloned();
        if self.is_plural { Some(found.collect()) } else { found.next() }
    }
}

/// Whether `path` has a wildcard, a filter, a slice, a union or a descent.
fn is_plural(path: &str) -> bool {
    let outside_quotes: String = path.split(['\'', '"']).step_by(2).collect();
    outside_quotes.contains(['*', '?', ':', ',']) || outside_quotes.contains("..")
}

/// The names of the members in `path`, without its indexes, filters and wildcards.
fn member_names(path: &str) -> Vec<String> {
    let dotted = path.replace("['", ".").replace("[\"", ".").replace("']", "").replace("\"]", "");
    let outside_brackets = dotted.split('[').map(|piece| piece.rsplit(']').next().unwrap_or_default());
    let names = outside_brackets.flat_map(|piece| piece.split('.'));
    names.filter(|name| !["", "$", "*"].contains(name)).map(str::to_owned).collect()
}
