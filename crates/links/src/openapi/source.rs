//! Fetches a document, and those that it refers to.

use std::path::Path;
use std::time::Duration;

use reach_catalog::document;
use reach_openapi::{Api, Options, bundle};
use reach_outbound::{Network, RedirectGuard, cause, read_body};
use serde_json::Value;
use tokio::runtime::Handle;
use url::Url;

const DOWNLOAD_TIME: Duration = Duration::from_secs(120);
const CONNECT_TIME: Duration = Duration::from_secs(10);

/// The most requests for one document, redirects included.
const MAX_REQUESTS: usize = 10;

/// A self-contained document.
pub(super) struct Fetched {
    pub(super) document: Value,
    /// Where it came from in the end.
    pub(super) origin: Url,
    /// The references that could not be followed.
    pub(super) faults: Vec<String>,
    pub(super) has_left_sites_out: bool,
}

/// Reads the document that a receptor keeps. Starting never touches the network.
pub(super) fn read_stored(path: &Path, limit: usize, options: Options<'_>) -> Result<Api, String> {
    let (mut document, origin) = read_file(path, limit)?;
    bundle(&mut document, &origin, limit, &mut |url| read_referred_file(url, limit));
    Api::read(&document, options).map_err(|error| error.to_string())
}

/// Reads the file or URL `spec`. This blocks, so it must not run on a thread of `runtime`.
pub(super) fn fetch(
    spec: &str,
    limit: usize,
    allow_url_refs: bool,
    network: &Network,
    runtime: &Handle,
) -> Result<Fetched, String> {
    let (mut document, origin) = match Url::parse(spec).ok().filter(is_web) {
        Some(url) => runtime.block_on(download(url, limit, network))?,
        None => read_file(Path::new(spec), limit)?,
    };
    let mut has_left_sites_out = false;
    let faults = bundle(&mut document, &origin, limit, &mut |url| match url {
        _ if is_web(url) && (allow_url_refs || url.origin() == origin.origin()) => {
            Ok(runtime.block_on(download(url.clone(), limit, network))?.0)
        }
        _ if is_web(url) => {
            has_left_sites_out = true;
            Err("it is at another URL; `--allow-url-refs` allows that".to_owned())
        }
        _ if is_web(&origin) => Err("a document from the web may not read this machine's files".to_owned()),
        _ => read_referred_file(url, limit),
    });
    Ok(Fetched { document, origin, faults, has_left_sites_out })
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn read_file(path: &Path, limit: usize) -> Result<(Value, Url), String> {
    let document =
        document::read(path, limit).and_then(|text| document::parse(&text)).map_err(|fault| fault.to_string())?;
    let absolute = std::path::absolute(path).map_err(|error| error.to_string())?;
    // Parsing resolves any `..`, as joining a reference to it will.
    let origin = Url::from_file_path(&absolute).ok().and_then(|url| Url::parse(url.as_str()).ok());
    Ok((document, origin.ok_or("its path cannot be written as a URL")?))
}

fn read_referred_file(url: &Url, limit: usize) -> Result<Value, String> {
    let path = match url.to_file_path() {
        Ok(path) if url.scheme() == "file" => path,
        _ => return Err("it is not a file".to_owned()),
    };
    if path.exists() && !path.is_file() {
        return Err("it is not an ordinary file".to_owned());
    }
    Ok(read_file(&path, limit)?.0)
}

async fn download(mut url: Url, limit: usize, network: &Network) -> Result<(Value, Url), String> {
    let mut guard = RedirectGuard::new(network);
    // Where the last redirect was checked to lead. A host that cannot be found here may still be found by a proxy.
    let mut addresses = Vec::new();
    for _ in 0..MAX_REQUESTS {
        let mut client = network.client(&url).connect_timeout(CONNECT_TIME).timeout(DOWNLOAD_TIME);
        if !addresses.is_empty() {
            client = client.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
        }
        let response = client.build().map_err(cause)?.get(url.clone()).send().await.map_err(cause)?;
        let location = response.headers().get("location").and_then(|location| url.join(location.to_str().ok()?).ok());
        if response.status().is_redirection()
            && let Some(next) = location.filter(is_web)
        {
            guard.note_hop(&url, response.remote_addr());
            if next.origin() != url.origin() {
                addresses = guard.addresses_of(&next).await.map_err(|how| format!("the server redirects {how}"))?;
            }
            url = next;
            continue;
        }
        if !response.status().is_success() {
            return Err(format!("the server answered {}", response.status()));
        }
        let body = read_body(response, limit).await.map_err(cause)?;
        return Ok((parse(&body, limit)?, url));
    }
    Err("the server redirects without end".to_owned())
}

fn parse(body: &[u8], limit: usize) -> Result<Value, String> {
    if body.len() > limit {
        return Err(document::too_large(limit).to_string());
    }
    let text = document::decode(body).map_err(|fault| fault.to_string())?;
    if text.trim_start().starts_with('<') {
        return Err("it is a web page; give the URL of the JSON or YAML document itself".to_owned());
    }
    document::parse(&text).map_err(|fault| fault.to_string())
}
