//! What `reach serve` does every so often: looking for drift, and tuning within bounds.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reach_catalog::{Catalog, Observing};
use reach_engine::Engine;
use tokio::time::Instant;

use crate::commands::{drift, tune};
use crate::project::Project;

/// How soon a schedule that was edited takes effect.
const POLL: Duration = Duration::from_millis(250);

/// Runs `work`, and meanwhile keeps to the schedules in the settings.
pub(crate) async fn during<T>(project: &Project, engine: &Engine, work: impl Future<Output = T>) -> T {
    let look = |catalog: Arc<Catalog>| async move { drift::look_and_log(project, &catalog).await };
    let tune = |catalog: Arc<Catalog>| async move { tune::within_bounds(project, &catalog).await };
    // The wait counts from the last stored look, since a gateway may be restarted more often than it is to look.
    let since_look = drift::time_since_look(engine).await;
    tokio::select! {
        done = work => done,
        never = every(engine, "looking for drift", since_look, |observing| observing.drift_every, look) => match never {},
        never = every(engine, "tuning", Duration::ZERO, |observing| Some(observing.tuning.as_ref()?.every), tune) => match never {},
    }
}

async fn every<F: Future<Output = Result<()>>>(
    engine: &Engine,
    name: &str,
    mut waited_before: Duration,
    period: fn(&Observing) -> Option<Duration>,
    chore: impl Fn(Arc<Catalog>) -> F,
) -> Infallible {
    let mut last = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        let catalog = engine.catalog();
        let waited = waited_before.saturating_add(last.elapsed());
        if period(&catalog.settings.observing).is_some_and(|period| waited >= period) {
            if let Err(error) = chore(catalog).await {
                tracing::warn!("{name} failed: {error:#}");
            }
            last = Instant::now();
            waited_before = Duration::ZERO;
        }
    }
}
