//! Where the values in a call's arguments came from. This is public JSON, and part of the store's format.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Message;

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
        if self.origin == Origin::Sensitive {
            return self.finding().to_string();
        }
        self.said_of(Message::ValueIn { value: self.value.clone(), argument: self.argument.clone() }).to_string()
    }

    /// The same without the value, for readers who may not see that.
    pub fn finding(&self) -> Message {
        self.said_of(Message::SomeValueIn { argument: self.argument.clone() })
    }

    fn said_of(&self, value: Message) -> Message {
        let value = Box::new(value);
        match (self.origin, self.seen.as_ref().map(|seen| Box::new(seen.place()))) {
            (Origin::Unknown, Some(place)) => Message::FirstAppearedIn { value, place },
            (Origin::Unknown, None) => Message::HasNoOrigin { value },
            (Origin::Sensitive, Some(place)) => Message::FromSensitiveField { value, place },
            (Origin::Sensitive, None) => Message::MayBeSensitive { value },
            (Origin::Result, place) => {
                Message::ComesFrom { value, place: place.unwrap_or(Box::new(Message::SomeResult)) }
            }
            (Origin::User, _) => Message::FromUsersWords { value },
            (Origin::Approval, _) => Message::ApprovedEarlier { value },
            (Origin::Settings, _) => Message::InSavedPlan { value },
        }
    }
}

impl Sighting {
    fn place(&self) -> Message {
        let tool = self.tool.clone();
        match (self.field.clone(), self.in_text) {
            (Some(field), true) => Message::TextOfField { field, tool },
            (Some(field), false) => Message::FieldOfResult { field, tool },
            (None, true) => Message::TextOfResult { tool },
            (None, false) => Message::ResultOf { tool },
        }
    }
}
