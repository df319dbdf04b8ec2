//! Cuts a result down to a size, keeping its shape, and says where the rest is.

use reach_core::json::{pointer_step, size};
use reach_core::text::{bytes, clip, sentences};
use reach_core::{ActionResult, Message, Omission, Trimmed, names};
use serde_json::{Map, Value};

/// A member that gets less room than this would show nothing of use.
const SMALLEST_SHARE: usize = 256;

/// Which part of a result is wanted.
#[derive(Debug, Clone, Default)]
pub struct View {
    /// A JSON Pointer into the result.
    pub path: String,
    /// How many items, members or characters to pass over there.
    pub offset: usize,
    /// Whether to give all of it, however large.
    pub whole: bool,
}

impl View {
    pub(super) fn select(&self, mut data: Value) -> Result<Value, Message> {
        let part =
            data.pointer_mut(&self.path).ok_or_else(|| Message::NothingAtPath { path: clip(&self.path, 200) })?;
        Ok(match part.take() {
            Value::Array(items) => items.into_iter().skip(self.offset).collect(),
            Value::Object(members) => members.into_iter().skip(self.offset).collect(),
            Value::String(text) if self.offset > 0 => text.chars().skip(self.offset).collect::<String>().into(),
            other => other,
        })
    }
}

/// Cuts the data of `result`, which is what `view` selects, and the text beside it to about `limit` bytes each.
pub(super) fn trim(result: &mut ActionResult, limit: usize, view: &View) {
    // A part of an image or a file is of no use, and an agent that handed the call off trims it for its own model.
    if view.whole || result.media_type.is_some() || result.handoff_of.is_some() {
        return;
    }
    let omitted = if result.data.size() > limit { fit(&mut result.data, limit, view) } else { Vec::new() };
    if !omitted.is_empty() {
        if result.data.is_string() {
            // The blocks only repeat that text, and cannot be paged as it can.
            result.content.retain(|block| block["type"] != "text");
        }
        let suggestion = format!(
            "The result is larger than {}. For the rest, give `path` and `offset` from `omitted` to {} or to GET /v1/calls/{}; or ask for less.",
            bytes(limit),
            names::GET_CALL,
            result.call_id
        );
        result.trimmed = Some(Trimmed { omitted, suggestion });
    }
    trim_content(result, limit);
}

fn trim_content(result: &mut ActionResult, limit: usize) {
    let texts: Vec<&mut Value> = result.content.iter_mut().filter_map(|block| block.get_mut("text")).collect();
    if texts.is_empty() || size(&texts) <= limit {
        return;
    }
    let share = limit / texts.len();
    for text in texts {
        fit(text, share, &View::default());
    }
    let remark = format!(
        "The text beside the data is cut at {}; GET /v1/calls/{}?whole=true has all of it.",
        bytes(limit),
        result.call_id
    );
    result.note = sentences([result.note.as_deref(), Some(&remark)]);
}

/// Cuts `data`, which is what `view` selects, to about `limit` bytes of JSON. Something is always left, so that paging moves on.
fn fit(data: &mut Value, limit: usize, view: &View) -> Vec<Omission> {
    let mut omitted = Vec::new();
    cut(data, limit, &view.path, view.offset, &mut omitted);
    omitted
}

fn cut(value: &mut Value, room: usize, path: &str, passed: usize, omitted: &mut Vec<Omission>) {
    if size(value) <= room {
        return;
    }
    let room = room.saturating_sub(2);
    let (kept, total) = match value {
        Value::String(text) => {
            let total = text.chars().count();
            let kept = fitting(text.chars().map(|c| size(&c) - 2), room);
            *text = text.chars().take(kept).collect();
            (kept, total)
        }
        Value::Array(items) => {
            let total = items.len();
            let kept = fitting(items.iter().map(|item| size(item) + 1), room);
            items.truncate(kept);
            if let [only] = items.as_mut_slice() {
                cut(only, room, &format!("{path}/{passed}"), 0, omitted);
            }
            (kept, total)
        }
        Value::Object(members) => {
            let total = members.len();
            cut_members(members, room, path, omitted);
            (members.len(), total)
        }
        _ => return,
    };
    if kept < total {
        omitted.push(Omission { path: path.to_owned(), offset: passed + kept, total: passed + total });
    }
}

/// Small members, such as a count or a cursor, stay whole; the large ones share the room that is left.
fn cut_members(members: &mut Map<String, Value>, room: usize, path: &str, omitted: &mut Vec<Omission>) {
    let least = members.iter().map(|(name, member)| size(name) + 2 + size(member).min(SMALLEST_SHARE));
    let kept = fitting(least, room);
    *members = std::mem::take(members).into_iter().take(kept).collect();

    let mut room = room.saturating_sub(members.keys().map(|name| size(name) + 2).sum());
    let mut by_size: Vec<(&String, &mut Value)> = members.iter_mut().collect();
    by_size.sort_by_cached_key(|(_, member)| size(member));
    for (index, (name, member)) in by_size.into_iter().enumerate() {
        cut(member, room / (kept - index), &format!("{path}/{}", pointer_step(name)), 0, omitted);
        room = room.saturating_sub(size(member));
    }
}

/// How many of `sizes` fit into `room`; one at least.
fn fitting(sizes: impl Iterator<Item = usize>, room: usize) -> usize {
    let totals = sizes.scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|total| *total <= room).count().max(1)
}
