//! Applies an operation's `error_when` and `clean_errors` to what its link brought back.

use reach_catalog::Tool;
use reach_core::envelope::{Cause, Envelope, Occasion};
use reach_core::text::{clip, one_line};
use reach_core::work::{self, TooCostly};
use reach_core::{Advice, Code, Delivery, Failure, LinkError, Message, Reply};

const MESSAGE_LENGTH: usize = 1000;

/// What the answer to a request means.
pub(crate) fn answer(tool: &Tool, sent: Result<Reply, LinkError>) -> Result<Reply, LinkError> {
    screen(tool, sent, false)
}

/// What the result of a job means. The upstream had taken the job, so no envelope can be a refusal any more.
pub(crate) fn job_result(tool: &Tool, news: Result<Reply, LinkError>) -> Result<Reply, LinkError> {
    screen(tool, news, true)
}

fn screen(tool: &Tool, sent: Result<Reply, LinkError>, has_begun: bool) -> Result<Reply, LinkError> {
    let mut error = match sent {
        Ok(reply) if reply.later.is_some() => return Ok(reply),
        Ok(reply) => match envelope_in(tool, &reply) {
            Ok(Some(found)) => error_of(tool, &reply, Envelope { has_result: found.has_result || has_begun, ..found }),
            Ok(None) => return Ok(reply),
            Err(cause) => undecided(cause),
        },
        Err(error) => error,
    };
    if matches!(error.delivery, Delivery::Declined | Delivery::Unavailable) && tool.errors.are_clean {
        error.delivery = Delivery::Refused;
    }
    Err(error)
}

fn envelope_in(tool: &Tool, reply: &Reply) -> Result<Option<Envelope>, TooCostly> {
    let search = || tool.errors.found_in(&reply.data, tool.link.hints().envelopes, occasion_of(tool, reply));
    work::aside_if(work::is_large(&reply.data), search)
}

/// The error for a reply that may or may not be one. A write is then in doubt, as if the reply had been lost.
fn undecided(TooCostly { limit }: TooCostly) -> LinkError {
    let failure = Failure::new(Code::TooLarge, Message::ErrorWhenTooCostly { limit }, Advice::UseSmallerCalls);
    LinkError { failure, delivery: Delivery::MayHaveRun }
}

fn occasion_of(tool: &Tool, reply: &Reply) -> Occasion {
    match (tool.write, reply.tells_of_creation) {
        (false, _) => Occasion::Read,
        (true, false) => Occasion::Write,
        (true, true) => Occasion::Creation,
    }
}

fn error_of(tool: &Tool, reply: &Reply, envelope: Envelope) -> LinkError {
    let (code, advice, delivery) = match envelope.cause {
        Cause::StaleToken | Cause::Unauthorized => (Code::UpstreamAuth, Advice::FixCredential, Delivery::Refused),
        Cause::Throttled => (Code::UpstreamRejected, Advice::SlowDown, Delivery::Refused),
        Cause::Forbidden => (Code::UpstreamRejected, Advice::CheckPermission, Delivery::Refused),
        Cause::Absent => (Code::UpstreamRejected, Advice::CheckId, Delivery::Absent),
        Cause::Rejected => (Code::UpstreamRejected, Advice::CorrectArguments, Delivery::Refused),
        Cause::Internal => (Code::UpstreamError, Advice::TryLater, Delivery::Declined),
        Cause::TimedOut => (Code::Timeout, Advice::TryLater, Delivery::Interrupted),
    };
    let may_be_partly_done = envelope.has_result && tool.write && !delivery.is_uncertain();
    let words = clip(&one_line(&reply.data.plain()), MESSAGE_LENGTH);
    let message = Message::AnsweredWithError { receptor: tool.receptor.clone(), words: words.into() };
    let failure = Failure {
        retryable: matches!(envelope.cause, Cause::Throttled | Cause::Internal | Cause::TimedOut),
        ..Failure::new(code, message, advice)
    };
    LinkError { failure, delivery: if may_be_partly_done { Delivery::Declined } else { delivery } }
}
