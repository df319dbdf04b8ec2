//! Who may give a grant, and which calls it covers.
//!
//! A grant only puts its giver's approval on a call that would be held. Policy then rules as ever, so a grant never
//! outranks a denial, and never counts for more than that person's approval would today.

use std::time::Duration;

use jiff::Timestamp;
use reach_catalog::{Caller, CallerKind, Catalog, Tool};
use reach_core::text::{clip, duration};
use reach_core::{Call, Decision, Grant, Message, Provenance, Verdict, json, later};
use serde_json::{Value, json};

use crate::origins::LISTED_VALUES;
use crate::{Demand, Tally};

/// What a person asks for with their approval.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    /// It holds only in the call's session.
    pub is_for_session: bool,
    /// How long it lasts, if not as long as it can.
    pub time: Option<Duration>,
    /// The arguments whose values must stay the same.
    pub same: Vec<String>,
}

/// What the grants for the agent, the user and the tool of `call` are filed under.
pub fn subject_of(call: &Call) -> String {
    json::digest(json!([call.caller, call.tenant, call.context.user, call.tool]))
}

/// The grant called `id` that goes with this `approval` of `call`, or why there can be none.
pub fn give(
    catalog: &Catalog,
    (tool, call, demand): (&Tool, &Call, &Demand),
    approval: &Decision,
    terms: &Terms,
    id: String,
) -> Result<Grant, Message> {
    let time = time_of(catalog, terms)?;
    if terms.is_for_session && call.context.session.is_none() {
        return Err(Message::GrantNeedsSession);
    }
    if let Some(name) = terms.same.iter().find(|name| !tool.contract.declares(&[name])) {
        return Err(Message::GrantNamesNoArgument { name: clip(name, 100) });
    }
    check_giver(catalog, tool, call, &demand.steps, approval)?;
    if let Some(suspect) = uncovered_suspect(call, |name| terms.same.iter().any(|same| same == name)) {
        return Err(Message::GrantNeedsSame { argument: suspect.argument.clone() });
    }
    let shown = call.discreet_arguments();
    let same: serde_json::Map<_, _> = terms.same.iter().map(|name| (name.clone(), shown[name].clone())).collect();
    Ok(Grant {
        id,
        by: approval.by.clone(),
        roles: approval.roles.clone(),
        call_id: call.id.clone(),
        caller: call.caller.clone(),
        tenant: call.tenant.clone(),
        user: call.context.user.clone(),
        tool: call.tool.clone(),
        tool_version: tool.version().to_owned(),
        session: call.context.session.clone().filter(|_| terms.is_for_session),
        same_digest: digest_of_values(same.keys(), call),
        same,
        rules: demand.rules.clone(),
        given_at: approval.at,
        expires_at: later(approval.at, time),
    })
}

/// Whether this `approval` alone meets the `steps` of a `call` that is of the kind which can be granted.
pub fn check_giver(
    catalog: &Catalog,
    tool: &Tool,
    call: &Call,
    steps: &[reach_core::Step],
    approval: &Decision,
) -> Result<(), Message> {
    if is_exception(call) {
        return Err(Message::GrantOfException);
    }
    // Without the hold, nobody counts who only stands in for this one call.
    let (caller, tenant) = (call.caller.clone(), call.tenant.clone());
    let alone = Call { caller, tenant, decisions: vec![approval.clone()], ..Call::default() };
    let is_enough = Tally::of(catalog, steps, &alone, Some(tool)).open.is_empty();
    if is_enough { Ok(()) } else { Err(Message::GrantExceedsGiver { name: approval.by.clone() }) }
}

/// The approval that `grant` gives to a `call` with its subject, if it covers that call.
pub fn approval_under(
    catalog: &Catalog,
    (tool, call, demand): (&Tool, &Call, &Demand),
    grant: &Grant,
    now: Timestamp,
) -> Option<Decision> {
    let is_covered = is_in_force(catalog, grant, now)
        && grant.tool_version == tool.version()
        && grant.session.as_ref().is_none_or(|session| call.context.session.as_ref() == Some(session))
        && demand.rules.iter().all(|rule| grant.rules.contains(rule))
        && uncovered_suspect(call, |name| grant.same.contains_key(name)).is_none()
        && digest_of_values(grant.same.keys(), call) == grant.same_digest;
    let approval = Decision::new(Verdict::Approved, grant.by.clone(), grant.roles.clone(), now);
    let approval = Decision { grant: Some(grant.id.clone()), ..approval };
    (is_covered && check_giver(catalog, tool, call, &demand.steps, &approval).is_ok()).then_some(approval)
}

/// Whether `grant` has not ended. Settings that shorten grants shorten those that have been given too.
pub fn is_in_force(catalog: &Catalog, grant: &Grant, now: Timestamp) -> bool {
    let longest = catalog.settings.approving.longest_grant;
    longest.is_some_and(|longest| now < grant.expires_at.min(later(grant.given_at, longest)))
}

/// Whether `caller` may see and revoke `grant`: its giver, an admin, and whoever decides calls of its tool.
pub fn oversees(catalog: &Catalog, caller: &Caller, grant: &Grant) -> bool {
    let is_foreign = caller.tenant.is_some() && caller.tenant != grant.tenant;
    let mut rights = caller.roles.iter().map(|role| &role.approve);
    let approves = rights.any(|right| catalog.tool(&grant.tool).is_some_and(|tool| right.cover(tool)));
    let has_say = caller.kind == CallerKind::Person && (approves || caller.name == grant.by);
    caller.is_admin() || (!is_foreign && (has_say || caller.led_tenant().is_some()))
}

fn time_of(catalog: &Catalog, terms: &Terms) -> Result<Duration, Message> {
    let longest = catalog.settings.approving.longest_grant.ok_or(Message::GrantsAreOff)?;
    match terms.time {
        None if !terms.is_for_session => Err(Message::GrantNeedsEnd),
        Some(time) if time > longest => Err(Message::GrantTooLong { longest: in_hours_or_days(longest) }),
        time => Ok(time.unwrap_or(longest)),
    }
}

fn in_hours_or_days(time: Duration) -> String {
    match time.as_secs() {
        seconds if seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
        seconds if seconds % 3600 == 0 => format!("{}h", seconds / 3600),
        _ => duration(time),
    }
}

/// Whether a person must look at this very call. Past the listed values, some may be suspect unseen.
fn is_exception(call: &Call) -> bool {
    let suspects = call.origins.iter().filter(|traced| traced.origin.is_suspect()).count();
    call.repeat_of.is_some() || !call.exceeded_budgets.is_empty() || suspects >= LISTED_VALUES
}

/// A suspect value outside the arguments that stay the same. Nobody would have seen it.
fn uncovered_suspect(call: &Call, is_same: impl Fn(&str) -> bool) -> Option<&Provenance> {
    let is_covered =
        |argument: &str| is_same(argument) || argument.split_once('.').is_some_and(|(top, _)| is_same(top));
    call.origins.iter().find(|traced| traced.origin.is_suspect() && !is_covered(&traced.argument))
}

fn digest_of_values<'a>(names: impl Iterator<Item = &'a String>, call: &Call) -> String {
    let values: Value = names.map(|name| (name.clone(), json::respelled(&call.arguments[name]))).collect();
    json::digest(values)
}
