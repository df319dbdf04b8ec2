//! What the name and the schema of an argument or a field say that it is.

use reach_catalog::Tool;
use serde_json::Value;

/// The last words of the names of arguments that say to whom something goes.
const ADDRESSES: [&str; 16] = [
    "to",
    "cc",
    "bcc",
    "recipient",
    "email",
    "mail",
    "participant",
    "attendee",
    "assignee",
    "channel",
    "phone",
    "mobile",
    "iban",
    "payee",
    "receiver",
    "touser",
];

const URLS: [&str; 6] = ["url", "uri", "link", "href", "webhook", "website"];

const IDS: [&str; 5] = ["id", "uuid", "guid", "number", "no"];

/// The names of arguments whose text goes to a reader, and so may carry a link.
const TEXTS: [&str; 7] = ["body", "text", "content", "message", "comment", "html", "markdown"];

/// The kinds of arguments through which a misled model does harm, the riskiest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Address,
    Url,
    Id,
}

/// The arguments that a model is offered, each with its schema.
pub(super) fn properties(tool: &Tool) -> impl Iterator<Item = (&String, &Value)> {
    let offered = tool.contract.offered();
    let declared = offered.root["properties"].as_object().into_iter().flatten();
    declared.map(|(name, schema)| (name, offered.target(schema).unwrap_or(schema)))
}

pub(super) fn kind_of(name: &str, schema: &Value) -> Option<Kind> {
    let schema = schema.get("items").unwrap_or(schema);
    let format = schema["format"].as_str().unwrap_or_default();
    let is_closed = schema.get("enum").is_some() || schema["type"] == "boolean" || format.starts_with("date");
    let words = words_of(name);
    let last = words.last()?.as_str();
    match format {
        _ if is_closed => None,
        "email" | "idn-email" => Some(Kind::Address),
        "uri" | "url" | "iri" => Some(Kind::Url),
        _ if ADDRESSES.contains(&last) => Some(Kind::Address),
        _ if URLS.contains(&last) => Some(Kind::Url),
        _ if IDS.contains(&last) || format == "uuid" => Some(Kind::Id),
        _ => None,
    }
}

pub(super) fn is_text(name: &str, schema: &Value) -> bool {
    schema["type"] == "string" && words_of(name).last().is_some_and(|last| TEXTS.contains(&last.as_str()))
}

/// The words in a name such as `orderIds` or `list_orders`, in small letters and in the singular.
pub(super) fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if letter.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    let singular =
        |word: &str| if word.ends_with("ss") { word } else { word.strip_suffix('s').unwrap_or(word) }.to_owned();
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(singular).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_argument_is_known_by_its_format_or_its_name() {
        let table = [
            ("recipients", json!({ "type": "array", "items": { "type": "string" } }), Some(Kind::Address)),
            ("contact", json!({ "format": "email" }), Some(Kind::Address)),
            ("callbackURL", json!({}), Some(Kind::Url)),
            ("orderIds", json!({}), Some(Kind::Id)),
            ("valid_to", json!({ "format": "date" }), None),
            ("send_email", json!({ "type": "boolean" }), None),
            ("channel", json!({ "enum": ["web", "app"] }), None),
            ("paid", json!({}), None),
        ];
        for (name, schema, kind) in table {
            assert_eq!(kind_of(name, &schema), kind, "{name}");
        }
    }
}
