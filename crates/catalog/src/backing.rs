//! Where a project's state is kept: `store` and `redis`. They are read before the store is open, so they can name no stored secret.

use reach_outbound::Network;
use secrecy::ExposeSecret;
use url::Url;

use crate::secret::Secrets;
use crate::{Fields, GATEWAY, Setting};

/// The servers that a project's nodes share. Their URLs may hold passwords.
#[derive(Clone, Default)]
pub struct Backing {
    /// The PostgreSQL database, unless the store is SQLite.
    pub store: Option<Url>,
    /// What counts the traffic of all nodes.
    pub redis: Option<Url>,
    /// How they are reached.
    pub network: Network,
}

impl std::fmt::Debug for Backing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Backing").finish_non_exhaustive()
    }
}

impl Backing {
    pub(crate) fn read(root: &Fields<'_>, network: &Network, secrets: &Secrets<'_>) -> Self {
        let url = |key, schemes| root.get(key).and_then(|setting| read_url(setting, schemes, secrets));
        Self {
            store: url("store", ["postgres", "postgresql"]),
            redis: url("redis", ["redis", "rediss"]),
            network: network.clone(),
        }
    }
}

/// What is written is never quoted, since it may hold a password.
fn read_url(setting: Setting<'_>, schemes: [&str; 2], secrets: &Secrets<'_>) -> Option<Url> {
    let name = setting.name();
    let text = match setting.value() {
        named if named.get("secret").is_some() => {
            return setting
                .error(format!("`{name}` is needed before any stored secret can be read; use `env` or `file`"));
        }
        _ if setting.is_map() => secrets.required(setting, GATEWAY)?.expose_secret().to_owned(),
        _ => setting.text()?.to_owned(),
    };
    let url = Url::parse(text.trim()).ok().filter(|url| schemes.contains(&url.scheme()));
    if !setting.is_map() && url.as_ref().is_some_and(|url| url.password().is_some()) {
        setting.warn(format!("`{name}` has a password written in it; name the whole URL, as in `{{ env: NAME }}`"));
    }
    // A password with a `/`, `?` or `#` in it would be read as a part that is shown in errors.
    let url = url.filter(|url| {
        !url.path().contains('@')
            && url.fragment().is_none()
            && !url.query().is_some_and(|query| query.split('=').next().is_some_and(|key| key.contains('@')))
    });
    url.or_else(|| {
        setting.error(format!(
            "`{name}` must be a URL that starts with {}://, with one host, \
             and with `/`, `?` and `#` in its password percent-encoded",
            schemes[0]
        ))
    })
}
