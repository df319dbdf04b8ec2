//! Checks a JSON Schema that a person wrote into a receptor file.

use std::sync::Arc;

use reach_arguments::{SchemaFault, schema_faults};
use reach_core::text::nearest;
use reach_core::{Definitions, Schema, names};
use serde_json::{Value, json};

use crate::Setting;

/// The keywords that hold no schema. JSON Schema ignores any other, but here it is a slip of the pen.
const PLAIN_KEYWORDS: &str = "$ref $schema $comment type enum const format pattern required dependentRequired \
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems \
    minContains maxContains minProperties maxProperties title description default examples deprecated readOnly \
    writeOnly contentEncoding contentMediaType";

impl Setting<'_> {
    /// The value as a JSON Schema 2020-12.
    pub fn schema(&self) -> Option<Schema> {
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
        if let Some(keyword) =
            ["oneOf", "anyOf", "allOf", "$ref"].into_iter().find(|keyword| keywords.contains_key(*keyword))
        {
            return self.error(format!(
                "model vendors refuse `{keyword}` at the root of `{}`; move it into a property",
                self.name()
            ));
        }
        if keywords.entry("type").or_insert(json!("object")) != "object" {
            return self.at("/type").must_be("object");
        }
        keywords.entry("properties").or_insert(json!({}));
        keywords.entry("additionalProperties").or_insert(json!(false));
        let required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
        match required.filter_map(Value::as_str).find(|name| keywords["properties"].get(name).is_none()) {
            Some(name) => {
                self.at("/required").error(format!("`{name}` is required, but is not among the `properties`"))
            }
            None => Some(schema),
        }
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
        place.error::<()>(message);
    }
}

fn check_keywords(schema: Setting<'_>, definitions: &Definitions, is_root: bool) -> bool {
    let check_all = |schemas: Vec<Setting<'_>>| {
        schemas.into_iter().filter(|inner| !check_keywords(*inner, definitions, false)).count() == 0
    };
    let known = || PLAIN_KEYWORDS.split(' ').chain(Schema::SINGLE).chain(Schema::LISTS).chain(Schema::MAPS);
    let is_near_keyword = |name: &str| Schema::SINGLE.iter().any(|keyword| keyword.eq_ignore_ascii_case(name));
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
        name if is_stray_property(*member) && !is_near_keyword(name) => {
            member.error(point_to_properties(name)).unwrap_or(false)
        }
        name => {
            let nearest = nearest(name, known()).unwrap_or_default();
            member.error(format!("unknown key `{name}`; the nearest valid key is `{nearest}`")).unwrap_or(false)
        }
    };
    !schema.is_map() || schema.entries().iter().filter(|member| !check(member)).count() == 0
}

/// Whether a key that takes no schema has one, as a property would.
fn is_stray_property(member: Setting<'_>) -> bool {
    let is_keyword = |inner: &Setting<'_>| !inner.is_map() && PLAIN_KEYWORDS.split(' ').any(|key| key == inner.name());
    member.is_map() && (member.entries().is_empty() || member.entries().iter().any(is_keyword))
}

fn point_to_properties(name: &str) -> String {
    format!("`{name}` looks like a property; put it under `properties`, as in `properties: {{ {name}: ... }}`")
}
