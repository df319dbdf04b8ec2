//! The words by which a model, or a search, chooses a tool.

use crate::{Fields, Key, Keys, Place, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new("description", Shape::Text, "What the tool does."),
    Key::new("use_when", Shape::Text, "When a model should choose it."),
    Key::new("not_for", Shape::Text, "When a model should choose another."),
    Key::new("examples", Shape::TEXTS, "Requests that it serves."),
]);

/// What is said of one tool or group.
#[derive(Debug)]
pub struct Wording {
    /// What it does.
    pub description: String,
    /// When to choose it.
    pub use_when: Option<String>,
    /// When to choose another.
    pub not_for: Option<String>,
    /// Requests that it serves.
    pub examples: Vec<String>,
    /// Where this is, or would be, written.
    pub place: Place,
}

impl Wording {
    pub(crate) fn read(fields: &Fields<'_>, default: &str) -> Self {
        let trimmed = |key| fields.text(key).map(|text| text.trim().to_owned());
        Self {
            description: trimmed("description").unwrap_or_else(|| default.trim().to_owned()),
            use_when: trimmed("use_when"),
            not_for: trimmed("not_for"),
            examples: fields.list("examples").iter().filter_map(Setting::string).collect(),
            place: fields.owner().place(),
        }
    }

    /// All of it, for a model. When to use a tool comes first, since clients cut long descriptions at the end.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        if let Some(text) = &self.use_when {
            lines.push(format!("Use when: {text}"));
        }
        if let Some(text) = &self.not_for {
            lines.push(format!("Not for: {text}"));
        }
        lines.push(self.description.clone());
        if !self.examples.is_empty() {
            lines.push(format!("Example requests: {}", self.examples.join(" | ")));
        }
        lines.join("\n")
    }

    /// The statements that speak for the tool. `not_for` is made of the very words that should lead elsewhere.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.use_when.as_deref().into_iter().chain([self.description.as_str()])
    }
}
