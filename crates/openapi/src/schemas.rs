//! Brings a document's schemas to JSON Schema 2020-12.
//!
//! Each referenced schema is converted once, into a definition that all operations share, so the
//! work is linear in the document however its references multiply out.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use reach_core::text::clip;
use reach_core::{Definitions, Schema, names};
use serde_json::{Map, Value, json};

use crate::choices::{admit_worded_choices, move_choices_to_items};
use crate::cycles;
use crate::discriminator::{Discriminator, Lineage};
use crate::document::{Document, flag, items, members};
use crate::keywords::{names_in, or_null, plain_keywords};
use crate::patterns::without_slashes;

/// How many copies of one schema, each without other properties, are made at most.
const MAX_VARIANTS: usize = 16;

const UNIONS: [&str; 3] = Schema::UNIONS;

/// Which way the values of a schema travel.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Direction {
    Request,
    Reply,
}

/// A referenced schema. A parent that lists its children in `oneOf` is also needed without that list, for them to inherit.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Referenced<'a> {
    reference: &'a str,
    without_children: bool,
    /// Its properties that a schema beside it marks as not sent.
    absent: BTreeSet<&'a str>,
}

pub(crate) struct Schemas<'a> {
    document: Document<'a>,
    /// The keyword that marks the properties which do not travel this way.
    absent_flag: &'static str,
    names: HashMap<Referenced<'a>, String>,
    variants: HashMap<&'a str, usize>,
    waiting: Vec<Referenced<'a>>,
    /// The reference of the definition that is being converted.
    current: &'a str,
    /// Whether each pattern that has been seen compiles.
    patterns: HashMap<String, bool>,
    /// Which schemas inherit from which. It is worked out when the first parent needs it.
    pub(crate) lineage: Option<Lineage<'a>>,
    pub(crate) definitions: Definitions,
    /// The definitions that cannot be used, and why.
    pub(crate) broken: HashMap<String, String>,
    pub(crate) notes: BTreeSet<String>,
}

impl<'a> Schemas<'a> {
    pub(crate) fn new(document: Document<'a>, direction: Direction) -> Self {
        Self {
            document,
            absent_flag: match direction {
                Direction::Request => "readOnly",
                Direction::Reply => "writeOnly",
            },
            names: HashMap::new(),
            variants: HashMap::new(),
            waiting: Vec::new(),
            current: "",
            patterns: HashMap::new(),
            lineage: None,
            definitions: Definitions::new(),
            broken: HashMap::new(),
            notes: BTreeSet::new(),
        }
    }

    /// Converts `source`, and all that it refers to.
    pub(crate) fn convert(&mut self, source: &'a Value) -> Value {
        self.current = "";
        let schema = self.convert_within(source, &HashSet::new(), false);
        while let Some(referenced) = self.waiting.pop() {
            let name = self.names[&referenced].clone();
            self.current = referenced.reference;
            match self.document.target(referenced.reference) {
                Ok(source) => {
                    let absent = referenced.absent.into_iter().collect();
                    let definition = self.convert_within(source, &absent, referenced.without_children);
                    self.definitions.insert(name, definition);
                }
                Err(reason) => {
                    // The stand-in refuses everything. An empty one would vanish unnoticed when a body is flattened.
                    self.definitions.insert(name.clone(), json!({ "not": {} }));
                    self.broken.insert(name, reason);
                }
            }
        }
        schema
    }

    /// Makes the definitions safe to validate with, once all of them are known.
    pub(crate) fn finish(&mut self) {
        cycles::limit(&mut self.definitions, &mut self.broken);
    }

    /// Converts one schema, and queues those that it refers to. `absent` holds the properties that another member of
    /// the same `allOf` has marked as not sent.
    fn convert_within(&mut self, source: &'a Value, absent: &HashSet<&'a str>, without_children: bool) -> Value {
        if !source.is_object() {
            return if *source == false { json!({ "not": {} }) } else { json!({}) };
        }
        let absent = &self.absent_properties(source).union(absent).copied().collect();
        let mut schema = plain_keywords(source);
        if let Some(reference) = source["$ref"].as_str() {
            // A type beside a reference is dropped. Before OpenAPI 3.1 it was ignored, and it often contradicts the target.
            schema.shift_remove("type");
            schema.insert("$ref".to_owned(), self.refer(reference, absent, false));
        }
        if let Some(pattern) = source["pattern"].as_str().and_then(|pattern| self.usable_pattern(pattern)) {
            schema.insert("pattern".to_owned(), pattern.into());
        }
        self.convert_members(source, absent, &mut schema);
        self.convert_unions(source, absent, without_children, &mut schema);
        for keyword in ["items", "propertyNames", "contains", "not", "if", "then", "else"] {
            let inner = match &source[keyword] {
                Value::Array(only) if keyword == "items" && only.len() == 1 => &only[0],
                inner => inner,
            };
            if inner.is_object() || inner.is_boolean() {
                schema.insert(keyword.to_owned(), self.convert_one(inner));
            }
        }
        let tuple: Vec<_> = items(&source["prefixItems"]).map(|item| self.convert_one(item)).collect();
        if !tuple.is_empty() {
            schema.insert("prefixItems".to_owned(), tuple.into());
        }

        let mut schema = Value::Object(schema);
        move_choices_to_items(&mut schema);
        admit_worded_choices(&mut schema);
        let is_nullable = ["nullable", "x-nullable"].iter().any(|keyword| flag(&source[keyword]) == Some(true));
        if is_nullable { or_null(schema) } else { schema }
    }

    fn convert_one(&mut self, source: &'a Value) -> Value {
        self.convert_within(source, &HashSet::new(), false)
    }

    fn convert_members(&mut self, source: &'a Value, absent: &HashSet<&'a str>, schema: &mut Map<String, Value>) {
        let mut required = names_in(&source["required"]);
        let mut properties = Map::new();
        for (name, property) in members(&source["properties"]).filter(|(name, _)| !absent.contains(name.as_str())) {
            if property["required"] == true && !required.contains(name) {
                required.push(name.clone());
            }
            properties.insert(name.clone(), self.convert_one(property));
        }
        required.retain(|name| !absent.contains(name.as_str()));
        if !properties.is_empty() {
            schema.insert("properties".to_owned(), properties.into());
        }
        if !required.is_empty() {
            schema.insert("required".to_owned(), required.into());
        }

        let mut by_pattern = Map::new();
        for (pattern, member) in members(&source["patternProperties"]) {
            // If one pattern is unusable, other members go unchecked, since nothing tells which are additional.
            let Some(pattern) = self.usable_pattern(pattern) else { return };
            by_pattern.insert(pattern, self.convert_one(member));
        }
        if !by_pattern.is_empty() {
            schema.insert("patternProperties".to_owned(), by_pattern.into());
        }
        for keyword in ["additionalProperties", "unevaluatedProperties"] {
            let others = match &source[keyword] {
                Value::Bool(allowed) => Value::Bool(*allowed),
                others if others.is_object() => self.convert_one(others),
                _ => continue,
            };
            schema.insert(keyword.to_owned(), others);
        }
    }

    fn convert_unions(
        &mut self,
        source: &'a Value,
        absent: &HashSet<&'a str>,
        without_children: bool,
        schema: &mut Map<String, Value>,
    ) {
        let parts: Vec<_> = items(&source["allOf"])
            .map(|part| match part["$ref"].as_str().filter(|reference| self.lists_current(reference)) {
                Some(reference) => json!({ "$ref": self.refer(reference, absent, true) }),
                None => self.convert_within(part, absent, false),
            })
            .collect();
        if !parts.is_empty() {
            schema.insert("allOf".to_owned(), parts.into());
        }
        if without_children {
            return;
        }
        for keyword in ["anyOf", "oneOf"] {
            if source.get(keyword).is_none() {
                continue;
            }
            let discriminator = Discriminator::of(source, self.document);
            let branches: Vec<_> = items(&source[keyword])
                .flat_map(|branch| self.convert_branch(branch, absent, discriminator.as_ref()))
                .collect();
            // A discriminator picks the branch, so the branches themselves need not exclude each other.
            let overlaps = source.get("discriminator").is_some() && !schema.contains_key("anyOf");
            let keyword = if overlaps { "anyOf" } else { keyword };
            if !branches.is_empty() {
                schema.insert(keyword.to_owned(), branches.into());
            }
        }
    }

    /// A branch of a union, once for each value of the discriminator that picks it.
    fn convert_branch(
        &mut self,
        source: &'a Value,
        absent: &HashSet<&'a str>,
        discriminator: Option<&Discriminator<'a>>,
    ) -> Vec<Value> {
        let branch = self.convert_within(source, absent, false);
        let Some(discriminator) = discriminator.filter(|discriminator| !absent.contains(discriminator.tag)) else {
            return vec![branch];
        };
        let name = source["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
        let values = match (name, self.document.resolve(source)) {
            (Some(name), Ok(target)) => discriminator.values(name, target),
            _ => Vec::new(),
        };
        if values.is_empty() {
            return vec![branch];
        }
        let with_tag = |value: Value| {
            let mut tagged = branch.clone();
            tagged["properties"][discriminator.tag]["const"] = value;
            tagged
        };
        values.into_iter().map(with_tag).collect()
    }

    /// Whether the schema at `reference` has the definition being converted among its branches.
    fn lists_current(&self, reference: &str) -> bool {
        let lists = |parent: &Value| {
            items(&parent["oneOf"]).chain(items(&parent["anyOf"])).any(|child| child["$ref"] == self.current)
        };
        self.document.target(reference).is_ok_and(lists)
    }

    /// The properties of `source`, its inherited ones too, that do not travel this way.
    fn absent_properties(&self, source: &'a Value) -> HashSet<&'a str> {
        // A bare reference leaves this to its definition.
        if ["properties", "required"].iter().chain(&UNIONS).all(|keyword| source.get(keyword).is_none()) {
            return HashSet::new();
        }
        let is_absent = |property: &'a Value| {
            let choices = items(&property["anyOf"]).chain(items(&property["oneOf"]));
            let is_wrapper = choices.filter(|choice| choice["type"] != "null").count() == 1;
            let family = self.document.family(property, if is_wrapper { &UNIONS } else { &["allOf"] });
            family.iter().any(|schema| flag(&schema[self.absent_flag]) == Some(true))
        };
        let family = self.document.family(source, &["allOf"]);
        let properties = family.into_iter().flat_map(|member| members(&member["properties"]));
        properties.filter(|(_, property)| is_absent(property)).map(|(name, _)| name.as_str()).collect()
    }

    /// Those of `absent` that the schema at `reference` would offer or demand by itself.
    fn wrongly_kept(&self, reference: &str, absent: &HashSet<&'a str>) -> BTreeSet<&'a str> {
        if absent.is_empty() {
            return BTreeSet::new();
        }
        let Ok(target) = self.document.target(reference) else { return BTreeSet::new() };
        let target = self.document.resolve(target).unwrap_or(target);
        let family = self.document.family(target, &UNIONS);
        let names = |member: &Value, name: &str| {
            member["properties"].get(name).is_some() || items(&member["required"]).any(|required| required == name)
        };
        let own = self.absent_properties(target);
        absent.difference(&own).copied().filter(|name| family.iter().any(|member| names(member, name))).collect()
    }

    /// The `$ref` of the definition for `reference`, which is queued for conversion if it is new.
    fn refer(&mut self, reference: &'a str, absent: &HashSet<&'a str>, without_children: bool) -> Value {
        let mut referenced = Referenced { reference, without_children, absent: self.wrongly_kept(reference, absent) };
        if !referenced.absent.is_empty() && !self.names.contains_key(&referenced) {
            let variants = self.variants.entry(reference).or_default();
            *variants += 1;
            if *variants > MAX_VARIANTS {
                referenced.absent.clear();
            }
        }
        if !self.names.contains_key(&referenced) {
            let last_step = names::clean(referenced.reference.rsplit('/').next().unwrap_or_default());
            let is_taken = |name: &str| name.is_empty() || self.definitions.contains_key(name);
            // A taken name gets a digest of the reference, which unlike a count does not depend on the rest.
            let wanted = if is_taken(&last_step) {
                format!("{last_step}_{}", names::tag(referenced.reference))
            } else {
                last_step
            };
            let name = names::unique(&wanted, names::MAX_LENGTH, is_taken);
            self.definitions.insert(name.clone(), json!({}));
            self.names.insert(referenced.clone(), name);
            self.waiting.push(referenced.clone());
        }
        Schema::reference_to(&self.names[&referenced]).into()
    }

    fn usable_pattern(&mut self, pattern: &str) -> Option<String> {
        let pattern = &*without_slashes(pattern);
        let compiles = || jsonschema::draft202012::new(&json!({ "pattern": pattern })).is_ok();
        if *self.patterns.entry(pattern.to_owned()).or_insert_with(compiles) {
            return Some(pattern.to_owned());
        }
        self.notes.insert(format!(
            "the pattern `{}` is no regular expression that can be used, and is not checked",
            clip(pattern, 60)
        ));
        None
    }
}
