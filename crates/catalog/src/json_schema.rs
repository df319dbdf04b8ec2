//! The JSON Schemas of the three kinds of settings file, written from the [`Keys`] that their readers declare.
//!
//! They are in draft 7, which editors know best.

mod receptor;

use serde_json::{Map, Value, json};

use crate::{Key, Keys, Shape};

pub use receptor::receptor;

/// The schema of `reach.yaml`.
pub fn settings() -> Value {
    let mut writer = Writer::default();
    let root = writer.shape(&crate::catalog::SETTINGS_FILE);
    writer.finish("reach.yaml", "The callers, roles and server settings of an Agent-Reach project.", root)
}

/// The schema of a file in `cases/`.
pub fn cases() -> Value {
    let mut writer = Writer::default();
    let root = writer.shape(&crate::cases::FILE);
    let description = "Policy cases of an Agent-Reach project: \
        calls that `reach check` rehearses, each with what should become of it.";
    writer.finish("cases/*.yaml", description, root)
}

/// The keywords that let a file keep YAML anchors under keys that start with `x-`.
pub(crate) fn anchor_keys() -> Value {
    json!({ "patternProperties": { "^x-": true } })
}

/// Writes one schema, and gathers the definitions that it refers to.
#[derive(Default)]
struct Writer {
    definitions: Map<String, Value>,
}

impl Writer {
    fn finish(self, title: &str, description: &str, root: Value) -> Value {
        let head =
            json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": title, "description": description });
        let mut schema = merged(head, root);
        schema["definitions"] = self.definitions.into();
        schema
    }

    fn shape(&mut self, shape: &Shape) -> Value {
        match *shape {
            Shape::Any => json!({}),
            Shape::Text => json!({ "type": "string" }),
            Shape::Pattern(pattern) => json!({ "type": "string", "pattern": pattern }),
            Shape::Boolean => json!({ "type": "boolean" }),
            Shape::Only(value) => json!({ "const": value }),
            Shape::Word(word) => json!({ "const": word }),
            Shape::Words(words) => json!({ "enum": words }),
            Shape::Choice(choices) => json!({ "enum": choices.words() }),
            Shape::Count(least, u64::MAX) => json!({ "type": "integer", "minimum": least }),
            Shape::Count(least, most) => json!({ "type": "integer", "minimum": least, "maximum": most }),
            Shape::Number(least, most) => {
                json!({ "type": "number", "minimum": number(least), "maximum": number(most) })
            }
            Shape::List(item) => list_of(&self.shape(item)),
            Shape::NonEmptyList(item) => {
                let item = self.shape(item);
                json!({ "anyOf": [item, { "type": "array", "minItems": 1, "items": item }] })
            }
            Shape::Array(item) => json!({ "type": "array", "items": self.shape(item) }),
            Shape::Map(keys) => self.closed_map(keys),
            Shape::Entries(Shape::Any) => json!({ "type": ["object", "null"] }),
            Shape::Entries(entry) => json!({ "type": ["object", "null"], "additionalProperties": self.shape(entry) }),
            Shape::NamedEntries(pattern, entry) => {
                let names = json!({ "propertyNames": self.shape(&Shape::Pattern(pattern)) });
                merged(self.shape(&Shape::Entries(entry)), names)
            }
            Shape::Either(shapes) => {
                let schemas: Vec<Value> = shapes.iter().map(|shape| self.shape(shape)).collect();
                json!({ "anyOf": schemas })
            }
            Shape::Refined(shape, keywords) => merged(self.shape(shape), keywords()),
            Shape::Titled { title, description, shape } => {
                let schema = self.shape(shape);
                self.define_titled(title, description, schema)
            }
        }
    }

    /// A map that has no keys but these. An empty value stands for it, unless it needs some key.
    fn closed_map(&mut self, keys: &Keys) -> Value {
        let members = self.members(keys);
        let needs_a_key = members.get("required").is_some() || members.get("oneOf").is_some();
        let types = if needs_a_key { json!("object") } else { json!(["object", "null"]) };
        merged(json!({ "type": types, "additionalProperties": false }), members)
    }

    /// The keywords that describe each of `keys`, and say which go together.
    fn members(&mut self, keys: &Keys) -> Value {
        let mut required = Vec::new();
        let mut dependencies = Map::new();
        let mut properties = Map::new();
        for key in keys.all() {
            properties.insert(key.name.to_owned(), self.property(key));
            if key.is_required {
                required.push(key.name);
            }
            if let Some(dependency) = dependency(key) {
                dependencies.insert(key.name.to_owned(), dependency);
            }
        }
        let mut schema = json!({});
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        let exclusive = keys.exclusive_names();
        if !exclusive.is_empty() {
            schema["oneOf"] = exclusive.iter().map(|name| json!({ "required": [name] })).collect();
        }
        if !dependencies.is_empty() {
            schema["dependencies"] = dependencies.into();
        }
        schema["properties"] = properties.into();
        schema
    }

    fn property(&mut self, key: &Key) -> Value {
        let mut notes = json!({ "description": key.description });
        if let Some(default) = key.default_value() {
            notes["default"] = default;
        }
        if let Some(example) = key.example {
            notes["examples"] = json!([example]);
        }
        merged(notes, self.shape(&key.shape))
    }

    /// Adds a definition that the reference gives a heading, and gives a reference to it.
    fn define_titled(&mut self, title: &str, description: &str, schema: Value) -> Value {
        let mut head = json!({ "title": title });
        if !description.is_empty() {
            head["description"] = description.into();
        }
        self.define(title, merged(head, schema))
    }

    /// Adds a definition under a name that is made of the words in `label`, and gives a reference to it.
    fn define(&mut self, label: &str, schema: Value) -> Value {
        let words: Vec<&str> = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name = words.join("_").to_lowercase();
        let earlier = self.definitions.get(&name);
        debug_assert!(earlier.is_none_or(|earlier| *earlier == schema), "two shapes are called `{label}`");
        let reference = json!({ "$ref": format!("#/definitions/{name}") });
        self.definitions.insert(name, schema);
        reference
    }
}

/// What must hold of a map that has `key`.
fn dependency(key: &Key) -> Option<Value> {
    let no_excluded = json!({ "propertyNames": { "not": { "enum": key.excludes } } });
    match (key.needs, key.excludes) {
        ([], []) => None,
        (needs, []) => Some(json!(needs)),
        ([], _) => Some(no_excluded),
        (needs, _) => Some(merged(json!({ "required": needs }), no_excluded)),
    }
}

fn list_of(item: &Value) -> Value {
    json!({ "anyOf": [item, { "type": ["array", "null"], "items": item }] })
}

/// A bound as people write it: `100`, and not `100.0`.
fn number(bound: f64) -> Value {
    if bound.fract() == 0.0 { json!(bound as i64) } else { json!(bound) }
}

/// The keywords of both schemas. Where both have one, that of `second` counts.
fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(keywords), Value::Object(more)) = (first.as_object_mut(), second) {
        keywords.extend(more);
    }
    first
}
