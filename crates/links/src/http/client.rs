//! The connection pools of one receptor.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use reach_core::locked;
use reach_outbound::{Broken, Network, closes_early};
use reqwest::{Client, ClientBuilder, Request, Response};
use tokio::time::Instant;
use url::{Origin, Url};

pub(super) struct Clients {
    network: Network,
    pools: Mutex<HashMap<(Origin, Duration, bool), Client>>,
    /// The origins that close an idle connection so soon that none is used twice.
    hasty: Mutex<HashSet<Origin>>,
}

impl Clients {
    pub(super) fn new(network: Network) -> Self {
        Self { network, pools: Mutex::default(), hasty: Mutex::default() }
    }

    pub(super) fn listener(&self, url: &Url) -> Option<String> {
        self.network.listener(url)
    }

    pub(super) fn network(&self) -> &Network {
        &self.network
    }

    pub(super) fn get(&self, url: &Url, timeout: Duration) -> reqwest::Result<Client> {
        self.speaking(false, url, timeout)
    }

    /// Sends `request` by the pool of its origin. It is processed at most once. `end` is when its attempt gives up.
    pub(super) async fn send(
        &self,
        request: &Request,
        only_http2: bool,
        timeout: Duration,
        end: Instant,
    ) -> Result<Response, Broken> {
        let client = self.speaking(only_http2, request.url(), timeout)?;
        let now = Instant::now();
        let connect_by = now + time_to_connect(end.saturating_duration_since(now));
        let response = reach_outbound::send(&client, request, connect_by).await?;
        self.heed_keep_alive(&response);
        Ok(response)
    }

    /// Stops keeping connections to the origin of `response`, if that says that it soon closes them.
    pub(super) fn heed_keep_alive(&self, response: &Response) {
        if !closes_early(response.headers()) {
            return;
        }
        let origin = response.url().origin();
        let mut pools = locked(&self.pools);
        if locked(&self.hasty).insert(origin.clone()) {
            pools.retain(|(other, ..), _| *other != origin);
        }
    }

    fn speaking(&self, only_http2: bool, url: &Url, timeout: Duration) -> reqwest::Result<Client> {
        let mut pools = locked(&self.pools);
        let key = (url.origin(), timeout, only_http2);
        if let Some(client) = pools.get(&key) {
            return Ok(client.clone());
        }
        let mut builder = within(self.network.client(url), timeout);
        if locked(&self.hasty).contains(&key.0) {
            builder = builder.pool_max_idle_per_host(0);
        }
        let client = if only_http2 { builder.http2_prior_knowledge() } else { builder }.build()?;
        pools.insert(key, client.clone());
        Ok(client)
    }

    /// The settings of a client for an origin that a redirect leads to. A client certificate is a credential, so it has none.
    pub(super) fn for_stranger(&self, url: &Url, timeout: Duration) -> ClientBuilder {
        within(self.network.anonymous().client(url), timeout)
    }
}

/// Connecting gives up before the attempt does, so that a request which was never sent is known as such.
fn time_to_connect(timeout: Duration) -> Duration {
    timeout.mul_f32(0.9)
}

fn within(builder: ClientBuilder, timeout: Duration) -> ClientBuilder {
    // The client reads only one of the two forms that `deflate` comes in, so that is left to `reply`.
    builder.connect_timeout(time_to_connect(timeout)).no_deflate()
}
