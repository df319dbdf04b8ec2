//! gRPC over HTTP/2: its frames, its deadline and its status.

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;
use percent_encoding::percent_decode;
use reqwest::Body;
use reqwest::header::{self, HeaderMap};

use crate::allowance::Allowance;
use crate::attempt::Attempt;
use crate::fault::Fault;
use crate::http::{Post, Upstream};

const CONTENT_TYPE: &str = "application/grpc";

/// A flag for compression, and a length.
const PREFIX: usize = 5;

/// `grpc-timeout` has eight digits at most.
const LONGEST_MILLIS: u128 = 99_999_999;

const NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// A call whose one request has been sent. Dropping it resets its stream, which cancels it.
pub(super) struct Call {
    body: Body,
    received: BytesMut,
    /// How many more bytes may come.
    room: usize,
    allowance: Arc<Allowance>,
    status: Option<Result<(), Fault>>,
}

impl Call {
    pub(super) async fn start(
        upstream: &Upstream,
        path: &str,
        message: &[u8],
        attempt: &Attempt,
    ) -> Result<Self, Fault> {
        let deadline = format!("{}m", attempt.time_left().as_millis().clamp(1, LONGEST_MILLIS));
        let headers = [("content-type", CONTENT_TYPE), ("te", "trailers"), ("grpc-timeout", &deadline)];
        let post = Post {
            path: path.to_owned(),
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            body: [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat().into(),
            is_grpc: true,
        };
        let response = upstream.post(&post, attempt).await?;
        let status = status_in(response.headers());
        if status.is_none()
            && !response
                .headers()
                .get(header::CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(CONTENT_TYPE.as_bytes()))
        {
            upstream.interpret(upstream.read(response, attempt).await?, attempt).await?;
            return Err(Fault::Failed("its answer is not gRPC".to_owned()));
        }
        Ok(Self {
            body: response.into(),
            received: BytesMut::new(),
            room: attempt.bounds.reply_bytes,
            allowance: attempt.allowance.clone(),
            status,
        })
    }

    /// The next message, or nothing once the call has ended well.
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        loop {
            if let Some(message) = self.take_message()? {
                return Ok(Some(message));
            }
            match &self.status {
                Some(Ok(())) if !self.received.is_empty() => {
                    return Err(Fault::Broken("its last message is cut short".to_owned()));
                }
                Some(status) => return status.clone().map(|()| None),
                None => {}
            }
            let frame = self.body.frame().await.ok_or_else(|| Fault::Broken("it sent no status".to_owned()))?;
            let frame = frame.map_err(|error| Fault::Broken(reach_outbound::cause(error)))?;
            if let Some(data) = frame.data_ref() {
                self.allowance.buffer(data.len()).await?;
                self.received.extend_from_slice(data);
            }
            self.status = frame.trailers_ref().and_then(status_in);
        }
    }

    /// The first message of those received, if all of it is there.
    fn take_message(&mut self) -> Result<Option<Bytes>, Fault> {
        let Some((flag, mut length)) = self.received.get(..PREFIX).and_then(<[u8]>::split_first) else {
            return Ok(None);
        };
        if *flag != 0 {
            return Err(Fault::Failed("it compressed a message, although no compression was offered".to_owned()));
        }
        let size = PREFIX + length.get_u32() as usize;
        if size > self.room {
            return Err(Fault::TooLarge);
        }
        if size > self.received.len() {
            return Ok(None);
        }
        self.room -= size;
        Ok(Some(self.received.split_to(size).freeze().slice(PREFIX..)))
    }
}

/// A server's own code can give any status at any moment, and a proxy gives UNAVAILABLE for a reply that it lost.
/// So only the statuses that are defined as refusals count as such.
fn status_in(headers: &HeaderMap) -> Option<Result<(), Fault>> {
    let code = headers.get("grpc-status")?.to_str().ok().and_then(|code| code.parse::<usize>().ok());
    let name = code.and_then(|code| NAMES.get(code)).unwrap_or(&"UNKNOWN");
    let message = headers.get("grpc-message").map(|message| percent_decode(message.as_bytes()).decode_utf8_lossy());
    let words = format!("{} ({name})", message.unwrap_or_default());
    Some(Err(match *name {
        "OK" => return Some(Ok(())),
        "INVALID_ARGUMENT" | "ALREADY_EXISTS" | "FAILED_PRECONDITION" | "OUT_OF_RANGE" => Fault::Rejected(words),
        "NOT_FOUND" => Fault::Absent(words),
        "PERMISSION_DENIED" => Fault::Forbidden(words),
        "UNAUTHENTICATED" => Fault::Unauthorized(words),
        "UNIMPLEMENTED" => Fault::Misconfigured(words),
        "ABORTED" => Fault::Busy(words),
        "DEADLINE_EXCEEDED" => Fault::Late,
        // A server's library says so of a reply that it cannot send, too.
        "RESOURCE_EXHAUSTED" if words.contains("larger than max") => Fault::Interrupted(words),
        "UNKNOWN" | "INTERNAL" | "DATA_LOSS" | "RESOURCE_EXHAUSTED" => Fault::Erred(words),
        _ => Fault::Failed(words),
    }))
}
