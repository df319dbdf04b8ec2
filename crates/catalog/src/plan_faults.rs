//! The faults that a plan has whoever runs it.

use std::collections::{BTreeSet, HashMap};

use reach_core::parse_duration;
use reach_core::plan::{FROM, INPUT, Plan, PlanLimits, references};
use reach_core::text::{clip, nearest_hint};
use serde_json::Value;

use crate::Pick;

/// The most characters of a step's id.
pub(crate) const ID_LENGTH: usize = 64;

/// The bounds on a reference's path. Past these, a caller's path could take longer than any result is worth.
const PATH_LENGTH: usize = 200;
const PATH_BRANCHES: usize = 4;

/// One thing that is wrong with a plan.
#[derive(Debug)]
pub struct PlanFault {
    /// Where, as a JSON Pointer.
    pub pointer: String,
    /// What.
    pub problem: String,
}

/// Gathers the faults of one plan.
struct Checker<'a> {
    plan: &'a Plan,
    is_saved: bool,
    /// The position of each step whose id is sound.
    positions: HashMap<&'a str, usize>,
    faults: Vec<PlanFault>,
}

impl PlanFault {
    /// Every fault of `plan`, which may have `max_steps`, and refer to `input` if it `is_saved`.
    pub fn all(plan: &Plan, max_steps: usize, is_saved: bool) -> Vec<Self> {
        let mut checker = Checker { plan, is_saved, positions: HashMap::new(), faults: Vec::new() };
        let count = plan.steps.len();
        if !(1..=max_steps).contains(&count) {
            checker.add(
                "/steps",
                format!("a plan has from 1 to {max_steps} steps (`limits.steps`), and this has {count}"),
            );
            return checker.faults;
        }
        checker.check_limits();
        checker.check_ids();
        checker.check_references();
        if let Some(cycle) = checker.find_cycle() {
            checker.add("/steps", format!("these steps wait for each other: {cycle}"));
        }
        checker.faults
    }
}

impl Checker<'_> {
    fn add(&mut self, pointer: &str, problem: impl Into<String>) {
        self.faults.push(PlanFault { pointer: pointer.to_owned(), problem: problem.into() });
    }

    fn check_limits(&mut self) {
        let PlanLimits { concurrency, cost, time } = &self.plan.limits;
        if *concurrency == Some(0) {
            self.add("/limits/concurrency", "`concurrency` must be at least 1");
        }
        if let Some(cost) = cost
            && cost.as_f64().is_none_or(|cost| cost < 0.0)
        {
            self.add("/limits/cost", "`cost` must be at least 0");
        }
        if let Some(time) = time
            && parse_duration(time).is_none_or(|time| time.is_zero())
        {
            self.add("/limits/time", "`time` must be a length of time such as 30s");
        }
    }

    /// Checks each step's id, and notes the positions of the sound ones.
    fn check_ids(&mut self) {
        for (index, step) in self.plan.steps.iter().enumerate() {
            let id = step.id.as_str();
            let pointer = format!("/steps/{index}/id");
            if id.is_empty() || id.chars().count() > ID_LENGTH {
                self.add(&pointer, format!("a step's `id` has from 1 to {ID_LENGTH} characters"));
                continue;
            }
            if self.is_saved && id == INPUT {
                self.add(&pointer, format!("`{INPUT}` stands for the plan's arguments"));
                continue;
            }
            let earlier = self.positions.insert(id, index);
            if earlier.is_some() {
                self.add(&pointer, format!("two steps have the id `{id}`"));
            }
        }
    }

    fn check_references(&mut self) {
        for (index, step) in self.plan.steps.iter().enumerate() {
            if let Some(problem) = self.first_fault_in(&step.arguments) {
                self.add(&format!("/steps/{index}/arguments"), problem);
            }
            if let Some(problem) = step.after.iter().find_map(|id| self.unknown_step(id)) {
                self.add(&format!("/steps/{index}/after"), problem);
            }
            if let Some(problem) = step.undo.as_ref().and_then(|undo| self.first_fault_in(&undo.arguments)) {
                self.add(&format!("/steps/{index}/undo/arguments"), problem);
            }
        }
    }

    fn first_fault_in(&self, arguments: &Value) -> Option<String> {
        references(arguments).into_iter().find_map(|reference| self.reference_fault(reference))
    }

    fn reference_fault(&self, reference: &Value) -> Option<String> {
        let Some(id) = reference[FROM].as_str() else {
            return Some(format!("`{FROM}` must be the id of a step"));
        };
        if let Err(problem) = reference_path(reference) {
            return Some(problem);
        }
        if self.is_saved && id == INPUT {
            return None;
        }
        self.unknown_step(id)
    }

    /// Says so if no step is called `id`.
    fn unknown_step(&self, id: &str) -> Option<String> {
        if self.positions.contains_key(id) {
            return None;
        }
        // Only sound ids are suggested, since comparing takes time in proportion to an id's length.
        let sound =
            self.plan.steps.iter().map(|step| step.id.as_str()).filter(|other| self.positions.contains_key(*other));
        Some(format!("there is no step `{}`{}", clip(id, ID_LENGTH), nearest_hint(id, sound)))
    }

    /// One cycle of steps that wait for each other, such as `a -> b -> a`.
    fn find_cycle(&self) -> Option<String> {
        let steps = &self.plan.steps;
        let needs: Vec<BTreeSet<usize>> =
            steps.iter().map(|step| step.needs().filter_map(|id| self.positions.get(id).copied()).collect()).collect();
        let can_run = runnable(&needs);
        // Each step that cannot run needs another that cannot, so following those needs must come round.
        let mut trail = vec![can_run.iter().position(|can| !can)?];
        loop {
            let next = *needs[*trail.last()?].iter().find(|need| !can_run[**need])?;
            let start = trail.iter().position(|seen| *seen == next);
            trail.push(next);
            if let Some(start) = start {
                let ids: Vec<_> = trail[start..].iter().map(|index| clip(&steps[*index].id, ID_LENGTH)).collect();
                return Some(ids.join(" -> "));
            }
        }
    }
}

/// Whether each step can ever run, given the positions of the steps that each `needs`.
fn runnable(needs: &[BTreeSet<usize>]) -> Vec<bool> {
    let mut can_run = vec![false; needs.len()];
    loop {
        let is_next = |index: &usize| !can_run[*index] && needs[*index].iter().all(|need| can_run[*need]);
        let Some(next) = (0..needs.len()).find(is_next) else { return can_run };
        can_run[next] = true;
    }
}

/// The path of a reference, which is the whole result if it has none.
pub fn reference_path(reference: &Value) -> Result<Pick, String> {
    if reference.as_object().is_some_and(|members| members.keys().any(|key| key != FROM && key != "path")) {
        return Err(format!("a reference has only `{FROM}` and `path`"));
    }
    let text = match reference.get("path") {
        Some(path) => path.as_str().ok_or("`path` must be a JSONPath such as $.id")?,
        None => "$",
    };
    // A union is one branch and a descent two. A filter that goes back to the root is too much by itself.
    let branches = text.matches(',').count() + 2 * text.matches("..").count();
    let returns_to_root = text.matches('$').count() > 1;
    if text.len() > PATH_LENGTH || branches >= PATH_BRANCHES || returns_to_root {
        return Err("`path` is too long or has too many branches".to_owned());
    }
    Pick::parse(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document;

    fn faults(yaml: &str, is_saved: bool) -> Vec<String> {
        let plan: Plan = serde_json::from_str(&document::parse(yaml).unwrap().to_string()).unwrap();
        let faults = PlanFault::all(&plan, 3, is_saved);
        faults.iter().map(|fault| format!("{} {}", fault.pointer, fault.problem)).collect()
    }

    #[test]
    fn each_fault_is_told_with_its_place() {
        let cases: [(&str, &[&str]); 7] = [
            ("steps: [{ id: a, tool: t }, { id: b, tool: t, arguments: { x: { $from: a, path: $.id } } }]", &[]),
            ("steps: []", &["/steps a plan has from 1 to 3 steps (`limits.steps`), and this has 0"]),
            ("steps: [{ id: a, tool: t }, { id: a, tool: t }]", &["/steps/1/id two steps have the id `a`"]),
            (
                "steps: [{ id: order, tool: t }, { id: b, tool: t, after: [ordr] }]",
                &["/steps/1/after there is no step `ordr`; the nearest is `order`"],
            ),
            (
                "steps: [{ id: a, tool: t, undo: { tool: u, arguments: { x: { $from: 1 } } } }]",
                &["/steps/0/undo/arguments `$from` must be the id of a step"],
            ),
            (
                "steps: [{ id: a, tool: t, after: [b] }, { id: b, tool: t, after: [c] }, { id: c, tool: t, after: [b] }]",
                &["/steps these steps wait for each other: b -> c -> b"],
            ),
            (
                "{ steps: [{ id: a, tool: t }], limits: { concurrency: 0, cost: -1 } }",
                &["/limits/concurrency `concurrency` must be at least 1", "/limits/cost `cost` must be at least 0"],
            ),
        ];
        for (yaml, expected) in cases {
            assert_eq!(faults(yaml, false), expected, "{yaml}");
        }
    }

    #[test]
    fn only_a_saved_plan_has_an_input() {
        let plan = "steps: [{ id: a, tool: t, arguments: { x: { $from: input } } }]";
        assert_eq!(faults(plan, true), [""; 0]);
        assert_eq!(faults(plan, false), ["/steps/0/arguments there is no step `input`; the nearest is `a`"]);
    }

    #[test]
    fn a_path_that_could_take_long_is_refused() {
        let cases = [
            ("$..id", true),
            ("$[0,1,2,3]", true),
            ("$[0,1,2,3,4]", false),
            ("$..a..b", false),
            ("$[?@.a == $.b]", false),
        ];
        for (path, is_taken) in cases {
            let reference = serde_json::json!({ FROM: "a", "path": path });
            assert_eq!(reference_path(&reference).is_ok(), is_taken, "{path}");
        }
    }
}
