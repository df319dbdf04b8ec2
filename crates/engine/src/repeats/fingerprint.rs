//! The digests by which a write is known again.

use std::collections::BTreeMap;

use reach_catalog::{Catalog, Tool};
use reach_core::json::Canonical;
use reach_core::{Arguments, Call, Repair, json};
use serde_json::{Value, json};

use crate::stages::arguments;

/// What another version of its tool would make of a request. It may fill in other defaults.
pub(super) struct Reading {
    version: Option<String>,
    pub(super) derived: String,
    pub(super) whole: String,
}

impl Reading {
    /// Whether `first` was this very request, when that version was sent it.
    pub(super) fn is_of(&self, first: &Call) -> bool {
        first.version == self.version && first.claim.derived == self.derived
    }
}

/// Gives `call`, whose arguments are final, its derived key and its resource.
pub(super) fn fingerprint(catalog: &Catalog, tool: &Tool, call: &mut Call) {
    let Some(arguments) = call.arguments.as_object() else { return };
    // Versions may name one thing by different paths.
    let mut links = catalog.tool(&call.tool).into_iter().chain([tool]).map(|version| &version.link);
    let resource = tool.repeats.resource(arguments).or_else(|| links.find_map(|link| link.resource(arguments)));
    call.claim.resource = resource.map(|resource| json::digest(json!([tool.receptor, resource])));
    call.claim.derived = derived_key(tool, call, arguments);
    call.claim.holds_derived = tool.repeats.deduplicate;
}

/// The derived key that `call` would have with these `arguments`; nothing, if it would then change another thing.
pub(crate) fn corrected_key(catalog: &Catalog, tool: &Tool, call: &Call, arguments: &Value) -> Option<String> {
    let (caller, context) = (call.caller.clone(), call.context.clone());
    let mut other = Call { caller, context, tool: call.tool.clone(), arguments: arguments.clone(), ..Call::default() };
    fingerprint(catalog, tool, &mut other);
    let has_same_identity = tool.repeats.identity.is_none() || other.claim.derived == call.claim.derived;
    (other.claim.resource == call.claim.resource && has_same_identity).then_some(other.claim.derived)
}

/// The readings of those other versions that take all of the arguments, and make other ones of them.
pub(super) fn other_readings(catalog: &Catalog, call: &Call) -> Vec<Reading> {
    let versions = catalog.tool(&call.tool).into_iter().flat_map(Tool::every_version);
    let others = versions.filter(|version| version.label != call.version);
    others.filter_map(|version| reading(catalog, version, call)).collect()
}

fn reading(catalog: &Catalog, version: &Tool, call: &Call) -> Option<Reading> {
    let prepared = arguments::fit(&catalog.settings, &version.contract, call, call.original_arguments()).ok()?;
    let drops = |repair: &Repair| repair.to.is_null() && !repair.from.is_null() && !call.repairs.contains(repair);
    if !prepared.questions.is_empty() || prepared.repairs.iter().any(drops) {
        return None;
    }
    let derived = derived_key(version, call, &prepared.arguments);
    let arguments = Value::from(prepared.arguments);
    if arguments == call.arguments {
        return None;
    }
    Some(Reading {
        version: version.label.clone(),
        derived,
        whole: Call { arguments, ..Call::default() }.arguments_digest(),
    })
}

pub(super) fn derived_key(tool: &Tool, call: &Call, arguments: &Arguments) -> String {
    let counts = |name: &String| tool.repeats.identity.as_ref().is_none_or(|names| names.contains(name));
    let identity: BTreeMap<&String, Canonical<'_>> = arguments
        .iter()
        .filter(|(name, _)| counts(name))
        .map(|(name, value)| (name, Canonical::respelled(value)))
        .collect();
    // A hand-off that comes round again must meet the limit, and not wait for the call that waits for it.
    let depth = tool.link.target().map(|_| call.context.handoffs());
    json::digest_in_order(&(&call.caller, &call.context.user, &tool.canonical_name, identity, depth))
}

/// The key under which the call `id` is repeated. Two steps of one plan may each repeat it.
pub(super) fn repeat_key(call: &Call, id: &str) -> String {
    let mut repeated = json!({ "repeat_of": id });
    if let Some((_, step)) = call.step_of() {
        repeated["step"] = json!(step);
    }
    json::digest(json!([call.caller, call.context.user, repeated]))
}

/// Makes `call` a write of its own, whichever earlier one it equals.
pub(crate) fn mean_it(call: &mut Call) {
    call.claim.key = Some(json::digest(json!({ "meant": call.id })));
    call.claim.shares_derived = true;
}

/// Whether `call` is a request that has made or resent `first`, and comes again from a client that has lost the answer.
pub(super) fn is_retry(first: &Call, call: &Call) -> bool {
    call.claim.request.as_ref().is_some_and(|request| first.claim.serves(request))
}

/// Whether `call` equals another step of its own plan. Whoever wrote both means both.
pub(crate) fn is_twin_step(catalog: &Catalog, first: &Call, call: &Call) -> bool {
    let is_other_step = match (first.step_of(), call.step_of()) {
        (Some((first_plan, first_step)), Some((plan, step))) => first_plan == plan && first_step != step,
        _ => false,
    };
    let is_of_its_plan = is_other_step || call.claim.siblings.contains(&first.id);
    is_of_its_plan && call.claim.key.is_none() && catalog.tool_of(call).is_some_and(Tool::goes_by_arguments)
}
