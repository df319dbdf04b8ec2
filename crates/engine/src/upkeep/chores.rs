//! The list of chores, and how often each is done.

use std::sync::Arc;
use std::time::Duration;

use reach_core::StoreError;

use crate::env::{Env, Parts};
use crate::outbox::callbacks::ResultLetter;
use crate::outbox::delivery::deliver_due;
use crate::outbox::notices;
use crate::outbox::reminders::Reminder;
use crate::stored::background::take_up_overdue;
use crate::stored::doubt::verify_overdue;
use crate::stored::sweep::sweep;
use crate::upkeep::rollout_guard::guard_rollouts;
use crate::upkeep::supervisor::Supervisor;

const QUARTER_SECOND: Duration = Duration::from_millis(250);
const SECOND: Duration = Duration::from_secs(1);
const WATCH_EVERY: Duration = Duration::from_millis(200);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const PRUNE_EVERY: Duration = Duration::from_secs(30);

/// Runs for as long as it is polled.
pub(crate) async fn keep_up(parts: &Arc<Parts>, supervisor: &Supervisor) {
    let env = || Env::new(parts);
    tokio::join!(
        // This one waits for its work by itself.
        supervisor.every(Duration::ZERO, "recording reads", || parts.housekeeping.write_batch()),
        supervisor.every(RENEW_EVERY, "renewing leases", || parts.leases.renew()),
        supervisor.every(SECOND, "storing outcomes", || parts.ledger.catch_up()),
        supervisor.every(SECOND, "ending overdue calls", || async { sweep(&env()).await }),
        supervisor.every(SECOND, "verifying calls in doubt", || async { verify_overdue(&env()).await }),
        supervisor.every(QUARTER_SECOND, "taking up waiting calls", || async { take_up_overdue(&env()).await }),
        supervisor.every(QUARTER_SECOND, "calling back", || async { call_back(&env()).await }),
        supervisor.every(QUARTER_SECOND, "sending notices", || async { notify(&env()).await }),
        supervisor.every(SECOND, "reminding approvers", || async { remind(&env()).await }),
        supervisor.now_and_every(PRUNE_EVERY, "scheduling undated notices", || async {
            notices::schedule_undated(&env()).await
        }),
        supervisor.every(SECOND, "indexing the record", || parts.housekeeping.index()),
        supervisor.every(QUARTER_SECOND, "guarding rollouts", || async { guard_rollouts(&env()).await }),
        // They are then at hand if the store goes down before the next request.
        supervisor.every(QUARTER_SECOND, "reading keys and pauses", || async { parts.controls.read().await.map(drop) }),
        supervisor.every(WATCH_EVERY, "watching calls", || parts.reader.look_at_watched()),
        supervisor.every(SECOND, "bounding stored results", || parts.housekeeping.shrink_if_grown()),
        supervisor
            .now_and_every(PRUNE_EVERY, "encrypting old records", || parts.housekeeping.encrypt_released_records()),
        supervisor.every(PRUNE_EVERY, "forgetting old results", || prune(parts)),
    );
}

async fn call_back(env: &Env) -> Result<(), StoreError> {
    if env.worker().is_some() { deliver_due::<ResultLetter>(env).await } else { Ok(()) }
}

async fn notify(env: &Env) -> Result<(), StoreError> {
    if notices::has_channels(env) { deliver_due::<notices::Notice>(env).await } else { Ok(()) }
}

async fn remind(env: &Env) -> Result<(), StoreError> {
    if env.worker().is_some() { deliver_due::<Reminder>(env).await } else { Ok(()) }
}

async fn prune(parts: &Parts) -> Result<(), StoreError> {
    parts.traffic.tidy();
    parts.housekeeping.prune().await
}
