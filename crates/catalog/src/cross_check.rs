//! The faults of policy that show only once every tool, role and caller is known.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_core::Step;
use reach_core::text::nearest_hint;

use crate::callers::Roles;
use crate::problem::Place;
use crate::{Caller, CallerKind, Chain, Effect, Expression, Issuer, Level, Lookup, Problem, Severity, Tool};

/// The arguments that rules and their lookups ask for, where a tool may lack them.
///
/// A rule for many tools asks with `has` which of them have an argument. That is a slip only if none has.
#[derive(Default)]
struct OptionalArguments<'a> {
    /// By place and argument, the problem that stands while no tool has been seen to have that argument.
    problems: BTreeMap<(String, &'a str), Option<Problem>>,
}

impl<'a> OptionalArguments<'a> {
    fn note(&mut self, place: &Place, tool: &Tool, argument: &'a str) {
        let key = (place.to_string(), argument);
        match missing_argument(tool, argument) {
            Some(message) => {
                self.problems.entry(key).or_insert_with(|| Some(error(place, message)));
            }
            None => {
                self.problems.insert(key, None);
            }
        }
    }
}

pub(crate) fn cross_check(tools: &[Tool], roles: &Roles, callers: &[Arc<Caller>], issuers: &[Issuer]) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut optional = OptionalArguments::default();
    for tool in tools.iter().flat_map(Tool::every_version) {
        for lookup in reads(tool) {
            problems.extend(check_read_target(lookup, tools));
            let fault = read_arguments_fault(tool, lookup, tools);
            problems.extend(fault.map(|fault| lookup.place.problem(Severity::Warning, fault)));
        }
        for (expression, place) in expressions(tool) {
            problems.extend(check_names(expression, place, tool, roles, &mut optional));
        }
        for (chain, place) in chains(tool) {
            let faults = chain.steps.iter().filter_map(|step| step_fault(step, tool, roles, callers, issuers));
            problems.extend(faults.map(|fault| place.problem(Severity::Warning, fault)));
        }
    }
    problems.extend(optional.problems.into_values().flatten());
    problems.sort();
    problems.dedup();
    problems
}

/// Says so if `wanted` is a tool that `expose_as` has given another name.
pub(crate) fn other_name(wanted: &str, tools: &[Tool]) -> Option<String> {
    let renamed = tools.iter().find(|tool| tool.canonical_name == wanted && tool.name != wanted)?;
    Some(format!("`{wanted}` is offered as `{}`; use that name", renamed.name))
}

/// The reads that the gateway may make for a call of `tool`.
fn reads(tool: &Tool) -> impl Iterator<Item = &Lookup> {
    tool.safeguards.lookups.iter().map(AsRef::as_ref).chain(recovery_reads(tool))
}

/// The reads of `verify` and `fallback`.
fn recovery_reads(tool: &Tool) -> impl Iterator<Item = &Lookup> {
    tool.repeats.verify.iter().map(|verify| &verify.read).chain(&tool.fallback)
}

/// Checks that `lookup` names a tool that only reads, and answers at once.
fn check_read_target(lookup: &Lookup, tools: &[Tool]) -> Option<Problem> {
    let Lookup { name, tool: wanted, place, .. } = lookup;
    let is_plain_read = |tool: &Tool| {
        tool.level == Level::Read && !tool.write && tool.link.plan().is_none() && !tool.link.answers_later()
    };
    if tools.iter().any(|tool| tool.name == *wanted && is_plain_read(tool)) {
        return None;
    }
    let message = other_name(wanted, tools).unwrap_or_else(|| {
        format!("`{name}` needs an enabled tool at level `read` that answers at once, and `{wanted}` is none")
    });
    Some(error(place, message))
}

/// Why the arguments of `lookup` do not fit the tool that it reads. That would otherwise show only when it is needed.
fn read_arguments_fault(tool: &Tool, lookup: &Lookup, tools: &[Tool]) -> Option<String> {
    let read = tools.iter().find(|read| read.name == lookup.tool)?;
    let is_fallback = tool.fallback.as_ref().is_some_and(|fallback| std::ptr::eq(fallback, lookup));
    let passes_on_arguments = is_fallback && lookup.arguments.is_empty();
    if passes_on_arguments && read.name == tool.name {
        return Some("a tool is no fallback for itself".to_owned());
    }
    if let Some(fault) = lookup.arguments.iter().find_map(|(name, _)| missing_argument(read, name)) {
        return Some(fault);
    }
    let is_given = |name: &str| {
        if passes_on_arguments {
            return missing_argument(tool, name).is_none();
        }
        lookup.arguments.iter().any(|(given, _)| read.contract.identifier(given) == read.contract.identifier(name))
    };
    let required = read.contract.offered().root["required"].as_array()?;
    let lacking = required.iter().filter_map(|name| name.as_str()).find(|name| !is_given(name))?;
    Some(format!("{} needs the argument `{lacking}`", read.name))
}

/// The expressions of `tool`, each with where it is written, but for the arguments of its `lookups`.
fn expressions(tool: &Tool) -> Vec<(&Expression, &Place)> {
    let safeguards = &tool.safeguards;
    let mut found = Vec::new();
    for rule in &safeguards.rules {
        found.extend(rule.expressions().map(|expression| (expression, &rule.place)));
    }
    if let Some(summary) = &safeguards.summary
        && let Some(place) = &safeguards.place
    {
        found.extend(summary.expressions().map(|expression| (expression, place)));
    }
    for read in recovery_reads(tool) {
        found.extend(read.arguments.iter().map(|(_, value)| (value, &read.place)));
    }
    if let Some(verify) = &tool.repeats.verify {
        found.push((&verify.took_effect, &verify.read.place));
    }
    found
}

/// Checks that the lookups, roles and arguments that `expression` names exist.
fn check_names<'a>(
    expression: &'a Expression,
    place: &Place,
    tool: &'a Tool,
    roles: &Roles,
    optional: &mut OptionalArguments<'a>,
) -> Vec<Problem> {
    let mut faults = Vec::new();
    for name in expression.members_of("lookups") {
        let Some(lookup) = tool.safeguards.lookup(name) else {
            faults.push(format!("{} has no lookup `{name}`", tool.name));
            continue;
        };
        for argument in lookup.arguments.iter().flat_map(|(_, value)| value.members_of("args")) {
            optional.note(&lookup.place, tool, argument);
        }
    }
    for name in expression.roles_named().filter(|name| !roles.contains_key(*name)) {
        faults.push(format!("there is no role `{name}`{}", hint(name, roles.keys())));
    }
    for name in expression.members_of("args") {
        if expression.asks_for("args", name) {
            optional.note(place, tool, name);
        } else {
            faults.extend(missing_argument(tool, name));
        }
    }
    faults.into_iter().map(|fault| error(place, fault)).collect()
}

/// Says so if `tool` cannot have `argument`.
fn missing_argument(tool: &Tool, argument: &str) -> Option<String> {
    let schema = &tool.contract.checked().root;
    let known = schema["properties"].as_object()?;
    if known.contains_key(argument) || schema["additionalProperties"] != false {
        return None;
    }
    Some(format!("{} has no argument `{argument}`{}", tool.name, hint(argument, known.keys())))
}

/// The chains that a call of `tool` may wait for, each with where it is named.
fn chains(tool: &Tool) -> Vec<(&Chain, &Place)> {
    let safeguards = &tool.safeguards;
    let mut found = Vec::new();
    for rule in &safeguards.rules {
        if let Effect::Approve(chain) = &rule.effect {
            found.push((chain, &rule.place));
        }
    }
    if tool.level == Level::RequireConfirm
        && let Some(chain) = &safeguards.chain
        && let Some(place) = &safeguards.place
    {
        found.push((chain, place));
    }
    found
}

/// Why nobody could ever complete `step` for a call of `tool`.
fn step_fault(step: &Step, tool: &Tool, roles: &Roles, callers: &[Arc<Caller>], issuers: &[Issuer]) -> Option<String> {
    let name = step.role.as_ref()?;
    if !roles.get(name)?.approve.cover(tool) {
        return Some(format!("the role `{name}` must agree to {}, but has no `approve` for it", tool.name));
    }
    let people = callers.iter().filter(|caller| caller.kind == CallerKind::Person);
    let holders = people.filter(|person| person.roles.iter().any(|role| role.name == *name)).count();
    let is_issued = issuers.iter().any(|issuer| issuer.kind == CallerKind::Person && issuer.role(name).is_some());
    if holders >= step.quorum || is_issued {
        return None;
    }
    Some(format!("{} of `{name}` must agree, but the people with that role number {holders}", step.quorum))
}

fn error(place: &Place, message: String) -> Problem {
    place.problem(Severity::Error, message)
}

fn hint<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> String {
    nearest_hint(name, known.map(String::as_str))
}
