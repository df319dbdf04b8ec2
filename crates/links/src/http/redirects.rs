//! Which redirects are followed, and what goes along to another site.

use std::net::{IpAddr, SocketAddr};

use reach_core::{Bounds, Code, Failure, LinkError};
use reach_outbound::Whole;
use reqwest::{Client, Method, Request, StatusCode, header};
use url::Url;

use super::Upstream;
use super::client::Clients;
use super::exchange::{Answer, answer, broken, limits, may_have_run};
use crate::echoes::Echoes;

const MAX_REDIRECTS: usize = 5;

pub(super) async fn follow(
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
