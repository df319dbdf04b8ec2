//! The ways in which an attempt can fail, whatever its protocol, and how each is told to a model.

use reach_catalog::{Secret, Setting};
use reach_core::advice::{CORRECT, CREDENTIAL, LOOK_UP, PERMISSION, TELL_OPERATOR, TRY_LATER};
use reach_core::text::{bytes, clip, duration, one_line};
use reach_core::{Bounds, Code, Delivery, Failure, LinkError};

use crate::masking::SecretMasker;

const MESSAGE_LENGTH: usize = 1000;

const AWAIT_WRITES: &str = "The arguments are not at fault. A failover may be under way, so make the same call again \
    in a little while. If it goes on, tell the gateway's operator.";

/// The text in a fault may be the upstream's own, with secrets in it.
#[derive(Debug, Clone)]
pub(crate) enum Fault {
    /// No connection could be made.
    Unreachable(String),
    /// The upstream refused the gateway's credential.
    Unauthorized(String),
    /// It knows the credential, which lacks the permission for this.
    Forbidden(String),
    /// It refused these arguments.
    Rejected(String),
    /// It refused, because the thing that was named does not exist.
    Absent(String),
    /// It would refuse any call, since the receptor does not fit it.
    Misconfigured(String),
    /// It refused for now.
    Busy(String),
    /// It takes no writes at present, like a replica or a primary that has been demoted.
    ReadOnly(String),
    /// It answered with an error of the operation's own, and did not say how far it had come.
    Declined(String),
    /// It answered with a fault of its own, and did not say how far it had come.
    Erred(String),
    /// It answered with an error that came after the work had begun.
    Interrupted(String),
    /// Its reply made no sense, or may be another's word for a reply that was lost.
    Failed(String),
    /// The connection ended before the reply did.
    Broken(String),
    Late,
    TooLarge,
    /// One that is already put into words.
    Told(LinkError),
}

impl Fault {
    /// The fault of a call that has begun its work, and whose next exchange got only as far as `delivery`.
    pub(crate) fn after_work_began(delivery: Delivery, words: String) -> Self {
        if delivery.may_be_lost() { Self::Failed(words) } else { Self::Interrupted(words) }
    }

    /// The fault of an attempt whose request had left.
    pub(crate) fn told(self, receptor: &str, masker: &SecretMasker, bounds: Bounds) -> LinkError {
        use Delivery::{Absent, Declined, Interrupted, MayHaveRun, Refused};
        let saying = |code, verb: &str, words: String, suggestion: &str| {
            Failure::new(code, format!("{receptor} {verb}: {}", quote(&words, masker)), suggestion)
        };
        let (failure, delivery) = match self {
            Self::Unreachable(cause) => return unreachable(receptor, &quote(&cause, masker)),
            Self::TooLarge => return too_large(receptor, bounds.reply_bytes),
            Self::Told(error) => return error,
            Self::Unauthorized(words) => {
                (saying(Code::UpstreamAuth, "refused the gateway's credential", words, CREDENTIAL), Refused)
            }
            Self::Forbidden(words) => {
                (saying(Code::UpstreamRejected, "does not permit the call", words, PERMISSION), Refused)
            }
            Self::Rejected(words) => (saying(Code::UpstreamRejected, "refused the call", words, CORRECT), Refused),
            Self::Absent(words) => (saying(Code::UpstreamRejected, "has no such thing", words, LOOK_UP), Absent),
            Self::Misconfigured(words) => {
                (saying(Code::UpstreamRejected, "cannot run this operation", words, TELL_OPERATOR), Refused)
            }
            Self::Busy(words) => {
                (saying(Code::UpstreamError, "cannot take the call now", words, TRY_LATER).retryable(), Refused)
            }
            Self::ReadOnly(words) => {
                (saying(Code::UpstreamError, "is read-only at present", words, AWAIT_WRITES).retryable(), Refused)
            }
            Self::Declined(words) => {
                (saying(Code::UpstreamRejected, "answered with an error", words, CORRECT), Declined)
            }
            Self::Erred(words) => (saying(Code::UpstreamError, "failed", words, TRY_LATER).retryable(), Declined),
            Self::Interrupted(words) => {
                (saying(Code::UpstreamError, "failed after it had begun", words, TELL_OPERATOR), Interrupted)
            }
            Self::Failed(words) => (saying(Code::UpstreamError, "failed", words, TRY_LATER).retryable(), MayHaveRun),
            Self::Broken(cause) => (
                saying(Code::UpstreamError, "broke off before it had answered", cause, TRY_LATER).retryable(),
                MayHaveRun,
            ),
            Self::Late => {
                let message = format!(
                    "{receptor} did not answer within {}, after the request was sent.",
                    duration(bounds.allowed)
                );
                (Failure::new(Code::Timeout, message, TRY_LATER).retryable(), MayHaveRun)
            }
        };
        LinkError { failure, delivery }
    }
}

impl From<LinkError> for Fault {
    fn from(error: LinkError) -> Self {
        Self::Told(error)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Told(LinkError::never_sent(failure))
    }
}

pub(crate) fn unreachable(receptor: &str, cause: &str) -> LinkError {
    let message =
        format!("No connection to {receptor} could be made, so nothing was sent: {}.", cause.trim_end_matches('.'));
    LinkError::never_sent(Failure::new(Code::Unreachable, message, TRY_LATER).retryable())
}

pub(crate) fn too_large(receptor: &str, limit: usize) -> LinkError {
    let message = format!("The reply from {receptor} is larger than the limit of {} (`limits.reply`).", bytes(limit));
    let failure = Failure::new(Code::TooLarge, message, "Ask for less, with a filter or a smaller page.");
    LinkError { failure, delivery: Delivery::MayHaveRun }
}

pub(crate) fn missing(receptor: &str, why: &str) -> Failure {
    let suggestion = "Tell the gateway's operator. Calling again will not help until they have set it.";
    Failure::new(Code::UpstreamAuth, format!("The gateway has no credential for {receptor}: {why}."), suggestion)
}

pub(crate) fn warn_if_missing(secret: &Secret, setting: Setting<'_>) {
    if let Err(why) = secret {
        setting.warn(format!("calls that need this secret will fail: {why}"));
    }
}

/// An upstream's own words, without any secret that they echo, on one line and bounded.
pub(crate) fn quote(text: &str, masker: &SecretMasker) -> String {
    clip(&one_line(&masker.mask_message(text)), MESSAGE_LENGTH)
}
