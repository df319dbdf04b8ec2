//! Records reads and refusals in batches, without ever making them wait.
//!
//! While the store is stuck, entries gather up to a bound. Those past it, and those in a batch
//! that the store refuses, are counted, and the count goes into the log as a gap.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use reach_core::{AuditRecord, Calls, Clock, Entry, StoreError, locked};
use tokio::sync::Notify;

/// Half of the 100 ms within which a read is promised to be on disk; the commit has the other half.
const GATHER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
const WAITING_BYTES: usize = 64 << 20;

/// The batched path into the store.
pub struct Recorder {
    store: Arc<dyn Calls>,
    clock: Arc<dyn Clock>,
    waiting: Mutex<Batch>,
    arrived: Notify,
    losing: AtomicBool,
    lost_in_all: AtomicU64,
    last_lost_at: Mutex<Option<Timestamp>>,
    /// Held during a commit, so that [`Recorder::flush`] also waits for the batch before its own.
    committing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    bytes: usize,
    lost: u64,
}

impl Recorder {
    /// A recorder that commits whenever [`Recorder::write_batch`] is called.
    pub fn new(store: Arc<dyn Calls>, clock: Arc<dyn Clock>) -> Self {
        Self {
            store,
            clock,
            waiting: Mutex::default(),
            arrived: Notify::new(),
            losing: AtomicBool::new(false),
            lost_in_all: AtomicU64::new(0),
            last_lost_at: Mutex::default(),
            committing: Default::default(),
        }
    }

    /// Queues the entry of a call that has ended.
    pub fn note(&self, entry: Entry) {
        let mut batch = self.waiting();
        if batch.bytes < WAITING_BYTES {
            batch.bytes += entry.call.len() + entry.record.as_ref().map_or(0, String::len);
            batch.entries.push(entry);
        } else {
            batch.lost += 1;
            self.note_loss(1);
        }
        self.arrived.notify_one();
    }

    /// Counts a record that could not be stored by another path.
    pub fn count_lost(&self) {
        self.waiting().lost += 1;
        self.note_loss(1);
        self.arrived.notify_one();
    }

    /// Whether records have been lost that the log does not yet show as a gap.
    pub fn is_losing(&self) -> bool {
        self.losing.load(Ordering::Relaxed)
    }

    /// How many records this process has lost.
    pub fn lost(&self) -> u64 {
        self.lost_in_all.load(Ordering::Relaxed)
    }

    /// Whether this process has lost a record since `moment`.
    pub fn has_lost_since(&self, moment: Timestamp) -> bool {
        locked(&self.last_lost_at).is_some_and(|at| at >= moment)
    }

    /// Waits until something has been noted, lets more gather, and commits it all. After a failure it waits a little longer.
    pub async fn write_batch(&self) -> Result<(), StoreError> {
        self.arrived.notified().await;
        tokio::time::sleep(if self.is_losing() { RETRY } else { GATHER }).await;
        self.flush().await.map_err(|error| error.within("the audit log has a gap, because the store failed"))
    }

    /// Commits all that has been noted so far.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let _turn = self.committing.lock().await;
        let Batch { entries, lost, .. } = std::mem::take(&mut *self.waiting());
        if entries.is_empty() && lost == 0 {
            return Ok(());
        }
        let at_stake = lost + entries.len() as u64;
        let gap = (lost > 0).then(|| AuditRecord::gap(lost, self.clock.now()));
        let stored = self.store.append(entries, gap.into_iter().collect()).await;
        self.losing.store(stored.is_err(), Ordering::Relaxed);
        stored.inspect_err(|_| {
            self.waiting().lost += at_stake;
            self.note_loss(at_stake - lost);
            self.arrived.notify_one();
        })
    }

    fn note_loss(&self, count: u64) {
        self.lost_in_all.fetch_add(count, Ordering::Relaxed);
        *locked(&self.last_lost_at) = Some(self.clock.now());
    }

    fn waiting(&self) -> MutexGuard<'_, Batch> {
        locked(&self.waiting)
    }
}
