//! Turns an upstream's answer into data, or into a failure that a model can act on.

mod decoding;
mod page;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::fmt::rfc2822::DateTimeParser;
use mime::Mime;
use reach_core::text::clip;
use reach_core::{Clock, Code, Data, Delivery, Failure, LinkError, Reply, SystemClock, millis};
use reach_openapi::Encoding;
use reqwest::header;
use serde_json::Value;

pub(crate) use self::decoding::parse_json;
pub(super) use self::decoding::parse_media_type;
use self::decoding::{decode, decompress};
use self::page::is_html;
use super::exchange::{Answer, limits, may_have_run};
use crate::echoes::Echoes;
use crate::fault::{CORRECT, LOOK_UP, quote, too_large};

/// `declared` holds the media types that the operation says it answers with.
pub(super) fn interpret(
    mut answer: Answer,
    receptor: &str,
    echoes: &Echoes,
    declared: &[String],
    limit: usize,
) -> Result<Reply, LinkError> {
    let status = answer.status;
    let nonsense = |what: String| {
        may_have_run(Failure::new(
            Code::UpstreamError,
            format!("{receptor} answered {status} with {what}."),
            "Tell the gateway's operator: `base_url` may be wrong, or a proxy or a sign-in page is in the way.",
        ))
    };
    let header = |name| answer.headers.get(name).and_then(|value| value.to_str().ok());
    let media_type = header(header::CONTENT_TYPE).and_then(parse_media_type);
    match header(header::CONTENT_ENCODING).and_then(|coding| decompress(&answer.body, coding, limits(limit).of(status)))
    {
        Some(body) if !status.is_success() => answer.body = body.unwrap_or_default(),
        Some(Ok(body)) if body.len() > limit => return Err(too_large(receptor, limit)),
        Some(Ok(body)) => answer.body = body,
        Some(Err(error)) => return Err(nonsense(format!("compressed data that cannot be read ({error})"))),
        None => {}
    }
    let (text, is_malformed) = decode(&answer.body, media_type.as_ref());
    if !status.is_success() {
        return Err(refusal(&answer, &text, receptor, echoes));
    }
    let essence = media_type.as_ref().map_or("", Mime::essence_str);
    let labelled = media_type.as_ref().map(|_| Encoding::of(essence));
    let is_structured = |text: &String| text.trim_start().starts_with(['{', '[']);
    let is_textual = |text: &String| {
        labelled != Some(Encoding::Binary) || (essence.starts_with("application/") && is_structured(text))
    };
    let is_declared = |wanted: &str| declared.iter().any(|media_type| media_type.starts_with(wanted));
    // Many servers label JSON as text or HTML, unless they are told otherwise.
    let may_be_json = labelled == Some(Encoding::Json)
        || (is_structured(&text) && (essence.is_empty() || !is_declared(essence) || is_declared("application/json")));
    let masked = |mut value: Value| {
        echoes.mask_data(&mut value);
        Data::from(value)
    };
    let as_it_is = || (!echoes.may_occur_in(&text)).then(|| Data::kept_as_text(&text))?;
    let json = may_be_json.then(|| as_it_is().map_or_else(|| parse_json(&text).map(masked), Ok));
    let is_readable = !is_malformed || matches!(json, Some(Ok(_)));
    if !text.is_empty() && (!is_readable || !is_textual(&text) || text.contains('\0')) {
        let media_type = if essence.is_empty() { "application/octet-stream" } else { essence };
        echoes.mask_bytes(&mut answer.body);
        return Ok(Reply {
            data: Value::from(BASE64_STANDARD.encode(&answer.body)).into(),
            media_type: Some(media_type.to_owned()),
            ..Reply::default()
        });
    }
    let data = match json {
        _ if text.trim().is_empty() => Data::default(),
        Some(Ok(data)) => data,
        _ if is_html(&text, essence) && !is_declared("text/html") => {
            return Err(nonsense(format!("an HTML page{} instead of data", gist(&text, echoes))));
        }
        Some(Err(error)) if labelled == Some(Encoding::Json) && is_structured(&text) => {
            return Err(nonsense(format!("JSON that cannot be read ({error})")));
        }
        _ => masked(text.into()),
    };
    Ok(Reply { data, ..Reply::default() })
}

fn refusal(answer: &Answer, body: &str, receptor: &str, echoes: &Echoes) -> LinkError {
    let wait = retry_after(answer);
    let later = wait.map_or_else(
        || "Try again in a little while.".to_owned(),
        |wait| format!("Try again in {} s.", wait.as_secs()),
    );
    let (code, delivery, retryable, suggestion) = match answer.status.as_u16() {
        302 | 303 => (
            Code::UpstreamError,
            Delivery::MayHaveRun,
            false,
            "Tell the gateway's operator: `base_url` or the credential may be out of date.",
        ),
        300..=399 => (
            Code::UpstreamRejected,
            Delivery::Refused,
            false,
            "Tell the gateway's operator: `base_url` may be out of date.",
        ),
        401 | 407 => (
            Code::UpstreamAuth,
            Delivery::Refused,
            false,
            "The gateway's credential was refused. Tell its operator; other arguments will not help.",
        ),
        403 => (
            Code::UpstreamAuth,
            Delivery::Refused,
            false,
            "The gateway's credential does not allow this. Tell the user, and do not try again.",
        ),
        404 | 410 => (Code::UpstreamRejected, Delivery::Absent, false, LOOK_UP),
        408 | 504 => (Code::Timeout, Delivery::MayHaveRun, true, later.as_str()),
        409 | 412 => (
            Code::UpstreamRejected,
            Delivery::Refused,
            false,
            "Read the present state first; it may differ from what was assumed.",
        ),
        429 => (Code::UpstreamRejected, Delivery::Refused, true, later.as_str()),
        400..=499 => (Code::UpstreamRejected, Delivery::Refused, false, CORRECT),
        503 => (Code::UpstreamError, Delivery::Refused, true, later.as_str()),
        _ => (Code::UpstreamError, Delivery::MayHaveRun, true, later.as_str()),
    };
    let said = match parse_json(body) {
        Ok(json) => format!(": {}", quote(&json.to_string(), echoes)),
        Err(_) if body.trim().is_empty() => ".".to_owned(),
        Err(_) if is_html(body, "") => format!(" with an HTML page{}.", gist(body, echoes)),
        Err(_) => format!(": {}", quote(body, echoes)),
    };
    let failure = Failure {
        retryable,
        retry_after_ms: wait.filter(|_| retryable).map(millis),
        ..Failure::new(code, format!("{} answered {}{said}", receptor, answer.status), suggestion)
    };
    LinkError { failure, delivery: if answer.follows_write { Delivery::MayHaveRun } else { delivery } }
}

fn gist(html: &str, echoes: &Echoes) -> String {
    let titled = page::title(html).map(|title| format!(" titled \"{}\"", clip(&quote(&title, echoes), 100)));
    let saying = || page::words(html).map(|words| format!(" that says \"{}\"", clip(&quote(&words, echoes), 300)));
    titled.or_else(saying).unwrap_or_default()
}

/// A date is taken against the reply's own `Date`, so that the two clocks need not agree.
pub(super) fn retry_after(answer: &Answer) -> Option<Duration> {
    let text = |name| answer.headers.get(name)?.to_str().ok().map(str::trim);
    let moment = |name| DateTimeParser::new().parse_timestamp(text(name)?).ok();
    let by_date = || {
        moment(header::RETRY_AFTER)?
            .duration_since(moment(header::DATE).unwrap_or_else(|| SystemClock.now()))
            .try_into()
            .ok()
    };
    text(header::RETRY_AFTER)?.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(by_date)
}
