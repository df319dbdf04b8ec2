//! The tasks that work on calls, and how they are brought to an end.

use std::time::Duration;

use reach_core::memory::Memory;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Default)]
pub(crate) struct Lifecycle {
    tasks: TaskTracker,
    pub(crate) memory: Memory,
    /// Cancelled when no more calls are admitted.
    stopping: CancellationToken,
    /// Cancelled when the calls that are still being sent are broken off.
    cut_off: CancellationToken,
}

impl Lifecycle {
    /// Runs `work` in a task of its own, which a stop waits for. It goes on if its caller hangs up,
    /// and so it keeps the memory of its request.
    pub(crate) fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tasks.spawn(self.memory.current_share().run(Box::pin(work)))
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// The result of `work`, unless the gateway begins to stop first.
    pub(crate) async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }

    /// Waits for `time`, and says whether all of it passed before the gateway began to stop.
    pub(crate) async fn sleep(&self, time: Duration) -> bool {
        self.unless_stopping(tokio::time::sleep(time)).await.is_some()
    }

    /// Completes when the time to stop is up.
    pub(crate) async fn cut_off(&self) {
        self.cut_off.cancelled().await;
    }

    /// Admits no more calls, and breaks off the others after `grace`.
    pub(crate) fn begin_to_stop(&self, grace: Duration) {
        self.stopping.cancel();
        let cut_off = self.cut_off.clone();
        tokio::spawn(async move {
            tokio::time::sleep(grace).await;
            cut_off.cancel();
        });
    }

    pub(crate) async fn wait_for_tasks(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
