//! Work that goes on to its end, whether or not its caller waits for that.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::answering::{Nested, detour};

/// Runs in its caller's task, which spares two hand-offs between threads. If dropped before its end, it gets a task of its own.
/// It gives nothing if the work panics.
pub(crate) struct Errand<T: Send + 'static>(Option<Nested<'static, Option<T>>>);

impl<T: Send + 'static> Errand<T> {
    pub(crate) fn new(tracker: &TaskTracker, work: Nested<'static, T>) -> Self {
        Self(Some(detour(|| tracker.track_future(AssertUnwindSafe(work).catch_unwind().map(Result::ok)))))
    }

    /// The same in a task of its own from the start, for a caller who may pause in its waiting.
    pub(crate) fn apart(tracker: &TaskTracker, work: Nested<'static, T>) -> Self {
        Self(Some(detour(|| tracker.spawn(work).map(Result::ok))))
    }
}

impl<T: Send + 'static> Future for Errand<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(work) = &mut self.0 else { return Poll::Ready(None) };
        let done = ready!(work.poll_unpin(context));
        self.0 = None;
        Poll::Ready(done)
    }
}

impl<T: Send + 'static> Drop for Errand<T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
