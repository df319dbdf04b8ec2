//! What people are asked about a call, and what they say. These are part of the store's format.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::Moment;
use crate::json;

/// What an approval binds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hold {
    /// Who wants to do what, in a sentence.
    pub summary: String,
    /// Exactly what will be sent, with credentials masked.
    #[serde(deserialize_with = "json::exact")]
    pub request: Value,
    /// When the call lapses.
    pub expires_at: Timestamp,
    /// Who must agree, in order.
    pub steps: Vec<Step>,
    /// Set if the user's own answer is enough, and the caller may pass it on.
    pub confirm_token: Option<String>,
}

/// One step of an approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// The role that the people must have; without one, any approver will do.
    pub role: Option<String>,
    /// How many of them must agree.
    pub quorum: usize,
}

impl Step {
    /// One person who may approve the tool.
    pub const ANY_APPROVER: Self = Self { role: None, quorum: 1 };
}

/// A person's word on a call that is held or in doubt.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// What they say.
    pub verdict: Verdict,
    /// The person's name.
    pub by: String,
    /// The names of their roles.
    pub roles: Vec<String>,
    /// The agent that passed the answer on, if it is the user's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relayed_by: Option<String>,
    /// When they answered.
    #[schemars(with = "Moment")]
    pub at: Timestamp,
    /// Why, in their words.
    pub reason: Option<String>,
}

/// What can be said of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The call may run.
    Approved,
    /// It may not.
    Rejected,
    /// It is withdrawn.
    Cancelled,
    /// It was in doubt, and did take effect.
    TookEffect,
    /// It was in doubt, and did not.
    NoEffect,
}
