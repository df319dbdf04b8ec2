//! What one process knows of the calls that pass through it, and by which it holds some back.

pub(crate) mod breaker;
mod cluster;
pub(crate) mod fan_out;
mod gate;
pub(crate) mod gates;
mod loops;
mod rates;
mod retries;

use std::sync::Arc;

use reach_catalog::{Catalog, Tool};
use reach_core::{Call, Counters, Failure, Nodes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::traffic::breaker::Breakers;
use crate::traffic::cluster::Cluster;
use crate::traffic::gates::{Arrival, Gates, Places};
use crate::traffic::loops::Loops;
use crate::traffic::rates::Rates;
use crate::traffic::retries::Retries;

/// Past this many at once, calls go without a shadow.
const SHADOWS_AT_ONCE: usize = 32;

pub(crate) struct Traffic {
    pub(crate) breakers: Breakers,
    pub(crate) loops: Loops,
    pub(crate) retries: Retries,
    cluster: Cluster,
    gates: Gates,
    rates: Rates,
    shadows: Arc<Semaphore>,
}

impl Traffic {
    pub(crate) fn new(nodes: Arc<dyn Nodes>) -> Self {
        Self {
            breakers: Breakers::default(),
            loops: Loops::default(),
            retries: Retries::default(),
            cluster: Cluster::new(nodes),
            gates: Gates::default(),
            rates: Rates::default(),
            shadows: Arc::new(Semaphore::new(SHADOWS_AT_ONCE)),
        }
    }

    pub(crate) fn count_with(&self, counters: Arc<dyn Counters>) {
        self.cluster.count_with(counters);
    }

    /// Takes one call from each rate limit that covers `call`; or, if one is used up, from none.
    pub(crate) async fn take_allowance(&self, catalog: &Catalog, tool: &Tool, call: &Call) -> Result<(), Failure> {
        self.rates.take(&self.cluster, catalog, tool, call).await
    }

    /// Waits for the places that a call needs in order to be sent.
    pub(crate) async fn take_places(&self, catalog: &Catalog, arrival: Arrival<'_>) -> Result<Places, Failure> {
        self.gates.enter(&self.cluster, catalog, arrival).await
    }

    pub(crate) fn place_for_shadow(&self) -> Option<OwnedSemaphorePermit> {
        self.shadows.clone().try_acquire_owned().ok()
    }

    /// Forgets what no longer matters. Callers choose some of the keys, so the tables would only grow.
    pub(crate) fn tidy(&self) {
        self.loops.tidy();
        self.rates.tidy();
    }
}
