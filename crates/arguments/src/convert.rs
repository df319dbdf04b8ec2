//! The other ways to read one value that does not fit.

use reach_core::json;
use reach_core::work::{self, charge};
use serde_json::{Number, Value};

use crate::dates::{self, Moment};
use crate::formats::Format;
use crate::shape::Shape;

/// The deepest JSON that is read from text. Such JSON escapes the limit on the request's depth.
const MAX_TEXT_DEPTH: usize = 32;

/// The longest number, written out. Comparing exactly takes time that grows faster than the length.
pub(crate) const MAX_DIGITS: i64 = 400;

/// The steps of making a value that was not in the request. They pay for its memory too.
pub(crate) const COPY_STEPS: usize = 100;

/// Another reading of a value, and the reason to give for it.
pub(crate) type Reading = (Value, &'static str);

/// The one reading of `value` that fits, if there is exactly one.
pub(crate) fn only_reading(value: &Value, shape: &Shape<'_>, moment: &Moment) -> Option<Reading> {
    let mut fitting = readings(value, shape, moment).into_iter().filter(|(reading, _)| shape.fits(reading));
    let first = fitting.next()?;
    if fitting.any(|other| other.0 != first.0) {
        return None;
    }
    Some(first)
}

/// Every other reading of `value`, whether or not it fits.
fn readings(value: &Value, shape: &Shape<'_>, moment: &Moment) -> Vec<Reading> {
    let (text, mut readings) = match value {
        Value::String(original) => {
            let text = narrow(original);
            let mut readings = text_readings(&text);
            readings.extend(as_json(original, shape));
            (text, readings)
        }
        Value::Number(number) if !number.as_str().contains(['e', 'E']) => {
            (number.to_string(), vec![(number.to_string().into(), "a number was sent for text")])
        }
        // `true` is no name or note, but it can be one of the choices.
        Value::Bool(flag) if shape.choices().is_some() => (flag.to_string(), Vec::new()),
        _ => return Vec::new(),
    };
    let lowered = text.to_lowercase();
    for branch in shape.each() {
        let choices = branch.choices().unwrap_or_default().into_iter();
        charge(work::of_text(&text) + choices.len());
        let matching = choices.filter(|choice| choice.as_str().is_some_and(|choice| choice.to_lowercase() == lowered));
        readings.extend(matching.map(|choice| (choice.clone(), "the choice is spelled this way")));
        if let Some(date) = dates::wanted(&branch).and_then(|wanted| dates::read(&text, &wanted, moment).certain()) {
            readings.push((date.into(), "the date was written another way"));
        }
        let format = branch.keyword("format").and_then(Value::as_str).and_then(Format::from_keyword);
        if let Some(tidied) = format.and_then(|format| format.tidy(&text)) {
            if !branch.allows("string")
                && let Some(number) = number(&tidied)
            {
                readings.push((number, "separators were removed"));
            }
            readings.push((tidied.into(), "separators were removed"));
        }
    }
    readings
}

fn text_readings(text: &str) -> Vec<Reading> {
    let mut readings = vec![(text.into(), "full-width characters or outer spaces were removed")];
    if let Some(number) = number(text) {
        readings.push((number, "a number was sent as text"));
    }
    if let Ok(flag) = text.to_lowercase().parse::<bool>() {
        readings.push((flag.into(), "a boolean was sent as text"));
    }
    readings
}

/// The list or the object that `text` spells, if one is wanted.
fn as_json(text: &str, shape: &Shape<'_>) -> Option<Reading> {
    let kind = match text.trim_start().chars().next()? {
        '[' => "array",
        '{' => "object",
        _ => return None,
    };
    if !shape.allows(kind) {
        return None;
    }
    // The values are paid for before they are made. Each comes after one of these marks.
    charge(COPY_STEPS * text.matches(['[', '{', ',', ':']).count());
    let parsed = json::parse(text).ok()?;
    (json::depth(&parsed) <= MAX_TEXT_DEPTH).then_some((parsed, "JSON was sent as text"))
}

/// A number in JSON's own spelling. `007` and `1,000` are not: one may be a code, the other a decimal.
fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix('+').filter(|rest| !rest.starts_with('-')).unwrap_or(text);
    unsigned.parse::<Number>().ok().map(Value::Number)
}

/// `text` without outer white space, and with full-width forms such as `１２` as ASCII.
pub(crate) fn narrow(text: &str) -> String {
    charge(4 * work::of_text(text));
    let ascii = |c: char| match c {
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        '\u{3000}' => ' ',
        _ => c,
    };
    text.trim().chars().map(ascii).collect()
}

/// The plain digits of a JSON number that is whole, such as `5` for `5.0`. No digit is rounded.
pub(crate) fn whole_digits(number: &str) -> Option<String> {
    let (digits, zeros) = json::decimal(number)?;
    if !(0..=MAX_DIGITS).contains(&zeros) {
        return None;
    }
    Some(format!("{digits}{}", "0".repeat(zeros as usize)))
}

/// Whether any number within `value` is longer than [`MAX_DIGITS`], or would be without its exponent.
pub(crate) fn has_outsized(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            let (digits, exponent) = number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"));
            digits.len() as i64 > MAX_DIGITS
                || !exponent.parse().is_ok_and(|exponent| (-MAX_DIGITS..=MAX_DIGITS).contains(&exponent))
        }
        Value::Array(items) => items.iter().any(has_outsized),
        Value::Object(members) => members.values().any(has_outsized),
        _ => false,
    }
}
