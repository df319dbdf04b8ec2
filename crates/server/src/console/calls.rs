//! What the console's pages read of the record. An admin reads all of it, and a tenant's lead only that tenant's.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use reach_catalog::Caller;
use reach_core::{Code, HistoryQuery, Status};
use reach_insight::{Audience, CallPage, Class, Selection, Story};
use serde::Deserialize;

use super::api::{language, period};
use crate::extract::{CallId, Reply, call_id, parse_query};
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::problem::Problem;

#[derive(Deserialize)]
struct Filters {
    period: Option<String>,
    /// A class, or statuses with commas between them.
    status: Option<String>,
    #[serde(default)]
    counted: bool,
    code: Option<Code>,
    tool: Option<String>,
    receptor: Option<String>,
    version: Option<String>,
    caller: Option<String>,
    tenant: Option<String>,
    user: Option<String>,
    session: Option<String>,
    scene: Option<String>,
    trace_id: Option<String>,
    before: Option<i64>,
}

pub(super) async fn list(State(engine): Shared, Authenticated(person): Authenticated, uri: Uri) -> Reply<CallPage> {
    let own_tenant = bounding_tenant(&person)?;
    let filters: Filters = parse_query(&uri)?;
    if own_tenant.is_some() && filters.tenant.is_some() && own_tenant != filters.tenant {
        return Ok(Json(CallPage::default()));
    }
    let (class, statuses) = read_status(filters.status.as_deref())?;
    let since = if filters.period.is_some() { Some(period(&engine, &uri)?.since) } else { None };
    let query = HistoryQuery {
        statuses,
        code: filters.code,
        tool: filters.tool,
        receptor: filters.receptor,
        version: filters.version,
        caller: filters.caller,
        tenant: own_tenant.or(filters.tenant),
        user: filters.user,
        session: filters.session,
        scene: filters.scene,
        trace_id: filters.trace_id,
        since,
        before: filters.before,
        ..HistoryQuery::default()
    };
    let selection = Selection { query, class, is_counted: filters.counted };
    Ok(Json(selection.page(engine.indexed().await?.log()).await?))
}

pub(super) async fn story(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
    headers: HeaderMap,
) -> Reply<Story> {
    let audience = Audience { tenant: bounding_tenant(&person)?, language: language(&engine, &headers) };
    let log = engine.indexed().await?.log();
    let story = Story::of(log, &call_id(id)?, &engine.catalog().settings.name, &audience).await?;
    story.map(Json).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "The record has no such call."))
}

/// The tenant to which the reading of `person` is bound. An admin has none, and anybody else but a lead is refused.
fn bounding_tenant(person: &Caller) -> Result<Option<String>, Problem> {
    match person.led_tenant() {
        Some(tenant) => Ok(Some(tenant.to_owned())),
        None if person.is_admin() => Ok(None),
        None => Err(Problem::new(StatusCode::FORBIDDEN, "Only an admin or a tenant's lead may read the record.")),
    }
}

fn read_status(filter: Option<&str>) -> Result<(Option<Class>, Vec<Status>), Problem> {
    let Some(filter) = filter else { return Ok((None, Vec::new())) };
    if let Ok(class) = serde_json::from_value(filter.into()) {
        return Ok((Some(class), Vec::new()));
    }
    let statuses: Result<_, _> = filter.split(',').map(|name| serde_json::from_value(name.into())).collect();
    Ok((None, statuses.map_err(|error| Problem::bad_request(format!("`status`: {error}.")))?))
}
