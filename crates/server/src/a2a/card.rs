//! The gateway's agent card. The public one names no tool, since a tool that a caller may not use is not listed.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use reach_catalog::{Caller, Catalog, Offer};
use reach_core::Context;
use reach_engine::EngineError;
use reach_engine::rollouts::Rollouts;
use reach_policy::Access;
use serde_json::{Value, json};

use super::{A2aError, VERSION};
use crate::Format;
use crate::http::Shared;

/// The skill that stands for all tools.
pub(super) const ANY_SKILL: &str = "call_tool";

const MODES: [&str; 2] = ["text/plain", "application/json"];

pub(crate) async fn public(State(engine): Shared) -> Json<Value> {
    let description = "Say in words what is to be done, or send the data {\"tool\", \"arguments\"}. The extended card lists your tools.";
    Json(card(
        &engine.catalog(),
        vec![json!({ "id": ANY_SKILL, "name": "Call a tool", "description": description, "tags": ["tools"] })],
    ))
}

pub(super) fn extended(
    catalog: &Catalog,
    rollouts: &Rollouts,
    caller: &Caller,
    context: &Context,
) -> Result<Value, A2aError> {
    // A skill has no place for a schema but its description.
    let skill = |offer: &Offer<'_>| {
        let tool = Format::Mcp.describe(offer);
        let systems: BTreeSet<_> = offer.tools().iter().map(|tool| tool.receptor.clone()).collect();
        let description = format!(
            "{}\nSend its arguments as data: {}",
            tool["description"].as_str().unwrap_or_default(),
            tool["inputSchema"]
        );
        json!({ "id": offer.name(), "name": offer.name(), "description": description, "tags": systems })
    };
    let access = Access::new(catalog, caller, context).map_err(EngineError::forbidden)?;
    Ok(card(catalog, rollouts.offers(access, caller, context).iter().map(skill).collect()))
}

fn card(catalog: &Catalog, skills: Vec<Value>) -> Value {
    json!({
        "name": catalog.settings.name,
        "description": "A gateway that runs calls of real systems under policy, with human approval where it is needed.",
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{ "url": format!("{}/a2a", catalog.settings.url()), "protocolBinding": "JSONRPC", "protocolVersion": VERSION }],
        "capabilities": { "streaming": false, "pushNotifications": !catalog.settings.callbacks.is_empty(), "extendedAgentCard": true },
        "securitySchemes": { "bearer": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } },
        "securityRequirements": [{ "schemes": { "bearer": {} } }],
        "defaultInputModes": MODES,
        "defaultOutputModes": MODES,
        "skills": skills,
    })
}
