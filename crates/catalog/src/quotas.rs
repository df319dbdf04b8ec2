//! How much callers may use: `rate_limits` and `budgets`.

use std::sync::Arc;
use std::time::Duration;

use crate::tenants::{Tenants, named_tenant};
use crate::{Caller, Fields, Key, Keys, Patterns, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new("rate_limits", Shape::Entries(&Shape::Map(&RATE_LIMIT)), "Bounds on how fast calls come, by name."),
    Key::new("budgets", Shape::Entries(&Shape::Map(&BUDGET)), "Bounds on what calls cost, by name."),
]);

const RATE_LIMIT: Keys = Keys::new(&[CALLS.required(), EVERY.required()]).including(&[&COVERAGE]);

// The keys that `read_rate` reads.
pub(crate) const CALLS: Key = Key::new("calls", Shape::at_least(1), "How many calls may come at once.");
pub(crate) const EVERY: Key =
    Key::new("every", Shape::DURATION, "The time in which that allowance refills, a day at most.");

const BUDGET: Keys = Keys::new(&[
    Key::new("limit", COST, "What the calls may cost together.").required(),
    Key::new("period", Shape::Choice(&PERIODS), "What the budget lasts for.").required(),
])
.including(&[&COVERAGE]);

const PERIODS: [(&str, Period); 3] = [("session", Period::Session), ("day", Period::Day), ("month", Period::Month)];

const COVERAGE: Keys = Keys::new(&[
    Key::new("tools", Shape::PATTERNS, "The tools that are covered; otherwise all."),
    Key::new("callers", Shape::PATTERNS, "The callers that are covered; otherwise all."),
    Key::new("tenant", Shape::Text, "The tenant that is covered; otherwise all."),
    Key::new("per", Shape::List(&Shape::Choice(&PER)), "Calls that differ in one of these are counted apart."),
]);

const PER: [(&str, Per); 4] =
    [("agent", Per::Agent), ("user", Per::User), ("tool", Per::Tool), ("tenant", Per::Tenant)];

/// What [`read_cost`] reads.
pub(crate) const COST: Shape = Shape::Titled {
    title: "cost",
    description: "A number from 0 to a billion, with three decimals at most.",
    shape: &Shape::Number(0.0, MAX_COST),
};

const MAX_COST: f64 = 1e9;

/// Costs are counted in whole thousandths, so that sums are exact.
pub(crate) const COST_UNIT: i64 = 1000;

const LONGEST_RATE: Duration = Duration::from_secs(24 * 3600);

/// Which calls a limit covers, and which of them share one allowance.
#[derive(Debug)]
pub struct Coverage {
    /// The limit's name.
    pub name: String,
    /// The tools, if not all.
    pub tools: Option<Patterns>,
    /// The callers, if not all.
    pub callers: Option<Patterns>,
    /// The tenant, if not all.
    pub tenant: Option<String>,
    /// Calls that differ in one of these are counted apart.
    pub per: Vec<Per>,
}

/// What calls can be counted apart by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Per {
    /// Their caller.
    Agent,
    /// Their user.
    User,
    /// Their tool.
    Tool,
    /// Their tenant.
    Tenant,
}

/// A bound on how fast calls come.
#[derive(Debug)]
pub struct RateLimit {
    /// Which.
    pub coverage: Coverage,
    /// How many.
    pub calls: u32,
    /// In how long.
    pub every: Duration,
}

/// A bound on what calls cost.
#[derive(Debug)]
pub struct Budget {
    /// Which.
    pub coverage: Coverage,
    /// How much, in thousandths.
    pub limit: i64,
    /// In how long.
    pub period: Period,
}

/// What a budget lasts for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Period {
    /// One `context.session`.
    Session,
    /// A day of the project's calendar.
    Day,
    /// A month of it.
    Month,
}

pub(crate) fn read_quotas(
    root: &Fields<'_>,
    tool_names: &[String],
    callers: &[Arc<Caller>],
    tenants: &Tenants,
) -> (Vec<RateLimit>, Vec<Budget>) {
    let read_coverage = |fields: &Fields<'_>| Coverage {
        name: fields.owner().name().to_owned(),
        tools: fields.get("tools").map(|list| Patterns::read(&list.list(), tool_names)),
        callers: fields.get("callers").map(|list| Patterns::of_callers(&list.list(), callers)),
        tenant: fields.get("tenant").and_then(|name| named_tenant(name, tenants)),
        per: fields.list("per").iter().filter_map(|per| per.choice(&PER)).collect(),
    };
    let mut rate_limits = Vec::new();
    for fields in root.entries("rate_limits").iter().filter_map(Setting::fields) {
        rate_limits.extend(read_rate(&fields, read_coverage(&fields)));
        fields.finish();
    }
    let mut budgets = Vec::new();
    for fields in root.entries("budgets").iter().filter_map(Setting::fields) {
        budgets.extend(read_budget(&fields, read_coverage(&fields)));
        fields.finish();
    }
    (rate_limits, budgets)
}

pub(crate) fn read_rate(fields: &Fields<'_>, coverage: Coverage) -> Option<RateLimit> {
    let calls = fields.require("calls").and_then(|calls| calls.count());
    let setting = fields.require("every")?;
    let every = setting.duration()?;
    if every > LONGEST_RATE {
        return setting.must_be("a day at most");
    }
    Some(RateLimit { coverage, calls: calls?, every })
}

fn read_budget(fields: &Fields<'_>, coverage: Coverage) -> Option<Budget> {
    let limit = fields.require("limit").and_then(read_cost);
    let period = fields.require("period").and_then(|period| period.choice(&PERIODS));
    Some(Budget { coverage, limit: limit?, period: period? })
}

/// A cost, in thousandths.
pub(crate) fn read_cost(setting: Setting<'_>) -> Option<i64> {
    let cost = setting.value().as_f64().and_then(in_thousandths);
    cost.or_else(|| setting.must_be("a number from 0 to a billion, with three decimals at most"))
}

/// `cost` in whole thousandths, if it is in range and has no further decimals.
fn in_thousandths(cost: f64) -> Option<i64> {
    let exact = cost * COST_UNIT as f64;
    let rounded = exact.round();
    let is_whole = (exact - rounded).abs() < 1e-3;
    let is_rounded_away = cost > 0.0 && rounded == 0.0;
    if !(0.0..=MAX_COST).contains(&cost) || !is_whole || is_rounded_away {
        return None;
    }
    Some(rounded as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_has_three_decimals_at_most() {
        let cases = [
            (0.0, Some(0)),
            (0.001, Some(1)),
            (1.1, Some(1100)),
            (1e9, Some(1_000_000_000_000)),
            (0.0015, None),
            (1e-9, None),
            (-1.0, None),
            (1e9 + 1.0, None),
        ];
        for (cost, thousandths) in cases {
            assert_eq!(in_thousandths(cost), thousandths, "{cost}");
        }
    }
}
