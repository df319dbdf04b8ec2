//! Writes a value as text, in each of OpenAPI's styles.
//!
//! A delimiter within a value is escaped. Where the style leaves no way to tell the two apart, the
//! value is refused, since it would arrive as several.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reach_core::json::plain;
use reach_openapi::{Layout, Style};
use serde_json::Value;

const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `allowReserved`, but for the characters that would end the value or change its meaning in a query.
const ALL_BUT_HARMLESS: &AsciiSet = &ALL_BUT_UNRESERVED
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',');

/// Why a value cannot be written, and what could be.
pub(super) struct Unwritable {
    pub(super) problem: String,
    pub(super) accepts: String,
}

impl Unwritable {
    pub(super) fn new(problem: impl Into<String>, accepts: impl Into<String>) -> Self {
        Self { problem: problem.into(), accepts: accepts.into() }
    }
}

/// How text is escaped on its way into a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escape {
    Percent,
    /// Headers and the parts of a multipart body have no escapes.
    Nothing,
}

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, ALL_BUT_UNRESERVED).to_string()
}

/// The text that stands for `value` in a path.
pub(super) fn in_path(name: &str, value: &Value, layout: Layout) -> Result<String, Unwritable> {
    match (layout.style, layout.explode && !is_scalar(value)) {
        (Style::Label, true) => {
            Ok(format!(".{}", join(value, '.', true, &|text| Ok(encode(text).replace('.', "%2E")))?))
        }
        (Style::Label, false) => Ok(format!(".{}", joined(value, layout, Escape::Percent)?)),
        (Style::Matrix, _) => {
            let written = |(name, text): (String, String)| {
                if text.is_empty() { format!(";{name}") } else { format!(";{name}={text}") }
            };
            let pairs = pairs(name, value, layout, Escape::Percent)?;
            Ok(pairs.into_iter().map(|(name, text)| (encode(&name), text)).map(written).collect())
        }
        _ => joined(value, layout, Escape::Percent),
    }
}

/// The names and escaped values that stand for `value` in a query, a cookie or a form. The names are not escaped.
pub(super) fn pairs(
    name: &str,
    value: &Value,
    layout: Layout,
    escape: Escape,
) -> Result<Vec<(String, String)>, Unwritable> {
    let value = &*with_inner_lists_joined(value, &layout.inner_delimiters)?;
    let whole = |value: &Value| escaped(&text_of(value), layout, escape);
    match value {
        _ if layout.style == Style::DeepObject => {
            let mut pairs = Vec::new();
            flatten(name.to_owned(), value, &mut |name, leaf| pairs.push((name, whole(leaf))))?;
            Ok(pairs)
        }
        _ if layout.style == Style::Json || !layout.explode => {
            Ok(vec![(name.to_owned(), joined(value, layout, escape)?)])
        }
        Value::Array(items) => Ok(items.iter().map(|item| (name.to_owned(), whole(item))).collect()),
        Value::Object(members) => Ok(members
            .iter()
            .flat_map(|(name, member)| each(member).iter().map(|item| (name.clone(), whole(item))))
            .collect()),
        _ => Ok(vec![(name.to_owned(), whole(value))]),
    }
}

/// `value` as one text, with the style's delimiter between its items.
pub(super) fn joined(value: &Value, layout: Layout, escape: Escape) -> Result<String, Unwritable> {
    let value = &*with_inner_lists_joined(value, &layout.inner_delimiters)?;
    let delimiter = match layout.style {
        Style::Json => return Ok(escaped(&value.to_string(), layout, escape)),
        _ if is_scalar(value) => return Ok(escaped(&text_of(value), layout, escape)),
        Style::Delimited(delimiter) => delimiter,
        _ => ',',
    };
    // Only a comma has an escaped form that differs from the delimiter's own.
    let is_distinct = delimiter == ',' && escape == Escape::Percent;
    let item = |text: &str| {
        if text.contains(delimiter) && !is_distinct {
            return Err(holds_delimiter(delimiter));
        }
        Ok(escaped(text, Layout { allow_reserved: false, ..layout }, escape))
    };
    let text = join(value, delimiter, layout.explode, &item)?;
    Ok(if is_distinct || escape == Escape::Nothing {
        text
    } else {
        text.replace(delimiter, &encode(&delimiter.to_string()))
    })
}

/// `value` with each list within it as one text, as far as there are `delimiters` for them.
fn with_inner_lists_joined<'a>(value: &'a Value, delimiters: &[Option<char>]) -> Result<Cow<'a, Value>, Unwritable> {
    let (Value::Array(lists), [Some(delimiter), deeper @ ..]) = (value, delimiters) else {
        return Ok(Cow::Borrowed(value));
    };
    let item =
        |text: &str| if text.contains(*delimiter) { Err(holds_delimiter(*delimiter)) } else { Ok(text.to_owned()) };
    let as_text = |list: &Value| match list {
        Value::Array(_) => join(&*with_inner_lists_joined(list, deeper)?, *delimiter, false, &item).map(Value::from),
        other => Ok(other.clone()),
    };
    lists.iter().map(as_text).collect::<Result<_, _>>().map(Cow::Owned)
}

fn holds_delimiter(delimiter: char) -> Unwritable {
    Unwritable::new(
        format!("an item holds {delimiter:?}, which separates the items"),
        format!("items without {delimiter:?}"),
    )
}

fn join(
    value: &Value,
    delimiter: char,
    explode: bool,
    item: &dyn Fn(&str) -> Result<String, Unwritable>,
) -> Result<String, Unwritable> {
    let between = if explode { '=' } else { delimiter };
    let member = |(name, member): (&String, &Value)| Ok(format!("{}{between}{}", item(name)?, item(&text_of(member))?));
    let texts: Result<Vec<String>, Unwritable> = match value {
        Value::Object(members) => members.iter().map(member).collect(),
        _ => value.as_array().into_iter().flatten().map(|value| item(&text_of(value))).collect(),
    };
    Ok(texts?.join(&delimiter.to_string()))
}

fn flatten(name: String, value: &Value, leaf: &mut impl FnMut(String, &Value)) -> Result<(), Unwritable> {
    match value {
        Value::Object(members) if members.keys().any(|key| key.is_empty() || key.contains(['[', ']'])) => {
            Err(Unwritable::new("a member's name is empty or holds a bracket", "names without `[` and `]`"))
        }
        Value::Object(members) => {
            members.iter().try_for_each(|(key, member)| flatten(format!("{name}[{key}]"), member, leaf))
        }
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| flatten(format!("{name}[{index}]"), item, leaf))
        }
        _ => {
            leaf(name, value);
            Ok(())
        }
    }
}

fn escaped(text: &str, layout: Layout, escape: Escape) -> String {
    match escape {
        Escape::Percent if layout.allow_reserved => utf8_percent_encode(text, ALL_BUT_HARMLESS).to_string(),
        Escape::Percent => encode(text),
        Escape::Nothing => text.to_owned(),
    }
}

/// No style defines a list or an object within another, so those are written as JSON.
fn text_of(value: &Value) -> String {
    if value.is_null() { String::new() } else { plain(value) }
}

/// The items of a list, or any other value alone.
pub(super) fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}
