//! The requests that yield a token: those of OAuth 2, and an API's own login.

use std::time::Duration;

use reach_catalog::{Fields, Key, Keys, Receptor, Secret, Setting, Shape};
use reach_core::json::plain;
use reach_outbound::cause;
use reach_outbound::oauth::{self, AuthorizationRequest, ClientAuth, GrantType, TokenError, TokenRequest};
use reqwest::RequestBuilder;
use reqwest::header::HeaderValue;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use serde_json_path::JsonPath;
use url::Url;

use super::client::Clients;

// The words of an OAuth credential's `grant`.
const AS_GATEWAY: &str = "client_credentials";
const BY_REFRESH: &str = "refresh_token";
const AS_USER: &str = "authorization_code";

pub(super) const CLIENT_CREDENTIALS: Keys =
    Keys::new(&[Key::new("grant", Shape::Word(AS_GATEWAY), "Sign in as the gateway itself.").required()])
        .including(&[&PROVIDER]);

pub(super) const REFRESH_TOKEN: Keys = Keys::new(&[
    Key::new("grant", Shape::Word(BY_REFRESH), "Start from a refresh token.").required(),
    Key::new("refresh_token", Shape::SECRET, "The first refresh token. Later ones are stored.").required(),
])
.including(&[&PROVIDER]);

pub(super) const AUTHORIZATION_CODE: Keys = Keys::new(&[
    Key::new("grant", Shape::Word(AS_USER), "Let each user connect an account of their own.").required(),
    Key::new("authorize_url", Shape::URL, "Where a user signs in.").required(),
])
.including(&[&PROVIDER]);

const PROVIDER: Keys = Keys::new(&[
    Key::new("token_url", Shape::URL, "Where tokens are issued: an HTTPS URL, or one on loopback.").required(),
    Key::new("client_id", Shape::TEXT_OR_SECRET, "The gateway's id at the provider.").required(),
    Key::new("client_secret", Shape::SECRET, "The gateway's secret at the provider."),
    Key::new("client_auth", Shape::Choice(&IS_IN_BODY), "Where that secret is sent.").default("basic"),
    Key::new("scopes", Shape::TEXTS, "The scopes to ask for."),
    Key::new("parameters", Shape::Entries(&Shape::Text), "More to tell the provider, such as an audience."),
]);

const IS_IN_BODY: [(&str, bool); 2] = [("basic", false), ("body", true)];

pub(super) const LOGIN: Keys = Keys::new(&[
    Key::new("url", Shape::URL, "Where the login is posted.").required(),
    Key::new("json", Shape::Entries(&Shape::Any), "The login's body as JSON. A value may name a secret."),
    Key::new("form", Shape::Entries(&Shape::Any), "The login's body as a form. A value may name a secret."),
    Key::new("token", Shape::JSON_PATH, "Where the token is in the reply.").required(),
    Key::new(
        "lifetime",
        Shape::Either(&[Shape::DURATION, Shape::Pattern(r"^\$")]),
        "How long a token lasts at most, or a JSONPath that begins with `$` and finds its seconds in the reply. \
         Without it, the reply's `expires_in` or `expire` counts.",
    ),
])
.exactly_one_of(&["json", "form"]);

pub(super) const REQUEST_TIME: Duration = Duration::from_secs(10);

/// What logins call the seconds that their token has left: OAuth's and WeCom's name, Feishu's, and DingTalk's.
const LIFETIMES: [&str; 4] = ["expires_in", "expiresIn", "expire", "expireIn"];

pub(super) enum Grant {
    OAuth(Box<OAuth>),
    Login(Box<Login>),
}

pub(super) struct OAuth {
    flow: Flow,
    token_url: Url,
    client_id: Secret,
    client_secret: Option<Secret>,
    secret_in_body: bool,
    /// The scope, and whatever else the provider wants to be told.
    parameters: Vec<(String, String)>,
}

enum Flow {
    ClientCredentials,
    /// The first refresh token.
    Refresh(Secret),
    /// The page at which a user signs in.
    AuthorizationCode(Url),
}

pub(super) struct Login {
    url: Url,
    is_form: bool,
    fields: Vec<(String, Result<Value, String>)>,
    token: JsonPath,
    lifetime: Option<Lifetime>,
}

/// What an operator says of how long a login's token lasts.
enum Lifetime {
    AtMost(Duration),
    /// Where the reply has it, in seconds.
    At(JsonPath),
}

pub(super) struct Issued {
    pub(super) access: String,
    pub(super) lifetime: Option<Duration>,
    pub(super) refresh: Option<String>,
}

impl Grant {
    pub(super) fn read_oauth(fields: &Fields<'_>, receptor: &Receptor<'_>, secrets: &mut Vec<Secret>) -> Option<Self> {
        let mut secret = |setting: Setting<'_>| receptor.secret(setting).inspect(|secret| secrets.push(secret.clone()));
        let kind = fields.require("grant")?.word(&[AS_GATEWAY, BY_REFRESH, AS_USER]);
        let flow = kind.and_then(|kind| match kind {
            BY_REFRESH => secret(fields.require("refresh_token")?).map(Flow::Refresh),
            AS_USER => fields.require("authorize_url")?.private_url().map(Flow::AuthorizationCode),
            _ => Some(Flow::ClientCredentials),
        });
        let token_url = fields.require("token_url").and_then(|url| url.private_url());
        let client_id = fields.require("client_id").and_then(|id| receptor.text_or_secret(id));
        let client_secret = fields.get("client_secret").and_then(&mut secret);
        let secret_in_body = fields.or_default("client_auth", |way| way.choice(&IS_IN_BODY));
        if let Some(way) = fields.get("client_auth")
            && fields.get("client_secret").is_none()
        {
            way.report("`client_auth` has no effect without `client_secret`");
        }
        let scopes: Vec<&str> = fields.list("scopes").iter().filter_map(Setting::text).collect();
        let mut parameters = Vec::new();
        if !scopes.is_empty() {
            parameters.push(("scope".to_owned(), scopes.join(" ")));
        }
        let read_parameter = |entry: &Setting<'_>| Some((entry.name().to_owned(), entry.string()?));
        parameters.extend(fields.entries("parameters").iter().filter_map(read_parameter));
        Some(Self::OAuth(Box::new(OAuth {
            flow: flow?,
            token_url: token_url?,
            client_id: client_id?,
            client_secret,
            secret_in_body,
            parameters,
        })))
    }

    pub(super) fn read_login(fields: &Fields<'_>, receptor: &Receptor<'_>, secrets: &mut Vec<Secret>) -> Option<Self> {
        let url = fields.require("url").and_then(|url| url.url());
        let json = fields.get("json");
        let form = fields.get("form");
        let field = |entry: Setting<'_>| (entry.name().to_owned(), login_value(entry, receptor, secrets));
        let sent = json.xor(form).or_else(|| fields.owner().error("a login needs exactly one of `json` and `form`"));
        let token = fields.require("token").and_then(|path| path.json_path());
        let lifetime = fields.get("lifetime").and_then(|lifetime| match lifetime.value().as_str() {
            Some(text) if text.starts_with('$') => lifetime.json_path().map(Lifetime::At),
            _ => lifetime.duration().map(Lifetime::AtMost),
        });
        Some(Self::Login(Box::new(Login {
            url: url?,
            is_form: form.is_some(),
            fields: sent?.entries().into_iter().map(field).collect(),
            token: token?,
            lifetime,
        })))
    }

    /// All that a token depends on; or which secret is missing.
    pub(super) fn identity(&self) -> Result<Value, String> {
        match self {
            Self::Login(login) => Ok(json!([login.url.as_str(), login.body()?])),
            Self::OAuth(oauth) => {
                oauth.client_secret.as_ref().map(exposed).transpose()?;
                let flow = match &oauth.flow {
                    Flow::ClientCredentials => "",
                    Flow::Refresh(first) => exposed(first)?,
                    Flow::AuthorizationCode(url) => url.as_str(),
                };
                Ok(json!([oauth.token_url.as_str(), exposed(&oauth.client_id)?, oauth.parameters, flow]))
            }
        }
    }

    /// Whether each user signs in, and so has a token of their own.
    pub(super) fn is_per_user(&self) -> bool {
        matches!(self, Self::OAuth(oauth) if matches!(oauth.flow, Flow::AuthorizationCode(_)))
    }

    /// Where a user signs in, if each user has a token of their own.
    pub(super) fn authorize_url(&self, state: &str, verifier: &str, redirect_uri: &str) -> Option<Url> {
        let Self::OAuth(oauth) = self else { return None };
        let Flow::AuthorizationCode(endpoint) = &oauth.flow else { return None };
        let request = AuthorizationRequest {
            client_id: exposed(&oauth.client_id).unwrap_or_default(),
            parameters: &oauth.parameters,
            state,
            redirect_uri,
            verifier,
        };
        Some(request.url(endpoint))
    }

    /// Asks for a token, with the latest `refresh` token if the flow uses one.
    pub(super) async fn obtain(&self, clients: &Clients, refresh: Option<&str>) -> Result<Issued, TokenError> {
        let oauth = match self {
            Self::Login(login) => return login.obtain(clients).await,
            Self::OAuth(oauth) => oauth,
        };
        let grant = match (&oauth.flow, refresh) {
            (Flow::ClientCredentials, _) => GrantType::ClientCredentials,
            (_, Some(latest)) => GrantType::RefreshToken(latest),
            (Flow::Refresh(first), None) => GrantType::RefreshToken(exposed(first).map_err(TokenError::Other)?),
            (Flow::AuthorizationCode(_), None) => return Err(TokenError::InvalidGrant),
        };
        oauth.request_token(clients, grant).await
    }

    /// Asks for a token with the `code` that a user has brought back.
    pub(super) async fn redeem(
        &self,
        clients: &Clients,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Issued, TokenError> {
        let Self::OAuth(oauth) = self else { return Err(TokenError::InvalidGrant) };
        oauth.request_token(clients, GrantType::AuthorizationCode { code, verifier, redirect_uri }).await
    }
}

impl OAuth {
    async fn request_token(&self, clients: &Clients, grant: GrantType<'_>) -> Result<Issued, TokenError> {
        let client_id = exposed(&self.client_id).map_err(TokenError::Other)?;
        let secret = self.client_secret.as_ref().map(exposed).transpose().map_err(TokenError::Other)?;
        let client_auth = match secret {
            Some(secret) if self.secret_in_body => ClientAuth::Body(secret),
            Some(secret) => ClientAuth::Basic(secret),
            None => ClientAuth::None,
        };
        let parameters = match self.flow {
            // These parameters went with the user to the provider.
            Flow::AuthorizationCode(_) => &[],
            Flow::ClientCredentials | Flow::Refresh(_) => self.parameters.as_slice(),
        };
        let request = TokenRequest { client_id, client_auth, grant, parameters };
        let tokens = request.send(post(clients, &self.token_url)?).await?;
        Ok(Issued {
            access: usable(tokens.access_token.as_deref())?,
            lifetime: tokens.expires_in,
            refresh: usable(tokens.refresh_token.as_deref()).ok(),
        })
    }
}

impl Login {
    fn body(&self) -> Result<Value, String> {
        self.fields.iter().map(|(name, value)| Ok((name.clone(), value.clone()?))).collect()
    }

    async fn obtain(&self, clients: &Clients) -> Result<Issued, TokenError> {
        let request = post(clients, &self.url)?;
        let body = self.body().map_err(TokenError::Other)?;
        let request = if self.is_form {
            let fields = body.as_object().into_iter().flatten();
            oauth::with_form(request, fields.map(|(name, value)| (name, plain(value))))
        } else {
            request.json(&body)
        };
        let reply = oauth::fetch_json(request).await?;
        let token = self.token.query(&reply).first().and_then(Value::as_str);
        Ok(Issued { access: usable(token)?, lifetime: self.lifetime_in(&reply), refresh: None })
    }

    /// A login may give a token that it has given before, with what is left of its life.
    fn lifetime_in(&self, reply: &Value) -> Option<Duration> {
        let seconds = |value: &Value| plain(value).parse().ok().filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let mut places = [reply, &reply["data"], &reply["result"]].into_iter();
        let told = places.find_map(|place| LIFETIMES.iter().find_map(|name| seconds(&place[name])));
        match &self.lifetime {
            Some(Lifetime::At(path)) => path.query(reply).first().and_then(seconds),
            Some(Lifetime::AtMost(most)) => Some(told.map_or(*most, |told| told.min(*most))),
            None => told,
        }
    }
}

/// A value of a login's body, with the secrets in it that it names at any depth.
fn login_value(entry: Setting<'_>, receptor: &Receptor<'_>, secrets: &mut Vec<Secret>) -> Result<Value, String> {
    if !entry.is_map() {
        if ["password", "secret"].iter().any(|word| entry.name().to_lowercase().ends_with(word)) {
            entry.warn(format!(
                "`{}` is written out, so it is not masked; name it, as in `{{ secret: NAME }}`",
                entry.name()
            ));
        }
        return Ok(entry.value());
    }
    match &entry.entries()[..] {
        [only] if ["env", "file", "secret"].contains(&only.name()) && !only.is_map() => {
            let secret = receptor.secret(entry).unwrap_or_else(|| Err(String::new()));
            secrets.push(secret.clone());
            exposed(&secret).map(Value::from)
        }
        members => {
            let read: Vec<_> =
                members.iter().map(|member| Ok((member.name(), login_value(*member, receptor, secrets)?))).collect();
            read.into_iter().collect()
        }
    }
}

fn exposed(secret: &Secret) -> Result<&str, String> {
    secret.as_ref().map(ExposeSecret::expose_secret).map_err(String::clone)
}

fn post(clients: &Clients, url: &Url) -> Result<RequestBuilder, TokenError> {
    let client = clients.get(url, REQUEST_TIME).map_err(|error| TokenError::Unavailable(cause(error)))?;
    Ok(client.post(url.clone()).timeout(REQUEST_TIME))
}

/// `token`, if there is one that fits into a header.
fn usable(token: Option<&str>) -> Result<String, TokenError> {
    match token {
        Some(token) if !token.is_empty() && HeaderValue::from_str(token).is_ok() => Ok(token.to_owned()),
        _ => Err(TokenError::Other("the provider's reply holds no token".to_owned())),
    }
}
