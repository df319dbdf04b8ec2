//! `reach rollout`

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use reach_catalog::{BASE, Catalog, Tool};
use reach_core::text::nearest_hint;
use reach_core::{Clock, Stage, SystemClock};
use reach_engine::rollouts::{self, RolloutChange, Rollouts};
use reach_insight::{Period, ToolReport};
use serde_json::json;

use super::BY_COMMAND;
use crate::output::{show, show_json, show_table};
use crate::project::{Project, Warnings};

const SHOWN_PERIOD: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the stages, the errors by version, and what shadows found (the default)
    List,
    /// Bring a version to a stage
    Set(Set),
    /// Give everyone the live version again
    Back {
        /// A tool, or a receptor for all its tools
        name: String,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("stage").required(true).multiple(true))]
struct Set {
    /// A tool, or a receptor for all its tools that have the version
    name: String,
    /// The version's name under `versions`, or `base`
    #[arg(id = "label", value_name = "VERSION")]
    version: String,
    /// Compare it with the live version, and show it to nobody
    #[arg(long, group = "stage", conflicts_with_all = ["users", "percent", "everyone"])]
    shadow: bool,
    /// Give it to these users; a call that names no user counts as its caller's
    #[arg(long, group = "stage", value_name = "NAMES", value_delimiter = ',')]
    users: Vec<String>,
    /// Give it to this share of users, from 0 to 100
    #[arg(long, group = "stage", value_parser = percent)]
    percent: Option<f64>,
    /// Give it to everyone
    #[arg(long, group = "stage", conflicts_with_all = ["users", "percent"])]
    everyone: bool,
    /// Roll it back when more than this share of its calls fail, such as 10%
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_error_rate: Option<f64>,
    /// How many of its latest calls that share is of [default: 20]
    #[arg(long, value_name = "CALLS")]
    window: Option<u32>,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    match args.action {
        Some(Action::Set(set)) => self::set(set, project).await?,
        Some(Action::Back { name }) => back(&name, project).await?,
        Some(Action::List) | None => {}
    }
    list(project).await
}

async fn set(set: Set, project: &Project) -> Result<()> {
    let catalog = project.catalog(Warnings::Hide).await?;
    let stage = match set {
        Set { shadow: true, .. } => Stage::Shadow,
        Set { everyone: true, .. } => Stage::Everyone,
        Set { percent: Some(_), .. } => Stage::Percent,
        Set { .. } => Stage::Users,
    };
    let mut tools = named(&catalog, &set.name)?;
    let store = project.store().await?;
    let under_way = Rollouts::read(&*store).await?;
    let has_it = |tool: &&Tool| match set.version.as_str() {
        BASE => under_way.0.contains_key(&tool.canonical_name),
        label => tool.labelled(Some(label)).is_some(),
    };
    if tools.iter().any(has_it) {
        tools.retain(has_it);
    }
    let users = set.users.iter().map(|user| user.trim().to_owned()).filter(|user| !user.is_empty()).collect();
    let change = RolloutChange {
        version: set.version,
        stage,
        users,
        percent: set.percent,
        max_error_rate: set.max_error_rate,
        window: set.window,
    };
    Ok(rollouts::set(&*store, &tools, &change, BY_COMMAND, store.clock().now()).await?)
}

/// Rolls a version back. This must work while the settings have errors, since a bad version may be why they are being edited.
async fn back(name: &str, project: &Project) -> Result<()> {
    let store = project.store().await?;
    let catalog = project.load().await?.catalog;
    let exposed = catalog.as_ref().and_then(|catalog| catalog.tool(name)).map_or(name, |tool| &tool.canonical_name);
    let mut tools: Vec<String> = Rollouts::read(&*store).await?.0.into_keys().collect();
    tools.retain(|tool| tool == exposed || tool.starts_with(&reach_core::names::tool(name, "")));
    ensure!(!tools.is_empty(), "`{name}` has no rollout; `reach rollout` lists those that there are");
    for tool in tools {
        rollouts::roll_back(&*store, &tool, BY_COMMAND, store.clock().now()).await?;
    }
    Ok(())
}

fn named<'a>(catalog: &'a Catalog, name: &str) -> Result<Vec<&'a Tool>> {
    let all = || catalog.tools().map(AsRef::as_ref);
    let found: Vec<&Tool> =
        all().filter(|tool| [&tool.name, &tool.canonical_name, &tool.receptor].contains(&&name.to_owned())).collect();
    if found.is_empty() {
        let hint = nearest_hint(name, all().flat_map(|tool| [tool.name.as_str(), &tool.receptor]));
        bail!("there is no tool or receptor `{name}`{hint}");
    }
    Ok(found)
}

async fn list(project: &Project) -> Result<()> {
    let store = project.indexed().await?;
    let catalog = project.load().await?.catalog;
    let mut rollouts: Vec<_> = Rollouts::read(&*store).await?.0.into_values().collect();
    rollouts.sort_by(|one, other| one.tool.cmp(&other.tool));
    let mut shown = Vec::new();
    let mut rows = Vec::new();
    for rollout in rollouts {
        let mut entry = json!(rollout);
        let mut figures = String::new();
        if let Some(catalog) = &catalog
            && let Some(tool) = catalog.tool_by_canonical_name(&rollout.tool)
        {
            let period = Period::last(SHOWN_PERIOD, SystemClock.now());
            let ToolReport { by_version, shadows, .. } =
                ToolReport::of(&*store, catalog, period, &tool.name, Some(&rollout.version)).await?;
            let mut parts = Vec::new();
            for own in &by_version {
                parts.push(format!("{}: {} of {} failed", own.version, own.health.errors, own.health.calls));
            }
            if shadows.compared > 0 {
                parts.push(format!("shadow: {} of {} differed", shadows.differing, shadows.compared));
            }
            figures = parts.join("; ");
            entry["by_version"] = json!(by_version);
            entry["shadows"] = json!(shadows);
        }
        let stage = match &rollout.reason {
            Some(reason) => format!("{}: {reason}", rollout.audience()),
            None => rollout.audience(),
        };
        rows.push([rollout.tool, rollout.version, stage, rollout.live.unwrap_or(BASE.to_owned()), figures]);
        shown.push(entry);
    }
    if project.json {
        return show_json(&json!({ "rollouts": shown }));
    }
    if rows.is_empty() {
        return show("Nothing is being rolled out.");
    }
    show_table(["TOOL", "VERSION", "STAGE", "OTHERS GET", "LAST 24 HOURS"], rows.into_iter())
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("it must be a number from 0 to 100")
}

/// Reads a share such as `10%`. The sign is required, since `0.1` could mean a tenth or a thousandth.
fn share(text: &str) -> Result<f64, &'static str> {
    text.strip_suffix('%')
        .and_then(|number| percent(number).ok())
        .map(|percent| percent / 100.0)
        .ok_or("it must be a share such as 10%")
}
