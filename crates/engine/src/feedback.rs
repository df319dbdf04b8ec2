//! What the agent replied in the end, and whether that was what the user wanted.

use reach_catalog::Caller;
use reach_core::text::clip;
use reach_core::{AuditRecord, Context, Feedback, Message, names};

use crate::env::Env;
use crate::error::EngineError;
use crate::views::queries::{Viewer, find};

const MAX_TEXT: usize = 8000;

/// Records `feedback` on a call that `caller` may see.
pub(crate) async fn record(
    env: &Env,
    caller: &Caller,
    context: &Context,
    id: &str,
    feedback: Feedback,
) -> Result<(), EngineError> {
    let (call, _) = find(env, Viewer::Caller(caller, context), id).await?;
    check(&feedback).map_err(EngineError::Invalid)?;
    let record = AuditRecord::of_feedback(&call, env.now(), &caller.name, feedback);
    env.ledger.try_to_record(record.clone()).await?;
    env.monitor.signal(&record);
    Ok(())
}

fn check(feedback: &Feedback) -> Result<(), Message> {
    if *feedback == Feedback::default() {
        return Err(Message::EmptyFeedback);
    }
    let is_too_long = |text: &String| text.chars().nth(MAX_TEXT).is_some();
    if feedback.reply.iter().chain(&feedback.comment).any(is_too_long) {
        return Err(Message::FeedbackTooLong { limit: MAX_TEXT });
    }
    // Whether such a tool exists is not told, since it may be hidden from this caller.
    match &feedback.expected_tool {
        Some(name) if !names::is_tool(name) => Err(Message::ExpectedToolIsNoName { name: clip(name, 100) }),
        _ => Ok(()),
    }
}
