//! Repeats chores, and keeps one that fails or panics from ending the others, or from going unnoticed.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use reach_core::locked;

#[derive(Default)]
pub(crate) struct Supervisor {
    /// The chores whose latest round has panicked.
    broken: Mutex<BTreeSet<&'static str>>,
}

impl Supervisor {
    /// Whether every chore is being done. One that only meets a failing store is.
    pub(crate) fn is_healthy(&self) -> bool {
        locked(&self.broken).is_empty()
    }

    /// Does `work` after each `period`, for as long as this is polled.
    pub(super) async fn every<E: Display, F: Future<Output = Result<(), E>>>(
        &self,
        period: Duration,
        chore: &'static str,
        work: impl Fn() -> F,
    ) {
        tokio::time::sleep(period).await;
        self.now_and_every(period, chore, work).await;
    }

    /// The same, beginning at once. A run of failures is logged once.
    pub(super) async fn now_and_every<E: Display, F: Future<Output = Result<(), E>>>(
        &self,
        period: Duration,
        chore: &'static str,
        work: impl Fn() -> F,
    ) {
        let mut was_failing = false;
        loop {
            match AssertUnwindSafe(Box::pin(work())).catch_unwind().await {
                Ok(done) => {
                    locked(&self.broken).remove(chore);
                    if let Err(error) = &done
                        && !was_failing
                    {
                        tracing::warn!("{chore} failed: {error}");
                    }
                    was_failing = done.is_err();
                }
                Err(_) => {
                    if locked(&self.broken).insert(chore) {
                        tracing::error!("{chore} panicked, so the gateway is not ready until that works again");
                    }
                }
            }
            tokio::time::sleep(period).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_chore_that_panics_is_told_of_and_tried_again_while_the_others_go_on() {
        let supervisor = Supervisor::default();
        let second = Duration::from_secs(1);
        let rounds = Cell::new(0);
        let others = Cell::new(0);
        let shaky = supervisor.every(second, "shaky", || async {
            rounds.set(rounds.get() + 1);
            assert_ne!(rounds.get(), 2, "the second round panics");
            Ok::<_, String>(())
        });
        let failing = supervisor.every(second, "failing", || async {
            others.set(others.get() + 1);
            Err("the store is down")
        });
        let health = async {
            sleep(second / 2).await;
            let mut seen = Vec::new();
            for _ in 0..3 {
                sleep(second).await;
                seen.push(supervisor.is_healthy());
            }
            seen
        };
        let chores = timeout(4 * second - second / 4, async { tokio::join!(shaky, failing) });
        let (_, seen) = tokio::join!(chores, health);
        assert_eq!(seen, [true, false, true]);
        assert_eq!([rounds.get(), others.get()], [3, 3]);
    }
}
