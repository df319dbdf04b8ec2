//! Gives every operation an id that fits into a tool's name, the same on every import.

use std::collections::HashSet;

use reach_core::names;

use crate::api::Found;

/// An id of at most `length` characters for each operation. A valid `operationId` is kept by the first that has it.
pub(crate) fn assign(operations: &[Found<'_>], length: usize) -> Vec<String> {
    let written = |found: &Found<'_>| {
        found.operation.get("operationId").filter(|id| !id.is_null()).map(reach_core::json::plain).unwrap_or_default()
    };
    let mut taken = HashSet::new();
    let mut kept = Vec::new();
    for found in operations {
        let id = written(found);
        if names::is_operation(&id) && id.len() <= length && !taken.contains(&id) {
            taken.insert(id.clone());
            kept.push(Some(id));
        } else {
            kept.push(None);
        }
    }
    let mut derive = |found: &Found<'_>| {
        let route = found.route.to_string();
        let mut wanted = names::clean(&written(found));
        if wanted.is_empty() {
            wanted = names::clean(&format!("{} {}", found.route.method.as_str().to_lowercase(), found.route.path));
        }
        // A taken id gets a digest of the route, which unlike a count stays the same when other operations come and go.
        if taken.contains(&names::shorten(&wanted, length)) {
            wanted = format!("{wanted}_{}", names::tag(&route));
        }
        let id = names::unique(&wanted, length, |id| taken.contains(id));
        taken.insert(id.clone());
        id
    };
    operations.iter().zip(kept).map(|(found, kept)| kept.unwrap_or_else(|| derive(found))).collect()
}
