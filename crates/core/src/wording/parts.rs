//! The values that fill the gaps of a sentence.

use serde::{Deserialize, Serialize};

use super::language::Language;
use crate::{Code, Status};

/// A value in a sentence.
pub(super) trait Part {
    /// The value as it reads in `language`.
    fn word(&self, language: Language) -> String;

    /// Calls `visit` for each quote within the value.
    fn visit_quotes(&mut self, _visit: &mut dyn FnMut(&mut Quote)) {}
}

/// Words that are not the gateway's own. They may name fields that a reader must not see, so they stay apart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quote {
    /// What the upstream said, without the gateway's secrets.
    Words(String),
    /// An operator's message with a call's values filled in. It is meant for the caller, whatever is hidden from that.
    Filled(String),
    /// It is kept from this reader.
    Withheld,
}

/// The end of a sentence: the reason that a person gave, or else a full stop.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reason(pub Option<String>);

/// A sentence that another follows. It gets a full stop if it has none, as when it ends in a quote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Closed<T>(pub Box<T>);

impl Quote {
    /// Whether there are words, and they pass `test`.
    pub fn is(&self, test: impl Fn(&str) -> bool) -> bool {
        matches!(self, Self::Words(words) | Self::Filled(words) if test(words))
    }
}

impl From<String> for Quote {
    fn from(words: String) -> Self {
        Self::Words(words)
    }
}

impl Part for Quote {
    fn word(&self, language: Language) -> String {
        match self {
            Self::Words(words) | Self::Filled(words) => words.clone(),
            Self::Withheld => {
                language.pick("(a message that is withheld from this caller)", "（该消息不向此调用方显示）").to_owned()
            }
        }
    }

    fn visit_quotes(&mut self, visit: &mut dyn FnMut(&mut Quote)) {
        visit(self);
    }
}

impl Part for Reason {
    fn word(&self, language: Language) -> String {
        match &self.0 {
            Some(reason) => format!("{}{reason}", language.pick(": ", "：")),
            None => language.pick(".", "。").to_owned(),
        }
    }
}

impl<T: Part> Part for Closed<T> {
    fn word(&self, language: Language) -> String {
        let sentence = self.0.word(language);
        if sentence.ends_with(['.', '!', '?', '。', '！', '？']) {
            sentence
        } else {
            sentence + language.pick(".", "。")
        }
    }

    fn visit_quotes(&mut self, visit: &mut dyn FnMut(&mut Quote)) {
        self.0.visit_quotes(visit);
    }
}

impl Part for Status {
    fn word(&self, _: Language) -> String {
        self.as_str().to_owned()
    }
}

impl<T: Part> Part for Box<T> {
    fn word(&self, language: Language) -> String {
        T::word(self, language)
    }

    fn visit_quotes(&mut self, visit: &mut dyn FnMut(&mut Quote)) {
        T::visit_quotes(self, visit);
    }
}

macro_rules! same_in_every_language {
    ($($part:ty),*) => {$(
        impl Part for $part {
            fn word(&self, _: Language) -> String {
                self.to_string()
            }
        }
    )*};
}

same_in_every_language!(String, Code, u32, u64, usize);
