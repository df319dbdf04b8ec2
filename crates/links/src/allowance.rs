//! What the reply to one attempt may still take, in JSON values and in the gateway's memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use reach_core::json::Size;
use reach_core::memory::{Share, reply_weight};

use crate::fault::Fault;

/// A link asks this before it buffers or parses a part of a reply. It may do so from another thread.
pub(crate) struct Allowance {
    /// An import or a probe has none.
    share: Option<Share>,
    most_values: usize,
    values: AtomicUsize,
}

impl Allowance {
    /// That of a reply of up to `limit` bytes to the call that this task works on.
    pub(crate) fn new(limit: usize) -> Self {
        Self { share: Share::current(), most_values: Size::limit(limit).values, values: AtomicUsize::new(0) }
    }

    /// Waits for the memory in which to buffer `bytes`.
    pub(crate) async fn buffer(&self, bytes: usize) -> Result<(), Fault> {
        match &self.share {
            Some(share) => share.hold(bytes).await.map_err(Fault::NoRoom),
            None => Ok(()),
        }
    }

    /// Waits for the memory in which to parse, record and show a part of this `size`, unless it has too many values.
    pub(crate) async fn admit(&self, size: Size) -> Result<(), Fault> {
        let earlier = self.values.fetch_add(size.values, Ordering::Relaxed);
        if earlier + size.values > self.most_values {
            return Err(Fault::TooManyValues);
        }
        self.buffer(reply_weight(size)).await
    }

    /// Whether time has passed in waiting for memory.
    pub(crate) fn has_waited(&self) -> bool {
        self.share.as_ref().is_some_and(Share::has_waited)
    }
}
