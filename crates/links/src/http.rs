//! The HTTP link, which sends the calls of receptors of type `http` and `openapi`.

mod auth;
mod body;
mod client;
mod exchange;
mod reply;
mod request;
mod routes;
mod styles;
mod upstream;
mod written;

use std::sync::Arc;

use async_trait::async_trait;
use reach_core::{Arguments, Bounds, Code, Delivery, Failure, Link, LinkError, Permit, Reply, Unsendable};
use reach_openapi::Template;
use serde_json::Value;

pub use client::client_for;
pub(crate) use exchange::{cause, read_body};
use request::Outgoing;
pub(crate) use routes::Routes;
pub(crate) use upstream::Upstream;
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

    fn ready(&self) -> Result<(), Failure> {
        self.upstream.additions.iter().try_for_each(|addition| addition.value(&self.upstream.receptor).map(drop))
    }

    fn check(&self, arguments: &Arguments) -> Vec<Unsendable> {
        Outgoing::build(self, arguments).err().unwrap_or_default()
    }

    fn preview(&self, arguments: &Arguments) -> Value {
        Outgoing::build(self, arguments).map(|request| request.preview(&self.upstream)).unwrap_or_default()
    }

    async fn send(&self, permit: &Permit, bounds: Bounds) -> Result<Reply, LinkError> {
        let never_sent = |failure| LinkError { failure, delivery: Delivery::NeverSent };
        let outgoing = Outgoing::build(self, permit.arguments()).map_err(|_| never_sent(unbuildable()))?;
        let request = outgoing.finish(&self.upstream, permit.call_id()).map_err(never_sent)?;
        let answer = exchange::exchange(&self.upstream, request, bounds).await?;
        reply::interpret(answer, &self.upstream, &self.template.accept)
    }
}

fn unbuildable() -> Failure {
    Failure::new(Code::Internal, "No request could be built from these arguments.", "Tell the gateway's operator.")
}
