//! How much callers may use: `rate_limits` and `budgets`.

use std::sync::Arc;
use std::time::Duration;

use reach_core::json::fixed_point;
use serde_json::{Value, json};

use crate::chains::{APPROVERS, Chains};
use crate::problem::Place;
use crate::tenants::{Tenants, named_tenant};
use crate::{Caller, Chain, Expression, Fields, Key, Keys, Patterns, Scope, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new("rate_limits", Shape::Entries(&Shape::Map(&RATE_LIMIT)), "Bounds on how fast calls come, by name."),
    Key::new(
        "budgets",
        Shape::Entries(&Shape::Map(&BUDGET)),
        "Bounds on what calls cost, or on their amounts, by name.",
    ),
]);

const RATE_LIMIT: Keys = Keys::new(&[
    CALLS.required(),
    EVERY.required(),
    Key::new("per", Shape::List(&Shape::Choice(&PER)), "Calls that differ in one of these are counted apart."),
])
.including(&[&COVERAGE]);

// The keys that `read_rate` reads.
pub(crate) const CALLS: Key = Key::new("calls", Shape::at_least(1), "How many calls may come at once.");
pub(crate) const EVERY: Key =
    Key::new("every", Shape::DURATION, "The time in which that allowance refills, a day at most.");

const BUDGET: Keys = Keys::new(&[
    Key::new("limit", COST, "What the calls may cost, or amount to, together.").required(),
    Key::new("period", Shape::Choice(&PERIODS), "What the budget lasts for.").required(),
    Key::new(
        "per",
        Shape::List(&Shape::Either(&[Shape::Choice(&PER), ARGUMENT])),
        "Calls that differ in one of these are counted apart. `args.NAME` stands for an argument.",
    ),
    Key::new("amount", Shape::EXPRESSION, "What a call takes, from its `args`; otherwise its tool's `cost`."),
    Key::new(
        "approve",
        APPROVERS,
        "The chain or role for which a call past the limit is held; otherwise it is denied.",
    ),
])
.including(&[&COVERAGE]);

const PERIODS: [(&str, Period); 3] = [("session", Period::Session), ("day", Period::Day), ("month", Period::Month)];

const COVERAGE: Keys = Keys::new(&[
    Key::new("tools", Shape::PATTERNS, "The tools that are covered; otherwise all."),
    Key::new("callers", Shape::PATTERNS, "The callers that are covered; otherwise all."),
    Key::new("tenant", Shape::Text, "The tenant that is covered; otherwise all."),
]);

const PER: [(&str, &Per); 4] =
    [("agent", &Per::Agent), ("user", &Per::User), ("tool", &Per::Tool), ("tenant", &Per::Tenant)];

const ARGUMENT: Shape =
    Shape::Refined(&Shape::Pattern(r"^args(\.[^.]+)+$"), || json!({ "examples": ["args.customer_id"] }));

/// What [`read_cost`] reads.
pub(crate) const COST: Shape = Shape::Titled {
    title: "cost",
    description: "A number from 0 to a billion, with three decimals at most.",
    shape: &Shape::Number(0.0, MAX_COST),
};

const MAX_COST: f64 = 1e9;

/// Costs are counted in whole thousandths, so that sums are exact.
pub(crate) const COST_UNIT: i64 = 1000;

const COST_PLACES: u32 = COST_UNIT.ilog10();

/// The largest amount of one call, in thousandths. Thousands of them still add up within 64 bits.
const MAX_AMOUNT: i128 = 10_i128.pow(15);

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
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Per {
    /// Their caller.
    Agent,
    /// Their user.
    User,
    /// Their tool.
    Tool,
    /// Their tenant.
    Tenant,
    /// The argument that these names lead to. Only a budget has this, since a rate limit comes before repair.
    Argument(Vec<String>),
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

/// A bound on what calls cost, or on their amounts.
#[derive(Debug)]
pub struct Budget {
    /// Which.
    pub coverage: Coverage,
    /// How much, in thousandths.
    pub limit: i64,
    /// In how long.
    pub period: Period,
    /// What a call takes, unless that is its tool's cost.
    pub amount: Option<Expression>,
    /// Who may let a call go past the limit, if anybody.
    pub chain: Option<Chain>,
    pub(crate) place: Place,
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

impl Budget {
    /// The `amount` of a call with these `arguments`, in thousandths and rounded up; or why it has none.
    pub fn amount_of(&self, arguments: &Value) -> Option<Result<i64, String>> {
        let amount = self.amount.as_ref()?.evaluate(&Scope::new([("args", arguments)]));
        Some(amount.map_err(|error| error.to_string()).and_then(|amount| amount_in_thousandths(&amount)))
    }
}

/// Money often comes as text. A negative amount is refused, since it would fill the budget up again.
fn amount_in_thousandths(amount: &Value) -> Result<i64, String> {
    match fixed_point(&reach_core::json::plain(amount), COST_PLACES) {
        Some((thousandths @ 0..=MAX_AMOUNT, _)) => Ok(thousandths as i64),
        _ => Err("its amount must be a number from 0 to a trillion".to_owned()),
    }
}

pub(crate) fn read_quotas(
    root: &Fields<'_>,
    tool_names: &[String],
    callers: &[Arc<Caller>],
    tenants: &Tenants,
    chains: &Chains,
) -> (Vec<RateLimit>, Vec<Budget>) {
    let read_coverage = |fields: &Fields<'_>, read_per: fn(Setting<'_>) -> Option<Per>| Coverage {
        name: fields.owner().name().to_owned(),
        tools: fields.get("tools").map(|list| Patterns::read(&list.list(), tool_names)),
        callers: fields.get("callers").map(|list| Patterns::of_callers(&list.list(), callers)),
        tenant: fields.get("tenant").and_then(|name| named_tenant(name, tenants)),
        per: fields.list("per").into_iter().filter_map(read_per).collect(),
    };
    let mut rate_limits = Vec::new();
    for fields in root.entries("rate_limits").iter().filter_map(Setting::fields) {
        rate_limits.extend(read_rate(&fields, read_coverage(&fields, |per| per.choice(&PER).cloned())));
        fields.finish();
    }
    let mut budgets = Vec::new();
    for fields in root.entries("budgets").iter().filter_map(Setting::fields) {
        budgets.extend(read_budget(&fields, read_coverage(&fields, read_budget_per), chains));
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

fn read_budget(fields: &Fields<'_>, coverage: Coverage, chains: &Chains) -> Option<Budget> {
    let limit = fields.require("limit").and_then(read_cost);
    let period = fields.require("period").and_then(|period| period.choice(&PERIODS));
    let amount = fields.get("amount").and_then(|amount| Expression::read_only_of(amount, "args"));
    let chain = fields.get("approve").and_then(|name| chains.named(name));
    Some(Budget { coverage, limit: limit?, period: period?, amount, chain, place: fields.owner().place() })
}

fn read_budget_per(item: Setting<'_>) -> Option<Per> {
    let text = item.text()?;
    if let Some((_, per)) = PER.into_iter().find(|(word, _)| *word == text) {
        return Some(per.clone());
    }
    let names: Vec<String> = text.split('.').skip(1).map(str::to_owned).collect();
    if text.starts_with("args.") && names.iter().all(|name| !name.is_empty()) {
        return Some(Per::Argument(names));
    }
    item.must_be("one of agent, user, tool, tenant, or args.NAME")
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
    fn an_amount_is_rounded_up_and_is_never_negative() {
        let cases = [
            (json!(300), Some(300_000)),
            (json!(0.1), Some(100)),
            (json!("12.50"), Some(12_500)),
            (json!(0.0001), Some(1)),
            (json!(1.0004), Some(1001)),
            (json!(0), Some(0)),
            (json!(-1), None),
            (json!(-0.0001), None),
            (json!(1e13), None),
            (json!("1e400"), None),
            (json!("1,000"), None),
            (json!(null), None),
        ];
        for (amount, thousandths) in cases {
            assert_eq!(amount_in_thousandths(&amount).ok(), thousandths, "{amount}");
        }
    }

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
