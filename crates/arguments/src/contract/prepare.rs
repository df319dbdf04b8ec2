//! The order in which a contract's schema and rules apply to one call.

use std::cell::LazyCell;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use reach_core::work::{self, charge};
use reach_core::{Arguments, Context, Language, Question, Repair, Unsendable};
use serde_json::{Value, json};

use super::{Contract, ContractError};
use crate::convert::{COPY_STEPS, has_outsized};
use crate::dates::Moment;
use crate::path::Path;
use crate::questions::Questions;
use crate::repair::{Repairer, has_needless_point};
use crate::report::Report;
use crate::rules::each_owner;
use crate::shape::Shape;
use crate::validator::{MAX_STEPS, Validator};

/// All that a call's arguments depend on, besides the contract.
#[derive(Debug)]
pub struct Circumstances<'a> {
    /// The authenticated caller's name.
    pub caller: &'a str,
    /// The verified context.
    pub context: &'a Context,
    /// The language of questions.
    pub language: Language,
    /// The caller's time zone, if it is known.
    pub zone: Option<TimeZone>,
    /// The present.
    pub now: Timestamp,
}

/// Arguments after repair. They are final if there are no questions.
#[derive(Debug)]
pub struct Prepared {
    /// The arguments, with defaults and supplied values.
    pub arguments: Arguments,
    /// What was changed.
    pub repairs: Vec<Repair>,
    /// What is still missing or wrong.
    pub questions: Vec<Question>,
}

impl Contract {
    /// Renames, repairs, completes and validates what a model sent. `check` is the link's own test.
    pub fn prepare(
        &self,
        sent: &Value,
        circumstances: &Circumstances<'_>,
        check: impl Fn(&Arguments) -> Vec<Unsendable>,
    ) -> Result<Prepared, ContractError> {
        let validator = self.compile()?;
        work::bounded(MAX_STEPS, || self.prepare_with(validator, sent, circumstances, &check))?
    }

    fn prepare_with(
        &self,
        validator: &Validator,
        sent: &Value,
        circumstances: &Circumstances<'_>,
        check: &impl Fn(&Arguments) -> Vec<Unsendable>,
    ) -> Result<Prepared, ContractError> {
        // This pays for the copy, and for the few plain passes that follow.
        charge(4 * work::of_value(sent));
        let mut value = if sent.is_null() { json!({}) } else { sent.clone() };
        let moment = Moment { now: circumstances.now, zone: circumstances.zone.clone() };
        let mut questions = Questions::new(self.offered(), &self.keywords, circumstances.language, &moment);
        let mut repairer = Repairer { rules: &self.rules, moment: &moment, report: Report::default() };

        self.rename(&mut value, &mut questions);
        let is_final = self.rules.0.is_empty()
            && !has_needless_point(&value)
            && !has_outsized(&value)
            && validator.accepts(&value);
        if !is_final {
            let shape = Shape::root(self.offered(), &self.keywords);
            repairer.repair(&mut value, &shape, &Path::default());
            // Renaming is tried again, since the arguments may have come as JSON text, whose names show only now.
            if self.rename(&mut value, &mut questions) {
                repairer.repair(&mut value, &shape, &Path::default());
            }
            self.complete(&mut value, circumstances, &mut repairer, &mut questions)?;
            if has_outsized(&value) {
                questions.outsized_numbers(&value, &Path::default(), &value);
            } else if !validator.accepts(&value) {
                questions.explain(validator, &value, &self.without_supplied(&value));
            }
        }
        if let Value::Object(arguments) = &value {
            let quotable = LazyCell::new(|| self.without_supplied(&value));
            for unsendable in check(arguments) {
                questions.unsendable(unsendable, &quotable);
            }
        }
        let questions = questions.finish(|path| self.is_supplied(path)).ok_or(ContractError::UnfitSupply)?;
        let arguments = if let Value::Object(arguments) = value { arguments } else { Arguments::new() };
        Ok(Prepared { arguments, repairs: repairer.report.finish(), questions })
    }

    /// Moves arguments from the upstream's names to the offered ones, and says whether any moved.
    fn rename(&self, value: &mut Value, questions: &mut Questions<'_>) -> bool {
        let Some(arguments) = value.as_object_mut() else { return false };
        let mut moved = false;
        for (original, offered) in &self.renames {
            let Some(given) = arguments.shift_remove(original) else { continue };
            let replaced = arguments.insert(offered.clone(), given.clone());
            if replaced.is_some_and(|other| other != given) {
                questions.given_twice(offered, original);
            }
            moved = true;
        }
        moved
    }

    /// Fills in defaults, and the values that the model may not choose.
    fn complete(
        &self,
        value: &mut Value,
        circumstances: &Circumstances<'_>,
        repairer: &mut Repairer<'_>,
        questions: &mut Questions<'_>,
    ) -> Result<(), ContractError> {
        for (names, rule) in &self.rules.0 {
            let Some(name) = names.last() else { continue };
            let filling = match (&rule.supplied, &rule.default) {
                (Some(supplied), _) => {
                    supplied.value(circumstances.caller, circumstances.context).map_err(ContractError::Unbound)?
                }
                (None, Some(default)) if !rule.ask => default.clone(),
                (None, _) => continue,
            };
            let is_supplied = rule.supplied.is_some();
            let filling = self.quietly_repaired(filling, names, repairer.moment);
            let creatable = if is_supplied { self.objects_below_last_list(names) } else { 0 };
            // Each item of a list may get a copy, which takes memory as well as time.
            let copy_of_filling = || {
                charge(COPY_STEPS * work::of_value(&filling));
                filling.clone()
            };
            each_owner(value, names, &Path::default(), creatable, &mut |owner, path| match owner {
                Value::Object(members) if is_supplied => {
                    // Some upstreams ignore the case of a name, so `USER_ID` could override `user_id`.
                    for attempt in members.keys().filter(|key| key.to_lowercase() == name.to_lowercase()) {
                        questions.unknown(path, attempt, &Value::Null);
                    }
                    members.insert(name.clone(), copy_of_filling());
                }
                Value::Object(members) if !members.contains_key(name) => {
                    members.insert(name.clone(), copy_of_filling());
                    repairer.report.add(&path.child(name), &Value::Null, &filling, "the default was filled in");
                }
                _ if is_supplied && !owner.is_object() => questions.must_be_object(path),
                _ => {}
            });
        }
        Ok(())
    }

    /// How many of the values that lead to the member at `names` come after the last list among them.
    fn objects_below_last_list(&self, names: &[String]) -> usize {
        let is_object = |depth: &usize| !self.shape_of(&names[..*depth]).property_names().is_empty();
        (1..names.len()).rev().take_while(is_object).count()
    }

    /// The arguments without the fixed and bound ones, as a model may be shown them.
    pub fn without_supplied(&self, value: &Value) -> Value {
        let mut shown = value.clone();
        for (names, _) in self.rules.0.iter().filter(|(_, rule)| rule.supplied.is_some()) {
            each_owner(&mut shown, names, &Path::default(), 0, &mut |owner, _| {
                if let Some((members, name)) = owner.as_object_mut().zip(names.last()) {
                    members.shift_remove(name);
                }
            });
        }
        shown
    }
}
