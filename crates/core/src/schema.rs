//! A JSON Schema that shares its definitions with the other schemas of its receptor.
//!
//! Sharing keeps memory linear in the size of an imported document, however its references
//! multiply out. A self-contained copy is made only when one is needed.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::{Map, Value, json};

/// Named schemas, which a `$ref` reaches as `#/$defs/<name>`. Names need no escaping there.
pub type Definitions = BTreeMap<String, Value>;

const REFERENCE_PREFIX: &str = "#/$defs/";

/// The size of the definitions in a published schema, past which deeper ones are only outlined.
const PUBLISHED_BYTES: usize = 24 * 1024;

/// How many references are written out inside one another before `$defs` takes over.
const INLINE_DEPTH: usize = 6;

/// A JSON Schema 2020-12.
#[derive(Debug, Clone)]
pub struct Schema {
    /// The schema, without `$defs`.
    pub root: Value,
    /// What its references point to, and possibly much else.
    pub definitions: Arc<Definitions>,
}

impl Schema {
    /// The keywords that hold one schema.
    pub const SINGLE: [&str; 10] = [
        "items",
        "additionalProperties",
        "unevaluatedProperties",
        "unevaluatedItems",
        "propertyNames",
        "contains",
        "not",
        "if",
        "then",
        "else",
    ];
    /// The keywords that hold a list of schemas.
    pub const LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
    /// Those of them that model vendors refuse at the root of a tool's schema.
    pub const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
    /// The keywords that hold schemas by name.
    pub const MAPS: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];

    /// The value of a `$ref` to the definition `name`.
    pub fn reference_to(name: &str) -> String {
        format!("{REFERENCE_PREFIX}{name}")
    }

    /// The name of the definition that `schema` refers to.
    pub fn reference(schema: &Value) -> Option<&str> {
        schema.get("$ref")?.as_str()?.strip_prefix(REFERENCE_PREFIX)
    }

    /// The schemas directly inside `schema`.
    pub fn children(schema: &Value) -> Vec<&Value> {
        let Some(members) = schema.as_object() else { return Vec::new() };
        let mut children = Vec::new();
        for (keyword, value) in members {
            match value {
                Value::Array(list) if Self::LISTS.contains(&keyword.as_str()) => children.extend(list),
                Value::Object(map) if Self::MAPS.contains(&keyword.as_str()) => children.extend(map.values()),
                _ if Self::SINGLE.contains(&keyword.as_str()) => children.push(value),
                _ => {}
            }
        }
        children
    }

    /// The schemas directly inside `schema`, to be changed.
    pub fn children_mut(schema: &mut Value) -> Vec<&mut Value> {
        let Some(members) = schema.as_object_mut() else { return Vec::new() };
        let mut children = Vec::new();
        for (keyword, value) in members {
            if Self::SINGLE.contains(&keyword.as_str()) {
                children.push(value);
                continue;
            }
            match value {
                Value::Array(list) if Self::LISTS.contains(&keyword.as_str()) => children.extend(list),
                Value::Object(map) if Self::MAPS.contains(&keyword.as_str()) => children.extend(map.values_mut()),
                _ => {}
            }
        }
        children
    }

    /// The name in every reference within `schema`, once per reference.
    pub fn references(schema: &Value) -> Vec<&str> {
        let mut names: Vec<&str> = Self::reference(schema).into_iter().collect();
        names.extend(Self::children(schema).into_iter().flat_map(Self::references));
        names
    }

    /// A schema that takes what any of `forms` does.
    pub fn any_of(forms: impl IntoIterator<Item = Value>) -> Value {
        let mut distinct = Vec::new();
        for form in forms {
            if !distinct.contains(&form) {
                distinct.push(form);
            }
        }
        if distinct.len() == 1 { distinct.remove(0) } else { json!({ "anyOf": distinct }) }
    }

    /// The definition that `schema` refers to.
    pub fn target(&self, schema: &Value) -> Option<&Value> {
        self.definitions.get(Self::reference(schema)?)
    }

    /// Lists among the root's properties those that only its branches have, since a model is not shown the branches.
    pub fn hoist_branch_properties(&mut self) {
        let mut hoisted = Map::new();
        let branches = Self::UNIONS.iter().filter_map(|keyword| self.root[keyword].as_array()).flatten();
        for branch in branches.chain(self.target(&self.root)) {
            let properties = self.target(branch).unwrap_or(branch)["properties"].as_object().into_iter().flatten();
            for (name, property) in properties.filter(|(name, _)| self.root["properties"].get(name).is_none()) {
                let either = |earlier: &mut Value| {
                    if earlier != property {
                        *earlier = json!({ "anyOf": [earlier.take(), property] });
                    }
                };
                hoisted.entry(name).and_modify(either).or_insert_with(|| property.clone());
            }
        }
        if let Some(properties) = self.root["properties"].as_object_mut() {
            properties.append(&mut hoisted);
        }
    }

    /// The whole schema, self-contained, as validation needs it.
    pub fn full(&self) -> Value {
        let needed = self.reach(usize::MAX).into_iter().map(|(name, schema)| (name.to_owned(), schema));
        with_definitions(self.root.clone(), needed.collect())
    }

    /// The schema as a model reads it: self-contained, bounded in size, and with a definition
    /// that is used once, or is small, written where it is used.
    pub fn published(&self) -> Value {
        let reached = self.reach(PUBLISHED_BYTES);
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for name in reached.values().chain([&self.root]).flat_map(Self::references) {
            *uses.entry(name).or_default() += 1;
        }
        let is_small = |schema: &Value| Self::children(schema).is_empty() && crate::json::size(schema) < 400;
        let inline = reached
            .iter()
            .filter(|(name, schema)| uses.get(*name) == Some(&1) || (is_small(schema) && schema.get("$ref").is_none()))
            .map(|(name, schema)| (*name, schema))
            .collect();

        let mut root = self.root.clone();
        write_out(&mut root, &inline, 0);
        let mut kept = Map::new();
        let mut wanted: Vec<String> = Self::references(&root).into_iter().map(str::to_owned).collect();
        while let Some(name) = wanted.pop() {
            if kept.contains_key(&name) {
                continue;
            }
            let Some(mut schema) = reached.get(name.as_str()).cloned() else { continue };
            write_out(&mut schema, &inline, 0);
            wanted.extend(Self::references(&schema).into_iter().map(str::to_owned));
            kept.insert(name, schema);
        }
        with_definitions(root, kept)
    }

    /// The definitions that the root needs, nearest first; outlines once `budget` bytes are spent.
    fn reach(&self, mut budget: usize) -> BTreeMap<&str, Value> {
        let mut reached = BTreeMap::new();
        let mut queue: VecDeque<&str> = Self::references(&self.root).into();
        let mut seen = HashSet::new();
        while let Some(name) = queue.pop_front() {
            let Some(schema) = self.definitions.get(name) else { continue };
            if !seen.insert(name) {
                continue;
            }
            if budget == 0 {
                reached.insert(name, outline(schema));
                continue;
            }
            budget = budget.saturating_sub(crate::json::size(schema));
            queue.extend(Self::references(schema));
            reached.insert(name, schema.clone());
        }
        reached
    }
}

/// A schema that accepts all that `schema` does, and refers to nothing.
fn outline(schema: &Value) -> Value {
    if Schema::children(schema).is_empty() && schema.get("$ref").is_none() {
        return schema.clone();
    }
    let mut outline =
        json!({ "description": "Too large to describe here. A wrong value is answered with what it needs." });
    if let Some(kind) = schema.get("type") {
        outline["type"] = kind.clone();
    }
    outline
}

fn with_definitions(mut root: Value, definitions: Map<String, Value>) -> Value {
    if !definitions.is_empty()
        && let Some(members) = root.as_object_mut()
    {
        members.insert("$defs".to_owned(), definitions.into());
    }
    root
}

/// Replaces each reference to one of the `inline` definitions with that definition.
fn write_out(schema: &mut Value, inline: &HashMap<&str, &Value>, depth: usize) {
    for child in Schema::children_mut(schema) {
        write_out(child, inline, depth);
    }
    if depth < INLINE_DEPTH
        && let Some(target) = Schema::reference(schema).and_then(|name| inline.get(name))
        && let Some(members) = schema.as_object_mut()
    {
        let mut target = (*target).clone();
        write_out(&mut target, inline, depth + 1);
        members.shift_remove("$ref");
        // Beside a reference, only annotations may win over the target's keywords.
        let clashes = |key: &String| target.get(key).is_some() && !matches!(key.as_str(), "description" | "default");
        if let Some(keywords) = target.as_object()
            && !members.keys().any(clashes)
        {
            let mut merged = keywords.clone();
            merged.extend(std::mem::take(members));
            *members = merged;
        } else {
            *schema = json!({ "allOf": [target, members] });
        }
    }
    // Some MCP clients refuse a tool that has an array without `items`.
    let is_array =
        |kind: &Value| kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()));
    if schema.get("type").is_some_and(is_array) && schema.get("items").is_none() {
        schema["items"] = json!({});
    }
}
