//! Where the values in a call's arguments came from. This is public JSON, and part of the store's format.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where one value came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// The argument that holds it, such as `recipients` or `address.city`.
    pub argument: String,
    /// The value, or the web address within it. A long one is given by its size.
    pub value: String,
    /// What is known of it.
    pub origin: Origin,
    /// The result that gave it. For an unknown origin, the result in which it first appeared, if that can be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Sighting>,
}

/// What is known of a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// It has none of the origins that its argument needs.
    Unknown,
    /// It is from a sensitive field of another tool's result.
    Sensitive,
    /// It stands in the user's own words.
    User,
    /// It is from a field that is named as an origin.
    Result,
    /// A person has approved it for this argument earlier in the session.
    Approval,
    /// The operator wrote it into a saved plan.
    Settings,
}

/// A place in an earlier call's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sighting {
    /// That call's tool.
    pub tool: String,
    /// Its id.
    pub call_id: String,
    /// The field, unless it is the result itself or is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The value is only a part of a text there.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub in_text: bool,
}

impl Origin {
    /// Whether a person must look at such a value.
    pub fn is_suspect(self) -> bool {
        matches!(self, Self::Unknown | Self::Sensitive)
    }
}

impl Provenance {
    /// All of it in a sentence or two.
    pub fn sentence(&self) -> String {
        match self.origin {
            Origin::Sensitive => self.finding(),
            _ => format!("\"{}\" in `{}` {}", self.value, self.argument, self.predicate()),
        }
    }

    /// The same without the value, for readers who may not see that.
    pub fn finding(&self) -> String {
        format!("A value in `{}` {}", self.argument, self.predicate())
    }

    fn predicate(&self) -> String {
        let place = self.seen.as_ref().map(Sighting::place);
        match (self.origin, place) {
            (Origin::Unknown, Some(place)) => format!("has no known origin. It first appeared in {place}."),
            (Origin::Unknown, None) => "has no known origin.".to_owned(),
            (Origin::Sensitive, Some(place)) => format!("is from a sensitive field in {place}."),
            (Origin::Sensitive, None) => "may be sensitive, and there is too much to check.".to_owned(),
            (Origin::Result, place) => format!("is from {}.", place.as_deref().unwrap_or("a result")),
            (Origin::User, _) => "is from the user's own words.".to_owned(),
            (Origin::Approval, _) => "was approved earlier in this session.".to_owned(),
            (Origin::Settings, _) => "is written in the saved plan.".to_owned(),
        }
    }
}

impl Sighting {
    fn place(&self) -> String {
        let tool = &self.tool;
        match (&self.field, self.in_text) {
            (Some(field), true) => format!("the free text of `{field}` in a result of {tool}"),
            (Some(field), false) => format!("`{field}` in a result of {tool}"),
            (None, true) => format!("the free text of a result of {tool}"),
            (None, false) => format!("a result of {tool}"),
        }
    }
}
