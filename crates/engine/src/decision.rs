//! A person's answer to a held call, and the running of one that they approve.

use std::sync::Arc;

use reach_catalog::{Caller, Tool};
use reach_core::text::clip;
use reach_core::{ActionResult, Call, Code, Decision, Failure, Permit, Progress, State, Verdict};
use reach_policy::{Access, Ruling, Standing, may_decide, standing};
use tokio::time::Instant;

use crate::upkeep::expired;
use crate::{Engine, EngineError};

const REASON_LENGTH: usize = 2000;

impl Engine {
    /// Approves or rejects a held call. Of several answers the first counts, and the others get its result.
    pub async fn decide(
        self: &Arc<Self>,
        person: &Arc<Caller>,
        id: &str,
        verdict: Verdict,
        reason: Option<String>,
    ) -> Result<ActionResult, EngineError> {
        let mut call = self.ledger.find(id).await?.ok_or(EngineError::NotFound)?;
        let tool = self.catalog.tool(&call.tool).map(AsRef::as_ref);
        may_decide(person, &call, tool).map_err(EngineError::Forbidden)?;
        if call.hold.is_none() {
            return Err(match standing(person, None, &call, tool) {
                Standing::Stranger => EngineError::NotFound,
                Standing::Owner | Standing::Overseer => {
                    EngineError::Invalid("This call was never held for approval.".to_owned())
                }
            });
        }
        if matches!(call.progress, Progress::Held) {
            let reason = reason.map(|reason| clip(&reason, REASON_LENGTH));
            call.decision = Some(Decision { verdict, by: person.name.clone(), at: self.clock.now(), reason });
            let engine = self.clone();
            let task = self.calls.spawn(async move { engine.carry_out(call).await });
            call = task.await.map_err(|_| {
                EngineError::Unavailable("The gateway failed; look the call up by its id.".to_owned())
            })??;
        }
        Ok(self.present(call, Standing::Overseer))
    }

    async fn carry_out(&self, mut call: Call) -> Result<Call, EngineError> {
        let (started, _lease) = (Instant::now(), self.ledger.lease(&call));
        let permitted = self.check_again(&call)?;
        call.progress = match &permitted {
            Ok(_) => Progress::Running,
            Err(failure) => Progress::Ended(Box::new(failure.clone().into())),
        };
        if !self.ledger.advance(&[State::Held], &call).await? {
            return self.ledger.find(&call.id).await?.ok_or(EngineError::NotFound);
        }
        if let Ok((tool, permit)) = permitted {
            let outcome = self.send(tool, &permit).await;
            self.ledger.record_outcome(&mut call, outcome, started).await;
        }
        Ok(call)
    }

    /// Whether a decided call is sent, under the settings of today. The outer error leaves it held.
    fn check_again(&self, call: &Call) -> Result<Result<(&Tool, Permit), Failure>, EngineError> {
        let (Some(hold), Some(decision)) = (&call.hold, &call.decision) else { return Err(EngineError::NotFound) };
        if decision.at >= hold.expires_at {
            return Ok(Err(expired()));
        }
        if decision.verdict == Verdict::Rejected {
            return Ok(Err(rejected(decision)));
        }
        let (Some(tool), Some(caller)) = (self.catalog.tool(&call.tool), self.catalog.caller(&call.caller)) else {
            return Ok(Err(no_longer_allowed()));
        };
        let Ok(Ruling::Run(permit)) = Access::new(caller, &call.context).map(|access| access.authorize(tool, call))
        else {
            return Ok(Err(no_longer_allowed()));
        };
        // Another process may have the secret that this one lacks.
        tool.link
            .ready()
            .map_err(|failure| EngineError::Unavailable(format!("{} The call is still held.", failure.message)))?;
        if call.tool_version.as_deref() != Some(tool.version()) || tool.link.preview(permit.arguments()) != hold.request
        {
            let message = "The tool changed while this call was held, so nothing was sent.";
            return Ok(Err(Failure::new(Code::Expired, message, "Make the call again if it is still wanted.")));
        }
        Ok(Ok((tool, permit)))
    }
}

fn rejected(decision: &Decision) -> Failure {
    let reason = decision.reason.as_ref().map_or_else(|| ".".to_owned(), |reason| format!(": {reason}"));
    Failure::new(
        Code::Rejected,
        format!("{} rejected this call{reason}", decision.by),
        "Nothing was sent. Tell the user, and do not try again.",
    )
}

fn no_longer_allowed() -> Failure {
    Failure::new(Code::Forbidden, "The caller may no longer use this tool, so nothing was sent.", "Tell the user.")
}
