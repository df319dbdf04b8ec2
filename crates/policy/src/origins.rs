//! Where the values in a call's arguments came from.
//!
//! Looking for bad origins would fail as soon as somebody respelt a value. So each value must have a good one, and
//! whatever is not found, for any reason, has none. The session's memory can therefore only ever release a call.

mod addresses;
pub(crate) mod chosen;
mod questions;
pub(crate) mod results;
mod survey;
mod words;

use std::collections::{HashMap, HashSet};

use reach_catalog::{Caller, ResultSource, Source, Tool};
use reach_core::text::{bytes, clip, one_line};
use reach_core::{Call, Extent, Note, Origin, Provenance, Sighting, json, work};
use serde_json::Value;

use self::addresses::web_addresses;
use self::chosen::each_chosen;
pub(crate) use self::questions::refusal;
use self::results::{Echoes, appearance, values_in};
pub use self::survey::Survey;
use self::words::Words;
use crate::Session;
use crate::spelling::spelling;

/// How much of what the user has said earlier is looked through.
pub const WORDS: Extent = Extent { notes: 100, bytes: 256 << 10 };

/// How much of one call's words is remembered.
const WORDS_BYTES: usize = 64 << 10;

/// The most values of one call that are traced, and of one result that are remembered for one source.
const MOST_VALUES: usize = 5000;

/// A longer value is not remembered.
const LONGEST_VALUE: usize = 2048;

/// How many values a call lists, and how long one may be to be quoted there.
pub(crate) const LISTED_VALUES: usize = 100;
const QUOTED_BYTES: usize = 500;

/// For how many unknown values the first appearance is looked for.
const SOUGHT_VALUES: usize = 10;

/// The most steps of work for one search. What has not been found by then has no origin.
pub(crate) const MAX_STEPS: u64 = 20_000_000;

/// The search for the origins of one call's values. It does no I/O: it says what it still needs, and is given that.
pub struct Tracing<'a> {
    tool: &'a Tool,
    values: Vec<Traced<'a>>,
}

/// One value that needs an origin.
struct Traced<'a> {
    provenance: Provenance,
    /// Its spelling, and that of what the model wrote if it was repaired. One that is past the limits has none.
    spellings: Vec<String>,
    is_number: bool,
    /// Its provenance has the value itself, and not only its size.
    is_quoted: bool,
    sources: &'a [Source],
}

/// A note that would give a value its origin.
struct Lead<'a> {
    index: usize,
    key: String,
    /// Without one, it is an approval.
    source: Option<&'a ResultSource>,
}

impl<'a> Tracing<'a> {
    /// Begins with what `call` itself tells: its user's words, and the origins that were found when it arrived.
    pub fn begin(tool: &'a Tool, caller: &Caller, call: &Call) -> Self {
        let mut tracing = Self { tool, values: values_of(tool, call) };
        let earlier = call.origins.iter().filter(|found| !found.origin.is_suspect());
        let earlier: HashMap<_, _> = earlier.map(|found| ((&found.argument, &found.value), found)).collect();
        for traced in tracing.values.iter_mut().filter(|traced| traced.is_quoted) {
            if let Some(found) = earlier.get(&(&traced.provenance.argument, &traced.provenance.value)) {
                traced.provenance = (*found).clone();
            }
        }
        tracing.hear(believed_words(caller, call));
        tracing
    }

    /// The keys on the shelf of [values](Session::values) that would give an origin.
    pub fn keys(&self) -> Vec<String> {
        self.leads().into_iter().map(|lead| lead.key).collect()
    }

    /// Takes the text of the note for each of those keys, where there is one.
    pub fn recall(&mut self, notes: Vec<Option<String>>) {
        for (Lead { index, source, .. }, note) in self.leads().into_iter().zip(notes) {
            let provenance = &mut self.values[index].provenance;
            let Some(note) = note.filter(|_| provenance.origin == Origin::Unknown) else { continue };
            let (tool, call_id) = note.split_once(' ').unwrap_or_default();
            let field = source.and_then(|source| source.field.clone());
            provenance.origin = if source.is_some() { Origin::Result } else { Origin::Approval };
            provenance.seen =
                Some(Sighting { tool: tool.to_owned(), call_id: call_id.to_owned(), field, in_text: false });
        }
    }

    /// Whether the user's earlier words could still give an origin.
    pub fn wants_words(&self) -> bool {
        self.values.iter().any(Traced::wants_words)
    }

    /// Takes some things that the user has said.
    pub fn hear<'w>(&mut self, said: impl IntoIterator<Item = &'w str> + Clone) {
        _ = work::bounded(MAX_STEPS, || {
            for text in said.clone() {
                if !self.wants_words() {
                    break;
                }
                work::charge(text.len());
                let words = Words::new(text);
                for traced in self.values.iter_mut().filter(|traced| traced.wants_words() && traced.stands_in(&words)) {
                    traced.provenance.origin = Origin::User;
                }
            }
        });
    }

    /// Whether a value has no origin, and has not been seen in any result yet.
    pub fn wants_results(&self) -> bool {
        self.values.iter().filter(|traced| traced.is_unknown()).take(SOUGHT_VALUES).any(Traced::is_unseen)
    }

    /// Takes what the session was shown of an `earlier` call of `tool`. The oldest must come first.
    pub fn look_into(&mut self, tool: &Tool, earlier: &Call, data: &Value) {
        _ = work::bounded(MAX_STEPS, || {
            let unknown = self.values.iter_mut().filter(|traced| traced.is_unknown()).take(SOUGHT_VALUES);
            for traced in unknown.filter(|traced| traced.is_unseen()) {
                let sought = &traced.spellings[0];
                let found = appearance(data, sought).filter(|_| !Echoes::of(tool, &earlier.arguments).have(sought));
                traced.provenance.seen = found.map(|(field, in_text)| Sighting {
                    tool: earlier.tool.clone(),
                    call_id: earlier.id.clone(),
                    field,
                    in_text,
                });
            }
        });
    }

    /// What has been found, together with the `sensitive` values. The suspect ones come first, so none is cut off unseen.
    pub fn finish(self, sensitive: Vec<Provenance>) -> Vec<Provenance> {
        let mut found: Vec<Provenance> = self.values.into_iter().map(|traced| traced.provenance).collect();
        found.sort_by_key(|provenance| provenance.origin != Origin::Unknown);
        let unknown = found.partition_point(|provenance| provenance.origin == Origin::Unknown).min(LISTED_VALUES / 2);
        found.splice(unknown..unknown, sensitive);
        found.truncate(LISTED_VALUES);
        found
    }

    fn leads(&self) -> Vec<Lead<'a>> {
        let mut leads = Vec::new();
        for (index, traced) in self.values.iter().enumerate().filter(|(_, traced)| traced.is_unknown()) {
            for spelling in traced.spellings.iter().filter(|spelling| spelling.len() <= LONGEST_VALUE) {
                for source in traced.sources.iter().filter_map(Source::result) {
                    leads.push(Lead { index, key: result_key(source, spelling), source: Some(source) });
                }
                leads.push(Lead { index, key: approval_key(self.tool, traced, spelling), source: None });
            }
        }
        leads
    }
}

impl Traced<'_> {
    fn is_unknown(&self) -> bool {
        self.provenance.origin == Origin::Unknown
    }

    fn is_unseen(&self) -> bool {
        self.provenance.seen.is_none() && self.spellings.first().is_some_and(|spelling| !spelling.is_empty())
    }

    fn wants_words(&self) -> bool {
        self.is_unknown() && self.sources.iter().any(|source| matches!(source, Source::User))
    }

    fn stands_in(&self, words: &Words) -> bool {
        self.spellings.iter().any(|spelling| words.have(spelling) || (self.is_number && words.have_number(spelling)))
    }
}

/// The provenance of the values that the operator wrote into the `arguments` of a saved plan's step.
pub fn of_saved_step(tool: &Tool, arguments: Value) -> Vec<Provenance> {
    let values = values_of(tool, &Call { arguments, ..Call::default() });
    values.into_iter().map(|traced| Provenance { origin: Origin::Settings, ..traced.provenance }).collect()
}

/// The note of what the user has said with `call`, if that counts.
pub(crate) fn note_of_words(session: &Session, caller: &Caller, call: &Call) -> Option<Note> {
    let mut words = believed_words(caller, call)?;
    if words.len() > WORDS_BYTES {
        // Half an address must not come to stand by itself.
        words = words[..words.floor_char_boundary(WORDS_BYTES)].trim_end_matches(|c: char| c.is_ascii_graphic());
    }
    Some(session.note(session.words(), json::digest(words.into()), words.to_owned()))
}

/// The notes of the values in `data`, which `call` has given, for each source that names its `tool`.
pub(crate) fn notes_of_result(session: &Session, tool: &Tool, call: &Call, data: &Value) -> Vec<Note> {
    let notes = work::bounded(MAX_STEPS, || {
        let echoes = Echoes::of(tool, &call.arguments);
        let mut notes = Vec::new();
        for (source, names) in &tool.watch.sources {
            let mut seen = HashSet::new();
            let spellings = values_in(data, names.as_ref()).into_iter().map(|value| spelling(&value));
            let fresh = spellings.filter(|spelling| spelling.len() <= LONGEST_VALUE && seen.insert(spelling.clone()));
            for spelling in fresh.take(MOST_VALUES).filter(|spelling| !echoes.have(spelling)) {
                notes.push(note_of_value(session, result_key(source, &spelling), call));
            }
        }
        notes
    });
    notes.unwrap_or_default()
}

/// The notes of the values in `call`, which a person has approved.
pub(crate) fn notes_of_approval(session: &Session, tool: &Tool, call: &Call) -> Vec<Note> {
    let note_of = |traced: &Traced<'_>| {
        let spelling = traced.spellings.first().filter(|spelling| spelling.len() <= LONGEST_VALUE)?;
        Some(note_of_value(session, approval_key(tool, traced, spelling), call))
    };
    values_of(tool, call).iter().filter_map(note_of).collect()
}

/// What an argument is called to a reader. A model may have chosen its name.
pub(crate) fn argument_name(names: &[&str]) -> String {
    clip(&one_line(&names.join(".")), 100)
}

fn note_of_value(session: &Session, key: String, call: &Call) -> Note {
    session.note(session.values(), key, format!("{} {}", call.tool, call.id))
}

fn result_key(source: &ResultSource, spelling: &str) -> String {
    json::compact(&("result", &source.written, spelling))
}

fn approval_key(tool: &Tool, traced: &Traced<'_>, spelling: &str) -> String {
    json::compact(&("approval", &tool.canonical_name, &traced.provenance.argument, spelling))
}

/// An agent that may not pass on its user's answers is not believed about their words either.
fn believed_words<'c>(caller: &Caller, call: &'c Call) -> Option<&'c str> {
    let words = call.context.decision.as_ref()?.words.as_deref()?;
    (caller.may_relay_confirmation && !words.trim().is_empty()).then_some(words)
}

/// Each value and each web address of `call` that needs an origin, once. None has one yet.
fn values_of<'a>(tool: &'a Tool, call: &Call) -> Vec<Traced<'a>> {
    let mut values: Vec<Traced<'a>> = Vec::new();
    let mut seen = HashSet::new();
    let mut add = |argument: &[&str], value: &Value, sources: &'a [Source]| {
        if values.len() > MOST_VALUES || !seen.insert((argument.join("."), spelling(value))) {
            return;
        }
        // The first one past the limit stands for the rest, and can have no origin.
        let spellings = if values.len() < MOST_VALUES { spellings_of(value, call) } else { Vec::new() };
        let provenance = unknown(argument, value);
        let is_quoted = !spellings.is_empty() && provenance.value == json::plain(value);
        values.push(Traced { provenance, spellings, is_number: value.is_number(), is_quoted, sources });
    };
    each_chosen(tool, &call.arguments, &mut |chosen, sources| match (
        sources,
        &tool.safeguards.origins.urls,
        chosen.value,
    ) {
        (Some(sources), _, value) => add(chosen.argument, value, sources),
        (None, Some(sources), Value::String(text)) => {
            for address in web_addresses(text) {
                add(chosen.argument, &address.into(), sources);
            }
        }
        _ => {}
    });
    values
}

/// A repair keeps a value's meaning, so the origin of what the model wrote is that of what it became.
fn spellings_of(value: &Value, call: &Call) -> Vec<String> {
    let repaired = call.repairs.iter().find(|repair| repair.to == *value && repair.from.is_string());
    // An approver's correction is listed among the repairs, and does change the meaning.
    let repaired = repaired.filter(|_| call.corrected_by().is_none());
    let mut spellings = vec![spelling(value)];
    spellings.extend(repaired.map(|repair| spelling(&repair.from)));
    spellings.dedup();
    spellings
}

/// A long value is not clipped, since a part of a secret could not be masked in the record.
fn unknown(argument: &[&str], value: &Value) -> Provenance {
    let text = json::plain(value);
    let value = if text.len() <= QUOTED_BYTES { text } else { format!("({})", bytes(text.len())) };
    Provenance { argument: argument_name(argument), value, origin: Origin::Unknown, seen: None }
}
