//! The closed set of causes that callers can branch on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Status;

/// The stable name of a failure's cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    /// Arguments are missing or wrong.
    InvalidArguments,
    /// The same write has succeeded before, and the caller must say whether it means another.
    AlreadyDone,
    /// The user must first connect their account at the upstream.
    AccountNotConnected,
    /// An operator has paused the tool, its receptor or the caller.
    Disabled,
    /// The tool is unknown or hidden; the caller cannot tell which.
    ToolNotAvailable,
    /// A rule denies the call, or the caller claimed something that it may not.
    Forbidden,
    /// The tool has too little to do with what the user said.
    IrrelevantChoice,
    /// A person said no.
    Rejected,
    /// Nobody decided in time, or the tool changed while the call was held.
    Expired,
    /// The idempotency key belongs to a different write.
    IdempotencyConflict,
    /// The caller is past a rate limit.
    RateLimited,
    /// The call costs more than a budget has left.
    BudgetExceeded,
    /// The agent keeps making a call that does not work.
    LoopDetected,
    /// The call has been handed from agent to agent too often.
    HandoffLimit,
    /// A step of the plan did not succeed.
    StepFailed,
    /// A step refers to a value that an earlier result does not have.
    ReferenceNotFound,
    /// The step never ran, because of what came before it.
    Skipped,
    /// The tool has failed so often that it is being given a rest.
    CircuitOpen,
    /// Too many calls are running, or the gateway is stopping.
    Overloaded,
    /// The call was withdrawn, or its caller gave up on a read.
    Cancelled,
    /// The upstream did not answer in time.
    Timeout,
    /// No connection to the upstream could be made.
    Unreachable,
    /// The gateway's credential is missing or was refused.
    UpstreamAuth,
    /// The upstream refused the request.
    UpstreamRejected,
    /// The upstream failed, or its reply made no sense.
    UpstreamError,
    /// The call could not be recorded.
    StoreUnavailable,
    /// The reply is past the limit.
    TooLarge,
    /// A fault in the gateway or its settings.
    Internal,
    /// A write may have taken effect.
    OutcomeUnknown,
}

impl Code {
    /// Whether a message with this code may hold an upstream's own words.
    pub(super) fn quotes_upstream(self) -> bool {
        matches!(
            self,
            Self::Timeout | Self::UpstreamAuth | Self::UpstreamRejected | Self::UpstreamError | Self::OutcomeUnknown
        )
    }

    /// Whether the call went wrong, rather than being refused, sent back for more, skipped, or given up by its caller.
    pub fn is_error(self) -> bool {
        matches!(self.status(), Status::Failed | Status::Unknown) && !matches!(self, Self::Cancelled | Self::Skipped)
    }

    /// Whether it shows that the upstream cannot serve now, whoever asks.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Timeout | Self::Unreachable | Self::UpstreamError)
    }

    /// The status of a call that ended this way.
    pub fn status(self) -> Status {
        match self {
            Self::InvalidArguments | Self::AlreadyDone | Self::AccountNotConnected => Status::NeedsInput,
            Self::ToolNotAvailable
            | Self::Disabled
            | Self::Forbidden
            | Self::IrrelevantChoice
            | Self::Rejected
            | Self::Expired
            | Self::RateLimited
            | Self::BudgetExceeded
            | Self::LoopDetected
            | Self::HandoffLimit
            | Self::IdempotencyConflict => Status::Denied,
            Self::Timeout
            | Self::Unreachable
            | Self::UpstreamAuth
            | Self::UpstreamRejected
            | Self::UpstreamError
            | Self::StoreUnavailable
            | Self::TooLarge
            | Self::CircuitOpen
            | Self::Overloaded
            | Self::Cancelled
            | Self::StepFailed
            | Self::ReferenceNotFound
            | Self::Skipped
            | Self::Internal => Status::Failed,
            Self::OutcomeUnknown => Status::Unknown,
        }
    }
}

impl std::fmt::Display for Code {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
