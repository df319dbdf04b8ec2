//! The gateway's cookies, which no script can read.

use axum::http::{HeaderMap, HeaderName, header};
use reach_catalog::Settings;

/// How many flows one browser can have under way.
const MAX_FLOWS: usize = 8;

/// The value of the cookie `name`.
pub(crate) fn get<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|value| std::str::from_utf8(value.as_bytes()).ok());
    lines.flat_map(|line| line.split(';')).find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The secrets in the cookie `name`, newest first. It has one for each flow under way, since each tab may begin its own.
pub(crate) fn flows<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_secret = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    get(headers, name).unwrap_or_default().split('.').filter(is_secret).take(MAX_FLOWS)
}

/// The value of that cookie once the flow with this `secret` has begun.
pub(crate) fn with_flow(headers: &HeaderMap, name: &str, secret: &str) -> String {
    let others = flows(headers, name).filter(|other| *other != secret);
    [secret].into_iter().chain(others).take(MAX_FLOWS).collect::<Vec<_>>().join(".")
}

/// Its value once that flow has ended.
pub(crate) fn without_flow(headers: &HeaderMap, name: &str, secret: &str) -> String {
    flows(headers, name).filter(|other| *other != secret).collect::<Vec<_>>().join(".")
}

/// The header that sets a cookie with these `attributes`.
pub(crate) fn set(settings: &Settings, name: &str, value: &str, attributes: &str) -> (HeaderName, String) {
    let secure = if settings.url().starts_with("https:") { "; Secure" } else { "" };
    (header::SET_COOKIE, format!("{name}={value}; HttpOnly; {attributes}{secure}"))
}
