//! An operation's `result`: which parts of a reply are kept, and under which names.

use std::borrow::Cow;
use std::collections::BTreeSet;

use reach_core::{FieldNames, Move};
use serde_json::{Map, Value};

use crate::pick::MAX_SOURCES;
use crate::{Fields, Key, Keys, Pick, Setting, Shape};

pub(crate) const KEY: Key = Key::new("result", Shape::Map(&RESULT), "Which parts of a reply are kept.");

const RESULT: Keys = Keys::new(&[
    Key::new("from", Shape::JSON_PATH, "The part of the reply to use."),
    Key::new(
        "fields",
        Shape::Entries(&Shape::JSON_PATH),
        "Where each field of the result is, in that part or in each of its items.",
    ),
]);

/// Picks and renames the fields of a reply.
#[derive(Debug)]
pub struct Projection {
    from: Option<Pick>,
    fields: Vec<(String, Pick)>,
}

/// The dotted paths by which values were found in one reply, where they are not the written ones.
struct Sources {
    /// Those to the part that `from` picks.
    of_part: BTreeSet<String>,
    /// Those to each field, within that part.
    of_fields: Vec<BTreeSet<String>>,
}

impl Projection {
    pub(crate) fn read(result: &Fields<'_>) -> Self {
        let named = |field: Setting<'_>| Some((field.name().to_owned(), Pick::read(field)?));
        Self {
            from: result.get("from").and_then(Pick::read),
            fields: result.entries("fields").into_iter().filter_map(named).collect(),
        }
    }

    /// The result that `reply` becomes, or nothing if the reply has none of the parts that are asked for.
    /// With it come the moves that the paths do not spell out, as when a wildcard takes the members of an object.
    pub fn apply(&self, reply: &Value) -> Option<(Value, Vec<Move>)> {
        let mut sources = self.no_sources();
        let part = match &self.from {
            Some(from) => Cow::Owned(from.find(reply, &mut sources.of_part)?),
            None => Cow::Borrowed(reply),
        };
        let result = if self.fields.is_empty() {
            part.into_owned()
        } else if let Cow::Owned(Value::Array(items)) = part {
            // Each item is dropped once it is picked from, so a large reply is not held a third time.
            items.into_iter().map(|item| Value::Object(self.fields_of(&item, &mut sources))).collect()
        } else if let Value::Array(items) = &*part {
            items.iter().map(|item| Value::Object(self.fields_of(item, &mut sources))).collect()
        } else {
            let fields = self.fields_of(&part, &mut sources);
            if fields.is_empty() {
                return None;
            }
            Value::Object(fields)
        };
        let is_as_written = sources.of_part.is_empty() && sources.of_fields.iter().all(BTreeSet::is_empty);
        let moves = if is_as_written { Vec::new() } else { self.moves(&sources) };
        Some((result, moves))
    }

    /// `names`, and what those fields of a reply are called in the result, as far as the paths tell.
    pub fn follow(&self, names: FieldNames) -> FieldNames {
        names.moved(&self.moves(&self.no_sources()))
    }

    fn no_sources(&self) -> Sources {
        Sources { of_part: BTreeSet::new(), of_fields: vec![BTreeSet::new(); self.fields.len()] }
    }

    /// The fields that are found in `item`.
    fn fields_of(&self, item: &Value, sources: &mut Sources) -> Map<String, Value> {
        let mut found = Map::new();
        for ((name, pick), sources) in self.fields.iter().zip(&mut sources.of_fields) {
            if let Some(value) = pick.find(item, sources) {
                found.insert(name.clone(), value);
            }
        }
        found
    }

    /// The written moves, and those from these further `sources`.
    fn moves(&self, sources: &Sources) -> Vec<Move> {
        let to_part = all_paths(self.from.as_ref(), &sources.of_part);
        if self.fields.is_empty() {
            return moves_to("", &to_part, &[String::new()]);
        }
        let mut moves = Vec::new();
        for ((name, pick), further) in self.fields.iter().zip(&sources.of_fields) {
            moves.extend(moves_to(name, &to_part, &all_paths(Some(pick), further)));
        }
        moves
    }
}

/// The `further` paths, and the one that is written in `pick`.
fn all_paths(pick: Option<&Pick>, further: &BTreeSet<String>) -> Vec<String> {
    let written = pick.map(|pick| pick.names.join(".")).unwrap_or_default();
    further.iter().cloned().chain([written]).collect()
}

/// The moves to the field `to` from each `inner` path within each `outer` one.
fn moves_to(to: &str, outer: &[String], inner: &[String]) -> Vec<Move> {
    if outer.len() * inner.len() > MAX_SOURCES {
        return vec![Move { from: None, to: to.to_owned() }];
    }
    let mut moves = Vec::new();
    for outer in outer {
        for inner in inner {
            let from = format!("{outer}.{inner}").trim_matches('.').to_owned();
            moves.push(Move { from: Some(from), to: to.to_owned() });
        }
    }
    moves
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::read;

    fn projection(yaml: &str) -> Projection {
        let (projection, messages) = read(yaml, &Shape::Map(&RESULT), |root| Projection::read(&root.fields().unwrap()));
        assert_eq!(messages, [""; 0]);
        projection
    }

    #[test]
    fn fields_are_picked_from_the_part_or_from_each_of_its_items() {
        let reply = json!({ "data": { "total": 2, "items": [{ "id": 1 }, { "name": "b" }] } });
        let cases = [
            ("from: data.total", Some(json!(2))),
            ("{ from: data, fields: { n: total, gone: nothing } }", Some(json!({ "n": 2 }))),
            ("{ from: data.items, fields: { key: id } }", Some(json!([{ "key": 1 }, {}]))),
            ("fields: { ids: 'data.items[*].id' }", Some(json!({ "ids": [1] }))),
            ("from: nothing", None),
            ("fields: { gone: nothing }", None),
        ];
        for (yaml, expected) in cases {
            assert_eq!(projection(yaml).apply(&reply).map(|(result, _)| result), expected, "{yaml}");
        }
    }

    #[test]
    fn a_wildcard_tells_where_its_values_came_from() {
        let reply = json!({ "user": { "phone": "1" } });
        let (_, moves) = projection("{ from: user, fields: { all: '*' } }").apply(&reply).unwrap();
        let moves: Vec<_> = moves.iter().map(|moved| (moved.from.as_deref(), moved.to.as_str())).collect();
        assert_eq!(moves, [(Some("user.phone"), "all"), (Some("user"), "all")]);
    }
}
