//! Tells which operations differ between two versions of a document.

use std::collections::{HashMap, HashSet};

use reach_core::{Definitions, Schema};
use reach_openapi::{Api, Operation};

/// Two versions of one document.
pub(super) struct Versions<'a> {
    old: HashMap<String, &'a Operation>,
    changed_definitions: HashSet<&'a str>,
}

impl<'a> Versions<'a> {
    pub(super) fn new(old: Option<&'a Api>, new: &'a Api) -> Self {
        let definitions = |api: &'a Api| api.operations.first().map(|operation| &*operation.schema.definitions);
        Self {
            old: old
                .iter()
                .flat_map(|old| &old.operations)
                .map(|operation| (operation.template.route.to_string(), operation))
                .collect(),
            changed_definitions: old
                .and_then(definitions)
                .zip(definitions(new))
                .map(|(old, new)| changed(old, new))
                .unwrap_or_default(),
        }
    }

    pub(super) fn had(&self, route: &str) -> bool {
        self.old.contains_key(route)
    }

    /// Whether a model or the upstream would see a difference in `new`, which used to be at `old_route`.
    pub(super) fn differs(&self, old_route: &str, new: &Operation) -> bool {
        self.old.get(old_route).is_some_and(|old| {
            old.description != new.description
                || old.template != new.template
                || old.schema.root != new.schema.root
                || Schema::references(&new.schema.root).iter().any(|name| self.changed_definitions.contains(name))
        })
    }
}

/// The definitions that differ, or that lead to one that does.
fn changed<'a>(old: &Definitions, new: &'a Definitions) -> HashSet<&'a str> {
    let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
    for (name, schema) in new {
        Schema::references(schema).into_iter().for_each(|used| users.entry(used).or_default().push(name));
    }
    let mut waiting: Vec<&str> =
        new.iter().filter(|(name, schema)| old.get(*name) != Some(schema)).map(|(name, _)| name.as_str()).collect();
    let mut changed = HashSet::new();
    while let Some(name) = waiting.pop() {
        changed.insert(name);
        waiting.extend(users.remove(name).unwrap_or_default());
    }
    changed
}
