//! `reach mcp`

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};
use reach_catalog::CallerKind;
use reach_engine::Engine;
use reach_server::mcp::{relay_stdio, routing_headers, serve_stdio};
use reqwest::{Client, StatusCode};
use serde_json::Value;
use url::Url;

use super::serve::stop_signal;
use crate::project::{self, Project, Warnings, caller_named};

const CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Args {
    /// Run the project's tools in this process, as this agent
    #[arg(long = "as", value_name = "AGENT")]
    agent: Option<String>,
    /// Forward to a running gateway, with the key in REACH_KEY
    #[arg(long)]
    url: Option<Url>,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    if let Some(url) = args.url {
        return forward(url).await;
    }
    let catalog = project.catalog(Warnings::Show)?;
    let agent = caller_named(&catalog, &args.agent.unwrap_or_default())?;
    if agent.kind != CallerKind::Agent {
        bail!("`{}` is a person, and a model must not act with a person's rights; name an agent", agent.name);
    }
    let stop = stop_signal()?;
    let serve = async |engine: &Arc<Engine>| {
        tokio::select! {
            served = serve_stdio(engine.clone(), agent) => Ok(served?),
            () = stop => Ok(()),
        }
    };
    project.with_engine(catalog, serve).await
}

struct Gateway {
    client: Client,
    url: Url,
    key: String,
    /// The revision agreed in the handshake, which every later request must announce.
    version: OnceLock<String>,
}

async fn forward(mut url: Url) -> Result<()> {
    if !url.path().ends_with("/mcp") {
        url.set_path(&format!("{}/mcp", url.path().trim_end_matches('/').trim_end_matches("/mcp")));
    }
    let client = reach_links::client_for(&url).connect_timeout(CONNECT_TIME).build()?;
    let gateway = Arc::new(Gateway { client, url, key: project::key("an agent's")?, version: OnceLock::new() });
    let relay = move |message| {
        let gateway = gateway.clone();
        async move { gateway.send(message).await }
    };
    Ok(relay_stdio(relay).await?)
}

impl Gateway {
    async fn send(&self, message: Value) -> Result<Option<Value>, String> {
        let mut headers = routing_headers(&message);
        headers.extend(
            self.version.get().filter(|_| headers.is_empty()).map(|version| ("MCP-Protocol-Version", version.clone())),
        );
        let request = self
            .client
            .post(self.url.clone())
            .bearer_auth(&self.key)
            .header("Accept", "application/json, text/event-stream");
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let broken = |error: reqwest::Error| match error.is_connect() {
            true => format!("The gateway at {} cannot be reached, so nothing was sent.", self.url),
            false => {
                format!("The answer from the gateway at {} was lost or unreadable; a call may have run.", self.url)
            }
        };
        let response = request.json(&message).send().await.map_err(broken)?;
        let status = response.status();
        if status == StatusCode::ACCEPTED {
            return Ok(None);
        }
        let answer: Value = response.json().await.map_err(broken)?;
        if answer["jsonrpc"] != "2.0" {
            return Err(format!(
                "The gateway answered {status}: {}",
                answer["detail"].as_str().unwrap_or("no MCP message")
            ));
        }
        if let Some(version) =
            answer["result"]["protocolVersion"].as_str().filter(|_| message["method"] == "initialize")
        {
            self.version.get_or_init(|| version.to_owned());
        }
        Ok(Some(answer))
    }
}
