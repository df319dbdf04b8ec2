//! The stage that gives a write its claim, and stops it if an earlier call has that.
//!
//! The store checks the claim again when the intent is recorded. Looking now spares a repeat the queue.

use reach_catalog::Tool;
use reach_core::{Call, Claim, State, Status, StoreError, later, names};
use tokio::time::Instant;

use crate::env::Env;
use crate::ledger::commits::CommitError;
use crate::repeats::claims::{claimant, release_derived, supersede, wait_until_sent};
use crate::repeats::fingerprint::{Reading, fingerprint, is_retry, is_twin_step, mean_it, other_readings, repeat_key};
use crate::repeats::plans::weigh_plan_repeat;
use crate::repeats::recency::{is_straight_away, was_open_for};
use crate::repeats::resends::resent_by;
use crate::repeats::wording::{already_done, earlier_result, no_such_first, repeat_question};
use crate::stages::arguments::language;
use crate::stages::stop::{Repeat, Stop};
use crate::stages::vet::Vetted;

/// Stops a request that has been stored before. This comes before every check, since a denial of the retry would say
/// that nothing was changed.
pub(crate) async fn find_first_attempt(env: &Env, call: &Call) -> Result<(), Stop> {
    let Some(request) = &call.claim.request else { return Ok(()) };
    let tool = env.catalog().tool(&call.tool);
    let deadline = match tool {
        Some(tool) if !tool.write => return Ok(()),
        Some(tool) => env.deadline(tool),
        None => env.started + env.settings().plans.time,
    };
    // A call with a key is stored under that, and so is one with `_repeat_of`.
    let repeated = call.arguments[names::REPEAT_OF].as_str().map(|id| repeat_key(call, id.trim()));
    let key = call.claim.key.clone().or(repeated);
    for digest in key.iter().chain([request]) {
        if let Some(first) = Box::pin(claimant(env, digest, deadline)).await?
            && is_retry(&first, call)
        {
            return Err(Stop::repeats(first));
        }
    }
    if tool.is_some_and(|tool| tool.idempotent)
        && let Some(first) = Box::pin(resent_by(env, call)).await?
    {
        return Err(Stop::repeats(first));
    }
    Ok(())
}

pub(crate) async fn deduplicate(env: &Env, vetted: Vetted<'_>, call: &mut Call) -> Result<(), Stop> {
    if !call.write {
        call.claim = Claim::default();
        return Ok(());
    }
    fingerprint(env.catalog(), vetted.tool(), call);
    let readings = other_readings(env.catalog(), call);
    let search = Search { env, vetted, readings, deadline: env.deadline(vetted.tool()) };
    Box::pin(search.claim(call)).await
}

/// The search for the earlier call that one write repeats.
struct Search<'a> {
    env: &'a Env,
    vetted: Vetted<'a>,
    readings: Vec<Reading>,
    deadline: Instant,
}

impl Search<'_> {
    async fn claim(&self, call: &mut Call) -> Result<(), Stop> {
        let tool = self.vetted.tool();
        self.claim_key(call).await?;
        if !tool.repeats.deduplicate {
            return Ok(());
        }
        let first = self.equal_write(call).await?;
        if call.claim.key.is_some() {
            share_claim(tool, first, call);
            return Ok(());
        }
        let first = match first {
            Some(first) if is_twin_step(self.env.catalog(), &first, call) => {
                mean_it(call);
                return Ok(());
            }
            Some(first) => self.unless_overtaken(first).await?,
            None => None,
        };
        let answer = match first {
            first if call.plan.is_some() => weigh_plan_repeat(self.env, self.vetted.access(), first, call).await?,
            Some(first) => self.weigh_repeat(first, call).await?,
            None => None,
        };
        match answer {
            Some(first) => Err(self.repeating(first, call)),
            None => Ok(()),
        }
    }

    /// Gives `call` the key that its `_repeat_of` stands for, and stops it if an earlier call holds its key.
    async fn claim_key(&self, call: &mut Call) -> Result<(), Stop> {
        let tool = self.vetted.tool();
        let has_own_key = call.claim.key.is_some();
        if let Some(id) = call.repeat_of.clone() {
            let is_same =
                |first: &Call| first.claim.is_derived(&call.claim.derived) || self.reading_of(first).is_some();
            let first = self.env.reader.find(&id).await?.filter(is_same);
            let first = first.ok_or_else(|| no_such_first(language(self.env.settings(), call)))?;
            call.is_risky_repeat = needs_approval_to_repeat(tool, &first);
            if !has_own_key {
                call.claim.key = Some(repeat_key(call, &id));
            }
        }
        let Some(key) = call.claim.key.clone() else { return Ok(()) };
        let Some(first) = claimant(self.env, &key, self.deadline).await? else {
            if has_own_key {
                call.resend_of = failed_send_under(self.env, &key, call).await?;
            }
            return Ok(());
        };
        // A call's id serves once. After that it says no more than the arguments do, since much may have happened.
        let is_spent = !has_own_key && tool.goes_by_arguments() && first.status() == Status::Success;
        if !is_spent || is_retry(&first, call) {
            return Err(self.repeating(first, call));
        }
        call.claim.key = None;
        call.repeat_of = None;
        call.is_risky_repeat = false;
        Ok(())
    }

    /// The call that holds the derived key of `call`, in this version of its tool or in another.
    async fn equal_write(&self, call: &mut Call) -> Result<Option<Call>, CommitError> {
        let mut first = claimant(self.env, &call.claim.derived, self.deadline).await?;
        for reading in &self.readings {
            match claimant(self.env, &reading.derived, self.deadline).await? {
                Some(found) if first.is_none() && reading.is_of(&found) => first = Some(found),
                Some(_) => {}
                None => call.claim.rivals.push(reading.derived.clone()),
            }
        }
        Ok(first)
    }

    /// `first`, if it still holds its claim once the writes to its resource that are being sent have ended.
    /// A success must not be replayed while another write may be undoing it.
    async fn unless_overtaken(&self, first: Call) -> Result<Option<Call>, CommitError> {
        let (Status::Success, Some(resource)) = (first.status(), &first.claim.resource) else { return Ok(Some(first)) };
        let Some(writing) = self.env.reader.writing_to(resource).await? else { return Ok(Some(first)) };
        let writing = wait_until_sent(self.env, writing, self.deadline).await;
        // A job that the upstream has taken is as good as done, for this purpose.
        if writing.job().is_some() && writing.state() == State::Waiting {
            release_derived(self.env, &first.id).await?;
            return Ok(None);
        }
        claimant(self.env, &first.claim.derived, self.deadline).await
    }

    /// Decides a write without a key that equals `first`. It gives the call that answers it, and nothing if it is a new call.
    async fn weigh_repeat(&self, mut first: Call, call: &mut Call) -> Result<Option<Call>, Stop> {
        let tool = self.vetted.tool();
        if !tool.goes_by_arguments() {
            return Ok(Some(first));
        }
        // A call that is stored as running may have been answered long ago, if the store failed then.
        if !call.is_background() {
            first = wait_until_sent(self.env, first, self.deadline).await;
        }
        if was_open_for(&first, call) || is_retry(&first, call) {
            return Ok(Some(first));
        }
        let is_new = match first.status() {
            Status::Success if is_straight_away(self.env, &first, call).await => false,
            Status::Success if tool.is_harmless_to_repeat() => true,
            Status::Success => return self.ask_whether_meant(&first, call).await.map(Some),
            _ => first.is_answered() && tool.idempotent,
        };
        if !is_new {
            return Ok(Some(first));
        }
        supersede(self.env, &first, call).await?;
        Ok(None)
    }

    /// Stops `call` with the question whether it is meant. If a person has rejected that very repeat, asking would only
    /// lead there again, so it gives the rejected call instead.
    async fn ask_whether_meant(&self, first: &Call, call: &Call) -> Result<Call, Stop> {
        let meant = self.env.reader.claimant(&repeat_key(call, &first.id)).await?;
        if let Some(rejected) = meant.filter(Call::is_rejected) {
            return Ok(rejected);
        }
        let catalog = self.env.catalog();
        let question = repeat_question(catalog, call, names::REPEAT_OF.to_owned(), &first.id);
        Err(already_done(catalog, call, first, earlier_result(first), vec![question]))
    }

    fn reading_of(&self, first: &Call) -> Option<&Reading> {
        self.readings.iter().find(|reading| reading.is_of(first))
    }

    fn repeating(&self, first: Call, call: &Call) -> Stop {
        let is_same_in_its_version = first.arguments != call.arguments
            && self.reading_of(&first).is_some_and(|reading| reading.whole == first.arguments_digest());
        Stop::Repeats(Box::new(Repeat { first, is_same_in_its_version }))
    }
}

/// The idempotency key that the upstream was sent with this same write under `key`, in a call that has failed.
async fn failed_send_under(env: &Env, key: &str, call: &Call) -> Result<Option<String>, StoreError> {
    let Some(former) = env.reader.former_claimant(key).await? else { return Ok(None) };
    let is_kept = later(former.changed_at(), env.settings().keep_writes) > env.now();
    // Upstreams refuse a key that comes again with other contents.
    let is_same = former.claim.derived == call.claim.derived && former.arguments_digest() == call.arguments_digest();
    Ok((is_kept && is_same).then(|| former.upstream_key().to_owned()))
}

/// Lets a write with a key of its own run beside `first`, which it equals. With an identity, two that race must still meet.
fn share_claim(tool: &Tool, first: Option<Call>, call: &mut Call) {
    let has_identity = tool.repeats.identity.is_some();
    call.claim.shares_derived = first.is_some() || !has_identity;
    let Some(first) = first else { return };
    if (has_identity || first.status() == Status::Unknown) && needs_approval_to_repeat(tool, &first) {
        call.is_risky_repeat = true;
        call.repeat_of = Some(first.id);
    }
}

/// Whether a second write beside `first` may double an effect that nobody has looked into.
fn needs_approval_to_repeat(tool: &Tool, first: &Call) -> bool {
    // The model has read the upstream's own error, and decides. If a person had to agree to that call, so they must to this.
    if first.is_answered() {
        return first.is_risky_repeat;
    }
    tool.repeats.identity.is_some() || first.state() != State::Ended
}
