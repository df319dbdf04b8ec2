//! The languages that the gateway speaks.

/// The language of questions and failures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Language {
    /// For every locale but Chinese ones.
    #[default]
    English,
    /// Simplified Chinese.
    Chinese,
}

impl Language {
    /// The language for a locale such as `zh-CN` or `en_GB`.
    pub fn of(locale: &str) -> Self {
        match locale.split(['-', '_']).next() {
            Some(language) if language.eq_ignore_ascii_case("zh") => Self::Chinese,
            _ => Self::English,
        }
    }

    /// The one of the two that is in this language.
    pub fn pick<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }
}

/// A text that is made once, and read later by people of either language. This is part of the store's format.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Bilingual {
    /// In English.
    pub english: String,
    /// In Chinese.
    pub chinese: String,
}

impl Bilingual {
    /// What `word` gives for each language.
    pub fn of(word: impl Fn(Language) -> String) -> Self {
        Self { english: word(Language::English), chinese: word(Language::Chinese) }
    }

    /// The one in `language`.
    pub fn in_language(&self, language: Language) -> &str {
        language.pick(&self.english, &self.chinese)
    }
}
