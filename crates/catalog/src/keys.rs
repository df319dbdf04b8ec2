//! The terms in which a reader declares its settings.
//!
//! Each reader has a table of [`Keys`] beside it. [`Fields`] takes a key's range and default from that
//! table, and [`json_schema`](crate::json_schema) writes the same table out for editors and for the reference.

use std::fmt;
use std::path::Path;

use serde_json::Value;

use crate::node::Node;
use crate::problem::Report;
use crate::{Fields, Setting};

/// The keys of one map.
#[derive(Debug)]
pub struct Keys {
    own: &'static [Key],
    included: &'static [&'static Keys],
    exactly_one_of: &'static [&'static str],
}

/// One setting.
#[derive(Debug, Clone, Copy)]
pub struct Key {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) description: &'static str,
    default: Option<&'static str>,
    pub(crate) example: Option<&'static str>,
    pub(crate) is_required: bool,
    pub(crate) needs: &'static [&'static str],
    pub(crate) excludes: &'static [&'static str],
}

/// What a value may be. Shapes such as [`Shape::DURATION`] are defined beside the code that reads them.
#[derive(Debug, Clone, Copy)]
pub enum Shape {
    /// Anything.
    Any,
    /// Any text.
    Text,
    /// Text that matches this regular expression.
    Pattern(&'static str),
    /// `true` or `false`.
    Boolean,
    /// Only `true`, or only `false`.
    Only(bool),
    /// Only this word.
    Word(&'static str),
    /// One of these words.
    Words(&'static [&'static str]),
    /// One of the words in the table that the reader gives to [`Setting::choice`].
    Choice(&'static dyn Choices),
    /// A whole number from the first bound to the second. `u64::MAX` stands for no bound.
    Count(u64, u64),
    /// A number from the first bound to the second.
    Number(f64, f64),
    /// A list. A single value stands for a list of one, and an empty value for an empty list.
    List(&'static Shape),
    /// A list with at least one item. A single value stands for a list of one.
    NonEmptyList(&'static Shape),
    /// A list that must be written as a list.
    Array(&'static Shape),
    /// A map with fixed keys.
    Map(&'static Keys),
    /// A map whose keys the user chooses.
    Entries(&'static Shape),
    /// A map whose keys the user chooses to match this regular expression.
    NamedEntries(&'static str, &'static Shape),
    /// Any of these.
    Either(&'static [Shape]),
    /// A shape with further keywords of JSON Schema. They are for editors: the reader makes its own check.
    Refined(&'static Shape, fn() -> Value),
    /// A shape that the reference explains once, under its own heading.
    Titled {
        /// The heading.
        title: &'static str,
        /// The explanation, which may be empty.
        description: &'static str,
        /// The shape.
        shape: &'static Shape,
    },
}

/// A table of words, each with the value that it stands for.
pub trait Choices {
    /// The words.
    fn words(&self) -> Vec<&'static str>;
}

impl Keys {
    /// A map with these keys.
    pub const fn new(own: &'static [Key]) -> Self {
        Self { own, included: &[], exactly_one_of: &[] }
    }

    /// Adds keys that other readers declare.
    pub const fn including(self, included: &'static [&'static Keys]) -> Self {
        Self { included, ..self }
    }

    /// Says that the map has exactly one of these keys.
    pub const fn exactly_one_of(self, names: &'static [&'static str]) -> Self {
        Self { exactly_one_of: names, ..self }
    }

    /// What `read` makes of the default of the key `name`.
    ///
    /// # Panics
    /// If there is no such key, or it has no default that `read` takes.
    pub fn default_of<T>(&'static self, name: &str, read: impl Fn(Setting<'_>) -> Option<T>) -> T {
        read_default(name, self.find(name), read)
    }

    /// What `read` makes of a map in which none of these keys is set.
    pub fn read_defaults<T>(&'static self, read: impl FnOnce(&Fields<'_>) -> T) -> T {
        let report = Report::new(Path::new(""));
        let mut fields = Fields::none(Setting::root(&Node::EMPTY, &Shape::Any, &report));
        fields.declare(vec![self]);
        read(&fields)
    }

    pub(crate) fn find(&self, name: &str) -> Option<&'static Key> {
        let own = self.own.iter().find(|key| key.name == name);
        own.or_else(|| self.included.iter().find_map(|keys| keys.find(name)))
    }

    /// The keys of which the map has exactly one, as it or an included table says.
    pub(crate) fn exclusive_names(&self) -> Vec<&'static str> {
        let included = self.included.iter().flat_map(|keys| keys.exclusive_names());
        self.exactly_one_of.iter().copied().chain(included).collect()
    }

    /// Its own keys, and then the included ones.
    pub(crate) fn all(&self) -> Vec<&'static Key> {
        let included = self.included.iter().flat_map(|keys| keys.all());
        self.own.iter().chain(included).collect()
    }
}

impl Key {
    /// An optional key. Editors and the reference show its `description`.
    pub const fn new(name: &'static str, shape: Shape, description: &'static str) -> Self {
        Self { name, shape, description, default: None, example: None, is_required: false, needs: &[], excludes: &[] }
    }

    /// Gives it a default, spelled as in a settings file: `25s`, `64` or `false`.
    pub const fn default(self, written: &'static str) -> Self {
        Self { default: Some(written), ..self }
    }

    /// Gives it a value that editors suggest.
    pub const fn example(self, text: &'static str) -> Self {
        Self { example: Some(text), ..self }
    }

    /// Says that it must be there. The reader asks for it with [`Fields::require`].
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    /// Says that these keys must stand beside it.
    pub const fn needs(self, names: &'static [&'static str]) -> Self {
        Self { needs: names, ..self }
    }

    /// Says that these keys must not stand beside it.
    pub const fn excludes(self, names: &'static [&'static str]) -> Self {
        Self { excludes: names, ..self }
    }

    pub(crate) fn default_value(&self) -> Option<Value> {
        let written = self.default?;
        Some(reach_core::json::parse(written).unwrap_or_else(|_| written.into()))
    }
}

/// What `read` makes of the default of `key`, which is the declaration of `name`.
#[expect(clippy::panic, reason = "no input has a part in this fault, so any test that reads the key meets it")]
pub(crate) fn read_default<T>(name: &str, key: Option<&'static Key>, read: impl Fn(Setting<'_>) -> Option<T>) -> T {
    let value = key.and_then(|key| {
        let node = Node::Scalar(key.default_value()?);
        let report = Report::new(Path::new(""));
        read(Setting::root(&node, &key.shape, &report))
    });
    value.unwrap_or_else(|| panic!("`{name}` is declared with no default that its reader takes"))
}

impl Shape {
    /// A list of texts.
    pub const TEXTS: Self = Self::List(&Self::Text);

    /// A whole number of at least `least`, and small enough for any sum or product that the gateway makes of it.
    pub const fn at_least(least: u64) -> Self {
        Self::Count(least, 100_000_000)
    }

    /// The plain shapes that a value of this one can have, without titles and refinements.
    pub(crate) fn alternatives(&'static self) -> Vec<&'static Self> {
        match self {
            Self::Either(shapes) => shapes.iter().flat_map(Self::alternatives).collect(),
            Self::Refined(shape, _) | Self::Titled { shape, .. } => shape.alternatives(),
            plain => vec![plain],
        }
    }

    /// The shape of each item, if the value is a list.
    pub(crate) fn of_items(&'static self) -> &'static Self {
        for shape in self.alternatives() {
            if let Self::List(item) | Self::NonEmptyList(item) | Self::Array(item) = shape {
                return item;
            }
        }
        &Self::Any
    }

    /// The shape of each member, if the value is a map whose keys the user chooses.
    pub(crate) fn of_entries(&'static self) -> &'static Self {
        for shape in self.alternatives() {
            if let Self::Entries(entry) | Self::NamedEntries(_, entry) = shape {
                return entry;
            }
        }
        &Self::Any
    }

    /// The keys of each map that the value can be.
    pub(crate) fn maps(&'static self) -> Vec<&'static Keys> {
        let mut maps = Vec::new();
        for shape in self.alternatives() {
            if let Self::Map(keys) = shape {
                maps.push(*keys);
            }
        }
        maps
    }
}

impl<T, const N: usize> Choices for [(&'static str, T); N] {
    fn words(&self) -> Vec<&'static str> {
        self.iter().map(|(word, _)| *word).collect()
    }
}

impl fmt::Debug for dyn Choices {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.words().fmt(formatter)
    }
}
