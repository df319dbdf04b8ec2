//! Signing in through an OpenID provider: the authorization code flow, with PKCE.
//!
//! All that the flow must remember is derived from one secret in a cookie, so a stranger who starts it stores nothing here.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderName, Uri};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use reach_catalog::{Catalog, Issuer, Settings, key_digest};
use reach_core::text::unguessable;
use reach_engine::Engine;
use reach_outbound::oauth::{AuthorizationRequest, ClientAuth, GrantType, TokenRequest};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::sessions::{self, Proof};
use crate::http::Shared;
use crate::issuers::{self, discover};
use crate::{Identities, Unidentified, cookies, extract};

const COOKIE: &str = "reach_sign_in";
const SECONDS_TO_SIGN_IN: u32 = 600;

/// The query with which the provider sends the user back.
#[derive(Deserialize)]
struct AuthorizationResponse {
    state: String,
    code: Option<String>,
    iss: Option<String>,
}

/// Why nobody was signed in.
enum SignInError {
    Refused(String),
    Expired,
    Unavailable(String),
}

pub(super) async fn start(State(engine): Shared, Path(name): Path<String>, headers: HeaderMap) -> Response {
    let catalog = engine.catalog();
    let Some(issuer) = for_console(&catalog).find(|issuer| issuer.name == name) else {
        return SignInError::Expired.page(&catalog.settings);
    };
    let endpoint = match discover(&issuer.issuer, "authorization_endpoint", &catalog.settings.network).await {
        Ok(url) => url,
        Err(why) => return SignInError::Unavailable(why).page(&catalog.settings),
    };
    let mut scopes = vec!["openid"];
    scopes.extend(issuer.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid"));
    let secret = unguessable();
    let request = AuthorizationRequest {
        client_id: &issuer.audience,
        parameters: &[("scope".to_owned(), scopes.join(" ")), ("nonce".to_owned(), derived("nonce", issuer, &secret))],
        state: &derived("state", issuer, &secret),
        redirect_uri: &redirect_uri(&catalog.settings),
        verifier: &secret,
    };
    let url = request.url(&endpoint);
    let flows = cookies::with_flow(&headers, COOKIE, &secret);
    ([cookie(&catalog.settings, &flows)], Redirect::to(url.as_str())).into_response()
}

pub(super) async fn callback(
    State(engine): Shared,
    Extension(identities): Extension<Arc<Identities>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let catalog = engine.catalog();
    let settings = &catalog.settings;
    match sign_in(&engine, &identities, &uri, &headers).await {
        Ok((token, secret)) => {
            let session = AppendHeaders(sessions::set_cookies(&catalog, &token));
            let flows = AppendHeaders([cookie(settings, &cookies::without_flow(&headers, COOKIE, secret))]);
            (session, flows, Redirect::to(&format!("{}/", settings.prefix()))).into_response()
        }
        Err(error) => error.page(settings),
    }
}

/// The token of the new session, and the secret of the flow that has led to it.
async fn sign_in<'a>(
    engine: &Engine,
    identities: &Identities,
    uri: &Uri,
    headers: &'a HeaderMap,
) -> Result<(String, &'a str), SignInError> {
    let catalog = engine.catalog();
    let AuthorizationResponse { state, code, iss } = extract::parse_query(uri).map_err(|_| SignInError::Expired)?;
    let (issuer, secret) = flow_of(&catalog, headers, &state).ok_or(SignInError::Expired)?;
    let is_from_issuer = iss.is_none_or(|iss| iss == issuer.issuer);
    let code = match code {
        Some(code) if is_from_issuer => code,
        _ => return Err(SignInError::Refused("the provider gave no code".to_owned())),
    };
    let token = redeem(&catalog.settings, issuer, &code, secret).await.map_err(SignInError::Unavailable)?;
    let header =
        jsonwebtoken::decode_header(&token).map_err(|_| SignInError::Refused("the ID token is no JWT".to_owned()))?;
    let claims = identities.verify(&catalog, issuer, &token, &header).await.map_err(|why| match why {
        Unidentified::Refused(why) => SignInError::Refused(why.to_owned()),
        Unidentified::Unchecked(why) => SignInError::Unavailable(why),
    })?;
    if claims["nonce"] != derived("nonce", issuer, secret) {
        return Err(SignInError::Refused("the ID token belongs to another sign-in".to_owned()));
    }
    let person = issuer.caller(&claims).map_err(|why| SignInError::Refused(why.to_owned()))?;
    if person.roles.is_empty() {
        return Err(SignInError::Refused("the ID token gives its user no role".to_owned()));
    }
    let begun = sessions::begin(engine, Proof::Claims(issuer.name.clone(), claims), headers).await;
    let session = begun.map_err(|error| SignInError::Unavailable(error.to_string()))?;
    let (_, token) = session.ok_or(SignInError::Expired)?;
    Ok((token, secret))
}

/// The issuer and the secret of the flow that has this `state`, among those that the browser has begun.
fn flow_of<'a, 'b>(catalog: &'a Catalog, headers: &'b HeaderMap, state: &str) -> Option<(&'a Issuer, &'b str)> {
    cookies::flows(headers, COOKIE).find_map(|secret| {
        let issuer = for_console(catalog).find(|issuer| derived("state", issuer, secret) == state)?;
        Some((issuer, secret))
    })
}

/// The ID token that `code` stands for.
async fn redeem(settings: &Settings, issuer: &Issuer, code: &str, verifier: &str) -> Result<String, String> {
    let client_secret = issuer.console.as_ref().and_then(|console| console.client_secret.clone()).transpose()?;
    let url = discover(&issuer.issuer, "token_endpoint", &settings.network).await?;
    let client_auth = match &client_secret {
        Some(secret) => ClientAuth::Basic(secret.expose_secret()),
        None => ClientAuth::None,
    };
    let grant = GrantType::AuthorizationCode { code, verifier, redirect_uri: &redirect_uri(settings) };
    let request = TokenRequest { client_id: &issuer.audience, client_auth, grant, parameters: &[] };
    let post = issuers::client(&url, &settings.network)?.post(url.clone());
    let tokens = request.send(post).await.map_err(|error| format!("{url}: {error}"))?;
    tokens.id_token.ok_or_else(|| "the provider gave no ID token".to_owned())
}

impl SignInError {
    fn page(self, settings: &Settings) -> Response {
        let (error, why) = match self {
            Self::Refused(why) => ("refused", Some(why)),
            Self::Expired => ("expired", None),
            Self::Unavailable(why) => ("unavailable", Some(why)),
        };
        if let Some(why) = why {
            tracing::warn!("a sign-in to the console failed: {why}");
        }
        Redirect::to(&format!("{}/#/sign-in?error={error}", settings.prefix())).into_response()
    }
}

fn for_console(catalog: &Catalog) -> impl Iterator<Item = &Issuer> {
    catalog.issuers.iter().filter(|issuer| issuer.console.is_some())
}

fn derived(purpose: &str, issuer: &Issuer, secret: &str) -> String {
    key_digest(&format!("{purpose} {} {secret}", issuer.name))
}

fn redirect_uri(settings: &Settings) -> String {
    format!("{}/console/oidc/callback", settings.url())
}

fn cookie(settings: &Settings, flows: &str) -> (HeaderName, String) {
    let seconds = if flows.is_empty() { 0 } else { SECONDS_TO_SIGN_IN };
    let attributes = format!("SameSite=Lax; Path={}/console/oidc; Max-Age={seconds}", settings.prefix());
    cookies::set(settings, COOKIE, flows, &attributes)
}
