//! Writes what rules and renames say about an argument into its schema.

use reach_core::{Definitions, Schema};
use serde_json::{Map, Value, json};

use crate::formats::Format;
use crate::rules::{MAX_HOPS, Rule, list_mut};
use crate::wording::{self, Language};

pub(crate) fn annotate(member: &mut Value, rule: &Rule, shared: &Definitions) {
    make_object(member);
    let texts = [("title", &rule.title), ("description", &rule.description)]
        .map(|(key, text)| (key, text.clone().map(Value::from)));
    for (keyword, value) in texts.into_iter().chain([("default", rule.default.clone())]) {
        if let Some(value) = value {
            member[keyword] = value;
        }
    }
    if let Some(format) = &rule.format {
        impose_format(member, format, shared, 0);
        explain_format(if member["items"].is_object() { &mut member["items"] } else { member }, format);
    }
}

/// A safe name such as `arg_1f2e3d` says nothing. The description repeats the title, which not every vendor takes.
pub(crate) fn tell_original_name(member: &mut Value, original: &str, description: Option<&str>) {
    make_object(member);
    if member.get("title").is_none() {
        member["title"] = original.into();
    }
    member["description"] = format!("Stands for `{original}`. {}", description.unwrap_or_default()).trim_end().into();
}

/// Turns the names of strict formats, in a schema that the operator wrote, into their keywords.
pub(crate) fn adopt_formats(schema: &mut Value) {
    if let Some(format) = schema.get("format").and_then(Value::as_str).and_then(Format::named) {
        schema["format"] = format.keyword().into();
        explain_format(schema, &format);
    }
    Schema::children_mut(schema).into_iter().for_each(adopt_formats);
}

/// Makes `format` the only one of each form that the value, or an item of it, may take.
fn impose_format(schema: &mut Value, format: &Format, shared: &Definitions, hops: usize) {
    if *schema == true {
        *schema = json!({});
    }
    let target = Schema::reference(schema).and_then(|name| shared.get(name));
    let Some(keywords) = schema.as_object_mut() else { return };
    if hops > MAX_HOPS {
        keywords.insert("format".to_owned(), format.keyword().into());
        return;
    }
    if let Some(target) = target {
        copy_in(keywords, target);
        return impose_format(schema, format, shared, hops + 1);
    }
    keywords.shift_remove("format");
    // Branches that differed only in their formats are now alike.
    if !keywords.contains_key("anyOf")
        && let Some(branches) = keywords.shift_remove("oneOf")
    {
        keywords.insert("anyOf".to_owned(), branches);
    }
    let kinds = keywords.get("type").map(|kinds| kinds.as_array().cloned().unwrap_or_else(|| vec![kinds.clone()]));
    if kinds.iter().flatten().any(|kind| kind == "array") {
        keywords.entry("items").or_insert(json!({}));
    }
    let mut has_parts = false;
    for (keyword, value) in keywords.iter_mut() {
        let parts = match (keyword.as_str(), value) {
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(parts)) => parts.as_mut_slice(),
            ("items", item) => std::slice::from_mut(item),
            _ => continue,
        };
        parts.iter_mut().for_each(|part| impose_format(part, format, shared, hops + 1));
        has_parts = true;
    }
    if kinds.map_or(!has_parts, |kinds| kinds.iter().any(|kind| kind != "array" && kind != "null")) {
        keywords.insert("format".to_owned(), format.keyword().into());
    }
}

/// Puts a copy of `target` in the place of the reference to it, so that other tools keep theirs.
fn copy_in(keywords: &mut Map<String, Value>, target: &Value) {
    keywords.shift_remove("$ref");
    let may_win = |keyword: &String| {
        target.get(keyword).is_none() || matches!(keyword.as_str(), "title" | "description" | "default" | "format")
    };
    match target.as_object().filter(|_| keywords.keys().all(may_win)) {
        Some(inherited) => *keywords = inherited.clone().into_iter().chain(std::mem::take(keywords)).collect(),
        None => list_mut(keywords, "allOf", |parts| parts.push(target.clone())),
    }
}

/// A model cannot know what our format names mean, so the description says it too.
fn explain_format(schema: &mut Value, format: &Format) {
    let hint = format!("Must be {}.", wording::format(format, Language::English));
    schema["description"] = match schema["description"].as_str() {
        Some(description) if description.ends_with(&hint) => description.into(),
        Some(description) => format!("{description} {hint}").into(),
        None => hint.into(),
    };
}

fn make_object(member: &mut Value) {
    if !member.is_object() {
        *member = json!({ "allOf": [member] });
    }
}
