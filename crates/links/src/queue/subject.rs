//! A subject or routing key with placeholders. A value fills a part of one step, and can never lead to another subject.

use reach_core::json::plain;
use reach_core::text::pieces;
use reach_core::{Arguments, Unsendable};
use serde_json::Value;

/// The most that AMQP can carry.
const MAX_BYTES: usize = 255;

pub(super) struct Subject(String);

impl Subject {
    pub(super) fn parse(text: &str, is_nats: bool) -> Option<Self> {
        let is_paired = pieces(text).iter().all(|(literal, _)| !literal.contains(['{', '}']));
        let is_literal = |step: &str| !matches!(step, "" | "*" | ">") && !step.contains(char::is_whitespace);
        let is_valid = is_paired && text.len() <= MAX_BYTES && (!is_nats || text.split('.').all(is_literal));
        if !is_valid {
            return None;
        }
        Some(Self(text.to_owned()))
    }

    pub(super) fn placeholders(&self) -> impl Iterator<Item = &str> {
        pieces(&self.0).into_iter().filter_map(|(_, name)| name)
    }

    pub(super) fn fill(&self, arguments: &Arguments) -> Result<String, Unsendable> {
        let mut subject = String::new();
        for (literal, name) in pieces(&self.0) {
            subject.push_str(literal);
            // A missing value is the schema's to report.
            let Some((name, value)) = name.and_then(|name| arguments.get_key_value(name)) else { continue };
            let text = plain(value);
            // A broker's own subjects begin with `$` or `_`.
            let strays = matches!(value, Value::Null | Value::Array(_) | Value::Object(_))
                || text.is_empty()
                || text.contains(|c: char| c.is_whitespace() || c.is_control() || ".*>#".contains(c))
                || (subject.is_empty() && text.starts_with(['$', '_']));
            subject.push_str(&text);
            if strays || subject.len() > MAX_BYTES {
                let problem = "with this value the message would go to another subject, or to none".to_owned();
                return Err(Unsendable {
                    argument: name.clone(),
                    problem,
                    accepts: "one short word, without `.`, `*`, `>`, `#` or spaces".to_owned(),
                });
            }
        }
        Ok(subject)
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Turns `STREAM/consumer` into `STREAM.consumer`, with which JetStream's subjects for that consumer end.
pub(super) fn consumer(source: &str) -> Option<String> {
    let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ".*>/".contains(c));
    let (stream, consumer) = source.split_once('/')?;
    if !is_name(stream) || !is_name(consumer) {
        return None;
    }
    Some(format!("{stream}.{consumer}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled(pattern: &str, value: &Value) -> Option<String> {
        let arguments = Arguments::from_iter([("x".to_owned(), value.clone())]);
        Subject::parse(pattern, true).unwrap().fill(&arguments).ok()
    }

    #[test]
    fn nats_takes_fewer_subjects_than_amqp() {
        let too_long = "a".repeat(MAX_BYTES + 1);
        // The subject, whether NATS takes it, and whether AMQP does.
        let cases = [
            ("orders.{region}.created", true, true),
            ("orders.*", false, true),
            ("orders.>", false, true),
            ("orders..created", false, true),
            ("new orders", false, true),
            ("orders.{region", false, false),
            (too_long.as_str(), false, false),
        ];
        for (text, on_nats, on_amqp) in cases {
            assert_eq!(Subject::parse(text, true).is_some(), on_nats, "{text}");
            assert_eq!(Subject::parse(text, false).is_some(), on_amqp, "{text}");
        }
    }

    #[test]
    fn a_value_fills_one_step() {
        for (value, expected) in [(json!("eu"), "a.eu.b"), (json!(7), "a.7.b"), (json!("$x"), "a.$x.b")] {
            assert_eq!(filled("a.{x}.b", &value).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_value_that_would_lead_to_another_subject_is_refused() {
        let values = json!(["", "a.b", "*", ">", "#", "a b", "a\r\n", "$JS", "_INBOX", null, [1], {}, "a".repeat(256)]);
        for value in values.as_array().unwrap() {
            assert_eq!(filled("{x}.b", value), None, "{value}");
        }
    }

    #[test]
    fn a_consumer_is_named_with_its_stream() {
        assert_eq!(consumer("ORDERS/agents").as_deref(), Some("ORDERS.agents"));
        for source in ["ORDERS", "ORDERS/", "/agents", "ORDERS/a.b", "ORDERS/a/b", "*/agents", "ORDERS/a b"] {
            assert_eq!(consumer(source), None, "{source}");
        }
    }
}
