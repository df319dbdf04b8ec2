//! Takes the gateway's secrets out of what an upstream sends back.

use base64::prelude::{BASE64_STANDARD, Engine};
use reach_core::MASK;
use serde_json::Value;

use crate::http::encode;

/// A shorter secret is too likely to occur in ordinary data, which masking it would corrupt.
const SHORTEST_IN_DATA: usize = 8;

/// Each form in which a secret might come back, the longest first.
#[derive(Clone, Default)]
pub(crate) struct Echoes(Vec<String>);

impl Echoes {
    pub(crate) fn add_secret(&mut self, secret: &str) {
        self.add(&forms_of(secret));
    }

    /// Whoever has the end of a call's reply URL can say how that call ended.
    pub(crate) fn add_reply_token(&mut self, services: &reach_core::Services) {
        self.add(&services.reply_url.as_deref().and_then(|url| url.rsplit('/').next()).map(str::to_owned));
    }

    pub(crate) fn add<'a>(&mut self, forms: impl IntoIterator<Item = &'a String>) {
        self.0.extend(forms.into_iter().filter(|echo| !echo.is_empty()).cloned());
        self.0.sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
        self.0.dedup();
    }

    pub(crate) fn is_one(&self, text: &str) -> bool {
        self.0.iter().any(|echo| echo == text)
    }

    pub(crate) fn mask_message(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, echo| text.replace(echo, MASK))
    }

    /// Whether [`Echoes::mask_data`] could find anything in `json`, which escapes only the characters that it must.
    pub(crate) fn may_occur_in(&self, json: &str) -> bool {
        let is_escaped = |c: char| c < ' ' || c == '"' || c == '\\';
        self.in_data().any(|echo| json.contains(echo) || (echo.contains(is_escaped) && json.contains('\\')))
    }

    pub(crate) fn mask_data(&self, value: &mut Value) {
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
    pub(crate) fn mask_bytes(&self, bytes: &mut [u8]) {
        for echo in self.in_data() {
            for start in memchr::memmem::find_iter(bytes, echo).collect::<Vec<_>>() {
                bytes[start..start + echo.len()].fill(b'*');
            }
        }
    }

    pub(crate) fn mask_base64(&self, value: &mut Value) {
        let encoded = value.as_str().filter(|_| self.in_data().next().is_some());
        if let Some(mut bytes) = encoded.and_then(|text| BASE64_STANDARD.decode(text).ok()) {
            self.mask_bytes(&mut bytes);
            *value = BASE64_STANDARD.encode(bytes).into();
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

/// A server trims a header before it echoes it.
pub(crate) fn forms_of(secret: &str) -> Vec<String> {
    [secret, secret.trim()].into_iter().flat_map(spellings).collect()
}

fn spellings(secret: &str) -> Vec<String> {
    let (escaped, in_json) = (encode(secret), serde_json::Value::from(secret).to_string());
    let in_json = &in_json[1..in_json.len() - 1];
    vec![
        BASE64_STANDARD.encode(secret),
        escaped.replace("%20", "+"),
        escaped,
        in_json.replace('/', "\\/"),
        in_json.to_owned(),
        secret.to_owned(),
    ]
}
