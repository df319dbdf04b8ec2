//! What one process knows of the calls that pass through it, and by which it holds some back.

mod breaker;
mod gate;
mod gates;
mod loops;
mod rates;
mod retries;

use std::sync::{Arc, OnceLock};

use reach_core::{Counters, Store};

pub(crate) use breaker::{Health, Pass};
pub(crate) use gates::{Lane, Places};

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) breakers: breaker::Breakers,
    pub(crate) gates: gates::Gates,
    pub(crate) loops: loops::Loops,
    pub(crate) rates: rates::Rates,
    pub(crate) retries: retries::Retries,
}

/// The nodes with which this one shares its limits.
pub(crate) struct Cluster {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) counters: OnceLock<Arc<dyn Counters>>,
}

impl Cluster {
    fn counters(&self) -> Option<&dyn Counters> {
        self.counters.get().map(AsRef::as_ref).filter(|counters| counters.is_up())
    }

    fn nodes(&self) -> u32 {
        self.store.nodes().unwrap_or(1)
    }

    /// A node with no place at all could serve nothing.
    fn share_of(&self, limit: usize) -> usize {
        (limit / self.nodes() as usize).max(1)
    }
}

impl Traffic {
    /// Forgets what no longer matters. Callers choose some of the keys, so the tables would only grow.
    pub(crate) fn tidy(&self) {
        self.loops.tidy();
        self.rates.tidy();
    }
}
