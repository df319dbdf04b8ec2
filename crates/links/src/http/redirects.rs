//! Which redirects are followed, and what goes along to another site.

use reach_core::{Advice, Bounds, Code, Failure, LinkError, Message};
use reach_outbound::{RedirectGuard, Whole};
use reqwest::{Client, Method, Request, StatusCode, header};
use url::Url;

use super::Upstream;
use super::client::Clients;
use super::exchange::{broken, may_have_run};
use super::response::{BufferedResponse, limits};
use crate::attempt::Attempt;
use crate::masking::SecretMasker;

const MAX_REDIRECTS: usize = 5;

/// Follows the redirects that begin with `reply`. A write is never sent again: only a 303 is followed, with a GET.
pub(super) async fn follow(
    upstream: &Upstream,
    request: &Request,
    mut reply: Whole,
    attempt: &Attempt,
) -> Result<BufferedResponse, LinkError> {
    let receptor = &upstream.receptor;
    let bounds = attempt.bounds;
    let limits = limits(bounds.reply_bytes);
    let home = request.url().origin();
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let method = if is_read { request.method().clone() } else { Method::GET };
    // The first request has arrived, so not even a connection that fails means that nothing was sent.
    let broke_off = |error: reqwest::Error| may_have_run(broken(receptor, error).failure);
    let refuse = |why: &str| not_followed(receptor, why);

    let mut url = request.url().clone();
    let mut client = upstream.clients().get(&url, bounds.timeout).map_err(broke_off)?;
    let mut headers = request.headers().clone();
    headers.remove(header::CONTENT_TYPE);
    headers.remove(header::CONTENT_LENGTH);
    let mut follows_write = false;
    let mut guard = RedirectGuard::new(upstream.clients().network());

    for hop in 0.. {
        let may_follow = is_read || follows_write || reply.status == StatusCode::SEE_OTHER;
        if !may_follow {
            break;
        }
        let Some(mut target) = reply.location().and_then(|place| url.join(place).ok()) else { break };
        follows_write = !is_read;
        if hop == MAX_REDIRECTS {
            return Err(refuse(&format!("more than {MAX_REDIRECTS} times")));
        }
        guard.note_hop(&url, reply.peer);
        if target.origin() != url.origin() {
            client = client_elsewhere(upstream.clients(), &target, &url, &guard, bounds).await.map_err(refuse)?;
        }
        if target.origin() != home {
            // Any header may be a credential.
            headers = headers.remove(header::ACCEPT).map(|accept| (header::ACCEPT, accept)).into_iter().collect();
            target = without_secrets(target, &attempt.masker());
        }
        let response =
            client.request(method.clone(), target).headers(headers.clone()).send().await.map_err(broke_off)?;
        upstream.clients().heed_keep_alive(&response);
        url = response.url().clone();
        reply = Whole::read(response, limits).await;
    }

    Ok(BufferedResponse { follows_write, ..BufferedResponse::new(reply, url, attempt)? })
}

fn not_followed(receptor: &str, why: &str) -> LinkError {
    let message = Message::RedirectRefused { receptor: receptor.to_owned(), how: why.to_owned() };
    may_have_run(Failure::new(Code::UpstreamError, message, Advice::BaseUrlOutdated))
}

/// A client for another origin, tied to the addresses that were checked.
async fn client_elsewhere(
    clients: &Clients,
    target: &Url,
    from: &Url,
    guard: &RedirectGuard<'_>,
    bounds: Bounds,
) -> Result<Client, &'static str> {
    if target.scheme() != "https" && (target.scheme() != "http" || from.scheme() == "https") {
        return Err("to a URL that is not HTTPS");
    }
    let addresses = guard.addresses_of(target).await?;
    if addresses.is_empty() {
        return Err("to a host that cannot be found");
    }
    let builder = clients
        .for_stranger(target, bounds.timeout)
        .resolve_to_addrs(target.host_str().unwrap_or_default(), &addresses);
    builder.build().map_err(|_| "to a host for which no client could be made")
}

/// An upstream that copies the query into its `Location` would hand on a key that was sent there.
fn without_secrets(mut target: Url, masker: &SecretMasker) -> Url {
    let is_secret = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| masker.is_secret(value));
    let kept =
        target.query().map(|query| query.split('&').filter(|pair| !is_secret(pair)).collect::<Vec<_>>().join("&"));
    target.set_query(kept.filter(|query| !query.is_empty()).as_deref());
    target
}
