//! The objects of A2A 1.0 that the gateway sends. Tasks and push configs are also stored in this form.

use jiff::Timestamp;
use reach_core::json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Task {
    pub(super) id: String,
    pub(super) context_id: String,
    pub(super) status: TaskStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) artifacts: Vec<Artifact>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TaskStatus {
    pub(super) state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<Message>,
    pub(super) timestamp: Timestamp,
}

/// The states that the gateway's tasks can be in.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum TaskState {
    #[serde(rename = "TASK_STATE_WORKING")]
    Working,
    #[serde(rename = "TASK_STATE_INPUT_REQUIRED")]
    InputRequired,
    /// It waits for a person. This is the one state that is not final and tells a client that somebody else must act.
    #[serde(rename = "TASK_STATE_AUTH_REQUIRED")]
    AuthRequired,
    #[serde(rename = "TASK_STATE_COMPLETED")]
    Completed,
    #[serde(rename = "TASK_STATE_FAILED")]
    Failed,
    #[serde(rename = "TASK_STATE_REJECTED")]
    Rejected,
    #[serde(rename = "TASK_STATE_CANCELED")]
    Canceled,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Message {
    pub(super) message_id: String,
    pub(super) task_id: String,
    pub(super) context_id: String,
    pub(super) role: Role,
    pub(super) parts: Vec<Part>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Role {
    #[serde(rename = "ROLE_AGENT")]
    Agent,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Artifact {
    pub(super) artifact_id: String,
    pub(super) name: String,
    pub(super) parts: Vec<Part>,
}

/// One of text, data, and bytes with their media type. It is no untagged enum, since `json::exact` cannot read within one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "json::exact")]
    data: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "json::exact")]
    raw: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    media_type: Option<String>,
}

/// Where a task's end is to be posted. Its credentials are kept just as the client wrote them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PushConfig {
    pub(super) id: String,
    pub(super) task_id: String,
    pub(super) url: String,
    #[serde(default, skip_serializing_if = "Value::is_null", deserialize_with = "json::exact")]
    pub(super) token: Value,
    #[serde(default, skip_serializing_if = "Value::is_null", deserialize_with = "json::exact")]
    pub(super) authentication: Value,
}

/// The result of `ListTasks`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskPage {
    pub(super) tasks: Vec<Task>,
    /// Empty on the last page.
    pub(super) next_page_token: String,
    pub(super) page_size: usize,
    pub(super) total_size: usize,
}

impl TaskState {
    /// Whether the task's call has yet to end.
    pub(super) fn is_open(self) -> bool {
        matches!(self, Self::Working | Self::AuthRequired)
    }
}

impl Part {
    pub(super) fn text(text: String) -> Self {
        Self { text: Some(text), ..Self::default() }
    }

    pub(super) fn data(data: Value) -> Self {
        Self { data: Some(data), ..Self::default() }
    }

    pub(super) fn raw(base64: Value, media_type: String) -> Self {
        Self { raw: Some(base64), media_type: Some(media_type), ..Self::default() }
    }
}

impl PushConfig {
    /// The headers that carry its credentials.
    pub(super) fn headers(&self) -> Vec<(String, String)> {
        let mut headers = Vec::new();
        if let Some(token) = self.token.as_str() {
            headers.push(("X-A2A-Notification-Token".to_owned(), token.to_owned()));
        }
        if let Some(scheme) = self.authentication["scheme"].as_str()
            && let Some(credentials) = self.authentication["credentials"].as_str()
        {
            headers.push(("Authorization".to_owned(), format!("{scheme} {credentials}")));
        }
        headers
    }
}
