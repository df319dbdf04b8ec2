//! What the store can tell of a call without decrypting it. Lists, sweeps and waits go by that, and read only the
//! calls that they need.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::{Call, State, Status};

/// How a stored call stands.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "these mean what a call's methods of the same names do")]
pub struct Head {
    pub id: String,
    pub state: State,
    pub status: Status,
    pub revision: u32,
    /// The bytes that reading it takes.
    pub size: usize,
    /// Unknown for a call from format 1, and for one with very long names.
    pub parties: Option<Parties>,
}

/// Whose a call is. This never changes once it is stored, and is part of the store's format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "these are a call's fields")]
pub struct Parties {
    pub caller: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// It has waited for a person's approval.
    #[serde(skip_serializing_if = "Not::not")]
    pub was_held: bool,
    /// It is a lookup or a fallback.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_gateways_own: bool,
}

impl Head {
    /// Whether the call may ever have been in doubt. Going into a doubt and out of it takes two moves.
    pub fn may_have_been_in_doubt(&self) -> bool {
        self.status == Status::Unknown || self.revision >= 2
    }

    /// Whether `call` has not moved since it was read.
    pub fn is_that_of(&self, call: &Call) -> bool {
        self.revision == call.revision() && self.state == call.state()
    }
}

impl Call {
    /// Whose it is.
    pub fn parties(&self) -> Parties {
        Parties {
            caller: self.caller.clone(),
            tenant: self.tenant.clone(),
            user: self.context.user.clone(),
            tool: self.tool.clone(),
            version: self.version.clone(),
            was_held: self.hold().is_some(),
            is_gateways_own: self.lookup_for().is_some() || self.fallback_for().is_some(),
        }
    }
}
