//! Writes a value as YAML on one line.

use serde_json::Value;

/// The words that YAML would read as another type than text.
const OTHER_TYPES: [&str; 6] = ["true", "false", "null", "inf", "infinity", "nan"];

/// Text is quoted unless it is sure to be read back the same, which is rarer within braces or brackets.
pub(super) fn inline(value: &Value, in_braces: bool) -> String {
    match value {
        Value::String(text) => scalar(text, in_braces),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(|item| inline(item, true)).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(members) if members.is_empty() => "{}".to_owned(),
        Value::Object(members) => {
            let pair = |(key, member): (&String, &Value)| format!("{}: {}", scalar(key, true), inline(member, true));
            let pairs: Vec<String> = members.iter().map(pair).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
        _ => value.to_string(),
    }
}

fn scalar(text: &str, in_braces: bool) -> String {
    if is_plain(text, in_braces) {
        return text.to_owned();
    }
    // JSON's quoting is YAML's too, but for some characters that JSON leaves as they are.
    let mut quoted = String::new();
    for c in Value::from(text).to_string().chars() {
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}') {
            quoted.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            quoted.push(c);
        }
    }
    quoted
}

fn is_plain(text: &str, in_braces: bool) -> bool {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c) || (!in_braces && " {}:".contains(c));
    let is_duration = text.ends_with('s') && reach_core::parse_duration(text).is_some();
    let begins_safely = text.starts_with(|c: char| c.is_ascii_alphabetic()) || is_duration;
    let is_other_type = OTHER_TYPES.iter().any(|word| text.eq_ignore_ascii_case(word));
    begins_safely && text.chars().all(is_safe) && !text.contains(": ") && !text.ends_with([' ', ':']) && !is_other_type
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_quoted_where_it_must_be_and_reads_back_the_same() {
        let cases = [
            (json!("GET /orders/{id}"), "GET /orders/{id}"),
            (json!("30s"), "30s"),
            (json!("30"), r#""30""#),
            (json!("True"), r#""True""#),
            (json!("a: b"), r#""a: b""#),
            (json!("a #b"), r#""a #b""#),
            (json!("a\u{2028}b"), r#""a\u2028b""#),
            (json!({ "a b": ["c", "d e", 1], "f": {} }), r#"{ "a b": [c, "d e", 1], f: {} }"#),
        ];
        for (value, expected) in cases {
            assert_eq!(inline(&value, false), expected);
            assert_eq!(reach_catalog::document::parse(&format!("key: {expected}")).ok().unwrap()["key"], value);
        }
    }
}
