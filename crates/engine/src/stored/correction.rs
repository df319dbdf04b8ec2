//! Gives a held call the arguments that an approver has corrected. They pass every check that a model's do.

use reach_catalog::Tool;
use reach_core::{Arguments, Call, Charge, Decision, Event, Failure, Hold, Language, Message, Repair, Verdict};
use reach_policy::quotas;
use serde_json::Value;

use crate::env::Env;
use crate::error::EngineError;
use crate::repeats::fingerprint::corrected_key;
use crate::stages::{arguments, budgets};

/// `call` with the `changes` that go with this `approval`, unless they change nothing. Null takes an argument away.
pub(super) fn corrected(
    env: &Env,
    tool: &Tool,
    call: &Call,
    changes: &Arguments,
    approval: &Decision,
    language: Language,
) -> Result<Option<Call>, EngineError> {
    let before = tool.contract.without_supplied(&call.arguments);
    let mut given = before.as_object().cloned().unwrap_or_default();
    for (name, value) in changes {
        if value.is_null() {
            given.shift_remove(name);
        } else {
            given.insert(name.clone(), value.clone());
        }
    }
    let arguments = checked(env, tool, call, given, language)?;
    if arguments == call.arguments {
        return Ok(None);
    }
    if call.plan.is_some() || call.step_of().is_some() {
        return Err(EngineError::Invalid(Message::StepCannotBeCorrected));
    }

    let mut corrected = call.clone();
    if call.write {
        let derived = corrected_key(env.catalog(), tool, call, &arguments);
        corrected
            .claim
            .correct(derived.ok_or(EngineError::Invalid(Message::CorrectionIsOtherWrite))?, call.arguments_digest());
    }
    corrected.repairs.extend(differences(&before, &tool.contract.without_supplied(&arguments), &approval.by));
    corrected.requested_arguments = Some(call.original_arguments().clone());
    corrected.arguments = arguments;
    corrected.decisions.push(Decision { verdict: Verdict::Corrected, reason: None, ..approval.clone() });
    Ok(Some(corrected))
}

/// Stores a corrected `call` with its new `hold`, moves its budgets to the new amounts, and says whether it was first.
pub(super) async fn commit(env: &Env, tool: &Tool, call: &mut Call, hold: Hold) -> Result<bool, EngineError> {
    if call.claim.holds_derived && !call.claim.shares_derived && !tool.is_harmless_to_repeat() {
        let twin = env.reader.claimant(&call.claim.derived).await?;
        if let Some(twin) = twin.filter(|twin| twin.id != call.id && !twin.is_rejected()) {
            return Err(EngineError::Invalid(Message::CorrectionRepeats { call: twin.id }));
        }
    }
    let charges = budgets::due_now(env, tool, call).map_err(denied)?;
    let (more, less): (Vec<Charge>, _) =
        changes(&call.charges, &charges).into_iter().partition(|charge| charge.amount > 0);
    // What it takes more is reserved first, so a crash in between can only leave a budget too strict.
    if let Some(unfit) = env.ledger.charge(more.clone()).await? {
        return Err(denied(quotas::over_budget(env.catalog(), &unfit, env.now())));
    }
    call.charges = charges;
    let is_stored = env.ledger.commit_charging(call, Event::Hold(Box::new(hold)), less).await?;
    if !is_stored {
        env.ledger.charge(more.iter().map(Charge::refund).collect()).await?;
    }
    Ok(is_stored)
}

/// The error for a correction that policy does not let through. The call stays as it was.
pub(super) fn denied(failure: Failure) -> EngineError {
    EngineError::Forbidden(Message::CorrectionDenied.then(*failure.message).then(Message::StillHeld))
}

fn checked(env: &Env, tool: &Tool, call: &Call, given: Arguments, language: Language) -> Result<Value, EngineError> {
    let mut context = call.context.clone();
    context.locale = Some(language.pick("en", "zh").to_owned());
    let asking = Call { caller: call.caller.clone(), context, received_at: call.received_at, ..Call::default() };
    let prepared = arguments::check(env.settings(), tool, &asking, &given.into());
    let prepared = prepared.map_err(|failure| EngineError::Invalid(*failure.message))?;
    let problems: Vec<&str> =
        prepared.questions.iter().map(|asked| language.pick(&asked.problem, &asked.question).as_str()).collect();
    if problems.is_empty() {
        Ok(prepared.arguments.into())
    } else {
        Err(EngineError::Invalid(Message::CorrectionUnfit { problems: problems.join(" ") }))
    }
}

fn differences(before: &Value, after: &Value, by: &str) -> Vec<Repair> {
    let names_in = |arguments: &Value| {
        arguments.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    let added = names_in(after).into_iter().filter(|name| before.get(name).is_none());
    let changed = names_in(before).into_iter().chain(added).filter(|name| before[name] != after[name]);
    let repair = |field: String| Repair {
        from: before[&field].clone(),
        to: after[&field].clone(),
        reason: format!("{by} corrected it."),
        field,
    };
    changed.map(repair).collect()
}

/// What must be charged in order to get from `old` to `new`.
fn changes(old: &[Charge], new: &[Charge]) -> Vec<Charge> {
    let mut changes = new.to_vec();
    for earlier in old {
        match changes.iter_mut().find(|charge| charge.account == earlier.account) {
            Some(charge) => charge.amount -= earlier.amount,
            None => changes.push(earlier.refund()),
        }
    }
    changes
}
