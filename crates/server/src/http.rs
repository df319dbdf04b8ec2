//! The HTTP server and its routes.

use std::io;
use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use reach_catalog::Caller;
use reach_engine::Engine;
use serde_json::json;
use tokio::net::TcpListener;

use crate::problem::Problem;
use crate::{guard, mcp, rest};

pub(crate) type Shared = State<Arc<Engine>>;

/// Serves until `shutdown` completes and the open requests are answered.
pub async fn serve(
    listener: TcpListener,
    engine: Arc<Engine>,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    axum::serve(listener, router(engine)).with_graceful_shutdown(shutdown).await
}

fn router(engine: Arc<Engine>) -> Router {
    // The catalog is compiled and the store is open before anything listens.
    let healthy = get(async || Json(json!({ "status": "ok" })));
    Router::new()
        .route("/v1/calls", post(rest::call).get(rest::list))
        .route("/v1/calls/{id}", get(rest::get))
        .route("/v1/calls/{id}/approve", post(rest::approve))
        .route("/v1/calls/{id}/reject", post(rest::reject))
        .route("/v1/tools", get(rest::tools))
        .route("/mcp", post(mcp::http::post))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "There is no such route. MCP is at /mcp, and REST under /v1.")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This route does not take that method.")
        })
        .layer(guard::cors(&engine.catalog().settings))
        .layer(middleware::from_fn_with_state(engine.clone(), guard::check))
        .route("/healthz", healthy.clone())
        .route("/readyz", healthy)
        .with_state(engine)
}

/// The caller whose key came with the request.
pub(crate) struct Authenticated(pub(crate) Arc<Caller>);

impl FromRequestParts<Arc<Engine>> for Authenticated {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Arc<Engine>) -> Result<Self, Problem> {
        let credentials =
            parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let key = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key.trim());
        let key =
            key.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "Send a key as `Authorization: Bearer <key>`."))?;
        let caller = engine.catalog().authenticate(key).cloned();
        caller.map(Self).ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "The key belongs to no agent or person."))
    }
}
