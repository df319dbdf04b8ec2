//! Cuts the parts that stand beside a result's data: its content blocks, questions, repairs, error, note and page.

use reach_core::json::{size, size_up_to};
use reach_core::{ActionResult, Question};
use serde::Serialize;
use serde_json::{Value, json};

/// A block or a question that gets less room than this would show nothing of use.
const SMALLEST_ROOM: usize = 512;

/// Where a content block has text, and where it has bytes, which are never cut.
const TEXTS: [&str; 2] = ["/text", "/resource/text"];
const BYTES: [&str; 2] = ["/data", "/resource/blob"];

/// Where the rest of a part is: what to ask for as `path` and `offset`.
pub(super) struct Rest {
    pub(super) path: String,
    pub(super) offset: usize,
}

/// The parts by the names under which a reader asks for them.
pub(super) fn by_name(result: &ActionResult) -> Value {
    let ActionResult { content, questions, repairs, error, note, page, location, executor, .. } = result;
    json!({
        "content": content,
        "questions": questions,
        "repairs": repairs,
        "error": error,
        "note": note,
        "page": page,
        "location": location,
        "executor": executor,
    })
}

/// The size of each part.
pub(super) fn sizes(result: &ActionResult) -> [usize; 8] {
    let ActionResult { content, questions, repairs, error, note, page, location, executor, .. } = result;
    let content = content.iter().map(size_without_bytes).sum();
    [content, size(questions), size(repairs), size(error), size(note), size(page), size(location), size(executor)]
}

/// Cuts each part to about `room` bytes. `places` says where each content block is in the stored result.
pub(super) fn cut(result: &mut ActionResult, places: &[usize], room: usize) -> Vec<Rest> {
    let mut rests = cut_content(&mut result.content, places, room);
    rests.extend(cut_questions(&mut result.questions, room));
    rests.extend(cut_list("repairs", &mut result.repairs, room));
    if let Some(error) = &mut result.error
        && size(error) > room
    {
        rests.extend(cut_text("error/suggestion", &mut error.suggestion, room / 2));
        rests.extend(cut_text("error/message", &mut error.message, room.saturating_sub(error.suggestion.len())));
        rests.extend(leave_out("error/url", &mut error.url, room));
    }
    if let Some(note) = &mut result.note {
        rests.extend(cut_text("note", note, room));
    }
    // A part of a cursor, an address or a name would only mislead.
    rests.extend(leave_out("page", &mut result.page, room));
    rests.extend(leave_out("location", &mut result.location, room));
    rests.extend(leave_out("executor", &mut result.executor, room));
    rests
}

/// The most that any of `sizes` may keep, if together they are to fit into `room`. Those below it stay whole.
pub(super) fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (position, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - position);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

/// How many of `sizes`, from the first on, fit into `room`.
pub(super) fn how_many_fit(sizes: impl Iterator<Item = usize>, room: usize) -> usize {
    let totals = sizes.scan(0_usize, |total, size| {
        *total = total.saturating_add(size);
        Some(*total)
    });
    totals.take_while(|total| *total <= room).count()
}

fn cut_content(blocks: &mut Vec<Value>, places: &[usize], room: usize) -> Vec<Rest> {
    let mut sizes: Vec<usize> = blocks.iter().map(size_without_bytes).collect();
    let kept = how_many_fit(sizes.iter().map(|size| SMALLEST_ROOM.min(*size)), room);
    let mut rests = Vec::new();
    if let Some(first_left_out) = places.get(kept) {
        rests.push(Rest { path: "content".to_owned(), offset: *first_left_out });
    }
    blocks.truncate(kept);
    sizes.truncate(kept);
    let share = fair_share(sizes, room);
    for (place, block) in places.iter().zip(blocks) {
        rests.extend(cut_block(&format!("content/{place}"), block, share));
    }
    rests
}

fn cut_block(path: &str, block: &mut Value, room: usize) -> Option<Rest> {
    let excess = size_without_bytes(block).checked_sub(room).filter(|excess| *excess > 0)?;
    for place in TEXTS {
        if let Some(Value::String(text)) = block.pointer_mut(place)
            && let Some(room) = size(text).checked_sub(excess)
        {
            return cut_text(&format!("{path}{place}"), text, room);
        }
    }
    *block = json!({ "type": "text", "text": "(This block is too large to show.)" });
    Some(Rest { path: path.to_owned(), offset: 0 })
}

fn size_without_bytes(block: &Value) -> usize {
    let has_bytes = matches!(block["type"].as_str(), Some("image" | "audio" | "resource"));
    let bytes = BYTES.into_iter().filter_map(|place| block.pointer(place)?.as_str()).map(str::len);
    size(block) - if has_bytes { bytes.sum() } else { 0 }
}

/// One question always stays, or the reader would not know what to do.
fn cut_questions(questions: &mut Vec<Question>, room: usize) -> Option<Rest> {
    if size(questions.first()?) < room {
        return cut_list("questions", questions, room);
    }
    questions.truncate(1);
    let Question { field, problem, accepts, question, choices, default } = &mut questions[0];
    let share = room / 6;
    for text in [field, problem, accepts, question] {
        cut_text("", text, share);
    }
    // Some of the choices would be taken for all of them.
    if size(choices) > share {
        choices.clear();
    }
    leave_out("", default, share);
    Some(Rest { path: "questions".to_owned(), offset: 0 })
}

fn cut_list(path: &str, items: &mut Vec<impl Serialize>, room: usize) -> Option<Rest> {
    let kept = how_many_fit(items.iter().map(|item| size_up_to(item, room) + 1), room);
    if kept == items.len() {
        return None;
    }
    items.truncate(kept);
    Some(Rest { path: path.to_owned(), offset: kept })
}

fn cut_text(path: &str, text: &mut String, room: usize) -> Option<Rest> {
    if size_up_to(text, room) <= room {
        return None;
    }
    let kept = how_many_fit(text.chars().map(|c| size(&c) - 2), room.saturating_sub(size("…")));
    *text = text.chars().take(kept).chain(['…']).collect();
    Some(Rest { path: path.to_owned(), offset: kept })
}

fn leave_out(path: &str, part: &mut Option<impl Serialize>, room: usize) -> Option<Rest> {
    part.take_if(|part| size_up_to(part, room) > room)?;
    Some(Rest { path: path.to_owned(), offset: 0 })
}
