//! ReachLink carries a call to another agent, and ReachBack carries its result home.

use reach_core::json::plain;
use reach_core::names::AGENT_SCHEME;
use reach_core::text::clip;
use reach_core::{
    Advice, Code, Delivery, Failure, FollowUp, LinkError, Message, Page, Permit, Reply, Services, Status,
};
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

pub(super) async fn follow(link: &AgentLink, permit: &Permit, follow_up: FollowUp<'_>, attempt: &Attempt) -> News {
    let path = |handle: &Value| format!("/{}", encode(&plain(handle)));
    let back = match follow_up {
        FollowUp::Posted(_, body) => body.clone(),
        FollowUp::Cancel(handle) => {
            link.upstream.ask(&Post { path: path(handle) + "/cancel", ..Post::json(&json!({}), JSON) }, attempt).await?
        }
        FollowUp::Poll(handle) => {
            let mut url = link.upstream.base_url.clone();
            url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), path(handle)));
            link.upstream.get(&url, attempt).await?
        }
    };
    read(link, permit, back, attempt)
        .map_err(|why| Failure::new(Code::UpstreamError, Message::NoReachBack { why }, Advice::Nothing).into())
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
            page: Page::deserialize(&result["page"]).ok(),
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
    let its_advice = Advice::Quoted { words: told("suggestion").into() };
    let message = Message::AgentAnswered { agent: link.target.clone(), words: told("message").into() };
    let (code, advice) = match (Code::deserialize(&error["code"]).ok().filter(|code| code.status() == status), status) {
        // To this gateway's caller, that code would mean that the tool here is missing.
        (Some(Code::ToolNotAvailable), _) => (Code::Forbidden, Advice::AllowRoleThere),
        (_, Status::Unknown) => (Code::UpstreamError, its_advice),
        (Some(code), _) => (code, its_advice),
        (None, Status::NeedsInput) => (Code::InvalidArguments, its_advice),
        (None, Status::Denied) => (Code::Forbidden, its_advice),
        (None, _) => (Code::UpstreamRejected, its_advice),
    };
    let failure = Failure {
        retryable: error["retryable"] == true,
        retry_after_ms: error["retry_after_ms"].as_u64(),
        url: error["url"].as_str().map(str::to_owned),
        questions: Deserialize::deserialize(&result["questions"]).unwrap_or_default(),
        ..Failure::new(code, message, advice)
    };
    let delivery = match status {
        Status::Unknown if result["answered"] != true => Delivery::MayHaveRun,
        _ if has_standing_writes(result) => Delivery::Interrupted,
        Status::Unknown => Delivery::Declined,
        _ => Delivery::Refused,
    };
    LinkError { failure, delivery }
}
