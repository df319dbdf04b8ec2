//! The HTTP link, which sends the calls of receptors of type `http` and `openapi`, and carries the protocols on top of HTTP.

mod auth;
mod body;
mod client;
mod exchange;
mod grants;
mod post;
mod reply;
mod request;
mod routes;
mod styles;
mod tokens;
mod upstream;
mod written;

use std::sync::Arc;

use async_trait::async_trait;
use reach_core::{
    Arguments, Bounds, Code, Failure, Link, LinkError, Permit, Principal, Reply, Services, Ticket, Unsendable,
};
use reach_openapi::Template;
use reqwest::{Method, StatusCode};
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use post::Post;
pub(crate) use reply::parse_json;
use request::Outgoing;
pub(crate) use routes::Routes;
pub(crate) use styles::encode;
pub(crate) use upstream::{Partial, Upstream};
pub(crate) use written::Written;

/// Sends the calls of one HTTP operation.
pub(crate) struct HttpLink {
    pub(crate) upstream: Upstream,
    pub(crate) template: Template,
    /// The routes of all the receptor's operations, enabled or not.
    pub(crate) routes: Arc<Routes>,
}

#[async_trait]
impl Link for HttpLink {
    fn destination(&self) -> String {
        format!(
            "{} {}{}",
            self.template.route.method,
            self.upstream.base_url.as_str().trim_end_matches('/'),
            self.template.route.path
        )
    }

    async fn ready(&self, principal: &Principal, services: &Services) -> Result<(), Failure> {
        self.upstream.ready(principal, services).await
    }

    fn check(&self, arguments: &Arguments) -> Vec<Unsendable> {
        Outgoing::build(self, arguments).err().unwrap_or_default()
    }

    fn preview(&self, arguments: &Arguments, principal: &Principal) -> Value {
        Outgoing::build(self, arguments)
            .map(|request| request.preview(&self.upstream, &self.upstream.signing(principal)))
            .unwrap_or_default()
    }

    fn resource(&self, arguments: &Arguments) -> Option<String> {
        let replaces = matches!(self.template.route.method, Method::PUT | Method::PATCH | Method::DELETE);
        replaces.then(|| Outgoing::build(self, arguments).ok())?.map(|request| request.plain_path())
    }

    async fn send(&self, permit: &Permit, bounds: Bounds, services: &Services) -> Result<Reply, LinkError> {
        let never_sent = LinkError::never_sent;
        let (signing, mut refused) = (self.upstream.signing(permit.principal()), None);
        let mut echoes = self.upstream.echoes();
        let end = Instant::now() + bounds.allowed;
        loop {
            let (additions, token) = signing
                .completed(permit.principal(), refused.clone(), Some(services), end)
                .await
                .map_err(never_sent)?;
            echoes.add(additions.iter().filter(|_| token.is_some()).flat_map(|addition| &addition.echoes));
            let outgoing = Outgoing::build(self, permit.arguments()).map_err(|_| never_sent(unbuildable()))?;
            let request = outgoing.finish(&self.upstream, &additions, Some(permit.call_id())).map_err(never_sent)?;
            let answer = exchange::exchange(&self.upstream, request, &echoes, bounds, end).await?;
            // A 401 says that the upstream did not act, so even a write can go again with a new token.
            if answer.status == StatusCode::UNAUTHORIZED
                && !answer.follows_write
                && refused.is_none()
                && token.is_some()
            {
                refused = token;
                continue;
            }
            return reply::interpret(
                answer,
                &self.upstream.receptor,
                &echoes,
                &self.template.accept,
                bounds.reply_bytes,
            );
        }
    }

    async fn connect(&self, ticket: &Ticket, code: &str, services: &Services) -> Result<(), Failure> {
        self.upstream.connect(ticket, code, services).await
    }
}

fn unbuildable() -> Failure {
    Failure::new(Code::Internal, "No request could be built for this call.", "Tell the gateway's operator.")
}
