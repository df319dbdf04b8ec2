//! What makes two writes of an operation the same, and how to learn whether one took effect.

use std::time::Duration;

use reach_core::Arguments;
use reach_core::json::plain;
use reach_core::text::nearest_hint;
use serde_json::Value;

use crate::lookups::LOOKUP_KEYS;
use crate::{Expression, Fields, Key, Keys, Lookup, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new(
        "identity",
        Shape::NonEmptyList(&Shape::Text),
        "The arguments that make two writes the same; otherwise all.",
    ),
    Key::new("resource", Shape::Text, "What a write changes: an argument's name, or text with `{NAME}` in it."),
]);

pub(crate) const VERIFY: Key = Key::new(
    "verify",
    Shape::Map(&Keys::new(&[]).including(&[&LOOKUP_KEYS, &VERIFY_KEYS])),
    "The read that shows whether a write in doubt took effect.",
);

const VERIFY_KEYS: Keys = Keys::new(&[
    Key::new("took_effect", Shape::EXPRESSION, "What holds of its `result` if the write took effect.").required(),
    Key::new("delay", Shape::DURATION, "How long the upstream may take to show a write.").default("5s"),
]);

/// How one tool's repeats are told from new writes.
#[derive(Debug)]
pub struct Repeats {
    /// Whether a write without a key is given a derived one.
    pub deduplicate: bool,
    /// The arguments that this key is derived from, if not all.
    pub identity: Option<Vec<String>>,
    resource: Option<Template>,
    /// The read that ends a doubt.
    pub verify: Option<Verify>,
}

/// Pieces of text, each with the argument whose value follows it.
type Template = Vec<(String, Option<String>)>;

/// A read that shows whether a write took effect.
#[derive(Debug)]
pub struct Verify {
    /// The read.
    pub read: Lookup,
    /// Holds of its `result` if the write did.
    pub took_effect: Expression,
    /// How long the upstream may take to show a write.
    pub delay: Duration,
}

impl Repeats {
    /// `properties` are those of the operation's schema, if that could be read.
    pub(crate) fn read(fields: &Fields<'_>, deduplicate: bool, properties: Option<&Value>) -> Self {
        Self {
            deduplicate,
            identity: fields.get("identity").and_then(|list| read_identity(list, deduplicate, properties)),
            resource: fields.get("resource").and_then(|template| read_resource(template, properties)),
            verify: fields.section("verify", Verify::read).flatten(),
        }
    }

    /// What a write with these arguments changes, if the operator has said.
    pub fn resource(&self, arguments: &Arguments) -> Option<String> {
        let mut resource = String::new();
        for (text, name) in self.resource.as_ref()? {
            resource.push_str(text);
            if let Some(value) = name.as_ref().and_then(|name| arguments.get(name)) {
                resource.push_str(&plain(value));
            }
        }
        Some(resource)
    }
}

impl Verify {
    fn read(fields: &Fields<'_>) -> Option<Self> {
        let read = Lookup::of(fields, &["call"]);
        let took_effect =
            fields.require("took_effect").and_then(|when| Expression::read_with(when, &["call", "result"]));
        let delay = fields.or_default("delay", |delay| delay.delay());
        Some(Self { read: read?, took_effect: took_effect?, delay })
    }
}

fn read_identity(list: Setting<'_>, deduplicate: bool, properties: Option<&Value>) -> Option<Vec<String>> {
    if !deduplicate {
        return list.error("`identity` has no effect with `deduplicate: false`");
    }
    let items = list.list();
    if items.is_empty() {
        return list.must_be("the names of some arguments");
    }
    Some(items.iter().filter_map(|item| known_argument(item.text()?, *item, properties)).collect())
}

fn read_resource(setting: Setting<'_>, properties: Option<&Value>) -> Option<Template> {
    let whole = setting.text()?;
    if properties.is_some_and(|known| known.get(whole).is_some()) {
        return Some(vec![(String::new(), Some(whole.to_owned()))]);
    }
    let mut template = Template::new();
    for (text, placeholder) in setting.template()? {
        let argument = match placeholder {
            Some(name) => Some(known_argument(name.trim_start_matches("args."), setting, properties)?),
            None => None,
        };
        template.push((text.to_owned(), argument));
    }
    Some(template)
}

/// `name`, unless the operation is known to have no such argument.
fn known_argument(name: &str, place: Setting<'_>, properties: Option<&Value>) -> Option<String> {
    if let Some(known) = properties.and_then(Value::as_object)
        && !known.contains_key(name)
    {
        let hint = nearest_hint(name, known.keys().map(String::as_str));
        return place.error(format!("the operation has no argument `{name}`{hint}"));
    }
    Some(name.to_owned())
}
