//! `/healthz` and `/readyz`.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use crate::http::Shared;
use crate::problem::Problem;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    /// Always `ok`.
    status: &'static str,
}

pub(crate) async fn alive() -> Json<Health> {
    Json(Health { status: "ok" })
}

pub(crate) async fn ready(State(engine): Shared) -> Result<Json<Health>, Problem> {
    let unready = |why| Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why));
    if !engine.is_warm() {
        return unready("The tools' vectors are still being made. Calls work meanwhile.");
    }
    if !engine.is_ready().await {
        return unready("The store or the upkeep fails, or the gateway is stopping.");
    }
    Ok(alive().await)
}
