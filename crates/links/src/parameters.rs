//! The arguments of an operation, between the names that a model is offered and those that the upstream knows.

use std::sync::Arc;

use reach_catalog::{Definition, Fields, Setting};
use reach_core::text::nearest_hint;
use reach_core::{Arguments, Link, Schema, names};
use serde_json::{Map, Number, Value, json};

/// The arguments that are offered under a safe name: the upstream's name, and that one.
#[derive(Clone)]
pub(crate) struct Renames(pub(crate) Vec<(String, String)>);

impl Renames {
    pub(crate) fn apply(schema: &mut Schema) -> Self {
        Self(rename_unsafe(&mut schema.root))
    }

    pub(crate) fn offered<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.iter().find(|(wire, _)| wire == name).map_or(name, |(_, offered)| offered)
    }

    /// The arguments under the upstream's names.
    pub(crate) fn restore(&self, arguments: &Arguments) -> Arguments {
        let wire =
            |name: &String| self.0.iter().find(|(_, offered)| offered == name).map_or(name, |(wire, _)| wire).clone();
        arguments.iter().map(|(name, value)| (wire(name), value.clone())).collect()
    }
}

/// A write whose schema a person wrote.
pub(crate) fn written(
    id: &str,
    description: String,
    schema: Schema,
    renames: Renames,
    link: impl Link + 'static,
) -> Definition {
    Definition {
        id: id.to_owned(),
        description,
        reads: false,
        schema,
        imported: false,
        renames: renames.0,
        returns: None,
        tags: Vec::new(),
        link: Box::new(link),
    }
}

/// An operation's `parameters`. Without that key it takes no arguments.
pub(crate) fn read(fields: &Fields<'_>) -> Option<Schema> {
    fields.get("parameters").map_or_else(|| Some(none()), |parameters| parameters.parameters())
}

/// The schema of an operation that takes no arguments.
pub(crate) fn none() -> Schema {
    Schema { root: object(Map::new(), Vec::new()), definitions: Arc::default() }
}

/// The schema of an object that has no other properties.
pub(crate) fn object(properties: Map<String, Value>, required: Vec<&str>) -> Value {
    let mut schema = json!({ "type": "object", "properties": properties, "additionalProperties": false });
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

/// Reports at `setting` that it names an argument which `schema` does not have.
pub(crate) fn check_declared(schema: &Schema, name: &str, setting: Setting<'_>) -> Option<()> {
    let declared = schema.root["properties"].as_object()?;
    if declared.contains_key(name) {
        return Some(());
    }
    let hint = nearest_hint(name, declared.keys().map(String::as_str));
    setting.error(format!("`{name}` is not among the `parameters`{hint}"))
}

/// The integer that `number` is, even if it is written as `5.0`.
pub(crate) fn whole(number: &Number) -> Option<i128> {
    let spelled = reach_core::json::respelled(&number.clone().into()).to_string();
    let (digits, exponent) = spelled.split_once('e').unwrap_or((&spelled, "0"));
    digits.parse::<i128>().ok()?.checked_mul(10_i128.checked_pow(exponent.parse().ok()?)?)
}

pub(crate) fn require(root: &mut Value, name: &str) {
    match &mut root["required"] {
        Value::Array(required) if required.iter().any(|other| other == name) => {}
        Value::Array(required) => required.push(name.into()),
        absent => *absent = json!([name]),
    }
}

/// Gives each argument whose name vendors refuse a safe one, and returns both.
fn rename_unsafe(root: &mut Value) -> Vec<(String, String)> {
    let wire_names: Vec<String> = root["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
    let mut renames = Vec::new();
    for wire in wire_names.iter().filter(|name| !names::is_argument(name)) {
        let offered = names::unique(&names::safe_argument(wire), names::MAX_LENGTH, |name| {
            root["properties"].get(name).is_some()
        });
        let property = root["properties"].as_object_mut().and_then(|properties| properties.shift_remove(wire));
        root["properties"][&offered] = property.unwrap_or_default();
        let required = root.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten();
        required.filter(|name| *name == wire).for_each(|name| *name = offered.clone().into());
        renames.push((wire.clone(), offered));
    }
    renames
}

/// Takes the argument `name` out of `schema`.
pub(crate) fn withdraw(schema: &mut Schema, name: &str) {
    schema.root["properties"].as_object_mut().map(|properties| properties.shift_remove(name));
    if let Some(Value::Array(required)) = schema.root.get_mut("required") {
        required.retain(|other| other != name);
    }
}
