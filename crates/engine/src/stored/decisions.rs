//! Applies a word on a stored call: approving or rejecting one that is held, settling one in doubt, or withdrawing it.

use reach_catalog::Caller;
use reach_core::{
    ActionResult, Advice, Call, Code, Decision, Event, Failure, Hold, Message, Reason, State, Status, Verdict,
};
use reach_policy::{Demand, Tally, is_foreign};

use crate::env::Env;
use crate::error::EngineError;
use crate::outbox::notices;
use crate::pipeline::drive_plan;
use crate::stages::admit::{Admitted, admit};
use crate::stages::authorize::{Authorized, Judge};
use crate::stages::open::Requester;
use crate::stages::purpose::Purpose;
use crate::stages::stop::Refusal;
use crate::stages::vet::vet_stored;
use crate::stages::waiter::Waiter;
use crate::stored::doubt::{Witness, settlement};
use crate::stored::hearing::{Answer, hear};
use crate::stored::sending::send_started;
use crate::stored::sweep::expired;
use crate::stored::withdrawal::{stop_above, withdraw};
use crate::views::result::Audience;

/// Where a decision takes a call.
enum Next<'a> {
    /// Nowhere: it comes too late, or has been counted already.
    Stay,
    Move(Event),
    Run(Box<Admitted<'a>>),
}

/// Applies `answer` to the call `id`. One that comes too late gets the call's result.
pub(crate) async fn decide(
    env: &Env,
    caller: &Caller,
    id: &str,
    answer: &Answer,
    waiter: &Waiter,
) -> Result<ActionResult, EngineError> {
    // Of racing answers one is stored, and the others are weighed again after it.
    loop {
        let env = env.afresh();
        let call = env.reader.find(id).await?;
        let call = call.filter(|call| !is_foreign(caller, &call.parties())).ok_or(EngineError::NotFound)?;
        let (decision, standing) = hear(&env, caller, &call, answer).await?;
        if let Some(call) = Box::pin(apply(&env, caller, call, decision, waiter)).await? {
            let audience = Audience { standing, ..Audience::owner(env.catalog(), caller) };
            return Ok(audience.reading_in(&answer.context).present(call));
        }
    }
}

/// The call after `decision`; or nothing, if somebody else has changed it meanwhile.
async fn apply(
    env: &Env,
    person: &Caller,
    mut call: Call,
    decision: Decision,
    waiter: &Waiter,
) -> Result<Option<Call>, EngineError> {
    let requester = Requester::of(env.catalog(), &call);
    let next = match decision.verdict {
        Verdict::Cancelled => return Ok(withdraw(env, call, cancelled(&decision), Some(decision)).await?),
        Verdict::Approved | Verdict::Rejected if call.state() == State::Held => {
            weigh(env, person, &requester, &mut call, decision).await?
        }
        Verdict::TookEffect | Verdict::NoEffect if call.status() == Status::Unknown => {
            let event = settlement(&call, decision.verdict == Verdict::TookEffect, Witness::Person(&person.name));
            call.decisions.push(decision);
            Next::Move(event)
        }
        _ => Next::Stay,
    };
    let is_stored = match next {
        Next::Stay => true,
        Next::Move(event) => env.ledger.commit(&mut call, event).await?,
        Next::Run(admitted) => run(env, *admitted, &mut call, waiter).await?,
    };
    Ok(is_stored.then_some(call))
}

/// Starts a call that has all its approvals, unless somebody else is first, and says whether it did.
async fn run(env: &Env, mut admitted: Admitted<'_>, call: &mut Call, waiter: &Waiter) -> Result<bool, EngineError> {
    let lease = env.leases.take(call);
    if !env.ledger.commit(call, Event::Start).await? {
        return Ok(false);
    }
    waiter.release(call);
    if call.plan.is_some() {
        // Its steps need the places.
        drop(admitted);
        drive_plan(env, call).await;
    } else {
        admitted.waiter.gone = lease.withdrawn.clone();
        send_started(env, admitted, call).await;
    }
    Ok(true)
}

/// Adds `decision` to a held call, and judges the call under the settings of today. After an error it is still held.
async fn weigh<'a>(
    env: &'a Env,
    person: &Caller,
    requester: &'a Requester,
    call: &mut Call,
    decision: Decision,
) -> Result<Next<'a>, EngineError> {
    let hold = call.hold().cloned().ok_or(EngineError::NotFound)?;
    if decision.at >= hold.expires_at {
        return Ok(Next::Move(Event::finish(expired())));
    }
    let vetted = if decision.verdict == Verdict::Rejected {
        Err(rejected(&decision).into())
    } else if let Some(withdrawn) = stop_above(env, call).await? {
        Err(withdrawn.into())
    } else {
        vet_stored(env, Purpose::Approval, requester, call).await
    };
    let vetted = match vetted {
        Ok(vetted) => vetted,
        Err(refusal) => {
            call.decisions.push(decision);
            return end_or_keep(refusal);
        }
    };

    // The call is ruled on before the decision is added, to see whether it is this person's turn under today's rules.
    let mut judge = Judge::new(env, vetted);
    let mut open_before = None;
    if let Ok(Authorized::Hold(demand)) = judge.authorize(call).await
        && decision.relayed_by.is_none()
    {
        let tally = Tally::of(env.catalog(), &demand.steps, call, Some(vetted.tool()));
        if tally.has_counted(person) {
            return Ok(Next::Stay);
        }
        tally.turn_of(person).map_err(EngineError::Forbidden)?;
        open_before = (demand.steps == hold.steps).then_some(tally.open.len());
    }
    call.decisions.push(decision);
    match judge.authorize(call).await {
        Ok(Authorized::Run(permitted)) => {
            let admitted = admit(env, permitted, call, Purpose::Approval.lane()).await.map_err(still_held)?;
            Ok(Next::Run(Box::new(admitted)))
        }
        Ok(Authorized::Hold(demand)) => hold_on(env, call, hold, demand, open_before).await,
        Err(refusal) => end_or_keep(refusal),
    }
}

/// Keeps the call held. The approvers are told, unless as many steps are open as were `open_before`.
async fn hold_on(
    env: &Env,
    call: &Call,
    earlier: Hold,
    demand: Demand,
    open_before: Option<usize>,
) -> Result<Next<'static>, EngineError> {
    let hold = Hold { summary: demand.summary, steps: demand.steps, confirm_token: None, ..earlier };
    let open = Tally::of(env.catalog(), &hold.steps, call, env.catalog().tool_of(call)).open;
    if open_before != Some(open.len()) {
        notices::announce(env, call, &hold, open.first()).await?;
    }
    Ok(Next::Move(Event::Hold(hold)))
}

fn end_or_keep(refusal: Refusal) -> Result<Next<'static>, EngineError> {
    if refusal.is_final { Ok(Next::Move(Event::finish(refusal.failure))) } else { Err(still_held(refusal.failure)) }
}

fn still_held(failure: Failure) -> EngineError {
    EngineError::Unavailable(failure.message.then(Message::StillHeld))
}

fn rejected(decision: &Decision) -> Failure {
    let message = Message::Rejected { by: decision.by.clone(), reason: Reason(decision.reason.clone()) };
    Failure::new(Code::Rejected, message, Advice::TellUserAndStop.after_nothing_sent())
}

fn cancelled(decision: &Decision) -> Failure {
    Failure::new(Code::Cancelled, Message::Withdrawn { by: decision.by.clone() }, Advice::CallAgainIfWanted)
}
