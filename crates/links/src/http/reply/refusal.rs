//! What a status other than 2xx proves, and what a model should do about it.

use std::time::Duration;

use reach_core::advice::{CORRECT, CREDENTIAL, LOOK_UP, PERMISSION};
use reach_core::envelope::{self, Cause};
use reach_core::{Code, Delivery, Failure, LinkError, millis};
use serde_json::Value;

use super::headers::{is_out_of_requests, retry_after, time_to_reset};
use super::page::is_html;
use super::{gist, parse_json};
use crate::fault::quote;
use crate::http::response::BufferedResponse;
use crate::masking::SecretMasker;

pub(super) fn of(response: &BufferedResponse, body: &str, receptor: &str, masker: &SecretMasker) -> LinkError {
    let json = parse_json(body).ok();
    let said = match &json {
        Some(json) => format!(": {}", quote(&json.to_string(), masker)),
        None if body.trim().is_empty() => ".".to_owned(),
        None if is_html(body, "") => format!(" with an HTML page{}.", gist(body, masker)),
        None => format!(": {}", quote(body, masker)),
    };
    let message = format!("{receptor} answered {}{said}", response.status);
    // This answers the read that a write pointed to, so the write itself has been done in whole or in part.
    let delivery = if response.follows_write { Delivery::MayHaveRun } else { delivery(response, json.as_ref()) };
    let told = if json.is_some() || is_html(body, "") { json } else { Some(body.into()) };
    LinkError { failure: failure(response, told.as_ref(), message), delivery }
}

/// Only the statuses that are known to come before the work count as a refusal.
fn delivery(response: &BufferedResponse, json: Option<&Value>) -> Delivery {
    match response.status.as_u16() {
        404 | 410 => Delivery::Absent,
        301 | 304 | 307 | 308 => Delivery::Refused,
        // Without a condition in the request, this is an application's own error. Gitea gives it halfway through an edit.
        412 if !response.is_conditional => Delivery::Declined,
        // Some APIs give this status to every error, also to a fault of their own.
        400 if json.is_some_and(|json| envelope::names_internal_error(&json.to_string())) => Delivery::Declined,
        400..=403 | 405 | 407 | 409 | 411..=417 | 421..=423 | 425 | 426 | 428 | 429 | 431 | 451 => Delivery::Refused,
        // Frameworks find out that they cannot write the result only once they have one.
        406 => Delivery::Interrupted,
        // Proxies give these for a connection that timed out or was closed.
        408 | 444 | 460 | 499 => Delivery::MayHaveRun,
        418..=498 | 500 | 501 | 507 => Delivery::Declined,
        // Proxies response 503 for a lost reply, with a page or a line of text. An application's own has JSON, but so may theirs.
        503 if json.is_some_and(Value::is_object) => Delivery::Unavailable,
        _ => Delivery::MayHaveRun,
    }
}

/// `body` is the JSON or the plain text of the response.
fn failure(response: &BufferedResponse, body: Option<&Value>, message: String) -> Failure {
    let status = response.status.as_u16();
    // Some APIs give every error one status, and its cause in the body.
    let cause = if matches!(status, 400 | 403) { body.map(envelope::cause_in) } else { None };
    let wait = retry_after(response);
    let is_throttled = status == 429
        || (status == 403 && (wait.is_some() || is_out_of_requests(response)))
        || cause == Some(Cause::Throttled);
    let lasting = |code, suggestion: &str| Failure::new(code, message.clone(), suggestion);
    match status {
        _ if is_throttled => {
            let wait = wait.or_else(|| time_to_reset(response));
            passing(Code::UpstreamRejected, message, "This is the upstream's rate limit. ", wait)
        }
        302 | 303 => lasting(
            Code::UpstreamError,
            "Tell the gateway's operator: `base_url` or the credential may be out of date.",
        ),
        300..=399 => lasting(Code::UpstreamRejected, "Tell the gateway's operator: `base_url` may be out of date."),
        401 | 407 => lasting(Code::UpstreamAuth, CREDENTIAL),
        _ if matches!(cause, Some(Cause::StaleToken | Cause::Unauthorized)) => lasting(Code::UpstreamAuth, CREDENTIAL),
        403 => lasting(Code::UpstreamRejected, PERMISSION),
        404 | 410 => lasting(Code::UpstreamRejected, LOOK_UP),
        408 | 504 => passing(Code::Timeout, message, "", wait),
        409 | 412 => {
            lasting(Code::UpstreamRejected, "Read the present state first; it may differ from what was assumed.")
        }
        400 if envelope::names_internal_error(&message) => passing(Code::UpstreamError, message, "", wait),
        400..=499 => lasting(Code::UpstreamRejected, CORRECT),
        _ => passing(Code::UpstreamError, message, "", wait),
    }
}

/// A failure that time cures.
fn passing(code: Code, message: String, lead: &str, wait: Option<Duration>) -> Failure {
    let when = wait.map_or("a little while".to_owned(), |wait| format!("{} s", wait.as_secs()));
    let failure = Failure::new(code, message, format!("{lead}Try again in {when}."));
    Failure { retry_after_ms: wait.map(millis), ..failure.retryable() }
}
