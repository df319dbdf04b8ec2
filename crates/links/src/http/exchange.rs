//! Sends a request once, follows the redirects that are safe, and tells how far a failed one got.

use std::net::{IpAddr, SocketAddr};

use reach_core::text::duration;
use reach_core::{Bounds, Code, Delivery, Failure, LinkError, Permit, Services};
use reach_outbound::{Broken, Direct, Limits, Whole};
use reqwest::header::{self, HeaderMap};
use reqwest::{Client, Method, Request, Response, StatusCode};
use url::Url;

use super::Upstream;
use super::client::{Clients, time_to_connect};
use super::request::Outgoing;
use crate::attempt::Marks;
use crate::echoes::Echoes;
use crate::fault::{TRY_LATER, too_large, unreachable};

const MAX_REDIRECTS: usize = 5;

/// Enough of an error's body to find its message in.
const ERROR_BYTES: usize = 64 << 10;

/// A whole reply.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) url: Url,
    pub(crate) body: Vec<u8>,
    /// The upstream has acted on a write, and this is the answer to the read that it pointed to.
    pub(super) follows_write: bool,
}

impl Upstream {
    /// Signs and sends what `build` makes. It also gives the secrets that the answer may echo.
    pub(super) async fn send(
        &self,
        build: impl Fn() -> Option<Outgoing>,
        marks: Option<&Marks>,
        permit: &Permit,
        bounds: Bounds,
        services: &Services,
    ) -> Result<(Answer, Echoes), LinkError> {
        let never_sent = LinkError::never_sent;
        let (signing, mut refused, mut echoes) = (self.signing(permit.principal()), None, self.echoes());
        echoes.add_reply_token(services);
        let end = tokio::time::Instant::now() + bounds.allowed;
        loop {
            let (additions, token) = signing
                .completed(permit.principal(), refused.clone(), Some(services), end)
                .await
                .map_err(never_sent)?;
            echoes.add(additions.iter().filter(|_| token.is_some()).flat_map(|addition| &addition.echoes));
            let request = build()
                .ok_or_else(super::unbuildable)
                .and_then(|outgoing| outgoing.finish(self, &additions, marks))
                .map_err(never_sent)?;
            let answer = exchange(self, request, &echoes, bounds, end).await?;
            // A 401 says that the upstream did not act, so even a write can go again with a new token.
            if answer.status != StatusCode::UNAUTHORIZED || answer.follows_write || refused.is_some() || token.is_none()
            {
                return Ok((answer, echoes));
            }
            refused = token;
        }
    }
}

async fn exchange(
    upstream: &Upstream,
    request: Request,
    echoes: &Echoes,
    bounds: Bounds,
    end: tokio::time::Instant,
) -> Result<Answer, LinkError> {
    let receptor = &upstream.receptor;
    tokio::time::timeout_at(end, ask(upstream, request, echoes, bounds)).await.unwrap_or_else(|_| {
        let message =
            format!("{receptor} did not answer within {}, after the request was sent.", duration(bounds.allowed));
        Err(may_have_run(Failure::new(Code::Timeout, message, TRY_LATER).retryable()))
    })
}

async fn ask(upstream: &Upstream, request: Request, echoes: &Echoes, bounds: Bounds) -> Result<Answer, LinkError> {
    let (receptor, limits) = (&upstream.receptor, limits(bounds.reply_bytes));
    let reply = match upstream.clients().direct(request.url()).filter(|_| Direct::takes(&request)) {
        Some(direct) => direct.send(&request, time_to_connect(bounds.timeout), limits).await,
        None => Box::pin(send_by_pool(upstream.clients(), &request, bounds)).await,
    };
    let reply = reply.map_err(|error| broken(receptor, error))?;
    match reply.status.is_redirection() {
        true => Box::pin(follow(upstream, &request, reply, echoes, bounds)).await,
        false => answer(reply, request.url().clone(), receptor, limits),
    }
}

async fn send_by_pool(clients: &Clients, request: &Request, bounds: Bounds) -> Result<Whole, Broken> {
    let request = request.try_clone().ok_or_else(|| Broken::Unsent("its body is a stream".to_owned()))?;
    let response = clients.get(request.url(), bounds.timeout)?.execute(request).await?;
    Ok(Whole::read(response, limits(bounds.reply_bytes)).await)
}

async fn follow(
    upstream: &Upstream,
    request: &Request,
    mut reply: Whole,
    echoes: &Echoes,
    bounds: Bounds,
) -> Result<Answer, LinkError> {
    let (receptor, limits) = (&upstream.receptor, limits(bounds.reply_bytes));
    let (mut url, mut headers, home) = (request.url().clone(), request.headers().clone(), request.url().origin());
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let method = if is_read { request.method().clone() } else { Method::GET };
    let (from_inside, mut follows_write) = (reply.peer.is_some_and(|peer| !is_public(peer.ip())), false);
    let broke_off = |error: reqwest::Error| may_have_run(broken(receptor, error).failure);
    let mut client = upstream.clients().get(&url, bounds.timeout).map_err(broke_off)?;
    headers.remove(header::CONTENT_TYPE);
    headers.remove(header::CONTENT_LENGTH);

    for hop in 0.. {
        let may_follow = is_read || follows_write || reply.status == StatusCode::SEE_OTHER;
        let Some(target) = reply.location().filter(|_| may_follow).and_then(|place| url.join(place).ok()) else {
            break;
        };
        follows_write = !is_read;
        let refuse = |why: &str| {
            let message = format!("{receptor} redirected the request {why}, so the redirect was not followed.");
            may_have_run(Failure::new(
                Code::UpstreamError,
                message,
                "Tell the gateway's operator; `base_url` may be out of date.",
            ))
        };
        if hop == MAX_REDIRECTS {
            return Err(refuse(&format!("more than {MAX_REDIRECTS} times")));
        }
        if target.origin() != url.origin() {
            client = client_elsewhere(upstream.clients(), &target, &url, from_inside, bounds).await.map_err(refuse)?;
        }
        if target.origin() != home {
            // Any header may be a credential.
            headers = headers.remove(header::ACCEPT).map(|accept| (header::ACCEPT, accept)).into_iter().collect();
        }
        let target = if target.origin() == home { target } else { without_secrets(target, echoes) };
        let response =
            client.request(method.clone(), target).headers(headers.clone()).send().await.map_err(broke_off)?;
        url = response.url().clone();
        reply = Whole::read(response, limits).await;
    }

    Ok(Answer { follows_write, ..answer(reply, url, receptor, limits)? })
}

pub(super) async fn read_whole(response: Response, receptor: &str, limit: usize) -> Result<Answer, LinkError> {
    let url = response.url().clone();
    answer(Whole::read(response, limits(limit)).await, url, receptor, limits(limit))
}

fn answer(reply: Whole, url: Url, receptor: &str, limits: Limits) -> Result<Answer, LinkError> {
    let Whole { status, headers, body, .. } = reply;
    let body = match body {
        Ok(body) if body.len() > limits.success && status.is_success() => {
            return Err(too_large(receptor, limits.success));
        }
        Err(cause) if status.is_success() => return Err(broken(receptor, Broken::Sent(cause))),
        // A refusal is clear from its status, whatever became of its body.
        body => body.unwrap_or_default(),
    };
    Ok(Answer { status, headers, url, body, follows_write: false })
}

pub(super) fn limits(reply_bytes: usize) -> Limits {
    Limits { success: reply_bytes, other: ERROR_BYTES }
}

/// A client for another origin, tied to the addresses that were checked.
async fn client_elsewhere(
    clients: &Clients,
    target: &Url,
    from: &Url,
    from_inside: bool,
    bounds: Bounds,
) -> Result<Client, &'static str> {
    if target.scheme() != "https" && (target.scheme() != "http" || from.scheme() == "https") {
        return Err("to a URL that is not HTTPS");
    }
    let place =
        format!("{}:{}", target.host_str().unwrap_or_default(), target.port_or_known_default().unwrap_or_default());
    let addresses: Vec<SocketAddr> =
        tokio::net::lookup_host(place).await.map_err(|_| "to a host that cannot be found")?.collect();
    if addresses.iter().any(|address| is_link_local(address.ip()) || !(from_inside || is_public(address.ip()))) {
        return Err("to an internal address");
    }
    let builder = clients
        .for_stranger(target, bounds.timeout)
        .resolve_to_addrs(target.host_str().unwrap_or_default(), &addresses);
    builder.build().map_err(|_| "to a host for which no client could be made")
}

/// An upstream that copies the query into its `Location` would hand on a key that was sent there.
fn without_secrets(mut target: Url, echoes: &Echoes) -> Url {
    let is_secret = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| echoes.is_one(value));
    let kept =
        target.query().map(|query| query.split('&').filter(|pair| !is_secret(pair)).collect::<Vec<_>>().join("&"));
    target.set_query(kept.filter(|query| !query.is_empty()).as_deref());
    target
}

/// Clouds keep their metadata services, which hand out credentials, at such addresses.
fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() || is_link_local(address) => false,
        IpAddr::V4(address) => !address.is_private() && !matches!(address.octets(), [0, ..] | [100, 64..128, ..]),
        IpAddr::V6(address) => !address.is_unique_local(),
    }
}

pub(super) fn broken(receptor: &str, error: impl Into<Broken>) -> LinkError {
    match error.into() {
        Broken::Unsent(cause) => unreachable(receptor, &cause),
        Broken::Sent(cause) => {
            let message = format!("The reply from {receptor} broke off, after the request was sent: {cause}.");
            may_have_run(Failure::new(Code::UpstreamError, message, TRY_LATER).retryable())
        }
    }
}

pub(super) fn may_have_run(failure: Failure) -> LinkError {
    LinkError { failure, delivery: Delivery::MayHaveRun }
}
