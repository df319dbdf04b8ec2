//! The calls that wait for a person's word.

use jiff::Timestamp;
use reach_catalog::Caller;
use reach_core::{ActionResult, Call, CallQuery, Context, Head, LARGE_CALL, PAGE_BYTES, State, Status, Verdict};
use reach_policy::{Standing, Tally, may_decide};
use serde::Serialize;

use crate::env::Env;
use crate::error::EngineError;
use crate::views::queries::{HEADS, Viewer, end_overdue, find};
use crate::views::result::Audience;

const SHOWN: usize = 200;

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

#[derive(Default)]
struct Pile {
    items: Vec<InboxItem>,
    is_cut: bool,
}

/// The calls that are held or in doubt, of those that `person` oversees.
pub(crate) async fn inbox(env: &Env, person: &Caller, context: &Context) -> Result<Inbox, EngineError> {
    end_overdue(env).await;
    let held = overseen(env, person, context, State::Held, Status::Pending).await?;
    let in_doubt = overseen(env, person, context, State::InDoubt, Status::Unknown).await?;
    Ok(Inbox { is_cut: held.is_cut || in_doubt.is_cut, held: held.items, in_doubt: in_doubt.items })
}

/// One call that `person` made or oversees, whatever has become of it.
pub(crate) async fn item(env: &Env, person: &Caller, context: &Context, id: &str) -> Result<InboxItem, EngineError> {
    let (call, audience) = find(env, Viewer::Caller(person, context), id).await?;
    Ok(item_of(person, audience, call))
}

/// The calls in `state`, which all have `status`. Once large ones have filled the page, only small ones are added, so
/// that an agent's large calls cannot hide everybody else's.
async fn overseen(
    env: &Env,
    person: &Caller,
    context: &Context,
    state: State,
    status: Status,
) -> Result<Pile, EngineError> {
    let viewer = Viewer::Caller(person, context);
    let is_wanted =
        |head: &&Head| head.state == state && viewer.best_standing(env.catalog(), head) == Standing::Overseer;
    let mut pile = Pile::default();
    let mut bytes = 0;
    let mut after = String::new();
    loop {
        let heads = env.reader.page(CallQuery { status: Some(status), after, limit: HEADS }).await?;
        for head in heads.iter().filter(is_wanted) {
            if head.size > LARGE_CALL && bytes >= PAGE_BYTES {
                pile.is_cut = true;
                continue;
            }
            let Some(call) = env.reader.listed(head).await?.filter(|call| call.state() == state) else { continue };
            let audience = viewer.audience(env.catalog(), &call);
            let Some(audience) = audience.filter(|audience| audience.standing == Standing::Overseer) else { continue };
            if pile.items.len() == SHOWN {
                return Ok(Pile { is_cut: true, ..pile });
            }
            bytes += head.size;
            pile.items.push(item_of(person, audience, call));
        }
        match heads.last() {
            Some(last) if heads.len() == HEADS as usize => after = last.id.clone(),
            _ => return Ok(pile),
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
