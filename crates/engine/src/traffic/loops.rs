//! Tells an agent to stop when it keeps making the same call, and the call keeps not working.
//!
//! A call that fails is no longer sent. One that is denied costs nothing, so it is still judged,
//! and runs as soon as it may.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use reach_catalog::{LoopGuard, Settings};
use reach_core::{Advice, Call, Code, Failure, Message, Status, json, locked};
use tokio::time::Instant;

/// Past this many different failing calls, new ones are not watched.
const MAX_WATCHED: usize = 100_000;

#[derive(Default)]
pub(crate) struct Loops(Mutex<HashMap<String, Streak>>);

#[derive(Clone, Copy)]
struct Streak {
    count: u32,
    code: Code,
    until: Instant,
}

impl Loops {
    /// Refuses a call that is about to be sent, if the last ones like it have failed.
    pub(crate) fn check(&self, settings: &Settings, call: &Call) -> Result<(), Failure> {
        let Some(guard) = settings.loop_guard else { return Ok(()) };
        let Some(name) = self.name_if_watching(call) else { return Ok(()) };
        let Some(streak) = locked(&self.0).get(&name).copied() else { return Ok(()) };
        let is_looping =
            streak.until > Instant::now() && streak.count >= guard.repeats && streak.code.status() == Status::Failed;
        if is_looping { Err(stop(streak.code, guard)) } else { Ok(()) }
    }

    /// Counts how a call ended, and gives what to say instead of a denial that has come too often.
    pub(crate) fn note(&self, settings: &Settings, call: &Call, error: Option<&Failure>) -> Option<Failure> {
        let guard = settings.loop_guard?;
        let Some(error) = error.filter(|error| matches!(error.code.status(), Status::Denied | Status::Failed)) else {
            let name = self.name_if_watching(call)?;
            locked(&self.0).remove(&name);
            return None;
        };
        if is_no_loop(error.code) {
            return None;
        }
        let count = self.lengthen_streak(name_of(call), error, guard);
        let is_denied_too_often = count > guard.repeats && error.code.status() == Status::Denied;
        is_denied_too_often.then(|| stop(error.code, guard).adding(Message::clone(&error.message)))
    }

    /// Counts one more `error` under `name`, and gives how many there are in a row.
    fn lengthen_streak(&self, name: String, error: &Failure, guard: LoopGuard) -> u32 {
        let now = Instant::now();
        let mut streaks = locked(&self.0);
        let earlier = streaks.get(&name).filter(|streak| streak.until > now).map_or(0, |streak| streak.count);
        let count = earlier.saturating_add(1);
        if earlier > 0 || streaks.len() < MAX_WATCHED {
            // An agent that waits for as long as it was told to is in no loop.
            let told = error.retry_after_ms.map_or(Duration::MAX, Duration::from_millis);
            streaks.insert(name, Streak { count, code: error.code, until: now + guard.window.min(told) });
        }
        count
    }

    /// The name of `call`, unless no call is being watched. That spares most calls the digest.
    fn name_if_watching(&self, call: &Call) -> Option<String> {
        let is_watching = !locked(&self.0).is_empty();
        is_watching.then(|| name_of(call))
    }

    /// New settings may have cured the failures.
    pub(crate) fn clear(&self) {
        locked(&self.0).clear();
    }

    pub(super) fn tidy(&self) {
        let now = Instant::now();
        locked(&self.0).retain(|_, streak| streak.until > now);
    }
}

fn name_of(call: &Call) -> String {
    let arguments = json::Canonical::of(&call.arguments);
    json::digest_in_order(&(&call.caller, &call.context.user, &call.context.session, &call.tool, arguments))
}

/// Whether `code` is the caller's own choice, or says when to come back. Whoever does so is in no loop.
fn is_no_loop(code: Code) -> bool {
    matches!(
        code,
        Code::Cancelled
            | Code::LoopDetected
            | Code::RateLimited
            | Code::Overloaded
            | Code::CircuitOpen
            | Code::StoreUnavailable
    )
}

fn stop(code: Code, guard: LoopGuard) -> Failure {
    let message = Message::Looping { times: guard.repeats, code };
    Failure::new(Code::LoopDetected, message, Advice::StopRepeating.after_nothing_sent())
}
