//! What the store derives from the audit log so that it can be asked quickly: an index of calls, and tallies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{AuditEvent, Code, Status};

/// A quantile is at most 9% above the truth.
const BUCKETS_PER_DOUBLING: f64 = 8.0;

/// Records from the index, newest first. One must match every filter that is set.
#[derive(Debug, Clone, Default)]
#[expect(missing_docs, reason = "the filters have the names of a record's fields")]
pub struct HistoryQuery {
    /// Feedback, shadows or replays. Without it, the latest record of each call.
    pub event: Option<AuditEvent>,
    /// Any of these, unless there is none.
    pub statuses: Vec<Status>,
    pub code: Option<Code>,
    pub tool: Option<String>,
    pub receptor: Option<String>,
    pub version: Option<String>,
    pub caller: Option<String>,
    pub tenant: Option<String>,
    pub user: Option<String>,
    pub session: Option<String>,
    pub scene: Option<String>,
    pub trace_id: Option<String>,
    /// Only calls that did not succeed, were repaired or are degraded, and shadows that differ.
    pub is_troubled: bool,
    /// Only records from this moment on.
    pub since: Option<Timestamp>,
    /// Only records from before this moment.
    pub until: Option<Timestamp>,
    /// Only records before this place in the log.
    pub before: Option<i64>,
    /// Take them from the other end.
    pub oldest_first: bool,
    /// At most this many.
    pub limit: u32,
}

impl HistoryQuery {
    /// The same query, with its names as records have them.
    pub fn as_recorded(&self) -> Self {
        let recorded = |name: &Option<String>| name.as_deref().map(crate::names::recorded);
        Self {
            user: recorded(&self.user),
            session: recorded(&self.session),
            trace_id: recorded(&self.trace_id),
            scene: recorded(&self.scene),
            ..self.clone()
        }
    }

    /// Whether only troubled records can match. They are few, and have an index of their own.
    pub fn needs_trouble(&self) -> bool {
        self.is_troubled
            || self.code.is_some()
            || (!self.statuses.is_empty() && !self.statuses.contains(&Status::Success))
    }
}

/// The lengths of time for which tallies are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    /// 60 seconds.
    Minute = 60,
    /// 60 minutes.
    Hour = 3600,
    /// 24 hours, from midnight in UTC.
    Day = 86_400,
    /// 7 days, from a Thursday.
    Week = 604_800,
}

impl Grain {
    /// From the finest.
    pub const ALL: [Self; 4] = [Self::Minute, Self::Hour, Self::Day, Self::Week];

    /// The start of the one that holds `second`.
    pub fn floor(self, second: i64) -> i64 {
        second - second.rem_euclid(self as i64)
    }
}

/// Which tallies of one grain are wanted.
#[derive(Debug, Clone)]
pub struct TallyQuery {
    /// Their length.
    pub grain: Grain,
    /// Those that start in these seconds since 1970.
    pub starts: std::ops::Range<i64>,
    /// How they are divided.
    pub detail: Detail,
}

/// How tallies are divided, besides by time and by code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Detail {
    /// No further.
    Totals,
    /// By tool, version and scene.
    Tools,
    /// The same, for this tool alone.
    Tool(String),
}

/// What the calls of one tally have in common. A name that the settings lacked is empty, so callers cannot multiply tallies.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "these are a record's fields")]
pub struct TallyKey {
    /// In seconds since 1970.
    pub start: i64,
    pub tool: String,
    pub receptor: String,
    pub version: String,
    pub scene: String,
    pub code: Option<Code>,
}

/// What is counted of calls that have ended. Its JSON form is part of the store's format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// All of them.
    pub calls: i64,
    /// Those that reached their upstream, and whose credential it took.
    pub connected: i64,
    /// Those with a partial result, or a fallback's.
    #[serde(skip_serializing_if = "is_zero")]
    pub degraded: i64,
    /// The time that they waited for a place.
    #[serde(skip_serializing_if = "is_zero")]
    pub queued_ms: i64,
    /// Comparisons with a shadow.
    #[serde(skip_serializing_if = "is_zero")]
    pub shadows: i64,
    /// Those that found a difference.
    #[serde(skip_serializing_if = "is_zero")]
    pub differing: i64,
    /// How long those took that were sent: the count in each bucket.
    pub latency: BTreeMap<u8, i64>,
}

impl Counts {
    /// The bucket of `latency` for a call of `ms`.
    pub fn bucket(ms: u64) -> u8 {
        ((ms.max(1) as f64).log2() * BUCKETS_PER_DOUBLING).ceil() as u8
    }

    /// Adds `other` this many `times`; -1 takes it away.
    pub fn add(&mut self, other: &Self, times: i64) {
        self.calls += other.calls * times;
        self.connected += other.connected * times;
        self.degraded += other.degraded * times;
        self.queued_ms += other.queued_ms * times;
        self.shadows += other.shadows * times;
        self.differing += other.differing * times;
        for (bucket, count) in &other.latency {
            *self.latency.entry(*bucket).or_default() += count * times;
        }
    }

    /// The milliseconds within which this `share` of the calls that were sent ended.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        let wanted = (self.latency.values().sum::<i64>() as f64 * share).ceil() as i64;
        let mut seen = 0;
        for (bucket, count) in self.latency.iter().filter(|(_, count)| **count > 0) {
            seen += count;
            if seen >= wanted {
                return Some((f64::from(*bucket) / BUCKETS_PER_DOUBLING).exp2() as u64);
            }
        }
        None
    }
}

fn is_zero(count: &i64) -> bool {
    *count == 0
}
