//! Reads the request for a plan, which is the same at every door.

use reach_core::{ActionRequest, names};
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
