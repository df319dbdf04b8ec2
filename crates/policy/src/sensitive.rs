//! Keeps the values of `sensitive` fields that a session has read from leaving through another tool unseen.
//!
//! Unlike an origin, this looks for something bad. So its notes are binding, and whatever cannot be checked is suspect.

use std::collections::{BTreeMap, HashSet};

use reach_catalog::Tool;
use reach_core::work::{self, charge};
use reach_core::{Call, Extent, MASK, Note, Origin, Outcome, PAGE_BYTES, Provenance, Shelf, Sighting, json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Session;
use crate::origins::chosen::each_chosen;
use crate::origins::results::{SHORTEST_PART, gather_scalars};
use crate::origins::{MAX_STEPS, argument_name};
use crate::spelling::squeezed;

/// How much of what a session has read is looked through. Past it, every guarded call is held.
pub const EXTENT: Extent = Extent { notes: 10_000, bytes: PAGE_BYTES };

/// How many bytes of values are remembered of one result.
const MOST_BYTES: usize = 256 << 10;

/// A longer value is looked for in parts of so many characters, so that leaving some of it out does not hide the rest.
const PART_LENGTH: usize = 32;

/// A value with fewer letters and digits is not looked for. It would stand in any text.
const SHORTEST: usize = 3;

/// The sensitive values of one result. Its JSON form is part of the store's format.
#[derive(Serialize, Deserialize)]
struct Reading {
    tool: String,
    call_id: String,
    /// Absent if they were too many to keep.
    values: Option<Vec<String>>,
}

/// What a call carries of such values.
#[derive(Default)]
pub struct Leaks {
    /// One for each argument that carries any.
    pub found: Vec<Provenance>,
    /// What the call's record must mask.
    pub values: Vec<Value>,
}

/// The text of one argument, in the forms in which a value is looked for.
#[derive(Default)]
struct Outgoing {
    texts: Vec<String>,
    squeezed: String,
    words: HashSet<String>,
}

/// The note of the sensitive values in `outcome`, which is what the session was shown of `call`.
pub(crate) fn note_of(session: &Session, tool: &Tool, call: &Call, outcome: &Outcome) -> Option<Note> {
    let names = tool.safeguards.sensitive.clone().moved(&outcome.moves);
    let fields = if names.cover_all() { vec![Value::clone(&outcome.data)] } else { names.values_in(&outcome.data) };
    let mut scalars = Vec::new();
    gather_scalars(&fields.into(), &mut scalars);
    let mut values: Vec<String> = scalars.iter().filter(|value| !value.is_boolean()).map(json::plain).collect();
    values.retain(|value| squeezed(value).len() >= SHORTEST);
    values.sort();
    values.dedup();
    if values.is_empty() {
        return None;
    }
    let values = Some(values).filter(|values| json::size(values) <= MOST_BYTES);
    let key = json::digest(json!([call.tool, values]));
    let reading = Reading { tool: call.tool.clone(), call_id: call.id.clone(), values };
    Some(session.binding_note(session.sensitive(), key, json::compact(&reading)))
}

/// What `call` would carry out of the values on the `shelf` of its [session](Session::sensitive).
pub fn leaks(tool: &Tool, call: &Call, shelf: &Shelf) -> Leaks {
    if shelf.texts.is_empty() {
        return Leaks::default();
    }
    let searched = work::bounded(MAX_STEPS, || if shelf.is_whole { search(tool, call, shelf) } else { None });
    searched
        .ok()
        .flatten()
        .unwrap_or_else(|| Leaks { found: vec![leak("arguments".to_owned(), None)], values: Vec::new() })
}

/// Nothing, if not all that was read is known.
fn search(tool: &Tool, call: &Call, shelf: &Shelf) -> Option<Leaks> {
    let outgoing = outgoing(tool, call);
    let mut leaks = Leaks::default();
    for text in &shelf.texts {
        charge(text.len());
        let reading: Reading = serde_json::from_str(text).ok()?;
        if reading.tool == call.tool {
            continue;
        }
        for value in reading.values.as_ref()? {
            let core = squeezed(value);
            for (argument, text) in outgoing.iter().filter(|(_, text)| text.carries(&core)) {
                leaks.values.extend(text.to_mask(value).iter().map(|text| text.as_str().into()));
                if leaks.found.iter().all(|found| found.argument != *argument) {
                    leaks.found.push(leak(argument.clone(), Some(&reading)));
                }
            }
        }
    }
    Some(leaks)
}

fn outgoing(tool: &Tool, call: &Call) -> BTreeMap<String, Outgoing> {
    let mut by_argument = BTreeMap::<String, Outgoing>::new();
    each_chosen(tool, &call.arguments, &mut |chosen, _| {
        let text = json::plain(chosen.value);
        charge(work::of_text(&text));
        let outgoing = by_argument.entry(argument_name(chosen.argument)).or_default();
        outgoing.squeezed += &squeezed(&text);
        let runs = text.split(|c: char| !c.is_ascii_alphanumeric()).chain(text.split_whitespace());
        outgoing.words.extend(runs.map(squeezed).filter(|word| (SHORTEST..SHORTEST_PART).contains(&word.len())));
        outgoing.texts.push(text);
    });
    by_argument
}

impl Outgoing {
    /// A short value, such as a PIN, counts only where it stands alone.
    fn carries(&self, core: &str) -> bool {
        if core.len() < SHORTEST_PART {
            return self.words.contains(core);
        }
        let characters: Vec<char> = core.chars().collect();
        let length = PART_LENGTH.min(characters.len());
        characters.chunks_exact(length).chain(characters.rchunks_exact(length).take(1)).any(|part| {
            charge(work::of_text(&self.squeezed));
            self.squeezed.contains(&String::from_iter(part))
        })
    }

    /// What a record must mask because of `value`. Where that has been respelt, nobody can tell just where it stands.
    fn to_mask<'a>(&'a self, value: &'a String) -> &'a [String] {
        charge(self.squeezed.len());
        if self.texts.iter().any(|text| text.contains(value)) { std::slice::from_ref(value) } else { &self.texts }
    }
}

fn leak(argument: String, reading: Option<&Reading>) -> Provenance {
    let sighting = |reading: &Reading| Sighting {
        tool: reading.tool.clone(),
        call_id: reading.call_id.clone(),
        field: None,
        in_text: false,
    };
    Provenance { argument, value: MASK.to_owned(), origin: Origin::Sensitive, seen: reading.map(sighting) }
}
