//! Withdraws a call, as far as that can still be done. A write that is on its way cannot be.

use reach_catalog::Catalog;
use reach_core::{Call, Code, Decision, Failure, Progress, Sequel, State, StoreError};

use crate::Engine;
use crate::jobs::outcome_of;

impl Engine {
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
