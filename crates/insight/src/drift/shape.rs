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

/// What is found at each place of one reply. The items of a list share a place.
#[derive(Default)]
pub(super) struct Shape(BTreeMap<Vec<Step>, Found>);

#[derive(Default)]
struct Found {
    /// A masked value has none.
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
        for (step, inner) in inner.into_iter().filter(|_| path.len() < MAX_DEPTH) {
            self.note(inner, [&path[..], &[step]].concat());
        }
        let found = self.0.entry(path).or_default();
        found.types.extend((value != MASK).then_some(kind));
        (found.values, found.objects) = (found.values + 1, found.objects + usize::from(value.is_object()));
    }

    pub(super) fn paths(shapes: &[Self]) -> BTreeSet<&Vec<Step>> {
        shapes.iter().flat_map(|shape| shape.0.keys()).collect()
    }

    /// The type at `path`, or that nothing is there. Null, a mixture, or the lack of what would hold it, says neither.
    pub(super) fn at(&self, path: &[Step]) -> Option<Option<&'static str>> {
        match (self.0.get(path), path.split_last()) {
            (Some(found), _) => {
                let mut types = found.types.iter().filter(|kind| **kind != "null");
                types.next().filter(|_| types.next().is_none()).map(|kind| Some(*kind))
            }
            (None, Some((Step::Member(_), holder))) => (self.0.get(holder)?.objects > 0).then_some(None),
            (None, _) => None,
        }
    }

    /// The JSON Schema that all of `shapes` fit.
    pub(super) fn schema(shapes: &[Self]) -> Value {
        let mut all = Self::default();
        for (path, found) in shapes.iter().flat_map(|shape| &shape.0) {
            let sum = all.0.entry(path.clone()).or_default();
            sum.types.extend(&found.types);
            (sum.values, sum.objects) = (sum.values + found.values, sum.objects + found.objects);
        }
        all.schema_at(&[])
    }

    fn schema_at(&self, path: &[Step]) -> Value {
        let (mut schema, mut properties, mut required) = (json!({}), Map::new(), Vec::new());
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
                    required.extend((found.values == own.objects).then_some(name));
                }
            }
        }
        if own.objects > 0 {
            (schema["properties"], schema["required"]) = (properties.into(), json!(required));
        }
        schema
    }
}

/// Such as `items[].price`.
pub(super) fn name(path: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Member(name) => format!(".{name}"),
        Step::Item => "[]".to_owned(),
    };
    let name: String = path.iter().map(step).collect();
    if name.is_empty() { "$".to_owned() } else { reach_core::text::clip(name.trim_start_matches('.'), 200) }
}
