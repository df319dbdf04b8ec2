//! Makes a call's arguments final. A new check on arguments goes into [`check`], which every call passes when it
//! arrives. A held or resumed call is not checked again: its arguments are final, and its tool must be unchanged.

use jiff::tz::TimeZone;
use reach_arguments::{Circumstances, Contract, ContractError, Prepared};
use reach_catalog::{Settings, Tool};
use reach_core::text::clip;
use reach_core::work::TooCostly;
use reach_core::{Advice, Call, Code, Failure, Language, Message, Question, json, names};
use serde_json::{Value, json};

/// How many fields a message names.
const LISTED_FIELDS: usize = 10;

/// Binds, repairs and validates `given`, and asks the link whether it can carry the result.
/// What the caller can correct becomes a question; anything else fails the call.
pub(crate) fn check(settings: &Settings, tool: &Tool, call: &Call, given: &Value) -> Result<Prepared, Failure> {
    let circumstances = circumstances(settings, call)?;
    tool.contract.prepare(given, &circumstances, |arguments| tool.link.check(arguments)).map_err(unusable)
}

/// Puts the checked arguments into `call`, and keeps the requested ones beside them if they differ.
pub(crate) fn prepare(settings: &Settings, tool: &Tool, call: &mut Call) -> Result<(), Failure> {
    if tool.takes_repeat_of() {
        call.repeat_of = take_repeat_of(&mut call.arguments);
    }
    let prepared = check(settings, tool, call, &call.arguments)?;
    let arguments = accept(prepared, call)?;
    let requested = match std::mem::replace(&mut call.arguments, arguments) {
        Value::Null => json!({}),
        requested => requested,
    };
    call.requested_arguments = if requested == call.arguments { None } else { Some(requested) };
    Ok(())
}

/// What `contract` alone makes of `given`, for arguments that are not going to be sent as they come out.
pub(crate) fn fit(settings: &Settings, contract: &Contract, call: &Call, given: &Value) -> Result<Prepared, Failure> {
    contract.prepare(given, &circumstances(settings, call)?, |_| Vec::new()).map_err(unusable)
}

/// The prepared arguments, unless they leave questions. Their repairs are noted in `call` either way.
pub(super) fn accept(prepared: Prepared, call: &mut Call) -> Result<Value, Failure> {
    call.repairs.extend(prepared.repairs);
    if prepared.questions.is_empty() { Ok(prepared.arguments.into()) } else { Err(asking(prepared.questions)) }
}

/// The failure of a call that needs the answers to `questions`.
pub(crate) fn asking(questions: Vec<Question>) -> Failure {
    let listed = questions.iter().take(LISTED_FIELDS).map(|question| format!("`{}`", question.field));
    let fields = listed.collect::<Vec<_>>().join(", ");
    let message = if questions.len() > LISTED_FIELDS {
        Message::ManyArgumentsNeeded { fields }
    } else {
        Message::ArgumentsNeeded { fields }
    };
    Failure { questions: questions.into(), ..Failure::new(Code::InvalidArguments, message, Advice::AnswerQuestions) }
}

/// The language in which the user of `call` is asked.
pub(crate) fn language(settings: &Settings, call: &Call) -> Language {
    call.context.language_or(settings.language)
}

fn circumstances<'a>(settings: &Settings, call: &'a Call) -> Result<Circumstances<'a>, Failure> {
    let zone = match &call.context.timezone {
        Some(name) => Some(zone_named(name)?),
        None => settings.zone.clone(),
    };
    Ok(Circumstances {
        caller: &call.caller,
        context: &call.context,
        language: language(settings, call),
        zone,
        now: call.received_at,
    })
}

fn zone_named(name: &str) -> Result<TimeZone, Failure> {
    let unknown =
        |_| Failure::new(Code::InvalidArguments, Message::NoSuchZone { name: clip(name, 200) }, Advice::GiveZone);
    TimeZone::get(name).map_err(unknown)
}

/// The failure of a call whose arguments take too much work to check.
pub(crate) fn too_costly(TooCostly { limit }: TooCostly) -> Failure {
    Failure::new(Code::TooLarge, Message::ArgumentsTooCostly { limit }, Advice::UseSmallerCalls.after_nothing_sent())
}

fn unusable(error: ContractError) -> Failure {
    match error {
        ContractError::Unbound(member) => {
            Failure::new(Code::Forbidden, Message::ContextLacks { member }, Advice::SupplyContext)
        }
        ContractError::UnfitSupply => Failure::new(Code::Internal, Message::UnfitSupply, Advice::TellOperator),
        ContractError::TooCostly(cause) => too_costly(cause),
        ContractError::Schema(why) => {
            Failure::new(Code::Internal, Message::UnusableSchema { why }, Advice::TellOperator)
        }
    }
}

/// Takes `_repeat_of` out of the arguments, which may have come as JSON text.
fn take_repeat_of(arguments: &mut Value) -> Option<String> {
    if let Some(text) = arguments.as_str().filter(|text| text.contains(names::REPEAT_OF))
        && let Ok(parsed) = json::parse(text)
    {
        *arguments = parsed;
    }
    let given = arguments.as_object_mut()?.shift_remove(names::REPEAT_OF)?;
    let id = clip(json::plain(&given).trim(), 100);
    // Models fill an argument that they do not need with null, "null" or nothing.
    if id.is_empty() || id == "null" { None } else { Some(id) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeat_of_is_taken_out_however_it_is_written() {
        let table = [
            (json!({ "n": 1, "_repeat_of": " a " }), Some("a")),
            (json!(r#"{ "n": 1, "_repeat_of": "a" }"#), Some("a")),
            (json!({ "n": 1, "_repeat_of": null }), None),
            (json!({ "n": 1, "_repeat_of": "null" }), None),
            (json!({ "n": 1, "_repeat_of": "" }), None),
            (json!({ "n": 1 }), None),
        ];
        for (mut arguments, expected) in table {
            assert_eq!(take_repeat_of(&mut arguments).as_deref(), expected);
            assert_eq!(arguments, json!({ "n": 1 }));
        }
    }
}
