//! Whether a write comes straight after the one that it equals, and so is a retry.
//!
//! The record tells what came between. Where it may not have everything yet, the answer is no.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use reach_catalog::{Catalog, Tool};
use reach_core::{AuditRecord, Call, HistoryQuery, State, StoreError, later, names};

use crate::env::Env;

/// How many records are read beyond the first call's own, since its lookups and other users' calls may be among them.
const SPARE_RECORDS: usize = 50;

/// Whether `first` had not ended when `call` arrived. The two are then one write, whichever was quicker.
pub(super) fn was_open_for(first: &Call, call: &Call) -> bool {
    if first.state() != State::Ended {
        return true;
    }
    // A doubt may be settled long after its write has been made, and undone.
    if first.doubted_at().is_some() {
        return false;
    }
    // The store may hear of an answer long after the caller has, so the attempt's own time counts.
    let answered_at = match first.effort.tries.last() {
        Some(attempt) if first.job().is_none() => later(attempt.at, Duration::from_millis(attempt.ms)),
        _ => first.changed_at(),
    };
    answered_at > call.received_at
}

/// Whether each write of `call`, which may be a plan, can simply be made again.
pub(super) fn is_harmless(catalog: &Catalog, call: &Call) -> bool {
    let mut writes = call.with_steps().into_iter().filter(|step| step.write && step.plan.is_none());
    writes.all(|step| catalog.tool_of(step).is_some_and(Tool::is_harmless_to_repeat))
}

/// Whether `repeat` is in the session of `first`, soon after it, with no other call by that agent and user to its receptor since.
pub(super) async fn is_straight_away(env: &Env, first: &Call, repeat: &Call) -> bool {
    // A step is part of a new wish, and other steps may run beside it.
    let is_plain_step = repeat.step_of().is_some() && repeat.plan.is_none();
    let is_soon = repeat.received_at <= later(first.changed_at(), env.settings().keep_replays);
    if is_plain_step || !is_soon || first.context.session != repeat.context.session {
        return false;
    }
    // Two receptors may lead to one thing, such as the files and the index of a repository. Where a second
    // send does no harm, a write to any receptor is reason enough for it.
    let heeds_all_writes = is_harmless(env.catalog(), first);
    came_nothing_since(env, first, heeds_all_writes).await.unwrap_or(false)
}

async fn came_nothing_since(env: &Env, first: &Call, heeds_all_writes: bool) -> Result<bool, StoreError> {
    // A call that ran beside the first may have reached the upstream after it.
    let since = first.effort.tries.first().map_or(first.received_at, |attempt| attempt.at);
    let Some(log) = env.reader.whole_log_since(since).await? else { return Ok(false) };
    let own = first.with_steps();
    let own_ids: HashSet<&str> = own.iter().map(|call| call.id.as_str()).collect();
    let receptors: BTreeSet<&String> = own.iter().filter_map(|call| call.receptor.as_ref()).collect();
    let limit = own.len() + SPARE_RECORDS;
    let mut has_first = false;
    // Each receptor is searched for any call, and `None` stands for all of them being searched for a write.
    let mut searches: Vec<Option<&String>> = receptors.into_iter().map(Some).collect();
    if heeds_all_writes {
        searches.push(None);
    }
    for receptor in searches {
        let query = HistoryQuery {
            receptor: receptor.cloned(),
            caller: Some(first.caller.clone()),
            user: first.context.user.clone(),
            since: Some(since),
            limit: limit as u32,
            ..HistoryQuery::default()
        };
        let records = log.history(query).await?;
        let mut heeded = records.iter().filter(|record| receptor.is_some() || record.write);
        if records.len() == limit || heeded.any(|record| is_between(record, first, since, &own_ids)) {
            return Ok(false);
        }
        has_first |= records.iter().any(|record| record.call_id.as_ref() == Some(&first.id));
    }
    // A record that no longer has the first call says nothing of the time since.
    Ok(has_first)
}

/// Whether `record` is of another call that the agent made for this user, and that was not over by `since`.
fn is_between(record: &AuditRecord, first: &Call, since: Timestamp, own_ids: &HashSet<&str>) -> bool {
    let id = record.call_id.as_deref().unwrap_or_default();
    let is_gateways_own = record.lookup_for.is_some() || record.fallback_for.is_some();
    // Ids are ordered by arrival, which tells more than a clock that has not moved.
    let is_later = (record.at, id) > (since, first.id.as_str());
    let is_for_the_user = record.user == first.context.user.as_deref().map(names::recorded);
    is_later && is_for_the_user && !is_gateways_own && !own_ids.contains(id)
}
