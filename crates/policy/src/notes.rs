//! What a session remembers of its calls. Nothing is noted that no tool's policy asks about.

use std::borrow::Cow;

use jiff::Timestamp;
use reach_catalog::{Caller, Catalog, Tool};
use reach_core::{Call, Code, Decision, Note, Outcome, work};

use crate::{HiddenFields, Session, history, origins, sensitive};

/// The note of what the user has said with `call`, if any tool goes by that.
pub fn of_words(catalog: &Catalog, caller: &Caller, call: &Call, now: Timestamp) -> Option<Note> {
    let has_words = catalog.heeds_words && call.context.decision.is_some();
    has_words.then(|| origins::note_of_words(&Session::of(catalog, call, now), caller, call))?
}

/// The notes of how `call` stands, for the session with this `name`. That is its own, or one that is shown it later.
pub fn of_call(catalog: &Catalog, call: &Call, name: Option<&str>, now: Timestamp) -> Vec<Note> {
    // The result of a lookup is not shown, and one that has lost its content has nothing left to show.
    let tool = catalog.tool_of(call).filter(|_| call.lookup_for().is_none() && call.forgotten.is_none());
    let Some(tool) = tool else { return Vec::new() };
    // Under a grant nobody has seen these values, and they must not outlast it.
    let is_seen = |decision: &Decision| decision.is_standing_approval() && decision.grant.is_none();
    let is_approved = call.was_released() && call.decisions.iter().any(is_seen);
    // An approval counts only in the session that it was given in.
    let grants_values =
        is_approved && tool.safeguards.origins.are_demanded() && name == call.context.session.as_deref();
    if tool.watch.is_empty() && !grants_values {
        return Vec::new();
    }

    let session = Session::named(catalog, call, name, now);
    let data = call.outcome().map(|outcome| &outcome.data);
    work::aside_if(work::is_large(&(&call.arguments, data)), || {
        let mut notes = history::notes_of(&session, tool, call);
        if grants_values {
            notes.extend(origins::notes_of_approval(&session, tool, call));
        }
        notes.extend(of_result(catalog, &session, tool, call));
        notes
    })
}

/// The outcome of `call` as its caller is shown it, if that has data. A hidden value must give no origin, or a model
/// could find it out by trying.
pub fn as_shown<'a>(catalog: &Catalog, call: &Call, outcome: &'a Outcome) -> Option<Cow<'a, Outcome>> {
    let caller = catalog.recall(&call.caller, &call.roles).filter(|_| !outcome.data.is_null())?;
    let fallback = outcome.served_by.iter().filter_map(|name| catalog.tool(name)).flat_map(Tool::every_version);
    let mut shown = Cow::Borrowed(outcome);
    for tool in catalog.tool_of(call).into_iter().chain(fallback) {
        let hidden = HiddenFields::of(&caller, Some(tool));
        if !hidden.is_empty() {
            hidden.apply(shown.to_mut());
        }
    }
    Some(shown)
}

fn of_result(catalog: &Catalog, session: &Session, tool: &Tool, call: &Call) -> Vec<Note> {
    let is_watched = !tool.watch.sources.is_empty() || tool.watch.has_guarded_values;
    let shown = call.outcome().filter(|_| is_watched).and_then(|outcome| as_shown(catalog, call, outcome));
    let Some(shown) = shown else { return Vec::new() };
    let mut notes = Vec::new();
    if !tool.watch.sources.is_empty() && matches!(shown.code(), None | Some(Code::AlreadyDone)) {
        notes = origins::notes_of_result(session, tool, call, &shown.data);
    }
    if tool.watch.has_guarded_values {
        notes.extend(sensitive::note_of(session, tool, call, &shown));
    }
    notes
}
