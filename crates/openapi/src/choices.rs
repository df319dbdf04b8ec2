//! Mends an `enum` that contradicts the type beside it.

use serde_json::{Value, json};

use crate::document::items;
use crate::keywords::has_type;

/// Moves a list's choices to its items if they are no lists themselves, since they can only be meant for those.
pub(crate) fn move_choices_to_items(schema: &mut Value) {
    if has_type(schema, "array")
        && items(&schema["enum"]).next().is_some_and(|choice| !choice.is_array() && !choice.is_null())
        && let Some(choices) = schema.as_object_mut().and_then(|keywords| keywords.shift_remove("enum"))
        && schema["items"].get("enum").is_none()
    {
        schema["items"]["enum"] = choices;
        admit_worded_choices(&mut schema["items"]);
    }
}

/// Makes a number or a boolean accept the words among its choices. If there are only words, either
/// they or the type may be the mistake, so the upstream is left to decide.
pub(crate) fn admit_worded_choices(schema: &mut Value) {
    let is_wordless = ["integer", "number", "boolean"].iter().any(|kind| has_type(schema, kind));
    if !is_wordless || has_type(schema, "string") || !items(&schema["enum"]).any(Value::is_string) {
        return;
    }
    let has_only_words = items(&schema["enum"]).all(|choice| choice.is_string() || choice.is_null());
    let Some(keywords) = schema.as_object_mut() else { return };
    let declared = keywords.shift_remove("type").unwrap_or_default();
    if has_only_words && !keywords.contains_key("anyOf") {
        let words = keywords.shift_remove("enum");
        keywords.insert("anyOf".to_owned(), json!([{ "type": "string", "enum": words }, { "type": declared }]));
    }
}
