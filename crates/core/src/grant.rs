//! A person's approval of a kind of call, for a time. This is public JSON, and part of the store's format.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::clock::Moment;
use crate::json;

/// Lets one agent make calls of one tool for one user, without asking.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    /// Names it in the API and in the record.
    pub id: String,
    /// The person who gave it.
    pub by: String,
    /// The names of their roles.
    pub roles: Vec<String>,
    /// The call with whose approval it was given.
    pub call_id: String,
    /// The agent.
    pub caller: String,
    /// The agent's tenant.
    pub tenant: Option<String>,
    /// The user.
    pub user: Option<String>,
    /// The tool.
    pub tool: String,
    /// The digest of the tool's schema, level and destination. A changed tool is not covered.
    pub tool_version: String,
    /// The one session that it holds in, if not in all.
    pub session: Option<String>,
    /// The arguments that must have the same values as in that call. Sensitive ones are masked here.
    #[serde(deserialize_with = "json::exact")]
    pub same: Map<String, Value>,
    /// The digest of those values.
    pub same_digest: String,
    /// The rules that held that call. A call that another rule holds is not covered.
    pub rules: Vec<String>,
    /// When it was given.
    #[schemars(with = "Moment")]
    pub given_at: Timestamp,
    /// When it ends.
    #[schemars(with = "Moment")]
    pub expires_at: Timestamp,
}
