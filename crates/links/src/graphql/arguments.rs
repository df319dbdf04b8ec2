//! A field's arguments as JSON Schema. Input types may hold themselves, so they are definitions.

use std::sync::Arc;

use apollo_compiler::Schema as GraphQlSchema;
use apollo_compiler::ast::{FieldDefinition, InputValueDefinition, Type};
use apollo_compiler::schema::ExtendedType;
use reach_core::{Definitions, Schema};
use serde_json::{Value, json};

use crate::parameters::object;

pub(super) fn of(field: &FieldDefinition, schema: &GraphQlSchema, definitions: &Arc<Definitions>) -> Schema {
    Schema {
        root: with_members(field.arguments.iter().map(|argument| &**argument).collect(), schema),
        definitions: definitions.clone(),
    }
}

pub(super) fn definitions(schema: &GraphQlSchema) -> Arc<Definitions> {
    let inputs = schema.types.values().filter_map(ExtendedType::as_input_object).map(|input| {
        let mut definition = with_members(input.fields.values().map(|field| &***field).collect(), schema);
        if input.directives.has("oneOf") {
            definition["minProperties"] = json!(1);
            definition["maxProperties"] = json!(1);
        }
        (input.name.to_string(), described(definition, input.description.as_deref()))
    });
    Arc::new(inputs.collect())
}

fn with_members(members: Vec<&InputValueDefinition>, schema: &GraphQlSchema) -> Value {
    let property = |member: &&InputValueDefinition| {
        let default =
            member.default_value.as_ref().map(|value| format!("If left out: {}.", value.serialize().no_indent()));
        let words = member.description.as_deref().into_iter().chain(default.as_deref()).collect::<Vec<_>>().join(" ");
        (member.name.to_string(), described(of_type(&member.ty, schema), Some(&words)))
    };
    object(
        members.iter().map(property).collect(),
        members.iter().filter(|member| member.is_required()).map(|member| member.name.as_str()).collect(),
    )
}

fn of_type(kind: &Type, schema: &GraphQlSchema) -> Value {
    let name = kind.inner_named_type();
    let mut converted = match (name.as_str(), schema.types.get(name)) {
        _ if kind.is_list() => json!({ "type": "array", "items": of_type(kind.item_type(), schema) }),
        ("Int", _) => json!({ "type": "integer", "minimum": i32::MIN, "maximum": i32::MAX }),
        ("Float", _) => json!({ "type": "number" }),
        ("String" | "ID", _) => json!({ "type": "string" }),
        ("Boolean", _) => json!({ "type": "boolean" }),
        (_, Some(ExtendedType::Enum(choices))) => {
            json!({ "type": "string", "enum": choices.values.keys().collect::<Vec<_>>() })
        }
        (_, Some(ExtendedType::InputObject(_))) => json!({ "$ref": Schema::reference_to(name) }),
        // Only the server knows what a scalar of its own takes.
        (_, scalar) => {
            let about = scalar.and_then(ExtendedType::description).map_or("", |words| words);
            return json!({ "description": format!("{name}. {about}").trim_end() });
        }
    };
    // To GraphQL, null and leaving a value out are two things: a mutation clears a field with the first.
    match converted.get("type").cloned() {
        _ if kind.is_non_null() => {}
        Some(one) => {
            converted["type"] = json!([one, "null"]);
            if let Some(Value::Array(choices)) = converted.get_mut("enum") {
                choices.push(Value::Null);
            }
        }
        None => converted = json!({ "anyOf": [converted, { "type": "null" }] }),
    }
    converted
}

fn described(mut schema: Value, words: Option<&str>) -> Value {
    if let Some(words) = words.filter(|words| !words.is_empty()) {
        schema["description"] = json!(
            schema["description"].as_str().map_or_else(|| words.to_owned(), |of_type| format!("{words} ({of_type})"))
        );
    }
    schema
}
