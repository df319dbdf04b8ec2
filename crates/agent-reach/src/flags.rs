//! Reads the values of flags, so that a wrong one is a misuse with the flag's name in its message.

use std::time::Duration;

use jiff::Timestamp;
use reach_core::{Clock, Context, SystemClock, json, parse_duration};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) fn json(text: &str) -> Result<Value, String> {
    json::parse(text).map_err(unreadable)
}

pub(crate) fn context(text: &str) -> Result<Context, String> {
    serde_json::from_str(&json(text)?.to_string()).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> String {
    if json::is_too_deep(&error) {
        return "it is nested deeper than `limits.depth` allows".to_owned();
    }
    format!("it cannot be read as JSON: {error}")
}

/// One of the words that stand for `T` in JSON.
pub(crate) fn word<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("it must be a length of time, such as 30m or 90d")
}

/// A moment, a day's start in UTC, or a length of time before now.
pub(crate) fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || SystemClock.now().checked_sub(parse_duration(text)?).ok();
    let written = text.parse().or_else(|_| format!("{text}T00:00Z").parse());
    written.ok().or_else(ago).ok_or("it must be like 2025-03-03T09:00:00+08:00, 2025-03-03 (in UTC) or 2h (ago)")
}

/// A [`moment`] that is not in the future, for the start of a period that ends now.
pub(crate) fn past(text: &str) -> Result<Timestamp, &'static str> {
    let moment = moment(text)?;
    if moment > SystemClock.now() {
        return Err("it lies in the future");
    }
    Ok(moment)
}
