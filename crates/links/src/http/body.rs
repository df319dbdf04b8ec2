//! Turns a call's arguments into the body of a request.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use reach_core::Arguments;
use reach_core::json::plain;
use reach_openapi::{Body, Encoding, Field, Layout, Place, Source, Style};
use serde_json::{Value, json};
use uuid::Uuid;

use super::styles::{self, Escape, Unwritable};

const BYTES: &str = "application/octet-stream";

/// A body that is ready to be sent.
pub(super) struct Payload {
    pub(super) media_type: String,
    content: Content,
}

enum Content {
    Json(Value),
    Text(String),
    Bytes(Vec<u8>),
    Parts(Vec<Part>),
}

struct Part {
    name: String,
    filename: Option<String>,
    media_type: Option<String>,
    bytes: Vec<u8>,
}

/// A fault, with the argument that it is in.
type Fault = (String, Unwritable);

impl Payload {
    /// The body that `rest`, the arguments that are no parameters, make up, if they make one.
    pub(super) fn build(body: &Body, mut rest: Arguments) -> Result<Option<Self>, Fault> {
        let value = match &body.source {
            Source::Whole(argument) => rest.shift_remove(argument),
            Source::Rest(_) if rest.is_empty() && !body.required => None,
            Source::Rest(wire_names) => Some(
                rest.into_iter().map(|(name, value)| (wire_names.get(&name).cloned().unwrap_or(name), value)).collect(),
            ),
        };
        let Some(value) = value else { return Ok(None) };
        let argument = |field: &str| match &body.source {
            Source::Whole(argument) => argument.clone(),
            Source::Rest(wire_names) => {
                wire_names.iter().find(|(_, wire)| *wire == field).map_or(field, |(offered, _)| offered).to_owned()
            }
        };
        let mut media_type = body.media_type.clone();
        let content = match body.encoding {
            Encoding::Json => Content::Json(value),
            Encoding::Text => Content::Text(plain(&value)),
            Encoding::Binary => {
                let file = file("", &value, None).map_err(|fault| (argument(""), fault))?;
                media_type = file.media_type.filter(|_| media_type == BYTES).unwrap_or(media_type);
                Content::Bytes(file.bytes)
            }
            Encoding::Form => Content::Text(
                each_field(body, &value, form_field).map_err(|(field, fault)| (argument(&field), fault))?.join("&"),
            ),
            Encoding::Multipart => {
                Content::Parts(each_field(body, &value, parts).map_err(|(field, fault)| (argument(&field), fault))?)
            }
        };
        Ok(Some(Self { media_type, content }))
    }

    /// The body as a person can read it.
    pub(super) fn preview(&self) -> Value {
        let bytes = |bytes: &[u8]| match std::str::from_utf8(bytes) {
            Ok(text) => json!(text),
            Err(_) => json!({ "bytes": bytes.len() }),
        };
        let part = |part: &Part| json!({ "name": part.name, "filename": part.filename, "content_type": part.media_type, "content": bytes(&part.bytes) });
        match &self.content {
            Content::Json(value) => value.clone(),
            Content::Text(text) => json!(text),
            Content::Bytes(content) => bytes(content),
            Content::Parts(parts) => parts.iter().map(part).collect(),
        }
    }

    /// The `Content-Type` and the bytes.
    pub(super) fn finish(self) -> (String, Vec<u8>) {
        let parts = match self.content {
            Content::Json(value) => return (self.media_type, value.to_string().into_bytes()),
            Content::Text(text) => return (self.media_type, text.into_bytes()),
            Content::Bytes(bytes) => return (self.media_type, bytes),
            Content::Parts(parts) => parts,
        };
        let boundary = Uuid::new_v4().simple();
        let quoted =
            |text: &str| text.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A");
        let mut bytes = Vec::new();
        for Part { name, filename, media_type, bytes: content } in parts {
            let filename = filename.map(|filename| format!("; filename=\"{}\"", quoted(&filename))).unwrap_or_default();
            let media_type = media_type.map(|media_type| format!("\r\nContent-Type: {media_type}")).unwrap_or_default();
            let head = format!(
                "--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"{filename}{media_type}\r\n\r\n",
                quoted(&name)
            );
            bytes.extend([head.as_bytes(), &content, b"\r\n"].concat());
        }
        bytes.extend(format!("--{boundary}--\r\n").bytes());
        (format!("{}; boundary={boundary}", self.media_type), bytes)
    }
}

fn each_field<T>(
    body: &Body,
    value: &Value,
    write: fn(&str, &Value, &Field) -> Result<Vec<T>, Unwritable>,
) -> Result<Vec<T>, Fault> {
    let mut written = Vec::new();
    for (name, value) in value.as_object().into_iter().flatten() {
        let field = body.fields.get(name).map_or_else(Cow::default, Cow::Borrowed);
        let own_members = value
            .as_object()
            .filter(|_| field.layout.is_some_and(|layout| layout.explode && layout.style == Style::Form));
        if let Some(member) = own_members
            .into_iter()
            .flatten()
            .map(|(member, _)| member)
            .find(|member| *member != name && body.fields.contains_key(*member))
        {
            return Err((
                name.clone(),
                Unwritable::new(format!("its member `{member}` has the name of another field"), "other names"),
            ));
        }
        written.extend(write(name, value, &field).map_err(|fault| (name.clone(), fault))?);
    }
    Ok(written)
}

fn form_field(name: &str, value: &Value, field: &Field) -> Result<Vec<String>, Unwritable> {
    // Without a style, a field is written by its content type, which for an object is JSON.
    let is_json = value.is_object()
        || (!value.is_string() && field.media_type.as_deref().map(Encoding::of) == Some(Encoding::Json));
    let default = Layout::default_in(Place::Query);
    let layout = field.layout.unwrap_or(if is_json { Layout { style: Style::Json, ..default } } else { default });
    let pairs = styles::pairs(name, value, layout, Escape::Percent)?;
    Ok(pairs.into_iter().map(|(name, text)| format!("{}={text}", styles::encode(&name))).collect())
}

fn parts(name: &str, value: &Value, field: &Field) -> Result<Vec<Part>, Unwritable> {
    let part = |name: &str, text: String, media_type: Option<&str>| Part {
        name: name.to_owned(),
        filename: None,
        media_type: media_type.filter(|media_type| is_media_type(media_type)).map(str::to_owned),
        bytes: text.into_bytes(),
    };
    let declared = field.media_type.as_deref();
    let plain_part = |item: &Value| match item {
        Value::Object(_) | Value::Array(_) => part(name, item.to_string(), declared.or(Some("application/json"))),
        _ => part(name, plain(item), declared),
    };
    match field.layout {
        _ if value.is_null() => Ok(Vec::new()),
        _ if field.is_file => {
            styles::each(value).iter().map(|item| file(name, item, declared.or(Some(BYTES)))).collect()
        }
        Some(layout) => Ok(styles::pairs(name, value, layout, Escape::Nothing)?
            .into_iter()
            .map(|(name, text)| part(&name, text, None))
            .collect()),
        None if declared.map(Encoding::of) == Some(Encoding::Json) => Ok(vec![plain_part(value)]),
        None => Ok(styles::each(value).iter().map(plain_part).collect()),
    }
}

/// Reads an argument that meets `reach_openapi::file_schema`.
fn file(name: &str, value: &Value, declared: Option<&str>) -> Result<Part, Unwritable> {
    let accepts = "the file's bytes in base64, or an object with either `text` or `base64`; never a path";
    let bytes = match (value.as_str().or(value["base64"].as_str()), value["text"].as_str()) {
        (Some(base64), None) => {
            let digits: String = base64.split_ascii_whitespace().collect();
            // Without its padding, almost any word or path would pass for base64.
            let decoded = BASE64_STANDARD_NO_PAD
                .decode(digits.trim_end_matches('='))
                .ok()
                .filter(|_| digits.len().is_multiple_of(4) || !value.is_string());
            decoded.ok_or_else(|| Unwritable::new("it is not base64", accepts))?
        }
        (None, Some(text)) => text.as_bytes().to_vec(),
        _ => return Err(Unwritable::new("it must have exactly one of `text` and `base64`", accepts)),
    };
    let media_type = value["content_type"].as_str().or(declared);
    if media_type.is_some_and(|media_type| !is_media_type(media_type)) {
        return Err(Unwritable::new("its `content_type` is no media type", "a media type such as image/png"));
    }
    let filename = value["filename"].as_str().unwrap_or(name);
    Ok(Part {
        name: name.to_owned(),
        filename: Some(filename.to_owned()),
        media_type: media_type.map(str::to_owned),
        bytes,
    })
}

fn is_media_type(text: &str) -> bool {
    !text.contains(char::is_control) && text.parse::<mime::Mime>().is_ok()
}
