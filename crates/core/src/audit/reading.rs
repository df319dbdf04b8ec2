//! What is asked of the audit log, and what checking it gives.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::clock::Moment;
use crate::{AuditEvent, Status};

/// A page of the audit log. A record must match every filter that is set.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the filters have the names of a record's fields")]
pub struct AuditQuery {
    pub call_id: Option<String>,
    pub trace_id: Option<String>,
    pub session: Option<String>,
    pub caller: Option<String>,
    pub tenant: Option<String>,
    pub user: Option<String>,
    pub tool: Option<String>,
    pub status: Option<Status>,
    pub event: Option<AuditEvent>,
    /// Only the records from this moment on.
    #[schemars(with = "Option<Moment>")]
    pub since: Option<Timestamp>,
    /// Only the records from before this moment.
    #[schemars(with = "Option<Moment>")]
    pub until: Option<Timestamp>,
    /// Only the records after this place in the log.
    pub after: i64,
    /// At most this many.
    #[schemars(range(max = 1000))]
    pub limit: u32,
    /// Take them from the end of the log, newest first.
    #[serde(skip)]
    pub newest_first: bool,
}

impl AuditQuery {
    /// The same query, with its names as records have them.
    pub fn as_recorded(&self) -> Self {
        let recorded = |name: &Option<String>| name.as_deref().map(crate::names::recorded);
        Self {
            user: recorded(&self.user),
            session: recorded(&self.session),
            trace_id: recorded(&self.trace_id),
            ..self.clone()
        }
    }
}

/// The end of the log at some time. Kept elsewhere, it shows later whether the log was cut.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The last record's place.
    pub seq: i64,
    /// Its link in the chain, in hexadecimal.
    pub mac: String,
    /// The ends of the further chains that PostgreSQL keeps, by their numbers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub chains: BTreeMap<i32, Checkpoint>,
}

/// What came of following the chain.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Verification {
    /// How many records were found to be sound.
    pub records: u64,
    /// How many records retention has removed.
    pub pruned_to: i64,
    /// The last sound record.
    pub checkpoint: Checkpoint,
    /// Retention has removed the record at which the given checkpoint was taken.
    #[serde(skip)]
    pub is_past_checkpoint: bool,
    /// The first thing that is wrong.
    pub fault: Option<String>,
}
