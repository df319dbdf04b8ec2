//! An HTTP response whose body has been read.

use reach_core::LinkError;
use reach_outbound::{Broken, Limits, Unread, Whole};
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use serde_json::Value;
use url::Url;

use super::exchange::broken;
use crate::attempt::Attempt;

/// Enough of an error's body to find its message in.
const ERROR_BYTES: usize = 64 << 10;

pub(crate) struct BufferedResponse {
    pub(crate) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) url: Url,
    pub(crate) body: Vec<u8>,
    /// The body as JSON, if it has already been parsed to look for a refused token.
    pub(super) parsed: Option<Value>,
    /// The upstream has acted on a write, and this is the response to the read that it pointed to.
    pub(super) follows_write: bool,
    /// The request had a header such as `If-Match`, which the upstream must check before it acts.
    pub(super) is_conditional: bool,
}

impl BufferedResponse {
    /// Reads the body of `response`, within the bounds of `attempt`.
    pub(super) async fn read(response: Response, attempt: &Attempt) -> Result<Self, LinkError> {
        let url = response.url().clone();
        Self::new(Whole::read(response, limits(attempt.bounds.reply_bytes)).await, url, attempt)
    }

    /// Fails if the body of a success was not read to its end.
    pub(super) fn new(whole: Whole, url: Url, attempt: &Attempt) -> Result<Self, LinkError> {
        let Whole { status, headers, body, .. } = whole;
        let body = match body {
            Err(Unread::Broken(cause)) if status.is_success() => {
                return Err(broken(&attempt.receptor, Broken::Sent(cause)));
            }
            Err(unread) if status.is_success() => return Err(attempt.told(unread.into())),
            // A refusal is clear from its status, whatever became of its body.
            body => body.unwrap_or_default(),
        };
        Ok(Self { status, headers, url, body, parsed: None, follows_write: false, is_conditional: false })
    }

    /// A header that is text.
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok().map(str::trim)
    }

    /// Whether its status or its headers say that something was created or begun.
    pub(super) fn tells_of_creation(&self) -> bool {
        matches!(self.status, StatusCode::CREATED | StatusCode::ACCEPTED)
            || self.follows_write
            || (self.status.is_success() && self.header("location").is_some())
    }
}

/// How much of a body is read, if that of a success may have `reply_bytes`.
pub(super) fn limits(reply_bytes: usize) -> Limits {
    Limits { success: reply_bytes, other: ERROR_BYTES }
}
