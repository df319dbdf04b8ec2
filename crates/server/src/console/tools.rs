//! What the console's pages ask about tools, and do to them.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use reach_catalog::{Catalog, Tool};
use reach_core::{millis, text::clip};
use reach_engine::Engine;
use reach_engine::pauses::{self, Pause, Pauses, Subject};
use reach_engine::rollouts::{self, Rollouts};
use reach_insight::{ToolReport, health_by_tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::period;
use crate::extract::{Reply, read};
use crate::http::Shared;
use crate::identity::Authenticated;
use crate::problem::Problem;

type Done = Result<StatusCode, Problem>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reason {
    reason: Option<String>,
}

pub(super) async fn list(State(engine): Shared, uri: Uri) -> Reply<Value> {
    let (catalog, store, rollouts) = (engine.catalog(), engine.indexed().await?, engine.rollouts().await?);
    let (mut health, pauses) =
        (health_by_tool(store, &catalog, period(&engine, &uri)?).await?, Pauses::read(store).await?);
    let rows = catalog.tools().map(|tool| {
        let mut row = row(&engine, tool, &pauses, &rollouts, health.remove(&tool.name).unwrap_or_default());
        row["description"] = clip(&tool.wording.description, 300).into();
        row
    });
    Ok(Json(json!({ "tools": rows.collect::<Value>() })))
}

pub(super) async fn show(State(engine): Shared, Path(name): Path<String>, uri: Uri) -> Reply<Value> {
    let (catalog, store, rollouts) = (engine.catalog(), engine.indexed().await?, engine.rollouts().await?);
    let tool = named(&catalog, &name)?;
    let shadow = rollouts.0.get(&tool.canonical_name).map(|rollout| rollout.version.as_str());
    let report = ToolReport::of(store, &catalog, period(&engine, &uri)?, &name, shadow).await?;
    let mut shown = row(&engine, tool, &Pauses::read(store).await?, &rollouts, report);
    let contract = json!({
        "description": tool.wording.description,
        "use_when": tool.wording.use_when,
        "not_for": tool.wording.not_for,
        "examples": tool.wording.examples,
        "input_schema": tool.contract.offered().published(),
        "returns": tool.returns.as_ref().map(|returns| returns.schema.published()),
        "idempotent": tool.idempotent,
        "timeout_ms": millis(tool.resilience.timeout),
        "retries": tool.resilience.retry.times,
        "concurrency": tool.resilience.concurrency,
    });
    extend(&mut shown, contract);
    Ok(Json(shown))
}

pub(super) async fn pause(
    State(engine): Shared,
    Authenticated(admin): Authenticated,
    Path(name): Path<String>,
    body: Body,
) -> Done {
    let (Reason { reason }, services) = (read(&engine, body).await?, engine.services());
    let name = named(&engine.catalog(), &name)?.canonical_name.clone();
    let reason = reason.map(|reason| clip(&reason, 2000));
    pauses::pause(
        &*services.store,
        &Pause { subject: Subject::Tool, name, reason, since: services.clock.now() },
        &admin.name,
    )
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A pause of the whole receptor stays, since ending it would start other tools too.
pub(super) async fn resume(
    State(engine): Shared,
    Authenticated(admin): Authenticated,
    Path(name): Path<String>,
) -> Done {
    let (catalog, services) = (engine.catalog(), engine.services());
    pauses::resume(
        &*services.store,
        Subject::Tool,
        &named(&catalog, &name)?.canonical_name,
        &admin.name,
        services.clock.now(),
    )
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn roll_out(
    State(engine): Shared,
    Authenticated(admin): Authenticated,
    Path(name): Path<String>,
    body: Body,
) -> Done {
    let (wish, catalog, services) = (read(&engine, body).await?, engine.catalog(), engine.services());
    rollouts::set(&*services.store, &[named(&catalog, &name)?], &wish, &admin.name, services.clock.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn roll_back(
    State(engine): Shared,
    Authenticated(admin): Authenticated,
    Path(name): Path<String>,
) -> Done {
    let (catalog, services) = (engine.catalog(), engine.services());
    rollouts::roll_back(&*services.store, &named(&catalog, &name)?.canonical_name, &admin.name, services.clock.now())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

fn named<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Tool, Problem> {
    catalog.tool(name).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "There is no such tool."))
}

fn row(engine: &Engine, tool: &Tool, pauses: &Pauses, rollouts: &Rollouts, figures: impl Serialize) -> Value {
    let mut row = json!({
        "name": tool.name,
        "receptor": tool.receptor,
        "level": tool.level.as_str(),
        "write": tool.write,
        "circuit_open": engine.is_resting(tool),
        "pause": pauses.0.iter().find(|pause| pause.stops(tool)),
        "versions": tool.versions.iter().map(|version| json!(version.label)).collect::<Value>(),
        "rollout": rollouts.0.get(&tool.canonical_name),
    });
    extend(&mut row, json!(figures));
    row
}

fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(members), Value::Object(more)) = (object, more) {
        members.extend(more);
    }
}
