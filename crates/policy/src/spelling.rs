//! The forms in which two values count as the same.

use percent_encoding::percent_decode_str;
use reach_core::json;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

const SCHEMES: [&str; 2] = ["https://", "http://"];

/// A number that would take more zeros than this keeps its exponent.
const MOST_ZEROS: usize = 40;

/// A value without what does not tell it from another: letter case, a web address's scheme and final slash, and the
/// way in which a number is written. The number 7 and the text "7" are the same.
pub(crate) fn spelling(value: &Value) -> String {
    match value {
        Value::String(text) => of_text(text),
        Value::Number(number) => of_number(number.as_str()).unwrap_or_else(|| number.to_string()),
        Value::Null | Value::Bool(_) => value.to_string(),
        Value::Array(_) | Value::Object(_) => json::digest(json::respelled(value)),
    }
}

pub(crate) fn of_text(text: &str) -> String {
    let folded = folded(text);
    let address = without_scheme(&folded);
    let without_slash = address.strip_suffix('/').filter(|rest| rest.contains('.') && !rest.ends_with('.'));
    without_slash.unwrap_or(address).to_owned()
}

/// A number in plain digits, with no zero to spare.
pub(crate) fn of_number(number: &str) -> Option<String> {
    let (digits, exponent) = json::decimal(number.parse::<serde_json::Number>().ok()?.as_str())?;
    let shift = usize::try_from(exponent.unsigned_abs()).ok().filter(|shift| *shift <= digits.len() + MOST_ZEROS)?;
    if exponent >= 0 {
        return Some(digits + &"0".repeat(shift));
    }
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let padded = format!("{}{digits}", "0".repeat((shift + 1).saturating_sub(digits.len())));
    let (whole, fraction) = padded.split_at(padded.len() - shift);
    Some(format!("{sign}{whole}.{fraction}"))
}

/// `text` in small letters. A sign that only looks like a capital, such as the one for kelvin, stays what it is.
pub(crate) fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let fold = |letter: char| letter.to_lowercase().find(|small| small.to_uppercase().eq([letter])).unwrap_or(letter);
    text.chars().map(fold).collect()
}

/// A `folded` address without its `http://` or `https://`.
pub(crate) fn without_scheme(folded: &str) -> &str {
    SCHEMES.iter().find_map(|scheme| folded.strip_prefix(scheme)).unwrap_or(folded)
}

/// Only the letters and digits of `text`, by which a value is found again after it has been escaped or spaced out.
pub(crate) fn squeezed(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    htmlize::unescape(decoded).nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether `c` is of a script that puts no spaces around its words, such as Chinese.
pub(crate) fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{0e00}'..='\u{0eff}' // Thai and Lao
        | '\u{1000}'..='\u{109f}' // Burmese
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{2e80}'..='\u{9fff}' // Han and kana
        | '\u{ac00}'..='\u{d7af}' // Hangul
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}'
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_case_scheme_and_notation_are_ignored() {
        let number = |text: &str| json::parse(text).unwrap();
        let same = [
            (json!("Bob@Example.com"), json!("bob@example.COM")),
            (json!("HTTPS://a.com/"), json!("a.com")),
            (json!("Émile"), json!("émile")),
            (number("7.0"), json!("7")),
            (number("-1.50e-2"), json!("-0.015")),
            (number("12e3"), json!(12000)),
        ];
        for (one, other) in same {
            assert_eq!(spelling(&one), spelling(&other));
        }
        let different = [
            (json!("mar\u{212a}@a.com"), json!("mark@a.com")),
            (json!("ftp://a.com"), json!("a.com")),
            (json!("ahttps://b.com"), json!("ab.com")),
            (json!("007"), json!(7)),
            (json!("/"), json!("")),
            (number("1e999999999"), json!(1)),
        ];
        for (one, other) in different {
            assert_ne!(spelling(&one), spelling(&other));
        }
    }
}
