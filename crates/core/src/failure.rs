//! The one closed failure type that reaches callers.

mod code;
mod stored;
#[cfg(test)]
mod tests;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::code::Code;
use self::stored::StoredFailure;
use crate::{Advice, Language, Message, Question, Quote, millis};

/// Why a call did not succeed. It has no words until [`Failure::worded`] gives it those of a reader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFailure", into = "StoredFailure")]
pub struct Failure {
    /// The stable name of the cause.
    pub code: Code,
    /// What happened.
    pub message: Box<Message>,
    /// What to do next.
    pub advice: Box<Advice>,
    /// Whether sending the same call again is safe and may help.
    pub retryable: bool,
    /// How long to wait before that, if it is known.
    pub retry_after_ms: Option<u64>,
    /// A page that the user must open first.
    pub url: Option<String>,
    /// What another agent asks for. The outcome takes these over.
    pub questions: Box<[Question]>,
}

/// Why a call did not succeed, in a form that a model can act on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Failure")]
pub struct WordedFailure {
    /// The stable name of the cause.
    pub code: Code,
    /// What happened.
    pub message: String,
    /// What to do next.
    pub suggestion: String,
    /// Whether sending the same call again is safe and may help.
    pub retryable: bool,
    /// How long to wait before that, if it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
    /// A page that the user must open first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl Failure {
    /// A failure that repeating the call will not cure.
    pub fn new(code: Code, message: Message, advice: Advice) -> Self {
        Self {
            code,
            message: Box::new(message),
            advice: Box::new(advice),
            retryable: false,
            retry_after_ms: None,
            url: None,
            questions: Box::default(),
        }
    }

    /// A refusal that will pass after `wait`.
    pub fn for_now(code: Code, message: Message, wait: Duration) -> Self {
        let wait_ms = millis(wait).max(1);
        let advice = Advice::TryAgainNotBefore { seconds: wait_ms.div_ceil(1000) };
        let failure = Self::new(code, message, advice.after_nothing_sent());
        Self { retry_after_ms: Some(wait_ms), ..failure.retryable() }
    }

    /// The failure of a write that may have taken effect.
    pub fn in_doubt(message: Message, is_safe_to_repeat: bool) -> Self {
        if is_safe_to_repeat {
            Self::new(Code::OutcomeUnknown, message, Advice::MayHaveRunRepeat).retryable()
        } else {
            Self::new(Code::OutcomeUnknown, message, Advice::MayHaveRunStop)
        }
    }

    /// Marks the failure as one that may pass.
    pub fn retryable(self) -> Self {
        Self { retryable: true, ..self }
    }

    /// Adds a sentence to the message.
    pub fn adding(self, sentence: Message) -> Self {
        Self { message: Box::new(self.message.then(sentence)), ..self }
    }

    /// Calls `visit` for each quote of an upstream, so that it can be masked or withheld.
    pub fn for_each_quote(&mut self, mut visit: impl FnMut(&mut Quote)) {
        self.message.for_each_quote(&mut visit);
        self.advice.for_each_quote(&mut visit);
    }

    /// The failure as a reader of `language` is shown it.
    pub fn worded(&self, language: Language) -> WordedFailure {
        WordedFailure {
            code: self.code,
            message: self.message.in_language(language),
            suggestion: self.advice.in_language(language),
            retryable: self.retryable,
            retry_after_ms: self.retry_after_ms,
            url: self.url.clone(),
        }
    }
}
