//! Keeps long work off tokio's workers.

use std::any::Any;
use std::num::NonZero;
use std::sync::LazyLock;

use reach_core::work::Workers;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

/// One turn for each core. However many costly calls there are, few then hold memory or compete with the workers.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));

pub(crate) struct TokioWorkers;

impl Workers for TokioWorkers {
    fn can_hand_over(&self) -> bool {
        Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
    }

    fn hand_over_during(&self, work: &mut dyn FnMut()) {
        tokio::task::block_in_place(work);
    }

    fn wait_for_turn(&self) -> Box<dyn Any> {
        Box::new(Handle::current().block_on(TURNS.acquire()))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use reach_core::work;

    use super::*;

    #[test]
    fn long_work_leaves_the_only_worker_to_other_tasks() {
        work::run_beside(&TokioWorkers);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let costly = runtime.spawn(async {
            work::bounded(u64::MAX, || {
                work::charge(10_000_000);
                let (sender, receiver) = std::sync::mpsc::sync_channel(1);
                tokio::spawn(async move { sender.send("served") });
                receiver.recv_timeout(Duration::from_secs(60))
            })
        });
        assert_eq!(runtime.block_on(costly).unwrap(), Ok(Ok("served")));
    }
}
