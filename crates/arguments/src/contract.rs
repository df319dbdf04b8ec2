//! One operation's schema and rules, and what a model is shown of them.

mod prepare;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use reach_core::text::nearest_hint;
use reach_core::work::{self, TooCostly};
use reach_core::{Language, Schema, names};
use serde_json::Value;

pub use self::prepare::{Circumstances, Prepared};
use crate::annotations::{adopt_formats, annotate, tell_original_name};
use crate::convert::only_reading;
use crate::dates::Moment;
use crate::path::Path;
use crate::repair::Repairer;
use crate::report::Report;
use crate::rules::{Rule, Rules, Supplied, edit_owner, set_required};
use crate::shape::Shape;
use crate::validator::{Keywords, Validator};
use crate::wording;

/// What one operation accepts.
#[derive(Debug)]
pub struct Contract {
    /// What the final arguments must meet.
    checked: Schema,
    /// What the model is shown, once rules have made that differ.
    offered: Option<Schema>,
    /// Other names that are accepted, such as the upstream's own, each with the one that is offered.
    renames: Vec<(String, String)>,
    /// The renames whose other name has only letters, digits and `_`, as Gemini requires.
    identifiers: Vec<(String, String)>,
    rules: Rules,
    /// Compiled at the first call, since most tools of a large catalog are never called.
    validator: OnceLock<Result<Validator, String>>,
    keywords: Keywords,
}

/// Who wrote a schema, which decides what its defaults and formats mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The upstream's own document: an optional argument's default is left to the upstream.
    Imported,
    /// The operator: every default is filled in, and the strict formats can be named.
    Written,
}

/// A fault that no answer from the model can cure.
#[derive(Debug, thiserror::Error)]
pub enum ContractError {
    /// An argument is bound to a part of the context that the call lacks.
    #[error("This tool needs `context.{0}`, and the call has none.")]
    Unbound(String),
    /// A value that the gateway supplies does not fit the schema.
    #[error("A value that the gateway supplies for this tool does not fit the tool's schema.")]
    UnfitSupply,
    /// The arguments take too much work to check.
    #[error("The arguments cannot be checked: {0}.")]
    TooCostly(#[from] TooCostly),
    /// The schema does not compile.
    #[error("This tool's schema cannot be used: {0}")]
    Schema(String),
}

impl Contract {
    /// A contract for `schema`, whose root is an object with `properties`.
    pub fn new(mut schema: Schema, mut renames: Vec<(String, String)>, origin: Origin) -> Self {
        if origin == Origin::Written {
            for definition in Arc::make_mut(&mut schema.definitions).values_mut() {
                adopt_formats(definition);
            }
            adopt_formats(&mut schema.root);
        }
        let keywords = Keywords::default();
        let letters = |name: &str| name.replace('_', "").to_lowercase();
        for (original, offered) in &renames {
            // A name that differs only in case and underscores, as `orderId` from `order_id`, needs no explanation.
            if letters(original) == letters(offered) {
                continue;
            }
            let description = Shape::root(&schema, &keywords).property(offered).keyword("description").cloned();
            let description = description.as_ref().and_then(Value::as_str);
            tell_original_name(&mut schema.root["properties"][offered], original, description);
        }
        let identifiers = identifiers(&schema, &renames);
        renames.extend(identifiers.iter().cloned());
        let offered = without_root_unions(&schema);
        let mut contract = Self {
            identifiers,
            checked: schema,
            offered,
            renames,
            rules: Rules::default(),
            validator: OnceLock::new(),
            keywords,
        };
        for (name, default) in contract.schema_defaults(origin) {
            contract.install(vec![name], Rule { default: Some(default), ..Rule::default() });
        }
        contract
    }

    /// Adds an operator's rule for an argument, or for a member of one such as `address.city`.
    pub fn add_rule(&mut self, argument: &str, mut rule: Rule) -> Result<(), String> {
        let names = self.names_of(argument)?;
        if let Some(position) = self.rules.0.iter().position(|(other, _)| *other == names) {
            let (_, earlier) = self.rules.0.remove(position);
            rule.default = rule.default.or(earlier.default);
        }
        self.convert_aliases(&names, &mut rule);
        self.install(names.clone(), rule.clone());
        self.check_rule(&names, &rule)
    }

    /// The members of `holder` that have the name of a fixed or bound argument, and are left to the model.
    pub fn free_namesakes(&self, argument: &str, holder: &str) -> Vec<String> {
        let is_supplied = |names: &[String]| self.is_supplied(&Path::from_names(names));
        let Ok(names) = self.names_of(argument) else { return Vec::new() };
        if names.len() != 1 || !is_supplied(&names) {
            return Vec::new();
        }
        let renamed = self.renames.iter().find(|(_, offered)| *offered == names[0]);
        let is_namesake = |member: &&str| {
            member.eq_ignore_ascii_case(&names[0]) || renamed.is_some_and(|(original, _)| original == member)
        };
        let members = members_of(self.shape_of(&[holder.to_owned()])).property_names().into_iter().filter(is_namesake);
        let free = members.filter(|member| !is_supplied(&[holder.to_owned(), (*member).to_owned()]));
        free.map(|member| format!("{holder}.{member}")).collect()
    }

    /// Whether the operator, and not the model, chose `value` for the argument that `names` lead to.
    pub fn has_chosen(&self, names: &[&str], value: &Value) -> bool {
        let is_own = |rule: &Rule| rule.supplied.is_some() || rule.default.as_ref() == Some(value);
        self.rules.0.iter().any(|(ruled, rule)| ruled == names && is_own(rule))
    }

    /// Whether the schema names the argument or the member that `names` lead to.
    pub fn declares(&self, names: &[&str]) -> bool {
        let Some((last, lead)) = names.split_last() else { return true };
        let root = Shape::root(&self.checked, &self.keywords);
        let owner = lead.iter().fold(root, |shape, name| members_of(shape).property(name));
        members_of(owner).property_names().contains(last)
    }

    /// Whether a call must have this argument.
    pub fn requires(&self, argument: &str) -> bool {
        Shape::root(&self.checked, &self.keywords).requires(argument)
    }

    /// The schema that a model is shown.
    pub fn offered(&self) -> &Schema {
        self.offered.as_ref().unwrap_or(&self.checked)
    }

    /// The schema that the final arguments meet.
    pub fn checked(&self) -> &Schema {
        &self.checked
    }

    /// The name under which an argument is also accepted that has only letters, digits and `_`.
    pub fn identifier<'a>(&'a self, argument: &'a str) -> &'a str {
        self.identifiers.iter().find(|(_, offered)| offered == argument).map_or(argument, |(identifier, _)| identifier)
    }

    /// Whether the operator has said what `given` stands for in `argument`.
    pub fn has_alias(&self, argument: &str, given: &str) -> bool {
        let rule = self.rules.get(&Path::default().child(argument));
        rule.is_some_and(|rule| rule.aliases.iter().any(|(spelling, _)| *spelling == Rule::spelling(given)))
    }

    /// Compiles the schema now, to learn whether it can be.
    pub fn compile(&self) -> Result<&Validator, ContractError> {
        let compile = || self.validator.get_or_init(|| Validator::new(&self.checked.full()));
        let compiled = work::aside_if(self.validator.get().is_none(), compile);
        compiled.as_ref().map_err(|fault| ContractError::Schema(fault.clone()))
    }

    /// Gives each alias's value the type that the schema wants. The settings give it as a key, which is always text.
    fn convert_aliases(&self, names: &[String], rule: &mut Rule) {
        let mut shape = members_of(self.shape_of(names));
        if shape.branches.is_empty() {
            shape = self.shape_of(names);
        }
        for (_, meant) in &mut rule.aliases {
            if !shape.fits(meant)
                && let Some((reading, _)) = only_reading(meant, &shape, &Moment::EPOCH)
            {
                *meant = reading;
            }
        }
    }

    /// A value from the settings or the context in the type that the schema wants, such as a user's id as an integer.
    fn quietly_repaired(&self, mut value: Value, names: &[String], moment: &Moment) -> Value {
        let mut repairer = Repairer { rules: &self.rules, moment, report: Report::default() };
        repairer.repair(&mut value, &self.shape_of(names), &Path::from_names(names));
        value
    }

    fn is_supplied(&self, path: &Path) -> bool {
        let covers = |names: &[String]| path.names().take(names.len()).eq(names);
        self.rules.0.iter().any(|(names, rule)| rule.supplied.is_some() && covers(names))
    }

    /// The schema's own defaults that the gateway fills in, each with its argument's name.
    fn schema_defaults(&self, origin: Origin) -> Vec<(String, Value)> {
        let root = Shape::root(&self.checked, &self.keywords);
        let filled = root.property_names().into_iter().filter(|name| origin == Origin::Written || root.requires(name));
        let default = |name| root.property(name).keyword("default").filter(|default| !default.is_null()).cloned();
        filled.filter_map(|name| Some((name.to_owned(), default(name)?))).collect()
    }

    fn shape_of(&self, names: &[String]) -> Shape<'_> {
        names.iter().fold(Shape::root(&self.checked, &self.keywords), |shape, name| members_of(shape).property(name))
    }

    /// The names that lead to `argument`, such as `address` and `city`, if it exists and can take a rule.
    pub fn names_of(&self, argument: &str) -> Result<Vec<String>, String> {
        let offered = |name: &str| {
            let renamed = self.renames.iter().find(|(original, _)| original == name);
            renamed.map_or(name, |(_, offered)| offered).to_owned()
        };
        let whole = offered(argument);
        let is_whole = self.shape_of(&[]).property_names().contains(&whole.as_str());
        let names: Vec<String> = if is_whole { vec![whole] } else { argument.split('.').map(str::to_owned).collect() };
        for (depth, name) in names.iter().enumerate() {
            let known = members_of(self.shape_of(&names[..depth])).property_names();
            if !known.contains(&name.as_str()) {
                let hint = nearest_hint(name, known);
                return Err(format!("the operation has no argument `{name}`{hint}"));
            }
        }
        let is_reachable = edit_owner(&mut self.checked.clone(), &names, &|_, _| {});
        if !is_reachable {
            return Err(format!("`{argument}` lies behind too many references to take a rule"));
        }
        Ok(names)
    }

    /// Keeps `rule`, and writes it into both schemas. The offered one loses an argument that the gateway supplies.
    fn install(&mut self, names: Vec<String>, rule: Rule) {
        let shared = self.checked.definitions.clone();
        let annotate = |owner: &mut Value, name: &str| {
            annotate(&mut owner["properties"][name], &rule, &shared);
            if rule.ask {
                set_required(owner, name, true);
            }
        };
        let mut offered = self.offered().clone();
        edit_owner(&mut self.checked, &names, &annotate);
        edit_owner(&mut offered, &names, &|owner, name| {
            annotate(owner, name);
            if rule.supplied.is_some() || (rule.default.is_some() && !rule.ask) {
                set_required(owner, name, false);
            }
            if rule.supplied.is_some() {
                for keyword in ["properties", "dependentRequired"] {
                    if let Some(Value::Object(by_name)) = owner.get_mut(keyword) {
                        by_name.shift_remove(name);
                    }
                }
            }
        });
        self.offered = Some(offered);
        self.validator = OnceLock::new();
        self.rules.0.push((names, rule));
    }

    /// Refuses a rule whose values do not fit the argument's schema.
    fn check_rule(&self, names: &[String], rule: &Rule) -> Result<(), String> {
        let shape = self.shape_of(names);
        let misfit = |value: &Value| {
            Err(format!("{value} does not fit: it must be {}", wording::accepts(&shape, Language::English)))
        };
        let filled_in = match &rule.supplied {
            Some(Supplied::Fixed(value)) => Some(value),
            _ => rule.default.as_ref(),
        };
        if let Some(value) = filled_in
            && !shape.fits(&self.quietly_repaired(value.clone(), names, &Moment::EPOCH))
        {
            return misfit(value);
        }
        for (_, meant) in &rule.aliases {
            if !shape.fits(meant) && !shape.item(0).fits(meant) {
                return misfit(meant);
            }
        }
        let is_required =
            names.split_last().is_some_and(|(name, owner)| members_of(self.shape_of(owner)).requires(name));
        if rule.drop_invalid && (is_required || shape.choices().is_none()) {
            return Err("`drop_invalid` is for an optional argument with an `enum`".to_owned());
        }
        Ok(())
    }
}

/// A copy of `schema` without the unions at its root, if it has any.
fn without_root_unions(schema: &Schema) -> Option<Schema> {
    if Schema::UNIONS.iter().all(|union| schema.root.get(union).is_none()) {
        return None;
    }
    let mut offered = schema.clone();
    offered.root.as_object_mut()?.retain(|keyword, _| !Schema::UNIONS.contains(&keyword.as_str()));
    Some(offered)
}

/// A free name of letters, digits and `_` for each argument whose own name has other characters.
fn identifiers(schema: &Schema, renames: &[(String, String)]) -> Vec<(String, String)> {
    let properties = &schema.root["properties"];
    let mut identifiers = Vec::new();
    for (name, _) in properties.as_object().into_iter().flatten() {
        let identifier = names::identifier(name);
        if identifier == *name {
            continue;
        }
        let is_taken = |other: &str| {
            properties.get(other).is_some() || renames.iter().chain(&identifiers).any(|(taken, _)| taken == other)
        };
        let identifier = names::unique(&identifier, names::MAX_LENGTH, is_taken);
        identifiers.push((identifier, name.clone()));
    }
    identifiers
}

/// The shape that has the members: a list's items, or the shape itself.
fn members_of(shape: Shape<'_>) -> Shape<'_> {
    if shape.property_names().is_empty() { shape.item(0) } else { shape }
}
