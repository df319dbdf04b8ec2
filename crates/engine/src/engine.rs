//! The running gateway: what it holds, and how it starts and stops.

use std::sync::Arc;

use reach_catalog::Catalog;
use reach_core::{Clock, Store, StoreError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::ledger::Ledger;

/// Runs the calls of one catalog against one store.
pub struct Engine {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) ledger: Ledger,
    /// Calls run in tasks of their own, so that a caller who hangs up never abandons one halfway.
    pub(crate) calls: TaskTracker,
    stopped: CancellationToken,
}

/// Why a stored call could not be shown or decided.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// There is no such call, or it is none of the caller's business.
    #[error("There is no such call, or its result is no longer kept.")]
    NotFound,
    /// The caller may not do this.
    #[error("{0}")]
    Forbidden(String),
    /// The request makes no sense for this call.
    #[error("{0}")]
    Invalid(String),
    /// This process cannot do it now, and nothing has changed.
    #[error("{0}")]
    Unavailable(String),
}

impl From<StoreError> for EngineError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(format!("The store failed: {error}."))
    }
}

impl Engine {
    /// Starts the engine and its upkeep on the current runtime.
    pub fn start(catalog: Catalog, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Arc<Self> {
        let ledger = Ledger::new(store, clock.clone(), catalog.settings.clone());
        let engine = Arc::new(Self {
            catalog: Arc::new(catalog),
            clock,
            ledger,
            calls: TaskTracker::new(),
            stopped: CancellationToken::new(),
        });
        let running = engine.clone();
        tokio::spawn(async move { running.stopped.run_until_cancelled(running.ledger.keep_up()).await });
        engine
    }

    /// The settings, callers and tools.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Waits for the calls that are running, and writes what is left of the record.
    pub async fn stop(&self) -> Result<(), StoreError> {
        self.calls.close();
        self.calls.wait().await;
        let flushed = self.ledger.recorder.flush().await;
        self.stopped.cancel();
        flushed
    }
}
