//! Ends a doubt by the operation's `verify` read, a safe resend, or a person's word.

use std::time::Duration;

use reach_catalog::{Tool, Verify};
use reach_core::{
    Advice, Call, Code, Delivery, Event, Failure, LinkError, Message, Outcome, PAGE_BYTES, State, StoreError, later,
};
use reach_policy::Evidence;
use serde_json::Value;
use tokio::time::Instant;

use crate::env::Env;
use crate::stages::admit::admit;
use crate::stages::authorize::permit_anew;
use crate::stages::complete::complete;
use crate::stages::lookup::Lookups;
use crate::stages::open::Requester;
use crate::stages::send::send;
use crate::stages::shape;
use crate::stored::sweep::unmoved;
use crate::traffic::gates::Lane;

/// A `verify` that gave no answer is tried again after as long as the doubt has lasted, within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);

/// Who has found out whether a call took effect.
pub(crate) enum Witness<'a> {
    Check,
    Person(&'a str),
}

/// Lets the caller of a write that has just come into doubt wait for its `verify`, if the deadline allows.
pub(crate) async fn verify_in_time(env: &Env, tool: &Tool, call: &mut Call) {
    let Some(verify) = &tool.repeats.verify else { return };
    let deadline = env.deadline(tool);
    if call.state() != State::InDoubt || Instant::now() + verify.delay >= deadline {
        return;
    }
    if env.lifecycle.sleep(verify.delay).await {
        verify_now(env, tool, call, Some(deadline)).await;
    }
}

/// Makes the `verify` read of a call in doubt if its delay is over, and says whether the call has changed.
pub(crate) async fn verify_if_due(env: &Env, call: &mut Call, deadline: Option<Instant>) -> bool {
    let Some(tool) = env.catalog().tool_of(call) else { return false };
    let (Some(verify), Some(since)) = (&tool.repeats.verify, call.doubted_at()) else { return false };
    if call.state() != State::InDoubt || env.now() < later(since, verify.delay) {
        return false;
    }
    Box::pin(verify_now(env, tool, call, deadline)).await
}

/// Starts the `verify` reads that no caller is waiting for, as after a crash.
pub(crate) async fn verify_overdue(env: &Env) -> Result<(), StoreError> {
    let now = env.now();
    let mut bytes = 0;
    for head in env.reader.overdue(State::InDoubt, now).await? {
        // The others are still due at the next round.
        if bytes >= PAGE_BYTES {
            break;
        }
        if env.leases.has(&head.id) {
            continue;
        }
        let Some(mut call) = unmoved(env, &head).await? else { continue };
        bytes += head.size;
        let age = Duration::try_from(now.duration_since(call.doubted_at().unwrap_or(now))).unwrap_or_default();
        let again = later(now, age.clamp(SHORTEST_WAIT, LONGEST_WAIT));
        if env.ledger.take_turn(&head, now, again).await? {
            let own = env.afresh();
            env.lifecycle.spawn(async move { verify_if_due(&own, &mut call, None).await });
        }
    }
    Ok(())
}

/// Sends an idempotent write of unknown effect once more, under its own id. It gives nothing if the tool is not
/// idempotent, or somebody else is first.
pub(crate) async fn resend(env: &Env, mut call: Call) -> Result<Option<Call>, Failure> {
    let Some(doubt) = call.outcome().cloned() else { return Ok(None) };
    let requester = Requester::of(env.catalog(), &call);
    let permitted = permit_anew(env, &requester, &mut call).await?;
    let tool = permitted.tool;
    if !tool.idempotent {
        return Ok(None);
    }
    let admitted = admit(env, permitted, &mut call, Lane::Callers).await?;
    let _lease = env.leases.take(&call);
    if !env.ledger.commit(&mut call, Event::Resend).await? {
        return Ok(None);
    }
    let mut response = send(env, admitted, &mut call).await;
    if let Some(error) = &response.error {
        // A refusal now says nothing of the earlier attempt.
        response.outcome = shape::still_in_doubt(&doubt, error);
    }
    complete(env, tool, &mut call, response).await;
    Ok(Some(call))
}

/// The event that ends the doubt of `call` on the word of `witness`. The reply itself is lost for good.
pub(crate) fn settlement(call: &Call, took_effect: bool, witness: Witness<'_>) -> Event {
    let (name, finding) = match witness {
        Witness::Check => ("A check", Message::CheckFoundNoEffect),
        Witness::Person(name) => (name, Message::PersonFoundNoEffect { by: name.to_owned() }),
    };
    let mut outcome = if took_effect {
        let note = format!("{name} found that this call took effect, though its reply was lost.");
        Outcome { note: Some(note), ..Outcome::default() }
    } else {
        // The upstream's own words may tell the model why.
        let cause = call.error().map_or(Message::Nothing, |error| Message::clone(&error.message));
        Failure::new(Code::UpstreamError, finding.then(cause), Advice::SafeToCallAgain).retryable().into()
    };
    outcome.cost_ms = call.outcome().map_or(0, |doubt| doubt.cost_ms);
    Event::Settle(Box::new(outcome))
}

/// Asks the upstream, settles the call by its answer, and says whether the call has changed.
async fn verify_now(env: &Env, tool: &Tool, call: &mut Call, deadline: Option<Instant>) -> bool {
    let Some(took_effect) = ask_upstream(env, tool, call, deadline).await else { return false };
    let event = settlement(call, took_effect, Witness::Check);
    let Ok(is_ours) = env.ledger.commit(call, event).await else { return false };
    if !is_ours && let Ok(Some(stored)) = env.reader.get(&call.id).await {
        *call = stored;
    }
    true
}

async fn ask_upstream(env: &Env, tool: &Tool, call: &Call, deadline: Option<Instant>) -> Option<bool> {
    // A tool that has changed may lead to another system, which never saw the write.
    if call.tool_version.as_deref() != Some(tool.version()) {
        return None;
    }
    let verify = tool.repeats.verify.as_ref()?;
    let requester = Requester::of(env.catalog(), call);
    let lookups = Lookups::new(env, requester.access(env.catalog())?, Lane::Callers, deadline);
    let mut found = took_effect(&lookups, tool, verify, call, &call.id).await;
    // The upstream may know a resend only by its idempotency key, which is the first call's id.
    if let (Ok(false), Some(first)) = (&found, &call.resend_of) {
        found = took_effect(&lookups, tool, verify, call, first).await;
    }
    found.inspect_err(|why| tracing::warn!("call {} could not be verified: {why}", call.id)).ok()
}

/// What the `verify` read says of `call`, with `id` as `call.id`.
async fn took_effect(
    lookups: &Lookups<'_>,
    tool: &Tool,
    verify: &Verify,
    call: &Call,
    id: &str,
) -> Result<bool, String> {
    let named = Call { id: id.to_owned(), ..call.clone() };
    let evidence = Evidence::at(lookups.env.now());
    let scope = |result: &Value| lookups.access.scope(tool, &named, &evidence, result);
    let arguments = verify.read.arguments_in(&scope(&Value::Null))?;
    let result = match lookups.read(&verify.read, arguments, verify.took_effect.paths_within(&["result"]), call).await {
        // An empty reply, or one that lacks the fields that the tool picks, does not say that the thing is not there.
        Ok(Value::Null) => return Err("its read gave no data".to_owned()),
        Ok(data) => data,
        // That the thing is not there is an answer too.
        Err(LinkError { delivery: Delivery::Absent, .. }) => Value::Null,
        Err(error) => return Err(format!("its read ended in {}", error.failure.code)),
    };
    let answer = verify.took_effect.evaluate(&scope(&result)).map_err(|error| error.to_string())?;
    answer.as_bool().ok_or_else(|| "`took_effect` is neither true nor false".to_owned())
}
