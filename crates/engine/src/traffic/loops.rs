//! Tells an agent to stop when it keeps making the same call, and the call keeps not working.
//!
//! A call that fails is no longer sent. One that is denied costs nothing, so it is still judged,
//! and runs as soon as it may.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use reach_catalog::{LoopGuard, Settings};
use reach_core::{Call, Code, Failure, Status, json, locked};
use serde_json::json;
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
        let Some(guard) = settings.loop_guard.filter(|_| !locked(&self.0).is_empty()) else { return Ok(()) };
        let (name, now) = (name_of(call), Instant::now());
        let streak = locked(&self.0).get(&name).copied();
        let is_looping = |streak: &Streak| {
            streak.until > now && streak.count >= guard.repeats && streak.code.status() == Status::Failed
        };
        streak.filter(is_looping).map_or(Ok(()), |streak| Err(stop(streak.code, guard, "")))
    }

    /// Counts how a call ended, and gives what to say instead of a denial that has come too often.
    pub(crate) fn note(&self, settings: &Settings, call: &Call, error: Option<&Failure>) -> Option<Failure> {
        let guard = settings.loop_guard?;
        let Some(error) = error.filter(|error| matches!(error.code.status(), Status::Denied | Status::Failed)) else {
            let is_watching = !locked(&self.0).is_empty();
            let name = is_watching.then(|| name_of(call))?;
            locked(&self.0).remove(&name);
            return None;
        };
        // These are the caller's own choice, or say when to come back, and whoever does so is in no loop.
        if matches!(
            error.code,
            Code::Cancelled
                | Code::LoopDetected
                | Code::RateLimited
                | Code::Overloaded
                | Code::CircuitOpen
                | Code::StoreUnavailable
        ) {
            return None;
        }
        let (name, now, mut streaks) = (name_of(call), Instant::now(), locked(&self.0));
        let count =
            streaks.get(&name).filter(|streak| streak.until > now).map_or(1, |streak| streak.count.saturating_add(1));
        if count > 1 || streaks.len() < MAX_WATCHED {
            // Nor is an agent that waits for as long as it was told to.
            let memory =
                error.retry_after_ms.map_or(guard.window, |wait| guard.window.min(Duration::from_millis(wait)));
            streaks.insert(name, Streak { count, code: error.code, until: now + memory });
        }
        (count > guard.repeats && error.code.status() == Status::Denied)
            .then(|| stop(error.code, guard, &format!(" {}", error.message)))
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
    json::digest(json!([call.caller, call.context.user, call.context.session, call.tool, call.arguments]))
}

fn stop(code: Code, guard: LoopGuard, detail: &str) -> Failure {
    let message = format!("This same call has not worked {} times in a row, last with {code}.{detail}", guard.repeats);
    Failure::new(
        Code::LoopDetected,
        message,
        "Nothing was sent. Stop repeating it: do something else, or tell the user.",
    )
}
