//! A reply that is read to its end.

use std::net::SocketAddr;

use http::{HeaderMap, StatusCode, header};
use reqwest::Response;

use crate::response::read_reply;
use crate::{Unread, cause};

/// A reply. Its body is still compressed if its headers say so.
pub struct Whole {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Where it came from.
    pub peer: Option<SocketAddr>,
    /// The body. Of a reply that is no success and is past its limit, this is the beginning.
    pub body: Result<Vec<u8>, Unread>,
}

/// How many bytes of a body are wanted.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of a success.
    pub success: usize,
    /// Of any other reply.
    pub other: usize,
}

/// Why no reply came.
pub enum Broken {
    /// No byte of the request has left.
    Unsent(String),
    /// It may have arrived.
    Sent(String),
}

impl Whole {
    /// Reads the rest of `response`.
    pub async fn read(mut response: Response, limits: Limits) -> Self {
        let status = response.status();
        let peer = response.remote_addr();
        let headers = std::mem::take(response.headers_mut());
        let body = if is_redirect(status, &headers) {
            Ok(Vec::new())
        } else {
            read_reply(response, limits.of(status), status.is_success()).await
        };
        Self { status, headers, peer, body }
    }

    /// Where a redirect points.
    pub fn location(&self) -> Option<&str> {
        if !is_redirect(self.status, &self.headers) {
            return None;
        }
        str::from_utf8(self.headers.get(header::LOCATION)?.as_bytes()).ok()
    }
}

/// A redirect's body is not waited for, since some servers give it no length and keep the connection open.
fn is_redirect(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status.as_u16(), 301..=303 | 307 | 308) && headers.contains_key(header::LOCATION)
}

impl Limits {
    /// The limit for a reply with `status`.
    pub fn of(self, status: StatusCode) -> usize {
        if status.is_success() { self.success } else { self.other }
    }
}

impl From<reqwest::Error> for Broken {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() || error.is_builder() { Self::Unsent(cause(error)) } else { Self::Sent(cause(error)) }
    }
}
