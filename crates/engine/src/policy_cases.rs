//! The cases with which an operator tests their policy.

use jiff::Timestamp;
use reach_catalog::{Caller, Case, Catalog, EarlierCall};
use reach_core::{ActionRequest, Call, Context, Routing};

use crate::controls::rollouts::Rollouts;
use crate::dry_run::rehearse_offline;
use crate::stages::open::open;
use crate::stages::past::GivenPast;

/// Rehearses a policy case without any I/O, and says how it fails if it does.
pub async fn rehearse_case(catalog: &Catalog, case: Case, now: Timestamp) -> Result<(), String> {
    let caller =
        catalog.caller(&case.caller).ok_or_else(|| format!("there is no agent or person `{}`", case.caller))?;
    // A case that expects a denial would otherwise pass by a slip in the name.
    if catalog.tool(&case.request.tool).is_none() && catalog.group(&case.request.tool).is_none() {
        return Err(format!("there is no tool `{}`", case.request.tool));
    }
    let time = case.time.unwrap_or(now);
    let context = case.request.context.clone().unwrap_or_default();
    let earlier = case.earlier.into_iter().map(|earlier| call_of(catalog, caller, &context, earlier, time));
    let past = GivenPast::of(catalog, earlier.collect::<Result<_, _>>()?);
    let found = rehearse_offline(catalog, caller, case.request, time, case.lookups, &past, &Rollouts::default()).await;
    let why = found.error.map(|error| format!(": {}", error.message)).unwrap_or_default();
    if found.is_undecided {
        return Err(format!("the case must give the result of each lookup under `lookups`{why}"));
    }
    if found.decision == case.expect && (case.rule.is_none() || case.rule == found.rule) {
        return Ok(());
    }
    let by_rule = |rule: Option<String>| rule.map(|rule| format!(" by the rule {rule}")).unwrap_or_default();
    Err(format!(
        "expected {}{}, but got {}{}{why}",
        case.expect,
        by_rule(case.rule),
        found.decision,
        by_rule(found.rule)
    ))
}

/// The call that `earlier` stands for, in the session that `context` names.
fn call_of(
    catalog: &Catalog,
    caller: &Caller,
    context: &Context,
    earlier: EarlierCall,
    at: Timestamp,
) -> Result<Call, String> {
    let EarlierCall { tool, arguments, words, status, result, is_approved } = earlier;
    catalog.tool(&tool).ok_or_else(|| format!("there is no tool `{tool}`"))?;
    let context = Context { decision: Some(Routing { words, ..Routing::default() }), ..context.clone() };
    let request = ActionRequest { tool, arguments, context: Some(context), ..ActionRequest::default() };
    Ok(open(catalog, caller, request, at).as_if(status, result.into(), is_approved))
}
