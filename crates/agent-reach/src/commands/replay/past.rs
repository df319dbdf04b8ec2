//! Rebuilds, from the store and the record, what a session had been told, shown and done before one of its calls.

use anyhow::Result;
use reach_catalog::{Catalog, Tool};
use reach_core::{AuditRecord, Call, Context, HistoryQuery, MASK, Status, Store, Verdict};
use reach_engine::GivenPast;
use reach_insight::with_content;
use reach_policy::Session;

/// A longer session is not rebuilt.
const MOST_CALLS: u32 = 1000;

/// The past of the session of `call`, which has this `record`; or nothing, if some of what its tool asks about is gone.
pub(super) async fn past_of(
    store: &dyn Store,
    catalog: &Catalog,
    record: &AuditRecord,
    call: &Call,
) -> Result<Option<GivenPast>> {
    let looks_back =
        |tool: &Tool| tool.safeguards.origins.are_traced() || tool.safeguards.histories_used().next().is_some();
    if !catalog.tool(&call.tool).is_some_and(|base| base.every_version().any(looks_back)) {
        return Ok(Some(GivenPast::default()));
    }
    let query = HistoryQuery {
        caller: record.caller.clone(),
        user: record.user.clone(),
        session: record.session.clone(),
        since: call.received_at.checked_sub(Session::lifetime(catalog, record.session.as_deref())).ok(),
        // A plan ends after its steps, and its words count for them.
        until: record.plan.is_none().then_some(record.at + jiff::SignedDuration::from_millis(1)),
        limit: MOST_CALLS,
        ..HistoryQuery::default()
    };
    let records = store.history(query).await?;
    if records.len() == MOST_CALLS as usize {
        return Ok(None);
    }
    let is_earlier = |other: &&AuditRecord| {
        other.call_id < record.call_id
            && other.lookup_for.is_none()
            && (&other.user, &other.session) == (&record.user, &record.session)
    };
    let mut calls = Vec::new();
    for earlier in records.iter().rev().filter(is_earlier) {
        let Some(rebuilt) = rebuilt(store, catalog, earlier, call).await? else { return Ok(None) };
        calls.push(rebuilt);
    }
    Ok(Some(GivenPast::of(catalog, calls)))
}

/// As much of a call as its `record` has.
pub(super) fn from_record(record: &AuditRecord) -> Call {
    let AuditRecord { user, roles, scene, session, chain, timezone, routing: decision, .. } = record.clone();
    Call {
        id: record.call_id.clone().unwrap_or_default(),
        trace_id: record.trace_id.clone().unwrap_or_default(),
        tool: record.tool.clone().unwrap_or_default(),
        caller: record.caller.clone().unwrap_or_default(),
        tenant: record.tenant.clone(),
        context: Context { user, roles, scene, session, chain, timezone, decision, ..Context::default() },
        received_at: record.received_at.unwrap_or(record.at),
        arguments: record.arguments.clone(),
        requested_arguments: record.requested_arguments.clone(),
        ..Call::default()
    }
}

/// The `earlier` call as it stood when `later` arrived, unless its session would remember something that is gone.
async fn rebuilt(store: &dyn Store, catalog: &Catalog, earlier: &AuditRecord, later: &Call) -> Result<Option<Call>> {
    let watch = catalog.tool(earlier.tool.as_deref().unwrap_or_default()).map(|tool| &tool.watch);
    let status =
        if earlier.at > later.received_at { Status::Pending } else { earlier.status.unwrap_or(Status::Pending) };
    if watch.is_some_and(|watch| !watch.is_empty()) && status != Status::Pending {
        let stored = store.call(earlier.call_id.as_deref().unwrap_or_default()).await?;
        if let Some(stored) = stored.filter(|stored| stored.forgotten.is_none()) {
            return Ok(Some(stored));
        }
    }
    let earlier = with_content(store, earlier).await?;
    let has_all = |text: String| earlier.incomplete.is_none() && !text.contains(MASK);
    let lacks_result =
        status == Status::Success && !earlier.result.as_ref().is_some_and(|result| has_all(result.plain()));
    let is_missed = watch.is_some_and(|watch| {
        let reads_result = !watch.sources.is_empty() || watch.has_guarded_values;
        (reads_result && lacks_result) || (!watch.histories.is_empty() && !has_all(earlier.arguments.to_string()))
    });
    if is_missed {
        return Ok(None);
    }
    let is_approved = earlier.decisions.iter().any(|decision| decision.verdict == Verdict::Approved);
    let call = Call { roles: later.roles.clone(), ..from_record(&earlier) };
    Ok(Some(call.as_if(status, earlier.result.unwrap_or_default(), is_approved)))
}
