//! The routes by which people decide calls, and see to their grants.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use reach_core::{Arguments, Context, Grant, Verdict, parse_duration};
use reach_engine::{Answer, Engine, GrantTerms, Viewer};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::context::Envelope;
use crate::extract::{CallId, Reply, call_id, object, read, read_any};
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::problem::Problem;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with an optional `reason`")]
pub(crate) struct DecisionBody {
    reason: Option<String>,
    confirm_token: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with an optional `reason`")]
pub(crate) struct ApprovalBody {
    reason: Option<String>,
    confirm_token: Option<String>,
    /// The `edition` that was shown. It is needed once the call has changed.
    #[schemars(range(max = u32::MAX))]
    edition: Option<u32>,
    /// The arguments to change. Null takes one away.
    #[serde(default, deserialize_with = "reach_core::json::exact")]
    arguments: Option<Arguments>,
    /// Also approve calls like this one.
    grant: Option<GrantRequest>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `session` or `for`")]
struct GrantRequest {
    /// Only in this call's session.
    #[serde(default)]
    session: bool,
    /// For how long, such as `8h`.
    #[serde(rename = "for")]
    #[schemars(pattern(r"^[0-9]{1,6}(s|m|h|d)$"))]
    time: Option<String>,
    /// The arguments that must keep the values which they have in this call.
    #[serde(default)]
    same: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `took_effect`")]
pub(crate) struct Settlement {
    took_effect: bool,
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Grants {
    grants: Vec<Grant>,
}

pub(crate) async fn approve(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let ApprovalBody { reason, confirm_token, edition, arguments, grant } = read_or_default(&engine, body).await?;
    let grant = grant.map(terms_of).transpose()?;
    let bare = Answer::new(Verdict::Approved, Envelope::read(&headers)?.context);
    let answer = Answer { reason, confirm_token, edition, arguments, grant, ..bare };
    Ok(Json(engine.decide(&person, &call_id(id)?, answer).await?))
}

pub(crate) async fn reject(engine: Shared, person: Authenticated, id: CallId, headers: HeaderMap, body: Body) -> Reply {
    decide(engine, person, id, &headers, body, Verdict::Rejected).await
}

pub(crate) async fn cancel(engine: Shared, caller: Authenticated, id: CallId, headers: HeaderMap, body: Body) -> Reply {
    decide(engine, caller, id, &headers, body, Verdict::Cancelled).await
}

pub(crate) async fn settle(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let Settlement { took_effect, reason } = read(&engine, body).await?;
    let verdict = if took_effect { Verdict::TookEffect } else { Verdict::NoEffect };
    let answer = Answer { reason, ..Answer::new(verdict, Envelope::read(&headers)?.context) };
    Ok(Json(engine.decide(&person, &call_id(id)?, answer).await?))
}

pub(crate) async fn grants(State(engine): Shared, Authenticated(person): Authenticated) -> Reply<Grants> {
    Ok(Json(Grants { grants: engine.grants(Viewer::Caller(&person, &Context::default())).await? }))
}

pub(crate) async fn revoke(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
) -> Result<StatusCode, Problem> {
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "There is no such grant, or it is not yours to revoke.");
    let Path(id) = id.map_err(|_| unknown())?;
    let was_there = engine.revoke_grant(Viewer::Caller(&person, &Context::default()), &id, &person.name).await?;
    if was_there { Ok(StatusCode::NO_CONTENT) } else { Err(unknown()) }
}

async fn decide(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
    headers: &HeaderMap,
    body: Body,
    verdict: Verdict,
) -> Reply {
    let DecisionBody { reason, confirm_token } = read_or_default(&engine, body).await?;
    let answer = Answer { reason, confirm_token, ..Answer::new(verdict, Envelope::read(headers)?.context) };
    Ok(Json(engine.decide(&person, &call_id(id)?, answer).await?))
}

async fn read_or_default<T: DeserializeOwned + Default>(engine: &Engine, body: Body) -> Result<T, Problem> {
    read_any(engine, body).await?.map_or_else(|| Ok(T::default()), object)
}

fn terms_of(GrantRequest { session, time, same }: GrantRequest) -> Result<GrantTerms, Problem> {
    let read = |time: String| {
        parse_duration(&time).ok_or_else(|| Problem::bad_request("`for` must be a length of time such as 8h."))
    };
    Ok(GrantTerms { is_for_session: session, time: time.map(read).transpose()?, same })
}
