//! Measures and digests of JSON values.

mod canonical;
mod reading;
mod size;

use std::io;

use serde::Serialize;
use serde_json::Value;

pub use self::canonical::{Canonical, digest_in_order};
pub use self::reading::{Tree, exact, parse};
pub use self::size::{CONTAINER_VALUES, Size};

/// The compact JSON of one of our own types, whose keys are all strings and so cannot fail to serialize.
pub fn compact(value: &impl Serialize) -> String {
    // Room for a usual call or record, which would otherwise be copied three times as it grows.
    let mut text = Vec::with_capacity(1024);
    serde_json::to_writer(&mut text, value).ok().and_then(|()| String::from_utf8(text).ok()).unwrap_or_default()
}

/// The length in bytes of a value's compact JSON.
pub fn size(value: &(impl Serialize + ?Sized)) -> usize {
    size_up_to(value, usize::MAX)
}

/// The same if that is at most `most`, and otherwise some larger number. Counting stops there.
pub fn size_up_to(value: &(impl Serialize + ?Sized), most: usize) -> usize {
    struct Counter {
        count: usize,
        most: usize,
    }

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.count += bytes.len();
            if self.count > self.most { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes.len()) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter { count: 0, most };
    serde_json::to_writer(&mut counter, value).map_or(most.saturating_add(1), |()| counter.count)
}

/// How many lists and objects lie inside one another.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Whether text was given up for being nested deeper than `limits.depth` can allow. Only the error's words tell.
pub fn is_too_deep(error: &serde_json::Error) -> bool {
    error.to_string().starts_with("recursion limit")
}

/// The SHA-256 of a value in hexadecimal, whatever the order of its keys.
pub fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    digest_in_order(&value)
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A key as one step of a JSON Pointer.
pub fn pointer_step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// `value` with each number in one spelling, so that `5`, `5.0` and `0.5e1` have one digest.
pub fn respelled(value: &Value) -> Value {
    match value {
        Value::Number(number) => one_spelling(number.as_str()).map_or_else(|| value.clone(), Value::Number),
        Value::Array(items) => items.iter().map(respelled).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (name.clone(), respelled(member))).collect(),
        _ => value.clone(),
    }
}

fn one_spelling(number: &str) -> Option<serde_json::Number> {
    let (digits, exponent) = decimal(number)?;
    if digits == "0" { Some(0.into()) } else { format!("{digits}e{exponent}").parse().ok() }
}

/// A JSON number as its sign and significant digits, and the power of ten that they are multiplied by.
pub fn decimal(number: &str) -> Option<(String, i64)> {
    let (sign, unsigned) = number.split_at(usize::from(number.starts_with('-')));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + zeros as i64 - fraction.len() as i64;
    match digits.trim_matches('0') {
        "" => Some(("0".to_owned(), 0)),
        significant => Some((format!("{sign}{significant}"), exponent)),
    }
}

/// A JSON number as a count of units of ten to the power of minus `places`, and whether that is exact.
/// If not, it is rounded away from zero. Nothing, if it is no number or too large.
pub fn fixed_point(number: &str, places: u32) -> Option<(i128, bool)> {
    let (digits, exponent) = decimal(number.parse::<serde_json::Number>().ok()?.as_str())?;
    let shift = exponent + i64::from(places);
    if shift >= 0 {
        let factor = 10_i128.checked_pow(shift.try_into().ok()?)?;
        return Some((digits.parse::<i128>().ok()?.checked_mul(factor)?, true));
    }
    // The last digit is no zero, so something is cut off.
    let unsigned = digits.trim_start_matches('-');
    let kept = &unsigned[..unsigned.len().saturating_sub(shift.unsigned_abs().try_into().ok()?)];
    let rounded = if kept.is_empty() { 1 } else { kept.parse::<i128>().ok()?.checked_add(1)? };
    Some((if digits.starts_with('-') { -rounded } else { rounded }, false))
}

/// JSON Pointers to the first `limit` places where two values differ, with the lengths of lists that do.
pub fn differences(one: &Value, other: &Value, limit: usize) -> Vec<String> {
    fn walk(one: Option<&Value>, other: Option<&Value>, path: &str, limit: usize, found: &mut Vec<String>) {
        match (one, other) {
            _ if found.len() >= limit || one == other => {}
            (Some(Value::Object(one)), Some(Value::Object(other))) => {
                for name in one.keys().chain(other.keys().filter(|name| !one.contains_key(*name))) {
                    walk(one.get(name), other.get(name), &format!("{path}/{}", pointer_step(name)), limit, found);
                }
            }
            (Some(Value::Array(one)), Some(Value::Array(other))) if one.len() == other.len() => {
                for (index, (one, other)) in one.iter().zip(other).enumerate() {
                    walk(Some(one), Some(other), &format!("{path}/{index}"), limit, found);
                }
            }
            (Some(Value::Array(one)), Some(Value::Array(other))) => {
                found.push(format!("{path}: {} items instead of {}", other.len(), one.len()))
            }
            _ if one.map(respelled) == other.map(respelled) => {}
            _ => found.push(crate::text::clip(path, 200)),
        }
    }
    let mut found = Vec::new();
    walk(Some(one), Some(other), "", limit, &mut found);
    found
}

/// A copy of the parts of `value` that these `paths` of members lead to. An empty path leads to all of it.
pub fn only(value: &Value, paths: &[&[String]]) -> Value {
    if paths.iter().any(|path| path.is_empty()) {
        return value.clone();
    }
    let Some(members) = value.as_object() else { return Value::Null };
    let mut kept = serde_json::Map::new();
    for (name, member) in members {
        let onward: Vec<&[String]> = paths.iter().filter(|path| path[0] == *name).map(|path| &path[1..]).collect();
        if !onward.is_empty() {
            kept.insert(name.clone(), only(member, &onward));
        }
    }
    kept.into()
}

/// Whether `value` is null, or a string, a list or an object with nothing in it.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
