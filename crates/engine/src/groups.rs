//! Turns a call of a group into a call of the member that it chooses.

use reach_arguments::{Contract, Origin};
use reach_catalog::{Catalog, Group, Tool};
use reach_core::{Call, Outcome, Schema};
use serde_json::json;

use crate::intake;

/// `choices` are those open to the caller, so one that is hidden gets the answer of one that does not exist.
pub(crate) fn unfold<'a>(
    catalog: &Catalog,
    group: &Group,
    choices: &[(&str, &'a Tool)],
    call: &mut Call,
) -> Result<&'a Tool, Box<Outcome>> {
    let member = |arguments: &serde_json::Value| {
        choices.iter().find(|(value, _)| arguments[&group.argument] == *value).map(|(_, tool)| *tool)
    };
    if member(&call.arguments).is_none() {
        let values: Vec<&str> = choices.iter().map(|(value, _)| *value).collect();
        let properties = json!({ &group.argument: { "type": "string", "enum": values } });
        let root = json!({ "type": "object", "properties": properties, "required": [group.argument], "additionalProperties": true });
        let chooser = Contract::new(Schema { root, definitions: Default::default() }, Vec::new(), Origin::Written);
        let prepared = intake::prepared(&catalog.settings, &chooser, call, call.arguments.clone(), |_| Vec::new())?;
        call.arguments = intake::accept(prepared, call)?;
    }
    let tool = member(&call.arguments).ok_or_else(|| intake::not_available(&group.name, None))?;
    call.arguments.as_object_mut().map(|arguments| arguments.shift_remove(&group.argument));
    let takes = |tool: &Tool, name: &str| tool.contract.offered().root["properties"].get(name).is_some();
    call.arguments.as_object_mut().into_iter().for_each(|arguments| {
        // Models fill in the arguments of the other choices with null.
        arguments.retain(|name, value| {
            !value.is_null() || takes(tool, name) || !choices.iter().any(|(_, other)| takes(other, name))
        });
    });
    call.sensitive = intake::sensitive_fields(catalog, Some(tool), &call.arguments);
    call.group = Some(std::mem::replace(&mut call.tool, tool.name.clone()));
    crate::plans::mark_sensitive(catalog, call);
    Ok(tool)
}
