//! The keywords of a schema that hold no other schema, brought to JSON Schema 2020-12.
//!
//! A keyword that is miswritten in a way with one meaning is repaired, and any other is left out.

use reach_core::json::plain;
use reach_core::text::clip;
use serde_json::{Map, Number, Value, json};

use crate::document::{flag, items, members};

const DESCRIPTION_LENGTH: usize = 1000;

const COUNTS: [&str; 6] = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];

pub(crate) fn plain_keywords(source: &Value) -> Map<String, Value> {
    let mut schema = Map::new();
    let mut set = |keyword: &str, value: Option<Value>| schema.extend(value.map(|value| (keyword.to_owned(), value)));
    let types = types_of(source);
    set("type", if types.len() > 1 { Some(json!(types)) } else { types.first().map(|only| json!(only)) });
    set("description", describe(source));
    if source["type"] == "file" {
        set("format", Some(json!("binary")));
    } else {
        set("format", source.get("format").filter(|format| format.is_string()).cloned());
    }
    let choices: Vec<Value> = items(&source["enum"]).map(|choice| retyped(choice, &types)).collect();
    if !choices.is_empty() {
        set("enum", Some(choices.into()));
    }
    set("const", source.get("const").map(|only| retyped(only, &types)));
    set("default", source.get("default").filter(|default| !default.is_null()).map(|default| retyped(default, &types)));
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        let is_exclusive = flag(&source[exclusive]) == Some(true);
        set(if is_exclusive { exclusive } else { bound }, number(&source[bound]).map(Value::from));
        set(exclusive, number(&source[exclusive]).map(Value::from));
    }
    set(
        "multipleOf",
        number(&source["multipleOf"]).filter(|step| step.as_f64().is_some_and(|step| step > 0.0)).map(Value::from),
    );
    for keyword in COUNTS {
        set(keyword, number(&source[keyword]).and_then(|count| count.as_u64()).map(Value::from));
    }
    for keyword in ["uniqueItems", "deprecated"] {
        set(keyword, flag(&source[keyword]).filter(|set| *set).map(Value::from));
    }
    // In OpenAPI 3.1, a media type without an encoding marks raw bytes.
    let is_binary =
        source["contentMediaType"].as_str().is_some_and(|media| crate::Encoding::of(media) == crate::Encoding::Binary);
    if is_binary && source.get("contentEncoding").is_none() {
        set("format", Some(json!("binary")));
    }
    let dependents: Map<String, Value> =
        members(&source["dependentRequired"]).map(|(name, needs)| (name.clone(), json!(names_in(needs)))).collect();
    if !dependents.is_empty() {
        set("dependentRequired", Some(dependents.into()));
    }
    schema
}

/// The `description` of a schema or a parameter, or else its `title`.
pub(crate) fn describe(source: &Value) -> Option<Value> {
    let text = ["description", "title"]
        .iter()
        .filter_map(|key| source[key].as_str())
        .map(str::trim)
        .find(|text| !text.is_empty());
    text.map(|text| clip(text, DESCRIPTION_LENGTH).into())
}

/// The distinct names in a list such as `required`.
pub(crate) fn names_in(list: &Value) -> Vec<String> {
    let names = items(list).filter(|name| name.is_string() || name.is_number()).map(plain);
    names.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

/// Whether `schema` says that it is of the type `kind`, possibly among others.
pub(crate) fn has_type(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind || items(&schema["type"]).any(|listed| listed == kind)
}

/// `schema`, accepting null too.
pub(crate) fn or_null(mut schema: Value) -> Value {
    if ["$ref", "allOf", "anyOf", "oneOf", "const", "not"].iter().any(|keyword| schema.get(keyword).is_some()) {
        let description = schema.as_object_mut().and_then(|keywords| keywords.shift_remove("description"));
        let mut either = json!({ "anyOf": [schema, { "type": "null" }] });
        if let Some(description) = description {
            either["description"] = description;
        }
        return either;
    }
    if !has_type(&schema, "null") {
        match schema.get_mut("type") {
            Some(Value::Array(types)) => types.push(json!("null")),
            Some(only) => *only = json!([only.take(), "null"]),
            None => {}
        }
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum").filter(|choices| !items(choices).any(Value::is_null)) {
        choices.push(Value::Null);
    }
    schema
}

/// The known types that a schema names. If it names an unknown one, nothing can be ruled out.
fn types_of(source: &Value) -> Vec<&'static str> {
    let known = |name: &Value| match plain(name).to_lowercase().as_str() {
        "string" | "file" => Some("string"),
        "integer" | "int" | "long" => Some("integer"),
        "number" | "float" | "double" => Some("number"),
        "boolean" | "bool" => Some("boolean"),
        "array" => Some("array"),
        "object" => Some("object"),
        "null" => Some("null"),
        _ => None,
    };
    let types: Option<indexmap::IndexSet<_>> = match &source["type"] {
        Value::Array(names) => names.iter().map(known).collect(),
        Value::Null => None,
        name => known(name).map(|only| [only].into()),
    };
    types.into_iter().flatten().collect()
}

/// A value in the schema's own type: YAML makes a number of an unquoted `1`, and authors quote what they should not.
fn retyped(value: &Value, types: &[&str]) -> Value {
    let only = |kinds: &[&str]| !types.is_empty() && types.iter().all(|kind| kinds.contains(kind) || *kind == "null");
    match value {
        Value::Number(_) | Value::Bool(_) if only(&["string"]) => plain(value).into(),
        Value::String(_) if only(&["integer", "number"]) => number(value).map_or_else(|| value.clone(), Value::from),
        Value::String(_) if only(&["boolean"]) => flag(value).map_or_else(|| value.clone(), Value::from),
        _ => value.clone(),
    }
}

/// A number, which may be in quotes. One that no float can hold is left out: as a bound, it would cost far more to
/// compare with than it could ever rule out.
fn number(value: &Value) -> Option<Number> {
    let number = value.as_number().cloned().or_else(|| value.as_str()?.parse().ok());
    number.filter(|number| number.as_f64().is_some())
}
