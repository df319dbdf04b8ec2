//! A JSONPath that gives one value, and the names of the members that lead to it.

use serde_json::Value;
use serde_json_path::{JsonPath, LocatedNode};

use crate::Setting;

/// A JSONPath that gives one value.
#[derive(Debug)]
pub struct Pick {
    path: JsonPath,
    /// Whether the path can match several values, and so always gives a list.
    is_plural: bool,
    /// The names along the path.
    names: Vec<String>,
    /// Whether it goes through members that are not among them.
    is_vague: bool,
}

/// What one segment of a path steps into.
#[derive(PartialEq)]
enum Step<'a> {
    Member(&'a str),
    AnyMember,
    Items,
}

impl Pick {
    pub(crate) fn read(setting: Setting<'_>) -> Option<Self> {
        Self::parse(setting.text()?).map_err(|fault| setting.error::<()>(fault)).ok()
    }

    /// `$.` may be left out.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = if text.starts_with('$') { text.to_owned() } else { format!("$.{text}") };
        let path = JsonPath::parse(&text).map_err(|fault| format!("`{text}` is no JSONPath: {fault}"))?;
        let outside_quotes: String = text.split(['\'', '"']).step_by(2).collect();
        let steps: Vec<Step<'_>> = segments(&text).into_iter().map(Step::of).collect();
        let name = |step: &Step<'_>| if let Step::Member(name) = step { Some((*name).to_owned()) } else { None };
        Ok(Self {
            path,
            is_plural: outside_quotes.contains(['*', '?', ':', ',']) || outside_quotes.contains(".."),
            names: steps.iter().filter_map(name).collect(),
            is_vague: steps.contains(&Step::AnyMember),
        })
    }

    pub(crate) fn into_path(self) -> JsonPath {
        self.path
    }

    pub(crate) fn first_name(&self) -> Option<&str> {
        self.names.first().map(String::as_str)
    }

    /// The members through which all that [`Pick::find_by_names`] gives is reached, if the path tells.
    pub(crate) fn every_name(&self) -> Option<&[String]> {
        (!self.is_vague).then_some(&self.names)
    }

    /// What it finds in `value`, unless that is nothing or null.
    pub fn something_in(&self, value: &Value) -> Option<Value> {
        let found = self.gather(self.path.query(value));
        found.filter(|found| !found.is_null() && (!self.is_plural || *found != Value::Array(Vec::new())))
    }

    /// Here `[*]` and filters go through lists only. In an object they would take a hidden field out from under its name.
    pub(crate) fn find_by_names(&self, value: &Value) -> Option<Value> {
        let is_named = |found: &LocatedNode<'_>| {
            self.is_vague || found.location().iter().filter(|step| step.is_name()).count() == self.names.len()
        };
        self.gather(self.path.query_located(value).into_iter().filter(is_named).map(|found| found.node()))
    }

    fn gather<'a>(&self, found: impl IntoIterator<Item = &'a Value>) -> Option<Value> {
        let mut found = found.into_iter().cloned();
        if self.is_plural { Some(found.collect()) } else { found.next() }
    }
}

impl<'a> Step<'a> {
    fn of(segment: &'a str) -> Self {
        let selector = segment.trim().trim_start_matches('[').trim_end_matches(']').trim();
        match selector.split_at_checked(1) {
            Some((".", "" | "*")) => Self::AnyMember,
            Some((".", name)) => Self::Member(name),
            Some((quote @ ("'" | "\""), rest)) => rest
                .strip_suffix(quote)
                .filter(|name| !name.contains(quote) && !name.contains('\\'))
                .map_or(Self::AnyMember, Self::Member),
            _ => Self::Items,
        }
    }
}

/// The segments of a valid `path`, each with the `.` or `[` that begins it. The first dot of `..` stands alone.
fn segments(path: &str) -> Vec<&str> {
    let (mut starts, mut depth, mut quote, mut is_escaped) = (Vec::new(), 0, None, false);
    for (place, character) in path.char_indices() {
        match (quote, character) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = true,
            (Some(_), _) => quote = quote.filter(|open| *open != character),
            (None, '\'' | '"') => quote = Some(character),
            (None, '.' | '[') => {
                starts.extend((depth == 0).then_some(place));
                depth += i32::from(character == '[');
            }
            (None, ']') => depth -= 1,
            (None, _) => {}
        }
    }
    starts.push(path.len());
    starts.windows(2).map(|ends| &path[ends[0]..ends[1]]).collect()
}
