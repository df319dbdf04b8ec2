//! `reach pause` and `reach resume`

use anyhow::{Context, Result, bail};
use reach_catalog::Catalog;
use reach_core::text::nearest_hint;
use reach_engine::pauses::{self, Pause, Pauses, Subject};
use serde_json::json;

use super::BY_COMMAND;
use crate::output::{show, show_json, show_table, tell};
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct PauseArgs {
    /// The tool, receptor or agent; without one, the pauses are listed
    name: Option<String>,
    /// Which of the three it is, where the name does not say
    #[arg(long, value_enum, requires = "name")]
    kind: Option<Kind>,
    /// What callers are told
    #[arg(long, requires = "name")]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct ResumeArgs {
    /// The tool, receptor or agent
    name: String,
    /// Which of the three it is, where the name does not say
    #[arg(long, value_enum)]
    kind: Option<Kind>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Tool,
    Receptor,
    Agent,
}

impl From<Kind> for Subject {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Tool => Self::Tool,
            Kind::Receptor => Self::Receptor,
            Kind::Agent => Self::Agent,
        }
    }
}

pub(crate) async fn pause(args: PauseArgs, project: &Project) -> Result<()> {
    if let Some(name) = args.name {
        let kind = args.kind.map(Subject::from);
        let (subject, name) = match project.load().await?.catalog {
            Some(catalog) => only_one(&name, kind, subjects(&catalog, &name), "tool, receptor or agent")?,
            // The gateway may be running on earlier settings, and a pause cannot wait for these to be mended.
            None => {
                let subject = kind.context("the settings have errors, so say with --kind what this name is")?;
                tell("The settings have errors, so the name could not be checked.");
                (subject, name)
            }
        };
        if name.contains('/') {
            tell(
                "The holders of tokens are not listed, so this name could not be checked; `reach audit list` shows them.",
            );
        }
        let store = project.store().await?;
        let pause = Pause { subject, name, reason: args.reason, since: store.clock().now() };
        pauses::pause(&*store, &pause, BY_COMMAND).await?;
    }
    list(project).await
}

pub(crate) async fn resume(args: ResumeArgs, project: &Project) -> Result<()> {
    let store = project.store().await?;
    let catalog = project.load().await?.catalog;
    let exposed = catalog.as_ref().and_then(|catalog| catalog.tool(&args.name)).map(|tool| &tool.canonical_name);
    let candidate = |pause: Pause| {
        let is_exposed = pause.subject == Subject::Tool && Some(&pause.name) == exposed;
        let given = if is_exposed { args.name.clone() } else { pause.name.clone() };
        (given, pause.subject, pause.name)
    };
    let paused = Pauses::read(&*store).await?.0.into_iter().map(candidate).collect();
    let (subject, name) = only_one(&args.name, args.kind.map(Subject::from), paused, "pause of")?;
    pauses::resume(&*store, subject, &name, BY_COMMAND, store.clock().now()).await?;
    list(project).await
}

/// A name that can be given, what it stands for, and the name under which that is paused.
type Candidate = (String, Subject, String);

/// All that can be paused. The holders of tokens are not listed anywhere, so `wanted` counts if it has their form.
fn subjects(catalog: &Catalog, wanted: &str) -> Vec<Candidate> {
    let plain = |subject, name: &str| (name.to_owned(), subject, name.to_owned());
    let tools = catalog.tools().flat_map(|tool| {
        let exposed = (tool.name.clone(), Subject::Tool, tool.canonical_name.clone());
        [exposed, plain(Subject::Tool, &tool.canonical_name), plain(Subject::Receptor, &tool.receptor)]
    });
    let callers = catalog.callers().iter().cloned().chain(catalog.recall(wanted, &[]));
    tools.chain(callers.map(|caller| plain(Subject::Agent, &caller.name))).collect()
}

fn only_one(
    wanted: &str,
    kind: Option<Subject>,
    mut candidates: Vec<Candidate>,
    what: &str,
) -> Result<(Subject, String)> {
    candidates.retain(|(_, subject, _)| kind.is_none_or(|kind| kind == *subject));
    let mut found = candidates.iter().filter(|(name, ..)| name == wanted);
    let Some((_, subject, name)) = found.next() else {
        let hint = nearest_hint(wanted, candidates.iter().map(|(name, ..)| name.as_str()));
        bail!("there is no {what} `{wanted}`{hint}");
    };
    if let Some((_, other, _)) = found.find(|(_, other, _)| other != subject) {
        bail!("`{wanted}` can mean two things; give --kind {subject} or --kind {other}");
    }
    Ok((*subject, name.clone()))
}

async fn list(project: &Project) -> Result<()> {
    let Pauses(paused) = Pauses::read(&*project.store().await?).await?;
    let row = |pause: Pause| {
        [pause.subject.to_string(), pause.name, format!("{:.0}", pause.since), pause.reason.unwrap_or_default()]
    };
    if project.json {
        return show_json(&json!({ "pauses": paused }));
    }
    if paused.is_empty() {
        return show("Nothing is paused.");
    }
    show_table(["PAUSED", "NAME", "SINCE", "REASON"], paused.into_iter().map(row))
}
