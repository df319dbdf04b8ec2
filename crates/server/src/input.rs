//! Reads what a caller sends, within the limits.

use std::borrow::Cow;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use reach_catalog::{Limits, document};
use reach_core::text::{bytes, clip, duration};
use reach_core::{Context, json};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use crate::problem::Problem;

const BODY_TIME: Duration = Duration::from_secs(30);

/// Many clients read no answer until they have sent everything, so an oversized body is drained for this long.
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub(crate) async fn body(mut body: Body, limits: Limits) -> Result<Vec<u8>, Problem> {
    let mut received = Vec::new();
    let fits = |received: &[u8], body: &Body| {
        body.size_hint().lower().saturating_add(received.len() as u64) <= limits.request as u64
    };
    let receive = async {
        while fits(&received, &body)
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|error| Problem::bad_request(format!("The body broke off: {error}.")))?;
            received.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok::<_, Problem>(())
    };
    let too_slow = |_| {
        Problem::new(StatusCode::REQUEST_TIMEOUT, format!("The body did not arrive within {}.", duration(BODY_TIME)))
    };
    timeout(BODY_TIME, receive).await.map_err(too_slow)??;
    if fits(&received, &body) {
        return Ok(received);
    }
    tokio::spawn(timeout(DRAIN_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    Err(too_large(limits))
}

/// `value` as a `T`, or why it is none. It goes through text, since going straight would respell some numbers.
pub(crate) fn shaped<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    // Lists are refused here, since serde would fill a struct from one by position.
    if ["/context", "/context/decision"].iter().any(|place| value.pointer(place).is_some_and(Value::is_array)) {
        return Err("`context` and its `decision` must be objects".to_owned());
    }
    let mut value = Cow::Borrowed(value);
    // JSON Schema counts 3.0 as an integer, and Python writes some so.
    for place in ["/limit", "/handoff", "/context/handoff"] {
        if let Some(whole) = value.pointer(place).and_then(whole_float)
            && let Some(number) = value.to_mut().pointer_mut(place)
        {
            *number = (whole as i64).into();
        }
    }
    serde_json::from_str(&value.to_string()).map_err(|error| {
        let cause = error.to_string();
        clip(cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause), 300)
    })
}

/// The value of a number that is whole, but written with a fraction.
fn whole_float(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0)
}

/// A context that stands alone, read as it is in a request. Null is an empty one.
pub fn context(value: &Value) -> Result<Context, String> {
    #[derive(Deserialize)]
    struct Holder {
        context: Option<Context>,
    }

    let holder: Holder = shaped(&Value::from_iter([("context", value.clone())]))?;
    Ok(holder.context.unwrap_or_default())
}

pub(crate) fn too_large(limits: Limits) -> Problem {
    let detail = format!("The request is larger than the limit of {} (`limits.request`).", bytes(limits.request));
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

pub(crate) fn json(bytes: &[u8], limits: Limits) -> Result<Value, Problem> {
    let too_deep = || {
        Problem::bad_request(format!(
            "The request is nested deeper than the limit of {} (`limits.depth`).",
            limits.depth
        ))
    };
    let text = document::decode(bytes).map_err(|_| Problem::bad_request("The request is not UTF-8 text."))?;
    match json::parse(&text) {
        Ok(value) if json::depth(&value) > limits.depth => Err(too_deep()),
        Ok(value) => Ok(value),
        Err(error) if json::is_too_deep(&error) => Err(too_deep()),
        Err(error) => Err(Problem::bad_request(format!("The request is not valid JSON: {error}."))),
    }
}
