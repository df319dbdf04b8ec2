//! Ends the held calls that have expired, and the running ones whose process is gone.

use std::time::Duration;

use reach_core::{Advice, Call, Code, Event, Failure, Message, State, later};

use crate::env::Env;
use crate::ledger::commits::CommitError;

pub(crate) async fn sweep(env: &Env) -> Result<(), CommitError> {
    let now = env.now();
    for mut call in env.reader.overdue(State::Held, now).await? {
        env.ledger.commit(&mut call, Event::finish(expired())).await?;
    }
    for mut call in env.reader.overdue(State::Running, now).await? {
        if env.leases.has(&call) {
            continue;
        }
        // A call that can be parked has lost nothing with its process, and goes on from what is stored.
        let event = if call.accepts(&Event::Park) { Event::Park } else { lost(env, &call) };
        env.ledger.commit(&mut call, event).await?;
    }
    Ok(())
}

/// Whether a sweep might change `call`.
pub(crate) fn may_be_overdue(env: &Env, call: &Call) -> bool {
    match call.state() {
        State::Held => call.hold().is_some_and(|hold| hold.expires_at <= env.now()),
        State::Running => !env.leases.has(call),
        State::Waiting | State::InDoubt | State::Ended => false,
    }
}

pub(crate) fn expired() -> Failure {
    Failure::new(Code::Expired, Message::NotDecidedInTime, Advice::CallAgainIfWanted)
}

fn lost(env: &Env, call: &Call) -> Event {
    let tool = env.catalog().tool_of(call);
    let failure = if call.write {
        Failure::in_doubt(Message::StoppedWhileSending, tool.is_some_and(|tool| tool.idempotent))
    } else {
        Failure::new(Code::Internal, Message::StoppedWhileSending, Advice::CallAgain).retryable()
    };
    // Its process may only be cut off from the store, and go on sending until the deadline.
    let time = tool.map_or(Duration::ZERO, |tool| tool.resilience.deadline());
    Event::Lose { failure, sent_by: later(call.changed_at(), time) }
}
