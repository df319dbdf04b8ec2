//! `reach init`

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use reach_catalog::{Catalog, Level, key_digest};
use reach_core::text::clip;
use reach_engine::keys::generate;
use reach_links::openapi::{Filters, Import, Summary};
use reach_policy::Access;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use url::Url;

use crate::output::{show, show_json, tell};
use crate::project::Project;

const AGENT: &str = "assistant";
const PERSON: &str = "operator";

/// How many of a list are printed for people; `--json` has all.
const LISTED: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The kind of document
    #[arg(long, value_enum)]
    source: Source,
    /// The document: Swagger 2.0 or OpenAPI 3, as JSON or YAML
    #[arg(long, value_name = "FILE_OR_URL")]
    spec: String,
    /// The receptor's id, with which each tool's name begins
    #[arg(long)]
    name: String,
    /// Where the API is, whatever the document says
    #[arg(long, value_name = "URL", value_parser = base_url)]
    base_url: Option<Url>,
    /// The level of the operations that may change something
    #[arg(long, value_enum, default_value = "require-confirm")]
    writes: Writes,
    /// Only operations with this tag; `*` stands for any text, and each filter can be repeated
    #[arg(long, value_name = "PATTERN")]
    tag: Vec<String>,
    /// Only operations with this path
    #[arg(long, value_name = "PATTERN")]
    path: Vec<String>,
    /// Only operations with this id
    #[arg(long, value_name = "PATTERN")]
    operation: Vec<String>,
    /// Fetch a `$ref` that points to another site
    #[arg(long)]
    allow_url_refs: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Source {
    Openapi,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Writes {
    RequireConfirm,
    Execute,
}

/// The keys of a new project, which are kept nowhere.
pub(crate) struct Keys {
    pub(crate) agent: String,
    pub(crate) person: String,
}

impl Keys {
    pub(crate) fn new() -> Self {
        Self { agent: generate(), person: generate() }
    }
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    let Args { source: Source::Openapi, spec, name, base_url, writes, tag, path, operation, allow_url_refs } = args;
    tell(format!("Reading {spec}"));
    let settings = project.settings().await;
    let summary = import(Import {
        spec,
        name: name.clone(),
        base_url,
        writes: match writes {
            Writes::RequireConfirm => Level::RequireConfirm,
            Writes::Execute => Level::Execute,
        },
        filters: Filters { tags: tag, paths: path, operations: operation },
        allow_url_refs,
        folder: Catalog::receptors_of(&project.config),
        limit: settings.limits.document,
        network: settings.network,
    })
    .await?;
    let keys = (!project.config.exists()).then(|| create_settings(&project.config, &name)).transpose()?;
    if project.json {
        return show_json(&as_json(&summary, keys.as_ref()));
    }
    report(&summary)?;
    match keys {
        Some(keys) => welcome(&keys, &project.config),
        None if summary.is_first => point_to_roles(project, &name).await,
        None => Ok(()),
    }
}

pub(crate) async fn import(import: Import) -> Result<Summary> {
    let runtime = Handle::current();
    Ok(tokio::task::spawn_blocking(move || import.run(&runtime)).await??)
}

/// What an MCP client's settings need in order to reach a running gateway.
pub(crate) fn client_snippet(url: &str, key: &str) -> String {
    let server =
        json!({ "type": "http", "url": format!("{url}/mcp"), "headers": { "Authorization": format!("Bearer {key}") } });
    format!("{{\"mcpServers\": {{\"reach\": {server}}}}}")
}

fn base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("it must be a URL that starts with http:// or https://")?;
    if url.username().is_empty() && url.password().is_none() {
        Ok(url)
    } else {
        Err("it must not hold a user name or password")
    }
}

fn create_settings(config: &Path, receptor: &str) -> Result<Keys> {
    let keys = Keys::new();
    let (agent_digest, person_digest) = (key_digest(&keys.agent), key_digest(&keys.person));
    let text = format!(
        r#"version: 1
listen: 127.0.0.1:7800
agents:
  {AGENT}:
    key: {{ sha256: "{agent_digest}" }}
    roles: [worker]
people:
  {PERSON}:
    key: {{ sha256: "{person_digest}" }}
    roles: [operations]
roles:
  worker: {{ allow: ["{receptor}__*"] }}
  operations: {{ approve: ["*"], admin: true }}
"#
    );
    fs::write(config, text).with_context(|| format!("cannot write {}", config.display()))?;
    Ok(keys)
}

fn report(summary: &Summary) -> Result<()> {
    let count = |wanted: Level| summary.added.iter().filter(|(_, level)| *level == wanted).count();
    let file = summary.file.strip_prefix(".").unwrap_or(&summary.file).display();
    if summary.is_first {
        let levels = Level::NAMED
            .iter()
            .filter(|(_, level)| count(*level) > 0)
            .map(|(name, level)| format!("{} {name}", count(*level)));
        show(format!("Wrote {file}. Tools: {} ({}).", summary.added.len(), levels.collect::<Vec<_>>().join(", ")))?;
    } else {
        show(format!(
            "Updated {file}: {} added, {} changed, {} removed.",
            summary.added.len(),
            summary.changed.len(),
            summary.removed.len()
        ))?;
        listed("Added, and disabled until you enable them:", summary.added.iter().map(|(id, _)| id.clone()))
            .into_iter()
            .try_for_each(show)?;
        listed("Changed:", summary.changed.iter().cloned()).into_iter().try_for_each(show)?;
        let outdated =
            summary.outdated.iter().map(|(change, ids)| format!("{change}, for {}", clip(&ids.join(", "), 100)));
        listed("Check these settings, which do not follow the document by themselves:", outdated)
            .into_iter()
            .try_for_each(show)?;
        listed("Removed from the document; their entries stay, but give no tool:", summary.removed.iter().cloned())
            .into_iter()
            .try_for_each(show)?;
    }
    listed("Skipped:", summary.skipped.iter().map(|skipped| format!("{}: {}", skipped.route, skipped.reason)))
        .inspect(|list| tell(list));
    listed("Notes:", summary.notes.iter().cloned()).inspect(|list| tell(list));
    listed("The API asks for credentials. Set these before serving:", summary.secrets.iter().cloned())
        .into_iter()
        .try_for_each(show)
}

fn listed(heading: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let (count, lines) = (items.len(), items.take(LISTED).map(|item| format!("\n  {item}")).collect::<String>());
    let more =
        if count > LISTED { format!("\n  and {} more; --json lists all", count - LISTED) } else { String::new() };
    (count > 0).then(|| format!("{heading}{lines}{more}"))
}

fn welcome(keys: &Keys, config: &Path) -> Result<()> {
    let config_flag =
        if config == Path::new("./reach.yaml") { String::new() } else { format!(" --config {}", config.display()) };
    show(format!(
        "\nWrote {}. It holds only digests of these keys, so copy them now:",
        config.strip_prefix(".").unwrap_or(config).display()
    ))?;
    show(format!(
        "  {AGENT} (an agent)                     {}\n  {PERSON} (a person, who approves calls)  {}",
        keys.agent, keys.person
    ))?;
    show(format!("\nNext:\n  reach serve{config_flag}\n\nThen add this to your MCP client's settings:"))?;
    show(format!("  {}", client_snippet("http://127.0.0.1:7800", &keys.agent)))
}

async fn point_to_roles(project: &Project, receptor: &str) -> Result<()> {
    let is_unusable = project.load().await?.catalog.is_some_and(|catalog| {
        let context = reach_core::Context::default();
        let is_allowed = |tool| {
            catalog
                .callers()
                .iter()
                .any(|caller| Access::new(&catalog, caller, &context).is_ok_and(|access| access.may_call(tool)))
        };
        !catalog.tools().any(|tool| tool.receptor == receptor && is_allowed(tool))
    });
    if is_unusable {
        show(format!(
            "No caller may use these tools yet. Add \"{receptor}__*\" to a role's `allow` in {}.",
            project.config.display()
        ))?;
    }
    show("Next: reach serve")
}

fn as_json(summary: &Summary, keys: Option<&Keys>) -> Value {
    json!({
        "file": summary.file.display().to_string(),
        "added": summary.added.iter().map(|(id, _)| id).collect::<Vec<_>>(),
        "changed": summary.changed,
        "outdated": summary.outdated.iter().map(|(change, ids)| json!({ "change": change, "operations": ids })).collect::<Vec<_>>(),
        "removed": summary.removed,
        "skipped": summary.skipped.iter().map(|skipped| json!({ "route": skipped.route, "reason": skipped.reason })).collect::<Vec<_>>(),
        "notes": summary.notes,
        "secrets": summary.secrets,
        "keys": keys.map(|keys| json!({ AGENT: keys.agent, PERSON: keys.person })),
    })
}
