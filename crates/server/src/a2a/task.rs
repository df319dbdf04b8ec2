//! What is stored of a task, and how a call's result looks as one.

use jiff::Timestamp;
use reach_core::text::sentences;
use reach_core::{ActionResult, Code, Context, Status, json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::types::{Artifact, Message, Part, PushConfig, Role, Task, TaskState, TaskStatus};

/// Its JSON form is part of the store's format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredTask {
    pub(super) id: String,
    pub(super) context_id: String,
    /// That of its first message, which later ones cannot change.
    pub(super) context: Context,
    /// The ids of the messages that have been acted on.
    pub(super) messages: Vec<String>,
    /// Its latest call.
    pub(super) call_id: Option<String>,
    /// Set if that call is an earlier one, which the task has only repeated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) replay: Option<Replay>,
    /// How it looks, if that does not follow from a call that may still change.
    pub(super) settled: Option<Task>,
    pub(super) asking: Option<Asking>,
    pub(super) pushes: Vec<PushConfig>,
    /// Its caller's tenant, by which an erasure tells two users of one name apart.
    #[serde(default)]
    pub(super) tenant: Option<String>,
    /// How its call stood when it was last read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) glance: Option<Glance>,
}

/// What a list of tasks is filtered and sorted by. It holds for as long as the call has this revision.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Glance {
    pub(super) revision: u32,
    pub(super) state: TaskState,
    pub(super) timestamp: Timestamp,
}

impl Glance {
    pub(super) fn at(result: &ActionResult) -> Self {
        Self { revision: result.revision, state: state_of(result), timestamp: result.changed_at }
    }
}

/// What a task was told when its message was taken for a repeat. The earlier call itself knows nothing of that.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Replay {
    first_called_at: Option<Timestamp>,
    status: Status,
    note: Option<String>,
}

/// What the next message is an answer to.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Asking {
    Arguments {
        tool: String,
        #[serde(deserialize_with = "json::exact")]
        given: Map<String, Value>,
        fields: Vec<String>,
    },
    /// Whether the write that the call `call_id` has made is to be made again.
    Repeat {
        tool: String,
        #[serde(deserialize_with = "json::exact")]
        given: Map<String, Value>,
        call_id: Value,
    },
    /// The router's continuation.
    Words(String),
}

impl StoredTask {
    /// Puts the task into a `state` that follows from no call.
    pub(super) fn settle(&mut self, state: TaskState, words: String, details: Value, at: Timestamp) {
        self.settled = Some(with_message(&self.id, &self.context_id, state, words, details, at));
    }
}

impl Replay {
    pub(super) fn of(result: &ActionResult) -> Option<Self> {
        if !result.replayed {
            return None;
        }
        Some(Self { first_called_at: result.first_called_at, status: result.status, note: result.note.clone() })
    }

    /// The earlier call's present `result`, as a replay.
    pub(super) fn mark(&self, result: ActionResult) -> ActionResult {
        let note = if result.status == self.status {
            self.note.clone()
        } else {
            // The first note spoke of a wait that is over.
            let lead = format!("Nothing was sent for this task: it is the same write as call {}.", result.call_id);
            sentences([Some(lead.as_str()), result.note.as_deref()])
        };
        ActionResult { replayed: true, first_called_at: self.first_called_at, note, ..result }
    }
}

/// The task `id`, whose call has come to `result`.
pub(super) fn describe(id: &str, context_id: &str, result: ActionResult) -> Task {
    let mut result = result.for_a_model();
    let state = state_of(&result);
    let artifacts = take_artifact(&mut result).into_iter().collect();
    let task = with_message(id, context_id, state, words_for(&result), json!(result), result.changed_at);
    Task { artifacts, ..task }
}

fn state_of(result: &ActionResult) -> TaskState {
    let is_cancelled = result.error.as_ref().is_some_and(|error| error.code == Code::Cancelled);
    match result.status {
        Status::Success => TaskState::Completed,
        Status::NeedsInput => TaskState::InputRequired,
        Status::Pending if result.approval.is_none() && !result.has_step_for_person() => TaskState::Working,
        Status::Unknown if result.answered => TaskState::Failed,
        // A call in doubt has not failed, and may yet turn out to have worked.
        Status::Pending | Status::Unknown => TaskState::AuthRequired,
        Status::Denied => TaskState::Rejected,
        Status::Failed if is_cancelled => TaskState::Canceled,
        Status::Failed => TaskState::Failed,
    }
}

/// Takes the data out of a successful `result`, so that it is not sent twice.
fn take_artifact(result: &mut ActionResult) -> Option<Artifact> {
    if result.status != Status::Success || result.data.is_null() {
        return None;
    }
    let part = match (result.data.take(), &result.media_type) {
        (bytes, Some(media_type)) => Part::raw(bytes, media_type.clone()),
        (Value::String(text), None) => Part::text(text),
        (data, None) => Part::data(data),
    };
    Some(Artifact { artifact_id: result.call_id.clone(), name: result.tool.clone(), parts: vec![part] })
}

/// What `result` says to a reader. A replay's note comes first, since it says that nothing was sent.
fn words_for(result: &ActionResult) -> String {
    let mut words = Vec::new();
    if result.replayed {
        words.extend(result.note.clone());
    }
    // Questions say all that the error says, unless they ask about a write that is already done.
    if let Some(error) = &result.error
        && (result.questions.is_empty() || result.repeat_asked_about().is_some())
    {
        words.push(error.message.clone());
        words.push(error.suggestion.clone());
    }
    words.extend(result.questions.iter().map(|asked| asked.question.clone()));
    if let Some(approval) = &result.approval {
        words.push(format!("It waits for a person's approval. {}", approval.summary));
    }
    if !result.replayed {
        words.extend(result.note.clone());
    }
    if words.is_empty() { format!("The call's status is {}.", result.status.as_str()) } else { words.join(" ") }
}

/// A task whose status has a message with `words` for a reader and `details` for a program.
fn with_message(id: &str, context_id: &str, state: TaskState, words: String, details: Value, at: Timestamp) -> Task {
    let message = Message {
        message_id: json::digest(json!([id, state, at]))[..32].to_owned(),
        task_id: id.to_owned(),
        context_id: context_id.to_owned(),
        role: Role::Agent,
        parts: vec![Part::text(words), Part::data(details)],
    };
    let status = TaskStatus { state, message: Some(message), timestamp: at };
    Task { id: id.to_owned(), context_id: context_id.to_owned(), status, artifacts: Vec::new() }
}
