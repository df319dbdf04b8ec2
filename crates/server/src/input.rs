//! Reads what a caller sends, within the limits.

use std::borrow::Cow;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use reach_catalog::{Limits, document};
use reach_core::json::Size;
use reach_core::memory::{self, NoRoom, request_weight};
use reach_core::text::{bytes, clip, duration};
use reach_core::{Context, json};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use crate::connections::DRAIN_TIME;
use crate::problem::Problem;

const BODY_TIME: Duration = Duration::from_secs(30);

/// The largest body of a request that has shown no credential.
const KEYLESS_BYTES: usize = 4 << 10;

/// Slack sends the whole notice back with a press, escaped twice.
const SIGNED_BYTES: usize = 64 << 10;

/// A caller's body, once there is memory in which to work on it.
pub(crate) async fn body(body: Body, limits: Limits) -> Result<Vec<u8>, Problem> {
    let received = receive(body, limits.request).await?.ok_or_else(|| too_large(limits))?;
    admit(&received, limits).await?;
    Ok(received)
}

/// The body of a request that has shown no credential.
pub(crate) async fn keyless_body(body: Body) -> Result<Vec<u8>, Problem> {
    receive(body, KEYLESS_BYTES).await?.ok_or_else(|| {
        let detail = format!("Without a credential, a request may have {} at most.", bytes(KEYLESS_BYTES));
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    })
}

/// The body of a request whose credential is a signature of that body.
pub(crate) async fn signed_body(body: Body) -> Result<Vec<u8>, Problem> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("This request may have {} at most.", bytes(SIGNED_BYTES)))
    };
    receive(body, SIGNED_BYTES).await?.ok_or_else(too_large)
}

/// Waits for the memory in which to parse `request` and work on it, unless it has too many values.
pub(crate) async fn admit(request: &[u8], limits: Limits) -> Result<(), Problem> {
    let size = Size::of(request.strip_prefix("\u{feff}".as_bytes()).unwrap_or(request));
    let most = Size::limit(limits.request).values;
    if size.values > most {
        let limit = bytes(limits.request);
        let detail = format!(
            "The request has more than {most} JSON values, the most for a limit of {limit} (`limits.request`)."
        );
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    memory::hold(request_weight(size)).await.map_err(no_room)
}

/// All of `body`, unless it has more than `limit` bytes.
async fn receive(mut body: Body, limit: usize) -> Result<Option<Vec<u8>>, Problem> {
    let received = buffer(&mut body, limit).await;
    let is_unread = match &received {
        Ok(received) => received.is_none(),
        Err(problem) => problem.status == StatusCode::SERVICE_UNAVAILABLE,
    };
    if is_unread {
        // The connection can be used again if the rest arrives soon.
        tokio::spawn(timeout(DRAIN_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    received
}

async fn buffer(body: &mut Body, limit: usize) -> Result<Option<Vec<u8>>, Problem> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit {
        return Ok(None);
    }
    memory::hold(announced).await.map_err(no_room)?;
    let reading = async {
        let mut received = Vec::with_capacity(announced);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Problem::bad_request(format!("The body broke off: {error}.")))?;
            let Some(data) = frame.data_ref() else { continue };
            let length = received.len() + data.len();
            if length > limit {
                return Ok(None);
            }
            if length > announced {
                memory::hold(data.len()).await.map_err(no_room)?;
            }
            received.extend_from_slice(data);
        }
        Ok(Some(received))
    };
    let too_slow = |_| {
        Problem::new(StatusCode::REQUEST_TIMEOUT, format!("The body did not arrive within {}.", duration(BODY_TIME)))
    };
    timeout(BODY_TIME, reading).await.map_err(too_slow)?
}

fn no_room(why: NoRoom) -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("Nothing was done, since {why}. Try again soon."))
}

/// `value` as a `T`, or why it is none. It goes through text, since going straight would respell some numbers.
pub(crate) fn shaped<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    // Lists are refused here, since serde would fill a struct from one by position.
    if ["/context", "/context/decision"].iter().any(|place| value.pointer(place).is_some_and(Value::is_array)) {
        return Err("`context` and its `decision` must be objects".to_owned());
    }
    let mut value = Cow::Borrowed(value);
    // JSON Schema counts 3.0 as an integer, and Python writes some so.
    for place in ["/limit", "/edition", "/handoff", "/context/handoff"] {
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
