//! The words that a model writes when it has no value to give. They are never taken for a list's only item.

use serde_json::Value;

use crate::convert::narrow;
use crate::shape::Shape;

/// Each may mean no value, an empty list, zero, or itself. Only `null` and `undefined` have one meaning.
const WORDS: [&str; 10] = ["", "null", "undefined", "none", "nil", "nothing", "n/a", "empty", "{}", "()"];

/// A word that can only mean that there is no value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Absence {
    /// `null`, which is a value of its own where the schema takes it.
    Null,
    /// `undefined`, which always means that the argument is left out.
    Undefined,
}

/// The absence that `value` spells, unless it could be meant as text.
pub(crate) fn spelled(value: &Value, shape: &Shape<'_>) -> Option<Absence> {
    let absence = match word(value)?.as_str() {
        "null" => Absence::Null,
        "undefined" => Absence::Undefined,
        _ => return None,
    };
    // A pattern is ignored here, since text that only misses one may still be meant as text.
    let takes_free_text =
        |branch: Shape<'_>| branch.allows("string") && branch.choices().is_none() && branch.keyword("format").is_none();
    if shape.fits(value) || shape.each().any(takes_free_text) || is_choice(value, shape) {
        return None;
    }
    Some(absence)
}

/// Whether `value` is a word such as `none` or `N/A`, which may stand for a missing value.
pub(crate) fn may_mean_nothing(value: &Value) -> bool {
    let is_listed = |word: String| WORDS.contains(&word.trim_matches(['"', '\'', '<', '>']));
    // `NaN` counts only in this spelling, because `Nan` is a name.
    value == "NaN" || word(value).is_some_and(is_listed)
}

/// Whether `value` is one of the choices, in whatever case.
pub(crate) fn is_choice(value: &Value, shape: &Shape<'_>) -> bool {
    let given = word(value);
    shape.choices().unwrap_or_default().into_iter().any(|choice| word(choice) == given)
}

fn word(value: &Value) -> Option<String> {
    value.as_str().map(|text| narrow(text).to_lowercase())
}
