//! Makes the run of a plan, within the limits on its cost, its time and its concurrency.

use reach_catalog::{Catalog, Tool};
use reach_core::plan::{Plan, Run};
use reach_core::{Advice, Call, Code, Failure, Message, millis};

use crate::plans::sensitive::mark_inputs_of_saved_plans;

/// Gives `call` its steps, if `tool` is a saved plan.
pub(crate) fn attach_saved(catalog: &Catalog, tool: &Tool, call: &mut Call) -> Result<(), Failure> {
    let Some(plan) = tool.link.plan() else { return Ok(()) };
    call.plan = Some(Box::new(run_of(catalog, plan)?));
    // The marks from when the call was opened know neither repaired arguments nor the member that a group came to.
    mark_inputs_of_saved_plans(catalog, call);
    Ok(())
}

pub(super) fn run_of(catalog: &Catalog, plan: &Plan) -> Result<Run, Failure> {
    let limits = catalog.settings.plans.narrowed(&plan.limits);
    let cost: i64 = plan.steps.iter().map(|step| highest_cost(catalog, &step.tool)).sum();
    if let Some(limit) = limits.cost.filter(|limit| cost > *limit) {
        let in_units = |thousandths: i64| (thousandths as f64 / 1000.0).to_string();
        let message = Message::PlanTooCostly { cost: in_units(cost), limit: in_units(limit) };
        return Err(Failure::new(Code::BudgetExceeded, message, Advice::DoLess.after_nothing_sent()));
    }
    Ok(Run {
        steps: plan.steps.clone(),
        concurrency: limits.concurrency,
        time_ms: millis(limits.time),
        turns: vec![None; 2 * plan.steps.len()],
        ..Run::default()
    })
}

/// The cost of the tool called `name`; or, if it is a group, of its costliest member.
fn highest_cost(catalog: &Catalog, name: &str) -> i64 {
    let members = catalog.group(name).into_iter().flat_map(|group| &group.choices).map(|(_, tool)| tool.as_str());
    let tools = members.chain([name]).filter_map(|name| catalog.tool(name));
    tools.map(|tool| cost_with_steps(catalog, tool)).max().unwrap_or(0)
}

fn cost_with_steps(catalog: &Catalog, tool: &Tool) -> i64 {
    let steps = tool.link.plan().into_iter().flat_map(|plan| &plan.steps);
    let of_steps: i64 = steps.filter_map(|step| catalog.tool(&step.tool)).map(|step| step.cost).sum();
    tool.cost + of_steps
}
