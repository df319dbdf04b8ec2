//! The faults of policy that show only once every tool, role and caller is known.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_core::text::nearest_hint;

use crate::callers::Roles;
use crate::problem::Place;
use crate::{Caller, CallerKind, Effect, Expression, Issuer, Level, Lookup, Problem, Severity, Tool};

/// By place and argument, the problem that stands while no tool has been seen to have that argument.
#[derive(Default)]
struct AskedFor<'a>(BTreeMap<(String, &'a str), Option<Problem>>);

impl<'a> AskedFor<'a> {
    fn note(&mut self, place: &Place, argument: &'a str, absence: Option<String>) {
        let problem = absence.map(|message| error(place, message));
        self.0.entry((place.to_string(), argument)).or_insert(problem.clone()).take_if(|_| problem.is_none());
    }
}

pub(crate) fn cross_check(tools: &[Tool], roles: &Roles, callers: &[Arc<Caller>], issuers: &[Issuer]) -> Vec<Problem> {
    let mut problems = Vec::new();
    // A rule for many tools asks with `has` which of them have an argument. It is a slip only if none has.
    let mut asked_for = AskedFor::default();
    for tool in tools.iter().flat_map(Tool::every_version) {
        let is_read = |lookup: &&Lookup| {
            tools.iter().any(|read| {
                read.name == lookup.tool
                    && read.level == Level::Read
                    && !read.write
                    && read.link.plan().is_none()
                    && !read.link.answers_later()
            })
        };
        problems.extend(reads(tool).filter(|lookup| !is_read(lookup)).map(|lookup| {
            let (name, wanted) = (&lookup.name, &lookup.tool);
            let none = || {
                format!("`{name}` needs an enabled tool at level `read` that answers at once, and `{wanted}` is none")
            };
            error(&lookup.place, other_name(wanted, tools).unwrap_or_else(none))
        }));
        for (expression, place) in expressions(tool) {
            let lookups = expression.members_of("lookups").filter(|name| tool.safeguards.lookup(name).is_none());
            problems.extend(lookups.map(|name| error(place, format!("{} has no lookup `{name}`", tool.name))));
            let named = expression.roles_named().filter(|name| !roles.contains_key(*name));
            problems.extend(
                named.map(|name| error(place, format!("there is no role `{name}`{}", hint(name, roles.keys())))),
            );
            for name in expression.members_of("args") {
                match expression.asks_for("args", name) {
                    true => asked_for.note(place, name, absence(tool, name)),
                    false => problems.extend(absence(tool, name).map(|message| error(place, message))),
                }
            }
        }
        // The same goes for a lookup that such a rule names.
        let named = expressions(tool).flat_map(|(expression, _)| expression.members_of("lookups"));
        for lookup in named.filter_map(|name| tool.safeguards.lookup(name)) {
            for name in lookup.arguments.iter().flat_map(|(_, value)| value.members_of("args")) {
                asked_for.note(&lookup.place, name, absence(tool, name));
            }
        }
        problems.extend(reads(tool).filter_map(|lookup| unfit_read(tool, lookup, tools)));
        problems.extend(unmeetable_steps(tool, roles, callers, issuers));
    }
    problems.extend(asked_for.0.into_values().flatten());
    problems.sort();
    problems.dedup();
    problems
}

/// Says so if `wanted` is a tool that `expose_as` has given another name.
pub(crate) fn other_name(wanted: &str, tools: &[Tool]) -> Option<String> {
    let renamed = tools.iter().find(|tool| tool.canonical_name == wanted && tool.name != wanted)?;
    Some(format!("`{wanted}` is offered as `{}`; use that name", renamed.name))
}

fn reads(tool: &Tool) -> impl Iterator<Item = &Lookup> {
    let verify = tool.repeats.verify.iter().map(|verify| &verify.read);
    tool.safeguards.lookups.iter().map(AsRef::as_ref).chain(verify).chain(&tool.fallback)
}

/// A read that cannot work would otherwise show only on the day that it is needed.
fn unfit_read(tool: &Tool, lookup: &Lookup, tools: &[Tool]) -> Option<Problem> {
    let read = tools.iter().find(|read| read.name == lookup.tool)?;
    let is_fallback = tool.fallback.as_ref().is_some_and(|fallback| std::ptr::eq(fallback, lookup));
    let passes_on = is_fallback && lookup.arguments.is_empty();
    let is_given = |name: &&str| match passes_on {
        true => absence(tool, name).is_none(),
        false => {
            lookup.arguments.iter().any(|(given, _)| read.contract.identifier(given) == read.contract.identifier(name))
        }
    };
    let required = read.contract.offered().root["required"].as_array().into_iter().flatten();
    let lacking = || required.filter_map(|name| name.as_str()).find(|name| !is_given(name));
    let fault = (passes_on && read.name == tool.name)
        .then(|| "a tool is no fallback for itself".to_owned())
        .or_else(|| lookup.arguments.iter().find_map(|(name, _)| absence(read, name)))
        .or_else(|| lacking().map(|name| format!("{} needs the argument `{name}`", read.name)))?;
    Some(lookup.place.problem(Severity::Warning, fault))
}

/// All but the arguments of lookups.
fn expressions(tool: &Tool) -> impl Iterator<Item = (&Expression, &Place)> {
    let (safeguards, verify) = (&tool.safeguards, tool.repeats.verify.as_ref());
    let in_rules =
        safeguards.rules.iter().flat_map(|rule| rule.expressions().map(|expression| (expression, &rule.place)));
    let in_summary =
        safeguards.summary.iter().flat_map(|summary| summary.expressions()).zip(safeguards.place.iter().cycle());
    let in_reads = reads(tool)
        .skip(safeguards.lookups.len())
        .flat_map(|read| read.arguments.iter().map(|(_, value)| (value, &read.place)));
    in_rules.chain(in_summary).chain(in_reads).chain(verify.map(|verify| (&verify.took_effect, &verify.read.place)))
}

fn absence(tool: &Tool, argument: &str) -> Option<String> {
    let schema = &tool.contract.checked().root;
    let known = schema["properties"]
        .as_object()
        .filter(|known| schema["additionalProperties"] == false && !known.contains_key(argument))?;
    Some(format!("{} has no argument `{argument}`{}", tool.name, hint(argument, known.keys())))
}

fn unmeetable_steps(tool: &Tool, roles: &Roles, callers: &[Arc<Caller>], issuers: &[Issuer]) -> Vec<Problem> {
    let safeguards = &tool.safeguards;
    let of_rules = safeguards
        .rules
        .iter()
        .filter_map(|rule| if let Effect::Approve(chain) = &rule.effect { Some((chain, &rule.place)) } else { None });
    let of_level = safeguards.chain.iter().zip(&safeguards.place).filter(|_| tool.level == Level::RequireConfirm);
    let fault = |name: &str, quorum: usize| {
        let is_holder = |caller: &&Arc<Caller>| {
            caller.kind == CallerKind::Person && caller.roles.iter().any(|role| role.name == name)
        };
        let (holders, is_issued) = (
            callers.iter().filter(is_holder).count(),
            issuers.iter().any(|issuer| issuer.kind == CallerKind::Person && issuer.role(name).is_some()),
        );
        if !roles.get(name)?.approve.cover(tool) {
            return Some(format!("the role `{name}` must agree to {}, but has no `approve` for it", tool.name));
        }
        (holders < quorum && !is_issued)
            .then(|| format!("{quorum} of `{name}` must agree, but the people with that role number {holders}"))
    };
    let steps = of_rules.chain(of_level).flat_map(|(chain, place)| chain.steps.iter().map(move |step| (step, place)));
    steps
        .filter_map(|(step, place)| Some(place.problem(Severity::Warning, fault(step.role.as_ref()?, step.quorum)?)))
        .collect()
}

fn error(place: &Place, message: String) -> Problem {
    place.problem(Severity::Error, message)
}

fn hint<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> String {
    nearest_hint(name, known.map(String::as_str))
}
