//! Keeps web pages from reaching the gateway through their visitor's browser.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use reach_catalog::Settings;
use tower_http::cors::{AllowHeaders, CorsLayer};
use url::{Host, Url};

use crate::http::Shared;
use crate::problem::Problem;

pub(crate) async fn check(State(engine): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let settings = &engine.catalog().settings;
    let headers = request.headers();
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if !text(header::HOST).is_none_or(|host| is_own_host(host, settings)) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "The `Host` is not this gateway's. Behind a proxy, set `public_url`.",
        ));
    }
    if !text(header::ORIGIN).is_none_or(|origin| is_allowed_origin(origin, settings)) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "This `Origin` may not call the gateway. It can be listed in `allowed_origins`.",
        ));
    }
    Ok(next.run(request).await)
}

pub(crate) fn cors(settings: &Settings) -> CorsLayer {
    let origins =
        settings.allowed_origins.iter().filter_map(|origin| HeaderValue::try_from(origin.ascii_serialization()).ok());
    CorsLayer::new()
        .allow_origin(origins.collect::<Vec<_>>())
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
}

/// A page can point a name of its own at loopback. Elsewhere the gateway goes by names that it cannot know.
fn is_own_host(host: &str, settings: &Settings) -> bool {
    let is_public = |url: &Url| settings.public_url.as_ref().is_some_and(|public| public.host() == url.host());
    let named = Url::parse(&format!("http://{host}")).ok().filter(|url| url.username().is_empty());
    !settings.listen.ip().is_loopback() || named.is_some_and(|url| is_loopback(&url) || is_public(&url))
}

fn is_allowed_origin(origin: &str, settings: &Settings) -> bool {
    let Ok(url) = Url::parse(origin) else { return false };
    let is_own = is_loopback(&url) && url.port_or_known_default() == Some(settings.listen.port());
    is_own
        || settings
            .allowed_origins
            .iter()
            .cloned()
            .chain(settings.public_url.as_ref().map(Url::origin))
            .any(|allowed| allowed == url.origin())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
