//! The calls that wait for a person's word.

use jiff::Timestamp;
use reach_catalog::Caller;
use reach_core::{ActionResult, Call, CallQuery, Context, State, Status, Verdict};
use reach_policy::{Standing, Tally, may_decide};
use serde::Serialize;

use crate::env::Env;
use crate::error::EngineError;
use crate::views::queries::{Viewer, end_overdue, find};
use crate::views::result::Audience;

const SHOWN: usize = 200;
const PAGE: u32 = 250;

/// What one person oversees, oldest first.
#[derive(Serialize)]
pub struct Inbox {
    held: Vec<InboxItem>,
    in_doubt: Vec<InboxItem>,
    /// There are more than are shown.
    is_cut: bool,
}

/// One call, and whether it is this person's turn.
#[derive(Serialize)]
pub struct InboxItem {
    #[serde(flatten)]
    result: ActionResult,
    caller: String,
    user: Option<String>,
    received_at: Timestamp,
    may_decide: bool,
}

/// The calls that are held or in doubt, of those that `person` oversees.
pub(crate) async fn inbox(env: &Env, person: &Caller, context: &Context) -> Result<Inbox, EngineError> {
    end_overdue(env).await;
    let mut held = overseen(env, person, context, State::Held, Status::Pending).await?;
    let mut in_doubt = overseen(env, person, context, State::InDoubt, Status::Unknown).await?;
    let is_cut = held.len() > SHOWN || in_doubt.len() > SHOWN;
    held.truncate(SHOWN);
    in_doubt.truncate(SHOWN);
    Ok(Inbox { held, in_doubt, is_cut })
}

/// One call that `person` made or oversees, whatever has become of it.
pub(crate) async fn item(env: &Env, person: &Caller, context: &Context, id: &str) -> Result<InboxItem, EngineError> {
    let (call, audience) = find(env, Viewer::Caller(person, context), id).await?;
    Ok(item_of(person, audience, call))
}

/// The calls in `state`, which all have `status`. It stops once it has more than are shown.
async fn overseen(
    env: &Env,
    person: &Caller,
    context: &Context,
    state: State,
    status: Status,
) -> Result<Vec<InboxItem>, EngineError> {
    let mut items = Vec::new();
    let mut after = String::new();
    loop {
        let calls = env.reader.page(CallQuery { status: Some(status), after: after.clone(), limit: PAGE }).await?;
        let is_last = calls.len() < PAGE as usize;
        for call in calls {
            after.clone_from(&call.id);
            if call.state() == state
                && let Some(audience) = Viewer::Caller(person, context).audience(env.catalog(), &call)
                && audience.standing == Standing::Overseer
            {
                items.push(item_of(person, audience, call));
            }
        }
        if is_last || items.len() > SHOWN {
            return Ok(items);
        }
    }
}

fn item_of(person: &Caller, audience: Audience<'_>, call: Call) -> InboxItem {
    let tool = audience.catalog.tool_of(&call);
    let has_turn = match (call.state(), call.hold()) {
        (State::Held, Some(hold)) => Tally::of(audience.catalog, &hold.steps, &call, tool).turn_of(person).is_ok(),
        (state, _) => state == State::InDoubt,
    };
    InboxItem {
        caller: call.caller.clone(),
        user: call.context.user.clone(),
        received_at: call.received_at,
        may_decide: has_turn && may_decide(person, &call, tool, Verdict::Approved).is_ok(),
        result: audience.present(call),
    }
}
