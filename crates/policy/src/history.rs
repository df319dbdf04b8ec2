//! What a rule knows of a session's earlier calls.
//!
//! A call is noted under its kind: the pattern of a history that names its tool, and the arguments that this goes by.
//! A rule's question leads to the same kind, and so is answered without going through the session.

use reach_catalog::{History, Tool};
use reach_core::{Arguments, Call, Extent, Note, PAGE_BYTES, Shelf, Status, json};
use serde_json::{Map, Value, json};

use crate::Session;
use crate::spelling::spelling;

/// How many calls of one kind a rule can read. Past that, it denies.
pub const EXTENT: Extent = Extent { notes: 10_000, bytes: PAGE_BYTES };

/// The keys on the shelf of [milestones](Session::milestones) for this `kind` of call: that one was sent, and that one succeeded.
pub fn keys(kind: &str) -> Vec<String> {
    vec![sent_key(kind), success_key(kind)]
}

/// The value of one history for the rules of `call`, from the notes under those [`keys`], and from the shelf of
/// its `calls` if they are read. A call that is judged again is no earlier call to itself.
pub fn value_of(call: &Call, milestones: &[Option<String>], calls: Option<&Shelf>) -> Value {
    let is_reached = |index: usize| milestones.get(index).and_then(Option::as_ref).is_some_and(|by| *by != call.id);
    let mut value = json!({ "sent": is_reached(0), "succeeded": is_reached(1) });
    if let Some(shelf) = calls {
        let mut calls: Vec<Value> = shelf.texts.iter().map(|text| json::parse(text).unwrap_or_default()).collect();
        calls.retain(|earlier| earlier["id"] != call.id);
        // Ids are ordered by arrival.
        calls.sort_by(|one, other| one["id"].as_str().cmp(&other["id"].as_str()));
        value["calls"] = calls.into();
    }
    value
}

/// The kind of the calls that `history` names, and that have these `arguments`.
pub(crate) fn kind(history: &History, arguments: &Arguments) -> String {
    let spelled = |(name, _): &(String, _)| (name.clone(), spelling(arguments.get(name).unwrap_or(&Value::Null)));
    json::digest(json!([history.pattern, history.arguments.iter().map(spelled).collect::<Vec<_>>()]))
}

/// The notes of how `call` stands now, for each history that names its `tool`.
pub(crate) fn notes_of(session: &Session, tool: &Tool, call: &Call) -> Vec<Note> {
    let none = Map::new();
    let arguments = call.arguments.as_object().unwrap_or(&none);
    let milestone = |key| session.binding_note(session.milestones(), key, call.id.clone());
    let mut notes = Vec::new();
    for (history, is_listed) in &tool.watch.histories {
        let kind = kind(history, arguments);
        // A fallback may have answered a read that never left.
        if call.was_released() || call.status() == Status::Success {
            notes.push(milestone(sent_key(&kind)));
        }
        if call.status() == Status::Success {
            notes.push(milestone(success_key(&kind)));
        }
        if *is_listed {
            let note = session.binding_note(session.calls(&kind), call.id.clone(), described(call, arguments));
            notes.push(Note { revision: call.revision(), ..note });
        }
    }
    notes
}

/// A call as a rule sees it. This is part of the store's format.
fn described(call: &Call, arguments: &Arguments) -> String {
    json!({ "id": call.id, "tool": call.tool, "args": arguments, "status": call.status(), "at": call.received_at })
        .to_string()
}

fn sent_key(kind: &str) -> String {
    format!("sent {kind}")
}

fn success_key(kind: &str) -> String {
    format!("succeeded {kind}")
}
