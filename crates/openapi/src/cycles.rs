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
pub(crate) fn tame(definitions: &mut Definitions, broken: &mut HashMap<String, String>) {
    let names: Vec<String> = definitions.keys().cloned().collect();
    let mut scales = Scales { definitions, known: HashMap::new() };
    for name in names {
        let Load { weight, chain } = scales.definition(&name, 0);
        if weight > MAX_WEIGHT || chain > MAX_CHAIN {
            let reason = format!(
                "the references of the schema `{name}` multiply out past {MAX_WEIGHT} schemas or {MAX_CHAIN} levels"
            );
            broken.entry(name).or_insert(reason);
        }
    }
    spread(definitions, broken);
}

#[derive(Clone, Copy, Default)]
struct Load {
    weight: usize,
    chain: usize,
}

struct Scales<'a> {
    definitions: &'a mut Definitions,
    known: HashMap<String, Load>,
}

impl Scales<'_> {
    /// A definition is out of the map while it is weighed, which is how a loop shows.
    fn definition(&mut self, name: &str, depth: usize) -> Load {
        if let Some(load) = self.known.get(name) {
            return *load;
        }
        if depth > MAX_CHAIN {
            return Load { weight: 1, chain: depth };
        }
        let Some(mut schema) = self.definitions.remove(name) else { return Load::default() };
        let load = self.schema(&mut schema, depth);
        self.definitions.insert(name.to_owned(), schema);
        self.known.insert(name.to_owned(), load);
        load
    }

    fn schema(&mut self, schema: &mut Value, depth: usize) -> Load {
        let mut load = Load { weight: 1, chain: 0 };
        let mut add = |other: Load| {
            load = Load { weight: load.weight.saturating_add(other.weight), chain: load.chain.max(other.chain) }
        };
        let reference = Schema::reference(schema).map(str::to_owned);
        let Some(keywords) = schema.as_object_mut() else { return load };
        match reference {
            Some(name) if self.definitions.contains_key(&name) => {
                let target = self.definition(&name, depth + 1);
                add(Load { chain: target.chain + 1, ..target });
            }
            Some(_) => _ = keywords.shift_remove("$ref"),
            None => {}
        }
        for (_, inner) in keywords.iter_mut().filter(|(keyword, _)| SAME_VALUE.contains(&keyword.as_str())) {
            match inner {
                Value::Array(parts) => parts.iter_mut().for_each(|part| add(self.schema(part, depth))),
                part => add(self.schema(part, depth)),
            }
        }
        load
    }
}

fn spread(definitions: &Definitions, broken: &mut HashMap<String, String>) {
    let mut users: HashMap<&str, Vec<&String>> = HashMap::new();
    for (name, schema) in definitions {
        Schema::references(schema).into_iter().for_each(|used| users.entry(used).or_default().push(name));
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
