//! Chooses how an operation's body is sent, and what a model must give for it.

use std::collections::BTreeMap;

use reach_core::Definitions;
use serde_json::{Map, Value, json};

use crate::document::{Document, flag, items, members};
use crate::flatten::{PlainObject, essence};
use crate::inputs::layout_of;
use crate::keywords::{describe, has_type};
use crate::schemas::Schemas;
use crate::{Encoding, Field, Place};

const JSON: &str = "application/json";

/// A body as the document declares it.
pub(crate) struct Declared {
    pub(crate) media_type: String,
    pub(crate) encoding: Encoding,
    pub(crate) required: bool,
    pub(crate) schema: Value,
    pub(crate) fields: BTreeMap<String, Field>,
}

/// The schema of an argument that holds a file. Its content comes with the call, never from the gateway's disk.
pub fn file_schema() -> Value {
    let properties = json!({
        "text": { "type": "string" },
        "base64": { "type": "string" },
        "filename": { "type": "string" },
        "content_type": { "type": "string" },
    });
    json!({
        "description": "A file: its bytes in base64, or an object with either `text` or `base64`.",
        "anyOf": [{ "type": "string" }, { "type": "object", "properties": properties, "additionalProperties": false }],
    })
}

/// The `requestBody` of an OpenAPI 3 operation.
pub(crate) fn request_body<'a>(
    body: &'a Value,
    document: Document<'a>,
    schemas: &mut Schemas<'a>,
) -> Result<Option<Declared>, String> {
    let body = document.resolve(body)?;
    let Some((media_type, content)) = members(&body["content"]).min_by_key(|(media_type, _)| preference(media_type))
    else {
        return Ok(None);
    };
    let field = |(name, encoding): (&String, &Value)| {
        let has_layout = ["style", "explode", "allowReserved"].iter().any(|key| encoding.get(key).is_some());
        let media_type = encoding["contentType"].as_str().filter(|media_type| !media_type.contains(['*', ',']));
        let layout = has_layout.then(|| layout_of(encoding, Place::Query));
        (name.clone(), Field { layout, media_type: media_type.map(str::to_owned), is_file: false })
    };
    let (schema, fields) = (schemas.convert(&content["schema"]), members(&content["encoding"]).map(field).collect());
    Ok(Some(declare(media_type, schema, fields, body, &schemas.definitions)))
}

/// The `body` or `formData` parameters of a Swagger 2 operation.
pub(crate) fn swagger_body<'a>(
    parameters: &[&'a Value],
    consumes: &Value,
    schemas: &mut Schemas<'a>,
) -> Option<Declared> {
    let consumes: Vec<&str> = items(consumes).filter_map(Value::as_str).collect();
    if let Some(body) = parameters.iter().find(|parameter| parameter["in"] == "body") {
        let media_type = consumes.iter().copied().min_by_key(|media_type| preference(media_type)).unwrap_or(JSON);
        return Some(declare(
            media_type,
            schemas.convert(&body["schema"]),
            BTreeMap::new(),
            body,
            &schemas.definitions,
        ));
    }
    let (mut properties, mut required, mut fields) = (Map::new(), Vec::new(), BTreeMap::new());
    let mut has_file = false;
    for parameter in parameters.iter().filter(|parameter| parameter["in"] == "formData") {
        let name = reach_core::json::plain(&parameter["name"]);
        has_file |= parameter["type"] == "file" || parameter["items"]["type"] == "file";
        required.extend((flag(&parameter["required"]) == Some(true)).then(|| name.clone()));
        fields.insert(
            name.clone(),
            Field { layout: Some(crate::inputs::swagger_layout(parameter, Place::Query)), ..Field::default() },
        );
        properties.insert(name, schemas.convert(parameter));
    }
    if properties.is_empty() {
        return None;
    }
    let takes = |encoding| consumes.iter().any(|media_type| Encoding::of(media_type) == encoding);
    let is_multipart = has_file || (takes(Encoding::Multipart) && !takes(Encoding::Form));
    let media_type = if is_multipart { "multipart/form-data" } else { "application/x-www-form-urlencoded" };
    let about = json!({ "required": !required.is_empty() });
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    Some(declare(media_type, schema, fields, &about, &schemas.definitions))
}

/// Lower is better: the types whose values a model can write as checked JSON come first.
fn preference(media_type: &str) -> u8 {
    match Encoding::of(media_type) {
        Encoding::Json if media_type.starts_with(JSON) && !media_type.contains('+') => 0,
        Encoding::Json => 1,
        Encoding::Form => 2,
        Encoding::Multipart => 3,
        _ if media_type.contains('*') => 4,
        Encoding::Text => 5,
        Encoding::Binary => 6,
    }
}

fn declare(
    media_type: &str,
    schema: Value,
    mut fields: BTreeMap<String, Field>,
    about: &Value,
    definitions: &Definitions,
) -> Declared {
    let core = essence(&schema, definitions);
    let mut media_type = concrete(media_type, is_bytes(core));
    let is_scalar = ["string", "integer", "number", "boolean"].iter().any(|kind| has_type(core, kind));
    let encoding = match Encoding::of(&media_type) {
        Encoding::Form | Encoding::Multipart if is_scalar && !is_bytes(core) => Encoding::Text,
        Encoding::Form | Encoding::Multipart if is_scalar => Encoding::Binary,
        Encoding::Binary if is_scalar && core.get("format").is_none() && media_type.starts_with("application/vnd.") => {
            Encoding::Text
        }
        encoding => encoding,
    };
    let mut schema = match encoding {
        Encoding::Json => schema,
        Encoding::Text if is_scalar && !is_bytes(core) => schema,
        Encoding::Text => json!({ "type": "string", "description": format!("The whole body, as {media_type} text.") }),
        Encoding::Binary => file_schema(),
        Encoding::Form => json!({ "type": "object", "allOf": [schema] }),
        Encoding::Multipart => {
            media_type = media_type.split(';').next().unwrap_or_default().trim().to_owned();
            with_files(schema, &mut fields, definitions)
        }
    };
    if let Some(description) = describe(about).filter(|_| schema.get("description").is_none()) {
        schema["description"] = description;
    }
    Declared { media_type, encoding, required: flag(&about["required"]) == Some(true), schema, fields }
}

/// A type that can stand in `Content-Type`, for a range such as `*/*`.
fn concrete(media_type: &str, is_bytes: bool) -> String {
    let is_usable =
        media_type.contains('/') && !media_type.contains('*') && http::HeaderValue::from_str(media_type).is_ok();
    match media_type.split('/').next().unwrap_or_default() {
        _ if is_usable => media_type,
        "text" => "text/plain",
        "multipart" => "multipart/form-data",
        "image" | "audio" | "video" => "application/octet-stream",
        _ if is_bytes => "application/octet-stream",
        _ => JSON,
    }
    .to_owned()
}

fn with_files(schema: Value, fields: &mut BTreeMap<String, Field>, definitions: &Definitions) -> Value {
    let Some(mut object) = PlainObject::of(&schema, definitions) else {
        return json!({ "type": "object", "allOf": [schema] });
    };
    for (name, property) in &mut object.properties {
        let core = essence(property, definitions);
        let mut file = match essence(&core["items"], definitions) {
            _ if is_bytes(core) => file_schema(),
            item if is_bytes(item) => json!({ "type": "array", "items": file_schema() }),
            _ => continue,
        };
        if let Some(description) = property["description"].as_str() {
            file["description"] =
                format!("{description} {}", file["description"].as_str().unwrap_or_default()).trim().into();
        }
        *property = file;
        fields.entry(name.clone()).or_default().is_file = true;
    }
    object.into_schema()
}

fn is_bytes(schema: &Value) -> bool {
    schema["format"] == "binary"
}
