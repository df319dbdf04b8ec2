//! Requests to the issuers of tokens.

use std::time::Duration;

use reach_core::json;
use reach_outbound::{Network, cause, is_loopback, read_body};
use reqwest::Client;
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

/// The JSON document at `url`.
pub(crate) async fn document(url: Url, network: &Network) -> Result<Value, String> {
    let response = client(&url, network)?.get(url.clone()).send().await.map_err(cause)?;
    if !response.status().is_success() {
        return Err(format!("{url} answered {}", response.status()));
    }
    let body = read_body(response, DOCUMENT_BYTES).await.map_err(cause)?;
    let document = str::from_utf8(&body).ok().and_then(|text| json::parse(text).ok());
    document.ok_or_else(|| format!("{url} is not JSON of at most 1 MiB"))
}

/// A client for one request to an issuer's `url`.
pub(crate) fn client(url: &Url, network: &Network) -> Result<Client, String> {
    network.client(url).timeout(FETCH_TIME).build().map_err(cause)
}
