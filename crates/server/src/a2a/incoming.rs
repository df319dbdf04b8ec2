//! Reads the message that a client sends. It is protobuf's JSON, in which a field that is null or empty is not set.

use reach_core::Context;
use reach_jsonrpc::codes::a2a::CONTENT_TYPE_NOT_SUPPORTED;
use serde_json::{Map, Value};

use super::{A2aError, text_field};
use crate::input;
use crate::mcp::{CONTEXT_KEY, IDEMPOTENCY_KEY};

/// The longest id that a client may choose. Ids are kept with the task, and are read for every list of tasks.
const LONGEST_ID: usize = 1000;

/// The parameters of one `SendMessage`.
pub(super) struct Incoming<'a> {
    pub(super) message_id: &'a str,
    /// Set if the message answers a task's question.
    pub(super) task_id: Option<&'a str>,
    pub(super) context_id: Option<&'a str>,
    /// Its text parts, one to a line.
    pub(super) words: String,
    /// Its one part with data.
    pub(super) data: Option<Map<String, Value>>,
    pub(super) skill: Option<String>,
    pub(super) context: Context,
    pub(super) idempotency_key: Option<String>,
    /// Whether the client waits for the task to end.
    pub(super) is_blocking: bool,
    pub(super) push_config: Option<&'a Value>,
}

impl<'a> Incoming<'a> {
    pub(super) fn read(params: &'a Value) -> Result<Self, A2aError> {
        let message = &params["message"];
        let configuration = &params["configuration"];
        let message_id = chosen_id(message, "messageId")?
            .ok_or_else(|| A2aError::invalid_params("The message needs a `messageId`."))?;
        let parts = message["parts"].as_array().map_or(&[][..], Vec::as_slice);
        let data = read_data(parts)?;
        let texts: Vec<&str> = parts.iter().filter_map(|part| part["text"].as_str()).collect();

        // The message's own metadata goes before that of the request.
        let entries = [&params["metadata"], &message["metadata"]].into_iter().filter_map(Value::as_object).flatten();
        let metadata = with_integers(entries.map(|(name, value)| (name.clone(), value.clone())).collect());
        let context = input::context(&metadata[CONTEXT_KEY])
            .map_err(|cause| A2aError::invalid_params(format!("`{CONTEXT_KEY}`: {cause}.")))?;
        Ok(Self {
            message_id,
            task_id: text_field(message, "taskId"),
            context_id: chosen_id(message, "contextId")?,
            words: texts.join("\n"),
            data,
            skill: metadata["skill"].as_str().map(str::to_owned),
            context,
            idempotency_key: metadata[IDEMPOTENCY_KEY].as_str().map(str::to_owned),
            is_blocking: configuration["returnImmediately"] != true,
            push_config: field(configuration, "taskPushNotificationConfig"),
        })
    }
}

/// The id that the client chose under this name, if it gave one.
fn chosen_id<'a>(message: &'a Value, name: &str) -> Result<Option<&'a str>, A2aError> {
    match text_field(message, name) {
        Some(id) if id.len() > LONGEST_ID => {
            Err(A2aError::invalid_params(format!("`{name}` may have {LONGEST_ID} bytes at most.")))
        }
        id => Ok(id),
    }
}

/// The object in the one part with data, if there is such a part.
fn read_data(parts: &[Value]) -> Result<Option<Map<String, Value>>, A2aError> {
    let has_file = parts.iter().any(|part| field(part, "raw").is_some() || field(part, "url").is_some());
    let data: Vec<&Value> = parts.iter().filter_map(|part| field(part, "data")).collect();
    match data[..] {
        [] if !has_file => Ok(None),
        [Value::Object(members)] if !has_file => Ok(Some(members_with_integers(members.clone()))),
        _ => Err(A2aError::new(
            CONTENT_TYPE_NOT_SUPPORTED,
            "A message may have text, and one part with an object as its data.",
        )),
    }
}

fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.get(name).filter(|value| !value.is_null())
}

/// Protobuf has only floats in such values, so its clients write 3 as `3.0`.
fn with_integers(value: Value) -> Value {
    match value {
        Value::Number(number) => {
            Value::Number(number.as_str().strip_suffix(".0").and_then(|whole| whole.parse().ok()).unwrap_or(number))
        }
        Value::Array(items) => items.into_iter().map(with_integers).collect(),
        Value::Object(members) => members_with_integers(members).into(),
        other => other,
    }
}

fn members_with_integers(members: Map<String, Value>) -> Map<String, Value> {
    members.into_iter().map(|(name, member)| (name, with_integers(member))).collect()
}
