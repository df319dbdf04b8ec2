//! Chooses how an operation's body is sent, and what a model must give for it.

use std::collections::BTreeMap;

use reach_core::Definitions;
use serde_json::{Map, Value, json};

use crate::document::{Document, flag, items, members};
use crate::files::{file_schema, is_bytes, with_files};
use crate::flatten::{PlainObject, essence};
use crate::inheritance::convert_body;
use crate::keywords::{describe, has_type};
use crate::layouts::{layout_of, swagger_layout};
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

/// The `requestBody` of an OpenAPI 3 operation.
pub(crate) fn request_body<'a>(
    body: &'a Value,
    document: Document<'a>,
    schemas: &mut Schemas<'a>,
) -> Result<Option<Declared>, String> {
    let body = document.resolve(body)?;
    let field = |(name, encoding): (&String, &Value)| {
        let has_layout = ["style", "explode", "allowReserved"].iter().any(|key| encoding.get(key).is_some());
        let media_type = encoding["contentType"].as_str().filter(|media_type| !media_type.contains(['*', ',']));
        let layout = if has_layout { Some(layout_of(encoding, Place::Query)) } else { None };
        (name.clone(), Field { layout, media_type: media_type.map(str::to_owned), ..Field::default() })
    };
    let offered: Vec<&str> = members(&body["content"]).map(|(media_type, _)| media_type.as_str()).collect();
    Ok(choose(&offered, |media_type| {
        let content = &body["content"][media_type];
        let schema = convert_body(&content["schema"], document, schemas);
        let encodings = &content["encoding"];
        declare(media_type, schema, members(encodings).map(field).collect(), encodings, body, &schemas.definitions)
    }))
}

/// The `body` or `formData` parameters of a Swagger 2 operation.
pub(crate) fn swagger_body<'a>(
    parameters: &[&'a Value],
    consumes: &Value,
    document: Document<'a>,
    schemas: &mut Schemas<'a>,
) -> Option<Declared> {
    let consumes: Vec<&str> = items(consumes).filter_map(Value::as_str).collect();
    if let Some(body) = parameters.iter().find(|parameter| parameter["in"] == "body") {
        return choose(if consumes.is_empty() { &[JSON] } else { &consumes }, |media_type| {
            let schema = convert_body(&body["schema"], document, schemas);
            declare(media_type, schema, BTreeMap::new(), &Value::Null, body, &schemas.definitions)
        });
    }
    let mut properties = Map::new();
    let mut required = Vec::new();
    let mut fields = BTreeMap::new();
    let takes = |encoding| consumes.iter().any(|media_type| Encoding::of(media_type) == encoding);
    let mut has_file = false;
    for parameter in parameters.iter().filter(|parameter| parameter["in"] == "formData") {
        let name = reach_core::json::plain(&parameter["name"]);
        has_file |= [*parameter, &parameter["items"]]
            .iter()
            .any(|value| value["type"] == "file" || (is_bytes(value) && takes(Encoding::Multipart)));
        if flag(&parameter["required"]) == Some(true) {
            required.push(name.clone());
        }
        let layout = swagger_layout(parameter, Place::Query);
        fields.insert(name.clone(), Field { layout: Some(layout), ..Field::default() });
        properties.insert(name, schemas.convert(parameter));
    }
    if properties.is_empty() {
        return None;
    }
    let is_multipart = has_file || (takes(Encoding::Multipart) && !takes(Encoding::Form));
    let media_type = if is_multipart { "multipart/form-data" } else { "application/x-www-form-urlencoded" };
    let about = json!({ "required": !required.is_empty() });
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    Some(declare(media_type, schema, fields, &Value::Null, &about, &schemas.definitions))
}

/// The body in the best of the `offered` media types. A URL-encoded form cannot carry a file.
fn choose(offered: &[&str], mut declare: impl FnMut(&str) -> Declared) -> Option<Declared> {
    let best = declare(offered.iter().min_by_key(|media_type| preference(media_type))?);
    if best.encoding == Encoding::Form
        && let Some(media_type) = offered.iter().find(|media_type| Encoding::of(media_type) == Encoding::Multipart)
    {
        let multipart = declare(media_type);
        if multipart.fields.values().any(|field| field.is_file) {
            return Some(multipart);
        }
    }
    Some(best)
}

/// The rank of a media type; lower is better. Those whose values a model can write as checked JSON come first.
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

/// The body of one media type. `about` is the part of the document that describes it and says whether it is required.
fn declare(
    media_type: &str,
    schema: Value,
    mut fields: BTreeMap<String, Field>,
    encodings: &Value,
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
            media_type = without_needless_parameters(&media_type);
            let plain = PlainObject::of(&schema, definitions).map(PlainObject::into_schema);
            let mut object = plain.unwrap_or_else(|| json!({ "type": "object", "allOf": [schema] }));
            with_files(&mut object, encodings, &mut fields, definitions);
            object
        }
    };
    if schema.get("description").is_none()
        && let Some(description) = describe(about)
    {
        schema["description"] = description;
    }
    Declared { media_type, encoding, required: flag(&about["required"]) == Some(true), schema, fields }
}

/// A multipart type with no parameter but a charset other than UTF-8. The boundary is the gateway's to choose, and
/// some servers stumble over a needless charset.
fn without_needless_parameters(media_type: &str) -> String {
    let is_needed = |parameter: &&str| {
        parameter.to_lowercase().strip_prefix("charset=").is_some_and(|name| !name.contains("utf-8"))
    };
    let mut pieces = media_type.split(';').map(str::trim);
    let mut kept = Vec::from_iter(pieces.next());
    kept.extend(pieces.filter(is_needed));
    kept.join("; ")
}

/// A type that can stand in `Content-Type`, for a range such as `*/*`.
fn concrete(media_type: &str, is_bytes: bool) -> String {
    let is_usable =
        media_type.contains('/') && !media_type.contains('*') && http::HeaderValue::from_str(media_type).is_ok();
    if is_usable {
        return media_type.to_owned();
    }
    let substitute = match media_type.split('/').next().unwrap_or_default() {
        "text" => "text/plain",
        "multipart" => "multipart/form-data",
        "image" | "audio" | "video" => "application/octet-stream",
        _ if is_bytes => "application/octet-stream",
        _ => JSON,
    };
    substitute.to_owned()
}
