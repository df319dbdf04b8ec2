//! The keys of an HTTP receptor that say where it is and how to sign in. An operation can override each.

use std::sync::Arc;

use reach_catalog::{Fields, Receptor};
use reach_openapi::Place;
use url::Url;

use super::auth::{self, Addition};
use super::client::Clients;

#[derive(Clone)]
pub(crate) struct Upstream {
    pub(crate) receptor: String,
    pub(crate) base_url: Url,
    /// Credentials and fixed headers.
    pub(super) additions: Vec<Arc<Addition>>,
    pub(super) clients: Arc<Clients>,
}

/// What a receptor or an operation says of its upstream, which may not be all.
#[derive(Clone, Default)]
pub(crate) struct Partial {
    pub(crate) base_url: Option<Url>,
    credentials: Vec<Arc<Addition>>,
    headers: Vec<Arc<Addition>>,
    clients: Arc<Clients>,
}

impl Upstream {
    /// Reads the keys of the receptor itself.
    pub(crate) fn shared(receptor: &Receptor<'_>) -> Partial {
        Partial::default().overridden_by(receptor.fields, receptor)
    }
}

impl Partial {
    pub(crate) fn overridden_by(&self, fields: &Fields<'_>, receptor: &Receptor<'_>) -> Self {
        let own: Vec<_> = fields
            .entries("headers")
            .into_iter()
            .filter_map(|header| auth::read_header(header, receptor))
            .map(Arc::new)
            .collect();
        let inherited =
            self.headers.iter().filter(|header| own.iter().all(|other| !other.name.eq_ignore_ascii_case(&header.name)));
        Self {
            base_url: fields.get("base_url").and_then(|url| url.url()).or_else(|| self.base_url.clone()),
            credentials: match fields.get("auth") {
                Some(setting) => auth::read_auth(setting, receptor).into_iter().map(Arc::new).collect(),
                None => self.credentials.clone(),
            },
            headers: inherited.chain(&own).cloned().collect(),
            clients: self.clients.clone(),
        }
    }

    /// The parameters that the gateway fills in.
    pub(crate) fn supplied(&self) -> Vec<(Place, String)> {
        self.credentials.iter().chain(&self.headers).map(|addition| (addition.place, addition.name.clone())).collect()
    }

    pub(crate) fn complete(self, receptor: &str) -> Option<Upstream> {
        let additions = self.headers.into_iter().chain(self.credentials).collect();
        Some(Upstream { receptor: receptor.to_owned(), base_url: self.base_url?, additions, clients: self.clients })
    }
}
