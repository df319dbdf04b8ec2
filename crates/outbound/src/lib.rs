//! The HTTP clients behind every connection that the gateway opens, so that one network setting reaches them all.
//!
//! They do nothing on their own: no retry and no redirect.

use std::error::Error;
use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, Identity, NoProxy, Response, redirect, retry};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

/// Below the five seconds after which common servers close an idle connection. A write that
/// races with such a close cannot be told from one that arrived.
const IDLE: Duration = Duration::from_secs(4);

/// How connections are made.
#[derive(Debug, Clone, Default)]
pub struct Network {
    authorities: Vec<Certificate>,
    identity: Option<Identity>,
    proxy: Proxy,
}

#[derive(Debug, Clone, Default)]
enum Proxy {
    #[default]
    FromEnvironment,
    Direct,
    Through(Box<reqwest::Proxy>),
}

impl Network {
    /// Also trusts the certificate authorities in `pem`.
    pub fn trust(&mut self, pem: &str) -> Result<(), String> {
        let authorities = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
        self.authorities.extend(authorities.ok_or("it holds no certificate in PEM form")?);
        Ok(())
    }

    /// Shows this certificate to servers that ask for one.
    pub fn identify(&mut self, certificate: &str, key: &SecretString) -> Result<(), String> {
        let identity = Identity::from_pem(format!("{certificate}\n{}\n", key.expose_secret()).as_bytes());
        self.identity = Some(identity.map_err(|_| "it must be a certificate and its private key, in PEM form")?);
        Ok(())
    }

    /// Goes through the proxy at `url`, except to the hosts in `NO_PROXY`; or, without one, through none.
    pub fn route(&mut self, url: Option<&str>) -> Result<(), String> {
        let through = |url: &str| {
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
            Some(Proxy::Through(Box::new(reqwest::Proxy::all(url).ok()?.no_proxy(NoProxy::from_env()))))
        };
        self.proxy = url
            .map_or(Some(Proxy::Direct), through)
            .ok_or("it must be `none`, or a URL that starts with http:// or https://")?;
        Ok(())
    }

    /// The same, without a client certificate.
    pub fn anonymous(&self) -> Self {
        Self { identity: None, ..self.clone() }
    }

    /// The settings of a client for the origin of `url`.
    pub fn client(&self, url: &Url) -> ClientBuilder {
        let builder = Client::builder()
            .user_agent(concat!("agent-reach/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .pool_idle_timeout(IDLE);
        let builder = match &self.proxy {
            Proxy::Through(proxy) => builder.proxy(reqwest::Proxy::clone(proxy)),
            Proxy::FromEnvironment if !is_loopback(url) => builder,
            Proxy::FromEnvironment | Proxy::Direct => builder.no_proxy(),
        };
        // Plain HTTP must work on a machine that has no certificate authorities to load.
        if url.scheme() == "http" && !matches!(self.proxy, Proxy::Through(_)) {
            return builder.tls_certs_only(self.authorities.clone());
        }
        self.identity.iter().cloned().fold(builder.tls_certs_merge(self.authorities.clone()), ClientBuilder::identity)
    }
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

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

/// The innermost cause, which unlike the outer ones never quotes the URL and the key in it.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(Some(&error as &dyn Error), |&error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
