//! The list of a call's repairs, which stays short however many there are.

use reach_core::{Repair, json};
use serde_json::Value;

use crate::path::Path;

/// How many repairs of one kind are listed for the items of one list, and how many in all.
const LISTED_PER_LIST: usize = 10;
const LISTED: usize = 100;

/// The most bytes of a value that a repair shows.
const SHOWN_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Report {
    listed: Vec<Repair>,
    kinds: Vec<Kind>,
    count: usize,
}

/// The repairs that were made for one reason in one place, such as `items[*].quantity`.
struct Kind {
    place: String,
    reason: &'static str,
    listed: usize,
    unlisted: usize,
    had_value: bool,
    has_value: bool,
}

impl Report {
    /// How many repairs have been made.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn add(&mut self, path: &Path, from: &Value, to: &Value, reason: &'static str) {
        self.count += 1;
        let has_room = self.listed.len() < LISTED;
        let mut place = path.for_every_item();
        if !has_room && self.position(&place, reason).is_none() {
            place = Path::default().to_string();
        }
        let position = self.position(&place, reason).unwrap_or(self.kinds.len());
        if position == self.kinds.len() {
            let (had_value, has_value) = (!from.is_null(), !to.is_null());
            self.kinds.push(Kind { place, reason, listed: 0, unlisted: 0, had_value, has_value });
        }
        let kind = &mut self.kinds[position];
        if has_room && kind.listed < LISTED_PER_LIST {
            kind.listed += 1;
            let field = path.to_string();
            self.listed.push(Repair { field, from: shown(from), to: shown(to), reason: reason.to_owned() });
        } else {
            kind.unlisted += 1;
        }
    }

    /// The listed repairs, and then one for each kind of which there were more.
    pub(crate) fn finish(self) -> Vec<Repair> {
        let summaries = self.kinds.into_iter().filter(|kind| kind.unlisted > 0).map(Kind::summary);
        self.listed.into_iter().chain(summaries).collect()
    }

    fn position(&self, place: &str, reason: &str) -> Option<usize> {
        self.kinds.iter().position(|kind| kind.place == place && kind.reason == reason)
    }
}

impl Kind {
    fn summary(self) -> Repair {
        // Null still says that there was no value, or that it was left out.
        let values = |are_there| if are_there { Value::from("…") } else { Value::Null };
        Repair {
            field: self.place,
            from: values(self.had_value),
            to: values(self.has_value),
            reason: format!("{} more, not listed: {}", self.unlisted, self.reason),
        }
    }
}

/// `value`, or its size if it is large. Its beginning is not shown, since a secret that is cut off cannot be found and masked.
fn shown(value: &Value) -> Value {
    match json::size(value) {
        size if size > SHOWN_BYTES => format!("({size} bytes)").into(),
        _ => value.clone(),
    }
}
