//! What makes two writes of an operation the same, and how to learn whether one took effect.

use std::time::Duration;

use reach_core::Arguments;
use reach_core::json::plain;
use reach_core::text::nearest_hint;
use serde_json::Value;

use crate::resilience::read_delay;
use crate::{Expression, Fields, Lookup, Setting};

const DEFAULT_DELAY: Duration = Duration::from_secs(5);

/// The variables that `verify` has besides those of any expression.
const VERIFY_VARIABLES: [&str; 2] = ["call", "result"];

/// How one tool's repeats are told from new writes.
#[derive(Debug)]
pub struct Repeats {
    /// Whether a write without a key is given a derived one.
    pub deduplicate: bool,
    /// The arguments that this key is derived from, if not all.
    pub identity: Option<Vec<String>>,
    /// Text, and after each piece the argument that is put there.
    resource: Option<Vec<(String, Option<String>)>>,
    /// The read that ends a doubt.
    pub verify: Option<Verify>,
}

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
        let argument = |name: &str, place: Setting<'_>| {
            let Some(known) = properties.and_then(Value::as_object).filter(|known| !known.contains_key(name)) else {
                return Some(name.to_owned());
            };
            let hint = nearest_hint(name, known.keys().map(String::as_str));
            place.error(format!("the operation has no argument `{name}`{hint}"))
        };
        let identity = fields.get("identity").and_then(|list| match list.list() {
            _ if !deduplicate => list.error("`identity` has no effect with `deduplicate: false`"),
            names if names.is_empty() => list.must_be("the names of some arguments"),
            names => Some(names.iter().filter_map(|name| argument(name.text()?, *name)).collect()),
        });
        let resource = fields.get("resource").and_then(|template| {
            let whole = template.text()?;
            if properties.is_some_and(|known| known.get(whole).is_some()) {
                return Some(vec![(String::new(), Some(whole.to_owned()))]);
            }
            let piece = |(text, name): (&str, Option<&str>)| match name {
                Some(name) => Some((text.to_owned(), Some(argument(name.trim_start_matches("args."), template)?))),
                None => Some((text.to_owned(), None)),
            };
            template.template()?.into_iter().map(piece).collect()
        });
        Self { deduplicate, identity, resource, verify: fields.section("verify", Verify::read).flatten() }
    }

    /// What a write with these arguments changes, if the operator has said.
    pub fn resource(&self, arguments: &Arguments) -> Option<String> {
        let value =
            |name: &Option<String>| name.as_ref().and_then(|name| arguments.get(name)).map(plain).unwrap_or_default();
        Some(self.resource.as_ref()?.iter().map(|(text, name)| format!("{text}{}", value(name))).collect())
    }
}

impl Verify {
    fn read(fields: &Fields<'_>) -> Option<Self> {
        let read = Lookup::of(fields, &VERIFY_VARIABLES[..1]);
        let took_effect = fields.require("took_effect").and_then(|when| Expression::read_with(when, &VERIFY_VARIABLES));
        let delay = fields.get("delay").and_then(read_delay);
        Some(Self { read: read?, took_effect: took_effect?, delay: delay.unwrap_or(DEFAULT_DELAY) })
    }
}
