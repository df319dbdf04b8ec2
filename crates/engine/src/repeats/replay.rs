//! Answers a write that has turned out to repeat an earlier one.

use reach_catalog::Tool;
use reach_core::{Advice, AuditRecord, Call, Code, Failure, LinkError, Message, Status};
use tokio::time::Instant;

use crate::env::Env;
use crate::outbox::callbacks;
use crate::repeats::claims::wait_until_sent;
use crate::repeats::fingerprint::{derived_key, is_retry};
use crate::repeats::resends::resend_for;
use crate::stages::stop::Repeat;
use crate::stages::waiter::Answered;
use crate::stages::{arguments, shape};

/// Gives `repeat` the result of `first`, once that is no longer being sent.
pub(crate) async fn join(env: &Env, first: Call, repeat: Call) -> Answered {
    if let Err(error) = callbacks::add_for_repeat(env, &first, &repeat).await {
        tracing::warn!("a repeat of call {} will not be called back: {error}", first.id);
    }
    let is_new_request = !is_retry(&first, &repeat);
    let mut answered = resend_or_replay(env, first, &repeat).await;
    let session = repeat.context.session.as_deref();
    if env.session_memory.show_again(env.catalog(), &answered.call, session, env.now()).await.is_err() {
        answered.call = answered.call.without_content();
    }
    if is_retry(&answered.call, &repeat) {
        // A client that has lost the answer gets it now, and its model has seen no other.
        answered.replayed = false;
    }
    if is_new_request && answered.call.corrected_by().is_none() {
        answered.call.repairs = repeat.repairs;
    }
    answered
}

async fn resend_or_replay(env: &Env, first: Call, repeat: &Call) -> Answered {
    // The tool is that of the first call, so that what is sent again goes where the first attempt went.
    let tool = if first.plan.is_some() { None } else { env.catalog().tool_of(&first) };
    let mut hindrance = None;
    if first.status() == Status::Unknown && tool.is_some_and(|tool| tool.idempotent) {
        match resend_for(env, first.clone(), repeat).await {
            Ok(Some(resent)) => return Answered::own(resent),
            Ok(None) => {}
            Err(cause) => hindrance = Some(cause),
        }
    }
    let mut first = wait_until_sent(env, first, patience(env, tool, repeat)).await;
    if let Some(cause) = hindrance {
        tell_of_failed_resend(&mut first, cause);
    }
    let record = AuditRecord::of_replay(&first, repeat, env.now());
    env.monitor.signal(&record);
    env.ledger.record(record).await;
    Answered { call: first, replayed: true }
}

/// Until when `repeat` waits for the first call. Without a `tool`, that is a plan.
fn patience(env: &Env, tool: Option<&Tool>, repeat: &Call) -> Instant {
    match tool {
        _ if repeat.is_background() => Instant::now(),
        Some(tool) => env.deadline(tool),
        None => env.started + env.settings().plans.time,
    }
}

/// Makes this copy of a call that is still in doubt say why it could not be sent again. The stored call stays as it is.
fn tell_of_failed_resend(first: &mut Call, cause: Failure) {
    let Some(doubt) = first.outcome().filter(|outcome| outcome.status() == Status::Unknown) else { return };
    if let Some(failure) = shape::still_in_doubt(doubt, &LinkError::never_sent(cause)).error {
        first.advise_as(failure);
    }
}

/// Why `call` cannot have the result of the earlier call whose claim it ran into.
pub(crate) fn conflict(Repeat { first, is_same_in_its_version }: &Repeat, call: &Call) -> Option<Failure> {
    if is_retry(first, call) {
        return None;
    }
    let id = first.id.clone();
    let has_key = call.claim.key.is_some();
    if has_key && first.claim.key != call.claim.key {
        let message = Message::SameWriteAtOnce { call: id };
        return Some(Failure::new(Code::IdempotencyConflict, message, Advice::LookAtItsResult).retryable());
    }
    if first.is_asked_for_by(call) || *is_same_in_its_version {
        return None;
    }
    let (message, advice) = if !has_key {
        let advice = Advice::RepeatWithApproval { call: id.clone() }.after_nothing_sent();
        (Message::SameWriteOtherDetails { call: id, status: first.status() }, advice)
    } else if first.repeat_of.is_some() && first.repeat_of == call.repeat_of {
        (Message::RepeatedAlready { call: id.clone() }, Advice::RepeatTheRepeat { call: id })
    } else {
        (Message::KeyTaken { call: id }, Advice::UseNewKey)
    };
    Some(Failure::new(Code::IdempotencyConflict, message, advice))
}

/// Adds to the `denial` of a write what became of an earlier call that it repeats, or the user would be told that nothing was done.
pub(crate) async fn mention_earlier_write(env: &Env, call: &Call, denial: &mut Failure) {
    let Some(derived) = derived_key_of_denied(env, call, denial.code) else { return };
    let digest = call.claim.key.as_ref().unwrap_or(&derived);
    if let Ok(Some(first)) = env.reader.claimant(digest).await
        && first.claim.is_derived(&derived)
    {
        let mention = Advice::MadeBefore { status: first.status(), call: first.id };
        *denial.advice = mention.then(Advice::clone(&denial.advice));
    }
}

/// The derived key that a write would have had, if it was denied with `code` before it got one.
fn derived_key_of_denied(env: &Env, call: &Call, code: Code) -> Option<String> {
    let came_before_arguments = matches!(code, Code::Disabled | Code::RateLimited | Code::IrrelevantChoice);
    if !call.write || !(came_before_arguments || code == Code::Forbidden) {
        return None;
    }
    let tool = env.catalog().tool_of(call)?;
    let mut call = call.clone();
    if came_before_arguments {
        arguments::prepare(env.settings(), tool, &mut call).ok()?;
    }
    Some(derived_key(tool, &call, call.arguments.as_object()?))
}
