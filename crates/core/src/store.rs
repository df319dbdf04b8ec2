//! The seam between the pipeline and whatever keeps calls and the audit log.
//!
//! Several processes share one store, so every change of a call's state is a compare-and-set,
//! committed together with its audit record.

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{AuditQuery, AuditRecord, Call, Status};

/// Keeps calls and the audit log. A method that changes something returns once the change is on disk.
#[async_trait]
pub trait Store: Send + Sync {
    /// Stores a new call, unless another call has its key.
    async fn open(&self, entry: Entry) -> Result<Opened, StoreError>;

    /// Replaces a call if it is in one of the states `from`, and says whether it was.
    async fn advance(&self, from: &'static [State], entry: Entry) -> Result<bool, StoreError>;

    /// Stores calls that have ended without having been stored before, and records that stand alone.
    async fn append(&self, entries: Vec<Entry>, records: Vec<AuditRecord>) -> Result<(), StoreError>;

    /// Extends the leases of those of these calls that are still running.
    async fn renew(&self, call_ids: Vec<String>, until: Timestamp) -> Result<(), StoreError>;

    /// Held calls that have expired, and running calls whose lease has.
    async fn overdue(&self, now: Timestamp) -> Result<Vec<Call>, StoreError>;

    /// Forgets the results that have been kept long enough. Their audit records stay.
    async fn prune(&self, now: Timestamp) -> Result<(), StoreError>;

    /// One call.
    async fn call(&self, id: &str) -> Result<Option<Call>, StoreError>;

    /// A page of calls, oldest first.
    async fn calls(&self, query: CallQuery) -> Result<Vec<Call>, StoreError>;

    /// A page of the audit log.
    async fn audit(&self, query: AuditQuery) -> Result<Vec<AuditRecord>, StoreError>;
}

/// Where a stored call stands, and so what its due time means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Due when it expires.
    Held,
    /// Due when its process's lease runs out.
    Running,
    /// Never due: it is kept for as long as its outcome is unknown.
    InDoubt,
    /// Due when its result may be forgotten.
    Ended,
}

/// A call's new state and the audit record of that step, serialized so that their size is known.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The call.
    pub call_id: String,
    /// Its state.
    pub state: State,
    /// Its status.
    pub status: Status,
    /// The key that it holds against repeats. A call that changed nothing gives its key up.
    pub key: Option<String>,
    /// See [`State`].
    pub due_at: Timestamp,
    /// The [`Call`] as JSON.
    pub call: String,
    /// The [`AuditRecord`] as JSON.
    pub record: String,
}

impl Entry {
    /// The entry for a call as it is at `now`.
    pub fn new(call: &Call, now: Timestamp, due_at: Timestamp) -> Self {
        let status = call.status();
        let may_have_effect = matches!(status, Status::Success | Status::Pending | Status::Unknown);
        Self {
            call_id: call.id.clone(),
            state: call.state(),
            status,
            key: call.key.clone().filter(|_| may_have_effect),
            due_at,
            call: crate::json::compact(call),
            record: crate::json::compact(&AuditRecord::of(call, now)),
        }
    }
}

/// What came of [`Store::open`].
#[derive(Debug)]
pub enum Opened {
    /// The call is stored.
    New,
    /// Nothing was stored, because this call has the key.
    Taken(Box<Call>),
}

/// A page of calls.
#[derive(Debug, Clone)]
pub struct CallQuery {
    /// Only calls with this status.
    pub status: Option<Status>,
    /// Only calls whose id sorts after this one.
    pub after: String,
    /// At most this many.
    pub limit: u32,
}

/// The store could not do what was asked, and changed nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);
