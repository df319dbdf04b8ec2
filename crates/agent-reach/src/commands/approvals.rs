//! `reach approvals`

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reach_core::text::clip;
use reach_core::{ActionResult, Code, Status, Verdict};
use reach_engine::{Answer, Engine, View, Viewer};
use reach_server::Identities;
use serde_json::json;

use crate::output::{show, show_json, show_result, show_table};
use crate::project::{self, KEY_VARIABLE, Project, Warnings};
use crate::signals;
use crate::waiting::see_through;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the calls that are held or in doubt (the default)
    List,
    /// Show exactly what a call will send
    Show {
        /// The call's id
        call_id: String,
    },
    /// Run a held call; REACH_KEY must hold a person's key or token
    Approve(DecisionArgs),
    /// Refuse a held call; REACH_KEY must hold a person's key or token
    Reject(DecisionArgs),
    /// Say what became of a call in doubt; REACH_KEY must hold a person's key or token
    Settle {
        #[command(flatten)]
        decided: DecisionArgs,
        /// Whether it took effect. If not, the same call can be made again
        #[arg(long, required = true, action = clap::ArgAction::Set, value_name = "yes|no")]
        #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
        took_effect: bool,
    },
}

#[derive(clap::Args)]
struct DecisionArgs {
    /// The call's id
    call_id: String,
    /// Why; it is recorded, and a rejected caller is told it
    #[arg(long)]
    reason: Option<String>,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<ExitCode> {
    let work = async |engine: &Arc<Engine>| match args.action.unwrap_or(Action::List) {
        Action::List => list(engine, project.json).await.map(|()| ExitCode::SUCCESS),
        Action::Show { call_id } => {
            let result = engine.get(Viewer::Operator, &call_id, Duration::ZERO, &View::default()).await?;
            show_result(&result, project.json).map(|_| ExitCode::SUCCESS)
        }
        Action::Approve(decided) => {
            let result = decide(engine, decided, Verdict::Approved).await?;
            // An approval that was counted is a success, though the call waits for more.
            let code = show_result(&result, project.json)?;
            Ok(if result.approval.is_some() { ExitCode::SUCCESS } else { code })
        }
        Action::Settle { decided, took_effect } => {
            let verdict = if took_effect { Verdict::TookEffect } else { Verdict::NoEffect };
            let result = decide(engine, decided, verdict).await?;
            show_result(&result, project.json)?;
            let expected = if took_effect { Status::Success } else { Status::Failed };
            ensure!(result.status == expected, "the call was no longer in doubt");
            Ok(ExitCode::SUCCESS)
        }
        Action::Reject(decided) => {
            let result = decide(engine, decided, Verdict::Rejected).await?;
            show_result(&result, project.json)?;
            let is_rejected = result.error.is_some_and(|error| error.code == Code::Rejected);
            ensure!(is_rejected, "the call had already been decided, or had expired");
            Ok(ExitCode::SUCCESS)
        }
    };
    project.with_engine(project.catalog(Warnings::Hide).await?, work).await
}

async fn decide(engine: &Arc<Engine>, decided: DecisionArgs, verdict: Verdict) -> Result<ActionResult> {
    let person = Identities::default().identify(engine, &project::key("a person's")?).await;
    let person = person.with_context(|| format!("{KEY_VARIABLE} is not accepted"))?;
    let stop = signals::catch()?;
    let answer =
        Answer { verdict, reason: decided.reason, confirm_token: None, context: reach_core::Context::default() };
    let result = engine.decide(&person, &decided.call_id, answer).await?;
    see_through(engine, Viewer::Operator, result, stop).await
}

async fn all(engine: &Engine, status: Status) -> Result<Vec<ActionResult>> {
    let mut calls = Vec::new();
    let mut after = Some(String::new());
    while let Some(cursor) = after {
        let page = engine.list(Viewer::Operator, Some(status), cursor).await?;
        calls.extend(page.calls);
        after = page.next;
    }
    Ok(calls)
}

async fn list(engine: &Engine, as_json: bool) -> Result<()> {
    let mut held = all(engine, Status::Pending).await?;
    let mut in_doubt = all(engine, Status::Unknown).await?;
    in_doubt.retain(|call| !call.answered);
    held.retain(|call| call.approval.is_some());
    if as_json {
        return show_json(&json!({ "calls": held, "in_doubt": in_doubt }));
    }
    if !in_doubt.is_empty() {
        let row =
            |call: ActionResult| [call.call_id, call.tool, clip(&call.arguments.unwrap_or_default().to_string(), 80)];
        show_table(["IN DOUBT", "TOOL", "ARGUMENTS"], in_doubt.into_iter().map(row))?;
        show("\nLook in the upstream, and then run `reach approvals settle CALL --took-effect yes` or `no`.\n")?;
    }
    if held.is_empty() {
        return show("No call is waiting.");
    }
    let row = |call: ActionResult| {
        let approval = call.approval?;
        Some([
            call.call_id,
            format!("{:.0}", approval.expires_at),
            approval.particulars?.caller,
            approval.summary,
            clip(&approval.arguments?.to_string(), 80),
        ])
    };
    show_table(["CALL", "EXPIRES", "CALLER", "REQUEST", "ARGUMENTS"], held.into_iter().filter_map(row))?;
    show("\n`reach approvals show CALL` has all that a call will send; `approve CALL` and `reject CALL` decide it.")
}
