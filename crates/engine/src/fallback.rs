//! Answers a read whose upstream cannot serve from another tool.

use jiff::Timestamp;
use reach_catalog::{Caller, Catalog, Lookup, Tool};
use reach_core::{ActionRequest, Call, Code, Outcome};
use reach_policy::{Access, Facts};
use serde_json::{Map, Value};
use tokio::time::Instant;

use crate::pipeline::Exit;
use crate::{Engine, intake};

impl Engine {
    /// The fallback's result if it has one, and otherwise `failed`. It is the caller's own call, through the whole pipeline.
    pub(crate) async fn or_fallback(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        call: &mut Call,
        failed: Outcome,
    ) -> Outcome {
        let cannot_serve = |code: &Code| code.is_sickness() || matches!(code, Code::CircuitOpen | Code::Overloaded);
        let cause = failed.error.as_ref().map(|error| error.code).filter(cannot_serve);
        let request = |tool: &Tool| request(catalog, caller, tool, tool.fallback.as_ref()?, call, self.clock.now());
        let Some((cause, request)) = cause.and_then(|cause| Some((cause, request(catalog.tool_of(call)?)?))) else {
            return failed;
        };

        let (started, mut stand_in) = (Instant::now(), intake::open(catalog, caller, request, self.clock.now()));
        (stand_in.fallback_for, stand_in.trace_id) = (Some(call.id.clone()), call.trace_id.clone());
        stand_in.parent_span = Some(catalog.settings.observing.span_for(call));
        stand_in.sensitive.inherit(&call.sensitive, &call.arguments, &stand_in.arguments);
        let Err(Exit::Unstored(outcome)) = self.nested(catalog, caller, &mut stand_in, started).await else {
            return failed;
        };
        self.ledger.record_alone(&mut stand_in, *outcome, started).await;
        let Some(outcome) = stand_in.outcome().filter(|outcome| outcome.error.is_none()).cloned() else {
            return failed;
        };
        call.sensitive.0.extend(stand_in.sensitive.0);
        let remark = format!(
            "{} ended in {cause}, so this is from {}, and may be older or less exact.",
            call.tool, stand_in.tool
        );
        let note = [Some(remark), outcome.note.clone()].into_iter().flatten().collect::<Vec<_>>().join(" ");
        Outcome { note: Some(note), served_by: Some(stand_in.tool), ..outcome }
    }
}

fn request(
    catalog: &Catalog,
    caller: &Caller,
    tool: &Tool,
    fallback: &Lookup,
    call: &Call,
    now: Timestamp,
) -> Option<ActionRequest> {
    let access = Access::new(catalog, caller, &call.context).ok()?;
    let arguments = if fallback.arguments.is_empty() {
        call.requested_arguments.as_ref().unwrap_or(&call.arguments).clone()
    } else {
        fallback.arguments_in(&access.scope(tool, call, &Facts { now, lookups: Map::new() }, &Value::Null)).ok()?.into()
    };
    Some(ActionRequest {
        tool: fallback.tool.clone(),
        arguments,
        context: Some(call.context.clone()),
        background: Some(false),
        ..ActionRequest::default()
    })
}
