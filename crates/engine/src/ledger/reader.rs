//! Reads stored calls and the audit log, including what this process has recorded a moment ago.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reach_core::{AuditLog, Call, CallQuery, Clock, Inspector, State, Store, StoreError};
use reach_observe::Recorder;
use tokio::time::{Instant, timeout_at};

use crate::ledger::watches::Watches;
use crate::lifecycle::Lifecycle;

/// How often a call that is waited for is read again, since another process may be the one that moves it on.
const POLL: Duration = Duration::from_millis(200);

/// By then, other nodes have recorded the reads that they had answered.
const OTHERS_BATCHES: Duration = Duration::from_millis(200);

pub(crate) struct Reader {
    pub(super) store: Arc<dyn Store>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) watches: Arc<Watches>,
}

impl Reader {
    /// One call that has been stored by itself.
    pub(crate) async fn get(&self, id: &str) -> Result<Option<Call>, StoreError> {
        self.store.call(id).await
    }

    /// One call, which may be so recent that it still waits in a batch.
    pub(crate) async fn find(&self, id: &str) -> Result<Option<Call>, StoreError> {
        if let Some(call) = self.get(id).await? {
            return Ok(Some(call));
        }
        self.recorder.flush().await?;
        let found = self.get(id).await?;
        let has_other_nodes = self.store.nodes() > Some(1);
        if found.is_some() || !has_other_nodes {
            return Ok(found);
        }
        tokio::time::sleep(OTHERS_BATCHES).await;
        self.get(id).await
    }

    /// The call once it `is_done`, or as it stands at `deadline` or when the gateway begins to stop.
    pub(crate) async fn wait(&self, mut call: Call, deadline: Instant, is_done: impl Fn(&Call) -> bool) -> Call {
        let mut watch = self.watches.watch(&call.id);
        // The first look comes at once, since the call may have changed before the watch began.
        let mut next_look = Instant::now();
        while !is_done(&call) && Instant::now() < deadline && !self.lifecycle.is_stopping() {
            self.lifecycle.unless_stopping(timeout_at(next_look, watch.changed())).await;
            if let Ok(Some(stored)) = self.get(&call.id).await {
                call = stored;
            }
            next_look = deadline.min(Instant::now() + POLL);
        }
        call
    }

    /// The call that holds `digest` as its key or as its derived key.
    pub(crate) async fn claimant(&self, digest: &str) -> Result<Option<Call>, StoreError> {
        self.store.claimant(digest, self.clock.now()).await
    }

    /// The latest call that was sent under `key`, and gave it up because it had no effect.
    pub(crate) async fn former_claimant(&self, key: &str) -> Result<Option<Call>, StoreError> {
        self.store.former_claimant(key).await
    }

    /// A write to `resource` that is being sent.
    pub(crate) async fn writing_to(&self, resource: &str) -> Result<Option<Call>, StoreError> {
        self.store.writing_to(resource).await
    }

    pub(crate) async fn overdue(&self, state: State, now: Timestamp) -> Result<Vec<Call>, StoreError> {
        self.store.overdue(state, now).await
    }

    pub(crate) async fn page(&self, query: CallQuery) -> Result<Vec<Call>, StoreError> {
        self.store.calls(query).await
    }

    /// The audit log, with all that this process has recorded.
    pub(crate) async fn log(&self) -> Result<&dyn AuditLog, StoreError> {
        self.recorder.flush().await?;
        Ok(&*self.store)
    }

    /// The store for reading, once its history and its tallies have caught up with that log.
    pub(crate) async fn indexed(&self) -> Result<Inspector<'_>, StoreError> {
        self.recorder.flush().await?;
        self.store.index(|_| {}).await?;
        Ok(Inspector::of(&*self.store))
    }

    /// The indexed log, if it is sure to have every call that any process has answered since `moment`.
    pub(crate) async fn whole_log_since(&self, moment: Timestamp) -> Result<Option<&dyn AuditLog>, StoreError> {
        if !self.store.is_alone_since(moment).await? {
            return Ok(None);
        }
        let log = self.indexed().await?.log();
        Ok(if self.recorder.has_lost_since(moment) { None } else { Some(log) })
    }
}
