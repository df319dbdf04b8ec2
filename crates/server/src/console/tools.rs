//! What the console's pages ask about tools, and do to them.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use reach_catalog::{Catalog, Tool};
use reach_core::{millis, text::clip};
use reach_engine::Engine;
use reach_engine::pauses::{Pause, Pauses, Subject};
use reach_engine::rollouts::Rollouts;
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
    let catalog = engine.catalog();
    let log = engine.indexed().await?.log();
    let rollouts = engine.rollouts().await?;
    let pauses = engine.pauses().await?;
    let mut health = health_by_tool(log, &catalog, period(&engine, &uri)?).await?;
    let rows = catalog.tools().map(|tool| {
        let mut row = row(&engine, tool, &pauses, &rollouts, health.remove(&tool.name).unwrap_or_default());
        row["description"] = clip(&rollouts.live(tool).wording.description, 300).into();
        row
    });
    Ok(Json(json!({ "tools": rows.collect::<Value>() })))
}

pub(super) async fn show(State(engine): Shared, Path(name): Path<String>, uri: Uri) -> Reply<Value> {
    let catalog = engine.catalog();
    let log = engine.indexed().await?.log();
    let rollouts = engine.rollouts().await?;
    let pauses = engine.pauses().await?;
    let tool = named(&catalog, &name)?;
    let shadow = rollouts.0.get(&tool.canonical_name).map(|rollout| rollout.version.as_str());
    let report = ToolReport::of(log, &catalog, period(&engine, &uri)?, &name, shadow).await?;
    let mut shown = row(&engine, tool, &pauses, &rollouts, report);
    let tool = rollouts.live(tool);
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
    let Reason { reason } = read(&engine, body).await?;
    let name = named(&engine.catalog(), &name)?.canonical_name.clone();
    let reason = reason.map(|reason| clip(&reason, 2000));
    engine.pause(&Pause { subject: Subject::Tool, name, reason, since: engine.now() }, &admin.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ends a tool's own pause. A pause of its whole receptor stays, since ending that would start other tools too.
pub(super) async fn resume(
    State(engine): Shared,
    Authenticated(admin): Authenticated,
    Path(name): Path<String>,
) -> Done {
    engine.resume(Subject::Tool, &named(&engine.catalog(), &name)?.canonical_name, &admin.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn roll_out(
    State(engine): Shared,
    Authenticated(admin): Authenticated,
    Path(name): Path<String>,
    body: Body,
) -> Done {
    let change = read(&engine, body).await?;
    engine.roll_out(named(&engine.catalog(), &name)?, &change, &admin.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn roll_back(
    State(engine): Shared,
    Authenticated(admin): Authenticated,
    Path(name): Path<String>,
) -> Done {
    engine.roll_back(named(&engine.catalog(), &name)?, &admin.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn named<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Tool, Problem> {
    catalog.tool(name).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "There is no such tool."))
}

fn row(engine: &Engine, tool: &Tool, pauses: &Pauses, rollouts: &Rollouts, figures: impl Serialize) -> Value {
    let mut row = json!({
        "name": tool.name,
        "receptor": tool.receptor,
        "live": rollouts.live(tool).label,
        "level": rollouts.live(tool).level.as_str(),
        "write": tool.write,
        "circuit_open": engine.is_circuit_open(tool),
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
