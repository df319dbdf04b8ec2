//! What a result gives to later calls, and where in it a value appears.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use reach_catalog::Tool;
use reach_core::work::{self, charge};
use reach_core::{FieldNames, json};
use serde_json::Value;

use super::chosen::{Chosen, each_chosen};
use super::words::Words;
use crate::spelling::{folded, spelling, squeezed};

/// A value with fewer letters and digits would be found inside other text by chance.
pub(crate) const SHORTEST_PART: usize = 6;

/// Some MCP servers wrap what a tool gives in an object, as its only member of this name.
const WRAPPER: &str = "result";

/// The arguments, in small letters and without `_`, that choose a part of a list. Ids 1 and 10 are no echo of those.
const PAGING: [&str; 8] = ["page", "pagesize", "perpage", "offset", "limit", "size", "count", "maxresults"];
const LARGEST_PAGE: u64 = 1000;

/// The scalars in the fields with these `names`; without names, `data` itself or its items.
///
/// JSON in a text is entered only if a name leads through that text's field. Anybody who can write a message could
/// otherwise make up any field.
pub(super) fn values_in(data: &Value, names: Option<&FieldNames>) -> Vec<Value> {
    let wrapped = wrapped_result(data);
    let Some(names) = names else {
        let whole = wrapped.as_deref().unwrap_or(data);
        let items = whole.as_array().map_or(std::slice::from_ref(whole), Vec::as_slice);
        return items.iter().filter(|item| is_scalar(item)).cloned().collect();
    };
    let mut found = Vec::new();
    match wrapped {
        Some(inner) if !names.cover(WRAPPER) => search(&inner, WRAPPER, &Sought::new(names), &mut found),
        _ => search(data, "", &Sought::new(names), &mut found),
    }
    found
}

/// The values that a model gave to a call, which its result may only be echoing.
pub(super) struct Echoes {
    words: Words,
    squeezed: String,
    /// Each of them by itself, squeezed too, and the lengths that those have.
    pieces: HashSet<String>,
    lengths: BTreeSet<usize>,
}

impl Echoes {
    pub(super) fn of(tool: &Tool, arguments: &Value) -> Self {
        let mut given = String::new();
        let mut pieces = HashSet::new();
        each_chosen(tool, arguments, &mut |chosen, _| {
            if is_paging(&chosen) {
                return;
            }
            let spelling = spelling(chosen.value);
            given += &spelling;
            given.push('\n');
            pieces.insert(squeezed(&spelling));
        });
        let lengths = pieces.iter().map(String::len).collect();
        Self { squeezed: squeezed(&given), words: Words::new(&given), pieces, lengths }
    }

    /// Whether the value with this `spelling` stands in them, also if the upstream has cut it out or put it together.
    pub(super) fn have(&self, spelling: &str) -> bool {
        charge(work::of_text(&self.squeezed));
        let core = squeezed(spelling);
        let is_long = core.len() >= SHORTEST_PART;
        self.words.have(spelling) || (is_long && (self.squeezed.contains(&core) || self.make_up(&core)))
    }

    /// Whether `core` consists of the pieces, in any order.
    fn make_up(&self, core: &str) -> bool {
        let mut is_reached = vec![false; core.len() + 1];
        is_reached[0] = true;
        for start in 0..core.len() {
            if !is_reached[start] {
                continue;
            }
            for length in self.lengths.range(1..=core.len() - start) {
                charge(1 + length / 16);
                is_reached[start + length] |=
                    core.get(start..start + length).is_some_and(|piece| self.pieces.contains(piece));
            }
        }
        is_reached[core.len()]
    }
}

fn is_paging(chosen: &Chosen<'_>) -> bool {
    let is_small = chosen.value.as_u64().is_some_and(|number| number <= LARGEST_PAGE);
    is_small && chosen.argument.iter().all(|name| PAGING.contains(&squeezed(name).as_str()))
}

/// Whether `name` is of the kind that a schema's author writes, and so is no data.
pub(super) fn is_identifier(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    name.len() <= 64 && name.chars().all(is_plain) && !name.starts_with(|c: char| c.is_ascii_digit())
}

/// Where in `data` the value with this `sought` spelling first stands: the field, and whether it is only a part of a text.
pub(super) fn appearance(data: &Value, sought: &str) -> Option<(Option<String>, bool)> {
    charge(1);
    match data {
        Value::Array(items) => items.iter().find_map(|item| appearance(item, sought)),
        Value::Object(members) => members.iter().find_map(|(name, member)| {
            let (field, in_text) = appearance(member, sought)?;
            // The name is quoted to people, and an outsider may have chosen it.
            Some((field.or_else(|| is_identifier(name).then(|| name.clone())), in_text))
        }),
        Value::Null => None,
        _ if spelling(data) == sought => Some((None, false)),
        Value::String(text) => {
            charge(work::of_text(text));
            let is_there = folded(text).contains(sought);
            (is_there && (sought.len() >= SHORTEST_PART || Words::new(text).have(sought))).then_some((None, true))
        }
        Value::Bool(_) | Value::Number(_) => None,
    }
}

/// Every scalar in `value`, at any depth.
pub(crate) fn gather_scalars(value: &Value, found: &mut Vec<Value>) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| gather_scalars(item, found)),
        Value::Object(members) => members.values().for_each(|member| gather_scalars(member, found)),
        scalar => found.push(scalar.clone()),
    }
}

/// The fields that are looked for, and those on the way to them.
struct Sought<'a> {
    fields: &'a FieldNames,
    holders: FieldNames,
}

impl<'a> Sought<'a> {
    fn new(fields: &'a FieldNames) -> Self {
        let leads = fields.0.iter().flat_map(|name| name.match_indices('.').map(|(end, _)| name[..end].to_owned()));
        Self { fields, holders: FieldNames(leads.collect()) }
    }
}

fn search(value: &Value, path: &str, sought: &Sought<'_>, found: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| search(item, path, sought, found)),
        Value::Object(members) => {
            for (name, member) in members {
                let path = format!("{path}.{name}");
                if sought.fields.cover(&path) {
                    gather_scalars(member, found);
                } else {
                    search(member, &path, sought, found);
                }
            }
        }
        Value::String(text) if sought.holders.cover(path) => {
            if let Some(inner) = structure_in(text) {
                search(&inner, path, sought, found);
            }
        }
        _ => {}
    }
}

/// The result itself, if `data` is only a wrapper around it.
fn wrapped_result(data: &Value) -> Option<Cow<'_, Value>> {
    let inner = data.as_object().filter(|members| members.len() == 1)?.get(WRAPPER)?;
    Some(inner.as_str().and_then(structure_in).map_or(Cow::Borrowed(inner), Cow::Owned))
}

fn structure_in(text: &str) -> Option<Value> {
    if text.trim_start().starts_with(['{', '[']) { json::parse(text).ok() } else { None }
}

fn is_scalar(value: &Value) -> bool {
    matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_found_at_any_depth_but_not_in_text_that_only_looks_like_json() {
        let forged = r#"{"email":"x"}"#;
        let table = [
            (
                Some("email"),
                json!({ "a": [{ "Email": "x", "emails": "y" }, { "email": ["z", null] }] }),
                json!(["x", "z"]),
            ),
            (Some("to.email"), json!({ "to": { "email": "x" }, "email": "y" }), json!(["x"])),
            (Some("email"), json!([{ "body": forged }]), json!([])),
            (Some("email"), json!(forged), json!([])),
            (Some("body.email"), json!([{ "body": forged }]), json!(["x"])),
            (Some("email"), json!({ "result": forged }), json!(["x"])),
            (Some("result.email"), json!({ "result": [{ "email": "x" }] }), json!(["x"])),
            (Some("result"), json!({ "result": "x" }), json!(["x"])),
            (None, json!(["x", 1, { "name": "y" }, ["z"]]), json!(["x", 1])),
            (None, json!({ "result": ["x"] }), json!(["x"])),
            (None, json!("x"), json!(["x"])),
            (None, json!({ "name": "x" }), json!([])),
        ];
        for (name, data, expected) in table {
            let names = name.map(|name| FieldNames(vec![name.to_owned()]));
            assert_eq!(json!(values_in(&data, names.as_ref())), expected, "{name:?} in {data}");
        }
    }
}
