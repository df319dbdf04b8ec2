//! What a write holds against its own repeats, and what it takes from budgets. These are part of the store's format.

use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How many of the requests that have had a call sent again are known again.
const KNOWN_RESENDS: usize = 32;

/// The digests by which a write is known again. All but `resource` are private to its caller and user.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    /// The digest of the caller's idempotency key, or of the id of the call that it repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The digest of the caller's `request_id` and the request itself. A call without a `key` is found by this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The same digest of the latest other requests for which this call was sent again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resent_for: Vec<String>,
    /// The digest of the tool and the arguments.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub derived: String,
    /// What `derived` would be in the tool's other versions. A call that has one of them by now is the same write.
    #[serde(skip)]
    pub rivals: Vec<String>,
    /// For a step: the ids of writes that belong to its plan, but were made by an earlier run or by a saved plan within it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub siblings: Vec<String>,
    /// Whether a later write without a key finds this one by `derived`.
    #[serde(skip_serializing_if = "Not::not")]
    pub holds_derived: bool,
    /// Whether it is meant to run beside an earlier call that is found so.
    #[serde(skip_serializing_if = "Not::not")]
    pub shares_derived: bool,
    /// The digest of the thing that the write changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// What it was known by before an approver first corrected its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncorrected: Option<Uncorrected>,
}

/// The digests of a write as its caller asked for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Uncorrected {
    /// Its derived key.
    pub derived: String,
    /// The digest of all its arguments.
    pub whole: String,
}

/// What a call takes from one budget, in thousandths of a unit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Charge {
    /// The budget's name.
    pub budget: String,
    /// A digest of who shares this part of it, and for which period.
    pub account: String,
    /// The call's cost, or the amount in its arguments.
    pub amount: i64,
    /// It is such an amount, and so is spent only if the call may have had an effect. A cost is spent by sending.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_for_effect: bool,
    /// The most that the account may come to.
    pub limit: i64,
    /// When the account may be forgotten.
    pub ends_at: Timestamp,
}

impl Claim {
    /// The digest that names this one write, whatever its arguments.
    pub fn own(&self) -> Option<&String> {
        self.key.as_ref().or(self.request.as_ref())
    }

    /// Whether the call was made or sent again for the request with this digest.
    pub fn serves(&self, request: &String) -> bool {
        self.request.as_ref() == Some(request) || self.resent_for.contains(request)
    }

    /// Notes that the call is sent again for the request with this digest.
    pub fn note_resend(&mut self, request: String) {
        if self.resent_for.len() == KNOWN_RESENDS {
            self.resent_for.remove(0);
        }
        self.resent_for.push(request);
    }

    /// Whether its derived key is `derived`, or was before a correction.
    pub fn is_derived(&self, derived: &str) -> bool {
        self.derived == derived || self.uncorrected.as_ref().is_some_and(|first| first.derived == derived)
    }

    /// Makes it the claim of a write whose arguments had the digest `whole`, and are corrected to ones with the key `derived`.
    /// Its caller may repeat either. A stored call has one derived key, so the first takes the place of a key of its own.
    pub fn correct(&mut self, derived: String, whole: String) {
        let before = std::mem::replace(&mut self.derived, derived);
        let first = self.uncorrected.get_or_insert(Uncorrected { derived: before, whole });
        if self.holds_derived && self.key.is_none() && first.derived != self.derived {
            self.key = Some(first.derived.clone());
        }
    }

    /// Lets a later write without a key run, although it equals this one.
    pub fn release_derived(&mut self) {
        self.holds_derived = false;
        self.key.take_if(|key| self.uncorrected.as_ref().is_some_and(|first| first.derived == *key));
    }

    /// The digests that no other call may hold when this one is stored.
    pub fn sought(&self) -> Vec<&String> {
        let mut digests = Vec::from_iter(self.own());
        if self.holds_derived && !self.shares_derived {
            digests.push(&self.derived);
            digests.extend(&self.rivals);
        }
        digests
    }
}

impl Charge {
    /// The charge that undoes this one.
    pub fn refund(&self) -> Self {
        Self { amount: -self.amount, ..self.clone() }
    }
}
