//! The pages through which a user connects their own account at an upstream.
//!
//! A link can be passed on. So its page says for whom the account will be used, and only the
//! browser that agreed to that can come back with a code.

mod pages;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use reach_core::{Language, Message};
use reach_engine::{Engine, EngineError};
use serde::Deserialize;

use self::pages::Page;
use crate::cookies;
use crate::http::Shared;

const COOKIE: &str = "reach_connect";

/// The query with which the upstream sends the user back.
#[derive(Deserialize)]
pub(crate) struct AuthorizationResponse {
    state: String,
    code: Option<String>,
}

pub(crate) async fn ask(State(engine): Shared, Path(name): Path<String>, headers: HeaderMap) -> Response {
    let page = match engine.ticket(&name).await {
        Ok((ticket, receptor)) => {
            Page::Consent { agent: ticket.principal.caller, user: ticket.principal.user.unwrap_or_default(), receptor }
        }
        Err(error) => unopened(&error, name),
    };
    show(&engine, &headers, &page)
}

pub(crate) async fn proceed(State(engine): Shared, Path(name): Path<String>, headers: HeaderMap) -> Response {
    match engine.ticket(&name).await {
        Ok((ticket, _)) => {
            let flows = cookies::with_flow(&headers, COOKIE, &name);
            let cookie = cookies::set(&engine.catalog().settings, COOKIE, &flows, "SameSite=Lax; Max-Age=600");
            ([cookie], Redirect::to(&ticket.authorize_url)).into_response()
        }
        Err(error) => show(&engine, &headers, &unopened(&error, name)),
    }
}

pub(crate) async fn callback(
    State(engine): Shared,
    query: Result<Query<AuthorizationResponse>, QueryRejection>,
    headers: HeaderMap,
) -> Response {
    let own = query.ok().filter(|query| cookies::flows(&headers, COOKIE).any(|begun| begun == query.state));
    let Some(Query(AuthorizationResponse { state, code })) = own else {
        return show(&engine, &headers, &Page::OtherBrowser);
    };
    let Some(code) = code else {
        return show(&engine, &headers, &Page::Refused { ticket: state });
    };
    // This runs in a task of its own, so that closing the page cannot leave a code redeemed and its token unstored.
    let own_engine = engine.clone();
    let connected = tokio::spawn(async move { own_engine.connect(&state, &code).await }).await;
    let page = match connected {
        Ok(Ok(receptor)) => Page::Connected { receptor },
        Ok(Err(EngineError::Unavailable(why))) => Page::Failed { why },
        Ok(Err(_)) => Page::Lapsed,
        Err(_) => Page::Failed { why: Message::GatewayFailed },
    };
    show(&engine, &headers, &page)
}

/// The page for a link whose `ticket` could not be had.
fn unopened(error: &EngineError, ticket: String) -> Page {
    match error {
        EngineError::Unavailable(_) => Page::Unavailable { ticket },
        _ => Page::Lapsed,
    }
}

/// Answers with `page`, in the visitor's language.
fn show(engine: &Engine, headers: &HeaderMap, page: &Page) -> Response {
    let settings = &engine.catalog().settings;
    let wanted = headers.get(header::ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok()?.split([',', ';']).next());
    page.response(settings, wanted.map_or(settings.language, Language::of))
}
