//! The URL, possibly relative, at which a document says that its API is found.

use reach_core::json::plain;
use reach_core::text::pieces;
use serde_json::Value;

use crate::document::{Document, items};

pub(crate) fn of_document(document: Document<'_>) -> Option<String> {
    if !document.is_swagger {
        return first(document.root);
    }
    let path = document.root["basePath"].as_str().map(|path| format!("/{}", path.trim_start_matches('/')));
    let Some(host) = document.root["host"].as_str().filter(|host| !host.is_empty()) else { return path };
    let offers = |scheme: &str| items(&document.root["schemes"]).any(|offered| offered == scheme);
    // Without a scheme, the document's own is meant.
    let scheme = ["https", "http"].into_iter().find(|scheme| offers(scheme)).map(|scheme| format!("{scheme}:"));
    Some(format!("{}//{host}{}", scheme.unwrap_or_default(), path.unwrap_or_default()))
}

/// The first of the `servers` of a document, a path or an operation, with its variables at their defaults.
pub(crate) fn first(owner: &Value) -> Option<String> {
    let server = items(&owner["servers"]).find(|server| server["url"].is_string())?;
    let value = |name: &str| {
        let variable = &server["variables"][name];
        variable.get("default").or(variable["enum"].get(0)).map_or_else(|| format!("{{{name}}}"), plain)
    };
    let pieces = pieces(server["url"].as_str()?.trim());
    Some(pieces.into_iter().map(|(literal, name)| literal.to_owned() + &name.map(value).unwrap_or_default()).collect())
}
