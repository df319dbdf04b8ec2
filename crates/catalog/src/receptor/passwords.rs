//! Finds the arguments that a schema marks as passwords.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use reach_core::{Definitions, Schema};
use serde_json::Value;

/// How many references and choices may lie between a property and its `format`.
const HOPS: usize = 3;

/// Remembers the passwords in the definitions last seen, which all operations of a document share.
#[derive(Default)]
pub(super) struct Passwords {
    definitions: Arc<Definitions>,
    /// For each definition, the passwords in it and in all that it refers to.
    reached: HashMap<String, BTreeSet<String>>,
}

impl Passwords {
    /// The names of the passwords in `schema`, at any depth.
    pub(super) fn of(&mut self, schema: &Schema) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        gather(&schema.root, schema, &mut names);
        let references = Schema::references(&schema.root);
        if !references.is_empty() && !Arc::ptr_eq(&self.definitions, &schema.definitions) {
            *self = Self { definitions: schema.definitions.clone(), reached: by_definition(schema) };
        }
        names.extend(references.into_iter().filter_map(|name| self.reached.get(name)).flatten().cloned());
        names
    }
}

/// The passwords that each definition leads to.
/// It goes from the few passwords back to what refers to them. Following each operation's references would take too long.
fn by_definition(schema: &Schema) -> HashMap<String, BTreeSet<String>> {
    let mut referrers = HashMap::<&str, Vec<&str>>::new();
    let mut waiting = Vec::new();
    for (name, definition) in schema.definitions.iter() {
        let mut own = BTreeSet::new();
        gather(definition, schema, &mut own);
        waiting.extend(own.into_iter().map(|password| (name.as_str(), password)));
        for target in Schema::references(definition) {
            referrers.entry(target).or_default().push(name);
        }
    }
    let mut reached = HashMap::<String, BTreeSet<String>>::new();
    while let Some((name, password)) = waiting.pop() {
        if reached.entry(name.to_owned()).or_default().insert(password.clone()) {
            waiting.extend(referrers.get(name).into_iter().flatten().map(|referrer| (*referrer, password.clone())));
        }
    }
    reached
}

fn gather(part: &Value, schema: &Schema, names: &mut BTreeSet<String>) {
    let properties = part["properties"].as_object().into_iter().flatten();
    names.extend(properties.filter(|(_, property)| is_password(property, schema, HOPS)).map(|(name, _)| name.clone()));
    for child in Schema::children(part) {
        gather(child, schema, names);
    }
}

fn is_password(part: &Value, schema: &Schema, hops: usize) -> bool {
    let branches = Schema::UNIONS.iter().filter_map(|keyword| part[keyword].as_array()).flatten();
    let mut forms =
        branches.chain(schema.target(part)).chain(part.get("items")).chain(part.get("additionalProperties"));
    part["format"] == "password" || (hops > 0 && forms.any(|form| is_password(form, schema, hops - 1)))
}
