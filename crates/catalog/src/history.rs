//! The `history` of a receptor, an operation or the project: which earlier calls of a session a rule may ask about.
//!
//! A rule names the calls beforehand, so that only those are remembered, and so that they can be found at once
//! however long the session is.

use std::sync::Arc;

use reach_core::Arguments;

use crate::lookups::{evaluate_all, read_arguments};
use crate::problem::Place;
use crate::{Expression, Fields, Key, Keys, Patterns, Scope, Setting, Shape};

pub(crate) const KEY: Key = Key::new(
    "history",
    Shape::Entries(&HISTORY),
    "The earlier calls of the session that rules may ask about, by name.",
);

const HISTORY: Shape = Shape::Titled {
    title: "history",
    description: "Earlier calls of a session: a pattern of tools, or these keys.",
    shape: &Shape::Either(&[Shape::Text, Shape::Map(&KEYS)]),
};

const KEYS: Keys = Keys::new(&[
    Key::new("tool", Shape::Text, "The tools that were called. `*` stands for any text.").required(),
    Key::new(
        "arguments",
        Shape::Entries(&Shape::EXPRESSION),
        "For some of their arguments, the expression that they must have equalled.",
    ),
]);

/// Some earlier calls of a session.
#[derive(Debug)]
pub struct History {
    /// The name under which rules find them in `history`.
    pub name: String,
    /// The pattern of their tools, as it is written.
    pub pattern: String,
    /// Their tools.
    pub tools: Patterns,
    /// What some of their arguments must have equalled, in the order of those names.
    pub arguments: Vec<(String, Expression)>,
    pub(crate) place: Place,
}

impl History {
    /// What a rule can know of them.
    pub const MEMBERS: [&str; 3] = ["sent", "succeeded", "calls"];

    pub(crate) fn read_all(fields: &Fields<'_>) -> Vec<Arc<Self>> {
        fields.entries("history").into_iter().filter_map(Self::read).map(Arc::new).collect()
    }

    fn read(entry: Setting<'_>) -> Option<Self> {
        if !entry.is_map() {
            return Some(Self::new(entry, entry.text()?, Vec::new()));
        }
        let fields = entry.fields()?;
        let tool = fields.require("tool");
        let arguments = read_arguments(&fields, &["lookups"]);
        fields.finish();
        Some(Self::new(entry, tool?.text()?, arguments))
    }

    fn new(entry: Setting<'_>, pattern: &str, mut arguments: Vec<(String, Expression)>) -> Self {
        arguments.sort_by(|(one, _), (other, _)| one.cmp(other));
        Self {
            name: entry.name().to_owned(),
            pattern: pattern.to_owned(),
            tools: Patterns::of(pattern),
            arguments,
            place: entry.place(),
        }
    }

    /// The values that those arguments must have had.
    pub fn arguments_in(&self, scope: &Scope) -> Result<Arguments, String> {
        evaluate_all(&self.arguments, scope)
    }

    /// The expressions of those arguments.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.arguments.iter().map(|(_, value)| value)
    }
}
