//! Joins a socket to `ureq-proto`, which knows HTTP/1.1 and does no I/O.

use std::error::Error;

use bytes::{Buf, BytesMut};
use http::header::{self, HeaderValue};
use reqwest::{Body, Request};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

use crate::{Broken, Limits, USER_AGENT, Whole};

type Fault = Box<dyn Error + Send + Sync>;

/// The most of a reply's headers, or of its trailers.
const MAX_UNREAD: usize = 400 << 10;

/// How much is asked of the socket for the beginning of a reply, and for the rest.
const FIRST_READ: usize = 4 << 10;
const LATER_READ: usize = 64 << 10;

/// The request line's fixed parts, `Host` but for its name, and the empty line.
const HEAD_MARGIN: usize = 64;

/// The bytes of `request`, and the state in which its reply is awaited.
pub(super) fn write(request: &Request) -> Result<(Vec<u8>, Box<Call<RecvResponse>>), Fault> {
    let body = request.body().and_then(Body::as_bytes);
    let mut head = http::Request::builder().method(request.method()).uri(request.url().as_str()).body(())?;
    let headers = head.headers_mut();
    headers.clone_from(request.headers());
    // The body has a length and follows at once, whatever the settings say.
    headers.remove(header::EXPECT);
    headers.remove(header::TRANSFER_ENCODING);
    if let Some(body) = body {
        headers.insert(header::CONTENT_LENGTH, body.len().into());
    }
    headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
    headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip,br"));

    let lines: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    let (room, body) = (request.url().as_str().len() + lines + HEAD_MARGIN, body.unwrap_or_default());
    let mut message = vec![0; room + body.len()];
    let mut call = Call::new(head)?;
    call.force_send_body();
    let mut call = call.proceed();
    let written = call.write(&mut message[..room])?;
    message.truncate(written);
    message.extend_from_slice(body);
    let awaited = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        Some(SendRequestResult::SendBody(mut call)) => {
            call.consume_direct_write(body.len())?;
            call.proceed()
        }
        Some(SendRequestResult::Await100(_)) | None => None,
    };
    Ok((message, Box::new(awaited.ok_or("the request's headers do not fit its body")?)))
}

/// One reply, as it arrives.
pub(super) struct Incoming<'a> {
    stream: &'a mut TcpStream,
    unread: BytesMut,
}

impl<'a> Incoming<'a> {
    pub(super) fn on(stream: &'a mut TcpStream) -> Self {
        Self { stream, unread: BytesMut::new() }
    }

    /// The reply, and whether its connection can carry another.
    pub(super) async fn read(
        mut self,
        mut awaited: Box<Call<RecvResponse>>,
        limits: Limits,
    ) -> Result<(Whole, bool), Broken> {
        let head = self.head(&mut awaited).await.map_err(|fault| Broken::Sent(fault.to_string()))?;
        let mut body = Vec::new();
        let must_close = match awaited.proceed() {
            Some(RecvResponseResult::RecvBody(call)) => {
                self.body(Box::new(call), limits.of(head.status), &mut body).await
            }
            Some(RecvResponseResult::Redirect(call)) => Ok(call.must_close_connection()),
            Some(RecvResponseResult::Cleanup(call)) => Ok(call.must_close_connection()),
            None => Ok(true),
        };
        let is_reusable = matches!(must_close, Ok(false)) && self.unread.is_empty();
        let body = must_close.map(|_| body).map_err(|fault| fault.to_string());
        Ok((Whole { status: head.status, headers: head.headers, peer: None, body }, is_reusable))
    }

    async fn head(&mut self, call: &mut Call<RecvResponse>) -> Result<http::response::Parts, Fault> {
        // A call that waits holds no buffer.
        self.stream.readable().await?;
        loop {
            if !self.more(FIRST_READ).await? {
                return Err(closed());
            }
            // An interim reply is used up and gives nothing.
            while let (used @ 1.., response) = call.try_response(&self.unread, false)? {
                self.unread.advance(used);
                if let Some(response) = response {
                    return Ok(response.into_parts().0);
                }
            }
        }
    }

    /// Reads into `body` until it ends or is longer than `limit`, and says whether the connection must be closed.
    async fn body(&mut self, mut call: Box<Call<RecvBody>>, limit: usize, body: &mut Vec<u8>) -> Result<bool, Fault> {
        let ends_with_connection = call.body_mode() == BodyMode::CloseDelimited;
        loop {
            let start = body.len();
            body.resize(start + self.unread.len(), 0);
            let (used, written) = call.read(&self.unread, &mut body[start..])?;
            body.truncate(start + written);
            self.unread.advance(used);
            if body.len() > limit || (call.can_proceed() && !ends_with_connection) {
                break;
            }
            if !self.more(LATER_READ).await? {
                return if ends_with_connection { Ok(true) } else { Err(closed()) };
            }
        }
        Ok(match call.proceed() {
            Some(RecvBodyResult::Redirect(call)) => call.must_close_connection(),
            Some(RecvBodyResult::Cleanup(call)) => call.must_close_connection(),
            None => true,
        })
    }

    /// Whether more has come before the connection's end.
    async fn more(&mut self, room: usize) -> Result<bool, Fault> {
        if self.unread.len() > MAX_UNREAD {
            return Err("its headers are too large".into());
        }
        self.unread.reserve(room);
        Ok(self.stream.read_buf(&mut self.unread).await? > 0)
    }
}

fn closed() -> Fault {
    "the connection was closed".into()
}
