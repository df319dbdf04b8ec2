//! What all doors need to know of a plan.

use reach_core::{ActionRequest, ActionResult, names};
use serde_json::{Map, Value, json};

use crate::input;

/// The request for a plan whose `context` and so on stand beside its `steps`. What is left is the engine's to check.
pub fn plan_request(mut plan: Map<String, Value>) -> Result<ActionRequest, String> {
    let mut request: Value = ["idempotency_key", "request_id", "context", "background"]
        .iter()
        .filter_map(|key| plan.shift_remove_entry(*key))
        .collect();
    request["tool"] = json!(names::RUN_PLAN);
    request["arguments"] = plan.into();
    input::shaped(&request).map_err(|cause| format!("The request has the wrong shape: {cause}."))
}

/// Whether `result` is that of a plan.
pub(crate) fn is_plan(result: &ActionResult) -> bool {
    result.data["steps"].is_object()
}

/// Whether `result` is that of a plan with a step, or an undo, that is held or in doubt.
pub(crate) fn waits_for_person(result: &ActionResult) -> bool {
    let mut calls = ["steps", "undo"].iter().filter_map(|key| result.data[key].as_object()).flat_map(Map::values);
    calls.any(|call| call["approval"].is_object() || (call["status"] == "unknown" && call["answered"] != true))
}
