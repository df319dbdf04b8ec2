//! Takes the gateway's secrets out of what an upstream sends back.

use std::sync::Arc;

use reach_core::MASK;
use serde_json::Value;

use super::auth::Addition;

/// A shorter secret is too likely to occur in ordinary data, which masking it would corrupt.
const SHORTEST_IN_DATA: usize = 8;

/// Each form in which a secret might come back, the longest first.
pub(super) struct Echoes(Vec<String>);

impl Echoes {
    pub(super) fn of<'a>(additions: impl Iterator<Item = &'a Arc<Addition>>) -> Self {
        let mut echoes = Self(Vec::new());
        echoes.add(additions);
        echoes
    }

    pub(super) fn add<'a>(&mut self, additions: impl Iterator<Item = &'a Arc<Addition>>) {
        self.0.extend(additions.flat_map(|addition| &addition.echoes).filter(|echo| !echo.is_empty()).cloned());
        self.0.sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
        self.0.dedup();
    }

    pub(super) fn is_one(&self, text: &str) -> bool {
        self.0.iter().any(|echo| echo == text)
    }

    pub(super) fn mask_message(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, echo| text.replace(echo, MASK))
    }

    pub(super) fn mask_data(&self, value: &mut Value) {
        match value {
            _ if self.in_data().next().is_none() => {}
            Value::String(text) => self.masked(text).into_iter().for_each(|masked| *text = masked),
            Value::Number(number) => self.masked(number.as_str()).into_iter().for_each(|masked| *value = masked.into()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_data(item)),
            Value::Object(members) => {
                if members.keys().any(|name| self.masked(name).is_some()) {
                    *members = std::mem::take(members)
                        .into_iter()
                        .map(|(name, member)| (self.masked(&name).unwrap_or(name), member))
                        .collect();
                }
                members.values_mut().for_each(|member| self.mask_data(member));
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// The length stays, since offsets within a file may depend on it.
    pub(super) fn mask_bytes(&self, bytes: &mut [u8]) {
        for echo in self.in_data() {
            for start in memchr::memmem::find_iter(bytes, echo).collect::<Vec<_>>() {
                bytes[start..start + echo.len()].fill(b'*');
            }
        }
    }

    fn masked(&self, text: &str) -> Option<String> {
        self.in_data()
            .any(|echo| text.contains(echo))
            .then(|| self.in_data().fold(text.to_owned(), |text, echo| text.replace(echo, MASK)))
    }

    fn in_data(&self) -> impl Iterator<Item = &String> {
        self.0.iter().take_while(|echo| echo.len() >= SHORTEST_IN_DATA)
    }
}
