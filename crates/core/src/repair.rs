//! A change that was made to a call's arguments. This is public JSON, and part of the store's format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;

/// One change made to the arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    /// The argument, such as `items[0].quantity`.
    pub field: String,
    /// The value as sent; null if there was none.
    #[serde(deserialize_with = "json::exact")]
    pub from: Value,
    /// The value as used; null if it was left out.
    #[serde(deserialize_with = "json::exact")]
    pub to: Value,
    /// Why the change is safe.
    pub reason: String,
}
