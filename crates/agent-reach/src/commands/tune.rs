//! `reach tune`

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use reach_catalog::Catalog;
use reach_core::json::plain;
use reach_core::{AuditRecord, Clock, SystemClock};
use reach_insight::Period;
use reach_insight::tuning::{LEAST_ATTEMPTS, Proposal, proposals};
use reach_links::import::set_operation_key;
use serde_json::json;

use crate::flags;
use crate::output::{show, show_json, tell};
use crate::project::{Project, Warnings};

/// The least traffic that the gateway looks at when it tunes by itself.
const SHORTEST_PERIOD: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this tool
    tool: Option<String>,
    /// The start of the traffic to look at: a moment, a day, or a length of time ago
    #[arg(long, value_name = "WHEN", default_value = "7d", value_parser = flags::past)]
    since: Timestamp,
    /// Write the proposals into the receptor files
    #[arg(long)]
    accept: bool,
}

pub(crate) async fn run(args: &Args, project: &Project) -> Result<()> {
    let catalog = project.catalog(Warnings::Hide).await?;
    if let Some(name) = &args.tool {
        catalog.tool(name).with_context(|| format!("there is no tool `{name}`"))?;
    }
    let mut proposed =
        proposals(&*project.indexed().await?, &catalog, Period::new(args.since, None, SystemClock.now())).await?;
    proposed.retain(|proposal| args.tool.as_ref().is_none_or(|name| *name == proposal.tool));
    let mut unwritten = 0;
    if args.accept {
        for proposal in &proposed {
            if let Err(error) = apply(project, &catalog, proposal, "accepted").await {
                tell(format!("error: {error:#}"));
                unwritten += 1;
            }
        }
    }
    if project.json {
        show_json(&json!({ "proposals": proposed, "accepted": args.accept && unwritten == 0 }))?;
    } else if proposed.is_empty() {
        show(format!("Nothing to propose. A tool is looked at once it has had {LEAST_ATTEMPTS} attempts."))?;
    } else {
        for proposal in &proposed {
            show(format!("{}\n  because {}", change(proposal), proposal.evidence))?;
        }
        if !args.accept {
            show("\n`reach tune --accept` writes these into the receptor files.")?;
        } else if unwritten == 0 {
            show("\nWritten into the receptor files.")?;
        }
    }
    ensure!(unwritten == 0, "{unwritten} of the proposals could not be written");
    Ok(())
}

/// Applies what the traffic since the last time proposes, as far as the settings' bounds allow.
pub(crate) async fn within_bounds(project: &Project, catalog: &Catalog) -> Result<()> {
    let Some(tuning) = &catalog.settings.observing.tuning else { return Ok(()) };
    let period = Period::last(tuning.every.max(SHORTEST_PERIOD), SystemClock.now());
    let proposed = proposals(&*project.indexed().await?, catalog, period).await?;
    for proposal in proposed.into_iter().filter_map(|proposal| proposal.within(tuning)) {
        match apply(project, catalog, &proposal, "tuned").await {
            Ok(()) => tracing::info!("tuned {}, because {}", change(&proposal), proposal.evidence),
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
    Ok(())
}

async fn apply(project: &Project, catalog: &Catalog, proposal: &Proposal, verb: &str) -> Result<()> {
    let tool = catalog.tool(&proposal.tool).context("the tool is gone")?;
    let file = tool.wording.place.file();
    let id = tool.operation();
    let path = Catalog::folder_of(&project.config).join(file);
    set_operation_key(&path, id, proposal.setting.into(), proposal.setting.written(proposal.to))
        .map_err(|why| anyhow!("cannot write {} into {}: {why}", change(proposal), file.display()))?;
    let what = format!("{verb} {}, because {}", change(proposal), proposal.evidence);
    Ok(project.store().await?.append(Vec::new(), vec![AuditRecord::change(what, SystemClock.now())]).await?)
}

fn change(Proposal { tool, setting, from, to, .. }: &Proposal) -> String {
    let [from, to] = [from, to].map(|value| plain(&setting.written(*value)));
    format!("{tool}: {} {from} -> {to}", <&str>::from(*setting))
}
