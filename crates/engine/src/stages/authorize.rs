//! The stage that asks policy. Policy does no I/O: it names a lookup that it needs, and this makes it and asks again.

use jiff::Timestamp;
use reach_core::{Advice, Arguments, Call, Code, Failure, Message};
use reach_policy::{Demand, Evidence, Ruling};
use serde_json::{Map, Value};

use crate::env::Env;
use crate::stages::admit::Permitted;
use crate::stages::lookup::Lookups;
use crate::stages::open::Requester;
use crate::stages::purpose::Purpose;
use crate::stages::stop::Refusal;
use crate::stages::vet::{Vetted, vet_stored};

/// A ruling that lets a call go on.
pub(crate) enum Authorized<'a> {
    Run(Permitted<'a>),
    Hold(Demand),
}

/// Rules on one call, as often as it is asked to, and makes each lookup only once.
pub(crate) struct Judge<'a> {
    vetted: Vetted<'a>,
    evidence: Evidence,
    /// Without these, only the results that it was given are known.
    lookups: Option<Lookups<'a>>,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(env: &'a Env, vetted: Vetted<'a>) -> Self {
        let deadline = Some(env.deadline(vetted.tool()));
        let lookups = Lookups { env, access: vetted.access(), lane: vetted.purpose().lane(), deadline };
        Self { vetted, evidence: Evidence { now: env.now(), lookups: Map::new() }, lookups: Some(lookups) }
    }

    /// One that does no I/O, and knows only these `results` of lookups.
    pub(crate) fn offline(vetted: Vetted<'a>, now: Timestamp, results: Map<String, Value>) -> Self {
        Self { vetted, evidence: Evidence { now, lookups: results }, lookups: None }
    }

    /// Rules on `call`, and notes in it the rule that decided. A refusal is not final if a lookup has failed.
    pub(crate) async fn authorize(&mut self, call: &mut Call) -> Result<Authorized<'a>, Refusal> {
        let tool = self.vetted.tool();
        loop {
            let ruled = self.vetted.access().authorize(tool, call, &self.evidence);
            call.rule = ruled.rule;
            match ruled.ruling {
                Ruling::Run(permit) => return Ok(Authorized::Run(Permitted { tool, permit })),
                Ruling::Hold(demand) if self.vetted.purpose().checks().may_wait => return Ok(Authorized::Hold(demand)),
                Ruling::Hold(_) => return Err(cannot_wait(self.vetted.purpose()).into()),
                Ruling::Deny(failure) => return Err(failure.into()),
                Ruling::Needs(name, arguments) => {
                    let data = self.look_up(&name, arguments, call).await;
                    let data = data.map_err(|cause| Refusal::for_now(undecided(&name, cause)))?;
                    self.evidence.lookups.insert(name, data);
                }
            }
        }
    }

    /// The same for a purpose that cannot wait for people.
    pub(crate) async fn permit(mut self, call: &mut Call) -> Result<Permitted<'a>, Failure> {
        match self.authorize(call).await? {
            Authorized::Run(permitted) => Ok(permitted),
            Authorized::Hold(_) => Err(cannot_wait(self.vetted.purpose())),
        }
    }

    /// The result of the lookup `name`. Its sensitive values are noted in `call`, since a rule's message may quote them.
    async fn look_up(&self, name: &str, arguments: Arguments, call: &mut Call) -> Result<Value, Failure> {
        let tool = self.vetted.tool();
        let (Some(lookups), Some(lookup)) = (&self.lookups, tool.safeguards.lookup(name)) else {
            return Err(Failure::new(Code::Internal, Message::Nothing, Advice::Nothing));
        };
        let data = lookups
            .read(lookup, arguments, tool.safeguards.fields_used(name), call)
            .await
            .map_err(|error| error.failure)?;
        let read = self.vetted.access().catalog().tool(&lookup.tool);
        for owner in read.into_iter().chain([tool]) {
            call.sensitive_values.extend(owner.safeguards.sensitive.values_in(&data));
        }
        Ok(data)
    }
}

/// Vets and authorizes a stored call under the settings of today, which must not have changed what it does.
pub(crate) async fn permit_anew<'a>(
    env: &'a Env,
    requester: &'a Requester,
    call: &mut Call,
) -> Result<Permitted<'a>, Failure> {
    let vetted = vet_stored(env, Purpose::Resumed, requester, call).await?;
    Judge::new(env, vetted).permit(call).await
}

fn cannot_wait(purpose: Purpose) -> Failure {
    match purpose {
        Purpose::Fallback => Failure::new(Code::Forbidden, Message::FallbackCannotWait, Advice::TellUser),
        _ => Failure::new(Code::Forbidden, Message::ToolOrRightsChanged, Advice::CallAgainIfWanted),
    }
}

/// The denial of a call whose lookup has failed. The lookup's own message is not passed on, since the caller may have
/// no right to that tool.
fn undecided(lookup: &str, cause: Failure) -> Failure {
    if cause.code == Code::AccountNotConnected {
        return cause;
    }
    let message = Message::LookupFailed { lookup: lookup.to_owned(), code: cause.code };
    let advice = if cause.retryable { Advice::TryAgainSoon } else { Advice::CheckThatItExists };
    let failure = Failure::new(Code::Forbidden, message, advice.after_nothing_sent());
    Failure { retryable: cause.retryable, retry_after_ms: cause.retry_after_ms, ..failure }
}
