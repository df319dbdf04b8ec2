//! ReachLink carries a call to another agent, and ReachBack carries its result home.

use reach_core::json::plain;
use reach_core::names::AGENT_SCHEME;
use reach_core::text::clip;
use reach_core::{Code, Delivery, Failure, LinkError, Permit, Reply, Sequel, Services, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AgentLink, News, has_standing_writes};
use crate::attempt::Attempt;
use crate::fault::{Fault, quote};
use crate::http::{Post, encode};

const JSON: &str = "application/json";

pub(super) async fn send(
    link: &AgentLink,
    permit: &Permit,
    services: &Services,
    attempt: &Attempt,
) -> Result<Reply, Fault> {
    let mut context = link.delegated(permit, &services.name);
    let mut envelope = json!({
        "call_id": permit.call_id(),
        "trace_id": context.trace_id.take(),
        "initiator": format!("{AGENT_SCHEME}{}", services.name),
        "target": format!("{AGENT_SCHEME}{}", link.target),
        "operation": link.operation,
        "arguments": link.renames.restore(permit.arguments()),
        "handoff": context.handoff.take(),
        "chain": context.chain.take(),
        "context": context,
    });
    if link.wants_callback
        && let Some(url) = &services.reply_url
    {
        envelope["callback"] = json!(url);
    }
    let back = link.upstream.ask(&Post::json(&envelope, JSON), attempt).await?;
    read(link, permit, back, attempt).map_err(Fault::Failed)?
}

pub(super) async fn follow(link: &AgentLink, permit: &Permit, sequel: Sequel<'_>, attempt: &Attempt) -> News {
    let path = |handle: &Value| format!("/{}", encode(&plain(handle)));
    let back = match sequel {
        Sequel::Heard(_, body) => body.clone(),
        Sequel::Cancel(handle) => {
            link.upstream.ask(&Post { path: path(handle) + "/cancel", ..Post::json(&json!({}), JSON) }, attempt).await?
        }
        Sequel::Poll(handle) => {
            let mut url = link.upstream.base_url.clone();
            url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), path(handle)));
            link.upstream.get(&url, attempt).await?
        }
    };
    read(link, permit, back, attempt).map_err(|why| {
        Failure::new(Code::UpstreamError, format!("This is no ReachBack for the call: {why}."), "").into()
    })
}

/// What a ReachBack says, or why it is none for this call.
fn read(link: &AgentLink, permit: &Permit, mut back: Value, attempt: &Attempt) -> Result<Result<Reply, Fault>, String> {
    if back["call_id"] != permit.call_id() || back["trace_id"].as_str() != permit.context().trace_id.as_deref() {
        return Err("its answer does not have this call's `call_id` and `trace_id`".to_owned());
    }
    let mut result = back["result"].take();
    let status = Status::deserialize(&result["status"]).map_err(|_| "its answer has no `result` with a `status`")?;
    let text = |value: &Value| value.as_str().map(str::to_owned);
    Ok(match status {
        Status::Pending => Ok(link.later(result["call_id"].as_str().unwrap_or(permit.call_id()).into())),
        Status::Success => Ok(Reply {
            // Whoever ran it in the end, even if it was handed on.
            executor: text(&result["executor"]).or(text(&back["executor"])).map(|name| clip(&name, 200)),
            media_type: text(&result["media_type"]),
            content: result["content"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|block| block["type"].is_string())
                .cloned()
                .collect(),
            note: text(&result["note"]),
            location: text(&result["location"]),
            is_partial: result["degraded"] == true,
            ..result["data"].take().into()
        }),
        _ => Err(refusal(link, status, &result, attempt).into()),
    })
}

fn refusal(link: &AgentLink, status: Status, result: &Value, attempt: &Attempt) -> LinkError {
    let error = &result["error"];
    let masker = attempt.masker();
    let told = |key: &str| quote(error[key].as_str().unwrap_or_default(), &masker);
    let (code, suggestion) =
        match (Code::deserialize(&error["code"]).ok().filter(|code| code.status() == status), status) {
            // To this gateway's caller, that code would mean that the tool here is missing.
            (Some(Code::ToolNotAvailable), _) => (
                Code::Forbidden,
                "Tell the gateway's operator: a role of the same name must allow it there too.".to_owned(),
            ),
            (_, Status::Unknown) => (Code::UpstreamError, told("suggestion")),
            (Some(code), _) => (code, told("suggestion")),
            (None, Status::NeedsInput) => (Code::InvalidArguments, told("suggestion")),
            (None, Status::Denied) => (Code::Forbidden, told("suggestion")),
            (None, _) => (Code::UpstreamRejected, told("suggestion")),
        };
    let failure = Failure {
        retryable: error["retryable"] == true,
        retry_after_ms: error["retry_after_ms"].as_u64(),
        url: error["url"].as_str().map(str::to_owned),
        questions: Deserialize::deserialize(&result["questions"]).unwrap_or_default(),
        ..Failure::new(code, format!("{} answered: {}", link.target, told("message")), suggestion)
    };
    let delivery = match status {
        Status::Unknown if result["answered"] != true => Delivery::MayHaveRun,
        _ if has_standing_writes(result) => Delivery::Interrupted,
        Status::Unknown => Delivery::Declined,
        _ => Delivery::Refused,
    };
    LinkError { failure, delivery }
}
