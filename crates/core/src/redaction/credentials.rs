//! Finds what is plainly a credential by its name: in JSON, and in text that only looks like JSON, a query or a header.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{FieldNames, LARGE_CALL, MASK, json};

// Names are compared in lower case, with only their letters and digits.
const NAMES: [&str; 8] = ["pass", "dbpass", "userpass", "smtppass", "cvv", "cvc", "otp", "jwt"];
const ENDINGS: [&str; 25] = [
    "password",
    "passwords",
    "passwordhash",
    "passwd",
    "pwd",
    "passphrase",
    "secret",
    "secretstring",
    "secretvalue",
    "apikey",
    "apikeys",
    "accesskey",
    "secretkey",
    "privatekey",
    "signingkey",
    "sessionkey",
    "masterkey",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "密码",
    "口令",
    "密钥",
    "令牌",
];

/// The kinds of tokens that are no credentials, but cursors or ids. Feishu calls the ids of its documents tokens.
const PLAIN_TOKENS: [&str; 20] = [
    "page",
    "paging",
    "pagination",
    "next",
    "prev",
    "previous",
    "cursor",
    "continuation",
    "resume",
    "sync",
    "idempotency",
    "file",
    "folder",
    "doc",
    "sheet",
    "wiki",
    "node",
    "obj",
    "parent",
    "image",
];

/// The headers whose values have spaces and semicolons in them.
const HEADERS: [&str; 2] = ["authorization", "cookie"];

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
    /// It is within JSON that came as text. Writing that out again doubles its escapes, so no further level is parsed.
    pub(super) is_embedded: bool,
}

pub(super) fn is_credential(name: &str) -> bool {
    let name: String = name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    let is_token =
        name.strip_suffix("token").is_some_and(|kind| !PLAIN_TOKENS.iter().any(|known| kind.ends_with(known)));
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
                let is_label = |name: &str| ["name", "key"].iter().any(|label| name.eq_ignore_ascii_case(label));
                let mut labels =
                    members.iter().filter(|(name, _)| is_label(name)).filter_map(|(_, label)| label.as_str());
                let is_labelled = labels.any(|label| label.len() <= LONGEST_NAME && is_credential(label));
                for (name, member) in members {
                    // A payment has an `authorization` too.
                    let is_record = member.is_object() && name.eq_ignore_ascii_case("authorization");
                    if (is_credential(name) && !is_record) || (is_labelled && name.eq_ignore_ascii_case("value")) {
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
        if !self.is_embedded
            && text.len() <= LARGE_CALL
            && text.trim_start().starts_with(['{', '['])
            && let Ok(whole) = json::parse(text)
        {
            let mut masked = whole.clone();
            Masker { sensitive: self.sensitive, taken: self.taken, is_embedded: true }.mask_value(&mut masked);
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
    /// Masks a credential. An object keeps the names of its members, which show what kind of credential was given.
    fn take(&mut self, value: &mut Value) {
        if let Value::Object(members) = value {
            members.values_mut().for_each(|member| self.take(member));
        } else if !value.is_boolean() && !json::is_empty(value) {
            self.taken.push(std::mem::replace(value, MASK.into()));
        }
    }

    /// `text` with a mask after each `name:`, `name=` or `<name>` that calls for one, if any does.
    fn without_named_values(&mut self, text: &str) -> Option<String> {
        let mut masked = String::new();
        // All before `copied` is in `masked`, and all before `read` has been looked at.
        let mut copied = 0;
        let mut read = 0;
        for (place, separator) in text.match_indices([':', '=', '：', '>']) {
            let Some(before) = text.get(read..place) else { continue };
            let name = name_at_end(before);
            if name.is_empty() || !self.is_secret(name) {
                continue;
            }
            let after = place + separator.len();
            let span = value_after(before, name, separator, &text[after..]);
            read = after + span.end;
            if self.take_written(&text[after + span.start..read]) {
                masked.push_str(&text[copied..after + span.start]);
                masked.push_str(MASK);
                copied = read;
            }
        }
        (copied > 0).then(|| masked + &text[copied..])
    }

    /// Says whether the `written` value is to be masked. A bare word is not traced, since it may as well be prose.
    fn take_written(&mut self, written: &str) -> bool {
        let inner = written.trim_matches(['"', '\'', '\\']);
        if ["", MASK, "true", "false", "null"].contains(&inner) {
            return false;
        }
        let is_quoted = inner.len() < written.len();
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

/// Where in `rest` the value lies that belongs to `name`, which stands at the end of `before`. It may be empty.
fn value_after(before: &str, name: &str, separator: &str, rest: &str) -> Range<usize> {
    if separator == ">" {
        let is_opening_tag = before.strip_suffix(name).is_some_and(|lead| lead.ends_with('<'));
        return 0..if is_opening_tag { rest.find('<').unwrap_or(rest.len()) } else { 0 };
    }
    let is_name_quoted = before.ends_with(['"', '\'']);
    let value = if is_name_quoted { rest.trim_start() } else { rest.trim_start_matches(' ') };
    let start = rest.len() - value.len();
    let is_header =
        !is_name_quoted && separator == ":" && HEADERS.iter().any(|known| name.to_lowercase().ends_with(known));
    let length = if is_name_quoted && value.starts_with(['{', '[']) {
        // Nobody can tell where a list or an object ends in JSON that is broken.
        value.len()
    } else if is_header && !value.starts_with(['"', '\'']) {
        value.find(['\r', '\n', '"', '\'']).unwrap_or(value.len())
    } else {
        VALUE.find(value).map_or(0, |found| found.end())
    };
    // A call, a block or a comparison is code.
    let word = &value[..length];
    let is_code =
        word.starts_with('=') || (start > 0 && !is_name_quoted && !is_header && word.ends_with([')', '(', '{']));
    if is_code { start + length..start + length } else { start..start + length }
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
        Masker { sensitive: &sensitive, taken: &mut Vec::new(), is_embedded: false }.mask_value(&mut value);
        value
    }

    #[test]
    fn a_name_is_a_credentials_only_if_it_plainly_says_so() {
        for name in
            "password newPassword client_secret X-Api-Key access_token token Set-Cookie NPM_TOKEN new_pwd 登录密码"
                .split(' ')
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
            (json!({ "authorization": { "amount": 5 } }), json!({ "authorization": { "amount": 5 } })),
            (json!(r#"{"token": "x", "a": 1}"#), json!(r#"{"token":"***","a":1}"#)),
        ];
        for (value, expected) in cases {
            assert_eq!(masked(value), expected);
        }
    }

    #[test]
    fn json_within_json_does_not_grow_by_being_masked() {
        let mut text = r#"{"password":"x"}"#.to_owned();
        for _ in 0..20 {
            text = format!(r#"["{}"]"#, text.replace('\\', "\\u005c").replace('"', "\\u0022"));
        }
        let mut hidden = json!(text);
        FieldNames(vec!["password".to_owned()]).hide(&mut hidden);
        for value in [masked(json!(text)), hidden] {
            assert!(json::size(&value) < 4 * text.len());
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
            ("Cookie: a=1; b=2\nHost: a", "Cookie: ***\nHost: a"),
            ("<a><password>b c</password></a>", "<a><password>***</password></a>"),
            ("password=Ab(12x)", "password=***"),
            ("{\"password\":\n  \"ab", "{\"password\":\n  ***"),
            ("postgres://me:sesame@db/a", "postgres://me:***@db/a"),
            ("我的密码：abc123，请重置", "我的密码：***，请重置"),
            ("let token = read(); if token == other", "let token = read(); if token == other"),
        ];
        for (text, expected) in cases {
            assert_eq!(masked(json!(text)), expected);
        }
    }
}
