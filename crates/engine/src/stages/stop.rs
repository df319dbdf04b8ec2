//! The ways in which a stage can keep a call from going on.

use reach_core::{Call, Failure, Outcome, StoreError};

use crate::ledger::commits::CommitError;

/// A check has refused a call.
pub(crate) struct Refusal {
    pub(crate) failure: Failure,
    /// Whether the call itself is at fault. If not, the check could not be made or will pass later, and a held call stays held.
    pub(crate) is_final: bool,
}

/// Why a call left the pipeline before it was stored or sent.
pub(crate) enum Stop {
    /// It ends with this outcome.
    Refused(Box<Outcome>),
    /// It ran into the claim of an earlier call.
    Repeats(Box<Repeat>),
    /// It would pass this budget, which people may allow. It must be ruled on again.
    Exceeds(String),
    /// The store could not say whether it has the call, which could then go on without its caller.
    MayBeStored,
}

/// The earlier call whose claim a write has run into.
pub(crate) struct Repeat {
    pub(crate) first: Call,
    /// Its arguments differ, but its version of the tool would have made the very same ones of this request.
    pub(crate) is_same_in_its_version: bool,
}

impl Refusal {
    pub(crate) fn for_now(failure: Failure) -> Self {
        Self { failure, is_final: false }
    }
}

impl Stop {
    pub(crate) fn repeats(first: Call) -> Self {
        Self::Repeats(Box::new(Repeat { first, is_same_in_its_version: false }))
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, is_final: true }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::for_now(error.into())
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Refused(Box::new(failure.into()))
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        refusal.failure.into()
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Failure::from(error).into()
    }
}

impl From<CommitError> for Stop {
    fn from(error: CommitError) -> Self {
        Failure::from(error).into()
    }
}
