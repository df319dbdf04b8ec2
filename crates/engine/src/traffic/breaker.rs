//! Stops calling a failing tool for a while, so that its callers hear at once and its upstream can recover.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_catalog::{Breaker, Tool};
use reach_core::{Code, Failure, Message, locked};
use tokio::time::Instant;

/// Each failed probe doubles the time for which a circuit is open, this many times at most.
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
    Up,
    Down,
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
    open: Option<Open>,
}

struct Slice {
    start: Instant,
    calls: u32,
    failures: u32,
}

/// A circuit that is open, and from `until` on half open.
struct Open {
    until: Instant,
    doublings: u32,
    /// How many probes are under way.
    probing: u32,
    /// How many have succeeded.
    passed: u32,
}

impl Breakers {
    pub(crate) fn pass(&self, tool: &Tool) -> Result<Pass, Failure> {
        let Some(settings) = tool.resilience.breaker else {
            return Ok(Pass { is_probe: false, health: Health::Unknown, watch: None });
        };
        let shared = self.circuit(tool);
        let mut circuit = locked(&shared);
        if let Some(open) = &mut circuit.open {
            let left = open.until.saturating_duration_since(Instant::now());
            if !left.is_zero() || open.probing + open.passed >= settings.probes {
                let wait = if left.is_zero() { WHILE_PROBING } else { left };
                return Err(Failure::for_now(
                    Code::CircuitOpen,
                    Message::CircuitOpen { tool: tool.name.clone() },
                    wait,
                ));
            }
            open.probing += 1;
        }
        Ok(Pass {
            is_probe: circuit.open.is_some(),
            health: Health::Unknown,
            watch: Some((shared.clone(), settings, circuit.era)),
        })
    }

    pub(crate) fn is_open(&self, tool: &Tool) -> bool {
        let watch = locked(&self.0).get(&*tool.versioned_name()).cloned();
        watch.is_some_and(|(version, circuit)| version == tool.version() && locked(&circuit).open.is_some())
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
        match (&mut self.open, health) {
            (Some(open), Health::Down) => {
                let doublings = (open.doublings + 1).min(MAX_DOUBLINGS);
                self.trip(settings, doublings);
            }
            (Some(open), _) => {
                open.probing -= 1;
                open.passed += u32::from(health == Health::Up);
                if open.passed >= settings.probes {
                    *self = Self { era: self.era + 1, ..Self::default() };
                }
            }
            (None, Health::Unknown) => {}
            (None, _) => {
                if self.should_trip(health == Health::Down, settings) {
                    self.trip(settings, 0);
                }
            }
        }
    }

    /// Counts a call, and says whether the circuit must now open.
    fn should_trip(&mut self, failed: bool, settings: &Breaker) -> bool {
        let now = Instant::now();
        self.in_a_row = if failed { self.in_a_row + 1 } else { 0 };
        self.slices.retain(|slice| now - slice.start < settings.window);
        match self.slices.back_mut().filter(|slice| now - slice.start < settings.window / SLICES) {
            Some(slice) => {
                slice.calls += 1;
                slice.failures += u32::from(failed);
            }
            None => self.slices.push_back(Slice { start: now, calls: 1, failures: failed.into() }),
        }
        let calls: u32 = self.slices.iter().map(|slice| slice.calls).sum();
        let failures: u32 = self.slices.iter().map(|slice| slice.failures).sum();
        let is_mostly_failing =
            calls >= settings.min_calls && f64::from(failures) >= f64::from(calls) * settings.failure_rate;
        failed && (self.in_a_row >= settings.failures || is_mostly_failing)
    }

    fn trip(&mut self, settings: &Breaker, doublings: u32) {
        let open = Open { until: Instant::now() + settings.open * (1 << doublings), doublings, probing: 0, passed: 0 };
        *self = Self { era: self.era + 1, open: Some(open), ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: Breaker = Breaker {
        failures: 3,
        failure_rate: 0.5,
        window: Duration::from_secs(3600),
        min_calls: 6,
        open: Duration::from_secs(10),
        probes: 2,
    };

    /// How often the rest has been doubled after these reports, or nothing if the circuit is closed.
    fn doublings_after(reports: &str) -> Option<u32> {
        let mut circuit = Circuit::default();
        for report in reports.chars() {
            if let Some(open) = &mut circuit.open {
                open.probing += 1;
            }
            let health = match report {
                '+' => Health::Up,
                '-' => Health::Down,
                _ => Health::Unknown,
            };
            circuit.report(health, &SETTINGS);
        }
        circuit.open.map(|open| open.doublings)
    }

    #[test]
    fn a_circuit_opens_by_a_run_or_a_share_of_failures_and_closes_by_probes() {
        let cases = [
            ("--+--", None),
            ("-?-?-", Some(0)),
            ("+-+-+-", Some(0)),
            ("++-++-", None),
            ("---+?", Some(0)),
            ("---++", None),
            ("---+-", Some(1)),
            ("----------", Some(MAX_DOUBLINGS)),
        ];
        for (reports, expected) in cases {
            assert_eq!(doublings_after(reports), expected, "{reports}");
        }
    }
}
