//! Withdraws a call, as far as that can still be done. A write that is on its way cannot be.

use reach_catalog::Catalog;
use reach_core::{Call, Code, Decision, Failure, Progress, Sequel, State, StoreError};

use crate::Engine;
use crate::jobs::outcome_of;

impl Engine {
    /// Why `step` is about to be withdrawn, if a plan above it has stopped. An undo goes on regardless.
    pub(crate) async fn stop_above(&self, step: &Call) -> Result<Option<Failure>, StoreError> {
        let (mut id, mut above) = (step.id.clone(), step.step_of.clone());
        while let Some((plan, _)) = above
            && let Some(Call { id: plan, plan: Some(run), step_of, .. }) = self.ledger.store.call(&plan).await?
            && run.turns[..run.steps.len()].iter().flatten().any(|turn| turn.call.id == id)
        {
            if let Some(why) = &run.stop {
                return Ok(Some(with_its_plan(why)));
            }
            (id, above) = (plan, step_of);
        }
        Ok(None)
    }

    /// The call as it stands afterwards; or nothing, if somebody else has changed it meanwhile.
    pub(crate) async fn withdraw(
        &self,
        catalog: &Catalog,
        mut call: Call,
        why: Failure,
        decision: Option<Decision>,
    ) -> Result<Option<Call>, StoreError> {
        let (untouched, state) = (call.clone(), call.state());
        call.decisions.extend(decision);
        let news = match call.job.as_ref().filter(|_| state == State::Waiting) {
            Some(job) => self.follow(catalog, &call, Sequel::Cancel(&job.handle)).await.ok(),
            None => None,
        };
        let is_stored = match (state, &mut call.plan) {
            (State::Ended | State::InDoubt, _) => return Ok(Some(untouched)),
            (State::Running | State::Waiting, Some(run)) if run.stop.is_some() => return Ok(Some(untouched)),
            (State::Running | State::Waiting, Some(run)) => {
                (run.stop, run.is_stuck) = (Some(why), false);
                self.ledger.revise(&mut call).await?
            }
            _ if state == State::Held
                || call.is_queued
                || (!call.write && (call.is_background || call.job.is_some())) =>
            {
                call.effort.has_left |= state != State::Held && !call.is_queued;
                call.progress = Progress::Ended(Box::new(why.into()));
                self.ledger.advance(&mut call).await?
            }
            _ => match news.and_then(|news| outcome_of(catalog, &call, news)) {
                // An agent may word its giving up as a refusal.
                Some(outcome) if outcome.error.as_ref().is_some_and(|error| error.code == Code::UpstreamRejected) => {
                    self.end_job(&mut call, why.into()).await?
                }
                Some(outcome) => self.end_job(&mut call, outcome).await?,
                None => return Ok(Some(untouched)),
            },
        };
        Ok(is_stored.then_some(call).inspect(|call| self.ledger.interrupt(call)))
    }
}

/// How a step ends whose plan has stopped for this reason.
pub(crate) fn with_its_plan(why: &Failure) -> Failure {
    Failure::new(Code::Cancelled, why.message.clone(), "The step was withdrawn with its plan.")
}
