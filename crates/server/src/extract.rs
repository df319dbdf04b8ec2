//! Reads the body, the query and the path of a route that takes and gives JSON.

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Query};
use axum::http::Uri;
use reach_core::ActionResult;
use reach_engine::{Engine, EngineError};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::input;
use crate::problem::Problem;

const NO_OBJECT: &str = "The request must be a JSON object.";

pub(crate) type Reply<T = ActionResult> = Result<Json<T>, Problem>;
pub(crate) type CallId = Result<Path<String>, PathRejection>;

pub(crate) async fn read<T: DeserializeOwned>(engine: &Engine, body: Body) -> Result<T, Problem> {
    let limits = engine.catalog().settings.limits;
    object(input::json(&input::body(body, limits).await?, limits)?)
}

/// The same for a request that has shown no credential.
pub(crate) async fn read_keyless<T: DeserializeOwned>(engine: &Engine, body: Body) -> Result<T, Problem> {
    object(input::json(&input::keyless_body(body).await?, engine.catalog().settings.limits)?)
}

/// The members of a body that is a JSON object, just as they were written.
pub(crate) async fn read_members(engine: &Engine, body: Body) -> Result<Map<String, Value>, Problem> {
    let limits = engine.catalog().settings.limits;
    match input::json(&input::body(body, limits).await?, limits)? {
        Value::Object(members) => Ok(members),
        _ => Err(Problem::bad_request(NO_OBJECT)),
    }
}

/// The JSON of a body that may be left out.
pub(crate) async fn read_any(engine: &Engine, body: Body) -> Result<Option<Value>, Problem> {
    let limits = engine.catalog().settings.limits;
    let body = input::body(body, limits).await?;
    if body.trim_ascii().is_empty() {
        return Ok(None);
    }
    input::json(&body, limits).map(Some)
}

pub(crate) fn object<T: DeserializeOwned>(value: Value) -> Result<T, Problem> {
    if !value.is_object() {
        return Err(Problem::bad_request(NO_OBJECT));
    }
    input::shaped(&value).map_err(|cause| Problem::bad_request(format!("The request has the wrong shape: {cause}.")))
}

/// Reads the query. A parameter without a value counts as absent, since forms and templates send those.
pub(crate) fn parse_query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Problem> {
    let is_filled = |pair: &&str| pair.split_once('=').is_none_or(|(_, value)| !value.is_empty());
    let filled: Vec<&str> = uri.query().unwrap_or_default().split('&').filter(is_filled).collect();
    let uri =
        format!("/?{}", filled.join("&")).parse().map_err(|_| Problem::bad_request("The query cannot be read."))?;
    Query::try_from_uri(&uri).map(|Query(query)| query).map_err(|rejection| Problem::bad_request(rejection.body_text()))
}

pub(crate) fn call_id(id: CallId) -> Result<String, EngineError> {
    id.map(|Path(id)| id).map_err(|_| EngineError::NotFound)
}
