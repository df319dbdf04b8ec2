//! The way of a call.

use std::sync::Arc;

use reach_catalog::{Caller, CallerKind, Catalog, Tool};
use reach_core::{
    ActionRequest, ActionResult, Call, Code, Failure, LinkError, Listener, Opened, Outcome, Permit, Progress, Reply,
};
use reach_policy::{Access, Demand, Veil, quotas};
use serde_json::json;
use tokio::time::Instant;

use crate::judgement::{Cleared, Judge};
use crate::ledger::unrecorded;
use crate::result::Audience;
use crate::sending::{Admission, Presence};
use crate::traffic::Lane;
use crate::{Engine, intake, repeats, shape};

/// How a call left the pipeline before its end.
pub(crate) enum Exit {
    /// It ended without having been stored: it was refused, or it was a read.
    Unstored(Box<Outcome>),
    /// It ran into the claim of this earlier one.
    Repeats(Box<Call>),
    /// The store could not say whether it has the call, which a person could then approve.
    MayBeHeld,
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::Unstored(Box::new(failure.into()))
    }
}

impl From<Box<Outcome>> for Exit {
    fn from(outcome: Box<Outcome>) -> Self {
        Self::Unstored(outcome)
    }
}

impl Engine {
    /// Runs one call. Whatever becomes of it is in the result.
    pub async fn call(self: &Arc<Self>, caller: &Arc<Caller>, request: ActionRequest) -> ActionResult {
        self.call_aloud(caller, request, None).await
    }

    /// The same, telling `listener` of the upstream's headway. If this is dropped, a read is cancelled; a write goes on.
    pub async fn call_aloud(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        request: ActionRequest,
        listener: Option<Listener>,
    ) -> ActionResult {
        let presence = Presence { listener, ..Presence::default() };
        let _waiting = presence.gone.clone().drop_guard();
        let (engine, catalog, owner) = (self.clone(), self.catalog(), caller.clone());
        let call = intake::open(&catalog, caller, request, self.clock.now());
        let stand_in = intake::stand_in(&call);
        let task = self.calls.spawn(async move { engine.answer(&catalog, &owner, call, presence).await });
        task.await.unwrap_or_else(|_| Audience::owner(&self.catalog(), caller).present(stand_in))
    }

    pub(crate) async fn pipeline(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        call: &mut Call,
        started: Instant,
        presence: Presence,
    ) -> Result<(), Exit> {
        let context = call.context.clone();
        let access = Access::new(catalog, caller, &context)?;
        let tool = intake::resolve(catalog, access, call)?;
        self.check_pauses(tool, call).await?;
        self.traffic.rates.take(catalog, tool, call)?;
        self.check_relevance(catalog, caller, call).await?;
        intake::prepare(&catalog.settings, tool, call)?;
        let deadline = started + tool.resilience.deadline();
        let mut judge = Judge::live(self, catalog, access, tool, Lane::Callers).until(Some(deadline));
        let cleared = judge.clear(call).await?;
        self.deduplicate(catalog, tool, call, deadline).await?;
        let permit = match if call.is_risky_repeat { judge.clear(call).await? } else { cleared } {
            Cleared::Run(permit) => permit,
            Cleared::Hold(demand) => return self.hold(catalog, access, tool, demand, call).await,
        };
        let mut admission = self.admit(catalog, tool, call, Lane::Callers, started).await?;
        admission.presence =
            Presence { listener: presence.listener.filter(|_| Veil::of(caller, Some(tool)).is_empty()), ..presence };
        if !admission.pass.is_probe {
            self.traffic.loops.check(&catalog.settings, call)?;
        }
        call.charges = quotas::charges(catalog, tool, call);
        match call.write {
            true => self.write(catalog, tool, &permit, admission, call, started).await,
            false => Err(Exit::Unstored(Box::new(self.read(catalog, tool, &permit, admission, call).await?))),
        }
    }

    async fn answer(&self, catalog: &Catalog, caller: &Caller, mut call: Call, presence: Presence) -> ActionResult {
        let (started, audience) = (Instant::now(), Audience::owner(catalog, caller));
        let watch = |call: &Call, error: Option<&Failure>| {
            (caller.kind == CallerKind::Agent)
                .then(|| self.traffic.loops.note(&catalog.settings, call, error))
                .flatten()
        };
        let unstored = match self.pipeline(catalog, caller, &mut call, started, presence).await {
            Ok(()) => None,
            Err(Exit::MayBeHeld) => return audience.present(intake::stand_in(&call)),
            Err(Exit::Unstored(mut outcome)) => {
                if let Some(denial) = outcome.error.as_mut().filter(|_| call.write) {
                    self.recall_first(catalog, &call, denial).await;
                }
                Some(self.or_fallback(catalog, caller, &mut call, *outcome).await)
            }
            Err(Exit::Repeats(first)) => match repeats::conflict(&first, &call).or_else(|| {
                let rejection = first.error().filter(|error| error.code == Code::Rejected)?;
                watch(&call, Some(rejection))
            }) {
                Some(refusal) => Some(refusal.into()),
                None => {
                    let (first, replayed) = self.join(catalog, *first, &call, started).await;
                    let first_called_at = replayed.then_some(first.received_at);
                    return ActionResult {
                        replayed,
                        first_called_at,
                        repairs: call.repairs,
                        ..audience.present(first)
                    };
                }
            },
        };
        let error = unstored.as_ref().map_or(call.error(), |outcome| outcome.error.as_ref());
        let stop = watch(&call, error);
        if let Some(outcome) = unstored {
            self.ledger.record_alone(&mut call, stop.map_or(outcome, Outcome::from), started).await;
        }
        if call.context.session.is_some() && call.error().is_none() {
            self.finder().note_use(caller, &call.context, &call.tool);
        }
        audience.present(call)
    }

    pub(crate) async fn check_pauses(&self, tool: &Tool, call: &Call) -> Result<(), Failure> {
        self.controls().await.map_err(|error| unrecorded(&error))?.pauses.check(tool, call)
    }

    async fn write(
        &self,
        catalog: &Catalog,
        tool: &Tool,
        permit: &Permit,
        admission: Admission,
        call: &mut Call,
        started: Instant,
    ) -> Result<(), Exit> {
        tool.link.ready(permit.principal(), &self.services()).await?;
        let _lease = self.ledger.lease(call);
        self.record_intent(catalog, call).await?;
        self.finish(catalog, tool, permit, admission, call, started).await;
        Ok(())
    }

    /// Sends a call whose intent is on disk, and records how it ended.
    pub(crate) async fn finish(
        &self,
        catalog: &Catalog,
        tool: &Tool,
        permit: &Permit,
        admission: Admission,
        call: &mut Call,
        started: Instant,
    ) {
        let sent = self.send(catalog, tool, permit, admission, call).await;
        self.conclude(tool, call, sent, started).await;
        self.await_verdict(catalog, tool, call, started).await;
    }

    /// Records what came back, and only then lets the upstream forget it.
    pub(crate) async fn conclude(
        &self,
        tool: &Tool,
        call: &mut Call,
        mut sent: Result<Reply, LinkError>,
        started: Instant,
    ) {
        let receipt = sent.as_mut().ok().and_then(|reply| reply.receipt.take());
        let is_recorded = self.ledger.record_outcome(call, shape::outcome(tool, sent), started).await;
        if let Some(receipt) = receipt.filter(|_| is_recorded) {
            _ = tokio::time::timeout(tool.resilience.timeout, receipt.acknowledge()).await;
        }
    }

    /// A read touches the store before it is sent only if a budget covers it.
    async fn read(
        &self,
        catalog: &Catalog,
        tool: &Tool,
        permit: &Permit,
        admission: Admission,
        call: &mut Call,
    ) -> Result<Outcome, Exit> {
        if !call.charges.is_empty()
            && let Some(unfit) = self.ledger.store.charge(call.charges.clone()).await?
        {
            return Err(quotas::over_budget(catalog, &unfit, self.clock.now()).into());
        }
        let sent = self.send(catalog, tool, permit, admission, call).await;
        if !call.charges.is_empty() && !call.effort.has_left {
            _ = self.ledger.store.charge(call.charges.iter().map(reach_core::Charge::refund).collect()).await;
        }
        Ok(shape::outcome(tool, sent))
    }

    /// Stores the call, claims its key and charges its budgets, in one commit that is on disk before anything is sent.
    async fn record_intent(&self, catalog: &Catalog, call: &Call) -> Result<(), Exit> {
        match self.ledger.open(call).await {
            Ok(Opened::New) => Ok(()),
            Ok(Opened::Taken(first)) => Err(Exit::Repeats(first)),
            Ok(Opened::OverBudget(unfit)) => Err(quotas::over_budget(catalog, &unfit, self.clock.now()).into()),
            Err(unopened) if unopened.may_be_stored && call.hold.is_some() => Err(Exit::MayBeHeld),
            Err(unopened) => Err(unopened.error.into()),
        }
    }

    async fn hold(
        &self,
        catalog: &Catalog,
        access: Access<'_>,
        tool: &Tool,
        demand: Demand,
        call: &mut Call,
    ) -> Result<(), Exit> {
        let principal = access.principal(tool);
        tool.link.ready(&principal, &self.services()).await?;
        let waiting_for = if demand.by_user { json!("user") } else { json!(demand.steps.first()) };
        let held = Call {
            hold: Some(intake::hold(&catalog.settings, tool, &principal, demand, call)),
            charges: quotas::charges(catalog, tool, call),
            progress: Progress::Held,
            ..call.clone()
        };
        self.ledger.notifier.announce(&catalog.settings, &held, waiting_for).await?;
        self.record_intent(catalog, &held).await?;
        *call = held;
        Ok(())
    }
}
