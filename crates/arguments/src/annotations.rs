//! Writes what rules and renames say about an argument into its schema.

use reach_core::{Definitions, Language, Schema};
use serde_json::{Map, Value, json};

use crate::formats::Format;
use crate::rules::{MAX_HOPS, Rule, list_mut};
use crate::wording;

/// Writes the title, description, default and format of `rule` into the schema of its argument.
pub(crate) fn annotate(member: &mut Value, rule: &Rule, shared: &Definitions) {
    make_object(member);
    if let Some(title) = &rule.title {
        member["title"] = title.as_str().into();
    }
    if let Some(description) = &rule.description {
        member["description"] = description.as_str().into();
    }
    if let Some(default) = &rule.default {
        member["default"] = default.clone();
    }
    if let Some(format) = &rule.format {
        impose_format(member, format, shared, 0);
        let described = if member["items"].is_object() { &mut member["items"] } else { member };
        explain_format(described, format);
    }
}

/// Adds a renamed argument's original name to its schema, since a safe name such as `arg_1f2e3d` says nothing.
/// The name goes into the description as well as the title, because not every vendor takes a title.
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
    for child in Schema::children_mut(schema) {
        adopt_formats(child);
    }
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
    // `oneOf` becomes `anyOf`, because branches that differed only in their formats are now alike.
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
        for part in parts {
            impose_format(part, format, shared, hops + 1);
        }
        has_parts = true;
    }
    let takes_format = match kinds {
        Some(kinds) => kinds.iter().any(|kind| kind != "array" && kind != "null"),
        None => !has_parts,
    };
    if takes_format {
        keywords.insert("format".to_owned(), format.keyword().into());
    }
}

/// Puts a copy of `target` in the place of the reference to it, so that other tools keep theirs.
fn copy_in(keywords: &mut Map<String, Value>, target: &Value) {
    keywords.shift_remove("$ref");
    let can_merge = keywords.keys().all(|keyword| {
        let may_override = matches!(keyword.as_str(), "title" | "description" | "default" | "format");
        may_override || target.get(keyword).is_none()
    });
    match target.as_object() {
        Some(inherited) if can_merge => {
            let own = std::mem::replace(keywords, inherited.clone());
            keywords.extend(own);
        }
        _ => list_mut(keywords, "allOf", |parts| parts.push(target.clone())),
    }
}

/// Adds what `format` means to the description, since a model cannot know our format names.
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
