//! A JSONPath that gives one value, and the names of the members that lead to it.

use std::collections::BTreeSet;

use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

use crate::Setting;

/// How many ways are kept for one field of a result. Past that, it may hold anything.
pub(crate) const MAX_WAYS: usize = 256;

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
        Self::parse(setting.text()?).map_err(|fault| setting.error::<()>(fault)).ok()
    }

    /// `$.` may be left out.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = if text.starts_with('$') { text.to_owned() } else { format!("$.{text}") };
        let path = JsonPath::parse(&text).map_err(|fault| format!("`{text}` is no JSONPath: {fault}"))?;
        let outside_quotes: String = text.split(['\'', '"']).step_by(2).collect();
        let dotted = text.replace("['", ".").replace("[\"", ".").replace("']", "").replace("\"]", "");
        let pieces = dotted.split('[').map(|piece| piece.rsplit(']').next().unwrap_or_default());
        let names = pieces.flat_map(|piece| piece.split('.')).filter(|name| !["", "$", "*"].contains(name));
        Ok(Self {
            path,
            is_plural: outside_quotes.contains(['*', '?', ':', ',']) || outside_quotes.contains(".."),
            names: names.map(str::to_owned).collect(),
        })
    }

    pub(crate) fn into_path(self) -> JsonPath {
        self.path
    }

    pub(crate) fn first_name(&self) -> Option<&str> {
        self.names.first().map(String::as_str)
    }

    /// What it finds in `value`, unless that is nothing or null.
    pub fn something_in(&self, value: &Value) -> Option<Value> {
        let found = self.gather(self.path.query(value));
        found.filter(|found| !found.is_null() && (!self.is_plural || *found != Value::Array(Vec::new())))
    }

    /// What it finds in `value`. The dotted way to each part of that goes to `ways`, unless it is the written one.
    pub(crate) fn find(&self, value: &Value, ways: &mut BTreeSet<String>) -> Option<Value> {
        let found = self.path.query_located(value);
        for place in found.locations() {
            let names = || place.iter().filter_map(PathElement::as_name);
            if ways.len() <= MAX_WAYS && !names().eq(&self.names) {
                ways.insert(names().collect::<Vec<_>>().join("."));
            }
        }
        self.gather(found.nodes())
    }

    fn gather<'a>(&self, found: impl IntoIterator<Item = &'a Value>) -> Option<Value> {
        let mut found = found.into_iter().cloned();
        if self.is_plural { Some(found.collect()) } else { found.next() }
    }
}
