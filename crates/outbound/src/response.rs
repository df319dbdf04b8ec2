//! Reads a response within a limit, and words the failure of one.

use std::error::Error;

use futures_util::{Stream, TryStreamExt};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reqwest::{Body, Response};
use sse_stream::SseStream;

/// The decompressed body, or its beginning if it is longer than `limit`.
pub async fn read_body(mut response: Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The data of each event in a stream of server-sent events, up to `limit` bytes in all. Past that, the error is `None`.
pub fn events(response: Response, limit: usize) -> impl Stream<Item = Result<String, Option<String>>> + Send + Unpin {
    let body = Limited::new(Body::from(response), limit).map_err(std::io::Error::other);
    SseStream::new(body).try_filter_map(|event| std::future::ready(Ok(event.data))).map_err(|error| {
        let inner = error.source().and_then(|source| source.downcast_ref::<std::io::Error>()?.get_ref());
        let is_too_large = inner.is_some_and(|inner| inner.is::<LengthLimitError>());
        if is_too_large { None } else { Some(innermost(&error)) }
    })
}

/// The innermost cause, which unlike the outer ones never quotes the URL and the key in it.
pub fn cause(error: reqwest::Error) -> String {
    innermost(&error.without_url())
}

/// The last of an error's causes.
pub fn innermost(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
