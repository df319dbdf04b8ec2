//! A recorded failure in Chinese. It is kept as finished sentences, so that it is masked just as the English ones are.

use serde::{Deserialize, Serialize};

use crate::{AuditRecord, Failure, Language, MASK};

/// The sentences of a failure in Chinese. Its JSON form is part of the store's format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Translation {
    pub(crate) message: String,
    pub(crate) suggestion: String,
}

impl Translation {
    pub(crate) fn of(failure: &Failure) -> Self {
        let worded = failure.worded(Language::Chinese);
        Self { message: worded.message, suggestion: worded.suggestion }
    }
}

impl AuditRecord {
    /// The record with its `error` in `language`, if it has that.
    pub fn in_language(mut self, language: Language) -> Self {
        if language == Language::Chinese
            && let Some(error) = &mut self.error
            && let Some(chinese) = self.chinese.take()
        {
            error.message = chinese.message;
            error.suggestion = chinese.suggestion;
        }
        self
    }

    /// Credentials are found by the words around them, so the English may have had one masked that the Chinese has not.
    pub(super) fn drop_less_masked_translation(&mut self) {
        let masks = |message: &str, suggestion: &str| message.matches(MASK).count() + suggestion.matches(MASK).count();
        let in_english = self.error.as_ref().map_or(0, |error| masks(&error.message, &error.suggestion));
        self.chinese.take_if(|chinese| masks(&chinese.message, &chinese.suggestion) < in_english);
    }
}
