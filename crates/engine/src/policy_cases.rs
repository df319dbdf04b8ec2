//! The cases with which an operator tests their policy.

use jiff::Timestamp;
use reach_catalog::{Case, Catalog};

use crate::controls::rollouts::Rollouts;
use crate::dry_run::rehearse_offline;

/// Rehearses a policy case without any I/O, and says how it fails if it does.
pub async fn rehearse_case(catalog: &Catalog, case: Case, now: Timestamp) -> Result<(), String> {
    let caller =
        catalog.caller(&case.caller).ok_or_else(|| format!("there is no agent or person `{}`", case.caller))?;
    // A case that expects a denial would otherwise pass by a slip in the name.
    if catalog.tool(&case.request.tool).is_none() && catalog.group(&case.request.tool).is_none() {
        return Err(format!("there is no tool `{}`", case.request.tool));
    }
    let time = case.time.unwrap_or(now);
    let found = rehearse_offline(catalog, caller, case.request, time, case.lookups, &Rollouts::default()).await;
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
