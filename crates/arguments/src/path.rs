//! Where a value lies within the arguments.

use std::fmt;

use reach_core::text::clip;
use reach_core::work::{self, charge};
use serde_json::Value;

/// The most characters of a name that are written out. A caller chooses the names of a map's members.
const NAME_LENGTH: usize = 128;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step {
    Name(String),
    Index(usize),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Path(pub(crate) Vec<Step>);

impl Path {
    pub(crate) fn from_names(names: &[String]) -> Self {
        Self(names.iter().cloned().map(Step::Name).collect())
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        self.with(Step::Name(name.to_owned()))
    }

    pub(crate) fn with(&self, step: Step) -> Self {
        charge(self.0.len() + self.names().map(|name| work::of_text(name)).sum::<usize>());
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    /// The place with `*` for each index, such as `items[*].quantity`.
    pub(crate) fn for_every_item(&self) -> String {
        self.written(|_| "*".to_owned())
    }

    fn written(&self, write_index: impl Fn(usize) -> String) -> String {
        if self.0.is_empty() {
            return "arguments".to_owned();
        }
        let write = |(position, step): (usize, &Step)| match step {
            Step::Name(name) if position == 0 => clip(name, NAME_LENGTH),
            Step::Name(name) => format!(".{}", clip(name, NAME_LENGTH)),
            Step::Index(index) => format!("[{}]", write_index(*index)),
        };
        self.0.iter().enumerate().map(write).collect()
    }

    /// The value at this place, or null.
    pub(crate) fn within<'a>(&self, root: &'a Value) -> &'a Value {
        self.0.iter().fold(root, |value, step| match step {
            Step::Name(name) => &value[name],
            Step::Index(index) => &value[index],
        })
    }

    /// The names alone, since a rule for a list holds for each of its items.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter_map(|step| match step {
            Step::Name(name) => Some(name),
            Step::Index(_) => None,
        })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.written(|index| index.to_string()))
    }
}
