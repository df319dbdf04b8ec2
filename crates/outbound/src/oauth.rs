//! The client's side of OAuth 2 (RFC 6749): the URL at which a user signs in, and the request for a token.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reach_core::json;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use crate::{cause, read_body};

const REPLY_BYTES: usize = 1 << 20;

/// The error codes that are passed on. No other word of a provider is, since it may quote a secret.
const KNOWN_ERRORS: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
    "invalid_target",
];

/// What is escaped in a client's id and secret for Basic authentication. It is little, since some providers do not unescape.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'*');

/// A request that a user sign in and bring back a code. It always uses PKCE (RFC 7636).
pub struct AuthorizationRequest<'a> {
    /// The gateway's name at the provider.
    pub client_id: &'a str,
    /// The scope, and whatever else the provider wants to be told.
    pub parameters: &'a [(String, String)],
    /// Comes back with the code, and ties it to this request.
    pub state: &'a str,
    /// Where the user is sent back to.
    pub redirect_uri: &'a str,
    /// The secret without which the code cannot be redeemed. Only its digest goes into the URL.
    pub verifier: &'a str,
}

/// A request for a token.
pub struct TokenRequest<'a> {
    /// The gateway's name at the provider.
    pub client_id: &'a str,
    /// How the gateway proves that name.
    pub client_auth: ClientAuth<'a>,
    /// What is exchanged for the token.
    pub grant: GrantType<'a>,
    /// The scope, and whatever else the provider wants to be told.
    pub parameters: &'a [(String, String)],
}

/// How a client authenticates at the token endpoint.
pub enum ClientAuth<'a> {
    /// It is a public client, which only names itself.
    None,
    /// With this secret, in the `Authorization` header.
    Basic(&'a str),
    /// With this secret, in the form.
    Body(&'a str),
}

/// What a client exchanges for a token.
pub enum GrantType<'a> {
    /// Nothing but its own credentials.
    ClientCredentials,
    /// A refresh token.
    RefreshToken(&'a str),
    /// The code that a user has brought back.
    AuthorizationCode {
        /// The code.
        code: &'a str,
        /// That of the [`AuthorizationRequest`].
        verifier: &'a str,
        /// That of the [`AuthorizationRequest`].
        redirect_uri: &'a str,
    },
}

/// What a provider has issued. Each caller checks that the token which it needs is there.
pub struct TokenResponse {
    /// The token for an API.
    pub access_token: Option<String>,
    /// How long that token lasts.
    pub expires_in: Option<Duration>,
    /// The token with which to get the next one.
    pub refresh_token: Option<String>,
    /// OpenID Connect's statement of who has signed in.
    pub id_token: Option<String>,
}

/// Why no token was issued. Its words hold no secret.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    /// The provider could not be reached, or cannot answer for now.
    #[error("{0}")]
    Unavailable(String),
    /// The refresh token or the code is no longer good.
    #[error("the provider answered invalid_grant")]
    InvalidGrant,
    /// Asking again will not help.
    #[error("{0}")]
    Other(String),
}

impl AuthorizationRequest<'_> {
    /// The URL to send the user to, at the provider's authorization `endpoint`.
    pub fn url(&self, endpoint: &Url) -> Url {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(self.verifier));
        let mut url = endpoint.clone();
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", self.client_id)
            .extend_pairs(self.parameters)
            .append_pair("state", self.state)
            .append_pair("redirect_uri", self.redirect_uri)
            .append_pair("code_challenge", &challenge)
            .append_pair("code_challenge_method", "S256");
        url
    }
}

impl TokenRequest<'_> {
    /// Sends this request by `post`, which is a POST to the token endpoint with a time-out.
    pub async fn send(&self, mut post: RequestBuilder) -> Result<TokenResponse, TokenError> {
        let mut form = self.grant.form();
        form.extend(self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        match self.client_auth {
            ClientAuth::None => form.push(("client_id", self.client_id)),
            ClientAuth::Body(secret) => form.extend([("client_id", self.client_id), ("client_secret", secret)]),
            ClientAuth::Basic(secret) => {
                let name = utf8_percent_encode(self.client_id, ESCAPED);
                let password = utf8_percent_encode(secret, ESCAPED);
                post = post.basic_auth(name, Some(password));
            }
        }
        let reply = fetch_json(with_form(post, form)).await?;
        let text = |name: &str| reply[name].as_str().map(str::to_owned);
        Ok(TokenResponse {
            access_token: text("access_token"),
            // Some providers write the number as a string.
            expires_in: json::plain(&reply["expires_in"]).parse().ok().map(Duration::from_secs),
            refresh_token: text("refresh_token"),
            id_token: text("id_token"),
        })
    }
}

impl GrantType<'_> {
    fn form(&self) -> Vec<(&str, &str)> {
        match *self {
            Self::ClientCredentials => vec![("grant_type", "client_credentials")],
            Self::RefreshToken(token) => vec![("grant_type", "refresh_token"), ("refresh_token", token)],
            Self::AuthorizationCode { code, verifier, redirect_uri } => vec![
                ("grant_type", "authorization_code"),
                ("code", code),
                ("code_verifier", verifier),
                ("redirect_uri", redirect_uri),
            ],
        }
    }
}

/// `request` with `fields` as its URL-encoded body.
pub fn with_form(
    request: RequestBuilder,
    fields: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> RequestBuilder {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body)
}

/// Sends `request` to a provider, and gives the JSON of a successful reply, or null if that holds none.
pub async fn fetch_json(request: RequestBuilder) -> Result<Value, TokenError> {
    let unavailable = |error| TokenError::Unavailable(cause(error));
    let response = request.header(ACCEPT, "application/json").send().await.map_err(unavailable)?;
    let status = response.status();
    let body = read_body(response, REPLY_BYTES).await.map_err(unavailable)?;
    let reply = str::from_utf8(&body).ok().and_then(|text| json::parse(text).ok()).unwrap_or_default();

    // Some providers give this error with a successful status.
    if reply["error"] == "invalid_grant" {
        return Err(TokenError::InvalidGrant);
    }
    if status.is_success() {
        return Ok(reply);
    }
    let answered = format!("the provider answered {status}");
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(TokenError::Unavailable(answered));
    }
    match KNOWN_ERRORS.iter().find(|error| reply["error"] == **error) {
        Some(error) => Err(TokenError::Other(format!("{answered} ({error})"))),
        None => Err(TokenError::Other(answered)),
    }
}
