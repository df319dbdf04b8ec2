//! Time-outs, concurrency and retries that would fit the measured traffic better.
//!
//! Only what happened at today's limit speaks for moving it, so a change that has been accepted is not proposed again.

use std::ops::RangeInclusive;

use reach_catalog::{Catalog, Tool, Tuning};
use reach_core::{AuditLog, AuditRecord, Code, Detail, HistoryQuery, StoreError, Try, millis};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Period;
use crate::counting::Sum;

const SAMPLE: u32 = 1000;

/// Fewer attempts than this say nothing.
pub const LEAST_ATTEMPTS: usize = 30;

const SHORTEST_TIMEOUT_MS: u64 = 1000;
const LONGEST_TIMEOUT_MS: u64 = 3_600_000;
const MOST_RETRIES: u64 = 5;

/// One change to one operation.
#[derive(Debug, Clone, Serialize)]
pub struct Proposal {
    /// The tool.
    pub tool: String,
    /// What would change.
    pub setting: Knob,
    /// Its value today. A time-out is in milliseconds.
    pub from: u64,
    /// The value that is proposed.
    pub to: u64,
    /// Why.
    pub evidence: String,
}

/// A setting that can be tuned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
#[expect(missing_docs, reason = "these are the settings' names")]
pub enum Knob {
    Timeout,
    Concurrency,
    Retries,
}

impl From<Knob> for &str {
    fn from(knob: Knob) -> Self {
        match knob {
            Knob::Timeout => "timeout",
            Knob::Concurrency => "concurrency",
            Knob::Retries => "retry.times",
        }
    }
}

impl Knob {
    /// `value` as the settings write it.
    pub fn written(self, value: u64) -> Value {
        match self {
            Self::Timeout if value.is_multiple_of(1000) => json!(format!("{}s", value / 1000)),
            Self::Timeout => json!(format!("{value}ms")),
            Self::Concurrency | Self::Retries => json!(value),
        }
    }
}

impl Proposal {
    /// As much of it as `tuning` allows. It never moves the other way.
    pub fn within(self, tuning: &Tuning) -> Option<Self> {
        let bounds: &RangeInclusive<u64> = match self.setting {
            Knob::Timeout => &tuning.timeout,
            Knob::Concurrency => &tuning.concurrency,
            Knob::Retries => &tuning.retries,
        }
        .as_ref()?;
        let to = self.to.clamp(*bounds.start(), *bounds.end());
        let keeps_direction = to.cmp(&self.from) == self.to.cmp(&self.from);
        if keeps_direction { Some(Self { to, ..self }) } else { None }
    }
}

/// The proposals for the base version of each tool that was called often enough in `period`.
pub async fn proposals(store: &dyn AuditLog, catalog: &Catalog, period: Period) -> Result<Vec<Proposal>, StoreError> {
    let tallies = period.tallies(store, &Detail::Tools).await?;
    let mut proposals = Vec::new();
    for name in Sum::by(&tallies, |key| &key.tool).into_keys() {
        let Some(tool) = catalog.tool(name).filter(|tool| tool.link.plan().is_none()) else { continue };
        let query = HistoryQuery {
            tool: Some(name.to_owned()),
            since: Some(period.since),
            limit: SAMPLE,
            ..HistoryQuery::default()
        };
        let mut calls = store.history(query).await?;
        calls.retain(|call| call.version.is_none() && call.tool_version.as_deref() == Some(tool.version()));
        let attempts: Vec<&Try> = calls.iter().flat_map(|call| &call.tries).collect();
        if attempts.len() < LEAST_ATTEMPTS {
            continue;
        }
        let findings = [
            (Knob::Timeout, millis(tool.resilience.timeout), timeout(tool, &attempts)),
            (Knob::Concurrency, tool.resilience.concurrency as u64, concurrency(tool, &calls, &attempts)),
            (Knob::Retries, tool.resilience.retry.times.into(), retries(tool, &calls)),
        ];
        for (setting, from, found) in findings {
            if let Some((to, evidence)) = found
                && to != from
            {
                proposals.push(Proposal { tool: name.to_owned(), setting, from, to, evidence });
            }
        }
    }
    Ok(proposals)
}

/// A better time-out in milliseconds, and the evidence for it.
fn timeout(tool: &Tool, attempts: &[&Try]) -> Option<(u64, String)> {
    // `timeout: slow` is left alone, since it also sends a call to the background, which a number would not.
    if tool.resilience.is_background() {
        return None;
    }
    let limit = millis(tool.resilience.timeout);
    let all = attempts.len();
    let mut answered: Vec<u64> = attempts.iter().filter(|made| made.code.is_none()).map(|made| made.ms).collect();
    answered.sort_unstable();
    let slowest = *answered.last()?;
    let median = answered[answered.len() / 2];
    let p99 = answered[answered.len() * 99 / 100];
    let cut_off = attempts.iter().filter(|made| made.code == Some(Code::Timeout) && made.ms * 10 >= limit * 9).count();
    let times = format!("answers took {median} ms at the median and {slowest} ms at most");
    // If no answer comes close to the limit, the upstream hangs now and then, and waiting longer would not help.
    let longer = (limit * 2).min(millis(tool.resilience.deadline())).min(LONGEST_TIMEOUT_MS);
    if cut_off * 50 >= all && slowest * 2 >= limit && longer > limit {
        return Some((longer, format!("{cut_off} of {all} attempts timed out, and {times}")));
    }
    // A write that times out is in doubt, so its time-out is never shortened.
    let enough = (p99 * 4).max(slowest * 2).max(SHORTEST_TIMEOUT_MS).next_multiple_of(500);
    if tool.write || answered.len() < LEAST_ATTEMPTS || enough * 2 > limit {
        return None;
    }
    Some((enough, format!("in {all} attempts, {times}")))
}

/// A better concurrency, and the evidence for it: a lower one if attempts fail only under load, or else a higher
/// one if calls wait for a healthy upstream.
fn concurrency(tool: &Tool, calls: &[AuditRecord], attempts: &[&Try]) -> Option<(u64, String)> {
    let limit = tool.resilience.concurrency;
    let span = |made: &Try| made.at.as_millisecond()..made.at.as_millisecond() + made.ms.max(1) as i64;
    let at_once = |made: &Try| {
        attempts.iter().filter(|other| other.at <= made.at && span(other).contains(&span(made).start)).count()
    };
    let has_failed = |made: &Try| made.code.is_some_and(Code::is_outage);
    let loads: Vec<(usize, bool)> = attempts.iter().map(|made| (at_once(made), has_failed(made))).collect();
    // How many attempts failed, and how many were made, under the loads that are counted.
    let count = |is_counted: &dyn Fn(usize) -> bool| {
        let counted = loads.iter().filter(|(load, _)| is_counted(*load));
        (counted.clone().filter(|(_, has_failed)| *has_failed).count(), counted.count())
    };
    let peak = loads.iter().map(|(load, _)| *load).max()?;
    for most in (1..peak.min(limit)).rev() {
        let (failed_within, within) = count(&|load| load <= most);
        let (failed_above, above) = count(&|load| load > most);
        let is_healthy_within = within >= 10 && failed_within * 50 <= within;
        let is_failing_above = failed_above >= 10 && failed_above * 3 >= above;
        if is_healthy_within && is_failing_above {
            let evidence = format!(
                "{failed_above} of {above} attempts failed with more than {most} at once, \
                 and {failed_within} of {within} with up to {most}"
            );
            return Some((most as u64, evidence));
        }
    }
    let waited =
        calls.iter().filter(|call| call.queued_ms >= Some(10) || call.code() == Some(Code::Overloaded)).count();
    let (failed, all) = count(&|_| true);
    let is_crowded = peak >= limit && waited * 20 >= calls.len();
    let is_healthy = failed * 20 < all;
    if !is_crowded || !is_healthy {
        return None;
    }
    let evidence = format!(
        "{waited} of {} calls waited for one of its {limit} places, and {failed} of {all} attempts failed",
        calls.len()
    );
    Some((limit as u64 * 2, evidence))
}

/// One retry more if the last one often saves a call, or one fewer if it never does, and the evidence for it.
fn retries(tool: &Tool, calls: &[AuditRecord]) -> Option<(u64, String)> {
    let times = u64::from(tool.resilience.retry.times);
    let exhausted = || calls.iter().filter(|call| times > 0 && call.tries.len() as u64 == times + 1);
    let saved = exhausted().filter(|call| call.error.is_none()).count();
    let all = exhausted().count();
    let evidence = format!("{saved} of the {all} calls that came to their last retry succeeded with it");
    match (saved, all - saved) {
        (3.., 3..) if saved * 4 >= all && times < MOST_RETRIES => Some((times + 1, evidence)),
        (0, 10..) if times > 1 => Some((times - 1, evidence)),
        _ => None,
    }
}
