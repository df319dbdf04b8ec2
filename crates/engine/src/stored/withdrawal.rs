//! Withdraws a call, as far as that can still be done. A write that is on its way cannot be.

use reach_core::{Advice, Call, Code, Decision, Event, Failure, FollowUp, Message, Outcome, Phase, StoreError};

use crate::env::Env;
use crate::ledger::commits::CommitError;
use crate::stored::jobs::{end_job, follow_up};

/// The call as it stands afterwards; or nothing, if somebody else has changed it meanwhile.
pub(crate) async fn withdraw(
    env: &Env,
    call: Call,
    why: Failure,
    decision: Option<Decision>,
) -> Result<Option<Call>, CommitError> {
    let job_outcome = cancel_job(env, &call).await;
    let mut changed = call.clone();
    changed.decisions.extend(decision);
    let withdrawal = Event::Withdraw(why.clone());
    let is_stored = if changed.accepts(&withdrawal) {
        env.ledger.commit(&mut changed, withdrawal).await?
    } else if stop_plan(&mut changed, &why) {
        env.ledger.commit(&mut changed, Event::Revise).await?
    } else if let Some(outcome) = job_outcome {
        // An agent may word its giving up as a refusal.
        let outcome = if outcome.code() == Some(Code::UpstreamRejected) { why.into() } else { outcome };
        end_job(env, &mut changed, outcome).await?
    } else {
        return Ok(Some(call));
    };
    if !is_stored {
        return Ok(None);
    }
    env.leases.interrupt(&changed);
    Ok(Some(changed))
}

/// Asks the upstream to stop the job of `call`, if it has one, and gives the outcome if the job has then ended.
async fn cancel_job(env: &Env, call: &Call) -> Option<Outcome> {
    let (Phase::AtUpstream, Some(job)) = (call.phase(), call.job()) else { return None };
    let response = follow_up(env, call, FollowUp::Cancel(&job.handle)).await.ok()?;
    response.later.is_none().then_some(response.outcome)
}

/// Tells a plan that is under way to begin no more steps, and says whether that is news to it.
fn stop_plan(call: &mut Call, why: &Failure) -> bool {
    let is_under_way = matches!(call.phase(), Phase::Running | Phase::Parked);
    match &mut call.plan {
        Some(run) if is_under_way && run.stop.is_none() => {
            run.stop = Some(why.clone());
            run.is_stuck = false;
            true
        }
        _ => false,
    }
}

/// Why `step` is about to be withdrawn, if a plan above it has stopped. An undo goes on regardless.
pub(crate) async fn stop_above(env: &Env, step: &Call) -> Result<Option<Failure>, StoreError> {
    let mut below = step.clone();
    while let Some((plan_id, _)) = below.step_of() {
        let Some(plan) = env.reader.get(plan_id).await? else { break };
        let Some(run) = &plan.plan else { break };
        let is_undo = !run.step_turns().iter().flatten().any(|turn| turn.call.id == below.id);
        if is_undo {
            break;
        }
        if let Some(why) = &run.stop {
            return Ok(Some(with_its_plan(why)));
        }
        below = plan;
    }
    Ok(None)
}

/// How a step ends whose plan has stopped for this reason.
pub(crate) fn with_its_plan(why: &Failure) -> Failure {
    Failure::new(Code::Cancelled, Message::clone(&why.message), Advice::WithdrawnWithPlan)
}
