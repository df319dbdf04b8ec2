//! The calls that wait for a person's word.

use reach_catalog::Catalog;
use reach_core::{Call, CallQuery, Head, PAGE_BYTES, Parties, State, Status};
use reach_policy::Standing;
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::error::EngineError;
use crate::views::card::{Card, card_of, has_turn};
use crate::views::queries::{HEADS, Viewer, end_overdue, find};
use crate::views::result::Audience;

/// The most calls on a page.
const LONGEST_PAGE: usize = 200;
const USUAL_PAGE: usize = 25;

/// How many bytes of calls that turn out not to match are read before a short page is returned.
const PASSED_BYTES: usize = 16 * PAGE_BYTES;

/// The calls in doubt come first, since they may have done harm already.
const PILES: [(State, Status); 2] = [(State::InDoubt, Status::Unknown), (State::Held, Status::Pending)];

/// Which calls are wanted. One must match every filter that is set.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InboxQuery {
    /// Also those for which it is not the viewer's turn.
    pub all: bool,
    /// Only the held ones, or only those in doubt.
    pub state: Option<State>,
    /// Words that must each be its id, or stand in what the viewer sees of its names, summary and arguments.
    pub search: String,
    /// The tool's name.
    pub tool: Option<String>,
    /// The agent's.
    pub caller: Option<String>,
    /// The user's.
    pub user: Option<String>,
    /// The `next` of the page before.
    pub after: String,
    /// At most this many.
    pub limit: Option<usize>,
}

/// A page of the inbox, oldest first.
#[derive(Default, Serialize)]
pub struct Inbox {
    /// The calls.
    pub cards: Vec<Card>,
    /// Where the next page begins, if there may be one. This one may be short all the same.
    pub next: Option<String>,
}

/// The calls that are in doubt or held, of those that `viewer` oversees.
pub(crate) async fn inbox(env: &Env, viewer: Viewer<'_>, query: &InboxQuery) -> Result<Inbox, EngineError> {
    end_overdue(env).await;
    let controls = env.controls.read().await?;
    let limit = query.limit.unwrap_or(USUAL_PAGE).clamp(1, LONGEST_PAGE);
    let (first_pile, mut after) = query.start();
    let mut cards = Vec::new();
    let (mut shown_bytes, mut passed_bytes) = (0, 0);
    for (state, status) in PILES.into_iter().skip(first_pile) {
        while query.state.is_none_or(|wanted| wanted == state) {
            let heads = env.reader.page(CallQuery { status: Some(status), after: after.clone(), limit: HEADS }).await?;
            for head in &heads {
                if head.state == state && query.may_match(env.catalog(), viewer, head) {
                    let call = env.reader.listed(head).await?.filter(|call| call.state() == state);
                    let found = call.and_then(|call| Some((query.audience_of(env.catalog(), viewer, &call)?, call)));
                    let is_full = cards.len() == limit || shown_bytes >= PAGE_BYTES;
                    if (is_full && found.is_some()) || passed_bytes >= PASSED_BYTES {
                        return Ok(Inbox { cards, next: Some(format!("{}:{after}", state.as_str())) });
                    }
                    match found {
                        Some((audience, call)) => {
                            shown_bytes += head.size;
                            cards.push(card_of(audience, &controls.pauses, call));
                        }
                        None => passed_bytes += head.size,
                    }
                }
                after.clone_from(&head.id);
            }
            if heads.len() < HEADS as usize {
                break;
            }
        }
        after.clear();
    }
    Ok(Inbox { cards, next: None })
}

/// One call that `viewer` made or oversees, whatever has become of it.
pub(crate) async fn card(env: &Env, viewer: Viewer<'_>, id: &str) -> Result<Card, EngineError> {
    let (call, audience) = find(env, viewer, id).await?;
    Ok(card_of(audience, &env.controls.read().await?.pauses, call))
}

impl InboxQuery {
    /// The pile in which the page begins, and the id after which it does.
    fn start(&self) -> (usize, String) {
        let (state, id) = self.after.split_once(':').unwrap_or_default();
        let pile = PILES.iter().position(|(known, _)| known.as_str() == state).unwrap_or(0);
        (pile, id.to_owned())
    }

    /// Whether the call with this `head` is worth decrypting.
    fn may_match(&self, catalog: &Catalog, viewer: Viewer<'_>, head: &Head) -> bool {
        viewer.best_standing(catalog, head) == Standing::Overseer
            && head.parties.as_ref().is_none_or(|parties| self.names(parties))
    }

    fn names(&self, call: &Parties) -> bool {
        self.tool.as_ref().is_none_or(|tool| *tool == call.tool)
            && self.caller.as_ref().is_none_or(|caller| *caller == call.caller)
            && (self.user.is_none() || self.user == call.user)
    }

    /// How `viewer` sees `call`, if it matches.
    fn audience_of<'a>(&self, catalog: &'a Catalog, viewer: Viewer<'a>, call: &Call) -> Option<Audience<'a>> {
        let audience = viewer.audience(catalog, call).filter(|audience| audience.standing == Standing::Overseer)?;
        let is_due = self.all || audience.caller.is_none_or(|person| has_turn(catalog, person, call));
        (is_due && self.names(&call.parties()) && self.is_found_in(audience, call)).then_some(audience)
    }

    /// Only what the viewer is shown is searched, or a masked value could be found out by trying.
    fn is_found_in(&self, audience: Audience<'_>, call: &Call) -> bool {
        if self.search.trim().is_empty() {
            return true;
        }
        let user = call.context.user.as_deref().unwrap_or_default();
        let mut text = format!("{} {} {user}", call.tool, call.caller);
        match audience.approval_asked_for(call) {
            Some(asked) => text += &format!(" {} {}", asked.summary, asked.arguments.unwrap_or_default()),
            None => text += &format!(" {}", call.arguments),
        }
        let text = text.to_lowercase();
        self.search.to_lowercase().split_whitespace().all(|word| word == call.id || text.contains(word))
    }
}
