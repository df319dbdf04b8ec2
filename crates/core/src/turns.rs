//! Lets calls go through their stages side by side while a thread is busy.
//!
//! The code of one whole call is far larger than a processor's caches, so calls that run one after another each
//! fetch all of it anew. If each steps aside after a stage, the next finds that stage's code still at hand.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

/// The stages of two calls. With no more than that between two rests, stepping aside would only wake another thread.
const QUIET: u32 = 8;

/// How many stages a thread has finished since its last rest, and in the stretch of work before that.
#[derive(Clone, Copy, Default)]
struct Stages {
    now: u32,
    before: u32,
}

thread_local! {
    /// Absent on a thread that does not tell when it rests, and so cannot be known to be busy.
    static STAGES: Cell<Option<Stages>> = const { Cell::new(None) };
}

/// Notes that this thread has run out of work.
pub fn rest() {
    let stages = STAGES.get().unwrap_or_default();
    STAGES.set(Some(if stages.now == 0 { stages } else { Stages { now: 0, before: stages.now } }));
}

/// Ends a stage. On a busy thread, the tasks that are ready go first.
pub async fn give_way() {
    let stages = STAGES.get().map(|stages| Stages { now: stages.now.saturating_add(1), ..stages });
    STAGES.set(stages);
    let mut must_wait = stages.is_some_and(|stages| stages.now.max(stages.before) > QUIET);
    // Tokio's own yield would also ask the kernel for events, each time.
    poll_fn(|context| match std::mem::take(&mut must_wait) {
        true => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        false => Poll::Ready(()),
    })
    .await;
}
