//! Turns a call of a group into a call of the member that it chooses.

use reach_arguments::{Contract, Origin};
use reach_catalog::{Catalog, Group, Tool};
use reach_core::{Advice, Call, Code, Failure, Message, Schema};
use serde_json::{Value, json};

use crate::plans::sensitive::mark_inputs_of_saved_plans;
use crate::stages::{arguments, open};

/// Each value of the group's argument, and the member that it stands for.
type Choices<'c, 'a> = &'c [(&'c str, &'a Tool)];

/// `choices` are those open to the caller, so one that is hidden gets the answer of one that does not exist.
pub(super) fn unfold<'a>(
    catalog: &Catalog,
    group: &Group,
    choices: Choices<'_, 'a>,
    call: &mut Call,
) -> Result<&'a Tool, Failure> {
    let chosen = |arguments: &Value| {
        let choice = choices.iter().find(|(value, _)| arguments[&group.argument] == *value);
        choice.map(|(_, tool)| *tool)
    };
    if chosen(&call.arguments).is_none() {
        // The choice may only need repair, such as of its letter case. If not, it is asked for.
        let prepared = arguments::fit(&catalog.settings, &chooser(group, choices), call, &call.arguments)?;
        call.arguments = arguments::accept(prepared, call)?;
    }
    let Some(tool) = chosen(&call.arguments) else {
        let message = Message::NoSuchTool { name: group.name.clone() };
        return Err(Failure::new(Code::ToolNotAvailable, message, Advice::ChooseFromList));
    };
    if let Some(arguments) = call.arguments.as_object_mut() {
        arguments.shift_remove(&group.argument);
        // Models fill in the arguments of the other choices with null.
        let is_anothers = |name: &str| !takes(tool, name) && choices.iter().any(|(_, other)| takes(other, name));
        arguments.retain(|name, value| !(value.is_null() && is_anothers(name)));
    }
    call.sensitive = open::sensitive_fields(catalog, Some(tool), &call.arguments);
    call.group = Some(std::mem::replace(&mut call.tool, tool.name.clone()));
    mark_inputs_of_saved_plans(catalog, call);
    Ok(tool)
}

/// A contract that asks only for the choice.
fn chooser(group: &Group, choices: Choices<'_, '_>) -> Contract {
    let values: Vec<&str> = choices.iter().map(|(value, _)| *value).collect();
    let root = json!({
        "type": "object",
        "properties": { &group.argument: { "type": "string", "enum": values } },
        "required": [group.argument],
        "additionalProperties": true,
    });
    Contract::new(Schema { root, definitions: Default::default() }, Vec::new(), Origin::Written)
}

fn takes(tool: &Tool, argument: &str) -> bool {
    tool.contract.offered().root["properties"].get(argument).is_some()
}
