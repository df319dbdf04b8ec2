//! Turns what a user said into a call, a question or "no tool fits". Nothing is sent to any receptor.

use reach_catalog::{Caller, Tool};
use reach_core::{ActionRequest, Call};
use reach_policy::Access;
use reach_search::{Route, RouteRequest};
use serde_json::Value;

use crate::env::Env;
use crate::error::EngineError;
use crate::stages::open::open;
use crate::stages::vet::vet_draft;

/// Each call that the router considers is vetted as the real one will be.
pub(crate) async fn route(env: &Env, caller: &Caller, request: RouteRequest) -> Result<Route, EngineError> {
    let controls = env.controls.read().await?;
    let only_context = ActionRequest { context: request.context.clone(), ..ActionRequest::default() };
    let blank = open(env.catalog(), caller, only_context, env.now());
    let access = Access::new(env.catalog(), caller, &blank.context).map_err(EngineError::forbidden)?;
    let check = |tool: &Tool, arguments: Value| {
        let mut draft = Call { tool: tool.name.clone(), ..blank.clone() };
        vet_draft(access, &controls, &mut draft, arguments)
    };
    Ok(env.finder().route(caller, request, &check).await?)
}
