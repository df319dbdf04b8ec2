//! What a server answers to a call, as a reply or a fault.

use reach_core::Reply;
use reach_core::json::plain;
use serde_json::{Map, Value, json};

use crate::fault::Fault;

/// How the official TypeScript SDK words a refusal that it makes before the tool runs.
const REFUSED_BY_SDK: &str = "MCP error -32602:";

/// The result in a response.
pub(super) fn unwrap(mut response: Value) -> Result<Value, Fault> {
    let Some(error) = response.get("error").filter(|error| !error.is_null()) else {
        return Some(response["result"].take())
            .filter(Value::is_object)
            .ok_or_else(|| Fault::Failed("its response has no result".to_owned()));
    };
    let words = format!("{} (error {})", plain(&error["message"]), error["code"]);
    Err(match error["code"].as_i64() {
        Some(-32602) => Fault::Rejected(words),
        Some(-32700 | -32600 | -32601 | -32022..=-32020) => Fault::Misconfigured(words),
        _ => Fault::Failed(words),
    })
}

/// With `has_clean_errors`, the operator vouches that a tool which reports an error has changed nothing.
pub(super) fn reply(mut result: Value, has_clean_errors: bool) -> Result<Reply, Fault> {
    if result.get("resultType").is_some_and(|kind| kind != "complete") {
        return Err(Fault::Failed(format!(
            "it answered with a result of the type {}, which was not asked for",
            result["resultType"]
        )));
    }
    let (structured, mut content) = (result["structuredContent"].take(), Vec::new());
    if let Value::Array(blocks) = result["content"].take() {
        content.extend(blocks.into_iter().filter(|block| block["type"].is_string()));
    }
    let texts: Vec<&str> =
        content.iter().filter(|block| block["type"] == "text").filter_map(|block| block["text"].as_str()).collect();
    let text = texts.join("\n");
    if result["isError"] == true {
        let words = if text.is_empty() { structured.to_string() } else { text };
        return Err(if has_clean_errors || words.starts_with(REFUSED_BY_SDK) {
            Fault::Rejected(words)
        } else {
            Fault::Declined(words)
        });
    }
    // Most servers give their JSON only as text. Hidden fields and `result` need it as data.
    let told = match serde_json::from_str(&text) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => json,
        _ if texts.is_empty() => Value::Null,
        _ => text.into(),
    };
    let is_bare = texts.len() == 1 && content.len() == 1 && content[0].get("annotations").is_none();
    if is_bare && (structured.is_null() || structured == told) {
        content.clear();
    }
    Ok(Reply { content, ..if structured.is_null() { told } else { structured }.into() })
}

/// Makes `params` those of the round that follows `result`. Nobody is asked, so each question is declined.
pub(super) fn decline_input(result: &Value, params: &mut Value) {
    let questions = result["inputRequests"].as_object().into_iter().flat_map(Map::keys);
    let answers: Map<String, Value> = questions.map(|name| (name.clone(), json!({ "action": "decline" }))).collect();
    let next = [
        ("requestState", result.get("requestState").cloned()),
        ("inputResponses", (!answers.is_empty()).then(|| answers.into())),
    ];
    for (name, value) in next {
        params.as_object_mut().map(|params| params.shift_remove(name));
        value.into_iter().for_each(|value| params[name] = value);
    }
}
