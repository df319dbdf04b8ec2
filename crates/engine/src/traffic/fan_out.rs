//! Keeps one request that makes many calls at once, such as a plan, from taking all the places of a tool.
//!
//! One of its calls at a time goes like any caller's, so the request always gets on. The others compete for a part of
//! the tool's places, and the rest of those stays free for single calls.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// What the calls of one such request share.
#[derive(Clone)]
pub(crate) struct FanOut(Arc<Semaphore>);

impl FanOut {
    /// Waits until none of the request's other calls is the one that goes like a caller's.
    pub(super) async fn lead(&self) -> Option<OwnedSemaphorePermit> {
        self.0.clone().acquire_owned().await.ok()
    }
}

impl Default for FanOut {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }
}

/// How many of a tool's `places` are kept for single calls.
pub(super) fn kept_free(places: usize) -> usize {
    places / 4
}
