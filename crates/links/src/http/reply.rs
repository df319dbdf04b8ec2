//! Turns an upstream's answer into data, or into a failure that a model can act on.

use base64::prelude::{BASE64_STANDARD, Engine};
use mime::Mime;
use reach_core::text::{clip, one_line};
use reach_core::{Code, Delivery, Failure, LinkError, Reply};
use reach_openapi::Encoding;
use reqwest::header;
use serde_json::Value;

use super::echoes::Echoes;
use super::exchange::{Answer, may_have_run};

const MESSAGE_LENGTH: usize = 1000;

/// `declared` holds the media types that the operation says it answers with.
pub(super) fn interpret(
    mut answer: Answer,
    receptor: &str,
    echoes: &Echoes,
    declared: &[String],
) -> Result<Reply, LinkError> {
    let media_type =
        answer.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse::<Mime>().ok());
    let text = decode(&answer.body, media_type.as_ref());
    if !answer.status.is_success() {
        let lossy = || String::from_utf8_lossy(&answer.body).into_owned();
        return Err(refusal(&answer, &text.unwrap_or_else(lossy), receptor, echoes));
    }
    let essence = media_type.as_ref().map_or("", Mime::essence_str);
    let labelled = media_type.as_ref().map(|_| Encoding::of(essence));
    let is_structured = |text: &String| text.trim_start().starts_with(['{', '[']);
    let is_textual = |text: &String| {
        labelled != Some(Encoding::Binary) || (essence.starts_with("application/") && is_structured(text))
    };
    let Some(text) = text.filter(|text| text.is_empty() || (is_textual(text) && !text.contains('\0'))) else {
        let media_type = if essence.is_empty() { "application/octet-stream" } else { essence };
        echoes.mask_bytes(&mut answer.body);
        return Ok(Reply {
            data: BASE64_STANDARD.encode(&answer.body).into(),
            media_type: Some(media_type.to_owned()),
        });
    };
    let nonsense = |what: String| {
        let message = format!("{} answered {} with {what}.", receptor, answer.status);
        may_have_run(Failure::new(
            Code::UpstreamError,
            message,
            "Tell the gateway's operator: `base_url` may be wrong, or a proxy or a sign-in page is in the way.",
        ))
    };
    let is_declared = |wanted: &str| declared.iter().any(|media_type| media_type.starts_with(wanted));
    // Many servers label JSON as text or HTML, unless they are told otherwise.
    let may_be_json = labelled == Some(Encoding::Json)
        || (is_structured(&text) && (essence.is_empty() || !is_declared(essence) || is_declared("application/json")));
    let mut data = match may_be_json.then(|| serde_json::from_str(&text)) {
        _ if text.trim().is_empty() => Value::Null,
        Some(Ok(data)) => data,
        _ if is_html(&text, essence) && !is_declared("text/html") => {
            return Err(nonsense(format!("an HTML page{} instead of data", title(&text, echoes))));
        }
        Some(Err(error)) if labelled == Some(Encoding::Json) && is_structured(&text) => {
            return Err(nonsense(format!("JSON that cannot be read ({error})")));
        }
        _ => text.into(),
    };
    echoes.mask_data(&mut data);
    Ok(Reply { data, media_type: None })
}

/// The body as text in its declared charset, unless it is no such text.
fn decode(body: &[u8], media_type: Option<&Mime>) -> Option<String> {
    let charset = media_type.and_then(|media_type| media_type.get_param(mime::CHARSET));
    let encoding = charset.and_then(|charset| encoding_rs::Encoding::for_label(charset.as_str().as_bytes()));
    let (text, _, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(body);
    (!is_malformed).then(|| text.into_owned())
}

fn refusal(answer: &Answer, body: &str, receptor: &str, echoes: &Echoes) -> LinkError {
    let wait = answer.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    let later =
        wait.map_or_else(|| "Try again in a little while.".to_owned(), |seconds| format!("Try again in {seconds} s."));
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
        404 | 410 => (
            Code::UpstreamRejected,
            Delivery::Refused,
            false,
            "Check the id with the user, or look it up with another tool.",
        ),
        408 | 504 => (Code::Timeout, Delivery::MayHaveRun, true, later.as_str()),
        409 | 412 => (
            Code::UpstreamRejected,
            Delivery::Refused,
            false,
            "Read the present state first; it may differ from what was assumed.",
        ),
        429 => (Code::UpstreamRejected, Delivery::Refused, true, later.as_str()),
        400..=499 => (
            Code::UpstreamRejected,
            Delivery::Refused,
            false,
            "Correct the arguments as the message says. The same call would be refused again.",
        ),
        503 => (Code::UpstreamError, Delivery::Refused, true, later.as_str()),
        _ => (Code::UpstreamError, Delivery::MayHaveRun, true, later.as_str()),
    };
    let said = match serde_json::from_str::<Value>(body) {
        Ok(json) => format!(": {}", quote(&json.to_string(), echoes)),
        Err(_) if body.trim().is_empty() => ".".to_owned(),
        Err(_) if is_html(body, "") => format!(" with an HTML page{}.", title(body, echoes)),
        Err(_) => format!(": {}", quote(body, echoes)),
    };
    let failure = Failure {
        retryable,
        ..Failure::new(code, format!("{} answered {}{said}", receptor, answer.status), suggestion)
    };
    LinkError { failure, delivery: if answer.follows_write { Delivery::MayHaveRun } else { delivery } }
}

fn is_html(text: &str, essence: &str) -> bool {
    let start = clip(text.trim_start(), 20).to_lowercase();
    start.starts_with("<!doctype html")
        || start.starts_with("<html")
        || (essence == "text/html" && start.starts_with('<'))
}

fn title(page: &str, echoes: &Echoes) -> String {
    let title = page.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    title.map(|(title, _)| format!(" titled \"{}\"", clip(&quote(title, echoes), 100))).unwrap_or_default()
}

/// An upstream's own words, without any secret that they echo, on one line and bounded.
fn quote(text: &str, echoes: &Echoes) -> String {
    clip(&one_line(&echoes.mask_message(text)), MESSAGE_LENGTH)
}
