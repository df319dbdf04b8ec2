//! The HTTP server and its routes.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Extension, Router, ServiceExt as _, middleware};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reach_catalog::Settings;
use reach_engine::Engine;
use tokio::net::TcpListener;
use tower::{ServiceExt as _, service_fn};

use crate::courier::Webhooks;
use crate::identity::Authenticated;
use crate::problem::Problem;
use crate::tls::TlsListener;
use crate::{Identities, a2a, connect, console, guard, identity, mcp, metrics, openapi};

pub(crate) type Shared = State<Arc<Engine>>;

/// The time for the answers to calls that were broken off.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

const MCP: &str = "/mcp";

/// How every route begins.
const ROOTS: [&str; 10] = [
    "/v1/",
    MCP,
    "/a2a",
    "/connect/",
    "/console/",
    "/.well-known/",
    "/healthz",
    "/readyz",
    "/metrics",
    "/openapi.json",
];

/// Serves until `shutdown` completes and the open requests are answered.
pub fn serve(
    listener: TcpListener,
    engine: Arc<Engine>,
    shutdown: BoxFuture<'static, ()>,
) -> BoxFuture<'static, io::Result<()>> {
    // Boxed here, or the whole server would be compiled in the caller's crate, which is optimized less.
    Box::pin(serve_until(listener, engine, shutdown))
}

async fn serve_until(listener: TcpListener, engine: Arc<Engine>, shutdown: BoxFuture<'static, ()>) -> io::Result<()> {
    engine.finder().warm_up();
    engine.attend(Arc::new(Webhooks), None);
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    let doors = Arc::new(Doors::new(engine.clone()));
    let service = service_fn(move |request| doors.clone().answer(request).map(Ok::<_, Infallible>)).into_make_service();
    let stopping = engine.clone();
    let shutdown = async move {
        shutdown.await;
        stopping.wind_down();
    };
    let served = async {
        match engine.catalog().settings.tls.is_some() {
            true => {
                axum::serve(TlsListener::new(listener, engine.clone()), service).with_graceful_shutdown(shutdown).await
            }
            false => axum::serve(listener, service).with_graceful_shutdown(shutdown).await,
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
        never = metrics::serve_apart(engine.clone()) => match never {},
    }
}

struct Doors {
    engine: Arc<Engine>,
    identities: Arc<Identities>,
    router: Router,
}

impl Doors {
    fn new(engine: Arc<Engine>) -> Self {
        let identities = Arc::new(Identities::default());
        Self { router: router(engine.clone(), identities.clone()), engine, identities }
    }

    async fn answer(self: Arc<Self>, mut request: Request) -> Response {
        if let Some(redirect) = strip_prefix(&self.engine.catalog().settings, &mut request) {
            return redirect.into_response();
        }
        // The router's layers would cost a twentieth of a call, and only a browser needs them.
        let (path, is_browser) = (request.uri().path(), request.headers().contains_key(header::ORIGIN));
        if path == MCP && request.method() == Method::POST && !is_browser {
            return self.answer_mcp(request).await.unwrap_or_else(|refusal| refusal);
        }
        self.router.clone().oneshot(request).await.into_response()
    }

    async fn answer_mcp(&self, request: Request) -> Result<Response, Response> {
        let (Parts { headers, .. }, body) = request.into_parts();
        guard::admit(&headers, &self.engine.catalog().settings).map_err(IntoResponse::into_response)?;
        let caller = Authenticated::by_header(&headers, &self.identities, &self.engine).await?;
        Ok(mcp::http::post(State(self.engine.clone()), caller, headers, body).await.into_response())
    }
}

fn router(engine: Arc<Engine>, identities: Arc<Identities>) -> Router {
    let described = |routes: Vec<openapi::Route>| {
        routes.into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler))
    };
    described(openapi::routes())
        .route("/a2a", post(a2a::post))
        .route("/.well-known/agent-card.json", get(a2a::card::public))
        .route(MCP, post(mcp::http::post))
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
        .layer(guard::cors(engine.clone()))
        .layer(middleware::from_fn_with_state(engine.clone(), guard::check))
        .merge(console::router(&engine))
        .layer(Extension(identities))
        .merge(described(openapi::unguarded_routes()))
        .with_state(engine)
}

/// Some proxies take the path of `public_url` off a request, and some leave it on.
fn strip_prefix(settings: &Settings, request: &mut Request) -> Option<Redirect> {
    let prefix = Some(settings.prefix()).filter(|prefix| !prefix.is_empty())?;
    let rest = request.uri().path_and_query()?.as_str().strip_prefix(prefix)?;
    // The console finds its files from its own address.
    if rest.is_empty() && !ROOTS.contains(&request.uri().path()) {
        return Some(Redirect::to(&format!("{prefix}/")));
    }
    if rest == "/" || rest.starts_with("/?") || ROOTS.iter().any(|root| rest.starts_with(root)) {
        *request.uri_mut() = rest.parse().ok()?;
    }
    None
}
