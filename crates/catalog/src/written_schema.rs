//! Checks a JSON Schema that a person wrote into a receptor file.

use std::sync::Arc;

use reach_arguments::{SchemaFault, schema_faults};
use reach_core::text::{is_misspelling, nearest};
use reach_core::{Definitions, Schema, names};
use serde_json::{Value, json};

use crate::{Key, Setting, Shape};

/// What [`Setting::schema`] reads.
pub(crate) const JSON_SCHEMA: Shape = Shape::Titled {
    title: "JSON Schema",
    description: "A JSON Schema 2020-12 object, whose keywords `reach check` examines.",
    shape: &Shape::Refined(&Shape::Any, || json!({ "type": "object" })),
};

impl Key {
    /// The key of an operation that [`Setting::parameters`] reads.
    pub const PARAMETERS: Self = Self::new("parameters", JSON_SCHEMA, "The operation's arguments.");
}

/// The keywords that hold no schema, and restrict a value.
const CONSTRAINTS: &str = "$ref type enum const format pattern required dependentRequired \
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems \
    minContains maxContains minProperties maxProperties";

const ANNOTATIONS: &str = "$schema $comment title description default examples deprecated readOnly writeOnly contentEncoding contentMediaType";

impl Setting<'_> {
    /// The value as a JSON Schema 2020-12.
    pub(crate) fn schema(&self) -> Option<Schema> {
        let mut root = self.value();
        if !root.is_object() {
            return self.must_be("a JSON Schema");
        }
        let faults = schema_faults(&root);
        for fault in &faults {
            self.report_fault(fault);
        }
        let definitions: Definitions = match root.as_object_mut()?.shift_remove("$defs") {
            Some(Value::Object(listed)) => listed.into_iter().collect(),
            _ => Definitions::default(),
        };
        let mut is_sound = faults.is_empty();
        is_sound &= check_keywords(*self, &definitions, true);
        for name in definitions.keys().filter(|name| !names::is_argument(name)) {
            self.at("/$defs").report(format!("`{name}` must be made of letters, digits, `_`, `.` and `-`"));
            is_sound = false;
        }
        if !is_sound {
            return None;
        }
        Some(Schema { root, definitions: Arc::new(definitions) })
    }

    /// The value as the schema of a tool's arguments: an object that admits only its properties.
    pub fn parameters(&self) -> Option<Schema> {
        let mut schema = self.schema()?;
        let keywords = schema.root.as_object_mut()?;
        if keywords.contains_key("$ref") {
            return self.error(format!("`{}` must list its `properties` itself, and not by `$ref`", self.name()));
        }
        if keywords.entry("type").or_insert(json!("object")) != "object" {
            return self.at("/type").must_be("object");
        }
        keywords.entry("properties").or_insert(json!({}));
        keywords.entry("additionalProperties").or_insert(json!(false));
        schema.hoist_branch_properties();
        let required = schema.root["required"].as_array().cloned().unwrap_or_default();
        for name in required.iter().filter_map(Value::as_str) {
            if schema.root["properties"].get(name).is_none() {
                self.at("/required")
                    .warn(format!("`{name}` is required, but is not among the `properties`, so it takes any value"));
                schema.root["properties"][name] = json!({});
            }
        }
        Some(schema)
    }

    fn report_fault(&self, fault: &SchemaFault) {
        let place = self.at(&fault.pointer);
        let (owner, _) = fault.pointer.rsplit_once('/').unwrap_or_default();
        let message = match place.value() {
            Value::Bool(_) if place.name() == "required" => format!(
                "`required` must be a list of names; to require this value, write `required: [{}]` beside the `properties` that hold it",
                if owner.is_empty() { "NAME" } else { self.at(owner).name() }
            ),
            _ if is_stray_property(place) && !fault.pointer.ends_with(&format!("properties/{}", place.name())) => {
                point_to_properties(place.name())
            }
            _ => fault.message.clone(),
        };
        place.report(message);
    }
}

/// Reports the faulty keywords of `schema` at any depth, and says whether none of them is an error.
fn check_keywords(schema: Setting<'_>, definitions: &Definitions, is_root: bool) -> bool {
    if !schema.is_map() {
        return true;
    }
    let mut is_sound = true;
    for member in schema.entries() {
        for inner in subschemas(member, is_root) {
            is_sound &= check_keywords(inner, definitions, false);
        }
        let name = member.name();
        let is_known = name.starts_with("x-") || (is_root && name == "$defs") || keywords().any(|known| known == name);
        if name == "$ref" && !Schema::reference(&schema.value()).is_some_and(|name| definitions.contains_key(name)) {
            member.must_be::<()>("`#/$defs/` and a name from this schema's `$defs`");
            is_sound = false;
        } else if !is_known {
            let lacks_properties = is_root && schema.node().member("properties").is_none();
            is_sound &= check_unknown_keyword(member, lacks_properties);
        }
    }
    is_sound
}

/// The schemas that the keyword `member` holds.
fn subschemas(member: Setting<'_>, is_in_root: bool) -> Vec<Setting<'_>> {
    let name = member.name();
    let holds_named_schemas = Schema::MAPS.contains(&name) || (is_in_root && name == "$defs");
    if Schema::SINGLE.contains(&name) {
        vec![member]
    } else if Schema::LISTS.contains(&name) {
        member.list()
    } else if holds_named_schemas && member.is_map() {
        member.entries()
    } else {
        Vec::new()
    }
}

/// Reports a key that is no keyword, and says whether the schema can be used despite it.
/// JSON Schema ignores such a key, but a limit that is misspelt must not pass for one that holds.
fn check_unknown_keyword(member: Setting<'_>, root_lacks_properties: bool) -> bool {
    let name = member.name();
    if let Some(meant) = restricting_keywords().find(|keyword| is_misspelling(name, keyword)) {
        member.report(format!("unknown key `{name}`; the nearest valid key is `{meant}`"));
        return false;
    }
    if !is_stray_property(member) {
        let nearest = nearest(name, keywords()).unwrap_or_default();
        member.warn(format!("`{name}` is no keyword of JSON Schema, so it checks nothing; the nearest is `{nearest}`"));
        return true;
    }
    if root_lacks_properties {
        member.report(point_to_properties(name));
        return false;
    }
    member.warn(point_to_properties(name));
    true
}

fn restricting_keywords<'a>() -> impl Iterator<Item = &'a str> {
    CONSTRAINTS.split(' ').chain(Schema::SINGLE).chain(Schema::LISTS).chain(Schema::MAPS)
}

fn keywords<'a>() -> impl Iterator<Item = &'a str> {
    restricting_keywords().chain(ANNOTATIONS.split(' '))
}

/// Whether a key that takes no schema has one, as a property would.
fn is_stray_property(member: Setting<'_>) -> bool {
    let is_keyword = |inner: &Setting<'_>| {
        !inner.is_map() && CONSTRAINTS.split(' ').chain(ANNOTATIONS.split(' ')).any(|key| key == inner.name())
    };
    member.is_map() && (member.entries().is_empty() || member.entries().iter().any(is_keyword))
}

fn point_to_properties(name: &str) -> String {
    format!("`{name}` looks like a property; put it under `properties`, as in `properties: {{ {name}: ... }}`")
}
