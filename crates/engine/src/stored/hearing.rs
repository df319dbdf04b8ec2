//! Whether somebody has a say in a stored call.

use reach_catalog::Caller;
use reach_core::text::clip;
use reach_core::{
    Advice, Arguments, AuditRecord, Call, Code, Context, Decision, Failure, Language, Message, State, Verdict,
};
use reach_policy::grants::Terms;
use reach_policy::{Access, Standing, may_decide, may_relay, may_withdraw, standing, vouched};

use crate::env::Env;
use crate::error::EngineError;

const REASON_LENGTH: usize = 2000;

/// A word on a call that is held or in doubt, or its withdrawal.
#[derive(Debug, Clone)]
pub struct Answer {
    /// What is said.
    pub verdict: Verdict,
    /// Why.
    pub reason: Option<String>,
    /// Set if the caller passes on its user's own answer.
    pub confirm_token: Option<String>,
    /// For an approval: the edition of the call that the person was shown.
    pub edition: Option<u32>,
    /// For an approval: the arguments that the person changes. Null takes one away.
    pub arguments: Option<Arguments>,
    /// For an approval: the terms on which calls like this one need none.
    pub grant: Option<Terms>,
    /// The channel in whose message the person has pressed a button.
    pub channel: Option<String>,
    /// The context of the request that brings the answer.
    pub context: Context,
}

impl Answer {
    /// One without a reason, in the caller's own name.
    pub fn new(verdict: Verdict, context: Context) -> Self {
        Self {
            verdict,
            reason: None,
            confirm_token: None,
            edition: None,
            arguments: None,
            grant: None,
            channel: None,
            context,
        }
    }
}

/// The answer as it is recorded and what its giver may see, if `caller` may give it.
/// An attempt without the right to is recorded too.
pub(super) async fn hear(
    env: &Env,
    caller: &Caller,
    call: &Call,
    answer: &Answer,
) -> Result<(Decision, Standing), EngineError> {
    let decision = Decision {
        reason: answer.reason.as_ref().map(|reason| clip(reason, REASON_LENGTH)),
        channel: answer.channel.clone(),
        ..Decision::new(answer.verdict, caller.name.clone(), caller.role_names(), env.now())
    };
    let heard = check_right(env, caller, call, answer, decision.clone());
    if let Err(EngineError::Forbidden(why)) = &heard {
        let error = Failure::new(Code::Forbidden, why.clone(), Advice::Nothing).worded(Language::English);
        env.ledger.record(AuditRecord::of_refused_decision(call, decision, error)).await;
    }
    heard
}

fn check_right(
    env: &Env,
    caller: &Caller,
    call: &Call,
    answer: &Answer,
    decision: Decision,
) -> Result<(Decision, Standing), EngineError> {
    let context = vouched(caller, answer.context.clone());
    Access::new(env.catalog(), caller, &context).map_err(EngineError::forbidden)?;
    let user = context.user.as_deref();
    let is_on_approval = matches!(answer.verdict, Verdict::Approved | Verdict::Rejected);
    let is_own_approval = answer.verdict == Verdict::Approved && answer.confirm_token.is_none();
    if !is_own_approval && (answer.arguments.is_some() || answer.grant.is_some()) {
        return Err(EngineError::Forbidden(Message::OnlyWithApproval));
    }
    if is_on_approval && let Some(token) = &answer.confirm_token {
        if !may_relay(caller, user, call, token) || call.state() != State::Held {
            return Err(EngineError::Forbidden(Message::WrongConfirmToken));
        }
        let by = call.context.user.clone().unwrap_or_else(|| "The user".to_owned());
        let relayed = Decision { by, roles: Vec::new(), relayed_by: Some(caller.name.clone()), ..decision };
        return Ok((relayed, Standing::Owner));
    }

    let tool = env.catalog().tool_of(call);
    if answer.verdict != Verdict::Cancelled {
        may_decide(caller, call, tool, answer.verdict).map_err(EngineError::Forbidden)?;
    }
    let is_on_doubt = matches!(answer.verdict, Verdict::TookEffect | Verdict::NoEffect);
    match standing(caller, user, call, tool) {
        Standing::Stranger => Err(EngineError::NotFound),
        _ if answer.verdict == Verdict::Cancelled && !may_withdraw(caller, user, call, tool) => {
            Err(EngineError::Forbidden(Message::MayNotWithdraw { name: caller.name.clone() }))
        }
        _ if is_on_approval && call.hold().is_none() => Err(EngineError::Invalid(Message::NeverHeld)),
        _ if is_on_doubt && call.doubted_at().is_none() => Err(EngineError::Invalid(Message::NeverInDoubt)),
        standing => Ok((decision, standing)),
    }
}
