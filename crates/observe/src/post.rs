//! One POST that is signed as Standard Webhooks describes.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reach_catalog::Webhook;
use reach_outbound::{Network, cause};
use reqwest::{StatusCode, Url};
use secrecy::ExposeSecret;
use sha2::Sha256;

const SEND_TIME: Duration = Duration::from_secs(10);

/// A message for a webhook.
pub struct Post<'a> {
    /// Where it goes.
    pub url: Url,
    /// The same on every attempt.
    pub id: &'a str,
    /// The time of this attempt.
    pub at: Timestamp,
    /// Headers of the receiver's own choice.
    pub headers: Vec<(String, String)>,
    /// JSON.
    pub body: String,
}

impl Post<'_> {
    /// Sends it once, signed with the key of `webhook`, or says why it was not taken. With 410 a receiver says that it needs it no more.
    pub async fn send(self, webhook: &Webhook, network: &Network) -> Result<(), String> {
        let Self { url, id, at, headers, body } = self;
        let signer = Hmac::<Sha256>::new_from_slice(webhook.key.expose_secret()).map_err(|error| error.to_string())?;
        let signature = BASE64_STANDARD
            .encode(signer.chain_update(format!("{id}.{}.{body}", at.as_second())).finalize().into_bytes());
        let request = network.client(&url).timeout(SEND_TIME).build().map_err(cause)?.post(url);
        let signed = headers
            .into_iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", at.as_second())
            .header("webhook-signature", format!("v1,{signature}"));
        let status = signed.body(body).send().await.map_err(cause)?.status();
        if status.is_success() || status == StatusCode::GONE { Ok(()) } else { Err(format!("it answered {status}")) }
    }
}
