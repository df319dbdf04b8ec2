//! Keeps the store in order: writes the batches, follows the log with its index, and forgets what has expired.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reach_core::{Clock, State, Store, StoreError};
use reach_observe::{Readings, Recorder};

use crate::settings::CurrentSettings;

pub(crate) struct Housekeeping {
    pub(super) store: Arc<dyn Store>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) current: Arc<CurrentSettings>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) has_grown: Arc<AtomicBool>,
}

impl Housekeeping {
    /// Waits for the next batch, and commits it.
    pub(crate) async fn write_batch(&self) -> Result<(), StoreError> {
        self.recorder.write_batch().await
    }

    /// Commits the calls that wait in a batch.
    pub(crate) async fn flush(&self) -> Result<(), StoreError> {
        self.recorder.flush().await
    }

    pub(crate) async fn index(&self) -> Result<(), StoreError> {
        self.store.index(|_| {}).await
    }

    /// Forgets what has been kept long enough.
    pub(crate) async fn prune(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        let keep_audit = self.current.catalog().settings.keep_audit;
        self.store.prune(now, keep_audit.and_then(|keep| now.checked_sub(keep).ok())).await?;
        self.shrink().await
    }

    /// Keeps the large calls within `retention.size`, if this process has stored any since it last looked.
    pub(crate) async fn shrink_if_grown(&self) -> Result<(), StoreError> {
        if self.has_grown.swap(false, Ordering::Relaxed) { self.shrink().await } else { Ok(()) }
    }

    async fn shrink(&self) -> Result<(), StoreError> {
        let limit = self.current.catalog().settings.keep_bytes;
        for id in self.store.shrink(limit as u64).await? {
            if let Some(call) = self.store.listed_call(&id).await?.filter(|call| call.forgotten.is_none()) {
                self.store.replace(&call.without_content()).await?;
            }
        }
        Ok(())
    }

    /// Whether calls can be recorded, as far as is known.
    pub(crate) async fn is_ready(&self) -> bool {
        !self.recorder.is_losing() && self.store.check().await.is_ok()
    }

    /// What the metrics say of the record. A count is left out while the store fails, since the rest is needed most then.
    pub(crate) async fn readings(&self) -> Readings {
        let mut readings = Readings {
            lost_records: self.recorder.lost(),
            results_given_up: self.recorder.results_given_up(),
            unreadable_rows: self.store.unreadable().len() as u64,
            ..Readings::default()
        };
        for state in [State::Held, State::Running, State::Waiting, State::InDoubt] {
            if let Ok(count) = self.store.count(state).await {
                readings.open_calls.push((state.as_str(), count));
            }
        }
        readings
    }

    /// Counts this process among the nodes from now on.
    pub(crate) fn join_nodes(&self) {
        self.store.join();
    }

    /// Tells other processes that the record has all calls of this one, unless some were lost.
    pub(crate) async fn leave_nodes(&self) {
        if self.recorder.lost() == 0 {
            self.store.leave().await;
        }
    }
}
