//! The gateway's cookies, which no script can read.

use axum::http::{HeaderMap, HeaderName, header};
use reach_catalog::Settings;

/// The value of the cookie `name`.
pub(crate) fn get<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|value| std::str::from_utf8(value.as_bytes()).ok());
    lines.flat_map(|line| line.split(';')).find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The header that sets a cookie with these `attributes`.
pub(crate) fn set(settings: &Settings, name: &str, value: &str, attributes: &str) -> (HeaderName, String) {
    let secure = if settings.url().starts_with("https:") { "; Secure" } else { "" };
    (header::SET_COOKIE, format!("{name}={value}; HttpOnly; {attributes}{secure}"))
}
