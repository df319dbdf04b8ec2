//! A call that is stored as running belongs to the process that renews its lease.
//! No process touches another's call until that lease has run out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use reach_core::{Call, Calls, Clock, LEASE, State, StoreError, later, locked};
use tokio_util::sync::CancellationToken;

/// The leases of this process, by the ids of their calls.
pub(crate) struct Leases {
    store: Arc<dyn Calls>,
    clock: Arc<dyn Clock>,
    held: Mutex<HashMap<String, Held>>,
}

struct Held {
    /// How many tasks have it. Racing approvals each take the lease before they know who won.
    holders: usize,
    until: Timestamp,
    withdrawn: CancellationToken,
}

/// Keeps a call's lease renewed until it is dropped.
pub(crate) struct Lease<'a> {
    leases: &'a Leases,
    call_id: String,
    /// Cancelled if this process withdraws the call.
    pub(crate) withdrawn: CancellationToken,
}

impl Leases {
    pub(crate) fn new(store: Arc<dyn Calls>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock, held: Mutex::default() }
    }

    pub(crate) fn take(&self, call: &Call) -> Lease<'_> {
        let fresh = || Held { holders: 0, until: later(self.clock.now(), LEASE), withdrawn: CancellationToken::new() };
        let mut leases = locked(&self.held);
        let held = leases.entry(call.id.clone()).or_insert_with(fresh);
        held.holders += 1;
        Lease { leases: self, call_id: call.id.clone(), withdrawn: held.withdrawn.clone() }
    }

    pub(crate) fn has(&self, call_id: &str) -> bool {
        locked(&self.held).contains_key(call_id)
    }

    /// Tells this process's work on `call`, if there is any, that the call has been withdrawn.
    pub(crate) fn interrupt(&self, call: &Call) {
        if let Some(held) = locked(&self.held).get(&call.id) {
            held.withdrawn.cancel();
        }
    }

    /// Whether this process has a lease on `call` that it could not renew in time.
    pub(crate) fn has_lapsed(&self, call: &Call) -> bool {
        locked(&self.held).get(&call.id).is_some_and(|held| held.until <= self.clock.now())
    }

    /// Whether another process has changed a call that this one is sending, and so has taken it for lost or withdrawn it.
    pub(crate) async fn is_fenced(&self, call: &Call) -> bool {
        if !self.has(&call.id) {
            return false;
        }
        let stored = self.store.heads(vec![call.id.clone()]).await.unwrap_or_default();
        stored.iter().any(|head| head.revision != call.revision())
    }

    pub(crate) async fn renew(&self) -> Result<(), StoreError> {
        let call_ids: Vec<String> = locked(&self.held).keys().cloned().collect();
        if call_ids.is_empty() {
            return Ok(());
        }
        let until = later(self.clock.now(), LEASE);
        self.store.postpone(State::Running, call_ids, until).await?;
        // A lease that has lapsed meanwhile stays so, since another process may have acted on that.
        let now = self.clock.now();
        for held in locked(&self.held).values_mut().filter(|held| held.until > now) {
            held.until = held.until.max(until);
        }
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut leases = locked(&self.leases.held);
        let Some(held) = leases.get_mut(&self.call_id) else { return };
        held.holders -= 1;
        if held.holders == 0 {
            leases.remove(&self.call_id);
        }
    }
}
