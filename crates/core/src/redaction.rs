//! Takes the values of sensitive fields out of an audit record, wherever in it they recur.

use serde_json::Value;

use crate::{AuditRecord, Call, FieldNames, MASK, json};

/// A shorter value would match by chance.
const SHORTEST_TRACED: usize = 4;

/// Tracing takes time in proportion to the number of values, which a caller or an upstream chooses.
const MAX_TRACED: usize = 200;

pub(crate) fn redact(record: &mut AuditRecord, call: &Call) {
    let (sensitive, mut taken) = (&call.sensitive, call.sensitive_values.clone());
    if sensitive.is_empty() && taken.is_empty() {
        return;
    }
    match (record.result.as_deref_mut(), call.sensitive_in_result()) {
        (Some(result), names) if names.cover_all() => taken.push(std::mem::replace(result, MASK.into())),
        (Some(result), names) => names.mask(result, "", &mut taken),
        (None, _) => {}
    }
    for value in [&mut record.arguments].into_iter().chain(&mut record.requested_arguments) {
        sensitive.mask(value, "", &mut taken);
    }
    for repair in &mut record.repairs {
        for value in [&mut repair.from, &mut repair.to] {
            if is_within(sensitive, &repair.field) {
                taken.push(std::mem::replace(value, MASK.into()))
            } else {
                sensitive.mask(value, &steps(&repair.field).join("."), &mut taken)
            }
        }
    }

    let traced = traceable(&taken);
    let repairs = record.repairs.iter_mut().flat_map(|repair| [&mut repair.from, &mut repair.to]);
    let values = [Some(&mut record.arguments), record.requested_arguments.as_mut(), record.result.as_deref_mut()];
    values.into_iter().flatten().chain(repairs).for_each(|value| scrub(value, &traced));
    if let Some(error) = &mut record.error {
        // An upstream's message may quote a field whose value was never seen here.
        error.message = match error.message.split_once(": ") {
            Some((lead, quoted)) if sensitive.occur_in(quoted) => format!("{lead}: {MASK}"),
            _ => scrubbed(&error.message, &traced),
        };
    }
    for asked in &mut record.questions {
        // A problem may quote a value that is too short to be traced.
        asked.problem = match is_within(sensitive, &asked.field) {
            true => MASK.to_owned(),
            false => scrubbed(&asked.problem, &traced),
        };
    }
    record.routing.iter_mut().flat_map(|routing| &mut routing.candidates).for_each(|candidate| {
        sensitive.mask(candidate, "", &mut Vec::new());
        scrub(candidate, &traced);
    });
    for place in &mut record.differences {
        // The names of members inside a sensitive field may be its values.
        let steps: Vec<&str> = place.split('/').collect();
        let field = |end: &usize| {
            steps[1..*end].iter().filter(|step| step.parse::<usize>().is_err()).copied().collect::<Vec<_>>().join(".")
        };
        *place = steps[..(2..steps.len()).find(|end| sensitive.cover(&field(end))).unwrap_or(steps.len())].join("/");
    }
    let reasons = record.decisions.iter_mut().filter_map(|decision| decision.reason.as_mut());
    let words = record.routing.iter_mut().flat_map(|routing| routing.words.iter_mut().chain(&mut routing.reasons));
    let feedback = record.feedback.iter_mut().flat_map(|given| given.reply.iter_mut().chain(&mut given.comment));
    reasons
        .chain(words)
        .chain(feedback)
        .chain(&mut record.differences)
        .for_each(|text| *text = scrubbed(text, &traced));
}

fn steps(field: &str) -> Vec<&str> {
    field.split('.').filter_map(|step| step.split('[').next()).collect()
}

fn is_within(sensitive: &FieldNames, field: &str) -> bool {
    let steps = steps(field);
    (1..=steps.len()).any(|end| sensitive.cover(&steps[..end].join(".")))
}

/// The texts in `values` that can be looked for elsewhere. The longest come first, or masking a part of one would leave the rest of it.
pub(crate) fn traceable(values: &[Value]) -> Vec<String> {
    let mut traced = Vec::new();
    values.iter().for_each(|value| gather(value, &mut traced));
    traced.sort_by_key(|text| std::cmp::Reverse(text.len()));
    traced
}

fn gather(value: &Value, traced: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| gather(item, traced)),
        Value::Object(members) => members.values().for_each(|member| gather(member, traced)),
        Value::String(_) | Value::Number(_) => {
            let text = json::plain(value);
            if text.len() >= SHORTEST_TRACED && traced.len() < MAX_TRACED && !traced.contains(&text) {
                traced.push(text);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

fn scrub(value: &mut Value, traced: &[String]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, traced)),
        Value::Object(members) => members.values_mut().for_each(|member| scrub(member, traced)),
        Value::String(text) => *text = scrubbed(text, traced),
        Value::Number(number) if traced.iter().any(|text| text == number.as_str()) => *value = MASK.into(),
        _ => {}
    }
}

fn scrubbed(text: &str, traced: &[String]) -> String {
    traced.iter().fold(text.to_owned(), |text, value| text.replace(value, MASK))
}
