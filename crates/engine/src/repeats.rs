//! Tells a repeated write from a new one, and gives a repeat the first call's result.

use reach_catalog::{Catalog, Tool};
use reach_core::{Arguments, Call, Code, Failure, Outcome, Progress, Question, State, Status, StoreError, json, names};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::Engine;
use crate::ledger::unrecorded;
use crate::pipeline::Exit;

impl Engine {
    /// Gives a write its claim, and leaves the pipeline if an earlier call has it. The store
    /// checks that again when the intent is recorded; looking now spares a repeat the queue.
    pub(crate) async fn deduplicate(&self, catalog: &Catalog, tool: &Tool, call: &mut Call) -> Result<(), Exit> {
        let Some(arguments) = call.arguments.as_object().filter(|_| call.write) else { return Ok(()) };
        let (repeats, has_identity) = (&tool.repeats, tool.repeats.identity.is_some());
        let resource = repeats.resource(arguments).or_else(|| tool.link.resource(arguments));
        call.claim.resource = resource.map(|resource| json::digest(json!([tool.receptor, resource])));
        call.claim.derived =
            json::digest(json!([call.caller, call.context.user, tool.canonical_name, identity(tool, arguments)]));
        call.claim.holds_derived =
            repeats.deduplicate && (call.claim.key.is_none() || call.repeat_of.is_some() || has_identity);

        if let Some(id) = call.repeat_of.clone() {
            let first = self
                .ledger
                .find(&id)
                .await?
                .filter(|first| first.claim.derived == call.claim.derived)
                .ok_or_else(no_such_first)?;
            call.is_risky_repeat = has_identity || matches!(first.status(), Status::Pending | Status::Unknown);
            call.claim
                .key
                .get_or_insert_with(|| json::digest(json!([call.caller, call.context.user, { "repeat_of": id }])));
        }
        if let Some(key) = &call.claim.key
            && let Some(first) = self.claimant(catalog, key).await?
        {
            return Err(Exit::Repeats(Box::new(first)));
        }
        match self.claimant(catalog, &call.claim.derived).await?.filter(|_| repeats.deduplicate) {
            Some(first) if call.claim.key.is_none() => return Err(Exit::Repeats(Box::new(first))),
            Some(first) if has_identity || first.status() == Status::Unknown => {
                (call.is_risky_repeat, call.repeat_of) = (true, Some(first.id))
            }
            Some(_) => {}
            None => return Ok(()),
        }
        call.claim.shares_derived = true;
        Ok(())
    }

    /// The first call as a repeat finds it, and whether that is a replay. If it is being sent, it is waited for.
    pub(crate) async fn join(&self, catalog: &Catalog, first: Call, repeat: &Call, started: Instant) -> (Call, bool) {
        let tool = catalog.tool(&repeat.tool);
        if let Some(tool) = tool.filter(|tool| tool.idempotent && first.state() == State::InDoubt)
            && let Some(resent) = self.resend(catalog, tool, first.clone(), started).await
        {
            return (resent, false);
        }
        let patience =
            tool.map(|tool| tool.resilience.deadline().saturating_sub(started.elapsed())).unwrap_or_default();
        let first = self.ledger.wait(first, patience, |call| !matches!(call.progress, Progress::Running)).await;
        self.ledger.record_replay(&first, repeat).await;
        (first, true)
    }

    /// The call that holds `digest`, once all that can be learnt about it has been.
    async fn claimant(&self, catalog: &Catalog, digest: &str) -> Result<Option<Call>, StoreError> {
        let look = || self.ledger.store.claimant(digest, self.clock.now());
        let Some(mut first) = look().await? else { return Ok(None) };
        if first.state() == State::Running && !self.ledger.is_leased(&first) {
            self.ledger.sweep().await?;
            let Some(swept) = look().await? else { return Ok(None) };
            first = swept;
        }
        if self.verify(catalog, &mut first).await { look().await } else { Ok(Some(first)) }
    }
}

impl From<StoreError> for Exit {
    fn from(error: StoreError) -> Self {
        unrecorded(&error).into()
    }
}

/// Takes `_repeat_of` out of the arguments, which may have come as JSON text. Models fill unused arguments with null or nothing.
pub(crate) fn take_repeat_of(arguments: &mut Value) -> Option<String> {
    if let Some(parsed) = arguments
        .as_str()
        .filter(|text| text.contains(names::REPEAT_OF))
        .and_then(|text| serde_json::from_str(text).ok())
    {
        *arguments = parsed;
    }
    let given = arguments.as_object_mut()?.shift_remove(names::REPEAT_OF).filter(|given| !given.is_null())?;
    Some(reach_core::text::clip(json::plain(&given).trim(), 100)).filter(|id| !id.is_empty())
}

/// Why `repeat` cannot have the result of `first`, whose claim it ran into.
pub(crate) fn conflict(first: &Call, repeat: &Call) -> Option<Failure> {
    let (id, whole) = (&first.id, |call: &Call| json::digest(json::respelled(&call.arguments)));
    let is_same = first.claim.derived == repeat.claim.derived && whole(first) == whole(repeat);
    let (message, suggestion) = match &repeat.claim.key {
        Some(key) if first.claim.key.as_ref() != Some(key) => {
            let failure = Failure::new(
                Code::IdempotencyConflict,
                format!("Call {id} began the same write at the same moment."),
                "Look at its result first.",
            );
            return Some(failure.retryable());
        }
        _ if is_same => return None,
        Some(_) if first.repeat_of.is_some() && first.repeat_of == repeat.repeat_of => (
            format!("That call has been repeated already, by call {id}."),
            format!("To repeat it once more, give `{}`: \"{id}\".", names::REPEAT_OF),
        ),
        Some(_) => (
            format!("This idempotency key belongs to call {id}, which has another tool or other arguments."),
            "Use a new key for a new write.".to_owned(),
        ),
        None => (
            format!("Call {id} is the same write with other details, and its status is {}.", first.status().as_str()),
            format!(
                "Nothing was sent. Only if the user wants another one, add `{}`: \"{id}\"; a person must then agree.",
                names::REPEAT_OF
            ),
        ),
    };
    Some(Failure::new(Code::IdempotencyConflict, message, suggestion))
}

fn identity(tool: &Tool, arguments: &Arguments) -> Value {
    let counts = |name: &String| tool.repeats.identity.as_ref().is_none_or(|names| names.contains(name));
    arguments
        .iter()
        .filter(|(name, _)| counts(name))
        .map(|(name, value)| (name.clone(), json::respelled(value)))
        .collect()
}

/// Another caller's call gets the very answer that an unknown one does.
fn no_such_first() -> Exit {
    let problem = "It is not the id of a recent call of this tool with these arguments.";
    let question = Question {
        field: names::REPEAT_OF.to_owned(),
        problem: problem.to_owned(),
        accepts: "the call_id of the call that is to be repeated; for a new write, leave it out".to_owned(),
        question: "Which earlier call should be repeated?".to_owned(),
        choices: Vec::new(),
        default: None,
    };
    let error = Failure::new(
        Code::InvalidArguments,
        format!("Nothing was sent, because of `{}`.", names::REPEAT_OF),
        "Leave it out, or correct it.",
    );
    Exit::Unstored(Box::new(Outcome { questions: vec![question], ..error.into() }))
}
