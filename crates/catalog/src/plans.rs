//! The limits on plans, and the faults that a plan has whoever runs it.

use std::collections::HashMap;
use std::time::Duration;

use reach_core::parse_duration;
use reach_core::plan::{FROM, INPUT, Plan, PlanLimits, references};
use reach_core::text::{clip, nearest_hint};
use serde_json::Value;

use crate::quotas::{COST, COST_UNIT, read_cost};
use crate::{Fields, Key, Keys, Pick, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[Key::new("plans", Shape::Map(&PLANS), "What a plan may take.")]);

const PLANS: Keys = Keys::new(&[
    Key::new("concurrency", Shape::at_least(1), "How many of its steps run at once.").default("16"),
    Key::new("cost", COST, "What its steps may cost together."),
    Key::new("time", Shape::DURATION, "How long it may be worked on.").default("10m"),
    Key::new("tool", Shape::Boolean, "Whether MCP clients are offered `run_plan`.").default("false"),
]);

const ID_LENGTH: usize = 64;

/// Past these, a caller's path could take longer than any result is worth.
const PATH_LENGTH: usize = 200;
const PATH_BRANCHES: usize = 4;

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

/// One thing that is wrong with a plan.
#[derive(Debug)]
pub struct PlanFault {
    /// Where, as a JSON Pointer.
    pub pointer: String,
    /// What.
    pub problem: String,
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

impl PlanFault {
    /// Every fault of `plan`, which may have `max_steps`, and refer to `input` if it `is_saved`.
    pub fn all(plan: &Plan, max_steps: usize, is_saved: bool) -> Vec<Self> {
        let fault = |pointer: &str, problem: String| Self { pointer: pointer.to_owned(), problem };
        if !(1..=max_steps).contains(&plan.steps.len()) {
            return vec![fault(
                "/steps",
                format!("a plan has from 1 to {max_steps} steps (`limits.steps`), and this has {}", plan.steps.len()),
            )];
        }
        let PlanLimits { concurrency, cost, time } = &plan.limits;
        let limits = [
            ("concurrency", *concurrency == Some(0), "at least 1"),
            ("cost", cost.as_ref().is_some_and(|cost| cost.as_f64().is_none_or(|cost| cost < 0.0)), "at least 0"),
            (
                "time",
                time.as_ref().is_some_and(|time| parse_duration(time).is_none_or(|time| time.is_zero())),
                "a length of time such as 30s",
            ),
        ];
        let unfit = limits.into_iter().filter(|(_, is_unfit, _)| *is_unfit);
        let mut faults: Vec<Self> = unfit
            .map(|(name, _, wanted)| fault(&format!("/limits/{name}"), format!("`{name}` must be {wanted}")))
            .collect();
        let mut ids = HashMap::new();
        for (index, step) in plan.steps.iter().enumerate() {
            let problem = match step.id.as_str() {
                id if id.is_empty() || id.chars().count() > ID_LENGTH => {
                    Some(format!("a step's `id` has from 1 to {ID_LENGTH} characters"))
                }
                INPUT if is_saved => Some(format!("`{INPUT}` stands for the plan's arguments")),
                id => ids.insert(id, index).map(|_| format!("two steps have the id `{id}`")),
            };
            faults.extend(problem.map(|problem| fault(&format!("/steps/{index}/id"), problem)));
        }
        let unknown = |id: &str| {
            // Comparing takes time in proportion to an id's length, so those that were refused above are left out.
            let sound = plan.steps.iter().map(|step| step.id.as_str()).filter(|other| ids.contains_key(*other));
            (!ids.contains_key(id))
                .then(|| format!("there is no step `{}`{}", clip(id, ID_LENGTH), nearest_hint(id, sound)))
        };
        let unsound = |reference: &Value| match reference[FROM].as_str() {
            Some(id) => {
                reference_path(reference).err().or_else(|| if is_saved && id == INPUT { None } else { unknown(id) })
            }
            None => Some(format!("`{FROM}` must be the id of a step")),
        };
        for (index, step) in plan.steps.iter().enumerate() {
            let in_undo = step.undo.iter().flat_map(|undo| references(&undo.arguments)).find_map(unsound);
            let found = [
                ("arguments", references(&step.arguments).into_iter().find_map(unsound)),
                ("after", step.after.iter().find_map(|id| unknown(id))),
                ("undo/arguments", in_undo),
            ];
            faults.extend(
                found.into_iter().filter_map(|(key, problem)| Some(fault(&format!("/steps/{index}/{key}"), problem?))),
            );
        }
        faults.extend(
            circle(plan, &ids).map(|circle| fault("/steps", format!("these steps wait for each other: {circle}"))),
        );
        faults
    }
}

/// The path of a reference, which is the whole result if it has none.
pub fn reference_path(reference: &Value) -> Result<Pick, String> {
    if reference.as_object().is_some_and(|members| members.keys().any(|key| key != FROM && key != "path")) {
        return Err(format!("a reference has only `{FROM}` and `path`"));
    }
    let text =
        reference.get("path").map_or(Some("$"), Value::as_str).ok_or("`path` must be a JSONPath such as $.id")?;
    let branches = text.matches(',').count()
        + 2 * (text.matches("..").count() + text.matches('$').count().saturating_sub(1) * PATH_BRANCHES);
    if text.len() > PATH_LENGTH || branches >= PATH_BRANCHES {
        return Err("`path` is too long or has too many branches".to_owned());
    }
    Pick::parse(text)
}

/// One circle of steps, such as `a -> b -> a`.
fn circle(plan: &Plan, ids: &HashMap<&str, usize>) -> Option<String> {
    let mut needs: Vec<Vec<usize>> =
        plan.steps.iter().map(|step| step.needs().filter_map(|id| ids.get(id).copied()).collect()).collect();
    needs.iter_mut().for_each(|needs| {
        needs.sort_unstable();
        needs.dedup();
    });
    let mut can_run = vec![false; needs.len()];
    while let Some(next) =
        (0..needs.len()).find(|index| !can_run[*index] && needs[*index].iter().all(|need| can_run[*need]))
    {
        can_run[next] = true;
    }
    let mut trail = vec![can_run.iter().position(|can| !can)?];
    loop {
        let next = *needs[*trail.last()?].iter().find(|need| !can_run[**need])?;
        let start = trail.iter().position(|seen| *seen == next);
        trail.push(next);
        if let Some(start) = start {
            return Some(
                trail[start..]
                    .iter()
                    .map(|index| clip(&plan.steps[*index].id, ID_LENGTH))
                    .collect::<Vec<_>>()
                    .join(" -> "),
            );
        }
    }
}
