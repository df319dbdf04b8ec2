//! Routing without a model: the best tool is taken, and the user is asked for its arguments one by one.

use reach_core::text::{clip, one_line};
use reach_core::{Language, Question};
use serde_json::{Value, json};

use super::conversation::Draft;
use super::{Chooser, NOTHING_RELEVANT, Pick, Router};

/// The field of the question whether a write is meant.
const CONFIRM: &str = "_confirm";

const YES: [&str; 12] = ["y", "yes", "ok", "true", "是", "是的", "对", "好", "好的", "确认", "确定", "可以"];
const NO: [&str; 7] = ["n", "no", "false", "否", "不", "不是", "不要"];

/// Whether `answer` is a yes, if it is a plain yes or no in English or Chinese.
pub fn yes_or_no(answer: &str) -> Option<bool> {
    let word = answer.trim().trim_end_matches(['.', '!', '。', '！']).to_lowercase();
    if YES.contains(&word.as_str()) {
        Some(true)
    } else if NO.contains(&word.as_str()) {
        Some(false)
    } else {
        None
    }
}

impl<'a> Router<'a> {
    pub(super) fn awaits_confirmation(&self) -> bool {
        self.conversation.draft.as_ref().is_some_and(|draft| draft.field == CONFIRM)
    }

    pub(super) fn follow_ranking(&mut self) -> Option<Pick<'a>> {
        let mut pick = match self.conversation.draft.clone() {
            Some(draft) => self.take_answer(draft)?,
            None => self.take_best()?,
        };
        // A write must be confirmed, since shared words cannot tell "delete them" from "do not delete them".
        if pick.tool.write && pick.prepared.questions.is_empty() && !pick.is_confirmed {
            pick.prepared.questions.push(confirmation(&pick, self.language));
        }
        Some(pick)
    }

    fn take_best(&mut self) -> Option<Pick<'a>> {
        let mut tools = self.preselected.iter().map(|hit| hit.tool);
        let Some(best) = tools.find(|tool| self.ranking.fits() && self.is_relevant(tool)) else {
            self.note(NOTHING_RELEVANT.to_owned());
            return None;
        };
        self.note(format!("{} ranks first.", best.name));
        self.checked(best, json!({}), Chooser::Ranking)
    }

    fn take_answer(&mut self, Draft { tool, mut arguments, field }: Draft) -> Option<Pick<'a>> {
        let Some(tool) = self.preselected(&tool) else {
            self.note("The tool that was asked about is no longer on offer.".to_owned());
            return None;
        };
        let mut before = self.checked(tool, arguments.clone(), Chooser::Ranking)?;
        let answer = self.conversation.answer();
        if field == CONFIRM {
            let Some(agrees) = yes_or_no(answer) else { return Some(before) };
            if !agrees {
                self.note("The user did not agree.".to_owned());
                return None;
            }
            self.note("The user agreed.".to_owned());
            before.is_confirmed = true;
            return Some(before);
        }
        if let Some(question) = before.prepared.questions.iter().find(|question| question.field == field) {
            put(&mut arguments, &field, value_of(answer, question));
        }
        self.checked(tool, arguments, Chooser::Ranking)
    }
}

fn confirmation(pick: &Pick<'_>, language: Language) -> Question {
    let name = &pick.tool.name;
    let arguments = &pick.arguments;
    let what = clip(&one_line(pick.tool.wording.description.lines().next().unwrap_or_default()), 200);
    let question = match language {
        Language::English => format!("{what} Shall I run {name} with {arguments}? (yes or no)"),
        Language::Chinese => format!("{what} 要用 {arguments} 执行 {name} 吗？（是或否）"),
    };
    Question {
        field: CONFIRM.to_owned(),
        problem: format!("{name} changes something, and no model has read the request."),
        accepts: "yes or no".to_owned(),
        question: question.trim_start().to_owned(),
        choices: vec!["yes".into(), "no".into()],
        default: None,
    }
}

/// The value that `answer` gives. Most answers stay text, of which the pipeline's repair makes numbers, lists and dates.
fn value_of(answer: &str, question: &Question) -> Value {
    let is_flag = question.choices.contains(&true.into());
    match (yes_or_no(answer), &question.default) {
        (Some(is_yes), _) if is_flag => is_yes.into(),
        (Some(true), Some(default)) if !question.choices.contains(&answer.into()) => default.clone(),
        _ => answer.into(),
    }
}

fn put(arguments: &mut Value, field: &str, value: Value) {
    let pointer = pointer_to(field);
    let place = pointer.rsplit_once('/').filter(|(owner, _)| arguments.pointer(owner).is_some());
    // A field that leads nowhere is an argument with a dot in its name.
    let (owner, name) = place.unwrap_or(("", field));
    match arguments.pointer_mut(owner) {
        Some(Value::Object(members)) => _ = members.insert(name.to_owned(), value),
        Some(Value::Array(items)) => {
            if let Ok(index) = name.parse::<usize>()
                && let Some(item) = items.get_mut(index)
            {
                *item = value;
            }
        }
        _ => {}
    }
}

/// The JSON Pointer of a field such as `items[0].quantity`.
pub(super) fn pointer_to(field: &str) -> String {
    format!("/{}", field.replace(['.', '['], "/").replace(']', ""))
}
