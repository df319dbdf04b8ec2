//! `/metrics`: for admins at the gateway's own address, and for anybody at `metrics.listen`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use reach_engine::Engine;
use tokio::net::TcpListener;

use crate::connections::{Roster, Server};
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::problem::Problem;

pub(crate) const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const FOLLOW_EVERY: Duration = Duration::from_millis(200);

pub(crate) async fn for_admins(engine: Shared, Authenticated(caller): Authenticated) -> Result<Response, Problem> {
    if !caller.is_admin() {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "Only an admin may read the metrics here; see `metrics.listen`.",
        ));
    }
    Ok(text(engine).await)
}

async fn text(State(engine): Shared) -> Response {
    ([(header::CONTENT_TYPE, MEDIA_TYPE)], engine.metrics().await).into_response()
}

/// Listens wherever the settings in force say. An address that is taken is tried again, since a process that is stopping may still have it.
pub(crate) async fn serve_apart(engine: Arc<Engine>, roster: Arc<Roster>) -> Infallible {
    let wanted = || engine.catalog().settings.observing.metrics;
    let mut refused: Option<SocketAddr> = None;
    loop {
        if let Some(address) = wanted() {
            match TcpListener::bind(address).await {
                Ok(listener) => {
                    tracing::info!("metrics are at http://{}/metrics", listener.local_addr().unwrap_or(address));
                    let watched = engine.clone();
                    let moved = async move {
                        while watched.catalog().settings.observing.metrics == Some(address) {
                            tokio::time::sleep(FOLLOW_EVERY).await;
                        }
                    };
                    let routes: Router = Router::new().route("/metrics", get(text)).with_state(engine.clone());
                    Server { engine: engine.clone(), routes, roster: roster.clone() }
                        .serve(listener, None, moved)
                        .await;
                }
                Err(error) => {
                    if refused != Some(address) {
                        tracing::error!("cannot serve the metrics on {address} (`metrics.listen`): {error}");
                    }
                    refused = Some(address);
                }
            }
        }
        tokio::time::sleep(FOLLOW_EVERY).await;
    }
}
