//! Tells a repeated write from a new one.

mod replay;

use reach_catalog::{Catalog, Tool};
use reach_core::{
    Arguments, Call, Claim, Code, Failure, Outcome, Progress, Question, Repair, State, Status, StoreError, json, names,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::answering::detour;
use crate::pipeline::Exit;
use crate::{Engine, intake};

pub(crate) use replay::conflict;

impl Engine {
    /// Gives a write its claim, and leaves the pipeline if an earlier call has it. The store
    /// checks that again when the intent is recorded; looking now spares a repeat the queue.
    pub(crate) async fn deduplicate(
        &self,
        catalog: &Catalog,
        tool: &Tool,
        call: &mut Call,
        deadline: Instant,
    ) -> Result<(), Exit> {
        call.claim.key.take_if(|_| !call.write);
        if call.write { detour(|| self.claim(catalog, tool, call, deadline)).await } else { Ok(()) }
    }

    async fn claim(&self, catalog: &Catalog, tool: &Tool, call: &mut Call, deadline: Instant) -> Result<(), Exit> {
        let Some(arguments) = call.arguments.as_object() else { return Ok(()) };
        let (repeats, has_identity) = (&tool.repeats, tool.repeats.identity.is_some());
        // Versions may name one thing by different paths.
        let mut links = catalog.tool(&call.tool).into_iter().chain([tool]).map(|version| &version.link);
        let resource = repeats.resource(arguments).or_else(|| links.find_map(|link| link.resource(arguments)));
        call.claim.resource = resource.map(|resource| json::digest(json!([tool.receptor, resource])));
        call.claim.derived = derived_key(tool, call, arguments);
        let readings = other_readings(catalog, call);
        call.claim.holds_derived = repeats.deduplicate;

        if let Some(id) = call.repeat_of.clone() {
            let first = self
                .ledger
                .find(&id)
                .await?
                .filter(|first| {
                    first.claim.derived == call.claim.derived || readings.iter().any(|reading| reading.is_of(first))
                })
                .ok_or_else(no_such_first)?;
            call.is_risky_repeat = has_identity || matches!(first.status(), Status::Pending | Status::Unknown);
            call.claim
                .key
                .get_or_insert_with(|| json::digest(json!([call.caller, call.context.user, { "repeat_of": id }])));
        }
        if let Some(key) = &call.claim.key
            && let Some(first) = self.claimant(catalog, key, deadline).await?
        {
            return Err(repeating(first, call, &readings));
        }
        if !repeats.deduplicate {
            return Ok(());
        }
        let mut first = self.claimant(catalog, &call.claim.derived, deadline).await?;
        for reading in &readings {
            match self.claimant(catalog, &reading.derived, deadline).await? {
                Some(found) => first = first.or(Some(found).filter(|found| reading.is_of(found))),
                None => call.claim.rivals.push(reading.derived.clone()),
            }
        }
        if call.claim.key.is_none() {
            if first.is_none() {
                return Ok(());
            }
            let first = detour(|| self.unless_overtaken(catalog, first, deadline)).await?;
            let first = detour(|| self.unless_outdated(first, call)).await?;
            return first.map_or(Ok(()), |first| Err(repeating(first, call, &readings)));
        }
        // A key of its own says that the write is meant. With an identity, two that race must still meet.
        call.claim.shares_derived = first.is_some() || !has_identity;
        if let Some(first) = first.filter(|first| has_identity || first.status() == Status::Unknown) {
            (call.is_risky_repeat, call.repeat_of) = (true, Some(first.id));
        }
        Ok(())
    }

    /// A success is not replayed while another write to its resource is being sent, since that may undo it.
    async fn unless_overtaken(
        &self,
        catalog: &Catalog,
        first: Option<Call>,
        deadline: Instant,
    ) -> Result<Option<Call>, StoreError> {
        let success = first.as_ref().filter(|first| first.status() == Status::Success);
        let Some(Claim { resource: Some(resource), derived, .. }) = success.map(|first| first.claim.clone()) else {
            return Ok(first);
        };
        let Some(writing) = self.ledger.store.writing_to(&resource).await? else { return Ok(first) };
        let writing = self.ledger.wait(writing, deadline.saturating_duration_since(Instant::now()), is_at_rest).await;
        // A job that the upstream has taken is as good as done, for this purpose.
        if let Some(first) = first.filter(|_| writing.job.is_some() && writing.state() == State::Waiting) {
            self.release_claim(&first.id, false).await?;
            return Ok(None);
        }
        self.claimant(catalog, &derived, deadline).await
    }

    /// Lets a later write run although it is the same as the call `id`, which has ended. One with its key too, if `wholly`.
    pub(crate) async fn release_claim(&self, id: &str, wholly: bool) -> Result<(), StoreError> {
        while let Some(mut call) = self.ledger.store.call(id).await?.filter(|call| call.state() == State::Ended) {
            let held = [std::mem::take(&mut call.claim.holds_derived), call.claim.key.take_if(|_| wholly).is_some()];
            if held == [false; 2] || self.ledger.revise(&mut call).await? {
                break;
            }
        }
        Ok(())
    }

    /// The call that holds `digest`, once all that can be learnt about it has been.
    async fn claimant(&self, catalog: &Catalog, digest: &str, deadline: Instant) -> Result<Option<Call>, StoreError> {
        let look = || self.ledger.store.claimant(digest, self.clock.now());
        let Some(mut first) = look().await? else { return Ok(None) };
        if first.state() == State::Running && !self.ledger.is_leased(&first) {
            detour(|| self.ledger.sweep()).await?;
            let Some(swept) = look().await? else { return Ok(None) };
            first = swept;
        }
        if detour(|| self.verify(catalog, &mut first, Some(deadline))).await { look().await } else { Ok(Some(first)) }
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

/// What another version of its tool would make of a request. It may fill in other defaults.
struct Reading {
    version: Option<String>,
    derived: String,
    whole: String,
}

impl Reading {
    /// Whether `first` was this very request, when that version was sent it.
    fn is_of(&self, first: &Call) -> bool {
        first.version == self.version && first.claim.derived == self.derived
    }
}

/// Those of the versions that take all of the arguments, and read them differently.
fn other_readings(catalog: &Catalog, call: &Call) -> Vec<Reading> {
    let read = |version: &Tool| {
        let requested = call.requested_arguments.as_ref().unwrap_or(&call.arguments).clone();
        let prepared = intake::prepared(&catalog.settings, &version.contract, call, requested, |_| Vec::new()).ok()?;
        let drops = |repair: &Repair| repair.to.is_null() && !repair.from.is_null() && !call.repairs.contains(repair);
        let is_whole = prepared.questions.is_empty() && !prepared.repairs.iter().any(drops);
        let (derived, arguments) = (derived_key(version, call, &prepared.arguments), Value::from(prepared.arguments));
        (is_whole && arguments != call.arguments).then(|| Reading {
            version: version.label.clone(),
            derived,
            whole: whole_digest(&arguments),
        })
    };
    let versions = catalog.tool(&call.tool).into_iter().flat_map(Tool::every_version);
    versions.filter(|version| version.label != call.version).filter_map(read).collect()
}

/// From here on, `repeat` is compared with `first` as the version of `first` reads it.
fn repeating(first: Call, repeat: &mut Call, readings: &[Reading]) -> Exit {
    if let Some(reading) =
        readings.iter().find(|reading| reading.is_of(&first)).filter(|_| first.arguments != repeat.arguments)
    {
        (repeat.claim.derived, repeat.claim.whole) = (reading.derived.clone(), Some(reading.whole.clone()));
    }
    Exit::Repeats(Box::new(first))
}

fn whole_digest(arguments: &Value) -> String {
    json::digest(json::respelled(arguments))
}

fn derived_key(tool: &Tool, call: &Call, arguments: &Arguments) -> String {
    let counts = |name: &String| tool.repeats.identity.as_ref().is_none_or(|names| names.contains(name));
    let identity: Value = arguments
        .iter()
        .filter(|(name, _)| counts(name))
        .map(|(name, value)| (name.clone(), json::respelled(value)))
        .collect();
    // A hand-off that comes round again must meet the limit, and not wait for the call that waits for it.
    let depth = tool.link.target().map(|_| call.context.handoffs());
    json::digest(json!([call.caller, call.context.user, tool.canonical_name, identity, depth]))
}

fn is_at_rest(call: &Call) -> bool {
    !matches!(call.progress, Progress::Running)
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
