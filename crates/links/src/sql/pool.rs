//! A database's connections. A driver finds out that one is dead when it begins a transaction, and takes the next.

use std::sync::Mutex;
use std::time::Duration;

use reach_core::locked;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// A firewall may have forgotten an older connection without telling either end.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub(super) struct Pool<C> {
    places: Semaphore,
    idle: Mutex<Vec<(C, Instant)>>,
}

impl<C> Pool<C> {
    pub(super) fn new(size: usize) -> Self {
        Self { places: Semaphore::new(size), idle: Mutex::default() }
    }

    /// The right to use one connection.
    pub(super) async fn place(&self) -> Option<SemaphorePermit<'_>> {
        self.places.acquire().await.ok()
    }

    pub(super) fn take(&self) -> Option<C> {
        let mut idle = locked(&self.idle);
        idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }

    pub(super) fn put(&self, connection: C) {
        locked(&self.idle).push((connection, Instant::now()));
    }
}
