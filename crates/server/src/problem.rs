//! The answer to a request that yields no `ActionResult` (RFC 9457).

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use reach_core::Language;
use reach_engine::EngineError;
use serde_json::json;

use crate::http::Shared;

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    /// What went wrong, in English.
    pub(crate) detail: String,
    /// What `detail` was worded from, if the engine refused the request.
    cause: Option<Box<EngineError>>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), cause: None }
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reach_core::text::clip(&detail.into(), 500))
    }
}

impl From<EngineError> for Problem {
    fn from(error: EngineError) -> Self {
        let status = match error {
            EngineError::NotFound => StatusCode::NOT_FOUND,
            EngineError::Forbidden(_) => StatusCode::FORBIDDEN,
            EngineError::Invalid(_) => StatusCode::BAD_REQUEST,
            EngineError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, detail: error.to_string(), cause: Some(Box::new(error)) }
    }
}

impl From<reach_core::StoreError> for Problem {
    fn from(error: reach_core::StoreError) -> Self {
        EngineError::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, [(header::CONTENT_TYPE, "application/problem+json")]).into_response();
        *response.body_mut() = body(self.status, &self.detail).into();
        if let Some(cause) = self.cause {
            response.extensions_mut().insert(*cause);
        }
        response
    }
}

/// Words the engine's refusal of a request in the language of its `Reach-Locale`, or else in the project's.
pub(crate) async fn in_readers_language(State(engine): Shared, request: Request, next: Next) -> Response {
    let language = request.headers().get("Reach-Locale").and_then(|locale| locale.to_str().ok()).map(Language::of);
    let mut response = next.run(request).await;
    if let Some(cause) = response.extensions_mut().remove::<EngineError>() {
        let detail = cause.worded(language.unwrap_or_else(|| engine.catalog().settings.language));
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = body(response.status(), &detail).into();
    }
    response
}

fn body(status: StatusCode, detail: &str) -> String {
    json!({ "type": "about:blank", "title": status.canonical_reason(), "status": status.as_u16(), "detail": detail })
        .to_string()
}
