//! The work that no request asks for: renewing leases, ending overdue calls, forgetting old results, sending webhooks.

use std::time::Duration;

use reach_core::{Call, Code, Failure, Progress, State, StoreError, later};

use crate::ledger::{LEASE, Ledger};
use crate::shape::in_doubt;

const RENEW_EVERY: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const NOTIFY_EVERY: Duration = Duration::from_millis(250);
const PRUNE_EVERY: Duration = Duration::from_secs(30);

impl Ledger {
    /// Runs for as long as it is polled.
    pub(crate) async fn keep_up(&self) {
        tokio::join!(
            self.recorder.run(),
            every(RENEW_EVERY, "renewing leases", || self.renew()),
            every(SWEEP_EVERY, "ending overdue calls", || self.sweep()),
            every(PRUNE_EVERY, "forgetting old results", || self.prune()),
            every(NOTIFY_EVERY, "sending webhooks", || async { self.notifier.deliver(&self.catalog().settings).await }),
        );
    }

    /// Ends the held calls that have expired, and the running ones whose process is gone.
    pub(crate) async fn sweep(&self) -> Result<(), StoreError> {
        for call in self.store.overdue(self.clock.now()).await? {
            let (from, failure): (&[State], _) = match call.progress {
                Progress::Held => (&[State::Held], expired()),
                _ if self.leased().contains_key(&call.id) => continue,
                _ => (&[State::Running], abandoned(&call)),
            };
            self.advance(
                from,
                &Call { revision: call.revision + 1, progress: Progress::Ended(Box::new(failure.into())), ..call },
            )
            .await?;
        }
        Ok(())
    }

    async fn prune(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        self.store.prune(now, self.catalog().settings.keep_audit.and_then(|keep| now.checked_sub(keep).ok())).await
    }

    async fn renew(&self) -> Result<(), StoreError> {
        let call_ids: Vec<String> = self.leased().keys().cloned().collect();
        if call_ids.is_empty() { Ok(()) } else { self.store.renew(call_ids, later(self.clock.now(), LEASE)).await }
    }
}

async fn every<F: Future<Output = Result<(), StoreError>>>(period: Duration, chore: &str, work: impl Fn() -> F) {
    loop {
        tokio::time::sleep(period).await;
        if let Err(error) = work().await {
            tracing::warn!("{chore} failed: {error}");
        }
    }
}

pub(crate) fn expired() -> Failure {
    Failure::new(
        Code::Expired,
        "Nobody decided this call in time, so nothing was sent.",
        "Make the call again if it is still wanted.",
    )
}

fn abandoned(call: &Call) -> Failure {
    let message = "The gateway stopped while it was sending this call.".to_owned();
    if call.write {
        in_doubt(message, false)
    } else {
        Failure::new(Code::Internal, message, "Make the call again.").retryable()
    }
}
