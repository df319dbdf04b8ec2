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
        faults.iter().for_each(|fault| self.report_fault(fault));
        let listed = root.as_object_mut().and_then(|keywords| keywords.shift_remove("$defs"));
        let definitions: Definitions = listed
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(name, schema)| (name.clone(), schema.clone()))
            .collect();
        let mut sound = faults.is_empty() & check_keywords(*self, &definitions, true);
        for name in definitions.keys().filter(|name| !names::is_argument(name)) {
            sound = self
                .at("/$defs")
                .error(format!("`{name}` must be made of letters, digits, `_`, `.` and `-`"))
                .unwrap_or(false);
        }
        sound.then(|| Schema { root, definitions: Arc::new(definitions) })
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
        let (place, (owner, _)) = (self.at(&fault.pointer), fault.pointer.rsplit_once('/').unwrap_or_default());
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

fn check_keywords(schema: Setting<'_>, definitions: &Definitions, is_root: bool) -> bool {
    let check_all = |schemas: Vec<Setting<'_>>| {
        schemas.into_iter().filter(|inner| !check_keywords(*inner, definitions, false)).count() == 0
    };
    let binding = || CONSTRAINTS.split(' ').chain(Schema::SINGLE).chain(Schema::LISTS).chain(Schema::MAPS);
    let known = || binding().chain(ANNOTATIONS.split(' '));
    let has_properties = || schema.entries().iter().any(|member| member.name() == "properties");
    let check = |member: &Setting<'_>| match member.name() {
        name if Schema::SINGLE.contains(&name) => check_all(vec![*member]),
        name if Schema::LISTS.contains(&name) => check_all(member.list()),
        name if Schema::MAPS.contains(&name) || (name == "$defs" && is_root) => {
            !member.is_map() || check_all(member.entries())
        }
        "$ref" if !Schema::reference(&schema.value()).is_some_and(|name| definitions.contains_key(name)) => {
            member.must_be("`#/$defs/` and a name from this schema's `$defs`").unwrap_or(false)
        }
        name if name.starts_with("x-") || known().any(|keyword| keyword == name) => true,
        // JSON Schema ignores an unknown keyword, but a limit that is misspelt must not pass for one that holds.
        name => match binding().find(|keyword| is_misspelling(name, keyword)) {
            Some(meant) => {
                member.error(format!("unknown key `{name}`; the nearest valid key is `{meant}`")).unwrap_or(false)
            }
            None if is_stray_property(*member) && is_root && !has_properties() => {
                member.error(point_to_properties(name)).unwrap_or(false)
            }
            None if is_stray_property(*member) => {
                member.warn(point_to_properties(name));
                true
            }
            None => {
                let nearest = nearest(name, known()).unwrap_or_default();
                member.warn(format!(
                    "`{name}` is no keyword of JSON Schema, so it checks nothing; the nearest is `{nearest}`"
                ));
                true
            }
        },
    };
    !schema.is_map() || schema.entries().iter().filter(|member| !check(member)).count() == 0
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
