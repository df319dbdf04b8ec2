//! An argument of a saved plan may go to a step's sensitive field under another name, and must then be masked too.

use reach_catalog::{Catalog, reference_path};
use reach_core::plan::{FROM, INPUT, Plan, PlanStep, references};
use reach_core::{Call, FieldNames, names};
use serde_json::Value;

/// Marks such arguments in a call of a saved plan, or of a plan that has saved ones as steps. That plan may be faulty.
pub(crate) fn mark_inputs_of_saved_plans(catalog: &Catalog, call: &mut Call) {
    let saved = |name: &str| catalog.tool(name)?.link.plan();
    let Call { tool, arguments, sensitive, sensitive_values, .. } = call;
    if let Some(plan) = saved(tool) {
        return mark_inputs(catalog, plan, arguments, sensitive, sensitive_values);
    }
    if tool != names::RUN_PLAN {
        return;
    }
    let steps = arguments["steps"].as_array().into_iter().flatten();
    for made in steps.flat_map(|step| [step, &step["undo"]]) {
        if let Some(plan) = made["tool"].as_str().and_then(saved) {
            mark_inputs(catalog, plan, &made["arguments"], sensitive, sensitive_values);
        }
    }
}

/// Adds the sensitive `fields` of the steps of `plan`, and the `values` that they would take from `input`.
fn mark_inputs(catalog: &Catalog, plan: &Plan, input: &Value, fields: &mut FieldNames, values: &mut Vec<Value>) {
    for (tool, arguments) in plan.steps.iter().flat_map(PlanStep::calls) {
        let Some(tool) = catalog.tool(tool) else { continue };
        let written = tool.safeguards.sensitive.values_in(arguments);
        let inputs = written.iter().flat_map(references).filter(|reference| reference[FROM] == INPUT);
        values.extend(inputs.filter_map(|reference| reference_path(reference).ok()?.something_in(input)));
        fields.merge(&tool.safeguards.sensitive);
    }
}
