//! `reach approvals list`

use std::sync::Arc;

use anyhow::Result;
use reach_catalog::{Caller, CallerKind};
use reach_core::text::clip;
use reach_core::{ActionResult, Context};
use reach_engine::{Engine, InboxQuery, Viewer};
use reach_server::Identities;
use serde_json::json;

use crate::output::{show, show_json, show_table};
use crate::project;

/// How many calls a table has, unless it is told.
const ROWS: usize = 50;

#[derive(clap::Args)]
#[group(id = "filters")]
pub(super) struct Args {
    /// List every call. Otherwise, if REACH_KEY holds a person's key or token, only those for which it is their turn
    #[arg(long)]
    all: bool,
    /// Only calls with all of these words in their names, summary or arguments
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Only calls of this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only calls that this agent made
    #[arg(long)]
    caller: Option<String>,
    /// Only calls that were made for this user
    #[arg(long)]
    user: Option<String>,
    /// At most this many; by default 50, or all with --json
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
    /// Go on where an earlier list ended
    #[arg(long, value_name = "NEXT")]
    after: Option<String>,
}

pub(super) async fn list(engine: &Engine, args: Args, as_json: bool) -> Result<()> {
    let person = if args.all { None } else { person_with_key(engine).await };
    let context = Context::default();
    let viewer = person.as_ref().map_or(Viewer::Operator, |person| Viewer::Caller(person, &context));
    let limit = args.limit.map_or(if as_json { usize::MAX } else { ROWS }, usize::from);
    let Args { search, tool, caller, user, after, .. } = args;
    let query = InboxQuery { search: search.unwrap_or_default(), tool, caller, user, ..InboxQuery::default() };

    let mut calls = Vec::new();
    let mut next = Some(after.unwrap_or_default());
    while let Some(after) = next.take_if(|_| calls.len() < limit) {
        let page =
            engine.inbox(viewer, &InboxQuery { after, limit: Some(limit - calls.len()), ..query.clone() }).await?;
        calls.extend(page.cards.into_iter().map(|card| card.result));
        next = page.next;
    }
    let (held, in_doubt): (Vec<_>, Vec<_>) = calls.into_iter().partition(|call| call.approval.is_some());
    if as_json {
        return show_json(&json!({ "calls": held, "in_doubt": in_doubt, "next": next }));
    }
    show_in_doubt(in_doubt)?;
    show_held(held)?;
    if let Some(next) = next {
        show(format!("More are waiting. `--after {next}` lists them."))?;
    }
    person.map_or(Ok(()), |person| show(format!("This is what waits for {}. `--all` lists every call.", person.name)))
}

/// The key may as well be an agent's, or be meant for another gateway. Whoever runs this can see every call anyway.
async fn person_with_key(engine: &Engine) -> Option<Arc<Caller>> {
    let holder = Identities::default().identify(engine, &project::key("a person's").ok()?).await.ok()?;
    (holder.kind == CallerKind::Person).then_some(holder)
}

fn show_in_doubt(calls: Vec<ActionResult>) -> Result<()> {
    if calls.is_empty() {
        return Ok(());
    }
    let row = |call: ActionResult| [call.call_id, call.tool, clip(&call.arguments.unwrap_or_default().to_string(), 80)];
    show_table(["IN DOUBT", "TOOL", "ARGUMENTS"], calls.into_iter().map(row))?;
    show("\nLook in the upstream, and then run `reach approvals settle CALL --took-effect yes` or `no`.\n")
}

fn show_held(calls: Vec<ActionResult>) -> Result<()> {
    if calls.is_empty() {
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
    show_table(["CALL", "EXPIRES", "CALLER", "REQUEST", "ARGUMENTS"], calls.into_iter().filter_map(row))?;
    show("\n`reach approvals show CALL` has all that a call will send; `approve CALL` and `reject CALL` decide it.")
}
