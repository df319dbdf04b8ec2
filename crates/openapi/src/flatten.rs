//! Merges a converted object schema, with all that it inherits, into one list of properties.

use std::collections::HashSet;

use indexmap::IndexSet;
use reach_core::{Definitions, Schema};
use serde_json::{Map, Value, json};

use crate::document::{MAX_HOPS, members};
use crate::keywords::{has_type, names_in};

/// The keywords that flat arguments can express, or can do without.
const PLAIN: [&str; 12] = [
    "$ref",
    "allOf",
    "type",
    "properties",
    "required",
    "additionalProperties",
    "unevaluatedProperties",
    "dependentRequired",
    "description",
    "default",
    "deprecated",
    "format",
];

/// An object that is no more than its properties.
#[derive(Debug, Default)]
pub(crate) struct PlainObject {
    pub(crate) properties: Map<String, Value>,
    pub(crate) required: IndexSet<String>,
    pub(crate) dependent_required: Map<String, Value>,
    /// The schema of other members, if the document says that there may be some.
    pub(crate) others: Option<Value>,
    pub(crate) closed: bool,
}

impl PlainObject {
    pub(crate) fn of(schema: &Value, definitions: &Definitions) -> Option<Self> {
        let mut object = Self::default();
        let mut seen = HashSet::new();
        let mut waiting = vec![schema];
        while let Some(part) = waiting.pop() {
            let part = without_null(part);
            let is_plain = members(part).all(|(keyword, _)| PLAIN.contains(&keyword.as_str()));
            if !is_plain || (part.get("type").is_some() && !has_type(part, "object")) {
                return None;
            }
            object.absorb(part);
            if let Some(parts) = part["allOf"].as_array() {
                waiting.extend(parts.iter().rev());
            }
            if let Some(name) = Schema::reference(part)
                && seen.insert(name)
            {
                waiting.extend(definitions.get(name));
            }
        }
        for name in &object.required {
            object.properties.entry(name).or_insert(json!({}));
        }
        if object.closed {
            object.others = None;
        } else if object.properties.is_empty() {
            return None;
        }
        Some(object)
    }

    pub(crate) fn into_schema(self) -> Value {
        let mut schema = json!({ "type": "object", "properties": self.properties });
        if !self.required.is_empty() {
            schema["required"] = self.required.into_iter().collect();
        }
        if !self.dependent_required.is_empty() {
            schema["dependentRequired"] = self.dependent_required.into();
        }
        schema["additionalProperties"] = self.others.unwrap_or(json!(false));
        schema
    }

    fn absorb(&mut self, part: &Value) {
        for (name, property) in members(&part["properties"]) {
            match self.properties.get_mut(name) {
                Some(earlier) if earlier == property => {}
                Some(earlier) => match earlier.get_mut("allOf") {
                    Some(Value::Array(parts)) => parts.push(property.clone()),
                    _ => *earlier = json!({ "allOf": [earlier.take(), property] }),
                },
                None => _ = self.properties.insert(name.clone(), property.clone()),
            }
        }
        self.required.extend(names_in(&part["required"]));
        self.dependent_required
            .extend(members(&part["dependentRequired"]).map(|(name, needs)| (name.clone(), needs.clone())));
        for others in ["additionalProperties", "unevaluatedProperties"].iter().filter_map(|keyword| part.get(keyword)) {
            self.closed |= *others == false;
            self.others = Some(others.clone());
        }
    }
}

/// The schema that says what a value is, behind references and wrappers that add nothing.
pub(crate) fn essence<'a>(mut schema: &'a Value, definitions: &'a Definitions) -> &'a Value {
    for _ in 0..MAX_HOPS {
        let only_part = schema["allOf"].as_array().filter(|parts| parts.len() == 1).map(|parts| &parts[0]);
        match Schema::reference(schema).and_then(|name| definitions.get(name)).or(only_part) {
            Some(inner) if schema.get("properties").is_none() => schema = without_null(inner),
            _ => break,
        }
    }
    without_null(schema)
}

/// The other branch, if `schema` is a choice between one schema and null.
fn without_null(schema: &Value) -> &Value {
    if schema.get("properties").is_some() {
        return schema;
    }
    let branches = ["anyOf", "oneOf"].iter().find_map(|keyword| schema[keyword].as_array());
    match branches.map(Vec::as_slice) {
        Some([other, null] | [null, other]) if null["type"] == "null" => other,
        _ => schema,
    }
}
