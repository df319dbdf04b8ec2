//! One JSON request to a chat platform.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use reach_core::text::{clip, one_line};
use reach_outbound::{Network, cause, read_body};
use reqwest::Method;
use serde_json::Value;
use url::Url;

/// A notice may take two requests, and the outbox leaves it to this process for 15 s.
const REQUEST_TIME: Duration = Duration::from_secs(7);

const REPLY_BYTES: usize = 256 << 10;

/// The reply, or null if that is no JSON. Platforms report most errors inside a 200, which is for the caller to see.
pub(crate) async fn request(
    network: &Network,
    method: Method,
    url: Url,
    token: Option<&str>,
    body: &Value,
) -> Result<Value, String> {
    let mut request = network.client(&url).timeout(REQUEST_TIME).build().map_err(cause)?.request(method, url);
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    let request = request.header("content-type", "application/json; charset=utf-8").body(body.to_string());
    let response = request.send().await.map_err(cause)?;
    let status = response.status();
    let reply = read_body(response, REPLY_BYTES).await.map_err(cause)?;
    if !status.is_success() {
        return Err(format!("it answered {status}: {}", clip(&one_line(&String::from_utf8_lossy(&reply)), 200)));
    }
    Ok(serde_json::from_slice(&reply).unwrap_or_default())
}

/// `reply`, unless its member `code` is anything but 0. Then its member `message` says why.
pub(crate) fn unless_coded(reply: Value, code: &str, message: &str) -> Result<Value, String> {
    if reply[code] == 0 {
        Ok(reply)
    } else {
        Err(format!("it answered {} {}", reply[code], clip(&reply[message].to_string(), 200)))
    }
}

/// The URL with these `segments` after those of `base`.
pub(crate) fn below(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// An HMAC-SHA-256, in base64.
pub(crate) fn signature(key: &str, message: &str) -> String {
    BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), message.as_bytes()))
}
