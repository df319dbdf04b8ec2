//! Takes up the calls that wait in the store: queued ones that were parked, plans, and jobs.

use std::time::Duration;

use reach_core::{Call, Event, PAGE_BYTES, Phase, State, StoreError, later};
use tokio::time::Instant;

use crate::env::Env;
use crate::error::EngineError;
use crate::ledger::watches::Progress;
use crate::pipeline::drive_plan;
use crate::plans::driver::can_go_on;
use crate::stages::authorize::permit_anew;
use crate::stages::open::Requester;
use crate::stored::jobs;
use crate::stored::sending::send_queued;
use crate::stored::sweep::{sweep, unmoved};

/// A waiting call is looked at again after a tenth of the time that it has waited, within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// How often a command looks at a call that it sees through.
const WATCH: Duration = Duration::from_millis(100);

/// Starts the work on the waiting calls that are due, if this process is a worker.
pub(crate) async fn take_up_overdue(env: &Env) -> Result<(), StoreError> {
    let Some(worker) = env.worker() else { return Ok(()) };
    let now = env.now();
    let mut bytes = 0;
    for head in env.reader.overdue(State::Waiting, now).await? {
        // The others are still due at the next round.
        if bytes >= PAGE_BYTES {
            break;
        }
        if head.parties.as_ref().is_some_and(|parties| !worker.serves(&parties.caller)) {
            continue;
        }
        let Some(call) = unmoved(env, &head).await?.filter(|call| worker.serves(&call.caller)) else { continue };
        bytes += head.size;
        let waited = Duration::try_from(now.duration_since(call.changed_at())).unwrap_or_default();
        let again = later(now, (waited / 10).clamp(SHORTEST_WAIT, LONGEST_WAIT) + time_to_poll(env, &call));
        if env.ledger.take_turn(&head, now, again).await? {
            let own = env.afresh();
            env.lifecycle.spawn(async move { take_up(&own, call).await });
        }
    }
    Ok(())
}

/// How long a poll of the job of `call` may take. No second one must begin meanwhile.
fn time_to_poll(env: &Env, call: &Call) -> Duration {
    match (call.job(), env.catalog().tool_of(call)) {
        (Some(_), Some(tool)) => tool.resilience.timeout,
        _ => Duration::ZERO,
    }
}

/// Carries a call on in this process until it ends or waits for a person; and after it, the plan that it is a step of.
pub(crate) async fn see_through(env: &Env, id: &str) -> Result<(), EngineError> {
    let mut call = carry_on(env, id).await?;
    while let Some((plan, _)) = call.step_of() {
        call = carry_on(env, plan).await?;
    }
    Ok(())
}

async fn carry_on(env: &Env, id: &str) -> Result<Call, EngineError> {
    let mut has_looked = false;
    loop {
        sweep(&env.afresh()).await?;
        let call = env.reader.find(id).await?.ok_or(EngineError::NotFound)?;
        let moving = moving_parts(&call);
        let is_under_way = matches!(call.state(), State::Running | State::Waiting);
        if !is_under_way || (has_looked && moving.is_empty()) {
            return Ok(call);
        }
        let every_ms = moving.iter().filter_map(|part| part.job()?.every_ms).min();
        let mut ids: Vec<String> = moving.iter().map(|part| part.id.clone()).filter(|part| part != id).collect();
        ids.push(id.to_owned());

        // Another process may hear of the end first.
        let known = Progress::of(&call);
        let next_look = Instant::now() + every_ms.map_or(WATCH, Duration::from_millis);
        env.reader.watch(id, known, next_look, |progress| progress.revision != known.revision).await;
        for id in ids {
            if let Some(part) = env.reader.find(&id).await? {
                Box::pin(take_up(&env.afresh(), part)).await;
            }
        }
        has_looked = true;
    }
}

/// Does what can be done for a call that is waiting.
async fn take_up(env: &Env, call: Call) {
    match call.phase() {
        Phase::AtUpstream => jobs::poll(env, call).await,
        Phase::Parked => match &call.plan {
            Some(run) if !can_go_on(env, run).await => {}
            _ => resume(env, call).await,
        },
        Phase::New | Phase::Held | Phase::Queued | Phase::Running | Phase::InDoubt(_) | Phase::Ended(_) => {}
    }
}

async fn resume(env: &Env, mut call: Call) {
    let _lease = env.leases.take(&call);
    if !matches!(env.ledger.commit(&mut call, Event::Resume).await, Ok(true)) {
        return;
    }
    if call.plan.is_some() {
        return drive_plan(env, &mut call).await;
    }
    let requester = Requester::of(env.catalog(), &call);
    match permit_anew(env, &requester, &mut call).await {
        Ok(permitted) => Box::pin(send_queued(&env.child(), permitted, &mut call)).await,
        Err(failure) => _ = env.ledger.finish(&mut call, failure.into(), env.started).await,
    }
}

/// The calls within `call` that will move on without a person, the innermost first.
fn moving_parts(call: &Call) -> Vec<&Call> {
    match call.state() {
        State::Waiting if call.plan.is_some() => {
            let mut parts: Vec<&Call> = call.steps().flat_map(moving_parts).collect();
            if !parts.is_empty() {
                parts.push(call);
            }
            parts
        }
        State::Running | State::Waiting => vec![call],
        State::Held | State::InDoubt | State::Ended => Vec::new(),
    }
}
