//! Who is signed in to the console. A session is a fact in the store, so any process knows it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use jiff::Timestamp;
use reach_catalog::{Caller, CallerKind, Catalog, key_digest};
use reach_core::later;
use reach_core::text::unguessable;
use reach_engine::{Engine, EngineError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::SignedIn;
use crate::connections::Connection;
use crate::http::Shared;
use crate::problem::Problem;
use crate::{Identities, cookies, extract};

pub(super) const CSRF_HEADER: &str = "reach-csrf";
const COOKIE: &str = "reach_session";

/// Has the session's name in the store, with which it can be ended but not used. A browser that comes back from a
/// provider withholds the strict cookie, and sends this one.
const NAME_COOKIE: &str = "reach_session_name";
const LIFETIME: Duration = Duration::from_secs(12 * 3600);

#[derive(Serialize, Deserialize)]
struct Session {
    proof: Proof,
    ends_at: Timestamp,
}

/// What the person showed. Their rights are worked out from it anew at every request.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    KeyDigest(String),
    /// An issuer's name, and the claims of its ID token.
    Claims(String, Value),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `key`")]
struct SignIn {
    key: String,
}

pub(super) async fn show(State(engine): Shared, headers: HeaderMap) -> Result<Json<Value>, Problem> {
    let found = find(&engine, &headers).await?;
    Ok(describe(&engine, found.as_ref().map(|(person, token)| (&**person, *token))))
}

pub(super) async fn sign_in(
    State(engine): Shared,
    Extension(identities): Extension<Arc<Identities>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let SignIn { key } = extract::read_keyless(&engine, body).await?;
    let refusal = match engine.authenticate(key.trim()).await? {
        Some(_) => Problem::new(StatusCode::FORBIDDEN, "This is an agent's key, and only people sign in here."),
        None => Problem::new(StatusCode::UNAUTHORIZED, "This key belongs to nobody."),
    };
    let Some((person, token)) = begin(&engine, Proof::KeyDigest(key_digest(key.trim())), &headers).await? else {
        identities.refusals.wait_for_turn().await;
        return Err(refusal);
    };
    let cookies = AppendHeaders(set_cookies(&engine.catalog(), &token));
    Ok((cookies, describe(&engine, Some((&person, &token)))).into_response())
}

pub(super) async fn sign_out(State(engine): Shared, headers: HeaderMap) -> Result<Response, Problem> {
    end(&engine, &headers).await?;
    Ok((StatusCode::NO_CONTENT, AppendHeaders(set_cookies(&engine.catalog(), ""))).into_response())
}

pub(super) async fn require(State(engine): Shared, mut request: Request, next: Next) -> Result<Response, Problem> {
    let headers = request.headers().clone();
    let (person, token) =
        find(&engine, &headers).await?.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "Sign in first."))?;
    let sent = headers.get(CSRF_HEADER).and_then(|sent| sent.to_str().ok());
    // A read need not have the header. If it has another session's, its page would show the answer under the wrong name.
    let is_checked = request.method() == Method::POST || sent.is_some();
    if is_checked && sent.map(key_digest) != Some(key_digest(&csrf(token))) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "This page belongs to another session. Load it again."));
    }
    Connection::vouch_for(request.extensions());
    request.extensions_mut().insert(SignedIn(person));
    Ok(next.run(request).await)
}

pub(super) async fn require_admin(
    Extension(SignedIn(person)): Extension<SignedIn>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if !person.is_admin() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "Only an admin may do this."));
    }
    Ok(next.run(request).await)
}

/// Starts a session and gives its token, if `proof` stands for a person. The browser's earlier session ends.
pub(super) async fn begin(
    engine: &Engine,
    proof: Proof,
    headers: &HeaderMap,
) -> Result<Option<(Arc<Caller>, String)>, EngineError> {
    let Some(person) = person(engine, &proof).await? else { return Ok(None) };
    end(engine, headers).await?;
    let token = unguessable();
    let session = Session { proof, ends_at: later(engine.now(), LIFETIME) };
    let record = format!("{} signed in to the console", person.name);
    engine.sessions().set(&key_digest(&token), &session, session.ends_at, Some(record)).await?;
    Ok(Some((person, token)))
}

/// Ends the session of the browser that sent `headers`, if it has one.
async fn end(engine: &Engine, headers: &HeaderMap) -> Result<(), EngineError> {
    let by_token = cookies::get(headers, COOKIE).map(key_digest);
    if let Some(name) = by_token.as_deref().or(cookies::get(headers, NAME_COOKIE)) {
        engine.sessions().remove(name).await?;
    }
    Ok(())
}

/// The headers that set the session's cookies. An empty `token` removes them.
pub(super) fn set_cookies(catalog: &Catalog, token: &str) -> Vec<(HeaderName, String)> {
    let settings = &catalog.settings;
    let prefix = settings.prefix();
    let age = if token.is_empty() { 0 } else { LIFETIME.as_secs() };
    let attributes = format!("SameSite=Strict; Path={prefix}/console; Max-Age={age}");
    let mut headers = vec![cookies::set(settings, COOKIE, token, &attributes)];
    if catalog.issuers.iter().any(|issuer| issuer.console.is_some()) {
        let attributes = format!("SameSite=Lax; Path={prefix}/console/oidc; Max-Age={age}");
        headers.push(cookies::set(settings, NAME_COOKIE, &key_digest(token), &attributes));
    }
    headers
}

async fn find<'a>(engine: &Engine, headers: &'a HeaderMap) -> Result<Option<(Arc<Caller>, &'a str)>, EngineError> {
    let Some(token) = cookies::get(headers, COOKIE) else { return Ok(None) };
    let session: Option<Session> = engine.sessions().get(&key_digest(token)).await?;
    let Some(session) = session.filter(|session| session.ends_at > engine.now()) else { return Ok(None) };
    Ok(person(engine, &session.proof).await?.map(|person| (person, token)))
}

async fn person(engine: &Engine, proof: &Proof) -> Result<Option<Arc<Caller>>, EngineError> {
    let caller = match proof {
        Proof::KeyDigest(digest) => engine.key_holder(digest).await?,
        Proof::Claims(name, claims) => {
            let is_meant = |issuer: &&reach_catalog::Issuer| {
                issuer.name == *name && issuer.console.is_some() && claims["iss"] == issuer.issuer
            };
            engine.catalog().issuers.iter().find(is_meant).and_then(|issuer| issuer.caller(claims).ok()).map(Arc::new)
        }
    };
    Ok(caller.filter(|caller| caller.kind == CallerKind::Person))
}

fn csrf(token: &str) -> String {
    key_digest(&format!("csrf {token}"))
}

fn describe(engine: &Engine, session: Option<(&Caller, &str)>) -> Json<Value> {
    let catalog = engine.catalog();
    let issuers = catalog.issuers.iter().filter(|issuer| issuer.console.is_some()).map(|issuer| issuer.name.as_str());
    let shown = |person: &Caller| json!({ "name": person.name, "is_admin": person.is_admin(), "led_tenant": person.led_tenant() });
    Json(json!({
        "person": session.map(|(person, _)| shown(person)),
        "csrf": session.map(|(_, token)| csrf(token)),
        "issuers": issuers.collect::<Value>(),
        "gateway": catalog.settings.name,
        "version": env!("CARGO_PKG_VERSION"),
    }))
}
