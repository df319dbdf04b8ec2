//! Who may see a stored call, and who may decide a held one.

use reach_catalog::{Caller, CallerKind, Catalog, Tool, key_digest};
use reach_core::{Call, Escalation, Head, Hold, Message, Parties, State, Step, Verdict};

/// What a caller has to do with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Nothing, and is not told that it exists.
    Stranger,
    /// It made the call. Arguments that are hidden from a model stay hidden.
    Owner,
    /// Somebody with a say in it, an admin, or the lead of its tenant.
    Overseer,
}

/// How far the approvals of a call go, counting only those who have the right today.
#[derive(Debug)]
pub struct Tally<'a> {
    /// The steps that are still open.
    pub open: &'a [Step],
    escalations: &'a [Escalation],
    counted: Vec<String>,
    user_agreed: bool,
}

impl<'a> Tally<'a> {
    /// Counts the decisions of `call` against `steps`. A person counts once, in however many steps they could.
    pub fn of(catalog: &Catalog, steps: &'a [Step], call: &'a Call, tool: Option<&Tool>) -> Self {
        Self::under(catalog, steps, call.hold().map_or(&[], |hold| &hold.escalations), call, tool)
    }

    /// The same under other `escalations` than the call has stored.
    pub fn under(
        catalog: &Catalog,
        steps: &'a [Step],
        escalations: &'a [Escalation],
        call: &Call,
        tool: Option<&Tool>,
    ) -> Self {
        let mut tally = Self { open: steps, escalations, counted: Vec::new(), user_agreed: false };
        let mut agreed_in_step = 0;
        for decision in call.decisions.iter().filter(|decision| decision.is_standing_approval()) {
            if decision.relayed_by.is_some() {
                tally.user_agreed = true;
                continue;
            }
            let Some(person) = catalog.recall(&decision.by, &decision.roles) else { continue };
            if !is_approver(&person, &call.parties(), tool) || tally.turn_of(&person).is_err() {
                continue;
            }
            tally.counted.push(short(&decision.by));
            agreed_in_step += 1;
            if agreed_in_step >= tally.open[0].quorum {
                tally.open = &tally.open[1..];
                agreed_in_step = 0;
            }
        }
        tally
    }

    /// Whether `person` has agreed already.
    pub fn has_counted(&self, person: &Caller) -> bool {
        self.counted.contains(&short(&person.name))
    }

    /// Whether the approval of `person` is the one that is waited for, or else why not.
    pub fn turn_of(&self, person: &Caller) -> Result<(), Message> {
        match self.open.first() {
            Some(step) if !self.has_counted(person) && fits(person, step, self.escalations) => Ok(()),
            Some(Step { role: Some(role), .. }) => Err(Message::WaitsForRole { role: role.clone() }),
            _ => Err(Message::WaitsForAnother),
        }
    }

    pub(crate) fn is_complete(&self, by_user: bool) -> bool {
        self.open.is_empty() || (by_user && self.user_agreed)
    }
}

/// `user` is the person for whom `caller` asks, and `tool` is the call's, if it still exists.
pub fn standing(caller: &Caller, user: Option<&str>, call: &Call, tool: Option<&Tool>) -> Standing {
    let has_part = call.doubted_at().is_some() || has_step(caller, call) || has_decided(caller, call);
    standing_in(caller, user, &call.parties(), has_part, tool)
}

/// Whether an overseer sees the sensitive values in a `call` that was held. Those whose turn has not come do not.
pub fn sees_secrets(catalog: &Catalog, overseer: &Caller, call: &Call) -> bool {
    let has_turn = |hold: &Hold| Tally::of(catalog, &hold.steps, call, catalog.tool_of(call)).turn_of(overseer).is_ok();
    let may_settle = call.doubted_at().is_some();
    let is_asked = call.state() == State::Held && call.hold().is_some_and(has_turn);
    reads_record(overseer, &call.parties()) || may_settle || is_asked || has_decided(overseer, call)
}

/// The most that `caller` can have to do with the call that has this `head`, so that a list need not read the others.
pub fn best_standing(catalog: &Catalog, caller: &Caller, user: Option<&str>, head: &Head) -> Standing {
    let Some(parties) = &head.parties else { return Standing::Overseer };
    let tool = catalog.tool(&parties.tool).and_then(|base| base.labelled(parties.version.as_deref()));
    standing_in(caller, user, parties, parties.was_held || head.may_have_been_in_doubt(), tool)
}

fn standing_in(caller: &Caller, user: Option<&str>, call: &Parties, has_part: bool, tool: Option<&Tool>) -> Standing {
    if is_foreign(caller, call) {
        Standing::Stranger
    } else if reads_record(caller, call) || (has_part && is_approver(caller, call, tool)) {
        Standing::Overseer
    } else if is_owner(caller, user, call) {
        Standing::Owner
    } else {
        Standing::Stranger
    }
}

/// Whether `caller` is an admin, or the lead of the tenant of `call`.
fn reads_record(caller: &Caller, call: &Parties) -> bool {
    caller.is_admin() || caller.led_tenant().is_some_and(|tenant| call.tenant.as_deref() == Some(tenant))
}

/// Whether a step of the approval of `call` is for `person`, now or later.
fn has_step(person: &Caller, call: &Call) -> bool {
    call.hold().is_some_and(|hold| hold.steps.iter().any(|step| fits(person, step, &hold.escalations)))
}

fn has_decided(person: &Caller, call: &Call) -> bool {
    call.decisions.iter().any(|decision| decision.relayed_by.is_none() && decision.by == person.name)
}

/// Whether `call` is another tenant's. People without a tenant work for all.
pub fn is_foreign(caller: &Caller, call: &Parties) -> bool {
    let is_own_from_before = call.tenant.is_none() && call.caller == caller.name;
    caller.tenant.is_some() && caller.tenant != call.tenant && !is_own_from_before
}

/// Whether `caller` has a say in `call`, or else why not. Whose turn it is, is for the [`Tally`] to tell.
pub fn may_decide(caller: &Caller, call: &Call, tool: Option<&Tool>, verdict: Verdict) -> Result<(), Message> {
    let name = caller.name.clone();
    let is_on_approval = matches!(verdict, Verdict::Approved | Verdict::Rejected) && call.hold().is_some();
    if caller.kind != CallerKind::Person {
        Err(Message::AgentCannotDecide { name })
    } else if !is_approver(caller, &call.parties(), tool) {
        Err(Message::NoApprover { name })
    } else if is_by_or_for(&name, call) {
        Err(Message::OwnCall { name })
    } else if is_on_approval && !has_step(caller, call) {
        Err(Message::NoPartInApproval { name })
    } else {
        Ok(())
    }
}

/// Whether `caller` may take `call` back: whoever made it, an admin, and whoever could have rejected it.
pub fn may_withdraw(caller: &Caller, user: Option<&str>, call: &Call, tool: Option<&Tool>) -> bool {
    is_owner(caller, user, &call.parties())
        || caller.is_admin()
        || may_decide(caller, call, tool, Verdict::Rejected).is_ok()
}

/// Whether the person called `name` made `call`, or is the user for whom it was made.
fn is_by_or_for(name: &str, call: &Call) -> bool {
    let user = call.context.user.as_ref().map(|user| user.trim().to_lowercase());
    short(name) == short(&call.caller) || user.is_some_and(|user| user == name.to_lowercase() || user == short(name))
}

/// Whether `caller` may pass on its user's answer to `call`, given that it shows `token`.
pub fn may_relay(caller: &Caller, user: Option<&str>, call: &Call, token: &str) -> bool {
    let Some(issued) = call.hold().and_then(|hold| hold.confirm_token.as_deref()) else { return false };
    // Digests are compared, so that the time taken says nothing of the token.
    let is_right = key_digest(issued) == key_digest(token);
    is_right && caller.may_relay_confirmation && is_owner(caller, user, &call.parties())
}

/// Whether `caller` made `call`. A lookup or a fallback is the gateway's own read, and may hold what the caller must not see.
fn is_owner(caller: &Caller, user: Option<&str>, call: &Parties) -> bool {
    caller.name == call.caller && !call.is_gateways_own && user.is_none_or(|user| call.user.as_deref() == Some(user))
}

fn is_approver(caller: &Caller, call: &Parties, tool: Option<&Tool>) -> bool {
    let mut rights = caller.roles.iter().map(|role| &role.approve);
    caller.kind == CallerKind::Person
        && !is_foreign(caller, call)
        && rights.any(|right| tool.map_or_else(|| right.cover_name(&call.tool), |tool| right.cover(tool)))
}

fn fits(person: &Caller, step: &Step, escalations: &[Escalation]) -> bool {
    let has_role = |wanted: &str| person.roles.iter().any(|role| role.name == wanted);
    step.role.as_deref().is_none_or(has_role) || Escalation::stand_in_for(step, escalations).is_some_and(has_role)
}

/// A name without its issuer's: one person may have both a key and a token.
fn short(name: &str) -> String {
    name.split_once('/').map_or(name, |(_, user)| user).to_lowercase()
}
