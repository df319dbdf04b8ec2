//! Keeps validation finite.
//!
//! A reference under `properties` or `items` is followed only as deep as the value goes. One under
//! `allOf`, `anyOf` and their like applies to the same value again, so it can loop or multiply.

use std::collections::HashMap;

use reach_core::{Definitions, Schema};
use serde_json::Value;

/// How many schemas may apply to one value.
const MAX_WEIGHT: usize = 20_000;

/// How many definitions may apply to one value through one another.
const MAX_CHAIN: usize = 48;

const SAME_VALUE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// Cuts loops, and adds to `broken` each definition that multiplies out or that leads to a broken one.
pub(crate) fn limit(definitions: &mut Definitions, broken: &mut HashMap<String, String>) {
    let names: Vec<String> = definitions.keys().cloned().collect();
    let mut meter = CostMeter { definitions, known: HashMap::new() };
    for name in names {
        let Cost { weight, chain } = meter.definition(&name, 0);
        if weight > MAX_WEIGHT || chain > MAX_CHAIN {
            let reason = format!(
                "the references of the schema `{name}` multiply out past {MAX_WEIGHT} schemas or {MAX_CHAIN} levels"
            );
            broken.entry(name).or_insert(reason);
        }
    }
    mark_users_broken(definitions, broken);
}

/// What it takes to validate one value against a schema.
#[derive(Clone, Copy, Default)]
struct Cost {
    /// How many schemas apply to the value.
    weight: usize,
    /// The longest row of references among them.
    chain: usize,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.chain = self.chain.max(other.chain);
    }
}

struct CostMeter<'a> {
    definitions: &'a mut Definitions,
    known: HashMap<String, Cost>,
}

impl CostMeter<'_> {
    /// The cost of a definition. It is out of the map while it is measured, which is how a loop shows.
    fn definition(&mut self, name: &str, depth: usize) -> Cost {
        if let Some(cost) = self.known.get(name) {
            return *cost;
        }
        if depth > MAX_CHAIN {
            return Cost { weight: 1, chain: depth };
        }
        let Some(mut schema) = self.definitions.remove(name) else { return Cost::default() };
        let cost = self.schema(&mut schema, depth);
        self.definitions.insert(name.to_owned(), schema);
        self.known.insert(name.to_owned(), cost);
        cost
    }

    /// The cost of `schema`, from which it removes a reference that closes a loop.
    fn schema(&mut self, schema: &mut Value, depth: usize) -> Cost {
        let mut cost = Cost { weight: 1, chain: 0 };
        let reference = Schema::reference(schema).map(str::to_owned);
        let Some(keywords) = schema.as_object_mut() else { return cost };
        match reference {
            Some(name) if self.definitions.contains_key(&name) => {
                let target = self.definition(&name, depth + 1);
                cost.add(Cost { chain: target.chain + 1, ..target });
            }
            Some(_) => _ = keywords.shift_remove("$ref"),
            None => {}
        }
        for (_, inner) in keywords.iter_mut().filter(|(keyword, _)| SAME_VALUE.contains(&keyword.as_str())) {
            let parts = match inner {
                Value::Array(parts) => parts.as_mut_slice(),
                only => std::slice::from_mut(only),
            };
            for part in parts {
                cost.add(self.schema(part, depth));
            }
        }
        cost
    }
}

/// Adds to `broken` each definition that refers to a broken one, with that one's reason.
fn mark_users_broken(definitions: &Definitions, broken: &mut HashMap<String, String>) {
    let mut users: HashMap<&str, Vec<&String>> = HashMap::new();
    for (name, schema) in definitions {
        for used in Schema::references(schema) {
            users.entry(used).or_default().push(name);
        }
    }
    let mut waiting: Vec<(String, String)> = broken.clone().into_iter().collect();
    waiting.sort();
    while let Some((name, reason)) = waiting.pop() {
        for user in users.remove(name.as_str()).unwrap_or_default() {
            if !broken.contains_key(user) {
                broken.insert(user.clone(), reason.clone());
                waiting.push((user.clone(), reason.clone()));
            }
        }
    }
}
