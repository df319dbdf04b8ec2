//! Those who watch calls: the metrics, the sinks, and the guard of rollouts. None of them makes a call wait.

use std::collections::HashSet;
use std::sync::Mutex;

use reach_catalog::Settings;
use reach_core::{AuditRecord, locked};
use reach_observe::{Metrics, Readings, Sinks};

#[derive(Default)]
pub(crate) struct Monitor {
    metrics: Metrics,
    sinks: Sinks,
    /// The tools that have failed since the rollouts were last looked at.
    failing_tools: Mutex<HashSet<String>>,
}

impl Monitor {
    /// Puts the sinks of `settings` in force.
    pub(crate) fn follow(&self, settings: &Settings) {
        self.sinks.follow(settings, &self.metrics);
    }

    /// Hands an event to all who watch.
    pub(crate) fn signal(&self, event: &AuditRecord) {
        self.metrics.count(event);
        self.sinks.offer(event);
        if event.receptor.is_some() && event.has_failed() {
            self.note_failing(event.tool.clone());
        }
    }

    pub(crate) fn note_failing(&self, tools: impl IntoIterator<Item = String>) {
        locked(&self.failing_tools).extend(tools);
    }

    pub(crate) fn take_failing(&self) -> HashSet<String> {
        std::mem::take(&mut locked(&self.failing_tools))
    }

    /// The metrics as Prometheus reads them.
    pub(crate) fn metrics(&self, readings: Readings) -> String {
        self.metrics.text(readings)
    }

    pub(crate) async fn close(&self) {
        self.sinks.close().await;
    }
}
