//! Messages on their way to a broker, and from it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use reach_core::Reply;
use reach_core::json::{self, Size, plain};
use reach_core::memory::NoRoom;
use serde_json::{Map, Value, json};

use crate::allowance::Allowance;
use crate::attempt::Attempt;
use crate::fault::Fault;
use crate::masking::SecretMasker;

/// The values that a pulled message has besides its headers and its data.
const ENVELOPE_VALUES: usize = 10;

pub(super) struct Outgoing {
    /// The call's id.
    pub(super) id: String,
    pub(super) exchange: String,
    pub(super) subject: String,
    /// Whether no argument has a part in the subject.
    pub(super) has_fixed_subject: bool,
    pub(super) media_type: &'static str,
    pub(super) body: Vec<u8>,
}

pub(super) struct Incoming<'a> {
    pub(super) id: Option<&'a str>,
    pub(super) subject: &'a str,
    pub(super) headers: Map<String, Value>,
    pub(super) is_redelivered: bool,
    pub(super) body: Body,
}

/// The content of a message that has arrived.
pub(super) struct Body {
    pub(super) bytes: Vec<u8>,
    /// What its sender says that it is.
    pub(super) media_type: Option<String>,
}

/// The messages of one pull.
pub(super) struct Batch {
    pub(super) count: usize,
    kept: Vec<Value>,
    /// How many more bytes fit.
    room: usize,
    allowance: Arc<Allowance>,
    /// Why a message was not kept.
    cut: Option<Fault>,
    masker: SecretMasker,
}

impl Outgoing {
    pub(super) fn new(id: &str, exchange: &str, subject: String, body: &Value) -> Self {
        let media_type = if body.is_string() { "text/plain; charset=utf-8" } else { "application/json" };
        Self {
            id: id.to_owned(),
            exchange: exchange.to_owned(),
            subject,
            has_fixed_subject: false,
            media_type,
            body: plain(body).into(),
        }
    }
}

impl Batch {
    pub(super) fn new(count: usize, attempt: &Attempt) -> Self {
        Self {
            count,
            kept: Vec::new(),
            room: attempt.bounds.reply_bytes,
            allowance: attempt.allowance.clone(),
            cut: None,
            masker: attempt.masker().clone(),
        }
    }

    /// Tells whether the message was kept. After one that does not fit, none is.
    pub(super) async fn push(&mut self, Incoming { id, subject, headers, is_redelivered, body }: Incoming<'_>) -> bool {
        let size = Size {
            bytes: body.bytes.len() + json::size(&headers),
            values: Size::of(&body.bytes).values + headers.len() + ENVELOPE_VALUES,
        };
        if self.cut.is_none() {
            self.cut = self.admit(size).await.err();
        }
        if self.cut.is_some() {
            return false;
        }
        let Reply { data, media_type, .. } = body.read(&self.masker);
        let mut message = json!({
            "id": id,
            "subject": subject,
            "headers": headers,
            "redelivered": is_redelivered,
        });
        message["data"] = data.into();
        if let Some(media_type) = media_type {
            message["media_type"] = media_type.into();
        }
        self.kept.push(message);
        self.room -= size.bytes;
        true
    }

    async fn admit(&self, size: Size) -> Result<(), Fault> {
        if size.bytes > self.room {
            return Err(Fault::TooLarge);
        }
        self.allowance.admit(size).await
    }

    pub(super) fn into_reply(self) -> Result<Reply, Fault> {
        let note = match (self.kept.is_empty(), self.cut) {
            (true, Some(fault)) => return Err(fault),
            (true, None) => Some("No message is waiting."),
            (false, Some(Fault::NoRoom(NoRoom::Busy))) => {
                Some("The next message did not fit into `limits.memory`, and is still waiting.")
            }
            (false, Some(_)) => Some("The next message did not fit into `limits.reply`, and is still waiting."),
            (false, None) => None,
        };
        Ok(Reply { note: note.map(str::to_owned), ..Value::from_iter([("messages", self.kept)]).into() })
    }
}

impl Body {
    /// As JSON, as text, or in base64.
    pub(super) fn read(&self, masker: &SecretMasker) -> Reply {
        let Some(text) = str::from_utf8(&self.bytes).ok().filter(|text| !text.contains('\0')) else {
            let media_type = Some("application/octet-stream".to_owned());
            return Reply { media_type, ..in_base64(&self.bytes, masker).into() };
        };
        // Senders often call a JSON document text, but the text `12` or `null` is no number and no absence.
        let is_text = self.media_type.as_ref().is_some_and(|media_type| media_type.starts_with("text/"));
        let json = json::parse(text).ok().filter(|json| !is_text || json.is_object() || json.is_array());
        json.unwrap_or_else(|| text.into()).into()
    }
}

/// Masks secrets first, since they could not be found afterwards.
pub(super) fn in_base64(bytes: &[u8], masker: &SecretMasker) -> Value {
    let mut bytes = bytes.to_vec();
    masker.mask_bytes(&mut bytes);
    BASE64_STANDARD.encode(bytes).into()
}
