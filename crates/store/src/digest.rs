//! What both stores derive from an audit record: the columns of their index, and what it adds to the tallies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use reach_core::{AuditEvent, Code, Counts, Grain, Status, TallyKey};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde::de::value::{Error, StrDeserializer};

/// As much of an [`AuditRecord`] as is indexed or counted.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Digest {
    pub(crate) at: Timestamp,
    pub(crate) event: AuditEvent,
    pub(crate) call_id: Option<String>,
    pub(crate) trace_id: Option<String>,
    pub(crate) session: Option<String>,
    pub(crate) caller: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) scene: Option<String>,
    pub(crate) tool: Option<String>,
    pub(crate) tool_version: Option<IgnoredAny>,
    pub(crate) receptor: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) lookup_for: Option<IgnoredAny>,
    pub(crate) fallback_for: Option<IgnoredAny>,
    repairs: Vec<Repair>,
    pub(crate) status: Option<Status>,
    error: Option<Cause>,
    pub(crate) cost_ms: u64,
    pub(crate) queued_ms: i64,
    pub(crate) reached: bool,
    pub(crate) degraded: bool,
    pub(crate) differences: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Cause {
    code: Code,
}

/// A repair without a `from` is only a default that was filled in.
#[derive(Deserialize)]
struct Repair {
    from: Option<IgnoredAny>,
}

impl Digest {
    pub(crate) fn code(&self) -> Option<Code> {
        self.error.as_ref().map(|error| error.code)
    }

    /// Whether the record shows a failure, a repair, a fallback, or a shadow call that differed.
    pub(crate) fn is_troubled(&self) -> bool {
        match self.event {
            AuditEvent::Shadow => !self.differences.is_empty(),
            _ => {
                self.status != Some(Status::Success)
                    || self.degraded
                    || self.repairs.iter().any(|repair| repair.from.is_some())
            }
        }
    }
}

/// What some records add to the tallies of their minutes.
#[derive(Default)]
pub(crate) struct Changes(BTreeMap<TallyKey, Counts>);

impl Changes {
    pub(crate) fn count(&mut self, record: &Digest, times: i64) {
        if let Some((key, counts)) = tally(record) {
            self.0.entry(key).or_default().add(&counts, times);
        }
    }

    /// What the records add to each tally: by its grain, whether it is a total, and its key.
    pub(crate) fn in_every_grain(&self) -> BTreeMap<(Grain, bool, TallyKey), Counts> {
        let mut sums = BTreeMap::<_, Counts>::new();
        for (key, counts) in &self.0 {
            for grain in Grain::ALL {
                let start = grain.floor(key.start);
                let total = TallyKey { start, code: key.code, ..TallyKey::default() };
                sums.entry((grain, true, total)).or_default().add(counts, 1);
                sums.entry((grain, false, TallyKey { start, ..key.clone() })).or_default().add(counts, 1);
            }
        }
        sums
    }
}

/// The tally that `record` counts in, and what it adds. Lookups and fallbacks do not count as calls of their own.
fn tally(record: &Digest) -> Option<(TallyKey, Counts)> {
    let (code, counts) = match record.event {
        AuditEvent::Shadow => {
            (None, Counts { shadows: 1, differing: (!record.differences.is_empty()).into(), ..Counts::default() })
        }
        AuditEvent::Outcome if record.lookup_for.is_none() && record.fallback_for.is_none() => {
            let is_accepted = record.reached && record.code() != Some(Code::UpstreamAuth);
            let mut counts = Counts {
                calls: 1,
                connected: (record.code().is_none() || is_accepted).into(),
                degraded: record.degraded.into(),
                queued_ms: record.queued_ms,
                ..Counts::default()
            };
            if record.reached {
                counts.latency = [(Counts::bucket(record.cost_ms), 1)].into();
            }
            (record.code(), counts)
        }
        _ => return None,
    };
    // A scene that does not exist is refused before the tool is looked for.
    let is_scene_known = record.tool_version.is_some() || code != Some(Code::Forbidden);
    let scene = if is_scene_known { record.scene.clone() } else { None };
    let tool = if record.receptor.is_some() { record.tool.clone() } else { None };
    let key = TallyKey {
        start: Grain::Minute.floor(record.at.as_second()),
        tool: tool.unwrap_or_default(),
        receptor: record.receptor.clone().unwrap_or_default(),
        version: record.version.clone().unwrap_or_default(),
        scene: scene.unwrap_or_default(),
        code,
    };
    Some((key, counts))
}

/// The code that a tally's row names; it is empty for successes.
pub(crate) fn code_named(name: &str) -> Option<Code> {
    if name.is_empty() {
        return None;
    }
    Code::deserialize(StrDeserializer::<Error>::new(name)).ok()
}
