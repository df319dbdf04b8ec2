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
        (is_paired && text.len() <= MAX_BYTES && (!is_nats || text.split('.').all(is_literal)))
            .then(|| Self(text.to_owned()))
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
