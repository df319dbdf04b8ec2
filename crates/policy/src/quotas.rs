//! Which allowances a call draws on.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use reach_catalog::{Budget, Catalog, Coverage, Per, Period, Tool};
use reach_core::{Advice, Call, Charge, Code, Failure, Message, json, later};
use serde_json::{Value, json};

/// How long a session's spending is remembered after its last call.
const SESSION_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

/// What `call` has in common with those that share its allowance, if it is covered at all.
pub fn allowance(coverage: &Coverage, tool: &Tool, call: &Call) -> Option<Value> {
    let is_covered = coverage.tools.as_ref().is_none_or(|tools| tools.cover(tool))
        && coverage.callers.as_ref().is_none_or(|callers| callers.cover_name(&call.caller))
        && (coverage.tenant.is_none() || coverage.tenant == call.tenant);
    let part = |per: &Per| match (per, &call.context.user) {
        // Leaving the user out must not be a way round a limit, so an agent's calls for nobody share one.
        (Per::Agent, _) | (Per::User, None) => json!({ "agent": call.caller }),
        // Two tenants may well have a user of the same name.
        (Per::User, Some(user)) => {
            call.tenant.as_ref().map_or(json!({ "user": user }), |tenant| json!({ "user": user, "tenant": tenant }))
        }
        (Per::Tenant, _) => json!({ "tenant": call.tenant }),
        (Per::Tool, _) => json!({ "tool": tool.canonical_name }),
    };
    is_covered.then(|| json!([coverage.name, coverage.per.iter().map(part).collect::<Value>()]))
}

/// What `call` takes from each budget that covers it.
pub fn charges(catalog: &Catalog, tool: &Tool, call: &Call) -> Vec<Charge> {
    if tool.cost <= 0 {
        return Vec::new();
    }
    let charge = |budget: &Budget| {
        let allowance = allowance(&budget.coverage, tool, call)?;
        let (period, ends_at) = period(budget.period, call, catalog.settings.zone.as_ref().unwrap_or(&TimeZone::UTC));
        let account = json::digest(json!([allowance, period]));
        Some(Charge { budget: budget.coverage.name.clone(), account, amount: tool.cost, limit: budget.limit, ends_at })
    };
    catalog.budgets.iter().filter_map(charge).collect()
}

/// The denial of a call for which `charge` did not fit.
pub fn over_budget(catalog: &Catalog, charge: &Charge, now: Timestamp) -> Failure {
    let budget = catalog.budgets.iter().find(|budget| budget.coverage.name == charge.budget);
    let is_renewed = budget.is_some_and(|budget| matches!(budget.period, Period::Day | Period::Month));
    let budget = charge.budget.clone();
    let message = if is_renewed {
        Message::BudgetSpentUntil { budget, until: format!("{:.0}", charge.ends_at) }
    } else {
        Message::BudgetSpentInSession { budget }
    };
    if !is_renewed || charge.amount > charge.limit {
        return Failure::new(Code::BudgetExceeded, message, Advice::TellUserAndStop.after_nothing_sent());
    }
    let wait = charge.ends_at.duration_since(now).try_into().unwrap_or_default();
    let advice = Box::new(Advice::TellUserAndWait.after_nothing_sent());
    Failure { advice, ..Failure::for_now(Code::BudgetExceeded, message, wait) }
}

/// The name of the period in which `call` falls, and its end. An agent's calls without a session count as one a day.
fn period(period: Period, call: &Call, zone: &TimeZone) -> (Value, Timestamp) {
    let today = zone.to_datetime(call.received_at).date();
    let start_of = |day: Result<jiff::civil::Date, _>| {
        day.and_then(|day| zone.to_timestamp(day.at(0, 0, 0, 0))).unwrap_or(Timestamp::MAX)
    };
    match (period, &call.context.session) {
        (Period::Session, Some(session)) => {
            (json!([call.caller, call.context.user, { "session": session }]), later(call.received_at, SESSION_LIFE))
        }
        (Period::Session, None) => (json!([call.caller, call.context.user, today]), start_of(today.tomorrow())),
        (Period::Day, _) => (json!(today), start_of(today.tomorrow())),
        (Period::Month, _) => {
            (json!([today.year(), today.month()]), start_of(today.first_of_month().checked_add(1.month())))
        }
    }
}
