//! Wakes those in this process who wait for a call, as soon as this process has changed it.

use std::collections::HashMap;
use std::sync::Mutex;

use reach_core::locked;
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<String, watch::Sender<()>>>);

/// One task's interest in one call.
pub(super) struct Watch<'a> {
    watches: &'a Watches,
    call_id: String,
    changes: Option<watch::Receiver<()>>,
}

impl Watches {
    pub(super) fn watch(&self, call_id: &str) -> Watch<'_> {
        let changes = locked(&self.0).entry(call_id.to_owned()).or_default().subscribe();
        Watch { watches: self, call_id: call_id.to_owned(), changes: Some(changes) }
    }

    pub(super) fn wake(&self, call_id: &str) {
        if let Some(watchers) = locked(&self.0).get(call_id) {
            watchers.send_replace(());
        }
    }
}

impl Watch<'_> {
    /// Completes once the call has changed since the watch began, or since this last completed.
    pub(super) async fn changed(&mut self) {
        if let Some(changes) = &mut self.changes {
            _ = changes.changed().await;
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watches = locked(&self.watches.0);
        // The receiver goes while the lock is held, so that the last of several who leave together sees that it is.
        self.changes = None;
        if watches.get(&self.call_id).is_some_and(watch::Sender::is_closed) {
            watches.remove(&self.call_id);
        }
    }
}
