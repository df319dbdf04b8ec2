//! The faults of policy that show only once every tool, role and caller is known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reach_core::Step;
use reach_core::text::nearest_hint;

use crate::callers::Roles;
use crate::problem::Place;
use crate::{
    Budget, Caller, CallerKind, Chain, Effect, Expression, History, Issuer, Level, Lookup, Per, Problem, Severity,
    Source, Tool,
};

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

pub(crate) fn cross_check(
    tools: &[Tool],
    budgets: &[Budget],
    roles: &Roles,
    callers: &[Arc<Caller>],
    issuers: &[Issuer],
) -> Vec<Problem> {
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
        problems.extend(tool.safeguards.lookups.iter().filter_map(|lookup| check_circle(lookup, tool)));
        problems.extend(tool.safeguards.histories_used().flat_map(|history| check_history(history, tools)));
        let budgets =
            || budgets.iter().filter(|budget| budget.coverage.tools.as_ref().is_none_or(|named| named.cover(tool)));
        problems.extend(budgets().flat_map(|budget| check_budget(budget, tool)));
        let of_budgets = budgets().filter_map(|budget| Some((budget.chain.as_ref()?, &budget.place)));
        for (chain, place) in chains(tool).into_iter().chain(of_budgets) {
            let faults = chain.steps.iter().filter_map(|step| step_fault(step, tool, roles, callers, issuers));
            problems.extend(faults.map(|fault| place.problem(Severity::Warning, fault)));
        }
    }
    problems.extend(check_words_can_count(tools, callers));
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
    for history in safeguards.histories_used() {
        found.extend(history.expressions().map(|expression| (expression, &history.place)));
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
    for name in lookups_needed([expression], tool) {
        let Some(lookup) = tool.safeguards.lookup(name) else {
            faults.push(format!("{} has no lookup `{name}`", tool.name));
            continue;
        };
        for argument in lookup.expressions().flat_map(|value| value.members_of("args")) {
            optional.note(&lookup.place, tool, argument);
        }
    }
    for path in expression.paths_within(&["history"]) {
        faults.extend(history_fault(&path, tool));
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

/// The names of the lookups that `expressions` use, and of those that these use in turn.
fn lookups_needed<'a>(expressions: impl IntoIterator<Item = &'a Expression>, tool: &'a Tool) -> BTreeSet<&'a str> {
    let mut needed = BTreeSet::new();
    let mut unread: Vec<&Expression> = expressions.into_iter().collect();
    while let Some(expression) = unread.pop() {
        for name in expression.members_of("lookups").filter(|name| needed.insert(*name)) {
            unread.extend(tool.safeguards.lookup(name).into_iter().flat_map(Lookup::expressions));
        }
    }
    needed
}

fn check_circle(lookup: &Lookup, tool: &Tool) -> Option<Problem> {
    let needs_itself = lookups_needed(lookup.expressions(), tool).contains(lookup.name.as_str());
    needs_itself.then(|| error(&lookup.place, format!("the lookup `{}` needs its own result", lookup.name)))
}

/// Why `path` leads nowhere in the variable `history`.
fn history_fault(path: &[String], tool: &Tool) -> Option<String> {
    let members = History::MEMBERS.join(", ");
    match path {
        [name, ..] if tool.safeguards.history(name).is_none() => Some(format!("{} has no history `{name}`", tool.name)),
        [_, member, ..] if History::MEMBERS.contains(&member.as_str()) => None,
        _ => Some(format!("write `history.NAME.MEMBER`, where the member is one of {members}")),
    }
}

/// Checks that the tools of `history` have the arguments that it goes by. It would never find a call otherwise.
fn check_history(history: &History, tools: &[Tool]) -> Vec<Problem> {
    let named = tools.iter().filter(|tool| history.tools.cover(tool));
    let faults =
        named.flat_map(|tool| history.arguments.iter().filter_map(|(name, _)| undeclared_argument(tool, name)));
    faults.map(|fault| error(&history.place, fault)).collect()
}

/// Checks that `tool` has the arguments that `budget` counts, or counts apart by.
fn check_budget(budget: &Budget, tool: &Tool) -> Vec<Problem> {
    let of_amount =
        budget.amount.iter().flat_map(|amount| amount.members_of("args").filter(|name| !amount.asks_for("args", name)));
    let of_per = budget.coverage.per.iter().filter_map(|per| match per {
        Per::Argument(names) => names.first().map(String::as_str),
        _ => None,
    });
    let faults = of_amount.chain(of_per).filter_map(|name| undeclared_argument(tool, name));
    faults.map(|fault| error(&budget.place, fault)).collect()
}

/// Warns if a tool names the user as an origin, but no agent's report of their words is believed.
fn check_words_can_count(tools: &[Tool], callers: &[Arc<Caller>]) -> Option<Problem> {
    let may_count = callers.iter().any(|caller| caller.may_relay_confirmation);
    let names_user = |tool: &&Tool| tool.safeguards.origins.sources().any(|source| matches!(source, Source::User));
    let place = tools.iter().find(names_user).filter(|_| !may_count)?.safeguards.place.as_ref()?;
    let message = "the origin `user` never holds, since no agent has `may: [relay_confirmation]`";
    Some(place.problem(Severity::Warning, message.to_owned()))
}

/// Says so if the schema of `tool` does not name `argument`, even if it takes any.
fn undeclared_argument(tool: &Tool, argument: &str) -> Option<String> {
    let known = tool.contract.checked().root["properties"].as_object()?;
    let hint = || hint(argument, known.keys());
    (!known.contains_key(argument)).then(|| format!("{} has no argument `{argument}`{}", tool.name, hint()))
}

/// Says so if `tool` cannot have `argument`.
fn missing_argument(tool: &Tool, argument: &str) -> Option<String> {
    let is_closed = tool.contract.checked().root["additionalProperties"] == false;
    undeclared_argument(tool, argument).filter(|_| is_closed)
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
