//! Finds the arguments that a schema marks as passwords.

use std::collections::BTreeSet;
use std::sync::Arc;

use reach_core::{Definitions, Schema};
use serde_json::Value;

/// How many references and choices may lie between a property and its `format`.
const HOPS: usize = 3;

/// Remembers the passwords in the definitions last seen, which all operations of a document share.
#[derive(Default)]
pub(super) struct Passwords {
    definitions: Arc<Definitions>,
    defined: BTreeSet<String>,
}

impl Passwords {
    /// A schema that refers to any definition gets the names of all: following each operation's references takes too long.
    pub(super) fn of(&mut self, schema: &Schema) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        gather(&schema.root, schema, &mut names);
        if !Schema::references(&schema.root).is_empty() {
            if !Arc::ptr_eq(&self.definitions, &schema.definitions) {
                *self = Self { definitions: schema.definitions.clone(), defined: BTreeSet::new() };
                schema.definitions.values().for_each(|definition| gather(definition, schema, &mut self.defined));
            }
            names.extend(self.defined.iter().cloned());
        }
        names
    }
}

fn gather(part: &Value, schema: &Schema, names: &mut BTreeSet<String>) {
    let properties = part["properties"].as_object().into_iter().flatten();
    names.extend(properties.filter(|(_, property)| is_password(property, schema, HOPS)).map(|(name, _)| name.clone()));
    Schema::children(part).into_iter().for_each(|child| gather(child, schema, names));
}

fn is_password(part: &Value, schema: &Schema, hops: usize) -> bool {
    let branches = Schema::UNIONS.iter().filter_map(|keyword| part[keyword].as_array()).flatten();
    let mut forms = branches.chain(schema.target(part)).chain(part.get("items"));
    part["format"] == "password" || (hops > 0 && forms.any(|form| is_password(form, schema, hops - 1)))
}
