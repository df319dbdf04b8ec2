//! What a database's URL says of TLS.

use url::Url;

use crate::is_loopback;

/// A database's `url` without its `sslmode`, and whether that asks for TLS. A server on another machine needs it unless told otherwise.
pub fn split_tls(url: &Url) -> Result<(Url, bool), String> {
    let parameter = |wanted: &str| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value);
    let is_socket = url.host_str().is_some_and(|host| host.to_lowercase().starts_with("%2f"))
        || (url.host_str().is_none_or(str::is_empty) && parameter("host").is_some_and(|host| host.starts_with('/')));
    let needs_tls = match parameter("sslmode").as_deref() {
        None => !is_loopback(url) && !is_socket,
        Some("disable") => false,
        Some("require" | "verify-ca" | "verify-full") => true,
        Some(_) => return Err("`sslmode` must be `disable` or `require`".to_owned()),
    };
    Ok((without_parameter(url, "sslmode"), needs_tls))
}

/// `url` without its query parameter `name`.
pub fn without_parameter(url: &Url, name: &str) -> Url {
    let kept: Vec<&str> =
        url.query().unwrap_or_default().split('&').filter(|pair| pair.split('=').next() != Some(name)).collect();
    let mut url = url.clone();
    url.set_query(Some(kept.join("&")).filter(|query| !query.is_empty()).as_deref());
    url
}
