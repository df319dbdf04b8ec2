//! A call as its caller or an overseer sees it.

use reach_core::text::bytes;
use reach_core::{ActionResult, Approval, Call, Outcome, Progress, Status, Trimmed, names};
use reach_policy::Standing;

use crate::trim::{self, View};
use crate::{Engine, EngineError};

impl Engine {
    pub(crate) fn present(&self, call: Call, standing: Standing) -> ActionResult {
        let mut result = self.untrimmed(call, standing);
        self.trim(&mut result, &View::default());
        result
    }

    pub(crate) fn present_part(
        &self,
        call: Call,
        standing: Standing,
        view: &View,
    ) -> Result<ActionResult, EngineError> {
        let mut result = self.untrimmed(call, standing);
        if result.status == Status::Success {
            result.data = view.select(result.data).map_err(EngineError::Invalid)?;
            self.trim(&mut result, view);
        }
        Ok(result)
    }

    fn trim(&self, result: &mut ActionResult, view: &View) {
        let limit = self.catalog.settings.limits.result;
        // A part of an image or a file is of no use.
        if view.whole || result.media_type.is_some() {
            return;
        }
        let omitted = trim::fit(&mut result.data, limit, view);
        let (id, tool) = (&result.call_id, names::GET_CALL);
        result.trimmed = (!omitted.is_empty()).then(|| Trimmed {
            omitted,
            suggestion: format!(
                "The result is larger than {}. For the rest, give `path` and `offset` from `omitted` to {tool} or to GET /v1/calls/{id}; or ask for less.",
                bytes(limit)
            ),
        });
    }

    fn untrimmed(&self, call: Call, standing: Standing) -> ActionResult {
        let (status, sees_all) = (call.status(), standing == Standing::Overseer);
        let approval = call.hold.filter(|_| matches!(call.progress, Progress::Held)).map(|hold| Approval {
            summary: hold.summary,
            arguments: sees_all.then_some(call.arguments),
            request: sees_all.then_some(hold.request),
            url: format!("{}/v1/calls/{}", self.catalog.settings.url(), call.id),
            expires_at: hold.expires_at,
        });
        let Outcome { cost_ms, data, media_type, note, error, questions } = match call.progress {
            Progress::Ended(outcome) => *outcome,
            Progress::Held | Progress::Running => Outcome::default(),
        };
        ActionResult {
            status,
            call_id: call.id,
            trace_id: call.trace_id,
            tool: call.tool,
            cost_ms,
            data,
            media_type,
            note,
            trimmed: None,
            error,
            approval,
            repairs: call.repairs,
            questions,
            replayed: false,
            degraded: false,
        }
    }
}
