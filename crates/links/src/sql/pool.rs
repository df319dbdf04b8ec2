//! A database's connections. A driver finds out that one is dead when it begins a transaction, and takes the next.
//!
//! This is not `deadpool`, which takes a connection back when it is dropped. Here a call that is dropped must close
//! its connection, since that may be within a transaction; only one that is `put` back is used again.

use std::sync::Mutex;
use std::time::Duration;

use reach_core::locked;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// A firewall may have forgotten an older connection without telling either end.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub(super) struct Pool<C> {
    places: Semaphore,
    idle: Mutex<Idle<C>>,
}

struct Idle<C> {
    connections: Vec<(C, Instant)>,
    /// How often the pool has been cleared.
    generation: u64,
}

/// The right to use one connection.
pub(super) struct Place<'a> {
    _permit: Option<SemaphorePermit<'a>>,
    generation: u64,
}

impl<C> Pool<C> {
    pub(super) fn new(size: usize) -> Self {
        Self { places: Semaphore::new(size), idle: Mutex::new(Idle { connections: Vec::new(), generation: 0 }) }
    }

    /// Waits until fewer calls than the pool's size use a connection.
    pub(super) async fn place(&self) -> Place<'_> {
        let permit = self.places.acquire().await.ok();
        Place { _permit: permit, generation: locked(&self.idle).generation }
    }

    /// The idle connection that was used last, if there is one.
    pub(super) fn take(&self) -> Option<C> {
        let mut idle = locked(&self.idle);
        idle.connections.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
        idle.connections.pop().map(|(connection, _)| connection)
    }

    /// Keeps a clean connection for the next call, unless the pool has been cleared since `place` was given.
    pub(super) fn put(&self, connection: C, place: &Place<'_>) {
        let mut idle = locked(&self.idle);
        if place.generation == idle.generation {
            idle.connections.push((connection, Instant::now()));
        }
    }

    /// Closes the idle connections now, and those in use when they come back. After a failover, all lead to the old primary.
    pub(super) fn clear(&self) {
        let mut idle = locked(&self.idle);
        idle.connections.clear();
        idle.generation += 1;
    }
}
