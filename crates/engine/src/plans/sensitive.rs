//! An argument of a saved plan may go to a step's sensitive field under another name.

use reach_catalog::{Catalog, reference_path};
use reach_core::plan::{FROM, INPUT, Plan, references};
use reach_core::{Call, FieldNames, names};
use serde_json::Value;

/// Marks such arguments in a call of a saved plan, or of a plan that has saved ones as steps. That plan may be faulty.
pub(crate) fn mark_sensitive(catalog: &Catalog, call: &mut Call) {
    let saved = |name: &str| catalog.tool(name)?.link.plan();
    let Call { tool, arguments, sensitive, sensitive_values, .. } = call;
    if let Some(plan) = saved(tool) {
        return mark_inputs(catalog, plan, arguments, sensitive, sensitive_values);
    }
    let steps = arguments["steps"].as_array().filter(|_| tool == names::RUN_PLAN);
    for made in steps.into_iter().flatten().flat_map(|step| [step, &step["undo"]]) {
        if let Some(plan) = made["tool"].as_str().and_then(saved) {
            mark_inputs(catalog, plan, &made["arguments"], sensitive, sensitive_values);
        }
    }
}

fn mark_inputs(catalog: &Catalog, plan: &Plan, input: &Value, fields: &mut FieldNames, values: &mut Vec<Value>) {
    for step in &plan.steps {
        for (tool, arguments) in
            step.undo.iter().map(|undo| (&undo.tool, &undo.arguments)).chain([(&step.tool, &step.arguments)])
        {
            let (Some(tool), mut taken) = (catalog.tool(tool), Vec::new()) else { continue };
            tool.safeguards.sensitive.mask(&mut arguments.clone(), "", &mut taken);
            let inputs = taken.iter().flat_map(references).filter(|reference| reference[FROM] == INPUT);
            values.extend(inputs.filter_map(|reference| reference_path(reference).ok()?.something_in(input)));
            fields.0.extend(tool.safeguards.sensitive.0.iter().cloned());
        }
    }
    fields.0.sort();
    fields.0.dedup();
}
