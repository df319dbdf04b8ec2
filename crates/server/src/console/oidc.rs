//! Signing in through an OpenID provider: the authorization code flow, with PKCE.
//!
//! All that the flow must remember is derived from one secret in a cookie, so a stranger who starts it stores nothing here.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderName, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use reach_catalog::{Catalog, Issuer, Settings, key_digest};
use reach_core::text::unguessable;
use reach_engine::Engine;
use secrecy::ExposeSecret;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::sessions::{self, Proof};
use crate::http::Shared;
use crate::issuers::{ask, discover};
use crate::{Identities, Unidentified, cookies, extract};

const COOKIE: &str = "reach_sign_in";
const SECONDS_TO_SIGN_IN: u32 = 600;

#[derive(Deserialize)]
struct Return {
    state: String,
    code: Option<String>,
    iss: Option<String>,
}

/// Why nobody was signed in.
enum Stop {
    Refused(String),
    Expired,
    Unavailable(String),
}

pub(super) async fn start(State(engine): Shared, Path(name): Path<String>) -> Response {
    let (catalog, secret) = (engine.catalog(), unguessable());
    let Some(issuer) = for_console(&catalog).find(|issuer| issuer.name == name) else {
        return Stop::Expired.page(&catalog.settings);
    };
    let mut url = match discover(&issuer.issuer, "authorization_endpoint", &catalog.settings.network).await {
        Ok(url) => url,
        Err(why) => return Stop::Unavailable(why).page(&catalog.settings),
    };
    let scopes: Vec<&str> = ["openid"]
        .into_iter()
        .chain(issuer.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid"))
        .collect();
    url.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &issuer.audience),
        ("redirect_uri", &redirect_uri(&catalog.settings)),
        ("scope", &scopes.join(" ")),
        ("state", &derived("state", issuer, &secret)),
        ("nonce", &derived("nonce", issuer, &secret)),
        ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&secret))),
        ("code_challenge_method", "S256"),
    ]);
    ([cookie(&catalog.settings, &secret, SECONDS_TO_SIGN_IN)], Redirect::to(url.as_str())).into_response()
}

pub(super) async fn callback(
    State(engine): Shared,
    Extension(identities): Extension<Arc<Identities>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let settings = &engine.catalog().settings;
    match sign_in(&engine, &identities, &uri, &headers).await {
        Ok(token) => {
            let cookies = AppendHeaders([sessions::cookie(settings, &token), cookie(settings, "", 0)]);
            (cookies, Redirect::to(&format!("{}/", settings.prefix()))).into_response()
        }
        Err(stop) => stop.page(settings),
    }
}

async fn sign_in(engine: &Engine, identities: &Identities, uri: &Uri, headers: &HeaderMap) -> Result<String, Stop> {
    let (catalog, secret) = (engine.catalog(), cookies::get(headers, COOKIE).ok_or(Stop::Expired)?);
    let Return { state, code, iss } = extract::asked(uri).map_err(|_| Stop::Expired)?;
    let issuer = for_console(&catalog).find(|issuer| derived("state", issuer, secret) == state).ok_or(Stop::Expired)?;
    let code = code.filter(|_| iss.is_none_or(|iss| iss == issuer.issuer));
    let code = code.ok_or_else(|| Stop::Refused("the provider gave no code".to_owned()))?;
    let token = redeem(&catalog.settings, issuer, &code, secret).await.map_err(Stop::Unavailable)?;
    let header = jsonwebtoken::decode_header(&token).map_err(|_| Stop::Refused("the ID token is no JWT".to_owned()))?;
    let claims = identities.verify(&catalog, issuer, &token, &header).await.map_err(|why| match why {
        Unidentified::Refused(why) => Stop::Refused(why.to_owned()),
        Unidentified::Unchecked(why) => Stop::Unavailable(why),
    })?;
    if claims["nonce"] != derived("nonce", issuer, secret) {
        return Err(Stop::Refused("the ID token belongs to another sign-in".to_owned()));
    }
    if issuer.caller(&claims).is_none_or(|person| person.roles.is_empty()) {
        return Err(Stop::Refused("the ID token names no user, or gives them no role".to_owned()));
    }
    let begun = sessions::begin(engine, Proof::Claims(issuer.name.clone(), claims)).await;
    begun.map_err(|error| Stop::Unavailable(error.to_string()))?.map(|(_, token)| token).ok_or(Stop::Expired)
}

/// The ID token that `code` stands for.
async fn redeem(settings: &Settings, issuer: &Issuer, code: &str, verifier: &str) -> Result<String, String> {
    let client_secret = issuer.console.as_ref().and_then(|console| console.client_secret.clone()).transpose()?;
    let url = discover(&issuer.issuer, "token_endpoint", &settings.network).await?;
    let pairs = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", &redirect_uri(settings)),
        ("code_verifier", verifier),
    ];
    let public_id = client_secret.is_none().then_some(("client_id", issuer.audience.as_str()));
    let form = Serializer::new(String::new()).extend_pairs(pairs).extend_pairs(public_id).finish();
    let answer = ask(url, &settings.network, |client, url| {
        let request = client.post(url).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        let escaped = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        match client_secret {
            Some(secret) => request.basic_auth(escaped(&issuer.audience), Some(escaped(secret.expose_secret()))),
            None => request,
        }
    });
    answer.await?["id_token"].as_str().map(str::to_owned).ok_or_else(|| "the provider gave no ID token".to_owned())
}

impl Stop {
    fn page(self, settings: &Settings) -> Response {
        let (error, why) = match self {
            Self::Refused(why) => ("refused", Some(why)),
            Self::Expired => ("expired", None),
            Self::Unavailable(why) => ("unavailable", Some(why)),
        };
        why.inspect(|why| tracing::warn!("a sign-in to the console failed: {why}"));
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

fn cookie(settings: &Settings, secret: &str, seconds: u32) -> (HeaderName, String) {
    cookies::set(
        settings,
        COOKIE,
        secret,
        &format!("SameSite=Lax; Path={}/console/oidc; Max-Age={seconds}", settings.prefix()),
    )
}
