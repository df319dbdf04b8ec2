//! The types in a reply, without its values.

use std::collections::{BTreeMap, BTreeSet};

use reach_core::MASK;
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 8;

/// One step into a value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Member(String),
    Item,
}

/// What one reply shows of one field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    /// Its values have this one JSON type, apart from null.
    Typed(&'static str),
    /// The object that would hold it is there, and lacks it.
    Absent,
}

/// What is found at each place of one reply. The items of a list share a place.
#[derive(Default)]
pub(super) struct Shape(BTreeMap<Vec<Step>, Found>);

#[derive(Default)]
struct Found {
    /// The JSON types of the values. A masked value adds none.
    types: BTreeSet<&'static str>,
    values: usize,
    objects: usize,
}

impl Shape {
    pub(super) fn of(reply: &Value) -> Self {
        let mut shape = Self::default();
        shape.note(reply, Vec::new());
        shape
    }

    fn note(&mut self, value: &Value, path: Vec<Step>) {
        let (kind, inner): (_, Vec<(Step, &Value)>) = match value {
            Value::Object(members) => {
                ("object", members.iter().map(|(name, member)| (Step::Member(name.clone()), member)).collect())
            }
            Value::Array(items) => ("array", items.iter().map(|item| (Step::Item, item)).collect()),
            Value::String(_) => ("string", Vec::new()),
            Value::Number(_) => ("number", Vec::new()),
            Value::Bool(_) => ("boolean", Vec::new()),
            Value::Null => ("null", Vec::new()),
        };
        if path.len() < MAX_DEPTH {
            for (step, inner) in inner {
                self.note(inner, [&path[..], &[step]].concat());
            }
        }
        let found = self.0.entry(path).or_default();
        if value != MASK {
            found.types.insert(kind);
        }
        found.values += 1;
        found.objects += usize::from(value.is_object());
    }

    pub(super) fn paths(shapes: &[Self]) -> BTreeSet<&Vec<Step>> {
        shapes.iter().flat_map(|shape| shape.0.keys()).collect()
    }

    /// What the reply shows at `path`. It shows nothing if it has only null or mixed types there, or lacks the
    /// object that would hold the field.
    pub(super) fn at(&self, path: &[Step]) -> Option<Field> {
        if let Some(found) = self.0.get(path) {
            let mut types = found.types.iter().filter(|kind| **kind != "null");
            return match (types.next(), types.next()) {
                (Some(only), None) => Some(Field::Typed(only)),
                _ => None,
            };
        }
        match path.split_last() {
            Some((Step::Member(_), holder)) if self.0.get(holder)?.objects > 0 => Some(Field::Absent),
            _ => None,
        }
    }

    /// The JSON Schema that all of `shapes` fit.
    pub(super) fn schema(shapes: &[Self]) -> Value {
        let mut all = Self::default();
        for (path, found) in shapes.iter().flat_map(|shape| &shape.0) {
            let sum = all.0.entry(path.clone()).or_default();
            sum.types.extend(&found.types);
            sum.values += found.values;
            sum.objects += found.objects;
        }
        all.schema_at(&[])
    }

    fn schema_at(&self, path: &[Step]) -> Value {
        let mut schema = json!({});
        let mut properties = Map::new();
        let mut required = Vec::new();
        let Some(own) = self.0.get(path) else { return schema };
        match Vec::from_iter(&own.types)[..] {
            [] => {}
            [only] => schema["type"] = json!(only),
            ref several => schema["type"] = json!(several),
        }
        let within = self.0.range(path.to_vec()..).take_while(|(inner, _)| inner.starts_with(path));
        for (inner, found) in within.filter(|(inner, _)| inner.len() == path.len() + 1) {
            match &inner[path.len()] {
                Step::Item => schema["items"] = self.schema_at(inner),
                Step::Member(name) => {
                    properties.insert(name.clone(), self.schema_at(inner));
                    if found.values == own.objects {
                        required.push(name);
                    }
                }
            }
        }
        if own.objects > 0 {
            schema["properties"] = properties.into();
            schema["required"] = json!(required);
        }
        schema
    }
}

/// The name of the field at `path`, such as `items[].price`.
pub(super) fn name(path: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Member(name) => format!(".{name}"),
        Step::Item => "[]".to_owned(),
    };
    let name: String = path.iter().map(step).collect();
    if name.is_empty() { "$".to_owned() } else { reach_core::text::clip(name.trim_start_matches('.'), 200) }
}
