//! How much callers may use: `rate_limits` and `budgets`.

use std::sync::Arc;
use std::time::Duration;

use crate::tenants::{Tenants, named_tenant};
use crate::{Caller, Fields, Patterns, Setting};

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
    let coverage = |fields: &Fields<'_>| Coverage {
        name: fields.owner().name().to_owned(),
        tools: fields.get("tools").map(|list| Patterns::read(&list.list(), tool_names)),
        callers: fields.get("callers").map(|list| Patterns::of_callers(&list.list(), callers)),
        tenant: fields.get("tenant").and_then(|name| named_tenant(name, tenants)),
        per: fields
            .list("per")
            .iter()
            .filter_map(|per| {
                per.choice(&[("agent", Per::Agent), ("user", Per::User), ("tool", Per::Tool), ("tenant", Per::Tenant)])
            })
            .collect(),
    };
    let rate_limit = |fields: Fields<'_>| {
        let limit = read_rate(&fields, coverage(&fields));
        fields.finish();
        limit
    };
    let budget = |fields: Fields<'_>| {
        let (coverage, limit) = (coverage(&fields), fields.require("limit").and_then(read_cost));
        let period = fields.require("period").and_then(|period| {
            period.choice(&[("session", Period::Session), ("day", Period::Day), ("month", Period::Month)])
        });
        fields.finish();
        Some(Budget { coverage, limit: limit?, period: period? })
    };
    let each = |key| root.entries(key).into_iter().filter_map(|entry| entry.fields());
    (each("rate_limits").filter_map(rate_limit).collect(), each("budgets").filter_map(budget).collect())
}

pub(crate) fn read_rate(fields: &Fields<'_>, coverage: Coverage) -> Option<RateLimit> {
    let calls = fields.require("calls").and_then(|_| fields.count("calls", 1));
    let every = fields.require("every").and_then(|every| {
        Some(every.duration()?).filter(|time| *time <= LONGEST_RATE).or_else(|| every.must_be("a day at most"))
    });
    Some(RateLimit { coverage, calls: calls?, every: every? })
}

pub(crate) fn read_cost(setting: Setting<'_>) -> Option<i64> {
    let thousandths = setting.value().as_f64().map(|cost| cost * COST_UNIT as f64);
    let exact = thousandths.filter(|count| {
        (0.0..=1e12).contains(count) && (count - count.round()).abs() < 1e-3 && (*count == 0.0 || *count > 0.5)
    });
    exact
        .map(|count| count.round() as i64)
        .or_else(|| setting.must_be("a number from 0 to a billion, with three decimals at most"))
}
