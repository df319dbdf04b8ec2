//! What a request has come to so far. The caller keeps it, so any process can take the answer to a question.
//!
//! It needs no signature: it holds only what the caller could send as a call, and all of it is checked again.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reach_catalog::Tool;
use reach_core::text::bytes;
use reach_core::{Question, json, work};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::SearchError;
use crate::finder::check_query;

const MAX_QUESTIONS: usize = 20;

/// The longest continuation, in bytes. No door has counted the values inside it.
const MAX_CONTINUATION: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Conversation {
    /// The request, and then each question and its answer.
    pub(super) turns: Vec<String>,
    /// The call that the last question was about.
    pub(super) draft: Option<Draft>,
    pub(super) reasons: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Draft {
    pub(super) tool: String,
    #[serde(deserialize_with = "reach_core::json::exact")]
    pub(super) arguments: Value,
    /// The first field that was asked about.
    pub(super) field: String,
}

impl Conversation {
    /// Goes on from `continuation`, or starts afresh, with `words` as the user's next turn.
    pub(super) fn resume(continuation: Option<&str>, words: String) -> Result<Self, SearchError> {
        let mut conversation = match continuation {
            None | Some("") => Self::default(),
            Some(text) if text.len() > MAX_CONTINUATION => {
                let limit = bytes(MAX_CONTINUATION);
                return Err(SearchError::Invalid(format!(
                    "`continuation` is longer than the limit of {limit}; begin again."
                )));
            }
            Some(text) => work::aside_if(work::is_large(&text), || Self::decode(text)).ok_or_else(|| {
                SearchError::Invalid("`continuation` is not one that a question came with.".to_owned())
            })?,
        };
        if conversation.turns.len() > 2 * MAX_QUESTIONS {
            return Err(SearchError::Invalid(format!(
                "The request is past the limit of {MAX_QUESTIONS} questions; begin again."
            )));
        }
        conversation.turns.push(words);
        Ok(conversation)
    }

    fn decode(continuation: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(continuation).ok()?;
        let decoded: Self = serde_json::from_slice(&bytes).ok()?;
        let ends_in_question =
            decoded.turns.len().is_multiple_of(2) && !decoded.turns.is_empty() && decoded.draft.is_some();
        let has_valid_words = decoded.turns.iter().step_by(2).all(|turn| check_query(turn).is_ok());
        if ends_in_question && has_valid_words { Some(decoded) } else { None }
    }

    /// Adds `questions` as the next turn, and returns the continuation that the caller sends back with the answer.
    pub(super) fn suspend(mut self, tool: &Tool, arguments: Value, questions: &[Question]) -> String {
        self.turns.push(questions.iter().map(|question| question.question.as_str()).collect::<Vec<_>>().join("\n"));
        self.draft =
            questions.first().map(|first| Draft { tool: tool.name.clone(), arguments, field: first.field.clone() });
        BASE64_URL_SAFE_NO_PAD.encode(json::compact(&self))
    }

    /// What the user said first.
    pub(super) fn request(&self) -> &str {
        self.turns.first().map_or("", String::as_str)
    }

    /// All that they said.
    pub(super) fn all_words(&self) -> String {
        self.turns.iter().step_by(2).map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    /// Starts afresh if `tool` is not the one that was asked about, since such an answer is a new request.
    pub(super) fn turn_to(&mut self, tool: &Tool) {
        if self.draft.as_ref().is_some_and(|draft| draft.tool != tool.name) {
            self.turns = vec![self.all_words()];
        }
    }

    /// What they said last.
    pub(super) fn answer(&self) -> &str {
        self.turns.last().map_or("", |words| words.trim())
    }
}
