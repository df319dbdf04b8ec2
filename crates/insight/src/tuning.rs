//! Time-outs, concurrency and retries that would fit the measured traffic better.
//!
//! Only what happened at today's limit speaks for moving it, so a change that has been accepted is not proposed again.

use std::ops::RangeInclusive;

use reach_catalog::{Catalog, Tool, Tuning};
use reach_core::{AuditRecord, Code, Detail, HistoryQuery, Store, StoreError, Try, millis};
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
        (to.cmp(&self.from) == self.to.cmp(&self.from)).then_some(Self { to, ..self })
    }
}

/// The proposals for the base version of each tool that was called often enough in `period`.
pub async fn proposals(store: &dyn Store, catalog: &Catalog, period: Period) -> Result<Vec<Proposal>, StoreError> {
    let (tallies, mut proposals) = (period.tallies(store, &Detail::Tools).await?, Vec::new());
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
        if attempts.len() >= LEAST_ATTEMPTS {
            let found = [
                (Knob::Timeout, millis(tool.resilience.timeout), timeout(tool, &attempts)),
                (Knob::Concurrency, tool.resilience.concurrency as u64, concurrency(tool, &calls, &attempts)),
                (Knob::Retries, tool.resilience.retry.times.into(), retries(tool, &calls)),
            ];
            proposals.extend(found.into_iter().filter_map(|(setting, from, found)| {
                found.filter(|(to, _)| *to != from).map(|(to, evidence)| Proposal {
                    tool: name.to_owned(),
                    setting,
                    from,
                    to,
                    evidence,
                })
            }));
        }
    }
    Ok(proposals)
}

fn timeout(tool: &Tool, attempts: &[&Try]) -> Option<(u64, String)> {
    let (limit, all) = (millis(tool.resilience.timeout), attempts.len());
    let mut answered: Vec<u64> = attempts.iter().filter(|made| made.code.is_none()).map(|made| made.ms).collect();
    answered.sort_unstable();
    // `timeout: slow` also sends a call to the background, which a number would not.
    let slowest = *answered.last().filter(|_| !tool.resilience.is_background())?;
    let (median, p99) = (answered[answered.len() / 2], answered[answered.len() * 99 / 100]);
    let late = attempts.iter().filter(|made| made.code == Some(Code::Timeout));
    let cut_off = late.clone().filter(|made| made.ms * 10 >= limit * 9).count();
    let times = format!("answers took {median} ms at the median and {slowest} ms at most");
    // If no answer comes close to the limit, the upstream hangs now and then, and waiting longer would not help.
    let longer = (limit * 2).min(millis(tool.resilience.deadline())).min(LONGEST_TIMEOUT_MS);
    if cut_off * 50 >= all && slowest * 2 >= limit && longer > limit {
        return Some((longer, format!("{cut_off} of {all} attempts timed out, and {times}")));
    }
    // A write that times out is in doubt, so its time-out is never shortened.
    let enough = (p99 * 4).max(slowest * 2).max(SHORTEST_TIMEOUT_MS).next_multiple_of(500);
    (!tool.write && answered.len() >= LEAST_ATTEMPTS && enough * 2 <= limit)
        .then(|| (enough, format!("in {all} attempts, {times}")))
}

fn concurrency(tool: &Tool, calls: &[AuditRecord], attempts: &[&Try]) -> Option<(u64, String)> {
    let limit = tool.resilience.concurrency;
    let span = |made: &Try| made.at.as_millisecond()..made.at.as_millisecond() + made.ms.max(1) as i64;
    let at_once = |made: &Try| {
        attempts.iter().filter(|other| other.at <= made.at && span(other).contains(&span(made).start)).count()
    };
    let is_sick = |made: &Try| made.code.is_some_and(Code::is_sickness);
    let loads: Vec<(usize, bool)> = attempts.iter().map(|made| (at_once(made), is_sick(made))).collect();
    let count = |is_counted: &dyn Fn(usize) -> bool| {
        let counted = loads.iter().filter(|(load, _)| is_counted(*load));
        (counted.clone().filter(|(_, is_sick)| *is_sick).count(), counted.count())
    };
    let peak = loads.iter().map(|(load, _)| *load).max()?;
    let breaking_point = (1..peak.min(limit)).rev().find_map(|most| {
        let ((ill, within), (sick, above)) = (count(&|load| load <= most), count(&|load| load > most));
        let evidence = format!(
            "{sick} of {above} attempts failed with more than {most} at once, and {ill} of {within} with up to {most}"
        );
        (within >= 10 && sick >= 10 && ill * 50 <= within && sick * 3 >= above).then_some((most as u64, evidence))
    });
    let waited =
        calls.iter().filter(|call| call.queued_ms >= Some(10) || call.code() == Some(Code::Overloaded)).count();
    let (sick, all) = count(&|_| true);
    let evidence = format!(
        "{waited} of {} calls waited for one of its {limit} places, and {sick} of {all} attempts failed",
        calls.len()
    );
    breaking_point
        .or((peak >= limit && waited * 20 >= calls.len() && sick * 20 < all).then(|| (limit as u64 * 2, evidence)))
}

fn retries(tool: &Tool, calls: &[AuditRecord]) -> Option<(u64, String)> {
    let times = u64::from(tool.resilience.retry.times);
    let exhausted = || calls.iter().filter(|call| times > 0 && call.tries.len() as u64 == times + 1);
    let (saved, all) = (exhausted().filter(|call| call.error.is_none()).count(), exhausted().count());
    let evidence = format!("{saved} of the {all} calls that came to their last retry succeeded with it");
    match (saved, all - saved) {
        (3.., 3..) if saved * 4 >= all && times < MOST_RETRIES => Some((times + 1, evidence)),
        (0, 10..) if times > 1 => Some((times - 1, evidence)),
        _ => None,
    }
}
