//! Keeps the store in order: writes the batches, follows the log with its index, and forgets what has expired.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use reach_core::{Clock, State, Store, StoreError, locked};
use reach_observe::{Readings, Recorder};

use crate::settings::CurrentSettings;

pub(crate) struct Housekeeping {
    pub(super) store: Arc<dyn Store>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) current: Arc<CurrentSettings>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) has_grown: Arc<AtomicBool>,
    /// The calls that last had to lose their content. A long plan is large even then, and need not be read again.
    pub(super) stripped: Mutex<HashSet<String>>,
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
        let beyond = self.store.shrink(limit as u64).await?;
        for id in &beyond {
            if locked(&self.stripped).contains(id) {
                continue;
            }
            let call = self.store.listed_call(id).await?.filter(|call| call.forgotten.is_none());
            if let Some(call) = call
                && self.store.replace(&call.without_content()).await?
            {
                self.recorder.give_up_results(1, "`retention.size` or the disk is used up");
            }
        }
        *locked(&self.stripped) = beyond.into_iter().collect();
        Ok(())
    }

    pub(crate) async fn encrypt_released_records(&self) -> Result<(), StoreError> {
        self.store.encrypt_released_records().await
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
