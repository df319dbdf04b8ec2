//! The way of a call, from its arrival to what its caller is told. [`pass`] has its stages in order.
//!
//! A future has room for its largest branch. Large branches are boxed, so that a read which waits for its upstream does not hold that room.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use reach_catalog::{Caller, CallerKind, GATEWAY};
use reach_core::{Call, Event, Failure, Outcome, work};

use crate::env::Env;
use crate::finding;
use crate::plans::{accept, driver};
use crate::repeats::deduplicate::{deduplicate, find_first_attempt};
use crate::repeats::replay;
use crate::shadow;
use crate::stages::admit::admit_caller;
use crate::stages::authorize::{Authorized, Judge};
use crate::stages::fallback::or_fallback;
use crate::stages::intent::{hold, record_intent};
use crate::stages::purpose::Purpose;
use crate::stages::read::read;
use crate::stages::stop::{Repeat, Stop};
use crate::stages::vet::{Vetted, vet};
use crate::stages::waiter::{Answered, Waiter};
use crate::stages::{arguments, open, viewing};
use crate::stored::sending::{enqueue, store_and_send, store_as_job};

/// What a request asks for.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Tool,
    /// Its arguments are a plan.
    Plan,
}

/// How a call has come through the stages.
enum Passed {
    /// It is in the store, and its phase says how far it has come.
    Stored,
    /// It is a read that has been answered, and is yet to be recorded.
    Read(Box<Outcome>),
}

/// Takes a call of a tool through the stages. Each `?` is a way out, before anything is sent.
async fn pass(env: &Env, caller: &Caller, call: &mut Call, waiter: Waiter) -> Result<Passed, Stop> {
    let context = call.context.clone();
    let access = open::access(env.catalog(), caller, &context, call)?;
    env.session_memory.hear(env.catalog(), caller, call, env.now()).await;
    find_first_attempt(env, call).await?;
    let vetted = vet(env, Purpose::Live, access, call).await?;
    let mut judge = Judge::new(env, vetted);
    let mut authorized = judge.authorize(call).await?;
    deduplicate(env, vetted, call).await?;
    if call.is_risky_repeat {
        // It may double an effect, which policy did not know the first time.
        authorized = judge.authorize(call).await?;
    }
    loop {
        match carry_out(env, caller, vetted, authorized, call, waiter.clone()).await {
            // Only the commit that charges a budget can tell that, and it has stored nothing.
            Err(Stop::Exceeds(budget)) => call.exceeded_budgets.push(budget),
            passed => return passed,
        }
        authorized = judge.authorize(call).await?;
    }
}

/// Holds the call, or sends it, as policy has ruled.
async fn carry_out(
    env: &Env,
    caller: &Caller,
    vetted: Vetted<'_>,
    authorized: Authorized<'_>,
    call: &mut Call,
    waiter: Waiter,
) -> Result<Passed, Stop> {
    let tool = vetted.tool();
    match authorized {
        Authorized::Hold(demand) => hold(env, vetted, demand, call).await?,
        Authorized::Run(_) if call.plan.is_some() => begin_plan(env, call, &waiter).await?,
        Authorized::Run(permitted) if call.is_background() => enqueue(env, permitted, call, &waiter).await?,
        Authorized::Run(permitted) => {
            let admitted = admit_caller(env, permitted, call, caller, waiter).await?;
            if tool.write || tool.link.answers_later() {
                Box::pin(store_and_send(env, admitted, call)).await?;
                return Ok(Passed::Stored);
            }
            let response = read(env, admitted, call).await.map_err(|unpaid| unpaid.into_stop(env))?;
            if response.later.is_none() {
                return Ok(Passed::Read(Box::new(response.outcome)));
            }
            Box::pin(store_as_job(env, tool, call, response)).await?;
        }
    }
    Ok(Passed::Stored)
}

/// The same for a caller's own plan. It has no tool to authorize or send: each of its steps takes [`pass`] in its turn.
async fn pass_plan(env: &Env, caller: &Caller, call: &mut Call, waiter: Waiter) -> Result<Passed, Stop> {
    call.receptor = Some(GATEWAY.to_owned());
    let context = call.context.clone();
    let access = open::access(env.catalog(), caller, &context, call)?;
    env.session_memory.hear(env.catalog(), caller, call, env.now()).await;
    find_first_attempt(env, call).await?;
    viewing::check(call, false, arguments::language(env.settings(), call))?;
    accept::vet(env, access, call).await?;
    accept::deduplicate(env, access, call).await?;
    begin_plan(env, call, &waiter).await?;
    Ok(Passed::Stored)
}

async fn begin_plan(env: &Env, call: &mut Call, waiter: &Waiter) -> Result<(), Stop> {
    let _lease = env.leases.take(call);
    record_intent(env, call, Event::Start).await?;
    waiter.release(call);
    drive_plan(env, call).await;
    Ok(())
}

/// Works on a plan that is stored as running, until it ends or can only wait.
pub(crate) async fn drive_plan(env: &Env, call: &mut Call) {
    Box::pin(driver::drive(env, call, run_step)).await;
}

fn run_step(env: Env, caller: Arc<Caller>, step: Call, waiter: Waiter) -> BoxFuture<'static, Option<Answered>> {
    Box::pin(async move { answer(&env, Kind::Tool, &caller, step, waiter).await })
}

/// Runs a new call, and sees to it that it is recorded. It gives nothing if nobody can tell whether the call is stored.
pub(crate) async fn answer(
    env: &Env,
    kind: Kind,
    caller: &Arc<Caller>,
    call: Call,
    waiter: Waiter,
) -> Option<Answered> {
    // Most stages go over the arguments, and with large ones the sum of that would hold up other calls.
    let is_long = work::is_large(&(&call.arguments, &call.context));
    work::polled_aside_if(is_long, Box::pin(pass_and_record(env, kind, caller, call, waiter))).await
}

async fn pass_and_record(
    env: &Env,
    kind: Kind,
    caller: &Arc<Caller>,
    mut call: Call,
    waiter: Waiter,
) -> Option<Answered> {
    let passed = match kind {
        Kind::Tool => Box::pin(pass(env, caller, &mut call, waiter)).await,
        Kind::Plan => Box::pin(pass_plan(env, caller, &mut call, waiter)).await,
    };
    match passed {
        Ok(Passed::Stored) => _ = guard_against_loop(env, caller, &call, call.error()),
        Ok(Passed::Read(outcome)) | Err(Stop::Refused(outcome)) => {
            Box::pin(end_unstored(env, caller, &mut call, *outcome)).await
        }
        Err(Stop::Repeats(repeat)) if repeat.first.id == call.id => return Some(Answered::own(repeat.first)),
        Err(Stop::Repeats(repeat)) => match refuse_repeat(env, caller, &repeat, &call) {
            Some(refusal) => Box::pin(end_unstored(env, caller, &mut call, refusal.into())).await,
            None => return Some(Box::pin(replay::join(env, repeat.first, call)).await),
        },
        Err(Stop::MayBeStored | Stop::Exceeds(_)) => return None,
    }
    shadow::cast(env, caller, &call).await;
    if call.context.session.is_some() && call.error().is_none() {
        env.finder().note_use(caller, &call.context, &call.tool);
    }
    finding::learn_from(env, caller, &call).await;
    Some(Answered::own(call))
}

/// Records the end of a read or a refusal.
async fn end_unstored(env: &Env, caller: &Caller, call: &mut Call, mut outcome: Outcome) {
    if let Some(denial) = &mut outcome.error {
        replay::mention_earlier_write(env, call, denial).await;
    }
    outcome = or_fallback(env, caller, call, outcome).await;
    if let Some(stop) = guard_against_loop(env, caller, call, outcome.error.as_ref()) {
        outcome = stop.into();
    }
    env.ledger.finish_unstored(call, outcome, env.started).await;
}

/// Why `call` is not given the result of the earlier call whose claim it ran into, if there is a reason.
fn refuse_repeat(env: &Env, caller: &Caller, repeat: &Repeat, call: &Call) -> Option<Failure> {
    if let Some(conflict) = replay::conflict(repeat, call) {
        return Some(conflict);
    }
    if repeat.first.is_rejected() { guard_against_loop(env, caller, call, repeat.first.error()) } else { None }
}

/// Counts how an agent's call has ended, and gives what to say instead of a denial that has come too often.
fn guard_against_loop(env: &Env, caller: &Caller, call: &Call, error: Option<&Failure>) -> Option<Failure> {
    if caller.kind != CallerKind::Agent {
        return None;
    }
    env.traffic.loops.note(env.settings(), call, error)
}
