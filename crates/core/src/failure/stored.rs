//! A failure as the store keeps it. This is part of the store's format.
//!
//! It has its English sentences beside its parts. They stand in where it has no parts, as in format 1, or parts that
//! this version does not know. So the tables of sentences are free to change.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Advice, Code, Failure, Message, json};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredFailure {
    code: Code,
    message: String,
    suggestion: String,
    retryable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// The message and the advice.
    #[serde(default, deserialize_with = "json::exact")]
    parts: Value,
}

impl From<Failure> for StoredFailure {
    fn from(failure: Failure) -> Self {
        Self {
            code: failure.code,
            message: failure.message.to_string(),
            suggestion: failure.advice.to_string(),
            retryable: failure.retryable,
            retry_after_ms: failure.retry_after_ms,
            url: failure.url,
            parts: json!([failure.message, failure.advice]),
        }
    }
}

impl From<StoredFailure> for Failure {
    fn from(stored: StoredFailure) -> Self {
        let (message, advice) = Deserialize::deserialize(&stored.parts).unwrap_or_else(|_| {
            (whole_sentence(stored.code, stored.message), Advice::Text { text: stored.suggestion })
        });
        Self {
            retryable: stored.retryable,
            retry_after_ms: stored.retry_after_ms,
            url: stored.url,
            ..Self::new(stored.code, message, advice)
        }
    }
}

/// Nobody can tell where an upstream's words begin in a finished sentence, so all of it counts as a quote.
fn whole_sentence(code: Code, text: String) -> Message {
    if code.quotes_upstream() { Message::Quoted { words: text.into() } } else { Message::Text { text } }
}
