//! Forms that a client of revision 2026-07-28 shows its user: to confirm a call, or to supply arguments.
//!
//! The client then makes the call again with the answers. `requestState` needs no signature: it
//! names a stored call and that call's own single-use token, or else grants nothing.

use reach_catalog::{Catalog, Tool};
use reach_core::json::plain;
use reach_core::{ActionResult, Context, Question, Verdict};
use serde_json::{Map, Value, json};

use super::message::Request;

const CONFIRM: &str = "confirm";
const ARGUMENTS: &str = "arguments";

/// The user's answer to a held call.
pub(super) struct Confirmation<'a> {
    pub(super) call_id: &'a str,
    pub(super) token: &'a str,
    /// Absent if they closed the form.
    pub(super) verdict: Option<Verdict>,
}

impl<'a> Confirmation<'a> {
    pub(super) fn in_retry(request: &'a Request) -> Option<Self> {
        let (call_id, token) = request.params["requestState"].as_str()?.split_once(':')?;
        let response = &request.params["inputResponses"][CONFIRM];
        let verdict = match (response["action"].as_str(), response["content"][CONFIRM].as_bool()) {
            (Some("accept"), Some(true)) => Some(Verdict::Approved),
            (Some("accept"), Some(false)) | (Some("decline"), _) => Some(Verdict::Rejected),
            _ => None,
        };
        Some(Self { call_id, token, verdict })
    }
}

/// `arguments` with what the user entered, which is then checked like anything that a model sends.
pub(super) fn with_answers(mut arguments: Value, request: &Request) -> Value {
    let response = &request.params["inputResponses"][ARGUMENTS];
    if response["action"] == "accept" && takes_answers(&arguments) {
        for (name, answer) in response["content"].as_object().into_iter().flatten() {
            arguments[name] = answer.clone();
        }
    }
    arguments
}

/// `context`, with what the user entered among their words. Otherwise a value that was asked for because of its
/// origin would still have none.
pub(super) fn with_words(mut context: Context, catalog: &Catalog, tool: &str, request: &Request) -> Context {
    let response = &request.params["inputResponses"][ARGUMENTS];
    let needs_origins = catalog.tool(tool).is_some_and(|tool| tool.safeguards.origins.are_demanded());
    let Some(answers) = response["content"].as_object().filter(|_| response["action"] == "accept" && needs_origins)
    else {
        return context;
    };
    let earlier = context.decision.as_ref().and_then(|decision| decision.words.clone());
    // The answers alone would not pass for a request of the tool.
    if earlier.is_none() && catalog.router.refuse_below.is_some() {
        return context;
    }
    let words: Vec<String> = earlier.into_iter().chain(answers.values().map(plain)).collect();
    context.decision.get_or_insert_default().words = Some(words.join("\n"));
    context
}

/// The form that `result` calls for, if the client can show one. Nobody is asked the same thing twice in a row.
pub(super) fn form_for(result: &ActionResult, tool: &Tool, request: &Request, takes_answers: bool) -> Option<Value> {
    if !request.takes_forms() || Confirmation::in_retry(request).is_some() {
        return None;
    }
    if let Some(approval) = &result.approval {
        let state = format!("{}:{}", result.call_id, approval.confirm_token.as_ref()?);
        let message = format!("{}\n\n{:#}", approval.summary, approval.arguments.as_ref()?);
        let fields = Map::from_iter([(CONFIRM.to_owned(), json!({ "type": "boolean", "title": approval.summary }))]);
        return Some(form(CONFIRM, &state, &message, &fields));
    }
    let is_first_round = request.params["requestState"].is_null() && takes_answers;
    let fields: Map<_, _> = result
        .questions
        .iter()
        .map(|question| Some((question.field.clone(), field(question, tool)?)))
        .collect::<Option<_>>()?;
    let message = result.questions.iter().map(|question| question.question.as_str()).collect::<Vec<_>>().join("\n");
    (is_first_round && !fields.is_empty()).then(|| form(ARGUMENTS, ARGUMENTS, &message, &fields))
}

pub(super) fn takes_answers(arguments: &Value) -> bool {
    arguments.is_object() || arguments.is_null()
}

/// A form holds only flat values, and must never ask for a secret.
fn field(question: &Question, tool: &Tool) -> Option<Value> {
    let offered = tool.contract.offered().published();
    let schema = offered["properties"].get(&question.field)?;
    let schema = schema["$ref"].as_str().and_then(|place| offered.pointer(place.strip_prefix('#')?)).unwrap_or(schema);
    if tool.safeguards.sensitive.cover(&question.field) || schema["format"] == "password" || schema["writeOnly"] == true
    {
        return None;
    }
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let is_choice = !question.choices.is_empty() && question.choices.iter().all(Value::is_string);
    let mut field = match kinds.iter().filter_map(Value::as_str).find(|kind| *kind != "null") {
        Some("string") | None if is_choice => json!({ "type": "string", "enum": question.choices }),
        Some(kind @ ("string" | "integer" | "number" | "boolean")) => json!({ "type": kind }),
        _ => return None,
    };
    field["description"] = json!(question.question);
    Some(field)
}

fn form(key: &str, state: &str, message: &str, fields: &Map<String, Value>) -> Value {
    let schema = json!({ "type": "object", "properties": fields, "required": fields.keys().collect::<Vec<_>>() });
    let ask = json!({ "method": "elicitation/create", "params": { "mode": "form", "message": message, "requestedSchema": schema } });
    json!({ "inputRequests": { key: ask }, "requestState": state })
}
