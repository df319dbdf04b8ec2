//! Finds what is plainly a credential by its name: in JSON, and in text that only looks like JSON, a query or a header.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{FieldNames, MASK, json};

// Names are compared in lower case, with only their letters and digits.
const NAMES: [&str; 7] = ["token", "pwd", "pass", "cvv", "cvc", "otp", "jwt"];
const ENDINGS: [&str; 19] = [
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "secret",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "signingkey",
    "sessionkey",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "密码",
    "口令",
    "密钥",
    "令牌",
];

/// What makes a token a credential. Many other tokens are cursors or ids, which the record should keep.
const TOKEN_KINDS: [&str; 14] = [
    "access", "refresh", "id", "auth", "api", "session", "bearer", "security", "secret", "private", "bot", "user",
    "github", "reset",
];

/// Each of the names above has one of these parts. Most results have none, and need not be parsed.
static PARTS: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)pass|pwd|secret|key|token|auth|cookie|credential|cv[vc]|otp|jwt|@|密|令"));

/// A value after its name: in quotes, in escaped quotes, in single quotes, or bare. The text may end inside the quotes.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?s)^(?:"(?:[^"\\]|\\.)*"?|\\"(?:[^\\]|\\\\\\"|\\[^"])*(?:\\")?|'(?:[^'\\]|\\.)*'?"#,
        r#"|(?:(?i:bearer|basic|token) +)?[^\s,;&}\]"'，。；]+)"#
    ))
});

static PASSWORD_IN_URL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^\s/:@]*:)[^\s/@]+@"));

const LONGEST_NAME: usize = 100;

/// Masks credentials, and notes the values that it has taken out.
pub(super) struct Masker<'a> {
    /// In text, these are masked as credentials are.
    pub(super) sensitive: &'a FieldNames,
    pub(super) taken: &'a mut Vec<Value>,
}

pub(super) fn is_credential(name: &str) -> bool {
    let name: String = name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    let is_token = name.strip_suffix("token").is_some_and(|kind| TOKEN_KINDS.iter().any(|known| kind.ends_with(known)));
    is_token || NAMES.contains(&name.as_str()) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether `text` is worth a closer look.
pub(super) fn may_be_in(text: &str) -> bool {
    PARTS.is_match(text)
}

impl Masker<'_> {
    pub(super) fn mask_value(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(members) => {
                // Headers and variables often come as a list of names and values.
                let label = members.get("name").or(members.get("key")).and_then(Value::as_str);
                let is_labelled = label.is_some_and(|label| label.len() <= LONGEST_NAME && is_credential(label));
                for (name, member) in members {
                    if is_credential(name) || (is_labelled && name == "value") {
                        self.take(member);
                    } else {
                        self.mask_value(member);
                    }
                }
            }
            Value::String(text) => self.mask_text(text),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub(super) fn mask_text(&mut self, text: &mut String) {
        // Models and upstreams both wrap JSON in text.
        if text.trim_start().starts_with(['{', '['])
            && let Ok(whole) = json::parse(text)
        {
            let mut masked = whole.clone();
            self.mask_value(&mut masked);
            if masked != whole {
                *text = masked.to_string();
            }
            return;
        }
        if let Some(masked) = self.without_named_values(text) {
            *text = masked;
        }
        if PASSWORD_IN_URL.is_match(text) {
            *text = PASSWORD_IN_URL.replace_all(text, format!("${{1}}{MASK}@")).into_owned();
        }
    }

    /// A flag such as `has_password: true` is no credential.
    fn take(&mut self, value: &mut Value) {
        if !value.is_boolean() && !json::is_empty(value) {
            self.taken.push(std::mem::replace(value, MASK.into()));
        }
    }

    /// `text` with a mask after each `name:` or `name=` that calls for one, if any does.
    fn without_named_values(&mut self, text: &str) -> Option<String> {
        let mut masked = String::new();
        // All before `copied` is in `masked`, and all before `read` has been looked at.
        let mut copied = 0;
        let mut read = 0;
        for (place, separator) in text.match_indices([':', '=', '：']) {
            if place < read || !self.is_secret(name_at_end(&text[read..place])) {
                continue;
            }
            let is_name_quoted = text[..place].ends_with(['"', '\'']);
            let rest = text[place + separator.len()..].trim_start_matches(' ');
            let start = text.len() - rest.len();
            // Nobody can tell where a list or an object ends in JSON that is broken.
            let is_nested = is_name_quoted && rest.starts_with(['{', '[']);
            let value = if is_nested { rest } else { VALUE.find(rest).map_or("", |found| found.as_str()) };
            read = start + value.len();
            if self.take_written(value) {
                masked.push_str(&text[copied..start]);
                masked.push_str(MASK);
                copied = read;
            }
        }
        (copied > 0).then(|| masked + &text[copied..])
    }

    /// Says whether the `written` value is to be masked. A bare word is not traced, since it may as well be prose or code.
    fn take_written(&mut self, written: &str) -> bool {
        let inner = written.trim_matches(['"', '\'', '\\']);
        let is_quoted = inner.len() < written.len();
        let is_code = !is_quoted && (inner.contains(['(', '{']) && !inner.contains(':') || inner.starts_with('='));
        if is_code || ["", MASK, "true", "false", "null"].contains(&inner) {
            return false;
        }
        if is_quoted || inner.contains(|c: char| c.is_ascii_digit()) {
            self.taken.push(inner.into());
        }
        true
    }

    fn is_secret(&self, name: &str) -> bool {
        let is_named = |field: &String| field.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(name));
        is_credential(name) || self.sensitive.0.iter().any(is_named)
    }
}

/// The name with which `text` ends, without its quotes.
fn name_at_end(text: &str) -> &str {
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_NAME))..];
    let name = tail.trim_end_matches([' ', '"', '\'', '\\']);
    name.rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').next().unwrap_or_default()
}

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests below use each")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masked(mut value: Value) -> Value {
        let sensitive = FieldNames(vec!["payer.card".to_owned()]);
        Masker { sensitive: &sensitive, taken: &mut Vec::new() }.mask_value(&mut value);
        value
    }

    #[test]
    fn a_name_is_a_credentials_only_if_it_plainly_says_so() {
        for name in
            "password newPassword client_secret X-Api-Key access_token token Set-Cookie idToken 登录密码".split(' ')
        {
            assert!(is_credential(name) && may_be_in(name), "{name}");
        }
        for name in "next_page_token file_token max_tokens key secret_name passport author token_type".split(' ') {
            assert!(!is_credential(name), "{name}");
        }
        assert!(NAMES.iter().chain(&ENDINGS).all(|name| may_be_in(name)));
    }

    #[test]
    fn credentials_are_masked_in_json() {
        let cases = [
            (json!([{ "a": { "password": 1234, "b": 1 } }]), json!([{ "a": { "password": "***", "b": 1 } }])),
            (json!({ "has_password": true, "token": null }), json!({ "has_password": true, "token": null })),
            (json!({ "name": "DB_PASSWORD", "value": "x" }), json!({ "name": "DB_PASSWORD", "value": "***" })),
            (json!(r#"{"token": "x", "a": 1}"#), json!(r#"{"token":"***","a":1}"#)),
        ];
        for (value, expected) in cases {
            assert_eq!(masked(value), expected);
        }
    }

    #[test]
    fn credentials_and_sensitive_fields_are_masked_in_text() {
        let cases = [
            (r#"{"password":"a\"b c","note":"ab"#, r#"{"password":***,"note":"ab"#),
            (r#"{"note":"ab","card": "4111 11"#, r#"{"note":"ab","card": ***"#),
            (r#"{"card": {"number": 4111, "#, r#"{"card": ***"#),
            ("{'api_key': 'a b', 'n': 1}", "{'api_key': ***, 'n': 1}"),
            (r#"It is "{\"token\":\"a\\\"b\",\"n\":1", no object."#, r#"It is "{\"token\":***,\"n\":1", no object."#),
            ("error: password=abc&page_token=7", "error: password=***&page_token=7"),
            ("Authorization: Bearer abc.def\nHost: a", "Authorization: ***\nHost: a"),
            ("postgres://me:sesame@db/a", "postgres://me:***@db/a"),
            ("我的密码：abc123，请重置", "我的密码：***，请重置"),
            ("let token = read(); if token == other", "let token = read(); if token == other"),
        ];
        for (text, expected) in cases {
            assert_eq!(masked(json!(text)), expected);
        }
    }
}
