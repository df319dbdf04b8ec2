//! Writes each step of a call to the store.
//!
//! A call that is stored as running belongs to the process that renews its lease. No process
//! touches another's call until that lease has run out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use reach_catalog::Catalog;
use reach_core::{
    AuditEvent, AuditRecord, Call, Clock, Code, Entry, Failure, Opened, Outcome, Progress, State, Store, StoreError,
    later,
};
use reach_observe::{Notifier, Recorder};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) const LEASE: Duration = Duration::from_secs(10);

/// Another process may be the one that moves a call on, so waiting for one is polling.
const POLL: Duration = Duration::from_millis(50);

const OUTCOME_ATTEMPTS: usize = 3;

pub(crate) struct Ledger {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) recorder: Recorder,
    pub(crate) notifier: Notifier,
    pub(crate) catalog: RwLock<Arc<Catalog>>,
    pub(crate) winding_down: CancellationToken,
    /// How many tasks hold each lease: racing approvals each take one before they know who won.
    leased: Mutex<HashMap<String, usize>>,
}

/// Keeps a call's lease renewed until it is dropped.
pub(crate) struct Lease<'a> {
    ledger: &'a Ledger,
    call_id: String,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut leased = self.ledger.leased();
        match leased.get_mut(&self.call_id) {
            Some(holders) if *holders > 1 => *holders -= 1,
            _ => _ = leased.remove(&self.call_id),
        }
    }
}

impl Ledger {
    pub(crate) fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>, catalog: Catalog) -> Self {
        Self {
            recorder: Recorder::new(store.clone(), clock.clone()),
            notifier: Notifier::new(store.clone(), clock.clone()),
            store,
            clock,
            catalog: RwLock::new(Arc::new(catalog)),
            winding_down: CancellationToken::new(),
            leased: Mutex::default(),
        }
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn lease(&self, call: &Call) -> Lease<'_> {
        *self.leased().entry(call.id.clone()).or_default() += 1;
        Lease { ledger: self, call_id: call.id.clone() }
    }

    pub(crate) fn leased(&self) -> MutexGuard<'_, HashMap<String, usize>> {
        self.leased.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn open(&self, call: &Call) -> Result<Opened, StoreError> {
        self.store.open(self.entry(call)).await
    }

    /// Stores the call's new state if it is still in one of the states `from`, and says whether it was.
    pub(crate) async fn advance(&self, from: &'static [State], call: &Call) -> Result<bool, StoreError> {
        self.store.advance(from, self.entry(call)).await
    }

    /// Ends a call that is stored as running. The caller is told the truth even if the store fails.
    pub(crate) async fn record_outcome(&self, call: &mut Call, outcome: Outcome, started: Instant) {
        end(call, outcome, started);
        for _ in 0..OUTCOME_ATTEMPTS {
            // If this process was too slow to renew its lease, what it now knows ends the doubt.
            match self.advance(&[State::Running, State::InDoubt], call).await {
                Ok(_) => return,
                Err(error) => tracing::warn!("the outcome of call {} could not be stored: {error}", call.id),
            }
        }
        self.recorder.count_lost();
    }

    /// Ends a call that has not been stored: a read or a refusal.
    pub(crate) async fn record_alone(&self, call: &mut Call, outcome: Outcome, started: Instant) {
        call.key = None;
        end(call, outcome, started);
        if self.catalog().settings.strict_audit {
            match self.store.append(vec![self.entry(call)], Vec::new()).await {
                Ok(()) => return,
                Err(error) => end(call, unrecorded(&error).into(), started),
            }
        }
        self.recorder.note(self.entry(call));
    }

    pub(crate) async fn record_replay(&self, first: &Call, repeat: &Call) {
        let (trace_id, session) = (Some(repeat.trace_id.clone()), repeat.context.session.clone());
        let record = AuditRecord {
            event: AuditEvent::Replayed,
            trace_id,
            session,
            ..AuditRecord::of(first, self.clock.now(), 0)
        };
        if self.store.append(Vec::new(), vec![record]).await.is_err() {
            self.recorder.count_lost();
        }
    }

    /// One call, which may be so recent that it still waits in a batch.
    pub(crate) async fn find(&self, id: &str) -> Result<Option<Call>, StoreError> {
        if let Some(call) = self.store.call(id).await? {
            return Ok(Some(call));
        }
        self.recorder.flush().await?;
        self.store.call(id).await
    }

    /// The call once it `is_done`, or as it stands after `patience`.
    pub(crate) async fn wait(&self, mut call: Call, patience: Duration, is_done: impl Fn(&Call) -> bool) -> Call {
        let deadline = Instant::now() + patience;
        while !is_done(&call) && Instant::now() < deadline && !self.winding_down.is_cancelled() {
            tokio::time::sleep(POLL).await;
            call = self.store.call(&call.id).await.ok().flatten().unwrap_or(call);
        }
        call
    }

    fn entry(&self, call: &Call) -> Entry {
        let (now, settings) = (self.clock.now(), &self.catalog().settings);
        let due_at = match (&call.progress, &call.hold) {
            (Progress::Held, Some(hold)) => hold.expires_at,
            (Progress::Held | Progress::Running, _) => later(now, LEASE),
            (Progress::Ended(_), hold) if call.write || hold.is_some() => later(now, settings.keep_writes),
            (Progress::Ended(_), _) => later(now, settings.keep_reads),
        };
        Entry::new(call, &AuditRecord::of(call, now, settings.audit_result), due_at)
    }
}

pub(crate) fn unrecorded(error: &StoreError) -> Failure {
    let message = format!("The call could not be recorded, so it was refused: {error}.");
    Failure::new(Code::StoreUnavailable, message, "Nothing has changed. Try again in a little while.").retryable()
}

fn end(call: &mut Call, outcome: Outcome, started: Instant) {
    let cost_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
    call.progress = Progress::Ended(Box::new(Outcome { cost_ms, ..outcome }));
}
