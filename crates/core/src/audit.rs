//! The audit log's records. Their JSON form is what `reach audit export` prints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Call, Decision, Failure, Progress, Repair, Status};

/// What a record reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditEvent {
    /// The call waits for a person.
    Held,
    /// The call is about to be sent.
    Intent,
    /// The call ended.
    Outcome,
    /// The request repeated an earlier write and got that one's result.
    Replayed,
    /// Records were lost while the store was stuck.
    Gap,
}

impl std::fmt::Display for AuditEvent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// One step in the life of one call. Only a gap has no call.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields mean what those of `Call` and `Outcome` mean")]
pub struct AuditRecord {
    /// The place in the log, which the store assigns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<i64>,
    pub at: Timestamp,
    pub event: AuditEvent,
    pub call_id: Option<String>,
    pub trace_id: Option<String>,
    pub session: Option<String>,
    pub caller: Option<String>,
    pub user: Option<String>,
    pub tool: Option<String>,
    pub tool_version: Option<String>,
    pub arguments: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_arguments: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_ms: Option<u64>,
    /// How many records a gap stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<u64>,
}

impl AuditRecord {
    /// The record of a call's present state.
    pub fn of(call: &Call, at: Timestamp) -> Self {
        Self {
            seq: None,
            at,
            event: match call.progress {
                Progress::Held => AuditEvent::Held,
                Progress::Running => AuditEvent::Intent,
                Progress::Ended(_) => AuditEvent::Outcome,
            },
            call_id: Some(call.id.clone()),
            trace_id: Some(call.trace_id.clone()),
            session: call.context.session.clone(),
            caller: Some(call.caller.clone()),
            user: call.context.user.clone(),
            tool: Some(call.tool.clone()),
            tool_version: call.tool_version.clone(),
            arguments: call.arguments.clone(),
            requested_arguments: call.requested_arguments.clone(),
            repairs: call.repairs.clone(),
            decision: call.decision.clone(),
            status: Some(call.status()),
            error: call.error().cloned(),
            cost_ms: call.outcome().map(|outcome| outcome.cost_ms),
            lost: None,
        }
    }

    /// The record that stands for `lost` records which could not be kept.
    pub fn gap(lost: u64, at: Timestamp) -> Self {
        Self {
            seq: None,
            at,
            event: AuditEvent::Gap,
            call_id: None,
            trace_id: None,
            session: None,
            caller: None,
            user: None,
            tool: None,
            tool_version: None,
            arguments: Value::Null,
            requested_arguments: None,
            repairs: Vec::new(),
            decision: None,
            status: None,
            error: None,
            cost_ms: None,
            lost: Some(lost),
        }
    }
}

/// A page of the audit log.
#[derive(Debug, Clone, Default)]
pub struct AuditQuery {
    /// Only the records of this call.
    pub call_id: Option<String>,
    /// Only the records after this place in the log.
    pub after: i64,
    /// At most this many.
    pub limit: u32,
    /// Take them from the end of the log, newest first.
    pub newest_first: bool,
}
