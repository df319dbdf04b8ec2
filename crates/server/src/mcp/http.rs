//! MCP over Streamable HTTP. An answer is plain JSON, unless progress comes before it.

use std::borrow::Cow;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{self, PollNext, StreamExt};
use reach_core::json;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::Handler;
use super::message::{McpError, McpResult, Request, VERSION_KEY, id_of, response};
use crate::context::Envelope;
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::input;
use crate::problem::Problem;

const VERSION: &str = "MCP-Protocol-Version";
const METHOD: &str = "Mcp-Method";
const NAME: &str = "Mcp-Name";

const NOTICES: usize = 64;

pub(crate) async fn post(
    State(engine): Shared,
    Authenticated(caller): Authenticated,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let limits = engine.catalog().settings.limits;
    let envelope = Envelope::read(&headers)?;
    let message = input::json(&input::body(body, limits).await?, limits).map_err(McpError::unreadable);
    let id = message.as_ref().map(id_of).unwrap_or_default();
    let request = match message.and_then(|message| read(message, &headers)) {
        Ok(Some(request)) => request,
        Ok(None) => return Ok(StatusCode::ACCEPTED.into_response()),
        Err(error) => return Ok(whole(id, Err(error))),
    };
    let takes_progress = request.progress_token().is_some()
        && header(&headers, "accept").is_some_and(|accepted| accepted.contains("text/event-stream"));
    let channel = if takes_progress { Some(mpsc::channel(NOTICES)) } else { None };
    let (notices, heard) = channel.unzip();
    // The headers keep the connection's whole buffer from being used again while the call waits.
    drop(headers);
    let share = engine.memory().current_share();
    let answer = async move { Handler { engine: &engine, caller: &caller, envelope, notices }.answer(request).await };
    let Some(mut heard) = heard else {
        return Ok(whole(id, answer.await));
    };

    let mut answer = Box::pin(answer);
    let first = tokio::select! {
        biased;
        Some(notice) = heard.recv() => notice,
        answer = &mut answer => return Ok(whole(id, answer)),
    };
    let notices = stream::iter([first]).chain(stream::poll_fn(move |context| heard.poll_recv(context)));
    // The stream outlasts this handler, and the request's memory must last as long.
    let last = stream::once(share.run(async move { json!(response(id, answer.await)) }));
    let messages = stream::select_with_strategy(notices, last, |(): &mut ()| PollNext::Left);
    Ok(Sse::new(messages.map(|message| Event::default().json_data(message))).into_response())
}

fn whole(id: Value, answer: Result<McpResult, McpError>) -> Response {
    let status = answer.as_ref().map_or_else(|error| error.status, |_| StatusCode::OK);
    let media_type = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    (status, media_type, Body::from(json::compact(&response(id, answer)))).into_response()
}

/// The headers that must go with `message` in revision 2026-07-28.
pub fn routing_headers(message: &Value) -> Vec<(&'static str, String)> {
    let encode = |text: &str| {
        let is_plain = text.chars().all(|c| c.is_ascii_graphic()) && !text.starts_with("=?base64?");
        if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
    };
    let headers = routing(message["method"].as_str().unwrap_or_default(), &message["params"]);
    headers.into_iter().map(|(name, value)| (name, encode(value))).collect()
}

fn routing<'a>(method: &'a str, params: &'a Value) -> Vec<(&'static str, &'a str)> {
    let Some(version) = params["_meta"][VERSION_KEY].as_str() else { return Vec::new() };
    let named = match method {
        "tools/call" => params["name"].as_str(),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params["taskId"].as_str(),
        _ => None,
    };
    let name = named.map(|name| (NAME, name));
    [(VERSION, version), (METHOD, method)].into_iter().chain(name).collect()
}

/// A proxy may route or authorize by the headers, so they must not differ from the body.
fn read(message: Value, headers: &HeaderMap) -> Result<Option<Request>, McpError> {
    let Some(request) = Request::read(message, header(headers, VERSION).as_deref())? else { return Ok(None) };
    if request.is_current {
        for (name, value) in routing(&request.method, &request.params) {
            if header(headers, name).as_deref() != Some(value) {
                return Err(McpError::header_mismatch(name));
            }
        }
    }
    Ok(Some(request))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    let text = headers.get(name)?.to_str().ok()?.trim();
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}
