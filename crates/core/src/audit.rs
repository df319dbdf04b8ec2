//! The audit log's records. Their JSON form is what `reach audit export` prints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Call, Decision, Failure, Progress, Repair, Routing, Status, json, redaction};

/// What a record reports.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditEvent {
    /// The call waits for a person, or for one more.
    Held,
    /// The call is about to be sent.
    Intent,
    /// The call waits in the background: for its turn, or for its upstream.
    Waiting,
    /// The call ended.
    #[default]
    Outcome,
    /// The request repeated an earlier write and got that one's result.
    Replayed,
    /// Somebody tried to decide the call, and may not.
    Refused,
    /// Records were lost while the store was stuck.
    Gap,
    /// The settings, a key, a secret, a pause or a connected account changed.
    Change,
}

impl std::fmt::Display for AuditEvent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// One step in the life of one call. Only a gap and a change have no call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the fields mean what those of `Call` and `Outcome` mean")]
pub struct AuditRecord {
    /// The place in the log, which the store assigns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<i64>,
    pub at: Timestamp,
    pub event: AuditEvent,
    pub call_id: Option<String>,
    pub trace_id: Option<String>,
    pub session: Option<String>,
    pub caller: Option<String>,
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<String>,
    pub tool: Option<String>,
    pub tool_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lookup_for: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_for: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat_of: Option<String>,
    /// The plan that the call is a step of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// That step's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff_of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<String>,
    pub arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_arguments: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<Routing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<Decision>,
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// The result's data, unless it is too large to be recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// The size of that data in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_size: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_by: Option<String>,
    /// How many records a gap stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<u64>,
    /// What a change was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
}

impl AuditRecord {
    /// The record of a call's present state, with its sensitive fields masked, and with a result of at most `result_limit` bytes.
    pub fn of(call: &Call, at: Timestamp, result_limit: usize) -> Self {
        let succeeded = call.outcome().filter(|outcome| outcome.error.is_none());
        let result_size = succeeded.map(|outcome| json::size(&outcome.data));
        // No field can be found, and so none masked, in a result that is only text or bytes.
        let is_recordable =
            |data: &&Value| result_size <= Some(result_limit) && (call.sensitive.is_empty() || !data.is_string());
        let mut record = Self {
            at,
            event: match call.progress {
                Progress::Held => AuditEvent::Held,
                Progress::Running if !call.is_queued => AuditEvent::Intent,
                Progress::Running | Progress::Waiting => AuditEvent::Waiting,
                Progress::Ended(_) => AuditEvent::Outcome,
            },
            call_id: Some(call.id.clone()),
            trace_id: Some(call.trace_id.clone()),
            session: call.context.session.clone(),
            caller: Some(call.caller.clone()),
            user: call.context.user.clone(),
            scene: call.context.scene.clone(),
            tool: Some(call.tool.clone()),
            tool_version: call.tool_version.clone(),
            group: call.group.clone(),
            lookup_for: call.lookup_for.clone(),
            fallback_for: call.fallback_for.clone(),
            repeat_of: call.repeat_of.clone(),
            plan: call.step_of.as_ref().map(|(plan, _)| plan.clone()),
            step: call.step_of.as_ref().map(|(_, step)| step.clone()),
            handoff_of: call.handoff_of.clone(),
            chain: call.context.chain.clone(),
            executor: succeeded.and_then(|outcome| outcome.executor.clone()),
            arguments: call.arguments.clone(),
            requested_arguments: call.requested_arguments.clone(),
            repairs: call.repairs.clone(),
            routing: call.context.decision.clone(),
            rule: call.rule.clone(),
            decisions: call.decisions.clone(),
            status: Some(call.status()),
            // Whoever has the link can connect an account for the user.
            error: call.error().map(|error| Failure { url: None, ..error.clone() }),
            result: succeeded.map(|outcome| &outcome.data).filter(is_recordable).cloned(),
            result_size,
            cost_ms: call.outcome().map(|outcome| outcome.cost_ms),
            queued_ms: Some(call.effort.queued_ms).filter(|waited| *waited > 0),
            attempts: Some(call.effort.attempts).filter(|attempts| *attempts > 0),
            served_by: succeeded.and_then(|outcome| outcome.served_by.clone()),
            ..Self::default()
        };
        redaction::redact(&mut record, &call.sensitive, call.sensitive_values.clone());
        record
    }

    /// The record that stands for `lost` records which could not be kept.
    pub fn gap(lost: u64, at: Timestamp) -> Self {
        Self { at, event: AuditEvent::Gap, lost: Some(lost), ..Self::default() }
    }

    /// The record that says `what` was changed.
    pub fn change(what: String, at: Timestamp) -> Self {
        Self { at, event: AuditEvent::Change, change: Some(what), ..Self::default() }
    }
}

/// A page of the audit log. A record must match every filter that is set.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the filters have the names of a record's fields")]
pub struct AuditQuery {
    pub call_id: Option<String>,
    pub trace_id: Option<String>,
    pub session: Option<String>,
    pub caller: Option<String>,
    pub user: Option<String>,
    pub tool: Option<String>,
    pub status: Option<Status>,
    pub event: Option<AuditEvent>,
    /// Only the records from this moment on.
    pub since: Option<Timestamp>,
    /// Only the records from before this moment.
    pub until: Option<Timestamp>,
    /// Only the records after this place in the log.
    pub after: i64,
    /// At most this many.
    pub limit: u32,
    /// Take them from the end of the log, newest first.
    #[serde(skip)]
    pub newest_first: bool,
}

/// The end of the log at some time. Kept elsewhere, it shows later whether the log was cut.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The last record's place.
    pub seq: i64,
    /// Its link in the chain, in hexadecimal.
    pub mac: String,
}

/// What came of following the chain.
#[derive(Debug, Clone, Serialize)]
pub struct Verification {
    /// How many records were found to be sound.
    pub records: u64,
    /// The place of the last record that retention has removed; 0 if none.
    pub pruned_to: i64,
    /// The last sound record.
    pub checkpoint: Checkpoint,
    /// The first thing that is wrong.
    pub fault: Option<String>,
}
