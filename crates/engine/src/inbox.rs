//! The calls that wait for a person's word.

use jiff::Timestamp;
use reach_catalog::{Caller, Catalog};
use reach_core::{ActionResult, Call, CallQuery, Context, State, Status, Verdict};
use reach_policy::{Standing, Tally, may_decide};
use serde::Serialize;

use crate::viewing::audience;
use crate::{Engine, EngineError, Viewer};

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

impl Engine {
    /// The calls that are held or in doubt, of those that `person` oversees.
    pub async fn inbox(&self, person: &Caller) -> Result<Inbox, EngineError> {
        let (catalog, mut is_cut) = (self.admit_viewer(Viewer::Caller(person, &Context::default())).await?, false);
        let mut lists = [Vec::new(), Vec::new()];
        for ((state, status), items) in
            [(State::Held, Status::Pending), (State::InDoubt, Status::Unknown)].into_iter().zip(&mut lists)
        {
            let mut next = Some(String::new());
            while let Some(after) = next.filter(|_| items.len() <= SHOWN) {
                let calls = self.ledger.store.calls(CallQuery { status: Some(status), after, limit: PAGE }).await?;
                next = calls.last().filter(|_| calls.len() == PAGE as usize).map(|last| last.id.clone());
                let waiting = calls.into_iter().filter(|call| call.state() == state);
                items.extend(waiting.filter_map(|call| item(&catalog, person, call, Standing::Overseer)));
            }
            is_cut |= items.len() > SHOWN;
            items.truncate(SHOWN);
        }
        let [held, in_doubt] = lists;
        Ok(Inbox { held, in_doubt, is_cut })
    }

    /// One call that `person` made or oversees, whatever has become of it.
    pub async fn inbox_item(&self, person: &Caller, id: &str) -> Result<InboxItem, EngineError> {
        let catalog = self.admit_viewer(Viewer::Caller(person, &Context::default())).await?;
        let call = self.ledger.find(id).await?;
        call.and_then(|call| item(&catalog, person, call, Standing::Owner)).ok_or(EngineError::NotFound)
    }
}

fn item(catalog: &Catalog, person: &Caller, call: Call, least: Standing) -> Option<InboxItem> {
    let context = Context::default();
    let audience =
        audience(catalog, Viewer::Caller(person, &context), &call).filter(|found| found.standing >= least)?;
    let tool = catalog.tool_of(&call);
    let has_turn = match (call.state(), &call.hold) {
        (State::Held, Some(hold)) => Tally::of(catalog, &hold.steps, &call, tool).turn_of(person).is_ok(),
        (state, _) => state == State::InDoubt,
    };
    Some(InboxItem {
        caller: call.caller.clone(),
        user: call.context.user.clone(),
        received_at: call.received_at,
        may_decide: has_turn && may_decide(person, &call, tool, Verdict::Approved).is_ok(),
        result: audience.present(call),
    })
}
