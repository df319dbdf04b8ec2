//! Which allowances a call draws on.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use reach_catalog::{Budget, Catalog, Coverage, Per, Period, Settings, Tool};
use reach_core::{Advice, Call, Charge, Code, Failure, Message, json, later};
use serde_json::{Value, json};

use crate::spelling::{of_number, spelling};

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
        (Per::Argument(names), _) => json!({ "argument": account_name(argument(call, names)) }),
    };
    is_covered.then(|| json!([coverage.name, coverage.per.iter().map(part).collect::<Value>()]))
}

/// What `call` takes from each budget that covers it; or its denial, if one of them cannot count it.
pub fn charges(catalog: &Catalog, tool: &Tool, call: &Call) -> Result<Vec<Charge>, Failure> {
    let mut charges = Vec::new();
    for budget in &catalog.budgets {
        let Some(allowance) = allowance(&budget.coverage, tool, call) else { continue };
        let name = budget.coverage.name.clone();
        let amount = amount_for(budget, tool, call).map_err(|why| {
            let message = Message::AmountUnusable { budget: name.clone(), why };
            Failure::new(Code::Forbidden, message, Advice::TellUserWhyDenied.after_nothing_sent())
        })?;
        if amount == 0 {
            continue;
        }
        let (period, ends_at) = period(budget.period, call, &catalog.settings);
        // People have been asked about a call that passes the limit.
        let limit = if call.exceeded_budgets.contains(&name) { i64::MAX } else { budget.limit };
        let account = json::digest(json!([allowance, period]));
        charges.push(Charge { budget: name, account, amount, is_for_effect: budget.amount.is_some(), limit, ends_at });
    }
    Ok(charges)
}

/// Whether people may let a call through for which `charge` did not fit.
pub fn may_be_exceeded(catalog: &Catalog, charge: &Charge) -> bool {
    catalog.budgets.iter().any(|budget| budget.coverage.name == charge.budget && budget.chain.is_some())
}

fn amount_for(budget: &Budget, tool: &Tool, call: &Call) -> Result<i64, String> {
    for per in &budget.coverage.per {
        // Each new list would have an allowance of its own.
        if let Per::Argument(names) = per
            && matches!(argument(call, names), Value::Array(_) | Value::Object(_))
        {
            return Err(format!("`{}` must be a single value", names.join(".")));
        }
    }
    budget.amount_of(&call.arguments).unwrap_or(Ok(tool.cost))
}

/// The value that `names` lead to. A list on the way is given whole, and one that is missing is null.
fn argument<'a>(call: &'a Call, names: &[String]) -> &'a Value {
    names.iter().fold(&call.arguments, |value, name| if value.is_array() { value } else { &value[name] })
}

/// The name of the account for an argument's `value`. An upstream may well take " 007" for 7, so that opens no other.
fn account_name(value: &Value) -> String {
    let Some(text) = value.as_str().map(str::trim) else { return spelling(value) };
    of_number(text.trim_start_matches(['+', '0'])).unwrap_or_else(|| spelling(&text.into()))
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
fn period(period: Period, call: &Call, settings: &Settings) -> (Value, Timestamp) {
    let zone = settings.zone.clone().unwrap_or(TimeZone::UTC);
    let today = zone.to_datetime(call.received_at).date();
    let start_of = |day: Result<jiff::civil::Date, _>| {
        day.and_then(|day| zone.to_timestamp(day.at(0, 0, 0, 0))).unwrap_or(Timestamp::MAX)
    };
    match (period, &call.context.session) {
        (Period::Session, Some(session)) => (
            json!([call.caller, call.context.user, { "session": session }]),
            later(call.received_at, settings.keep_sessions),
        ),
        (Period::Session, None) => (json!([call.caller, call.context.user, today]), start_of(today.tomorrow())),
        (Period::Day, _) => (json!(today), start_of(today.tomorrow())),
        (Period::Month, _) => {
            (json!([today.year(), today.month()]), start_of(today.first_of_month().checked_add(1.month())))
        }
    }
}
