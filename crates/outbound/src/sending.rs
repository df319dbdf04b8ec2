//! What a server's handling of its connections says about a request.

use std::error::Error;
use std::time::Duration;

use http::HeaderMap;
use reqwest::{Client, Request, Response};
use tokio::time::Instant;

use crate::{Broken, IDLE, cause, connecting};

/// A server that retires its connections under load may turn one request away more than once.
const TRIES: usize = 8;

/// A server counts a connection's idle time from its reply's leaving to the next request's arrival, which is longer than here.
const TRANSIT: Duration = Duration::from_secs(1);

/// Sends `request` until a connection takes it. It is processed at most once. A new connection must be ready by `connect_by`.
pub async fn send(client: &Client, request: &Request, connect_by: Instant) -> Result<Response, Broken> {
    let mut tries_left = TRIES;
    loop {
        let copy = request.try_clone().ok_or_else(|| Broken::Unsent("its body is a stream".to_owned()))?;
        let error = match connecting::by(connect_by, async { client.execute(copy).await }).await {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        if !was_not_processed(&error) {
            return Err(error.into());
        }
        tries_left -= 1;
        if tries_left == 0 {
            return Err(Broken::Unsent(cause(error)));
        }
    }
}

/// Whether a reply's `Keep-Alive` says that its server closes an idle connection before this client would give it up.
pub fn closes_early(headers: &HeaderMap) -> bool {
    let parameters =
        headers.get_all("keep-alive").iter().filter_map(|value| value.to_str().ok()).flat_map(|value| value.split(','));
    let mut time_outs = parameters
        .filter_map(|parameter| parameter.split_once('='))
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))
        .filter_map(|(_, seconds)| seconds.trim().trim_matches('"').parse::<f64>().ok());
    time_outs.any(|seconds| seconds < (IDLE + TRANSIT).as_secs_f64())
}

/// RFC 9113, 8.7: a stream that was refused, or that lies past the last one of a GOAWAY, has not been processed.
/// The library gives a server's GOAWAY as the error of those streams alone.
fn was_not_processed(error: &reqwest::Error) -> bool {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes
        .filter_map(|cause| cause.downcast_ref::<h2::Error>())
        .any(|error| error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM)))
}
