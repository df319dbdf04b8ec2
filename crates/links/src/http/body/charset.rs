//! Writes text in the charset that a media type declares.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::http::reply::parse_media_type;
use crate::http::styles::Unwritable;

/// A declared charset other than UTF-8.
pub(super) struct Charset {
    label: String,
    encoding: &'static Encoding,
}

impl Charset {
    pub(super) fn of(media_type: &str) -> Option<Self> {
        let label = parse_media_type(media_type)?.get_param(mime::CHARSET)?.as_str().to_lowercase();
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).filter(|encoding| *encoding != UTF_8)?;
        Some(Self { label, encoding })
    }

    pub(super) fn encode(&self, text: &str) -> Result<Vec<u8>, Unwritable> {
        // The library reads UTF-16, but does not write it.
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let mark = (self.label == "utf-16").then_some(0xFEFF);
            let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(mark.into_iter().chain(text.encode_utf16()).flat_map(bytes).collect());
        }
        // It also follows browsers, to which ASCII and Latin-1 are the larger Windows-1252.
        let is_within_label = match &self.label {
            label if self.encoding != WINDOWS_1252 || label.contains("1252") => true,
            label if label.contains("ascii") => text.is_ascii(),
            _ => encoding_rs::mem::is_str_latin1(text),
        };
        match self.encoding.encode(text) {
            (bytes, _, false) if is_within_label => Ok(bytes.into_owned()),
            _ => Err(Unwritable::new(
                format!("it holds a character that the upstream's charset, {}, does not have", self.label),
                format!("text that can be written in {}", self.label),
            )),
        }
    }

    /// A URL-encoded form with the same delimiters, and its escapes in this charset.
    pub(super) fn escape_again(&self, form: &str) -> Result<String, Unwritable> {
        let is_literal = |c: char| c != '%' && !c.is_ascii_alphanumeric();
        let mut written = String::new();
        for piece in form.split_inclusive(is_literal) {
            let escaped = piece.trim_end_matches(is_literal);
            let bytes = self.encode(&percent_decode_str(escaped).decode_utf8_lossy())?;
            written.extend(percent_encode(&bytes, NON_ALPHANUMERIC).chain([&piece[escaped.len()..]]));
        }
        Ok(written)
    }
}
