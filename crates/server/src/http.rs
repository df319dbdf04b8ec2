//! The HTTP server and its routes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Extension, Json, Router, middleware};
use reach_engine::Engine;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::courier::Webhooks;
use crate::problem::Problem;
use crate::tls::TlsListener;
use crate::{Identities, a2a, connect, guard, handoffs, identity, mcp, rest};

pub(crate) type Shared = State<Arc<Engine>>;

/// The time for the answers to calls that were broken off.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// How every route begins.
const ROOTS: [&str; 7] = ["/v1/", "/mcp", "/a2a", "/connect/", "/.well-known/", "/healthz", "/readyz"];

/// Serves until `shutdown` completes and the open requests are answered.
pub async fn serve(
    listener: TcpListener,
    engine: Arc<Engine>,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    engine.finder().warm_up();
    engine.attend(Arc::new(Webhooks), None);
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    let unprefixed = middleware::map_request_with_state(engine.clone(), strip_prefix);
    let router = Router::new().fallback_service(router(engine.clone())).layer(unprefixed);
    let stopping = engine.clone();
    let shutdown = async move {
        shutdown.await;
        stopping.wind_down();
    };
    let served = async {
        match engine.catalog().settings.tls.is_some() {
            true => {
                axum::serve(TlsListener::new(listener, engine.clone()), router).with_graceful_shutdown(shutdown).await
            }
            false => axum::serve(listener, router).with_graceful_shutdown(shutdown).await,
        }
    };
    // A client that never finishes its request must not keep the gateway from stopping.
    let overdue = async {
        engine.overdue_to_stop().await;
        tokio::time::sleep(LAST_ANSWERS).await;
    };
    tokio::select! {
        served = served => served,
        () = overdue => Ok(()),
    }
}

fn router(engine: Arc<Engine>) -> Router {
    Router::new()
        .route("/v1/calls", post(rest::call).get(rest::list))
        .route("/v1/calls/{id}", get(rest::get))
        .route("/v1/calls/{id}/approve", post(rest::approve))
        .route("/v1/calls/{id}/reject", post(rest::reject))
        .route("/v1/calls/{id}/cancel", post(rest::cancel))
        .route("/v1/calls/{id}/settle", post(rest::settle))
        .route("/v1/plans", post(rest::plan))
        .route("/v1/replies/{id}/{token}", post(rest::reply))
        .route("/v1/handoffs", post(handoffs::take))
        .route("/v1/handoffs/{id}", get(handoffs::get))
        .route("/v1/handoffs/{id}/cancel", post(handoffs::cancel))
        .route("/a2a", post(a2a::post))
        .route("/.well-known/agent-card.json", get(a2a::card::public))
        .route("/v1/tools", get(rest::tools))
        .route("/v1/search", post(rest::search))
        .route("/v1/route", post(rest::route))
        .route("/v1/dry-runs", post(rest::dry_run))
        .route("/v1/audit", get(rest::audit))
        .route("/mcp", post(mcp::http::post))
        .route("/connect/callback", get(connect::callback))
        .route("/connect/{ticket}", get(connect::ask).post(connect::proceed))
        .route(identity::METADATA, get(identity::metadata))
        .route(&format!("{}/{{*resource}}", identity::METADATA), get(identity::metadata))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "There is no such route. MCP is at /mcp, and REST under /v1.")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This route does not take that method.")
        })
        .layer(Extension(Arc::new(Identities::default())))
        .layer(guard::cors(engine.clone()))
        .layer(middleware::from_fn_with_state(engine.clone(), guard::check))
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
        .route("/readyz", get(ready))
        .with_state(engine)
}

async fn ready(State(engine): Shared) -> Result<Json<Value>, Problem> {
    if !engine.is_warm() {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The tools' vectors are still being made. Calls work meanwhile.",
        ));
    }
    let unready = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "The store fails, or the gateway is stopping.");
    engine.is_ready().await.then(|| Json(json!({ "status": "ok" }))).ok_or_else(unready)
}

/// Some proxies take the path of `public_url` off a request, and some leave it on.
async fn strip_prefix(State(engine): Shared, mut request: Request) -> Request {
    let stripped = |uri: &Uri| -> Option<Uri> {
        let catalog = engine.catalog();
        let prefix = catalog.settings.public_url.as_ref()?.path().trim_end_matches('/');
        let rest = uri.path_and_query()?.as_str().strip_prefix(prefix)?;
        ROOTS.iter().any(|root| rest.starts_with(root)).then(|| rest.parse().ok())?
    };
    if let Some(uri) = stripped(request.uri()) {
        *request.uri_mut() = uri;
    }
    request
}
