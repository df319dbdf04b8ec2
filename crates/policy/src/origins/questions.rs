//! What a model is told of a value without an origin, where the operator does not have the call held.

use reach_catalog::{Remedy, ResultSource, Source, Tool};
use reach_core::{Advice, Call, Code, Failure, Language, Message, Origin, Provenance, Question};

use crate::Access;

/// How many tools are named for one source.
const NAMED_TOOLS: usize = 5;

/// How many values are asked about.
const MOST_QUESTIONS: usize = 10;

/// The end of `call`, if it has a value of no known origin and is not to be held for that.
pub(crate) fn refusal(access: &Access<'_>, tool: &Tool, call: &Call) -> Option<Failure> {
    let unknown: Vec<&Provenance> =
        call.origins.iter().filter(|found| found.origin == Origin::Unknown).take(MOST_QUESTIONS).collect();
    let mut arguments: Vec<String> = unknown.iter().map(|found| format!("`{}`", found.argument)).collect();
    arguments.dedup();
    let message = Message::NoKnownOrigin { fields: arguments.join(", ") };
    match tool.safeguards.origins.remedy {
        _ if unknown.is_empty() => None,
        Remedy::Hold => None,
        Remedy::Deny => Some(Failure::new(Code::Forbidden, message, Advice::TellUserWhy)),
        Remedy::Ask => {
            let language = call.context.language_or(access.catalog.settings.language);
            let questions = unknown.iter().map(|found| question(access, tool, found, language)).collect();
            Some(Failure { questions, ..Failure::new(Code::InvalidArguments, message, Advice::UseKnownValue) })
        }
    }
}

fn question(access: &Access<'_>, tool: &Tool, found: &Provenance, language: Language) -> Question {
    let Provenance { argument, value, .. } = found;
    let origins = &tool.safeguards.origins;
    let is_its_own = |names: &[String]| format!("{}.", names.join(".")).starts_with(&format!("{argument}."));
    let own = origins.arguments.iter().find(|(names, _)| is_its_own(names)).map(|(_, sources)| sources);
    let sources = own.or(origins.urls.as_ref()).into_iter().flatten();
    let ways: Vec<String> = sources.filter_map(|source| way_to(access, source)).collect();
    let what = if own.is_some() { "a value" } else { "text in which each web address is one" };
    Question {
        field: argument.clone(),
        problem: found.sentence(),
        accepts: if ways.is_empty() {
            format!("{what} that a person has approved")
        } else {
            format!("{what} {}", ways.join(", or "))
        },
        question: language.pick(
            format!("It is not clear where \"{value}\" came from. What should {argument} be? Please write it out."),
            format!("无法确认“{value}”的来源。{argument} 应该是什么？请完整写出。"),
        ),
        choices: Vec::new(),
        default: None,
    }
}

/// How the caller can come by a value from `source`, if it can.
fn way_to(access: &Access<'_>, source: &Source) -> Option<String> {
    let Source::Result(source) = source else {
        return access.caller.may_relay_confirmation.then(|| "that the user has written".to_owned());
    };
    let tools = tools_for(access, source);
    let field = source.field.as_ref().map(|field| format!(" as `{field}`")).unwrap_or_default();
    (!tools.is_empty()).then(|| format!("that {} gives{field}", tools.join(" or ")))
}

/// The caller's tools that `source` names. Reads come first, since trying one does no harm.
fn tools_for<'a>(access: &Access<'a>, source: &ResultSource) -> Vec<&'a str> {
    let mut tools: Vec<_> =
        access.catalog.tools().filter(|tool| source.tools.cover(tool) && access.may_call(tool)).collect();
    tools.sort_by_key(|tool| tool.write);
    tools.into_iter().take(NAMED_TOOLS).map(|tool| tool.name.as_str()).collect()
}
