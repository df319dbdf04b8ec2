//! Fetches a document, and those that it refers to.

use std::path::Path;
use std::time::Duration;

use reach_catalog::document;
use reach_openapi::{Api, Options, bundle};
use reach_outbound::{Network, cause, read_body};
use serde_json::Value;
use tokio::runtime::Handle;
use url::Url;

const DOWNLOAD_TIME: Duration = Duration::from_secs(120);
const CONNECT_TIME: Duration = Duration::from_secs(10);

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
    let path = url.to_file_path().ok().filter(|_| url.scheme() == "file").ok_or("it is not a file")?;
    if path.exists() && !path.is_file() {
        return Err("it is not an ordinary file".to_owned());
    }
    Ok(read_file(&path, limit)?.0)
}

async fn download(mut url: Url, limit: usize, network: &Network) -> Result<(Value, Url), String> {
    for _ in 0..10 {
        let client = network.client(&url).connect_timeout(CONNECT_TIME).timeout(DOWNLOAD_TIME);
        let response = client.build().map_err(cause)?.get(url.clone()).send().await.map_err(cause)?;
        let location = response.headers().get("location").and_then(|location| url.join(location.to_str().ok()?).ok());
        match location.filter(|next| response.status().is_redirection() && is_web(next)) {
            Some(next) => url = next,
            None if response.status().is_success() => {
                return Ok((parse(&read_body(response, limit).await.map_err(cause)?, limit)?, url));
            }
            None => return Err(format!("the server answered {}", response.status())),
        }
    }
    Err("the server redirects without end".to_owned())
}

fn parse(body: &[u8], limit: usize) -> Result<Value, String> {
    let text = if body.len() > limit { Err(document::too_large(limit)) } else { document::decode(body) };
    match text.map_err(|fault| fault.to_string())? {
        page if page.trim_start().starts_with('<') => {
            Err("it is a web page; give the URL of the JSON or YAML document itself".to_owned())
        }
        text => document::parse(&text).map_err(|fault| fault.to_string()),
    }
}
