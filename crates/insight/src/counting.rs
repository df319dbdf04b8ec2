//! Reads tallies: for a whole period from as few as will do, or step by step for a chart.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use reach_core::{AuditLog, Code, Counts, Detail, Grain, StoreError, TallyKey, TallyQuery};
use serde::Serialize;

pub(crate) type Tally = (TallyKey, Counts);

/// A length of time that is looked at, in whole minutes.
#[derive(Debug, Clone, Copy)]
pub struct Period {
    /// Its start.
    pub since: Timestamp,
    /// Its end.
    pub until: Timestamp,
    /// Whether it ends now, so that no tally reaches past it.
    is_open: bool,
}

/// Calls, errors and latency over time.
#[derive(Debug, Serialize)]
pub struct Series {
    step_seconds: i64,
    p50_ms: Option<u64>,
    p95_ms: Option<u64>,
    points: Vec<Point>,
}

#[derive(Debug, Serialize)]
struct Point {
    at: Timestamp,
    calls: i64,
    errors: i64,
    refused: i64,
    p50_ms: Option<u64>,
    p95_ms: Option<u64>,
}

/// Tallies, added up.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sum {
    pub(crate) all: Counts,
    /// The calls that did not succeed, by their code.
    pub(crate) by_code: BTreeMap<Code, Failures>,
}

/// The calls that ended with one code.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Failures {
    pub(crate) calls: i64,
    /// How many of them reached the upstream with a credential that it took.
    pub(crate) connected: i64,
}

impl Period {
    /// From `since` until `until`, or else until `now`.
    pub fn new(since: Timestamp, until: Option<Timestamp>, now: Timestamp) -> Self {
        let until = until.filter(|until| until.as_second() < Grain::Minute.floor(now.as_second()));
        let minute = |moment: Timestamp| second(Grain::Minute.floor(moment.as_second()));
        Self { since: minute(since), until: until.map_or(now, minute), is_open: until.is_none() }
    }

    /// The `length` of time before `now`.
    pub fn last(length: Duration, now: Timestamp) -> Self {
        Self::new(now.checked_sub(length).unwrap_or(Timestamp::UNIX_EPOCH), None, now)
    }

    pub(crate) async fn tallies(self, store: &dyn AuditLog, detail: &Detail) -> Result<Vec<Tally>, StoreError> {
        self.tallies_up_to(Grain::Week, store, detail).await
    }

    /// The period's tallies, of which none is coarser than `coarsest`.
    async fn tallies_up_to(
        self,
        coarsest: Grain,
        store: &dyn AuditLog,
        detail: &Detail,
    ) -> Result<Vec<Tally>, StoreError> {
        let mut tallies = Vec::new();
        for (grain, starts) in self.cover(coarsest) {
            tallies.extend(store.tallies(TallyQuery { grain, starts, detail: detail.clone() }).await?);
        }
        // A step that was skipped says nothing of its tool, and its plan has counted as a failure already.
        tallies.retain(|(key, _)| key.code != Some(Code::Skipped));
        Ok(tallies)
    }

    /// The fewest tallies that cover the period, as ranges of their starts in seconds: the coarsest in the middle,
    /// and finer ones toward the ends.
    fn cover(self, coarsest: Grain) -> Vec<(Grain, Range<i64>)> {
        let end = if self.is_open {
            Grain::Week.floor(self.until.as_second()) + Grain::Week as i64
        } else {
            self.until.as_second()
        };
        let whole = self.since.as_second()..end;
        let mut uncovered = vec![whole];
        let mut cover = Vec::new();
        for grain in Grain::ALL.into_iter().rev().filter(|grain| *grain <= coarsest) {
            for range in std::mem::take(&mut uncovered) {
                let starts = grain.floor(range.start + grain as i64 - 1)..grain.floor(range.end);
                if starts.is_empty() {
                    uncovered.push(range);
                    continue;
                }
                uncovered.extend([range.start..starts.start, starts.end..range.end]);
                cover.push((grain, starts));
            }
        }
        cover
    }
}

impl Series {
    /// The series of all calls, or of one tool's.
    pub async fn of(store: &dyn AuditLog, period: Period, tool: Option<&str>) -> Result<Self, StoreError> {
        const HOUR: i64 = Grain::Hour as i64;
        const DAY: i64 = Grain::Day as i64;
        let (grain, step) = match period.until.as_second() - period.since.as_second() {
            length if length <= 2 * HOUR => (Grain::Minute, Grain::Minute as i64),
            length if length <= 2 * DAY => (Grain::Hour, HOUR),
            length if length <= 10 * DAY => (Grain::Hour, 6 * HOUR),
            _ => (Grain::Day, DAY),
        };
        let detail = tool.map_or(Detail::Totals, |tool| Detail::Tool(tool.to_owned()));
        let first = period.since.as_second() / step;
        let last = period.until.as_second() / step;
        let mut whole = Sum::default();
        let mut steps = vec![Sum::default(); (first..=last).count()];
        for tally in period.tallies_up_to(grain, store, &detail).await? {
            whole.add(&tally);
            let index = tally.0.start / step - first;
            if let Some(sum) = steps.get_mut(index as usize) {
                sum.add(&tally);
            }
        }
        let point = |(index, sum): (i64, Sum)| Point {
            at: second(index * step),
            calls: sum.all.calls,
            errors: sum.errors(),
            refused: sum.all.calls - sum.successes() - sum.errors(),
            p50_ms: sum.all.quantile(0.5),
            p95_ms: sum.all.quantile(0.95),
        };
        let points = (first..).zip(steps).map(point).collect();
        Ok(Self { step_seconds: step, p50_ms: whole.all.quantile(0.5), p95_ms: whole.all.quantile(0.95), points })
    }
}

impl Sum {
    /// The tallies added up for each name, leaving out those for which it is empty.
    pub(crate) fn by(tallies: &[Tally], name: impl Fn(&TallyKey) -> &str) -> BTreeMap<&str, Self> {
        let mut sums = BTreeMap::<&str, Self>::new();
        for tally in tallies.iter().filter(|(key, _)| !name(key).is_empty()) {
            sums.entry(name(&tally.0)).or_default().add(tally);
        }
        sums
    }

    pub(crate) fn of(tallies: &[Tally]) -> Self {
        let mut sum = Self::default();
        for tally in tallies {
            sum.add(tally);
        }
        sum
    }

    fn add(&mut self, (key, counts): &Tally) {
        self.all.add(counts, 1);
        if let Some(code) = key.code
            && counts.calls != 0
        {
            let failures = self.by_code.entry(code).or_default();
            failures.calls += counts.calls;
            failures.connected += counts.connected;
        }
    }

    /// How many calls ended with a code that `is_counted`.
    pub(crate) fn with(&self, is_counted: impl Fn(Code) -> bool) -> i64 {
        self.by_code.iter().filter(|(code, _)| is_counted(**code)).map(|(_, failures)| failures.calls).sum()
    }

    pub(crate) fn errors(&self) -> i64 {
        self.with(Code::is_error)
    }

    pub(crate) fn successes(&self) -> i64 {
        self.all.calls - self.with(|_| true)
    }
}

fn second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::UNIX_EPOCH)
}
