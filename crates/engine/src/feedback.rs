//! What the agent replied in the end, and whether that was what the user wanted.

use reach_catalog::Caller;
use reach_core::text::clip;
use reach_core::{AuditRecord, Context, Feedback};

use crate::viewing::audience;
use crate::{Engine, EngineError, Viewer};

const MAX_TEXT: usize = 8000;

impl Engine {
    /// Records `feedback` on a call that `caller` may see.
    pub async fn hear_feedback(
        &self,
        caller: &Caller,
        context: &Context,
        id: &str,
        feedback: Feedback,
    ) -> Result<(), EngineError> {
        let viewer = Viewer::Caller(caller, context);
        let catalog = self.admit_viewer(viewer).await?;
        let call = self.ledger.find(id).await?.ok_or(EngineError::NotFound)?;
        audience(&catalog, viewer, &call).ok_or(EngineError::NotFound)?;
        let invalid = |why: String| Err(EngineError::Invalid(why));
        if feedback == Feedback::default() {
            return invalid("Give `reply`, `verdict`, `comment` or `expected_tool`.".to_owned());
        }
        if [&feedback.reply, &feedback.comment].into_iter().flatten().any(|text| text.chars().nth(MAX_TEXT).is_some()) {
            return invalid(format!("`reply` and `comment` can each have {MAX_TEXT} characters at most."));
        }
        // Whether such a tool exists is not told, since it may be hidden from this caller.
        if let Some(name) = feedback.expected_tool.as_ref().filter(|name| !reach_core::names::is_tool(name)) {
            return invalid(format!("`expected_tool` must be a tool's name, and `{}` is none.", clip(name, 100)));
        }
        let record = AuditRecord::of_feedback(&call, self.clock.now(), &caller.name, feedback);
        self.ledger.store.append(Vec::new(), vec![record.clone()]).await?;
        self.ledger.signal(&record);
        Ok(())
    }
}
