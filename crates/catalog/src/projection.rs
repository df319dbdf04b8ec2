//! An operation's `result`: which parts of a reply are kept, and under which names.

use reach_core::FieldNames;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::{Fields, Setting};

/// Picks and renames the fields of a reply.
#[derive(Debug)]
pub struct Projection {
    from: Option<Pick>,
    fields: Vec<(String, Pick)>,
}

/// A JSONPath that gives one value.
#[derive(Debug)]
pub struct Pick {
    path: JsonPath,
    /// Whether the path can match several values, and so always gives a list.
    plural: bool,
    /// The names along the path.
    names: Vec<String>,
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
            Some(from) => from.find(reply)?,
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
        let from = self.from.as_ref().map_or(&[][..], |from| &from.names);
        let mut moves: Vec<_> =
            self.fields.iter().map(|(name, pick)| ([from, &pick.names].concat().join("."), name.clone())).collect();
        moves.extend(self.fields.is_empty().then(|| (from.join("."), String::new())));
        names.moved(&moves)
    }

    fn fields_of(&self, item: &Value) -> Option<Value> {
        let found = self.fields.iter().filter_map(|(name, pick)| Some((name.clone(), pick.find(item)?)));
        Some(found.collect::<serde_json::Map<_, _>>()).filter(|found| !found.is_empty()).map(Value::Object)
    }
}

impl Pick {
    fn read(setting: Setting<'_>) -> Option<Self> {
        Some(Self::new(setting.json_path()?, setting.text()?))
    }

    pub(crate) fn new(path: JsonPath, text: &str) -> Self {
        let outside_quotes: String = text.split(['\'', '"']).step_by(2).collect();
        let named = text.replace("['", ".").replace("']", "");
        let names = named
            .split('[')
            .map(|piece| piece.rsplit(']').next().unwrap_or_default())
            .flat_map(|piece| piece.split('.'));
        let names = names.filter(|name| !["", "$", "*"].contains(name)).map(str::to_owned).collect();
        Self { path, names, plural: outside_quotes.contains(['*', '?', ':', ',']) || outside_quotes.contains("..") }
    }

    pub(crate) fn first_name(&self) -> Option<&str> {
        self.names.first().map(String::as_str)
    }

    /// What it finds in `value`, unless that is nothing or null.
    pub fn something_in(&self, value: &Value) -> Option<Value> {
        self.find(value).filter(|found| !found.is_null() && (!self.plural || *found != Value::Array(Vec::new())))
    }

    fn find(&self, value: &Value) -> Option<Value> {
        let found = self.path.query(value);
        if self.plural { Some(found.into_iter().cloned().collect()) } else { found.first().cloned() }
    }
}
