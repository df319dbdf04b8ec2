//! Requests to the issuers of tokens.

use std::time::Duration;

use reach_outbound::{Network, cause, is_loopback, read_body};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use url::Url;

const FETCH_TIME: Duration = Duration::from_secs(5);
const DOCUMENT_BYTES: usize = 1 << 20;

/// The URL that `issuer` publishes under `key`.
pub(crate) async fn discover(issuer: &str, key: &str, network: &Network) -> Result<Url, String> {
    let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let about = document(Url::parse(&url).map_err(|error| error.to_string())?, network).await?;
    if about["issuer"] != issuer {
        return Err(format!("{url} names another `issuer`"));
    }
    let found = about[key].as_str().and_then(|url| Url::parse(url).ok());
    found.filter(|url| url.scheme() == "https" || is_loopback(url)).ok_or_else(|| format!("{url} has no HTTPS `{key}`"))
}

pub(crate) async fn document(url: Url, network: &Network) -> Result<Value, String> {
    ask(url, network, |client, url| client.get(url)).await
}

/// The JSON with which an issuer answers the request that `build` makes.
pub(crate) async fn ask(
    url: Url,
    network: &Network,
    build: impl FnOnce(&Client, Url) -> RequestBuilder,
) -> Result<Value, String> {
    let client = network.client(&url).timeout(FETCH_TIME).build().map_err(cause)?;
    let response = build(&client, url.clone()).send().await.map_err(cause)?;
    if !response.status().is_success() {
        return Err(format!("{url} answered {}", response.status()));
    }
    let body = read_body(response, DOCUMENT_BYTES).await.map_err(cause)?;
    serde_json::from_slice(&body).map_err(|_| format!("{url} is not JSON of at most 1 MiB"))
}
