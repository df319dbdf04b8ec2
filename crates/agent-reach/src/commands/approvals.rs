//! `reach approvals`

mod deciding;
mod listing;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use reach_core::Verdict;
use reach_engine::{Engine, Viewer};

use self::deciding::{ApprovalArgs, DecisionArgs, decide_all};
use crate::output::{show, show_past, show_result};
use crate::project::{Project, Warnings};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    filters: listing::Args,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the calls that are held or in doubt (the default)
    List(listing::Args),
    /// Show exactly what a call will send, or what was decided
    Show {
        /// The call's id
        call_id: String,
    },
    /// Run held calls; REACH_KEY must hold a person's key or token
    Approve {
        #[command(flatten)]
        decided: DecisionArgs,
        #[command(flatten)]
        approval: ApprovalArgs,
    },
    /// Refuse held calls; REACH_KEY must hold a person's key or token
    Reject(DecisionArgs),
    /// Say what became of calls in doubt; REACH_KEY must hold a person's key or token
    Settle {
        #[command(flatten)]
        decided: DecisionArgs,
        /// Whether it took effect. If not, the same call can be made again
        #[arg(long, required = true, action = clap::ArgAction::Set, value_name = "yes|no")]
        #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
        took_effect: bool,
    },
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<ExitCode> {
    let as_json = project.json;
    let work = async |engine: &Arc<Engine>| match args.action.unwrap_or(Action::List(args.filters)) {
        Action::List(filters) => listing::list(engine, filters, as_json).await.map(|()| ExitCode::SUCCESS),
        Action::Show { call_id } => show_one(engine, &call_id, as_json).await.map(|()| ExitCode::SUCCESS),
        Action::Approve { decided, approval } => {
            let answer = approval.into_answer(&decided)?;
            decide_all(engine, decided, answer, as_json).await
        }
        Action::Reject(decided) => decide_all(engine, decided, deciding::bare(Verdict::Rejected), as_json).await,
        Action::Settle { decided, took_effect } => {
            let verdict = if took_effect { Verdict::TookEffect } else { Verdict::NoEffect };
            decide_all(engine, decided, deciding::bare(verdict), as_json).await
        }
    };
    project.with_engine(project.catalog(Warnings::Hide).await?, work).await
}

async fn show_one(engine: &Engine, call_id: &str, as_json: bool) -> Result<()> {
    let card = engine.card(Viewer::Operator, call_id).await?;
    show_result(&card.result, as_json)?;
    if as_json {
        return Ok(());
    }
    if let Some(approval) = &card.past_approval {
        show_past(approval)?;
    }
    if let Some(plan) = &card.plan {
        show(format!("It is a step of the plan {plan}."))?;
    }
    card.paused.map_or(Ok(()), |why| show(reach_core::text::one_line(&why)))
}
