//! What the console's pages ask about calls. These shapes belong to the console, and are no public API.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use reach_catalog::CallerKind;
use reach_core::{Code, Context, HistoryQuery, Language, Status, parse_duration};
use reach_engine::{Engine, EngineError};
use reach_insight::{Period, Score, Series, Story, with_replays};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::extract::{CallId, Reply, call_id, parse_query, read};
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::problem::Problem;
use crate::{DEFAULT_HITS, Format};

const PAGE: usize = 50;
const PERIODS: [&str; 4] = ["1h", "24h", "7d", "30d"];

#[derive(Deserialize)]
struct Filters {
    period: Option<String>,
    lang: Option<String>,
    /// Statuses, with commas between them.
    status: Option<String>,
    code: Option<Code>,
    tool: Option<String>,
    receptor: Option<String>,
    version: Option<String>,
    caller: Option<String>,
    user: Option<String>,
    session: Option<String>,
    scene: Option<String>,
    trace_id: Option<String>,
    before: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
    #[serde(rename = "as")]
    caller: Option<String>,
}

pub(super) async fn overview(State(engine): Shared, uri: Uri) -> Reply<Value> {
    let period = period(&engine, &uri)?;
    let store = engine.indexed().await?.log();
    let score = Score::of(store, &engine.catalog(), period).await?;
    let series = Series::of(store, period, None).await?;
    Ok(Json(json!({ "score": score, "series": series })))
}

pub(super) async fn findings(State(engine): Shared, uri: Uri) -> Reply<Value> {
    let period = period(&engine, &uri)?;
    let catalog = engine.catalog();
    let language = parse_query::<Filters>(&uri)?.lang.map_or(catalog.settings.language, |lang| Language::of(&lang));
    let findings = reach_insight::findings(engine.indexed().await?, &catalog, period, language).await?;
    Ok(Json(json!({ "findings": findings })))
}

pub(super) async fn calls(State(engine): Shared, uri: Uri) -> Reply<Value> {
    let Filters {
        period: named,
        status,
        code,
        tool,
        receptor,
        version,
        caller,
        user,
        session,
        scene,
        trace_id,
        before,
        ..
    } = parse_query(&uri)?;
    let since = if named.is_some() { Some(period(&engine, &uri)?.since) } else { None };
    let statuses =
        status.iter().flat_map(|listed| listed.split(',')).map(|name| serde_json::from_value::<Status>(name.into()));
    let statuses =
        statuses.collect::<Result<_, _>>().map_err(|error| Problem::bad_request(format!("`status`: {error}.")))?;
    let query = HistoryQuery {
        statuses,
        code,
        tool,
        receptor,
        version,
        caller,
        user,
        session,
        scene,
        trace_id,
        since,
        before,
        limit: PAGE as u32 + 1,
        ..HistoryQuery::default()
    };
    let store = engine.indexed().await?.log();
    // A conversation is not whole without the requests that were answered from an earlier one.
    let is_conversation = query.session.is_some() || query.trace_id.is_some();
    let mut calls = if is_conversation { with_replays(store, query).await? } else { store.history(query).await? };
    let has_more = calls.len() > PAGE;
    let next = if has_more { calls[PAGE - 1].seq } else { None };
    calls.truncate(PAGE);
    for call in &mut calls {
        call.result = None;
    }
    Ok(Json(json!({ "calls": calls, "next": next })))
}

pub(super) async fn story(State(engine): Shared, id: CallId) -> Reply<Story> {
    let story = Story::of(engine.indexed().await?.log(), &call_id(id)?, &engine.catalog().settings.name).await?;
    story.map(Json).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "The record has no such call."))
}

pub(super) async fn callers(State(engine): Shared) -> Json<Value> {
    let catalog = engine.catalog();
    let callers = catalog.callers().iter().map(|caller| {
        json!({ "name": caller.name, "kind": if caller.kind == CallerKind::Person { "person" } else { "agent" } })
    });
    Json(json!({ "callers": callers.collect::<Value>() }))
}

pub(super) async fn search(State(engine): Shared, Authenticated(admin): Authenticated, body: Body) -> Reply<Value> {
    let Search { query, caller } = read(&engine, body).await?;
    let finder = engine.finder();
    let context = Context::default();
    let caller = match caller.filter(|name| *name != admin.name) {
        Some(name) => engine
            .catalog()
            .caller(&name)
            .cloned()
            .ok_or_else(|| Problem::bad_request(format!("There is no agent or person `{name}`.")))?,
        None => admin,
    };
    let ranking = finder.rank(&caller, &context, &query).await.map_err(EngineError::from)?;
    Ok(Json(crate::found(&ranking, DEFAULT_HITS, |offer| Format::Mcp.describe(&offer))))
}

/// The period that a page asks for; a day if it does not say.
pub(super) fn period(engine: &Engine, uri: &Uri) -> Result<Period, Problem> {
    let name = parse_query::<Filters>(uri)?.period.unwrap_or_else(|| "24h".to_owned());
    let length = match parse_duration(&name) {
        Some(length) if PERIODS.contains(&name.as_str()) => length,
        _ => return Err(Problem::bad_request(format!("`period` must be one of {}.", PERIODS.join(", ")))),
    };
    Ok(Period::last(length, engine.now()))
}
