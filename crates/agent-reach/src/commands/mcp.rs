//! `reach mcp`

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::StreamExt;
use reach_catalog::CallerKind;
use reach_core::{Context, json};
use reach_engine::Engine;
use reach_policy::Access;
use reach_server::mcp::{relay_stdio, routing_headers, serve_stdio};
use reqwest::{Client, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc;
use url::Url;

use crate::project::{self, Project, caller_named};
use crate::reload::Reloader;
use crate::signals;

const CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run the project's tools in this process, as this agent
    #[arg(long = "as", value_name = "AGENT", required_unless_present = "url", conflicts_with = "url")]
    agent: Option<String>,
    /// Forward to a running gateway, with the key in REACH_KEY
    #[arg(long)]
    url: Option<Url>,
    /// Offer only the tools of this scene
    #[arg(long)]
    scene: Option<String>,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    if let Some(url) = args.url {
        return forward(url, args.scene).await;
    }
    let (reloader, catalog) = Reloader::start(project).await?;
    let agent = caller_named(&catalog, &args.agent.unwrap_or_default())?;
    if agent.kind != CallerKind::Agent {
        bail!("`{}` is a person, and a model must not act with a person's rights; name an agent", agent.name);
    }
    let context = Context { scene: args.scene.clone(), ..Context::default() };
    Access::new(&catalog, &agent, &context).map_err(|failure| anyhow!(failure.message))?;
    let stop = signals::catch()?;
    let serve = async |engine: &Arc<Engine>| {
        engine.finder().warm_up();
        tokio::select! {
            served = reloader.during(engine, serve_stdio(engine.clone(), agent.name.clone(), args.scene)) => Ok(served?),
            () = stop => Ok(()),
        }
    };
    project.with_engine(catalog, serve).await
}

struct Gateway {
    client: Client,
    url: Url,
    key: String,
    scene: Option<String>,
    /// The revision agreed in the handshake, which every later request must announce.
    version: OnceLock<String>,
}

async fn forward(mut url: Url, scene: Option<String>) -> Result<()> {
    if !url.path().ends_with("/mcp") {
        url.set_path(&format!("{}/mcp", url.path().trim_end_matches('/').trim_end_matches("/mcp")));
    }
    let client = reach_outbound::Network::default().client(&url).connect_timeout(CONNECT_TIME).build()?;
    let gateway = Arc::new(Gateway { client, url, key: project::key("an agent's")?, scene, version: OnceLock::new() });
    let relay = move |message, notices| {
        let gateway = gateway.clone();
        async move { gateway.send(message, notices).await }
    };
    Ok(relay_stdio(relay).await?)
}

impl Gateway {
    async fn send(&self, message: Value, notices: mpsc::Sender<Value>) -> Result<Option<Value>, String> {
        let mut headers = routing_headers(&message);
        if headers.is_empty()
            && let Some(version) = self.version.get()
        {
            headers.push(("MCP-Protocol-Version", version.clone()));
        }
        if let Some(scene) = &self.scene {
            headers.push(("Reach-Scene", scene.clone()));
        }
        let mut request = self
            .client
            .post(self.url.clone())
            .bearer_auth(&self.key)
            .header("Accept", "application/json, text/event-stream");
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let lost =
            || format!("The answer from the gateway at {} was lost or unreadable; a call may have run.", self.url);
        let broken = |error: reqwest::Error| {
            if error.is_connect() {
                format!("The gateway at {} cannot be reached, so nothing was sent.", self.url)
            } else {
                lost()
            }
        };
        let response = request.json(&message).send().await.map_err(broken)?;
        let status = response.status();
        if status == StatusCode::ACCEPTED {
            return Ok(None);
        }
        if response.headers().get("content-type").is_some_and(|kind| kind == "text/event-stream") {
            let mut events = reach_outbound::events(response, usize::MAX);
            while let Some(Ok(event)) = events.next().await {
                let received = json::parse(&event).map_err(|_| lost())?;
                if received.get("id").is_some() {
                    return Ok(Some(received));
                }
                _ = notices.try_send(received);
            }
            return Err(lost());
        }
        let answer = json::parse(&response.text().await.map_err(broken)?).unwrap_or_default();
        if answer["jsonrpc"] != "2.0" {
            return Err(format!(
                "The gateway answered {status}: {}",
                answer["detail"].as_str().unwrap_or("no MCP message")
            ));
        }
        if message["method"] == "initialize"
            && let Some(version) = answer["result"]["protocolVersion"].as_str()
        {
            self.version.get_or_init(|| version.to_owned());
        }
        Ok(Some(answer))
    }
}
