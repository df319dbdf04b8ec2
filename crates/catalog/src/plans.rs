//! The limits on plans.

use std::time::Duration;

use reach_core::parse_duration;
use reach_core::plan::PlanLimits;

use crate::quotas::{COST, COST_UNIT, read_cost};
use crate::{Fields, Key, Keys, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[Key::new("plans", Shape::Map(&PLANS), "What a plan may take.")]);

const PLANS: Keys = Keys::new(&[
    Key::new("concurrency", Shape::at_least(1), "How many of its steps run at once.").default("16"),
    Key::new("cost", COST, "What its steps may cost together."),
    Key::new("time", Shape::DURATION, "How long it may be worked on.").default("10m"),
    Key::new("tool", Shape::Boolean, "Whether MCP clients are offered `run_plan`.").default("false"),
]);

/// What plans may take.
#[derive(Debug, Clone, Copy)]
pub struct Plans {
    /// How many steps of one run at once.
    pub concurrency: usize,
    /// What its steps may cost together, in thousandths.
    pub cost: Option<i64>,
    /// How long it may be worked on.
    pub time: Duration,
    /// Whether MCP clients are offered `run_plan`.
    pub is_tool: bool,
}

impl Plans {
    pub(crate) fn read(root: &Fields<'_>) -> Self {
        root.section_or_default("plans", |fields| Self {
            concurrency: fields.count_or_default("concurrency") as usize,
            cost: fields.get("cost").and_then(read_cost),
            time: fields.or_default("time", |time| time.duration()),
            is_tool: fields.boolean_or_default("tool"),
        })
    }

    /// These, as far as a plan's own `limits` are not narrower.
    pub fn narrowed(self, limits: &PlanLimits) -> Self {
        let cost = limits
            .cost
            .as_ref()
            .and_then(serde_json::Number::as_f64)
            .map(|cost| (cost * COST_UNIT as f64).round() as i64);
        Self {
            concurrency: limits.concurrency.map_or(self.concurrency, |own| self.concurrency.min(own as usize)),
            cost: cost.into_iter().chain(self.cost).min(),
            time: limits.time.as_deref().and_then(parse_duration).map_or(self.time, |own| self.time.min(own)),
            ..self
        }
    }
}
