//! Applies a word on a stored call: approving or rejecting one that is held, settling one in doubt, or withdrawing it.

use reach_catalog::Caller;
use reach_core::text::sentences;
use reach_core::{
    ActionResult, Advice, Call, Code, Decision, Event, Failure, Grant, Message, Reason, State, Status, Verdict, json,
};
use reach_policy::is_foreign;
use serde_json::Value;

use crate::controls::grants;
use crate::env::Env;
use crate::error::EngineError;
use crate::outbox::notices;
use crate::stages::waiter::Waiter;
use crate::stored::approval::{Applied, approve, commit};
use crate::stored::doubt::{Witness, settlement};
use crate::stored::hearing::{Answer, hear};
use crate::stored::sweep::expired;
use crate::stored::withdrawal::withdraw;
use crate::views::result::Audience;

/// Applies `answer` to the call `id`. One that does not count gets the call's result, and is told why.
pub(crate) async fn decide(
    env: &Env,
    caller: &Caller,
    id: &str,
    mut answer: Answer,
    waiter: &Waiter,
) -> Result<ActionResult, EngineError> {
    // Of racing answers one is stored, and the others are weighed again after it.
    loop {
        let env = env.afresh();
        let call = env.reader.find(id).await?;
        let call = call.filter(|call| !is_foreign(caller, &call.parties())).ok_or(EngineError::NotFound)?;
        let (decision, standing) = hear(&env, caller, &call, &answer).await?;
        let is_repeated = has_said(&call, &decision);
        let (call, objection) = match Box::pin(apply(&env, caller, call, &answer, decision.clone(), waiter)).await? {
            Applied::Overtaken => continue,
            Applied::Corrected { edition } => {
                answer = Answer { edition: Some(edition), arguments: None, ..answer };
                continue;
            }
            Applied::Done(call)
                if is_repeated && (corrects(&call, &answer) || lacks_grant(&env, &call, &answer, caller).await) =>
            {
                (call, Some(Message::ApprovedBefore))
            }
            Applied::Done(call) => {
                let objection = why_too_late(&call, &decision);
                (call, objection)
            }
            Applied::NotCounted(call, why) => (call, Some(why)),
        };
        notices::refresh(&env, &call).await;
        let audience = Audience { standing, ..Audience::owner(env.catalog(), caller) }.reading_in(&answer.context);
        let language = audience.language_for(&call);
        let is_grant_lost = objection.is_none() && lacks_grant(&env, &call, &answer, caller).await;
        let remark = is_grant_lost.then(|| Message::GrantNotGiven.in_language(language));
        let not_counted = objection.map(|why| Message::NotCounted.then(why).in_language(language));
        let result = audience.present(*call);
        return Ok(ActionResult {
            not_counted,
            note: sentences([result.note.as_deref(), remark.as_deref()]),
            ..result
        });
    }
}

async fn apply(
    env: &Env,
    person: &Caller,
    mut call: Call,
    answer: &Answer,
    decision: Decision,
    waiter: &Waiter,
) -> Result<Applied, EngineError> {
    let is_held = call.state() == State::Held;
    let has_expired = call.hold().is_some_and(|hold| decision.at >= hold.expires_at);
    let event = match decision.verdict {
        Verdict::Cancelled => {
            let withdrawn = withdraw(env, call, cancelled(&decision), Some(decision)).await?;
            return Ok(withdrawn.map_or(Applied::Overtaken, |call| Applied::Done(Box::new(call))));
        }
        Verdict::Approved | Verdict::Rejected if is_held && has_expired => {
            return commit(env, call, Event::finish(expired())).await;
        }
        Verdict::Approved if is_held => return approve(env, person, call, answer, decision, waiter).await,
        Verdict::Rejected if is_held => Event::finish(rejected(&decision)),
        Verdict::TookEffect | Verdict::NoEffect if call.status() == Status::Unknown => {
            settlement(&call, decision.verdict == Verdict::TookEffect, Witness::Person(&person.name))
        }
        _ => return Ok(Applied::Done(Box::new(call))),
    };
    call.decisions.push(decision);
    commit(env, call, event).await
}

fn has_said(call: &Call, own: &Decision) -> bool {
    call.decisions.iter().any(|decision| decision.by == own.by && decision.verdict == own.verdict && !decision.lapsed)
}

/// Whether `answer` asks for other arguments than `call` has.
fn corrects(call: &Call, answer: &Answer) -> bool {
    let is_same = |one: &Value, other: &Value| {
        json::respelled(one) == json::respelled(other) || json::plain(one) == json::plain(other)
    };
    answer.arguments.iter().flatten().any(|(name, value)| !is_same(&call.arguments[name], value))
}

/// Whether `answer` asks for a grant, and `person` is not known to have given one with `call`.
async fn lacks_grant(env: &Env, call: &Call, answer: &Answer, person: &Caller) -> bool {
    let is_own = |grant: &Grant| grant.call_id == call.id && grant.by == person.name;
    answer.grant.is_some() && !grants::for_call(&*env.facts, call).await.is_ok_and(|given| given.iter().any(is_own))
}

/// What came before `own`, unless that is among the decisions of `call`. Saying the same twice is not too late.
fn why_too_late(call: &Call, own: &Decision) -> Option<Message> {
    if has_said(call, own) {
        return None;
    }
    if let Some(expiry) = call.error().filter(|error| error.code == Code::Expired) {
        return Some(Message::clone(&expiry.message));
    }
    let is_on_doubt = |verdict| matches!(verdict, Verdict::TookEffect | Verdict::NoEffect);
    let is_rival =
        |other: &&Decision| own.verdict != Verdict::Cancelled && is_on_doubt(other.verdict) == is_on_doubt(own.verdict);
    Some(call.decisions.iter().rfind(is_rival).map_or(Message::NoLongerWaits, Decision::sentence))
}

fn rejected(decision: &Decision) -> Failure {
    let message = Message::Rejected { by: decision.by.clone(), reason: Reason(decision.reason.clone()) };
    Failure::new(Code::Rejected, message, Advice::TellUserAndStop.after_nothing_sent())
}

fn cancelled(decision: &Decision) -> Failure {
    Failure::new(Code::Cancelled, Message::Withdrawn { by: decision.by.clone() }, Advice::CallAgainIfWanted)
}
