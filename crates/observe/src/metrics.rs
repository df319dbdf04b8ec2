//! Prometheus metrics. Every label's value is a name from the settings or from a closed set, never a caller's text.

use std::borrow::Cow;

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use reach_core::{AuditEvent, AuditRecord, Code, Status};

const SECONDS: [f64; 13] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];
const APPROVAL_SECONDS: [f64; 8] = [10.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0];
const SHORT: Buckets = || Histogram::new(SECONDS);
const LONG: Buckets = || Histogram::new(APPROVAL_SECONDS);

type Label = (&'static str, Cow<'static, str>);
type Labels = Vec<Label>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, Buckets>;
type Buckets = fn() -> Histogram;

/// What one process has counted since it started.
pub struct Metrics {
    registry: Registry,
    calls: Counters,
    attempts: Counters,
    degraded: Counters,
    replays: Counters,
    shadows: Counters,
    dropped: Counters,
    durations: Histograms,
    queue_waits: Histograms,
    approval_waits: Histograms,
}

/// What is read off the gateway at a scrape.
#[derive(Default)]
pub struct Readings {
    /// How many calls of all processes are in each open state.
    pub open_calls: Vec<(&'static str, u64)>,
    /// The tools whose breaker is open.
    pub open_circuits: Vec<String>,
    /// How many audit records have been lost.
    pub lost_records: u64,
    /// How many large results were answered and recorded, but not stored.
    pub results_given_up: u64,
    /// How many stored rows this process has found that it cannot read.
    pub unreadable_rows: u64,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("reach");
        Self {
            calls: counters(&mut registry, "calls", "Calls that have ended"),
            attempts: counters(&mut registry, "attempts", "Attempts to send a call"),
            degraded: counters(&mut registry, "degraded_calls", "Calls with a partial result, or a fallback's"),
            replays: counters(&mut registry, "replayed_calls", "Repeated writes that got an earlier result"),
            shadows: counters(&mut registry, "shadow_calls", "Comparisons with a version in the shadow"),
            dropped: counters(&mut registry, "sink_dropped_events", "Events that a sink did not take"),
            durations: histograms(&mut registry, "call_duration_seconds", "Time spent on calls that were sent", SHORT),
            queue_waits: histograms(&mut registry, "queue_wait_seconds", "Time that calls waited for a place", SHORT),
            approval_waits: histograms(
                &mut registry,
                "approval_wait_seconds",
                "Time that held calls waited for people",
                LONG,
            ),
            registry,
        }
    }
}

impl Metrics {
    /// Counts one event.
    pub fn count(&self, event: &AuditRecord) {
        match event.event {
            AuditEvent::Replayed => increment(&self.replays, event, &[]),
            AuditEvent::Shadow => {
                let differs = !event.differences.is_empty();
                increment(&self.shadows, event, &[version_label(event), ("differs", differs.to_string().into())]);
            }
            AuditEvent::Outcome => {
                self.count_outcome(event);
                self.observe_times(event);
            }
            _ => {}
        }
    }

    fn count_outcome(&self, event: &AuditRecord) {
        let status = ("status", event.status.map_or("", Status::as_str).into());
        increment(&self.calls, event, &[version_label(event), status, code_label(event.code())]);
        for attempt in &event.tries {
            increment(&self.attempts, event, &[code_label(attempt.code)]);
        }
        if event.degraded {
            increment(&self.degraded, event, &[]);
        }
    }

    fn observe_times(&self, event: &AuditRecord) {
        let labels = tool_labels(event);
        let observe = |histograms: &Histograms, ms: u64| histograms.get_or_create(&labels).observe(ms as f64 / 1000.0);
        if event.reached
            && let Some(ms) = event.cost_ms
        {
            observe(&self.durations, ms);
        }
        // A call that was sent without queueing has waited no time.
        if event.queued_ms.is_some() || event.attempts.is_some() {
            observe(&self.queue_waits, event.queued_ms.unwrap_or(0));
        }
        if let Some(ms) = event.approval_ms() {
            observe(&self.approval_waits, ms);
        }
    }

    pub(crate) fn dropped_by(&self, kind: &str) -> Counter {
        self.dropped.get_or_create_owned(&vec![("sink", kind.to_owned().into())])
    }

    /// All of it, in the OpenMetrics text format.
    pub fn text(&self, readings: Readings) -> String {
        let open_calls = Family::<Labels, Gauge>::default();
        for (state, count) in readings.open_calls {
            open_calls.get_or_create(&vec![("state", state.into())]).set(count as i64);
        }
        let open_circuits = Family::<Labels, Gauge>::default();
        for tool in readings.open_circuits {
            open_circuits.get_or_create(&vec![("tool", tool.into())]).set(1);
        }
        let mut read = Registry::with_prefix("reach");
        read.register("open_calls", "Stored calls that have no known outcome yet", open_calls);
        read.register("circuit_open", "Tools whose breaker is open", open_circuits);
        read.register(
            "audit_lost_records",
            "Records that the store did not take",
            ConstCounter::new(readings.lost_records),
        );
        read.register(
            "results_not_stored",
            "Large results that the store had no time or no room for",
            ConstCounter::new(readings.results_given_up),
        );
        read.register(
            "store_unreadable_rows",
            "Stored rows that were left out of lists because they cannot be read",
            ConstCounter::new(readings.unreadable_rows),
        );
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = encode_registry(&mut text, &self.registry);
        _ = encode_registry(&mut text, &read);
        _ = encode_eof(&mut text);
        text
    }
}

fn counters(registry: &mut Registry, name: &str, help: &str) -> Counters {
    let counters = Counters::default();
    registry.register(name, help, counters.clone());
    counters
}

fn histograms(registry: &mut Registry, name: &str, help: &str, buckets: Buckets) -> Histograms {
    let histograms = Histograms::new_with_constructor(buckets);
    registry.register(name, help, histograms.clone());
    histograms
}

/// Adds one to the counter with the labels of the event's tool, and `more`.
fn increment(counters: &Counters, event: &AuditRecord, more: &[Label]) {
    let mut labels = tool_labels(event);
    labels.extend_from_slice(more);
    counters.get_or_create(&labels).inc();
}

/// Both labels are empty for an event without a receptor, since its tool's name is then the caller's own text.
fn tool_labels(event: &AuditRecord) -> Labels {
    let Some(receptor) = &event.receptor else { return vec![("receptor", "".into()), ("tool", "".into())] };
    vec![("receptor", receptor.clone().into()), ("tool", event.tool.clone().unwrap_or_default().into())]
}

fn version_label(event: &AuditRecord) -> Label {
    let base = if event.receptor.is_some() { reach_core::names::BASE } else { "" };
    ("version", event.version.clone().map_or(base.into(), Cow::Owned))
}

fn code_label(code: Option<Code>) -> Label {
    ("code", code.map(|code| code.to_string()).unwrap_or_default().into())
}
