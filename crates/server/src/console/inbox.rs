//! What the inbox asks. These shapes belong to the console, and are no public API.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use reach_core::Context;
use reach_engine::{Inbox, InboxItem};

use crate::context::Envelope;
use crate::extract::{CallId, Reply, call_id};
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::problem::Problem;

pub(super) async fn list(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    headers: HeaderMap,
) -> Reply<Inbox> {
    Ok(Json(engine.inbox(&person, &locale_of(&headers)?).await?))
}

pub(super) async fn item(
    State(engine): Shared,
    Authenticated(person): Authenticated,
    id: CallId,
    headers: HeaderMap,
) -> Reply<InboxItem> {
    Ok(Json(engine.inbox_item(&person, &locale_of(&headers)?, &call_id(id)?).await?))
}

/// A context with the page's language, and nothing else.
fn locale_of(headers: &HeaderMap) -> Result<Context, Problem> {
    Ok(Context { locale: Envelope::read(headers)?.context.locale, ..Context::default() })
}
