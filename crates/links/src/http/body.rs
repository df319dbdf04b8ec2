//! Turns a call's arguments into the body of a request.

mod charset;

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use reach_core::Arguments;
use reach_core::json::plain;
use reach_openapi::{Body, Encoding, Field, Layout, Place, Source, Style};
use serde_json::{Value, json};
use uuid::Uuid;

use self::charset::Charset;
use super::styles::{self, Escape, Unwritable};

const BYTES: &str = "application/octet-stream";

const FILE_KEYS: [&str; 4] = ["text", "base64", "filename", "content_type"];

/// Longer text is not taken for a path.
const PATH_LENGTH: usize = 255;

/// A body that is ready to be sent.
pub(super) struct Payload {
    pub(super) media_type: String,
    content: Content,
    /// The bytes of JSON or text in a declared charset.
    encoded: Option<Vec<u8>>,
}

enum Content {
    Json(Value),
    Text(String),
    File(Part),
    Parts(Vec<Part>),
}

struct Part {
    name: String,
    filename: Option<String>,
    media_type: Option<String>,
    bytes: Vec<u8>,
    /// What the bytes say, if they were given as text.
    text: Option<String>,
}

impl Part {
    /// The part with its text in the charset of its own media type, or else in that of `outer`.
    fn encoded(mut self, outer: &str) -> Result<Self, Unwritable> {
        let names_charset = |media_type: &&str| media_type.to_lowercase().contains("charset");
        let charset = Charset::of(self.media_type.as_deref().filter(names_charset).unwrap_or(outer));
        if let Some((charset, text)) = charset.zip(self.text.as_ref()) {
            self.bytes = charset.encode(text)?;
        }
        Ok(self)
    }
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
        let charset = Charset::of(&media_type);
        let in_field = |(field, fault): Fault| (argument(&field), fault);
        let encoded = match (&charset, body.encoding) {
            (Some(charset), Encoding::Json | Encoding::Text) => {
                let check =
                    |name: &str, member: &Value, _: &Field| charset.encode(&json!({ name: member }).to_string());
                each_field(body, &value, check).map_err(in_field)?;
                let text = if body.encoding == Encoding::Json { value.to_string() } else { plain(&value) };
                Some(charset.encode(&text).map_err(|fault| (argument(""), fault))?)
            }
            _ => None,
        };
        let content = match body.encoding {
            Encoding::Json => Content::Json(value),
            Encoding::Text => Content::Text(plain(&value)),
            Encoding::Binary => {
                let mut file = file("", &value, None).map_err(|fault| (argument(""), fault))?;
                if let Some(own) = file.media_type.take()
                    && media_type == BYTES
                {
                    media_type = own;
                }
                Content::File(file.encoded(&media_type).map_err(|fault| (argument(""), fault))?)
            }
            Encoding::Form => {
                let write = |name: &str, value: &Value, field: &Field| match (form_field(name, value, field)?, &charset)
                {
                    (pairs, Some(charset)) => pairs.iter().map(|pair| charset.escape_again(pair)).collect(),
                    (pairs, None) => Ok(pairs),
                };
                Content::Text(each_field(body, &value, write).map_err(in_field)?.join("&"))
            }
            Encoding::Multipart => {
                let write = |name: &str, value: &Value, field: &Field| {
                    parts(name, value, field)?.into_iter().map(|part| part.encoded(&media_type)).collect()
                };
                Content::Parts(each_field(body, &value, write).map_err(in_field)?)
            }
        };
        Ok(Some(Self { media_type, content, encoded }))
    }

    /// The body as a person can read it.
    pub(super) fn preview(&self) -> Value {
        let shown = |part: &Part| match part.text.as_deref().or_else(|| std::str::from_utf8(&part.bytes).ok()) {
            Some(text) => json!(text),
            None => json!({ "bytes": part.bytes.len() }),
        };
        let part = |part: &Part| {
            json!({
                "name": part.name,
                "filename": part.filename,
                "content_type": part.media_type,
                "content": shown(part),
            })
        };
        match &self.content {
            Content::Json(value) => value.clone(),
            Content::Text(text) => json!(text),
            Content::File(file) => shown(file),
            Content::Parts(parts) => parts.iter().map(part).collect(),
        }
    }

    /// The `Content-Type` and the bytes.
    pub(super) fn finish(self) -> (String, Vec<u8>) {
        let parts = match self.content {
            _ if let Some(bytes) = self.encoded => return (self.media_type, bytes),
            Content::Json(value) => return (self.media_type, value.to_string().into_bytes()),
            Content::Text(text) => return (self.media_type, text.into_bytes()),
            Content::File(file) => return (self.media_type, file.bytes),
            Content::Parts(parts) => parts,
        };
        let boundary = Uuid::new_v4().simple();
        let quoted =
            |text: &str| text.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A");
        let mut bytes = Vec::new();
        for Part { name, filename, media_type, bytes: content, .. } in parts {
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
    write: impl Fn(&str, &Value, &Field) -> Result<Vec<T>, Unwritable>,
) -> Result<Vec<T>, Fault> {
    let mut written = Vec::new();
    for (name, value) in value.as_object().into_iter().flatten() {
        let field = body.fields.get(name).map_or_else(Cow::default, Cow::Borrowed);
        let is_exploded = field.layout.is_some_and(|layout| layout.explode && layout.style == Style::Form);
        let own_members = if is_exploded { value.as_object() } else { None };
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
        bytes: text.clone().into_bytes(),
        text: Some(text),
    };
    let declared = field.media_type.as_deref();
    let plain_part = |item: &Value| match item {
        Value::Object(_) | Value::Array(_) => part(name, item.to_string(), declared.or(Some("application/json"))),
        _ => part(name, plain(item), declared),
    };
    match field.layout {
        _ if value.is_null() => Ok(Vec::new()),
        _ if field.is_file => {
            let write = |item: &Value| match item {
                Value::String(_) if !field.takes_text => file(name, item, declared.or(Some(BYTES))),
                Value::Object(members) if members.keys().all(|key| FILE_KEYS.contains(&key.as_str())) => {
                    file(name, item, declared.or(Some(BYTES)))
                }
                // The declared type is that of the file which the field may hold instead.
                _ => {
                    Ok(Part { media_type: item.is_object().then(|| "application/json".to_owned()), ..plain_part(item) })
                }
            };
            styles::each(value).iter().filter(|item| !item.is_null()).map(write).collect()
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
        (Some(text), None) if value.is_string() && looks_like_path(text) => {
            let problem = "it looks like a path, and the gateway reads no files; if it is base64, give it as `base64` in an object";
            return Err(Unwritable::new(problem, accepts));
        }
        (Some(base64), None) => {
            let digits: String = base64.split_ascii_whitespace().collect();
            // Without its padding, almost any word or path would pass for base64.
            let lacks_padding = value.is_string() && !digits.len().is_multiple_of(4);
            match BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('=')) {
                Ok(bytes) if !lacks_padding => bytes,
                _ => return Err(Unwritable::new("it is not base64", accepts)),
            }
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
        text: value["text"].as_str().map(str::to_owned),
    })
}

/// `/tmp/reports` is valid base64 too, but bytes hardly ever spell a word between slashes.
fn looks_like_path(text: &str) -> bool {
    let is_word = |step: &str| step.len() >= 3 && step.bytes().skip(1).all(|letter| letter.is_ascii_lowercase());
    let is_lowercase = text.contains(char::is_lowercase) && !text.contains(char::is_uppercase);
    text.len() <= PATH_LENGTH
        && text.contains('/')
        && !text.contains(['+', '='])
        && (is_lowercase || text.split(['/', ' ']).any(is_word))
}

fn is_media_type(text: &str) -> bool {
    !text.contains(char::is_control) && text.parse::<mime::Mime>().is_ok()
}
