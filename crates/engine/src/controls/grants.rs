//! The grants in the store. They are read only for a call that would be held, so a revocation counts at once.

use jiff::Timestamp;
use reach_core::{Call, Change, Fact, FactKind, Facts, Grant, StoreError};
use reach_policy::grants::subject_of;

/// Stores a grant that goes with the approval of `call`.
pub(crate) async fn add(facts: &dyn Facts, call: &Call, grant: &Grant) -> Result<(), StoreError> {
    let Grant { id, by, tool, caller, expires_at, .. } = grant;
    let user =
        grant.user.as_ref().map(|user| format!(" for {}", reach_core::names::recorded(user))).unwrap_or_default();
    let session = if grant.session.is_some() { " in one session" } else { "" };
    let names: Vec<&str> = grant.same.keys().map(String::as_str).collect();
    let same = if names.is_empty() { String::new() } else { format!(" with the same {}", names.join(", ")) };
    let what = format!("grant {id} given by {by}: {tool} to {caller}{user}{session}{same}, until {expires_at:.0}");
    let change = Change::set(FactKind::Grant, format!("{}/{id}", subject_of(call)), grant);
    facts.change(Change { expires_at: Some(*expires_at), ..change.recorded(what, grant.given_at) }).await?;
    Ok(())
}

/// The grants for the agent, the user and the tool of `call`. Some may have ended.
pub(crate) async fn for_call(facts: &dyn Facts, call: &Call) -> Result<Vec<Grant>, StoreError> {
    let page = facts.facts_under(FactKind::Grant, &format!("{}/", subject_of(call)), None).await?;
    page.facts.iter().map(Fact::read).collect()
}

/// Every grant, oldest first. Some may have ended.
pub(crate) async fn all(facts: &dyn Facts) -> Result<Vec<Grant>, StoreError> {
    let mut grants: Vec<Grant> =
        facts.facts(FactKind::Grant).await?.iter().map(Fact::read).collect::<Result<_, _>>()?;
    grants.sort_by_key(|grant| grant.given_at);
    Ok(grants)
}

/// Ends the grants that are `meant` in the name of `by`, and says whether there were any.
pub(crate) async fn revoke(
    facts: &dyn Facts,
    is_meant: impl Fn(&Grant) -> bool,
    by: &str,
    now: Timestamp,
) -> Result<bool, StoreError> {
    let mut was_any = false;
    for fact in facts.facts(FactKind::Grant).await? {
        let grant: Grant = fact.read()?;
        if is_meant(&grant) {
            let what = format!("grant {} revoked by {by}", grant.id);
            was_any |= facts.change(Change::remove(FactKind::Grant, fact.name).recorded(what, now)).await?;
        }
    }
    Ok(was_any)
}
