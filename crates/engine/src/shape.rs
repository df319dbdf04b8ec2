//! Turns what a link brought back into a call's outcome.

use reach_catalog::Tool;
use reach_core::{Code, Data, Delivery, Failure, LinkError, Outcome, Reply};

pub(crate) fn outcome(tool: &Tool, sent: Result<Reply, LinkError>) -> Outcome {
    match sent {
        Ok(Reply { data, media_type, mut content, note, is_partial, executor, .. }) => {
            // The blocks may hold just what the operator meant to leave out.
            content.retain(|_| tool.projection.is_none());
            let is_plain = media_type.is_none() && (content.is_empty() || !data.is_null());
            let shaped = if is_plain { shaped(tool, data) } else { Outcome { data, ..Outcome::default() } };
            let note = note.into_iter().chain(shaped.note).reduce(|first, second| format!("{first} {second}"));
            Outcome { media_type, content, note, is_partial, executor, ..shaped }
        }
        Err(LinkError { failure, delivery: Delivery::MayHaveRun }) if tool.write => {
            in_doubt(failure.message, tool.idempotent).into()
        }
        Err(LinkError { failure, .. }) => failure.into(),
    }
}

pub(crate) fn in_doubt(message: String, is_idempotent: bool) -> Failure {
    let suggestion = match is_idempotent {
        true => "It may have taken effect. This tool is safe to repeat: make the very same call again.",
        false => "It may have taken effect. Do not try again: check with a tool that reads, or tell the user.",
    };
    Failure { retryable: is_idempotent, ..Failure::new(Code::OutcomeUnknown, message, suggestion) }
}

/// The `doubt` of an idempotent write, after `cause` has kept a resend from ending it.
pub(crate) fn still_in_doubt(doubt: &Failure, cause: &Failure) -> Failure {
    let doubt = in_doubt(doubt.message.clone(), cause.retryable);
    let suggestion = format!("Sending it again ended in {}. {}", cause.code, doubt.suggestion);
    Failure { suggestion, retry_after_ms: cause.retry_after_ms, ..doubt }
}

fn shaped(tool: &Tool, reply: Data) -> Outcome {
    let (data, moves, note) =
        match tool.projection.as_ref().filter(|_| !reply.is_empty()).map(|projection| projection.apply(&reply)) {
            Some(Some((picked, moves))) => (picked.into(), moves, None),
            // The whole reply may hold just what the operator meant to leave out.
            Some(None) => (
                Data::default(),
                Vec::new(),
                Some("The call succeeded, but its reply has none of the fields that this tool returns.".to_owned()),
            ),
            None => (reply, Vec::new(), None),
        };
    let emptiness = || match data.is_null() {
        true => "The call succeeded, and the reply has no content.".to_owned(),
        false => "The call succeeded, and the result is empty.".to_owned(),
    };
    let stray = || {
        tool.returns
            .as_ref()?
            .validator
            .first_fault(&data)
            .map(|fault| format!("The result strays from its schema: {fault}."))
    };
    let note = note.or_else(|| data.is_empty().then(emptiness)).or_else(stray);
    Outcome { data, moves, note, ..Outcome::default() }
}
