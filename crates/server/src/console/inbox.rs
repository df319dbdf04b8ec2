//! What the inbox asks. These shapes belong to the console, and are no public API.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use reach_core::Context;
use reach_engine::{Card, Inbox, Viewer};

use crate::context::Envelope;
use crate::extract::{CallId, Reply, call_id, parse_query};
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::problem::Problem;

pub(super) async fn list(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    uri: Uri,
    headers: HeaderMap,
) -> Reply<Inbox> {
    Ok(Json(engine.inbox(Viewer::Caller(&person, &locale_of(&headers)?), &parse_query(&uri)?).await?))
}

pub(super) async fn item(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
    headers: HeaderMap,
) -> Reply<Card> {
    Ok(Json(engine.card(Viewer::Caller(&person, &locale_of(&headers)?), &call_id(id)?).await?))
}

/// A context with the page's language, and nothing else.
fn locale_of(headers: &HeaderMap) -> Result<Context, Problem> {
    Ok(Context { locale: Envelope::read(headers)?.context.locale, ..Context::default() })
}
