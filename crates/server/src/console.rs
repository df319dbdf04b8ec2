//! The console: its files, and the routes that only its own pages may call.

mod api;
mod calls;
mod files;
mod inbox;
mod oidc;
mod sessions;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use reach_catalog::Caller;
use reach_engine::Engine;

use crate::http::Shared;
use crate::problem::Problem;
use crate::{decisions, guard, rest};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The person whose session a request has. Only the console's routes look at cookies.
#[derive(Clone)]
pub(crate) struct SignedIn(pub(crate) Arc<Caller>);

pub(crate) fn router(engine: &Arc<Engine>) -> Router<Arc<Engine>> {
    let for_admins = Router::new()
        .route("/overview", get(api::overview))
        .route("/findings", get(api::findings))
        .route("/calls", post(rest::call))
        .route("/callers", get(api::callers))
        .route("/search", post(api::search))
        .route("/dry-runs", post(api::dry_run))
        .route("/tools", get(tools::list))
        .route("/tools/{name}", get(tools::show))
        .route("/tools/{name}/pause", post(tools::pause))
        .route("/tools/{name}/resume", post(tools::resume))
        .route("/tools/{name}/rollout", post(tools::roll_out))
        .route("/tools/{name}/rollback", post(tools::roll_back))
        .route_layer(axum::middleware::from_fn(sessions::require_admin));
    let api = Router::new()
        .route("/inbox", get(inbox::list))
        .route("/inbox/{id}", get(inbox::item))
        .route("/calls/{id}/approve", post(decisions::approve))
        .route("/calls/{id}/reject", post(decisions::reject))
        .route("/calls/{id}/cancel", post(decisions::cancel))
        .route("/calls/{id}/settle", post(decisions::settle))
        .route("/grants", get(decisions::grants))
        .route("/grants/{id}/revoke", post(decisions::revoke))
        .route("/calls", get(calls::list))
        .route("/calls/{id}", get(calls::story))
        .route("/sign-out", post(sessions::sign_out))
        .merge(for_admins)
        .route_layer(from_fn_with_state(engine.clone(), sessions::require))
        .route("/session", get(sessions::show).post(sessions::sign_in))
        .route_layer(from_fn_with_state(engine.clone(), own_pages_only));
    Router::new()
        .route("/", get(files::index))
        .route("/console/{*file}", get(files::other))
        .route("/console/oidc/start/{issuer}", get(oidc::start))
        .route("/console/oidc/callback", get(oidc::callback))
        .nest("/console/api", api)
        .route_layer(from_fn_with_state(engine.clone(), protect))
}

/// Checks the `Host`, and adds the security headers to every answer.
async fn protect(State(engine): Shared, request: Request, next: Next) -> Response {
    let mut response = match guard::check_host(request.headers(), &engine.catalog().settings) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Refuses requests from other pages than the console's. These routes answer no preflight, so no other page can
/// send the CSRF header. `Sec-Fetch-Site` is checked too, since it tells ports apart and a cookie does not.
async fn own_pages_only(State(engine): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let headers = request.headers();
    let is_foreign = headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
        || guard::is_other_origin(headers, &engine.catalog().settings);
    if is_foreign || (request.method() == Method::POST && !headers.contains_key(sessions::CSRF_HEADER)) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "Only the console's own pages may ask this. Programs use /v1.",
        ));
    }
    Ok(next.run(request).await)
}
