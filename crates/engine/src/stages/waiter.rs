//! A call's tie to whoever waits for it, and what that one is given in the end.

use std::sync::Arc;

use reach_catalog::{Caller, Tool};
use reach_core::{Attendant, Call};
use reach_policy::HiddenFields;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

/// Whoever waits for a call. By default nobody does.
#[derive(Clone, Default)]
pub(crate) struct Waiter {
    pub(crate) attendant: Attendant,
    /// Cancelled when it gives up. That breaks off a read, but never a write.
    pub(crate) gone: CancellationToken,
    released: Arc<SetOnce<Box<Call>>>,
}

/// What a request came to.
pub(crate) struct Answered {
    pub(crate) call: Call,
    /// The `call` is an earlier one, and nothing was sent for this request.
    pub(crate) replayed: bool,
}

impl Waiter {
    pub(crate) fn new(attendant: Attendant, gone: CancellationToken) -> Self {
        Self { attendant, gone, released: Arc::default() }
    }

    /// Its attendant, unless `caller` is kept from fields of `tool`, which the upstream's progress or question may quote.
    pub(crate) fn attendant_for(&self, caller: &Caller, tool: &Tool) -> Attendant {
        if HiddenFields::of(caller, Some(tool)).is_empty() { self.attendant.clone() } else { Attendant::default() }
    }

    /// Lets it go, if `call` runs in the background. The call must be stored.
    pub(crate) fn release(&self, call: &Call) {
        if call.is_background() {
            _ = self.released.set(Box::new(call.clone()));
        }
    }

    /// Completes when it is let go, with the call as it stood then.
    pub(crate) async fn released(&self) -> Call {
        Call::clone(self.released.wait().await)
    }
}

impl Answered {
    pub(crate) fn own(call: Call) -> Self {
        Self { call, replayed: false }
    }
}
