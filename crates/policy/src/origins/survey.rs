//! Every origin that a value could be given in one session, for proposing an `origin` that nobody has written yet.

use std::collections::{BTreeSet, HashMap};

use reach_catalog::Tool;
use serde_json::Value;

use super::results::Echoes;
use super::results::is_identifier;
use super::words::Words;
use crate::spelling::spelling;

/// What a session has been told and shown so far.
#[derive(Default)]
pub struct Survey {
    said: Vec<(String, Words)>,
    /// By a value's spelling, the sources that have given it, as they would be written.
    given: HashMap<String, BTreeSet<String>>,
}

impl Survey {
    /// Adds what the user has said.
    pub fn hear(&mut self, words: &str) {
        if self.said.iter().all(|(known, _)| known != words) {
            self.said.push((words.to_owned(), Words::new(words)));
        }
    }

    /// Adds the `data` that `tool` gave for these `arguments`.
    pub fn see(&mut self, tool: &Tool, arguments: &Value, data: &Value) {
        self.add(&tool.name, &tool.name, data, &Echoes::of(tool, arguments));
    }

    /// The sources that would give `value` an origin, as they would be written.
    pub fn sources_of(&self, value: &Value) -> BTreeSet<String> {
        let spelling = spelling(value);
        let mut sources = self.given.get(&spelling).cloned().unwrap_or_default();
        let has_it = |words: &Words| words.have(&spelling) || (value.is_number() && words.have_number(&spelling));
        if self.said.iter().any(|(_, words)| has_it(words)) {
            sources.insert("user".to_owned());
        }
        sources
    }

    fn add(&mut self, tool: &str, source: &str, value: &Value, echoes: &Echoes) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Array(items) => items.iter().for_each(|item| self.add(tool, source, item, echoes)),
            Value::Object(members) => {
                for (name, member) in members.iter().filter(|(name, _)| is_identifier(name)) {
                    self.add(tool, &format!("{tool}.{name}"), member, echoes);
                }
            }
            scalar => {
                let spelling = spelling(scalar);
                if !echoes.have(&spelling) {
                    self.given.entry(spelling).or_default().insert(source.to_owned());
                }
            }
        }
    }
}
