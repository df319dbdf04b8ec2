//! Where a tool's values must come from: `origin`, `url_origin`, and what follows if they do not.

use std::sync::Arc;

use reach_core::FieldNames;
use serde_json::json;

use crate::problem::Place;
use crate::{Fields, Key, Keys, Patterns, Setting, Shape};

/// The keys of a receptor or an operation that [`Origins`] are read from.
pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new("url_origin", SOURCES, "Where each web address must come from, in the arguments that have no `origin`."),
    Key::new("unknown_origin", Shape::Choice(&REMEDIES), "What becomes of a call with a value that has no such origin.")
        .default("hold"),
    Key::new(
        "guard_sensitive",
        Shape::Boolean,
        "Whether a call is held if it carries a value from a `sensitive` field that the session read with another tool.",
    )
    .default("false"),
]);

/// What [`Source::read_all`] reads.
pub(crate) const SOURCES: Shape = Shape::Titled {
    title: "origins",
    description: "A list of `user`, `TOOL` and `TOOL.FIELD`, where `*` in a tool's name stands for any text.",
    shape: &Shape::List(&Shape::Refined(&Shape::Text, || json!({ "examples": ["user"] }))),
};

const REMEDIES: [(&str, Remedy); 3] = [("hold", Remedy::Hold), ("ask", Remedy::Ask), ("deny", Remedy::Deny)];

const USER: &str = "user";

/// What one tool demands of its values.
#[derive(Debug, Clone)]
pub struct Origins {
    /// The arguments that have an `origin`, each by the names that lead to it.
    pub arguments: Vec<(Vec<String>, Vec<Source>)>,
    /// The origins of the web addresses in all other arguments, if those are checked.
    pub urls: Option<Vec<Source>>,
    /// What becomes of a call with a value that has none of its origins.
    pub remedy: Remedy,
    /// Whether sensitive values from other tools need approval to leave through this one.
    pub guards_sensitive: bool,
}

/// One place from which a value may come.
#[derive(Debug, Clone)]
pub enum Source {
    /// The user's own words.
    User,
    /// A result.
    Result(Arc<ResultSource>),
}

/// A field in the results of some tools.
#[derive(Debug)]
pub struct ResultSource {
    /// As it is written, which is also the name under which its values are remembered.
    pub written: String,
    /// The tools.
    pub tools: Patterns,
    /// The field's dotted name. Without one, it is the result itself or its items.
    pub field: Option<String>,
    pub(crate) place: Place,
}

/// What becomes of a call with a value of no known origin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// It waits for any approver.
    Hold,
    /// The model is told where to get a real value.
    Ask,
    /// It is refused.
    Deny,
}

impl Default for Origins {
    fn default() -> Self {
        Self {
            arguments: Vec::new(),
            urls: None,
            remedy: KEYS.default_of("unknown_origin", |remedy| remedy.choice(&REMEDIES)),
            guards_sensitive: KEYS.default_of("guard_sensitive", |flag| flag.boolean()),
        }
    }
}

impl Origins {
    /// These, with what a receptor or an operation says instead.
    pub(crate) fn overridden_by(&self, fields: &Fields<'_>) -> Self {
        let remedy = fields.get("unknown_origin").and_then(|remedy| remedy.choice(&REMEDIES));
        Self {
            arguments: Vec::new(),
            urls: fields.get("url_origin").map(Source::read_all).or_else(|| self.urls.clone()),
            remedy: remedy.unwrap_or(self.remedy),
            guards_sensitive: fields.boolean("guard_sensitive").unwrap_or(self.guards_sensitive),
        }
    }

    /// Whether any value needs an origin.
    pub fn are_demanded(&self) -> bool {
        !self.arguments.is_empty() || self.urls.is_some()
    }

    /// Whether a call's values are looked at at all.
    pub fn are_traced(&self) -> bool {
        self.are_demanded() || self.guards_sensitive
    }

    /// Every source that is named.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.arguments.iter().flat_map(|(_, sources)| sources).chain(self.urls.iter().flatten())
    }
}

impl Source {
    pub(crate) fn read_all(list: Setting<'_>) -> Vec<Self> {
        list.list().into_iter().filter_map(Self::read).collect()
    }

    fn read(item: Setting<'_>) -> Option<Self> {
        let written = item.text()?;
        if written == USER {
            return Some(Self::User);
        }
        let (tools, field) = match written.split_once('.') {
            Some((tools, field)) => {
                let wanted = "`user`, `TOOL` or `TOOL.FIELD`, such as crm__search_contacts.email";
                (tools, Some(FieldNames::dotted(field).or_else(|| item.must_be(wanted))?))
            }
            None => (written, None),
        };
        let source =
            ResultSource { written: written.to_owned(), tools: Patterns::of(tools), field, place: item.place() };
        Some(Self::Result(Arc::new(source)))
    }

    /// The results that it names, unless it is the user.
    pub fn result(&self) -> Option<&Arc<ResultSource>> {
        match self {
            Self::User => None,
            Self::Result(source) => Some(source),
        }
    }
}
