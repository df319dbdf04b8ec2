//! Gives a failing tool a rest, so that its callers hear at once and its upstream can recover.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_catalog::{Breaker, Tool};
use reach_core::{Code, Failure, locked};
use tokio::time::Instant;

/// Each failed probe doubles the rest, this many times at most.
const MAX_DOUBLINGS: u32 = 4;

/// A window is counted in this many slices, so that its size does not grow with the traffic.
const SLICES: u32 = 10;

const WHILE_PROBING: Duration = Duration::from_secs(1);

/// Each tool's circuit.
#[derive(Default)]
pub(crate) struct Breakers(Mutex<HashMap<String, Watch>>);

/// The version of the tool that a circuit has watched, and that circuit.
type Watch = (String, Arc<Mutex<Circuit>>);

/// What a call showed of its upstream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Health {
    Well,
    Sick,
    /// Nothing, as when the caller was at fault.
    Unknown,
}

/// Lets one call through, and reports its `health` when it is dropped.
pub(crate) struct Pass {
    pub(crate) is_probe: bool,
    pub(crate) health: Health,
    watch: Option<(Arc<Mutex<Circuit>>, Breaker, u64)>,
}

#[derive(Default)]
struct Circuit {
    /// Changes when the circuit opens or closes, so that calls from before count for nothing.
    era: u64,
    in_a_row: u32,
    slices: VecDeque<Slice>,
    rest: Option<Rest>,
}

struct Slice {
    start: Instant,
    calls: u32,
    failures: u32,
}

struct Rest {
    until: Instant,
    doublings: u32,
    probing: u32,
    passed: u32,
}

impl Breakers {
    pub(crate) fn pass(&self, tool: &Tool) -> Result<Pass, Failure> {
        let Some(settings) = tool.resilience.breaker else {
            return Ok(Pass { is_probe: false, health: Health::Unknown, watch: None });
        };
        let shared = self.circuit(tool);
        let mut circuit = locked(&shared);
        if let Some(rest) = &mut circuit.rest {
            let left = rest.until.saturating_duration_since(Instant::now());
            if !left.is_zero() || rest.probing + rest.passed >= settings.probes {
                let message = format!("{} has been failing, so it is not being called for now.", tool.name);
                return Err(Failure::for_now(
                    Code::CircuitOpen,
                    message,
                    if left.is_zero() { WHILE_PROBING } else { left },
                ));
            }
            rest.probing += 1;
        }
        Ok(Pass {
            is_probe: circuit.rest.is_some(),
            health: Health::Unknown,
            watch: Some((shared.clone(), settings, circuit.era)),
        })
    }

    pub(crate) fn is_open(&self, tool: &Tool) -> bool {
        let watch = locked(&self.0).get(&*tool.versioned_name()).cloned();
        watch.is_some_and(|(version, circuit)| version == tool.version() && locked(&circuit).rest.is_some())
    }

    /// A tool that now goes elsewhere starts afresh.
    fn circuit(&self, tool: &Tool) -> Arc<Mutex<Circuit>> {
        let mut circuits = locked(&self.0);
        if let Some((_, circuit)) =
            circuits.get(&*tool.versioned_name()).filter(|(version, _)| version == tool.version())
        {
            return circuit.clone();
        }
        let circuit = Arc::<Mutex<Circuit>>::default();
        circuits.insert(tool.versioned_name().into_owned(), (tool.version().to_owned(), circuit.clone()));
        circuit
    }
}

impl Pass {
    /// Whether the circuit has neither opened nor closed since this was given.
    pub(crate) fn is_current(&self) -> bool {
        self.watch.as_ref().is_none_or(|(circuit, _, era)| locked(circuit).era == *era)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let Some((circuit, settings, era)) = &self.watch else { return };
        let mut circuit = locked(circuit);
        if circuit.era == *era {
            circuit.report(self.health, settings);
        }
    }
}

impl Circuit {
    fn report(&mut self, health: Health, settings: &Breaker) {
        match (&mut self.rest, health) {
            (Some(rest), Health::Sick) => {
                let doublings = (rest.doublings + 1).min(MAX_DOUBLINGS);
                self.open(settings, doublings);
            }
            (Some(rest), _) => {
                (rest.probing, rest.passed) = (rest.probing - 1, rest.passed + u32::from(health == Health::Well));
                if rest.passed >= settings.probes {
                    *self = Self { era: self.era + 1, ..Self::default() };
                }
            }
            (None, Health::Unknown) => {}
            (None, _) => {
                if self.trips(health == Health::Sick, settings) {
                    self.open(settings, 0);
                }
            }
        }
    }

    fn trips(&mut self, failed: bool, settings: &Breaker) -> bool {
        let now = Instant::now();
        self.in_a_row = if failed { self.in_a_row + 1 } else { 0 };
        self.slices.retain(|slice| now - slice.start < settings.window);
        match self.slices.back_mut().filter(|slice| now - slice.start < settings.window / SLICES) {
            Some(slice) => (slice.calls, slice.failures) = (slice.calls + 1, slice.failures + u32::from(failed)),
            None => self.slices.push_back(Slice { start: now, calls: 1, failures: failed.into() }),
        }
        let (calls, failures) =
            self.slices.iter().fold((0, 0), |sum, slice| (sum.0 + slice.calls, sum.1 + slice.failures));
        let is_mostly_failing =
            calls >= settings.min_calls && f64::from(failures) >= f64::from(calls) * settings.failure_rate;
        failed && (self.in_a_row >= settings.failures || is_mostly_failing)
    }

    fn open(&mut self, settings: &Breaker, doublings: u32) {
        let rest = Rest { until: Instant::now() + settings.open * (1 << doublings), doublings, probing: 0, passed: 0 };
        *self = Self { era: self.era + 1, rest: Some(rest), ..Self::default() };
    }
}
