//! `reach erase`

use std::process::ExitCode;

use anyhow::Result;
use reach_engine::erasure::{self, Report, Subject};

use super::BY_COMMAND;
use crate::output::{on_one_line, show, show_json, tell};
use crate::project::Project;

const PROGRESS_EVERY: u64 = 5000;

const OUT_OF_REACH: &str = "Out of reach are backups and replaced stores, PostgreSQL's old row versions and log, \
    what sinks, webhooks and upstreams were sent, and what other users' calls say of this one. The user's name stays in \
    the record, with the ids of sessions and traces. `reach secret disconnect` forgets a connected account.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The user, as calls name them
    user: String,
    /// The user's tenant, if they have one
    #[arg(long)]
    tenant: Option<String>,
}

/// It fails if something of the user's is left that another run could erase, or if the name matches nothing.
pub(crate) async fn run(args: &Args, project: &Project) -> Result<ExitCode> {
    let store = project.store().await?;
    let subject = Subject { user: &args.user, tenant: args.tenant.as_deref() };
    let report = erasure::erase(&*store, subject, BY_COMMAND, progress).await?;
    let has_found_any = report.records + report.calls + report.tasks > 0;
    if project.json {
        show_json(&report)?;
    } else {
        for line in lines(&args.user, &report, has_found_any) {
            show(on_one_line(&line))?;
        }
    }
    Ok(if has_found_any && report.open_calls.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn lines(user: &str, report: &Report, has_found_any: bool) -> Vec<String> {
    let Report { records, calls, tasks, open_calls, namesakes } = report;
    let mut lines = Vec::new();
    if has_found_any {
        lines.push(format!(
            "Erased the content of {user}. Records: {records}. Stored calls: {calls}. A2A tasks: {tasks}."
        ));
        lines.push(OUT_OF_REACH.to_owned());
    } else {
        lines.push(format!("Nothing was found of {user}. The name must be spelt as calls spell it."));
    }
    for id in open_calls {
        lines.push(format!("Call {id} has not ended, and keeps its content. End or settle it, and erase again."));
    }
    for tenant in namesakes {
        lines.push(match tenant {
            Some(tenant) => format!("The tenant {tenant} has a user of that name, who needs `--tenant {tenant}`."),
            None => "A user of that name has no tenant, and needs a run without `--tenant`.".to_owned(),
        });
    }
    lines
}

fn progress(records: u64) {
    // Records are erased a hundred at a time.
    if records >= PROGRESS_EVERY && records % PROGRESS_EVERY < 100 {
        tell(format!("{records} records so far"));
    }
}
