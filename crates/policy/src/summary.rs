//! The sentences that tell a person what a held call will do.

use reach_catalog::Tool;
use reach_core::text::{clip, one_line};
use reach_core::{Bilingual, Call, MASK, Message};
use serde_json::Value;

use crate::objections::Objection;

/// The most characters of a description, and of a value.
const DEED_LENGTH: usize = 120;
const VALUE_LENGTH: usize = 60;

/// How many values a summary names, and how deep in the arguments it looks for them.
const NAMED_VALUES: usize = 5;
const DEPTH: usize = 3;

/// One value in the arguments.
struct Detail<'a> {
    label: &'a str,
    value: &'a Value,
    is_required: bool,
}

/// The `gist` of `call`, with the reasons for which it needs more care than others.
pub(crate) fn with_remarks(gist: Message, call: &Call, objections: &[Objection]) -> Bilingual {
    let repeat = call.repeat_of.clone().map_or(Message::Nothing, |call| Message::RepeatsCall { call });
    let whole = objections.iter().fold(repeat.then(gist), |whole, objection| whole.then(objection.remark.clone()));
    Bilingual::of(|language| whole.in_language(language))
}

/// What will be done to what, for a tool that has no `summary`. The caller reads it too, and so do those who get a
/// notice. So it has no fixed, bound or sensitive value.
pub(crate) fn default_gist(tool: &Tool, call: &Call) -> Message {
    let deed = match first_sentence(&tool.wording.description) {
        Some(text) => Message::Text { text },
        None => Message::RunTool { tool: tool.name.clone() },
    };
    let arguments = tool.contract.without_supplied(&call.discreet_arguments());
    let deed = match listed(main_values(tool, &arguments)) {
        Some(details) => Message::Deed { deed: Box::new(deed), details: Box::new(details) },
        None => deed,
    };
    let caller = call.caller.clone();
    deed.then(match &call.context.user {
        Some(user) => Message::AskedByFor { caller, user: clip(&one_line(user), 200) },
        None => Message::AskedBy { caller },
    })
}

fn first_sentence(description: &str) -> Option<String> {
    let line = description.lines().map(str::trim).find(|line| !line.is_empty())?;
    let end = [". ", "。"].iter().filter_map(|stop| line.find(stop)).min().unwrap_or(line.len());
    let sentence = line[..end].trim_matches(['#', '*', ' ', '.', ':']);
    (!sentence.is_empty()).then(|| clip(&one_line(sentence), DEED_LENGTH))
}

/// The values that say most come first: short ones before long texts, and then required ones before the others.
fn main_values<'a>(tool: &'a Tool, arguments: &'a Value) -> Vec<Detail<'a>> {
    let mut details = Vec::new();
    for (name, value) in arguments.as_object().into_iter().flatten() {
        let title = tool.contract.offered().root["properties"][name]["title"].as_str();
        let detail = Detail { label: title.unwrap_or(name), value, is_required: tool.contract.requires(name) };
        gather(detail, DEPTH, &mut details);
    }
    let is_long = |value: &Value| reach_core::json::size_up_to(value, VALUE_LENGTH) > VALUE_LENGTH;
    details.sort_by_key(|detail| (detail.value.is_string() && is_long(detail.value), !detail.is_required));
    details
}

fn gather<'a>(detail: Detail<'a>, depth: usize, details: &mut Vec<Detail<'a>>) {
    match detail.value {
        Value::Null => {}
        Value::String(text) if text.is_empty() || text == MASK => {}
        Value::Object(members) if depth > 1 => {
            for (label, value) in members {
                gather(Detail { label, value, ..detail }, depth - 1, details);
            }
        }
        _ => details.push(detail),
    }
}

/// A value is written as JSON, so that a model's text cannot pass for a part of the sentence.
fn listed(details: Vec<Detail<'_>>) -> Option<Message> {
    let more = details.len().saturating_sub(NAMED_VALUES);
    let mut list = (more > 0).then_some(Message::AndMore { count: more });
    for Detail { label, value, .. } in details.into_iter().take(NAMED_VALUES).rev() {
        let shown = match value {
            Value::String(text) => Value::from(clip(text, VALUE_LENGTH)).to_string(),
            other => clip(&other.to_string(), 2 * VALUE_LENGTH),
        };
        let first = one_line(&format!("{} {shown}", clip(label, VALUE_LENGTH)));
        list = Some(match list {
            Some(rest) => Message::Listed { first, rest: Box::new(rest) },
            None => Message::Text { text: first },
        });
    }
    list
}
