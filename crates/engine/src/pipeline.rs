//! The way of a call.

use std::sync::Arc;

use reach_catalog::{Caller, Catalog, Tool};
use reach_core::{
    ActionRequest, ActionResult, Bounds, Call, Code, Failure, Opened, Outcome, Permit, Principal, Progress, json,
};
use reach_policy::{Access, Demand};
use serde_json::json;
use tokio::time::Instant;

use crate::judgement::{Judge, Judgement};
use crate::ledger::unrecorded;
use crate::result::Audience;
use crate::{Engine, intake, shape};

/// How a call left the pipeline before its end.
pub(crate) enum Exit {
    /// It ended without having been stored: it was refused, or it was a read.
    Unstored(Box<Outcome>),
    /// It has the idempotency key of this earlier one.
    Repeats(Box<Call>),
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::Unstored(Box::new(failure.into()))
    }
}

impl Exit {
    pub(crate) fn into_outcome(self) -> Outcome {
        match self {
            Self::Unstored(outcome) => *outcome,
            Self::Repeats(first) => {
                let message = format!(
                    "This idempotency key belongs to call {}, which has another tool or other arguments.",
                    first.id
                );
                Failure::new(Code::IdempotencyConflict, message, "Use a new key for a new write.").into()
            }
        }
    }
}

impl Engine {
    /// Runs one call. Whatever becomes of it is in the result.
    pub async fn call(self: &Arc<Self>, caller: &Arc<Caller>, request: ActionRequest) -> ActionResult {
        let (engine, catalog, owner) = (self.clone(), self.catalog(), caller.clone());
        let call = intake::open(&catalog, caller, request, self.clock.now());
        let stand_in = intake::stand_in(&call);
        let task = self.calls.spawn(async move { engine.answer(&catalog, &owner, call).await });
        task.await.unwrap_or_else(|_| Audience::owner(&self.catalog(), caller).present(stand_in))
    }

    async fn pipeline(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        call: &mut Call,
        started: Instant,
    ) -> Result<(), Exit> {
        let context = call.context.clone();
        let access = Access::new(catalog, caller, &context)?;
        let tool = intake::resolve(catalog, access, call)?;
        self.check_pauses(tool, call).await?;
        intake::prepare(&catalog.settings, tool, call)?;
        let permit = match Judge::live(self, catalog, access, tool).judge(call).await {
            Judgement::Run(permit) => permit,
            Judgement::Hold(demand) => return self.hold(catalog, tool, &access.principal(tool), demand, call).await,
            Judgement::Deny(failure) | Judgement::Undecided(failure) => return Err(failure.into()),
        };
        if !call.write {
            return Err(Exit::Unstored(Box::new(self.send(catalog, tool, &permit).await)));
        }
        let _lease = self.ledger.lease(call);
        tool.link.ready(permit.principal(), &self.services()).await?;
        self.record_intent(call).await?;
        let outcome = self.send(catalog, tool, &permit).await;
        self.ledger.record_outcome(call, outcome, started).await;
        Ok(())
    }

    async fn answer(&self, catalog: &Catalog, caller: &Caller, mut call: Call) -> ActionResult {
        let (started, audience) = (Instant::now(), Audience::owner(catalog, caller));
        match self.pipeline(catalog, caller, &mut call, started).await {
            Ok(()) => {}
            Err(Exit::Repeats(first)) if is_same_write(&first, &call) => {
                let first = self.join(catalog, *first, &call).await;
                return ActionResult { replayed: true, repairs: call.repairs, ..audience.present(first) };
            }
            Err(exit) => self.ledger.record_alone(&mut call, exit.into_outcome(), started).await,
        }
        audience.present(call)
    }

    pub(crate) async fn check_pauses(&self, tool: &Tool, call: &Call) -> Result<(), Failure> {
        self.controls().await.map_err(|error| unrecorded(&error))?.pauses.check(tool, &call.caller)
    }

    pub(crate) async fn send(&self, catalog: &Catalog, tool: &Tool, permit: &Permit) -> Outcome {
        let bounds = Bounds { timeout: tool.timeout, reply_bytes: catalog.settings.limits.reply };
        shape::outcome(tool, tool.link.send(permit, bounds, &self.services()).await)
    }

    /// Stores the call and claims its key, in one commit that is on disk before anything is sent.
    async fn record_intent(&self, call: &Call) -> Result<(), Exit> {
        match self.ledger.open(call).await.map_err(|error| unrecorded(&error))? {
            Opened::New => Ok(()),
            Opened::Taken(first) => Err(Exit::Repeats(first)),
        }
    }

    async fn hold(
        &self,
        catalog: &Catalog,
        tool: &Tool,
        principal: &Principal,
        demand: Demand,
        call: &mut Call,
    ) -> Result<(), Exit> {
        tool.link.ready(principal, &self.services()).await?;
        let waiting_for = if demand.by_user { json!("user") } else { json!(demand.steps.first()) };
        let held = Call {
            hold: Some(intake::hold(&catalog.settings, tool, principal, demand, call)),
            progress: Progress::Held,
            ..call.clone()
        };
        self.ledger
            .notifier
            .announce(&catalog.settings, &held, waiting_for)
            .await
            .map_err(|error| unrecorded(&error))?;
        self.record_intent(&held).await?;
        *call = held;
        Ok(())
    }

    /// A repeat gets the first call's result, and waits for it if that call is being sent.
    async fn join(&self, catalog: &Catalog, first: Call, repeat: &Call) -> Call {
        let patience = catalog.tool(&first.tool).map(|tool| tool.timeout).unwrap_or_default();
        let first = self.ledger.wait(first, patience, |call| !matches!(call.progress, Progress::Running)).await;
        self.ledger.record_replay(&first, repeat).await;
        first
    }
}

fn is_same_write(first: &Call, repeat: &Call) -> bool {
    first.tool == repeat.tool && json::digest(first.arguments.clone()) == json::digest(repeat.arguments.clone())
}
