//! HTTP clients that do nothing on their own: no retry and no redirect.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, redirect, retry};
use url::{Host, Url};

/// Below the five seconds after which common servers close an idle connection. A write that
/// races with such a close cannot be told from one that arrived.
const IDLE: Duration = Duration::from_secs(4);

/// The connection pools of one receptor.
#[derive(Default)]
pub(super) struct Clients(Mutex<HashMap<(url::Origin, Duration), Client>>);

impl Clients {
    pub(super) fn get(&self, url: &Url, timeout: Duration) -> reqwest::Result<Client> {
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (url.origin(), timeout);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let client = within(client_for(url), timeout).build()?;
        clients.insert(key, client.clone());
        Ok(client)
    }
}

/// Connecting gives up before the attempt does, so that a request which was never sent is known as such.
pub(super) fn within(builder: ClientBuilder, timeout: Duration) -> ClientBuilder {
    builder.connect_timeout(timeout.mul_f32(0.9))
}

/// The settings of a client for the origin of `url`.
pub fn client_for(url: &Url) -> ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(concat!("agent-reach/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .pool_idle_timeout(IDLE);
    let is_local = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if is_local {
        builder = builder.no_proxy();
    }
    // Plain HTTP must work on a machine that has no certificate authorities to load.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}
