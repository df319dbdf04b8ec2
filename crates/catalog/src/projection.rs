//! An operation's `result`: which parts of a reply are kept, and under which names.

use reach_core::FieldNames;
use serde_json::Value;

use crate::{Fields, Pick, Setting};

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
    pub fn apply(&self, reply: &Value) -> Option<Value> {
        let part = match &self.from {
            Some(from) => from.find_by_names(reply)?,
            None => reply.clone(),
        };
        match part {
            _ if self.fields.is_empty() => Some(part),
            Value::Array(items) => {
                Some(items.iter().map(|item| self.fields_of(item).unwrap_or_else(|| serde_json::json!({}))).collect())
            }
            _ => self.fields_of(&part),
        }
    }

    /// `names`, and what those fields of a reply are called in the result.
    pub fn follow(&self, names: FieldNames) -> FieldNames {
        let origin = |field: Option<&Pick>| {
            let names: Option<Vec<_>> = self.from.iter().chain(field).map(Pick::every_name).collect();
            Some(names?.concat().join("."))
        };
        let mut moves: Vec<_> = self.fields.iter().map(|(name, pick)| (origin(Some(pick)), name.clone())).collect();
        moves.extend(self.fields.is_empty().then(|| (origin(None), String::new())));
        names.moved(&moves)
    }

    fn fields_of(&self, item: &Value) -> Option<Value> {
        let found = self.fields.iter().filter_map(|(name, pick)| Some((name.clone(), pick.find_by_names(item)?)));
        Some(found.collect::<serde_json::Map<_, _>>()).filter(|found| !found.is_empty()).map(Value::Object)
    }
}
