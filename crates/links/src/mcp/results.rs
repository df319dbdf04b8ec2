//! What a server answers to a call, as a reply or a fault.

use reach_core::Reply;
use reach_core::json::plain;
use serde_json::{Map, Value, json};

use crate::fault::Fault;

/// How the official TypeScript SDK begins an error of its own, and words those that come before the tool runs.
const SDK_ERROR: &str = "MCP error -32602: ";
const BEFORE_THE_TOOL: [&str; 2] = ["Input validation error", "Invalid arguments for tool"];

/// SDKs check a tool's result after it has run, and report a misfit just as they do wrong arguments.
const AFTER_THE_TOOL: [&str; 4] = ["output validation", "output schema", "outputschema", "structured content"];

/// The result in a response.
pub(super) fn unwrap(mut response: Value) -> Result<Value, Fault> {
    let Some(error) = response.get("error").filter(|error| !error.is_null()) else {
        return Some(response["result"].take())
            .filter(Value::is_object)
            .ok_or_else(|| Fault::Failed("its response has no result".to_owned()));
    };
    let words = format!("{} (error {})", plain(&error["message"]), error["code"]);
    Err(match error["code"].as_i64() {
        Some(-32602) if !has_run(&words) => Fault::Rejected(words),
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
        let details = Some(structured.to_string()).filter(|details| !structured.is_null() && *details != text);
        let words = [text].into_iter().chain(details).collect::<Vec<_>>().join(" ");
        let is_early =
            words.strip_prefix(SDK_ERROR).is_some_and(|rest| BEFORE_THE_TOOL.iter().any(|lead| rest.starts_with(lead)));
        return Err(if (has_clean_errors || is_early) && !has_run(&words) {
            Fault::Rejected(words)
        } else {
            Fault::Declined(words)
        });
    }
    // Most servers give their JSON only as text. Hidden fields and `result` need it as data.
    let as_json =
        |text: &str| serde_json::from_str(text).ok().filter(|json: &Value| json.is_object() || json.is_array());
    let told = match (as_json(&text), texts.iter().map(|text| as_json(text)).collect::<Option<Vec<_>>>()) {
        _ if texts.is_empty() => Value::Null,
        (Some(json), _) => json,
        (None, Some(items)) => items.into(),
        (None, None) => text.into(),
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

fn has_run(words: &str) -> bool {
    AFTER_THE_TOOL.iter().any(|sign| words.to_lowercase().contains(sign))
}
