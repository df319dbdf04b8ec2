//! Tells those in this process who wait for a call how far it has come, without anybody reading the call.

use std::collections::HashMap;
use std::sync::Mutex;

use reach_core::{Call, Head, State, locked};
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<String, watch::Sender<Progress>>>);

/// How far a stored call has come.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Progress {
    pub(crate) revision: u32,
    pub(crate) state: State,
}

/// One task's interest in one call.
pub(super) struct Watch<'a> {
    watches: &'a Watches,
    call_id: String,
    news: Option<watch::Receiver<Progress>>,
}

impl Progress {
    pub(crate) fn of(call: &Call) -> Self {
        Self { revision: call.revision(), state: call.state() }
    }
}

impl From<&Head> for Progress {
    fn from(head: &Head) -> Self {
        Self { revision: head.revision, state: head.state }
    }
}

impl Watches {
    /// Begins to watch a call that has come at least as far as `known`.
    pub(super) fn watch(&self, call_id: &str, known: Progress) -> Watch<'_> {
        let news = locked(&self.0).entry(call_id.to_owned()).or_insert_with(|| watch::Sender::new(known)).subscribe();
        self.tell(call_id, known);
        Watch { watches: self, call_id: call_id.to_owned(), news: Some(news) }
    }

    /// The calls that are being watched.
    pub(super) fn call_ids(&self) -> Vec<String> {
        locked(&self.0).keys().cloned().collect()
    }

    /// Wakes those who watch the call, unless they know of this `progress` or a later one.
    pub(super) fn tell(&self, call_id: &str, progress: Progress) {
        let watches = locked(&self.0);
        if let Some(watchers) = watches.get(call_id).filter(|watchers| watchers.borrow().revision < progress.revision) {
            watchers.send_replace(progress);
        }
    }
}

impl Watch<'_> {
    pub(super) fn latest(&self) -> Option<Progress> {
        self.news.as_ref().map(|news| *news.borrow())
    }

    pub(super) async fn until(&mut self, is_done: impl Fn(Progress) -> bool) {
        if let Some(news) = &mut self.news {
            _ = news.wait_for(|progress| is_done(*progress)).await;
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watches = locked(&self.watches.0);
        // The receiver goes while the lock is held, so that the last of several who leave together sees that it is.
        self.news = None;
        if watches.get(&self.call_id).is_some_and(watch::Sender::is_closed) {
            watches.remove(&self.call_id);
        }
    }
}
