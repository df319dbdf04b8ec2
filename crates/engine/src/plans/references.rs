//! Fills in the references in a step's arguments. Nothing here does I/O.

use std::collections::HashMap;

use reach_catalog::{Caller, Catalog, reference_path};
use reach_core::plan::{FROM, INPUT, Run, Turn};
use reach_core::text::bytes;
use reach_core::work::{self, TooCostly};
use reach_core::{Advice, Call, Code, Failure, MASK, Message, json, names};
use serde_json::{Map, Value};

use crate::views::result::{Audience, has_large_result};

/// The most steps of work that the references of one step may take.
const MAX_STEPS: u64 = 20_000_000;

/// The steps of reading one reference's path.
const PARSING_STEPS: usize = 100;

/// Resolves the references of one step.
pub(super) struct Resolver<'a> {
    catalog: &'a Catalog,
    caller: &'a Caller,
    plan: &'a Call,
    run: &'a Run,
    /// The results that have been looked into, by the ids of their steps.
    sources: HashMap<String, Value>,
    /// How many more bytes the references may take from them.
    room: usize,
}

/// Whether a reference to `id` is one to the arguments of `plan`, which only a saved plan has.
pub(super) fn is_input(plan: &Call, id: &str) -> bool {
    id == INPUT && plan.tool != names::RUN_PLAN
}

impl<'a> Resolver<'a> {
    pub(super) fn new(catalog: &'a Catalog, caller: &'a Caller, plan: &'a Call, run: &'a Run) -> Self {
        Self { catalog, caller, plan, run, sources: HashMap::new(), room: catalog.settings.limits.request }
    }

    /// `value` with its references filled in. One to an argument that a saved plan's caller left out gives nothing, and is left out too.
    pub(super) fn resolve(&mut self, value: &Value) -> Result<Option<Value>, Failure> {
        let room = self.room;
        let resolved = work::bounded(MAX_STEPS, || {
            self.room = room;
            self.fill_in(value)
        });
        resolved.map_err(|TooCostly { limit }| refusal(Code::TooLarge, Message::ReferencesTooCostly { limit }))?
    }

    fn fill_in(&mut self, value: &Value) -> Result<Option<Value>, Failure> {
        let resolved = match value {
            Value::Object(members) if members.contains_key(FROM) => return self.follow(value),
            Value::Object(members) => {
                let mut resolved = Map::new();
                for (name, member) in members {
                    if let Some(member) = self.fill_in(member)? {
                        resolved.insert(name.clone(), member);
                    }
                }
                Value::Object(resolved)
            }
            Value::Array(items) => {
                let mut resolved = Vec::new();
                for item in items {
                    resolved.extend(self.fill_in(item)?);
                }
                Value::Array(resolved)
            }
            other => other.clone(),
        };
        Ok(Some(resolved))
    }

    /// Makes all sensitive in `step` that was so where its references took it from.
    pub(super) fn pass_on_sensitive(&self, step: &mut Call) {
        for (id, data) in &self.sources {
            let Some(turn) = self.turn(id) else {
                step.sensitive.inherit(&self.plan.sensitive, data, &step.arguments);
                continue;
            };
            step.sensitive.inherit(&turn.call.sensitive_in_result(), data, &step.arguments);
            // A saved plan may give its steps' fields under other names.
            for inner in turn.call.steps() {
                if let Some(outcome) = inner.outcome() {
                    step.sensitive_values.extend(inner.sensitive_in_result().values_in(&outcome.data));
                }
            }
        }
    }

    fn follow(&mut self, reference: &Value) -> Result<Option<Value>, Failure> {
        work::charge(PARSING_STEPS);
        let id = json::plain(&reference[FROM]);
        let path = reference_path(reference).map_err(|why| refusal(Code::Internal, Message::text(why)))?;
        let mut found = path.something_in(self.source(&id));
        if is_input(self.plan, &id) {
            return found.map(|found| self.take_room(found)).transpose();
        }
        // A value that is masked for the caller must not be sent as if it were the real one.
        let real = || path.something_in(&self.turn(&id)?.call.outcome()?.data);
        found.take_if(|found| found.to_string().contains(MASK) && real().as_ref() != Some(found));
        let Some(found) = found else {
            let path = reference["path"].as_str().unwrap_or("$").to_owned();
            return Err(refusal(Code::ReferenceNotFound, Message::ReferenceNotFound { step: id, path }));
        };
        self.take_room(found).map(Some)
    }

    /// What references to `id` look into. They see a result only as the caller may, or a hidden field could be sent
    /// to where it is shown.
    fn source(&mut self, id: &str) -> &Value {
        if !self.sources.contains_key(id) {
            let data = match self.turn(id).filter(|turn| turn.has_succeeded()) {
                Some(turn) => work::aside_if(has_large_result(&turn.call), || {
                    Audience::owner(self.catalog, self.caller).untrimmed(turn.call.clone()).data.into()
                }),
                None if is_input(self.plan, id) => self.plan.arguments.clone(),
                None => Value::Null,
            };
            self.sources.insert(id.to_owned(), data);
        }
        &self.sources[id]
    }

    fn take_room(&mut self, found: Value) -> Result<Value, Failure> {
        let limit = bytes(self.catalog.settings.limits.request);
        let room = self.room.checked_sub(json::size(&found));
        self.room = room.ok_or_else(|| refusal(Code::TooLarge, Message::ReferencesTooLarge { limit }))?;
        Ok(found)
    }

    fn turn(&self, id: &str) -> Option<&'a Turn> {
        self.run.turns[self.run.position(id)?].as_ref()
    }
}

fn refusal(code: Code, message: Message) -> Failure {
    Failure::new(code, message, Advice::CorrectPlan.after_nothing_sent())
}
