//! The way of a call.

use std::sync::Arc;

use reach_catalog::{Caller, Tool};
use reach_core::{ActionRequest, ActionResult, Bounds, Call, Code, Failure, Opened, Outcome, Permit, Progress, json};
use reach_policy::{Access, Ruling, Standing};
use tokio::time::Instant;

use crate::ledger::unrecorded;
use crate::{Engine, intake, shape};

/// How a call left the pipeline before its end.
pub(crate) enum Exit {
    /// It ended without having been stored: it was refused, or it was a read.
    Unstored(Box<Outcome>),
    /// It repeats this earlier one.
    Repeats(Box<Call>),
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::Unstored(Box::new(failure.into()))
    }
}

impl Engine {
    /// Runs one call. Whatever becomes of it is in the result.
    pub async fn call(self: &Arc<Self>, caller: &Arc<Caller>, request: ActionRequest) -> ActionResult {
        let (engine, caller) = (self.clone(), caller.clone());
        let call = intake::open(&caller, request, self.clock.now());
        let stand_in = intake::stand_in(&call);
        let task = self.calls.spawn(async move { engine.answer(&caller, call).await });
        task.await.unwrap_or_else(|_| self.present(stand_in, Standing::Owner))
    }

    async fn pipeline(&self, caller: &Caller, call: &mut Call, started: Instant) -> Result<(), Exit> {
        let context = call.context.clone();
        let access = Access::new(caller, &context)?;
        let tool = intake::resolve(&self.catalog, access, call)?;
        intake::prepare(&self.catalog.settings, tool, call)?;
        let permit = match access.authorize(tool, call) {
            Ruling::Run(permit) => permit,
            Ruling::Hold => return self.hold(tool, call).await,
            Ruling::Deny => return Err(intake::not_available(&call.tool, None).into()),
        };
        if !call.write {
            return Err(Exit::Unstored(Box::new(self.send(tool, &permit).await)));
        }
        let _lease = self.ledger.lease(call);
        self.record_intent(tool, call).await?;
        let outcome = self.send(tool, &permit).await;
        self.ledger.record_outcome(call, outcome, started).await;
        Ok(())
    }

    async fn answer(&self, caller: &Caller, mut call: Call) -> ActionResult {
        let started = Instant::now();
        let outcome = match self.pipeline(caller, &mut call, started).await {
            Ok(()) => return self.present(call, Standing::Owner),
            Err(Exit::Unstored(outcome)) => *outcome,
            Err(Exit::Repeats(first)) if is_same_write(&first, &call) => return self.replay(*first, call).await,
            Err(Exit::Repeats(first)) => conflict(&first).into(),
        };
        self.ledger.record_alone(&mut call, outcome, started).await;
        self.present(call, Standing::Owner)
    }

    pub(crate) async fn send(&self, tool: &Tool, permit: &Permit) -> Outcome {
        let bounds = Bounds { timeout: tool.timeout, reply_bytes: self.catalog.settings.limits.reply };
        shape::outcome(tool, tool.link.send(permit, bounds).await)
    }

    /// Stores the call and claims its key, in one commit that is on disk before anything is sent.
    async fn record_intent(&self, tool: &Tool, call: &Call) -> Result<(), Exit> {
        tool.link.ready()?;
        match self.ledger.open(call).await.map_err(|error| unrecorded(&error))? {
            Opened::New => Ok(()),
            Opened::Taken(first) => Err(Exit::Repeats(first)),
        }
    }

    async fn hold(&self, tool: &Tool, call: &mut Call) -> Result<(), Exit> {
        call.hold = Some(intake::hold(&self.catalog.settings, tool, call));
        call.progress = Progress::Held;
        self.record_intent(tool, call).await.inspect_err(|_| call.hold = None)
    }

    /// A repeat gets the first call's result, and waits for it if that call is being sent.
    async fn replay(&self, first: Call, repeat: Call) -> ActionResult {
        let patience = self.catalog.tool(&first.tool).map(|tool| tool.timeout).unwrap_or_default();
        let first = self.ledger.wait(first, patience, |call| !matches!(call.progress, Progress::Running)).await;
        self.ledger.record_replay(&first, &repeat).await;
        ActionResult { replayed: true, repairs: repeat.repairs, ..self.present(first, Standing::Owner) }
    }
}

fn is_same_write(first: &Call, repeat: &Call) -> bool {
    first.tool == repeat.tool && json::digest(first.arguments.clone()) == json::digest(repeat.arguments.clone())
}

fn conflict(first: &Call) -> Failure {
    let message =
        format!("This idempotency key belongs to call {}, which has another tool or other arguments.", first.id);
    Failure::new(Code::IdempotencyConflict, message, "Use a new key for a new write.")
}
