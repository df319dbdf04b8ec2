//! The settings that involve other machines: how connections are made, served and announced.

use base64::prelude::{BASE64_STANDARD, Engine};
use reach_outbound::Network;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use url::Url;

use crate::secret::Secrets;
use crate::{Fields, Setting};

/// The certificate with which the gateway serves HTTPS, in PEM form.
#[derive(Debug, Clone)]
pub struct Tls {
    /// The certificate, followed by its chain.
    pub certificate: String,
    /// Its private key.
    pub key: SecretString,
}

/// Where approvers are told that a call waits, or callers that it has ended.
#[derive(Debug, Clone)]
pub struct Webhook {
    /// What is posted to.
    pub url: Url,
    /// What each notice is signed with.
    pub key: SecretSlice<u8>,
}

/// A `network` section, on top of `inherited`. `owner` is whose secrets it may name.
pub(crate) fn read_network(
    owner_fields: &Fields<'_>,
    inherited: &Network,
    secrets: &Secrets<'_>,
    owner: &str,
) -> Network {
    let mut network = inherited.clone();
    let report = |setting: Setting<'_>, done: Result<(), String>| {
        done.map_err(|why| setting.error::<()>(format!("`{}` cannot be used: {why}", setting.name())))
    };
    owner_fields.section("network", |fields| {
        for authority in fields.list("ca") {
            _ = secrets.file(authority).map(|pem| report(authority, network.trust(&pem)));
        }
        if let Some(pair) = fields.get("client_certificate") {
            _ = read_tls(pair, secrets, owner)
                .map(|Tls { certificate, key }| report(pair, network.identify(&certificate, &key)));
        }
        if let Some(proxy) = fields.get("proxy") {
            // A URL with a password in it is a secret.
            let url = match proxy.value() {
                word if word == "none" => Some(None),
                _ if proxy.is_map() => secrets.required(proxy, owner).map(|url| Some(url.expose_secret().to_owned())),
                _ => proxy.url().map(|url| Some(url.into())),
            };
            _ = url.map(|url| report(proxy, network.route(url.as_deref())));
        }
    });
    network
}

pub(crate) fn read_tls(setting: Setting<'_>, secrets: &Secrets<'_>, owner: &str) -> Option<Tls> {
    let fields = setting.fields()?;
    let certificate = fields.require("certificate").and_then(|file| secrets.file(file));
    let key = fields.require("key").and_then(|key| secrets.required(key, owner));
    fields.finish();
    Some(Tls { certificate: certificate?, key: key? })
}

pub(crate) fn read_webhook(setting: Setting<'_>, secrets: &Secrets<'_>, owner: &str) -> Option<Webhook> {
    let fields = setting.fields()?;
    let (url, source) = (fields.require("url"), fields.require("secret"));
    fields.finish();
    let named = |source| {
        secrets
            .optional(source, owner)?
            .inspect_err(|why| setting.warn(format!("this webhook is not sent: {why}")))
            .ok()
    };
    let url = url.and_then(|url| match url.is_map() {
        true => {
            Url::parse(named(url)?.expose_secret()).ok().or_else(|| url.error("the secret that `url` names is no URL"))
        }
        false => url.url(),
    });
    let secret = named(source?)?;
    let key = match secret.expose_secret().strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD
            .decode(encoded)
            .ok()
            .or_else(|| setting.error("what follows `whsec_` in the secret must be base64"))?,
        None => secret.expose_secret().into(),
    };
    Some(Webhook { url: url?, key: key.into() })
}
