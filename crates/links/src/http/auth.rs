//! What the gateway adds to every request of an operation: credentials and fixed headers.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use reach_catalog::{Fields, Receptor, Secret, Setting};
use reach_core::Failure;
use reach_openapi::Place;
use reqwest::header::{HeaderName, HeaderValue};
use secrecy::ExposeSecret;

use super::client::Clients;
use super::grants::Grant;
use super::tokens::TokenSource;
use crate::fault::{missing, warn_if_missing};
use crate::masking::forms_of;

/// The headers that describe the message itself, and so cannot be set.
const FRAMING: [&str; 5] = ["connection", "content-length", "content-type", "transfer-encoding", "upgrade"];

const AUTHORIZATION: &str = "Authorization";

pub(super) struct Addition {
    pub(super) place: Place,
    pub(super) name: String,
    /// What is sent; for a token, only the word before it.
    value: Secret,
    /// Each form in which an upstream might echo a secret. Empty for a value that is none.
    pub(super) secret_forms: Vec<String>,
    pub(super) is_secret: bool,
    /// Set until the token has been obtained.
    pub(super) source: Option<TokenSource>,
}

#[derive(Clone, Copy)]
enum Kind {
    Bearer,
    Basic,
    ApiKey,
    OAuth,
    Login,
}

impl Addition {
    pub(super) fn value(&self, receptor: &str) -> Result<&str, Failure> {
        self.value.as_ref().map(ExposeSecret::expose_secret).map_err(|why| missing(receptor, why))
    }

    /// This addition, with the token that was obtained for it.
    pub(super) fn with_token(&self, token: &str) -> Self {
        let value =
            self.value.as_ref().map(|lead| format!("{}{token}", lead.expose_secret()).into()).map_err(String::clone);
        Self {
            place: self.place,
            name: self.name.clone(),
            value,
            secret_forms: [self.secret_forms.clone(), forms_of(token)].concat(),
            is_secret: true,
            source: None,
        }
    }

    /// `wrap` turns the secret into the value that is sent.
    fn secret(
        place: Place,
        name: &str,
        secret: Secret,
        wrap: impl FnOnce(&str) -> String,
        setting: Setting<'_>,
    ) -> Self {
        let mut secret_forms = Vec::new();
        let value = secret.and_then(|secret| {
            let (bare, sent) = (secret.expose_secret(), wrap(secret.expose_secret()));
            secret_forms =
                [vec![sent.trim_end().rsplit(' ').next().unwrap_or_default().to_owned()], forms_of(bare)].concat();
            let fits = place == Place::Query || HeaderValue::from_str(&sent).is_ok();
            if fits { Ok(sent.into()) } else { Err("the secret holds a character that a header cannot".to_owned()) }
        });
        warn_if_missing(&value, setting);
        Self { place, name: name.to_owned(), value, secret_forms, is_secret: true, source: None }
    }
}

/// `none`, one credential, or a list of those that are sent together.
pub(super) fn read_auth(setting: Setting<'_>, receptor: &Receptor<'_>, clients: &Arc<Clients>) -> Vec<Arc<Addition>> {
    if setting.value() == "none" {
        return Vec::new();
    }
    let kinds = [
        ("bearer", Kind::Bearer),
        ("basic", Kind::Basic),
        ("api_key", Kind::ApiKey),
        ("oauth2", Kind::OAuth),
        ("login", Kind::Login),
    ];
    let read = |item: Setting<'_>| {
        let fields = if item.is_map() {
            item.fields()?
        } else {
            return item.error("`auth` must be `none`, or a map with a `type`");
        };
        let credential = match fields.require("type")?.choice(&kinds)? {
            Kind::Bearer => read_bearer(&fields, receptor),
            Kind::Basic => read_basic(&fields, receptor),
            Kind::ApiKey => read_api_key(&fields, receptor),
            kind => read_token_source(kind, &fields, receptor, clients),
        };
        fields.finish();
        credential.map(Arc::new)
    };
    let credentials: Vec<Arc<Addition>> = setting.list().into_iter().filter_map(read).collect();
    if credentials.iter().filter(|credential| credential.source.is_some()).count() > 1 {
        setting.error::<()>("only one of the credentials that are sent together can be `oauth2` or `login`");
    }
    credentials
}

pub(super) fn read_header(header: Setting<'_>, receptor: &Receptor<'_>) -> Option<Addition> {
    let name = header.name();
    if HeaderName::try_from(name).is_err() || FRAMING.contains(&name.to_lowercase().as_str()) {
        return header.error(format!("`{name}` is no header that can be set"));
    }
    if header.is_map() {
        return Some(Addition::secret(Place::Header, name, receptor.secret(header)?, str::to_owned, header));
    }
    match header.text()? {
        _ if name.eq_ignore_ascii_case(AUTHORIZATION) => {
            header.error("a credential belongs in `auth`, where its secret is named")
        }
        text if text.contains(char::is_control) => header.must_be("text without line breaks"),
        text => Some(Addition {
            place: Place::Header,
            name: name.to_owned(),
            value: Ok(text.into()),
            secret_forms: Vec::new(),
            is_secret: false,
            source: None,
        }),
    }
}

fn read_bearer(fields: &Fields<'_>, receptor: &Receptor<'_>) -> Option<Addition> {
    let token = fields.require("token")?;
    Some(Addition::secret(
        Place::Header,
        AUTHORIZATION,
        receptor.secret(token)?,
        |token| format!("Bearer {token}"),
        token,
    ))
}

fn read_basic(fields: &Fields<'_>, receptor: &Receptor<'_>) -> Option<Addition> {
    let (username, password) = (fields.require("username"), fields.get("password"));
    let (username, place) = (username?, fields.owner());
    let name = receptor.text_or_secret(username)?;
    let basic = |pair: String| format!("Basic {}", BASE64_STANDARD.encode(pair));
    // Some APIs take their key as the user name, with no password.
    let Some(password) = password else {
        return Some(Addition::secret(Place::Header, AUTHORIZATION, name, |name| basic(format!("{name}:")), place));
    };
    let password = name.as_ref().map_err(String::clone).and(receptor.secret(password)?);
    let name = name.as_ref().map(ExposeSecret::expose_secret).unwrap_or_default();
    let mut credential =
        Addition::secret(Place::Header, AUTHORIZATION, password, |password| basic(format!("{name}:{password}")), place);
    credential.secret_forms.extend(forms_of(name).into_iter().filter(|_| username.is_map()));
    Some(credential)
}

fn read_api_key(fields: &Fields<'_>, receptor: &Receptor<'_>) -> Option<Addition> {
    let (place, key) = (fields.require("name").and_then(|name| read_place(fields, name)), fields.require("key"));
    let ((place, name), key) = place.zip(key)?;
    Some(Addition::secret(place, name, receptor.secret(key)?, str::to_owned, key))
}

/// A token goes as a bearer token, unless a login gives it a `name`.
fn read_token_source(
    kind: Kind,
    fields: &Fields<'_>,
    receptor: &Receptor<'_>,
    clients: &Arc<Clients>,
) -> Option<Addition> {
    let mut secrets = Vec::new();
    let (grant, named) = match kind {
        Kind::Login => (
            Grant::read_login(fields, receptor, &mut secrets),
            fields.get("name").and_then(|name| read_place(fields, name)),
        ),
        _ => (Grant::read_oauth(fields, receptor, &mut secrets), None),
    };
    secrets.iter().for_each(|secret| warn_if_missing(secret, fields.owner()));
    let (place, name, lead) =
        named.map_or((Place::Header, AUTHORIZATION, "Bearer "), |(place, name)| (place, name, ""));
    let secret_forms = secrets.iter().flatten().flat_map(|secret| forms_of(secret.expose_secret())).collect();
    let source = Some(TokenSource::new(receptor.id, grant?, clients.clone()));
    Some(Addition { place, name: name.to_owned(), value: Ok(lead.into()), secret_forms, is_secret: true, source })
}

fn read_place<'a>(fields: &Fields<'a>, name: Setting<'a>) -> Option<(Place, &'a str)> {
    let place = fields.get("in").map_or(Some(Place::Header), |place| place.choice(&Place::NAMED[1..]))?;
    if place != Place::Query && HeaderName::try_from(name.text()?).is_err() {
        return name.must_be("the name of a header or a cookie");
    }
    Some((place, name.text()?))
}
