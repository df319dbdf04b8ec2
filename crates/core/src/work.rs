//! Counts and limits the work that a caller's input causes, and keeps long work off the async workers.
//!
//! Work is counted in steps and not in time, so that an input meets the same limit on every machine and under any load.
//! A step is about what it takes to look at one value. The count belongs to the thread, and work past its limit is
//! ended by unwinding, since much of it happens inside libraries that can neither carry a count nor be told to stop.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::OnceLock;

use serde::Serialize;
use serde_json::Value;

use crate::json;

/// The steps that may be taken on an async worker, which is about a millisecond's work.
const QUICK_STEPS: u64 = 20_000;

/// The steps that work may take without a turn. Modest work so never waits for costly work.
const MODEST_STEPS: u64 = 1_000_000;

/// The bytes of JSON past which even one pass over a value is long work.
const LARGE_BYTES: usize = 128 << 10;

/// How many bytes of text are read in one step.
const BYTES_PER_STEP: usize = 16;

static WORKERS: OnceLock<&dyn Workers> = OnceLock::new();

thread_local! {
    /// The steps that the work on this thread may still take, if it has a limit.
    static STEPS_LEFT: Cell<Option<u64>> = const { Cell::new(None) };
    static STEPS_TAKEN: Cell<u64> = const { Cell::new(0) };
    static TURN: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
    /// Whether this thread has handed its other tasks over, and so may block.
    static IS_ASIDE: Cell<bool> = const { Cell::new(false) };
}

/// The threads that serve calls. This crate knows no runtime, so the engine says how work gets out of their way.
pub trait Workers: Sync {
    /// Whether this thread is of a runtime in which another can take over its tasks.
    fn can_hand_over(&self) -> bool;

    /// Does `work` once on this thread, while another has its tasks.
    fn hand_over_during(&self, work: &mut dyn FnMut());

    /// Blocks until it is this thread's turn for costly work. The turn ends when what it gives is dropped.
    fn wait_for_turn(&self) -> Box<dyn Any>;
}

/// Work was ended at its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it takes more than the limit of {limit} steps of work")]
pub struct TooCostly {
    /// The limit, in steps.
    pub limit: u64,
}

/// What unwinds work that has no steps left.
struct OutOfSteps;

/// Keeps long work off `workers` from now on. Until then, all work is done where it is asked for.
pub fn run_beside(workers: &'static dyn Workers) {
    WORKERS.get_or_init(|| workers);
}

/// Does `work`, unless it [charges](charge) more than `limit` steps. Inside other bounded work, both limits hold.
///
/// Work that turns out not to be quick is begun again off the async workers, so it must be safe to do twice.
pub fn bounded<T>(limit: u64, mut work: impl FnMut() -> T) -> Result<T, TooCostly> {
    if STEPS_LEFT.get().is_some() || workers_to_leave().is_none() {
        return within(limit, work);
    }
    match within(limit.min(QUICK_STEPS), &mut work) {
        Ok(done) => Ok(done),
        Err(_) => aside(|| within(limit, work)),
    }
}

/// Counts `steps` against the [bounded] work that this thread is doing, if any, and ends that work if it is past its limit.
pub fn charge(steps: usize) {
    let Some(left) = STEPS_LEFT.get() else { return };
    let steps = steps as u64;
    STEPS_LEFT.set(Some(left.saturating_sub(steps)));
    if steps > left {
        resume_unwind(Box::new(OutOfSteps));
    }
    let taken = STEPS_TAKEN.get();
    STEPS_TAKEN.set(taken + steps);
    if taken <= MODEST_STEPS && taken + steps > MODEST_STEPS && IS_ASIDE.get() {
        TURN.set(WORKERS.get().map(|workers| workers.wait_for_turn()));
    }
}

/// The steps of one pass over `text`.
pub fn of_text(text: &str) -> usize {
    1 + text.len() / BYTES_PER_STEP
}

/// The steps of one pass over all of `value`.
pub fn of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => of_text(text),
        Value::Number(number) => of_text(number.as_str()),
        Value::Array(items) => 1 + items.iter().map(of_value).sum::<usize>(),
        Value::Object(members) => {
            1 + members.iter().map(|(name, member)| of_text(name) + of_value(member)).sum::<usize>()
        }
        Value::Null | Value::Bool(_) => 1,
    }
}

/// Whether even one pass over `value` is long work. Finding that out is not.
pub fn is_large(value: &impl Serialize) -> bool {
    json::size_up_to(value, LARGE_BYTES) > LARGE_BYTES
}

/// Does `work` on this thread, after another has taken over its other tasks. A runtime of one thread just does it.
pub fn aside<T>(work: impl FnOnce() -> T) -> T {
    let Some(workers) = workers_to_leave() else { return work() };
    let mut work = Some(work);
    let mut outcome = None;
    IS_ASIDE.set(true);
    workers.hand_over_during(&mut || outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(work))));
    IS_ASIDE.set(false);
    match outcome {
        Some(Ok(done)) => done,
        Some(Err(cause)) => resume_unwind(cause),
        None => unreachable!("the work is done once"),
    }
}

/// Does `work` [aside] if it `is_long`.
pub fn aside_if<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    if is_long { aside(work) } else { work() }
}

/// Awaits `future`. If it `is_long`, all that it does between its waits is done [aside].
pub async fn polled_aside_if<T>(is_long: bool, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    std::future::poll_fn(|context| aside_if(is_long, || future.as_mut().poll(context))).await
}

/// The workers, if this thread is one of them and can leave them.
fn workers_to_leave() -> Option<&'static dyn Workers> {
    WORKERS.get().copied().filter(|workers| !IS_ASIDE.get() && workers.can_hand_over())
}

/// Does `work` once, with `limit` steps or with those that the work around it has left.
fn within<T>(limit: u64, work: impl FnOnce() -> T) -> Result<T, TooCostly> {
    let outer = STEPS_LEFT.get();
    let granted = outer.map_or(limit, |left| left.min(limit));
    STEPS_LEFT.set(Some(granted));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let spent = granted - STEPS_LEFT.get().unwrap_or(0);
    STEPS_LEFT.set(outer.map(|left| left - spent));
    if outer.is_none() {
        STEPS_TAKEN.set(0);
        TURN.set(None);
    }
    match outcome {
        Ok(done) => Ok(done),
        Err(cause) if cause.is::<OutOfSteps>() && granted == limit => Err(TooCostly { limit }),
        // It is a panic, or the work around this has met its own limit.
        Err(cause) => resume_unwind(cause),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_ends_at_the_first_limit_that_it_meets() {
        let nested = |outer, inner, steps| bounded(outer, || bounded(inner, || charge(steps)));
        assert_eq!(nested(10, 5, 5), Ok(Ok(())));
        assert_eq!(nested(10, 5, 6), Ok(Err(TooCostly { limit: 5 })));
        assert_eq!(nested(4, 5, 5), Err(TooCostly { limit: 4 }));
        let twice = bounded(9, || [bounded(5, || charge(5)), bounded(5, || charge(5))]);
        assert_eq!(twice, Err(TooCostly { limit: 9 }));
    }
}
