//! Makes a tool's arguments of a JSON Schema that stands alone, in any of the dialects that upstreams use.

use std::sync::Arc;

use reach_core::Schema;
use serde_json::{Value, json};

use crate::document::Document;
use crate::flatten::{PlainObject, essence};
use crate::keywords::names_in;
use crate::schemas::{Direction, Schemas};

/// `source` as JSON Schema 2020-12, or why it cannot be used. No reference leads out of it.
pub fn adopt(source: &Value) -> Result<Schema, String> {
    let mut schemas = Schemas::new(Document { root: source, is_swagger: false }, Direction::Request);
    let root = schemas.convert(source);
    schemas.finish();
    match schemas.broken.into_values().min() {
        Some(reason) => Err(reason),
        None => Ok(Schema { root, definitions: Arc::new(schemas.definitions) }),
    }
}

/// The same, as an object that lists all its properties at its root.
pub fn adopt_arguments(source: &Value) -> Result<Schema, String> {
    let Schema { root, definitions } = adopt(source)?;
    if let Some(object) = PlainObject::of(&root, &definitions) {
        return Ok(Schema { root: object.into_schema(), definitions });
    }
    let mut root = essence(&root, &definitions).as_object().cloned().unwrap_or_default();
    root.insert("type".to_owned(), json!("object"));
    root.entry("properties").or_insert(json!({}));
    root.entry("additionalProperties").or_insert(json!(false));
    let mut schema = Schema { root: root.into(), definitions };
    schema.hoist_branch_properties();
    for name in names_in(&schema.root["required"]) {
        if let Some(properties) = schema.root["properties"].as_object_mut() {
            properties.entry(name).or_insert(json!({}));
        }
    }
    Ok(schema)
}
