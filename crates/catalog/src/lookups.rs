//! The reads that the gateway makes for itself: the `lookups` of rules, and those of `verify` and `fallback`.

use reach_core::Arguments;
use serde_json::Value;

use crate::problem::Place;
use crate::{Expression, Fields, Key, Keys, Scope, Setting, Shape};

/// What [`Lookup::read`] reads.
pub(crate) const LOOKUP: Shape = Shape::Titled {
    title: "lookup",
    description: "A read that the gateway makes: a tool's name, or these keys.",
    shape: &Shape::Either(&[Shape::Text, Shape::Map(&LOOKUP_KEYS)]),
};

pub(crate) const LOOKUP_KEYS: Keys = Keys::new(&[
    Key::new("tool", Shape::Text, "The read tool that is called.").required(),
    Key::new("arguments", Shape::Entries(&Shape::EXPRESSION), "The expression for each of its arguments."),
]);

/// What [`Lookup::read_for_rules`] reads.
pub(crate) const LOOKUP_FOR_RULES: Shape = Shape::Either(&[Shape::Text, Shape::Map(&KEYS_FOR_RULES)]);

const KEYS_FOR_RULES: Keys = Keys::new(&[Key::new(
    "each",
    Shape::EXPRESSION,
    "A list. One read is made for each `item` in it, and the result is the list of their results.",
)])
.including(&[&LOOKUP_KEYS]);

/// The most items for which one lookup is made.
const MOST_ITEMS: usize = 100;

/// A read that the gateway makes in order to judge a call.
#[derive(Debug)]
pub struct Lookup {
    /// The name under which its result is found in `lookups`.
    pub name: String,
    /// The tool that is read.
    pub tool: String,
    /// Its arguments.
    pub arguments: Vec<(String, Expression)>,
    /// The list for whose items it is made, unless it is made once.
    pub each: Option<Expression>,
    pub(crate) place: Place,
}

impl Lookup {
    /// A map with `tool` and `arguments`; or just a tool's name.
    pub(crate) fn read(entry: Setting<'_>) -> Option<Self> {
        Self::read_with(entry, |fields| Self::of(fields, &[]))
    }

    /// The same for one that may use other lookups, and may have `each`.
    pub(crate) fn read_for_rules(entry: Setting<'_>) -> Option<Self> {
        Self::read_with(entry, |fields| match fields.get("each") {
            None => Self::of(fields, &["lookups"]),
            Some(list) => {
                let each = Expression::read_with(list, &["lookups"]);
                let lookup = Self::of(fields, &["lookups", "item"]);
                Some(Self { each: Some(each?), ..lookup? })
            }
        })
    }

    fn read_with(entry: Setting<'_>, read_map: impl FnOnce(&Fields<'_>) -> Option<Self>) -> Option<Self> {
        if !entry.is_map() {
            return Some(Self::new(entry, entry.text()?, Vec::new()));
        }
        let fields = entry.fields()?;
        let lookup = read_map(&fields);
        fields.finish();
        lookup
    }

    /// The lookup in a map that may have other keys too. Its arguments may also use the variables `more`.
    pub(crate) fn of(fields: &Fields<'_>, more: &[&str]) -> Option<Self> {
        let tool = fields.require("tool");
        let arguments = read_arguments(fields, more);
        Some(Self::new(fields.owner(), tool?.text()?, arguments))
    }

    fn new(entry: Setting<'_>, tool: &str, arguments: Vec<(String, Expression)>) -> Self {
        Self { name: entry.name().to_owned(), tool: tool.to_owned(), arguments, each: None, place: entry.place() }
    }

    /// The values of its arguments.
    pub fn arguments_in(&self, scope: &Scope) -> Result<Arguments, String> {
        evaluate_all(&self.arguments, scope)
    }

    /// The arguments of each read that it takes. That changes the variable `item` in `scope`.
    pub fn reads_in(&self, scope: &mut Scope) -> Result<Vec<Arguments>, String> {
        let Some(each) = &self.each else { return Ok(vec![self.arguments_in(scope)?]) };
        let Value::Array(items) = each.evaluate(scope).map_err(|error| error.to_string())? else {
            return Err("`each` is no list".to_owned());
        };
        if items.len() > MOST_ITEMS {
            return Err(format!("`each` has more than the limit of {MOST_ITEMS} items"));
        }
        let read_for = |item: &Value| {
            scope.set("item", item);
            self.arguments_in(scope)
        };
        items.iter().map(read_for).collect()
    }

    /// Its `each`, and the expressions of its arguments.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.each.iter().chain(self.arguments.iter().map(|(_, value)| value))
    }
}

/// The `arguments` in `fields`, whose expressions may also use the variables `more`.
pub(crate) fn read_arguments(fields: &Fields<'_>, more: &[&str]) -> Vec<(String, Expression)> {
    let argument = |entry: Setting<'_>| Some((entry.name().to_owned(), Expression::read_with(entry, more)?));
    fields.entries("arguments").into_iter().filter_map(argument).collect()
}

pub(crate) fn evaluate_all(arguments: &[(String, Expression)], scope: &Scope) -> Result<Arguments, String> {
    let value_of = |expression: &Expression| expression.evaluate(scope).map_err(|error| error.to_string());
    arguments.iter().map(|(name, expression)| Ok((name.clone(), value_of(expression)?))).collect()
}
