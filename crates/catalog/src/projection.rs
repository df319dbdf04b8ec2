//! An operation's `result`: which parts of a reply are kept, and under which names.

use std::collections::BTreeSet;

use reach_core::{FieldNames, Move};
use serde_json::{Map, Value, json};

use crate::pick::MAX_WAYS;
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
        let (mut to_part, mut to_fields) = (BTreeSet::new(), vec![BTreeSet::new(); self.fields.len()]);
        let part = match &self.from {
            Some(from) => from.find(reply, &mut to_part)?,
            None => reply.clone(),
        };
        let mut fields_of = |item: &Value| {
            let picks = self.fields.iter().zip(&mut to_fields);
            let found = picks.filter_map(|((name, pick), ways)| Some((name.clone(), pick.find(item, ways)?)));
            Some(found.collect::<Map<_, _>>()).filter(|found| !found.is_empty()).map(Value::Object)
        };
        let result = match part {
            _ if self.fields.is_empty() => part,
            Value::Array(items) => items.iter().map(|item| fields_of(item).unwrap_or_else(|| json!({}))).collect(),
            _ => fields_of(&part)?,
        };
        let is_as_written = to_part.is_empty() && to_fields.iter().all(BTreeSet::is_empty);
        Some((result, if is_as_written { Vec::new() } else { self.moves(&to_part, &to_fields) }))
    }

    /// `names`, and what those fields of a reply are called in the result, as far as the paths tell.
    pub fn follow(&self, names: FieldNames) -> FieldNames {
        names.moved(&self.moves(&BTreeSet::new(), &vec![BTreeSet::new(); self.fields.len()]))
    }

    /// The written moves, and those by these further ways to the part and, within it, to each field.
    fn moves(&self, to_part: &BTreeSet<String>, to_fields: &[BTreeSet<String>]) -> Vec<Move> {
        let ways = |pick: Option<&Pick>, further: &BTreeSet<String>| -> Vec<String> {
            further.iter().cloned().chain([pick.map(|pick| pick.names.join(".")).unwrap_or_default()]).collect()
        };
        let (outer, mut moves) = (ways(self.from.as_ref(), to_part), Vec::new());
        let fields =
            self.fields.iter().zip(to_fields).map(|((name, pick), further)| (name.as_str(), ways(Some(pick), further)));
        for (to, inner) in fields.chain(self.fields.is_empty().then(|| ("", vec![String::new()]))) {
            let arriving = |from| Move { from, to: to.to_owned() };
            if outer.len() * inner.len() > MAX_WAYS {
                moves.push(arriving(None));
                continue;
            }
            let joined = outer.iter().flat_map(|outer| inner.iter().map(move |inner| format!("{outer}.{inner}")));
            moves.extend(joined.map(|way| arriving(Some(way.trim_matches('.').to_owned()))));
        }
        moves
    }
}
