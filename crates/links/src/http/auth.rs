//! What the gateway adds to every request of an operation: credentials and fixed headers.

use base64::prelude::{BASE64_STANDARD, Engine};
use reach_catalog::{Fields, Receptor, Secret, Setting};
use reach_core::{Code, Failure};
use reach_openapi::Place;
use reqwest::header::{HeaderName, HeaderValue};
use secrecy::ExposeSecret;

use super::styles;

/// The headers that describe the message itself, and so cannot be set.
const FRAMING: [&str; 5] = ["connection", "content-length", "content-type", "transfer-encoding", "upgrade"];

pub(super) struct Addition {
    pub(super) place: Place,
    pub(super) name: String,
    value: Secret,
    /// Each form in which an upstream might echo the secret. Empty for a value that is none.
    pub(super) echoes: Vec<String>,
    pub(super) is_secret: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Bearer,
    Basic,
    ApiKey,
}

impl Addition {
    pub(super) fn value(&self, receptor: &str) -> Result<&str, Failure> {
        self.value.as_ref().map(ExposeSecret::expose_secret).map_err(|why| {
            let suggestion = "Tell the gateway's operator. Calling again will not help until they have set it.";
            Failure::new(
                Code::UpstreamAuth,
                format!("The gateway has no credential for {receptor}: {why}."),
                suggestion,
            )
        })
    }

    /// `wrap` turns the secret into the value that is sent.
    fn secret(
        place: Place,
        name: &str,
        secret: Secret,
        wrap: impl FnOnce(&str) -> String,
        setting: Setting<'_>,
    ) -> Self {
        let mut echoes = Vec::new();
        let value = secret.and_then(|secret| {
            let (bare, sent) = (secret.expose_secret(), wrap(secret.expose_secret()));
            echoes =
                vec![sent.rsplit(' ').next().unwrap_or_default().to_owned(), styles::encode(bare), bare.to_owned()];
            let fits = place == Place::Query || HeaderValue::from_str(&sent).is_ok();
            if fits { Ok(sent.into()) } else { Err("the secret holds a character that a header cannot".to_owned()) }
        });
        if let Err(why) = &value {
            setting.warn(format!("calls that need this secret will fail: {why}"));
        }
        Self { place, name: name.to_owned(), value, echoes, is_secret: true }
    }
}

/// `none`, one credential, or a list of those that are sent together.
pub(super) fn read_auth(setting: Setting<'_>, receptor: &Receptor<'_>) -> Vec<Addition> {
    if setting.value() == "none" {
        return Vec::new();
    }
    let read = |item: Setting<'_>| {
        let fields = if item.is_map() {
            item.fields()?
        } else {
            return item.error("`auth` must be `none`, or a map with a `type`");
        };
        let kind = fields.require("type")?.choice(&[
            ("bearer", Kind::Bearer),
            ("basic", Kind::Basic),
            ("api_key", Kind::ApiKey),
        ])?;
        let credential = match kind {
            Kind::Bearer => read_bearer(&fields, receptor),
            Kind::Basic => read_basic(&fields, receptor),
            Kind::ApiKey => read_api_key(&fields, receptor),
        };
        fields.finish();
        credential
    };
    setting.list().into_iter().filter_map(read).collect()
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
        _ if name.eq_ignore_ascii_case("authorization") => {
            header.error("a credential belongs in `auth`, where its secret is named")
        }
        text if HeaderValue::from_str(text).is_err() => header.must_be("text without line breaks"),
        text => Some(Addition {
            place: Place::Header,
            name: name.to_owned(),
            value: Ok(text.into()),
            echoes: Vec::new(),
            is_secret: false,
        }),
    }
}

fn read_bearer(fields: &Fields<'_>, receptor: &Receptor<'_>) -> Option<Addition> {
    let token = fields.require("token")?;
    Some(Addition::secret(
        Place::Header,
        "Authorization",
        receptor.secret(token)?,
        |token| format!("Bearer {token}"),
        token,
    ))
}

fn read_basic(fields: &Fields<'_>, receptor: &Receptor<'_>) -> Option<Addition> {
    let (username, password) = (fields.require("username"), fields.get("password"));
    let (username, place) = (username?, fields.owner());
    let name = if username.is_map() { receptor.secret(username)? } else { Ok(username.text()?.into()) };
    let basic = |pair: String| format!("Basic {}", BASE64_STANDARD.encode(pair));
    // Some APIs take their key as the user name, with no password.
    let Some(password) = password else {
        return Some(Addition::secret(Place::Header, "Authorization", name, |name| basic(format!("{name}:")), place));
    };
    let password = name.as_ref().map_err(String::clone).and(receptor.secret(password)?);
    let name = name.as_ref().map(ExposeSecret::expose_secret).unwrap_or_default();
    Some(Addition::secret(
        Place::Header,
        "Authorization",
        password,
        |password| basic(format!("{name}:{password}")),
        place,
    ))
}

fn read_api_key(fields: &Fields<'_>, receptor: &Receptor<'_>) -> Option<Addition> {
    let place = fields.get("in").map_or(Some(Place::Header), |place| place.choice(&Place::NAMED[1..]));
    let (name, key) = (fields.require("name"), fields.require("key"));
    let (place, name, key) = (place?, name?, key?);
    if place != Place::Query && HeaderName::try_from(name.text()?).is_err() {
        return name.must_be("the name of a header or a cookie");
    }
    Some(Addition::secret(place, name.text()?, receptor.secret(key)?, str::to_owned, key))
}
