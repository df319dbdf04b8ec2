//! Calls that nobody waits for: storing them, sending them in their turn, and taking up those that wait in the store.

use std::sync::Arc;
use std::time::Duration;

use reach_catalog::{Catalog, Tool};
use reach_core::{ActionResult, Call, Code, Failure, Permit, Progress, State, StoreError, later};
use reach_policy::Access;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::answering::Presence;
use crate::judgement::{Cleared, Judge};
use crate::pipeline::Exit;
use crate::traffic::Lane;
use crate::{Courier, Engine, EngineError, View, Viewer};

/// A waiting call is looked at again after a tenth of the time that it has waited, within these bounds.
const LOOK_AGAIN: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

const CALLBACKS_AT_ONCE: usize = 256;

/// How often a command looks at a call that it sees through.
const WATCH: Duration = Duration::from_millis(100);

/// What a process that stays has agreed to look after.
pub(crate) struct Attendance {
    pub(crate) courier: Arc<dyn Courier>,
    pub(crate) deliveries: Arc<Semaphore>,
    /// The one caller whose calls it takes up, if not everybody's.
    only: Option<String>,
}

impl Attendance {
    pub(crate) fn covers(&self, caller: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only == caller)
    }
}

impl Engine {
    /// From now on takes up the waiting calls and the callbacks of every caller, or of `only` one.
    /// A short command does not, since it may lack the secrets and would soon leave them again.
    pub fn attend(&self, courier: Arc<dyn Courier>, only: Option<String>) {
        if only.is_none() {
            self.ledger.store.join();
        }
        _ = self.attendance.set(Attendance { courier, deliveries: Arc::new(Semaphore::new(CALLBACKS_AT_ONCE)), only });
    }

    /// Carries a call on in this process until it ends or waits for a person; and after it, the plan that it is a step of.
    pub async fn see_through(&self, viewer: Viewer<'_>, id: &str) -> Result<ActionResult, EngineError> {
        let mut next = Some(id.to_owned());
        while let Some(id) = next {
            next = self.carry_on(&id).await?.step_of.map(|(plan, _)| plan);
        }
        self.get(viewer, id, Duration::ZERO, &View::default()).await
    }

    async fn carry_on(&self, id: &str) -> Result<Call, EngineError> {
        let find = async |id: &str| self.ledger.find(id).await?.ok_or(EngineError::NotFound);
        let mut has_looked = false;
        loop {
            self.ledger.sweep().await?;
            let call = find(id).await?;
            let moving: Vec<String> = moving_parts(&call).into_iter().map(|part| part.id.clone()).collect();
            if !matches!(call.state(), State::Running | State::Waiting) || (has_looked && moving.is_empty()) {
                return Ok(call);
            }
            let every = moving_parts(&call).iter().filter_map(|part| part.job.as_ref()?.every_ms).min();
            // Another process may hear of the end first.
            let revision = call.revision;
            self.ledger.wait(call, every.map_or(WATCH, Duration::from_millis), |call| call.revision != revision).await;
            for id in moving.iter().map(String::as_str).filter(|part| *part != id).chain([id]) {
                if let Some(part) = self.ledger.find(id).await? {
                    self.look_at(part).await;
                }
            }
            has_looked = true;
        }
    }

    /// Stores a permitted call before it has its place, so that its caller need not wait for one.
    pub(crate) async fn enqueue(
        &self,
        catalog: &Catalog,
        tool: &Tool,
        permit: &Permit,
        call: &mut Call,
        presence: &Presence,
    ) -> Result<(), Exit> {
        self.traffic.loops.check(&catalog.settings, call)?;
        tool.link.ready(permit.principal(), &self.services()).await?;
        let _lease = self.ledger.lease(call);
        call.is_queued = true;
        self.record_intent(catalog, call).await?;
        presence.release(call);
        self.send_queued(catalog, tool, permit, call).await;
        Ok(())
    }

    async fn send_queued(&self, catalog: &Catalog, tool: &Tool, permit: &Permit, call: &mut Call) {
        let (started, lease) = (Instant::now(), self.ledger.lease(call));
        match lease.withdrawn.run_until_cancelled(self.admit(catalog, tool, call, Lane::Callers, started)).await {
            None => {}
            Some(Err(_)) if self.ledger.winding_down.is_cancelled() => {
                call.progress = Progress::Waiting;
                _ = self.ledger.revise(call).await;
            }
            Some(Err(failure)) => {
                self.conclude(catalog, tool, call, Err(reach_core::LinkError::never_sent(failure)), started).await
            }
            Some(Ok(mut admission)) => {
                (call.is_queued, admission.presence.gone) = (false, lease.withdrawn.clone());
                if matches!(self.ledger.advance(call).await, Ok(true)) {
                    self.finish(catalog, tool, permit, admission, call, started).await;
                }
            }
        }
    }

    pub(crate) async fn take_up_overdue(self: &Arc<Self>) -> Result<(), StoreError> {
        let Some(attendance) = self.attendance.get().filter(|_| !self.ledger.winding_down.is_cancelled()) else {
            return Ok(());
        };
        let (now, catalog) = (self.clock.now(), self.catalog());
        for call in self
            .ledger
            .store
            .overdue(State::Waiting, now)
            .await?
            .into_iter()
            .filter(|call| attendance.covers(&call.caller))
        {
            let waited: Duration =
                call.updated_at.and_then(|since| now.duration_since(since).try_into().ok()).unwrap_or_default();
            // No second poll may begin while one is under way.
            let polling = call.job.as_ref().and(catalog.tool_of(&call)).map(|tool| tool.resilience.timeout);
            let again = later(now, (waited / 10).clamp(LOOK_AGAIN.0, LOOK_AGAIN.1) + polling.unwrap_or_default());
            if self.ledger.store.take_turn(State::Waiting, &call.id, now, again).await? {
                let engine = self.clone();
                self.calls.spawn(async move { engine.look_at(call).await });
            }
        }
        Ok(())
    }

    /// Does what can be done for a call that is waiting.
    async fn look_at(&self, mut call: Call) {
        let catalog = self.catalog();
        match (call.state(), &call.plan) {
            (State::Waiting, _) if call.job.is_some() => return self.poll(&catalog, call).await,
            (State::Waiting, Some(run)) if self.can_go_on(&catalog, run).await => {}
            (State::Waiting, None) => {}
            _ => return,
        }
        let _lease = self.ledger.lease(&call);
        call.progress = Progress::Running;
        call.plan.iter_mut().for_each(|run| run.takeovers += 1);
        if !matches!(self.ledger.revise(&mut call).await, Ok(true)) {
            return;
        }
        if call.plan.is_some() {
            return self.drive(&mut call).await;
        }
        match self.permit_anew(&catalog, &mut call).await {
            Ok((tool, permit)) => self.send_queued(&catalog, tool, &permit, &mut call).await,
            Err(failure) => _ = self.ledger.record_outcome(&mut call, failure.into(), Instant::now()).await,
        }
    }

    /// Judges a stored call under the settings of today, which must not have changed what it does.
    pub(crate) async fn permit_anew<'a>(
        &self,
        catalog: &'a Catalog,
        call: &mut Call,
    ) -> Result<(&'a Tool, Permit), Failure> {
        let changed = || {
            Failure::new(
                Code::Forbidden,
                "The tool or the caller's rights have changed.",
                "Make the call again if it is still wanted.",
            )
        };
        let tool = catalog.tool_of(call).filter(|tool| call.tool_version.as_deref() == Some(tool.version()));
        let ((tool, caller), context) =
            (tool.zip(catalog.recall(&call.caller, &call.roles)).ok_or_else(changed)?, call.context.clone());
        let judge = Judge::live(self, catalog, Access::new(catalog, &caller, &context)?, tool, Lane::Callers);
        match judge.until(Some(Instant::now() + tool.resilience.deadline())).clear(call).await? {
            Cleared::Run(permit) => Ok((tool, permit)),
            Cleared::Hold(_) => Err(changed()),
        }
    }
}

/// The calls within `call` that will move on without a person, the innermost first.
fn moving_parts(call: &Call) -> Vec<&Call> {
    match (call.state(), &call.plan) {
        (State::Waiting, Some(run)) => {
            let parts: Vec<&Call> = run.turns.iter().flatten().flat_map(|turn| moving_parts(&turn.call)).collect();
            if parts.is_empty() { parts } else { parts.into_iter().chain([call]).collect() }
        }
        (State::Running | State::Waiting, _) => vec![call],
        _ => Vec::new(),
    }
}
