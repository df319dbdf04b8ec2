//! The words by which a model, or a search, chooses a tool.

use crate::{Fields, Place, Setting};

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
            examples: fields.list("examples").iter().filter_map(Setting::text).map(str::to_owned).collect(),
            place: fields.owner().place(),
        }
    }

    /// All of it, for a model. When to use a tool comes first, since clients cut long descriptions at the end.
    pub fn text(&self) -> String {
        let lines = [
            self.use_when.as_ref().map(|text| format!("Use when: {text}")),
            self.not_for.as_ref().map(|text| format!("Not for: {text}")),
            Some(self.description.clone()),
            (!self.examples.is_empty()).then(|| format!("Example requests: {}", self.examples.join(" | "))),
        ];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// The statements that speak for the tool. `not_for` is made of the very words that should lead elsewhere.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.use_when.as_deref().into_iter().chain([self.description.as_str()])
    }
}
