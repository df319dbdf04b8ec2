//! The work that no request asks for: renewing leases, ending overdue calls, verifying, forgetting, calling back.

use std::sync::Arc;
use std::time::Duration;

use reach_core::{Call, Code, Failure, Progress, State, StoreError, later};

use crate::Engine;
use crate::ledger::Ledger;
use crate::shape::in_doubt;

const RENEW_EVERY: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const NOTIFY_EVERY: Duration = Duration::from_millis(250);
const PRUNE_EVERY: Duration = Duration::from_secs(30);

impl Engine {
    /// Runs for as long as it is polled.
    pub(crate) async fn keep_up(self: &Arc<Self>) {
        let ledger = &self.ledger;
        tokio::join!(
            ledger.recorder.run(),
            every(RENEW_EVERY, "renewing leases", || ledger.renew()),
            every(SWEEP_EVERY, "storing outcomes", || ledger.catch_up()),
            every(SWEEP_EVERY, "ending overdue calls", || ledger.sweep()),
            every(SWEEP_EVERY, "verifying calls in doubt", || self.verify_overdue()),
            every(NOTIFY_EVERY, "taking up waiting calls", || self.take_up_overdue()),
            every(NOTIFY_EVERY, "calling back", || self.deliver_callbacks()),
            every(SWEEP_EVERY, "indexing the record", || ledger.store.index(|_| {})),
            every(NOTIFY_EVERY, "guarding rollouts", || self.guard_rollouts()),
            // So that they are at hand if the store goes down before the next request.
            every(NOTIFY_EVERY, "reading keys and pauses", || async { self.controls().await.map(drop) }),
            every(PRUNE_EVERY, "forgetting old results", || self.prune()),
            every(NOTIFY_EVERY, "sending webhooks", || async {
                ledger.notifier.deliver(&self.catalog().settings).await
            }),
        );
    }

    async fn prune(&self) -> Result<(), StoreError> {
        self.traffic.tidy();
        let now = self.clock.now();
        self.ledger
            .store
            .prune(now, self.catalog().settings.keep_audit.and_then(|keep| now.checked_sub(keep).ok()))
            .await
    }
}

impl Ledger {
    /// Ends the held calls that have expired, and the running ones whose process is gone.
    pub(crate) async fn sweep(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        for mut call in self.store.overdue(State::Held, now).await? {
            call.progress = Progress::Ended(Box::new(expired().into()));
            self.advance(&mut call).await?;
        }
        for mut call in self.store.overdue(State::Running, now).await?.into_iter().filter(|call| !self.is_leased(call))
        {
            // Nothing of these is lost with a process: each goes on from what is stored.
            call.is_queued |= call.is_background && !call.write && call.plan.is_none();
            if call.is_queued || call.plan.is_some() {
                call.progress = Progress::Waiting;
                self.revise(&mut call).await?;
                continue;
            }
            let catalog = self.catalog();
            let tool = catalog.tool_of(&call);
            // Its process may only be cut off from the store, and go on sending until the deadline.
            let sent_by = later(
                call.updated_at.unwrap_or(call.received_at),
                tool.map_or(Duration::ZERO, |tool| tool.resilience.deadline()),
            );
            let is_idempotent = tool.is_some_and(|tool| tool.idempotent);
            call.progress = Progress::Ended(Box::new(abandoned(&call, is_idempotent).into()));
            (call.doubted_at, call.effort.has_left) = (call.write.then_some(sent_by.max(now)), true);
            self.store_next(&mut call, true).await?;
        }
        Ok(())
    }
}

async fn every<F: Future<Output = Result<(), StoreError>>>(period: Duration, chore: &str, work: impl Fn() -> F) {
    let mut is_failing = false;
    loop {
        tokio::time::sleep(period).await;
        let done = work().await;
        if let Some(error) = done.as_ref().err().filter(|_| !is_failing) {
            tracing::warn!("{chore} failed: {error}");
        }
        is_failing = done.is_err();
    }
}

pub(crate) fn expired() -> Failure {
    Failure::new(
        Code::Expired,
        "Nobody decided this call in time, so nothing was sent.",
        "Make the call again if it is still wanted.",
    )
}

fn abandoned(call: &Call, is_idempotent: bool) -> Failure {
    let message = "The gateway stopped while it was sending this call.".to_owned();
    if call.write {
        in_doubt(message, is_idempotent)
    } else {
        Failure::new(Code::Internal, message, "Make the call again.").retryable()
    }
}
