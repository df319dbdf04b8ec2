//! What a caller is told of a write that repeats an earlier one.

use jiff::Timestamp;
use reach_catalog::{Catalog, Tool};
use reach_core::text::sentences;
use reach_core::{
    ActionResult, Advice, Call, Code, Failure, Language, Message, Outcome, Question, State, Status, names,
};
use serde_json::json;

use crate::stages::arguments;
use crate::stages::stop::Stop;

/// What marks a result as that of an earlier call.
pub(crate) struct Replay {
    first_called_at: Timestamp,
    note: String,
}

impl Replay {
    pub(crate) fn of(catalog: &Catalog, first: &Call) -> Self {
        let id = &first.id;
        let at = first.received_at;
        let mut note = format!("Nothing was sent now: this is the same write as call {id} of {at:.0}");
        note += match (first.state(), first.status()) {
            (State::Held, _) => ", which still waits for approval. No second approval was asked for.",
            (State::Running | State::Waiting, _) => ", which is still under way.",
            (_, Status::Success) if first.hold().is_some() => ", and its result. Nobody was asked to approve it again.",
            _ => ", and its result.",
        };
        if first.status() == Status::Success || first.is_answered() {
            note += &format!(" Only if it must be done once more, {}.", way_to_repeat(catalog, first, id));
        }
        Self { first_called_at: at, note }
    }

    pub(crate) fn mark(self, result: ActionResult) -> ActionResult {
        let note = sentences([Some(self.note.as_str()), result.note.as_deref()]);
        ActionResult { replayed: true, first_called_at: Some(self.first_called_at), note, ..result }
    }
}

/// The end of `call`, which equals `first` and may or may not be meant. `earlier` has what `first` gave.
pub(crate) fn already_done(
    catalog: &Catalog,
    call: &Call,
    first: &Call,
    earlier: Outcome,
    questions: Vec<Question>,
) -> Stop {
    let at = format!("{:.0}", first.changed_at());
    let message = if first.tool == call.tool {
        Message::AlreadyDone { at, call: first.id.clone() }
    } else {
        Message::StepAlreadyDone { tool: first.tool.clone(), at, call: first.id.clone() }
    };
    let way = if call.tool == names::RUN_PLAN {
        Advice::ByDefaults
    } else {
        let asked_about = questions.first().and_then(|question| question.default.as_ref()?.as_str());
        way_to_repeat(catalog, call, asked_about.unwrap_or(&first.id))
    };
    let lead = if earlier.data.is_null() { Advice::Nothing } else { Advice::DataIsEarlierResult };
    let failure = Failure::new(Code::AlreadyDone, message, lead.then(Advice::IfMeant { way: Box::new(way) }));
    Stop::Refused(Box::new(Outcome { error: Some(failure), questions, ..earlier }))
}

/// As much of the outcome of `first` as shows its result.
pub(crate) fn earlier_result(first: &Call) -> Outcome {
    let Outcome { data, moves, media_type, location, .. } = first.outcome().cloned().unwrap_or_default();
    Outcome { data, moves, media_type, location, ..Outcome::default() }
}

/// The question whether the call `id` is to be repeated.
pub(crate) fn repeat_question(catalog: &Catalog, call: &Call, field: String, id: &str) -> Question {
    let language = arguments::language(&catalog.settings, call);
    Question {
        field,
        problem: "The same write has succeeded before.".to_owned(),
        accepts: "the `default`, if the write is to be sent once more".to_owned(),
        question: language
            .pick("This has been done before. Should it be done again?", "这个操作之前已经执行过，要再执行一次吗？")
            .to_owned(),
        choices: Vec::new(),
        default: Some(json!(id)),
    }
}

/// The answer to a `_repeat_of` that names no such call. Another caller's call gets the very answer that an unknown one does.
pub(super) fn no_such_first(language: Language) -> Failure {
    let question = Question {
        field: names::REPEAT_OF.to_owned(),
        problem: "It is not the id of a recent call of this tool with these arguments.".to_owned(),
        accepts: "the call_id of the call that is to be repeated; for a new write, leave it out".to_owned(),
        question: language.pick("Which earlier call should be repeated?", "要重复之前的哪一次调用？").to_owned(),
        choices: Vec::new(),
        default: None,
    };
    Failure { advice: Box::new(Advice::LeaveOutOrCorrect), ..arguments::asking(vec![question]) }
}

/// How to say that `call` is meant although it repeats the call `id`.
fn way_to_repeat(catalog: &Catalog, call: &Call, id: &str) -> Advice {
    let has_own_key = call.claim.key.is_some() && call.repeat_of.is_none();
    match catalog.tool_of(call).map(Tool::takes_repeat_of) {
        Some(true) if has_own_key => Advice::ByRepeatOfAndNewKey { call: id.to_owned() },
        Some(true) => Advice::ByRepeatOf { call: id.to_owned() },
        Some(false) => Advice::ByNewKey,
        None => Advice::ByRepeatOfInSteps,
    }
}
