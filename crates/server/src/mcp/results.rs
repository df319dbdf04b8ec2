//! An `ActionResult` as the result of `tools/call`.
//!
//! All that is no success is an error in text and `_meta`: some clients check `structuredContent`
//! against the output schema even then.

use reach_catalog::Returns;
use reach_core::json::plain;
use reach_core::{ActionResult, Status, names};
use serde_json::{Map, Value, json};

const RESULT_KEY: &str = "io.agent-reach/result";

pub(super) fn of(result: ActionResult, returns: Option<&Returns>) -> Value {
    let mut result = result.for_a_model();
    let (data, blocks) = (result.data.take(), std::mem::take(&mut result.content));
    let mut about = json!(result);
    about.as_object_mut().map(|members| members.shift_remove("data"));
    let (content, structured) = match result.status {
        Status::Success => of_success(data, blocks, &result, &about, returns),
        _ => (vec![of_other(data, &result, &about)], None),
    };
    let mut answer = Map::with_capacity(4);
    answer.insert("content".to_owned(), content.into());
    answer.insert("isError".to_owned(), (result.status != Status::Success).into());
    answer.extend(structured.map(|structured| ("structuredContent".to_owned(), structured)));
    answer.insert("_meta".to_owned(), Value::from_iter([(RESULT_KEY, about)]));
    answer.into()
}

/// The content, and the structured content.
fn of_success(
    data: Value,
    blocks: Vec<Value>,
    result: &ActionResult,
    about: &Value,
    returns: Option<&Returns>,
) -> (Vec<Value>, Option<Value>) {
    let remarks = pick(about, &["note", "trimmed", "repairs", "replayed", "first_called_at", "degraded"]);
    let remark = (!remarks.is_empty())
        .then(|| text(Value::Object(pick(about, &["call_id"]).into_iter().chain(remarks).collect()).to_string()));
    let is_told = blocks.iter().any(|block| block["type"] == "text") || (data.is_null() && !blocks.is_empty());
    let is_structured = blocks.iter().all(|block| block["type"] == "text") && (blocks.is_empty() || !data.is_null());
    let own = (!is_told).then(|| content(&data, result));
    let is_wanted = is_structured || data.is_object() || returns.is_some_and(|returns| returns.published);
    (own.into_iter().chain(blocks).chain(remark).collect(), structured(data, result, returns).filter(|_| is_wanted))
}

fn of_other(data: Value, result: &ActionResult, about: &Value) -> Value {
    let mut told =
        pick(about, &["status", "call_id", "error", "approval", "questions", "repairs", "replayed", "trimmed"]);
    told.extend((!data.is_null()).then(|| ("data".to_owned(), data)));
    told.extend(next_step(result).map(|step| ("suggestion".to_owned(), step.into())));
    text(Value::Object(told).to_string())
}

pub(super) fn information(answer: &Value) -> Value {
    json!({ "content": [text(answer.to_string())], "isError": false })
}

pub(super) fn refusal(message: String) -> Value {
    json!({ "content": [text(message)], "isError": true })
}

fn content(data: &Value, result: &ActionResult) -> Value {
    let Some(media_type) = &result.media_type else { return text(plain(data)) };
    match media_type.split('/').next() {
        Some(kind @ ("image" | "audio")) => json!({ "type": kind, "data": data, "mimeType": media_type }),
        _ => {
            json!({ "type": "resource", "resource": { "uri": format!("reach://calls/{}", result.call_id), "mimeType": media_type, "blob": data } })
        }
    }
}

/// Some clients show a model nothing but this, so a result that needs its remarks has none unless a schema demands it.
fn structured(data: Value, result: &ActionResult, returns: Option<&Returns>) -> Option<Value> {
    let is_whole_json = result.trimmed.is_none() && result.media_type.is_none();
    match returns.filter(|returns| returns.published) {
        Some(returns) if is_whole_json && returns.validator.first_fault(&data).is_none() => {
            Some(Value::from_iter([("result", data)]))
        }
        Some(_) if result.media_type.is_some() => Some(json!({})),
        Some(_) => Some(Value::from_iter([("unchecked", data)])),
        None if !is_whole_json || result.note.is_some() || result.replayed || data.is_string() => None,
        None if data.is_object() => Some(data),
        None => Some(Value::from_iter([("result", data)])),
    }
}

fn next_step(result: &ActionResult) -> Option<String> {
    let state = if result.approval.is_some() {
        "Nothing has been sent: the call waits for a person's approval. Tell the user."
    } else if result.data["steps"]
        .as_object()
        .is_some_and(|steps| steps.values().any(|step| step["approval"].is_object() || step["status"] == "unknown"))
    {
        "One of the plan's steps waits for a person. Tell the user."
    } else {
        "The call is still running."
    };
    (result.status == Status::Pending)
        .then(|| format!("{state} Do not repeat it; {} gives its result.", names::GET_CALL))
}

/// Those of `keys` that have something to say.
fn pick(about: &Value, keys: &[&str]) -> Map<String, Value> {
    let says_something = |value: &&Value| !value.is_null() && **value != false && **value != json!([]);
    keys.iter().filter_map(|key| Some(((*key).to_owned(), about.get(key).filter(says_something)?.clone()))).collect()
}

fn text(text: String) -> Value {
    Value::from_iter([("type", Value::from("text")), ("text", text.into())])
}
