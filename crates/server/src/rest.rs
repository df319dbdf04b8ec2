//! The routes under `/v1`.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use jiff::fmt::friendly::SpanParser;
use reach_core::{ActionRequest, ActionResult, Status, Verdict};
use reach_engine::{EngineError, View, Viewer};
use reach_policy::Access;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::context::Envelope;
use crate::http::{Authenticated, Shared};
use crate::problem::Problem;
use crate::{Format, input};

type Answer<T = ActionResult> = Result<Json<T>, Problem>;
type CallId = Result<Path<String>, PathRejection>;
type Asked<T> = Result<Query<T>, QueryRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetQuery {
    wait: Option<String>,
    #[serde(default)]
    path: String,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    whole: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListQuery {
    status: Option<Status>,
    #[serde(default)]
    after: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ToolsQuery {
    format: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with an optional `reason`")]
struct DecisionBody {
    reason: Option<String>,
}

pub(crate) async fn call(
    State(engine): Shared,
    Authenticated(caller): Authenticated,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let limits = engine.catalog().settings.limits;
    let request: ActionRequest = shaped(input::json(&input::body(body, limits).await?, limits)?)?;
    Ok(Json(engine.call(&caller, Envelope::read(&headers)?.around(request)).await))
}

pub(crate) async fn get(
    State(engine): Shared,
    Authenticated(caller): Authenticated,
    id: CallId,
    query: Asked<GetQuery>,
    headers: HeaderMap,
) -> Answer {
    let GetQuery { wait, path, offset, whole } = asked(query)?;
    let wait = wait.map_or(Ok(Duration::ZERO), |wait| SpanParser::new().parse_unsigned_duration(wait));
    let wait = wait.map_err(|_| Problem::bad_request("`wait` must be a length of time such as 10s."))?;
    let context = Envelope::read(&headers)?.context;
    Ok(Json(engine.get(Viewer::Caller(&caller, &context), &call_id(id)?, wait, &View { path, offset, whole }).await?))
}

pub(crate) async fn list(
    State(engine): Shared,
    Authenticated(caller): Authenticated,
    query: Asked<ListQuery>,
    headers: HeaderMap,
) -> Answer<Value> {
    let (ListQuery { status, after }, context) = (asked(query)?, Envelope::read(&headers)?.context);
    let page = engine.list(Viewer::Caller(&caller, &context), status, after).await?;
    Ok(Json(json!({ "calls": page.calls, "next": page.next })))
}

pub(crate) async fn approve(engine: Shared, person: Authenticated, id: CallId, body: Body) -> Answer {
    decide(engine, person, id, body, Verdict::Approved).await
}

pub(crate) async fn reject(engine: Shared, person: Authenticated, id: CallId, body: Body) -> Answer {
    decide(engine, person, id, body, Verdict::Rejected).await
}

pub(crate) async fn tools(
    State(engine): Shared,
    Authenticated(caller): Authenticated,
    query: Asked<ToolsQuery>,
    headers: HeaderMap,
) -> Answer<Value> {
    let format = asked(query)?.format.map_or(Ok(Format::Mcp), |name| name.parse()).map_err(Problem::bad_request)?;
    let context = Envelope::read(&headers)?.context;
    let access =
        Access::new(&caller, &context).map_err(|failure| Problem::new(StatusCode::FORBIDDEN, failure.message))?;
    Ok(Json(format.list(engine.catalog().tools().filter(|tool| access.may_call(tool)))))
}

async fn decide(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
    body: Body,
    verdict: Verdict,
) -> Answer {
    let limits = engine.catalog().settings.limits;
    let body = input::body(body, limits).await?;
    let DecisionBody { reason } =
        if body.trim_ascii().is_empty() { DecisionBody::default() } else { shaped(input::json(&body, limits)?)? };
    Ok(Json(engine.decide(&person, &call_id(id)?, verdict, reason).await?))
}

fn shaped<T: DeserializeOwned>(value: Value) -> Result<T, Problem> {
    if !value.is_object() {
        return Err(Problem::bad_request("The request must be a JSON object."));
    }
    // Through text, since going straight from a value would respell some numbers.
    serde_json::from_str(&value.to_string()).map_err(|error| {
        let cause = error.to_string();
        Problem::bad_request(format!(
            "The request has the wrong shape: {}.",
            cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause)
        ))
    })
}

fn asked<T>(query: Asked<T>) -> Result<T, Problem> {
    query.map(|Query(query)| query).map_err(|rejection| Problem::bad_request(rejection.body_text()))
}

fn call_id(id: CallId) -> Result<String, EngineError> {
    id.map(|Path(id)| id).map_err(|_| EngineError::NotFound)
}
