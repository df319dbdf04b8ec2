//! Who may see a stored call, and who may decide a held one.

use reach_catalog::{Caller, CallerKind, Catalog, Tool, key_digest};
use reach_core::{Call, Head, Message, Parties, Step, Verdict};

/// What a caller has to do with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Nothing, and is not told that it exists.
    Stranger,
    /// It made the call. Arguments that are hidden from a model stay hidden.
    Owner,
    /// An approver or an admin, who sees all of it.
    Overseer,
}

/// How far the approvals of a call go, counting only those who have the right today.
#[derive(Debug)]
pub struct Tally<'a> {
    /// The steps that are still open.
    pub open: &'a [Step],
    counted: Vec<String>,
    user_agreed: bool,
}

impl<'a> Tally<'a> {
    /// Counts the decisions of `call` against `steps`. A person counts once, in however many steps they could.
    pub fn of(catalog: &Catalog, steps: &'a [Step], call: &Call, tool: Option<&Tool>) -> Self {
        let mut tally = Self { open: steps, counted: Vec::new(), user_agreed: false };
        let mut agreed_in_step = 0;
        for decision in call.decisions.iter().filter(|decision| decision.verdict == Verdict::Approved) {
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
            Some(step) if !self.has_counted(person) && fits(person, step) => Ok(()),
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
    standing_in(caller, user, &call.parties(), call.doubted_at().is_some(), tool)
}

/// The most that `caller` can have to do with the call that has this `head`, so that a list need not read the others.
pub fn best_standing(catalog: &Catalog, caller: &Caller, user: Option<&str>, head: &Head) -> Standing {
    let Some(parties) = &head.parties else { return Standing::Overseer };
    let tool = catalog.tool(&parties.tool).and_then(|base| base.labelled(parties.version.as_deref()));
    standing_in(caller, user, parties, head.may_have_been_in_doubt(), tool)
}

fn standing_in(
    caller: &Caller,
    user: Option<&str>,
    call: &Parties,
    was_in_doubt: bool,
    tool: Option<&Tool>,
) -> Standing {
    let has_needed_a_person = call.was_held || was_in_doubt;
    if is_foreign(caller, call) {
        Standing::Stranger
    } else if caller.is_admin() || (has_needed_a_person && is_approver(caller, call, tool)) {
        Standing::Overseer
    } else if is_owner(caller, user, call) {
        Standing::Owner
    } else {
        Standing::Stranger
    }
}

/// Whether `call` is another tenant's. People without a tenant work for all.
pub fn is_foreign(caller: &Caller, call: &Parties) -> bool {
    let is_own_from_before = call.tenant.is_none() && call.caller == caller.name;
    caller.tenant.is_some() && caller.tenant != call.tenant && !is_own_from_before
}

/// Whether `caller` has a say in `call`, or else why not. Whose turn it is, is for the [`Tally`] to tell.
pub fn may_decide(caller: &Caller, call: &Call, tool: Option<&Tool>, verdict: Verdict) -> Result<(), Message> {
    let name = caller.name.clone();
    let has_no_step = call.hold().is_some_and(|hold| !hold.steps.iter().any(|step| fits(caller, step)));
    if caller.kind != CallerKind::Person {
        Err(Message::AgentCannotDecide { name })
    } else if !is_approver(caller, &call.parties(), tool) {
        Err(Message::NoApprover { name })
    } else if is_by_or_for(&name, call) {
        Err(Message::OwnCall { name })
    } else if verdict == Verdict::Rejected && has_no_step {
        Err(Message::NoPartInApproval { name })
    } else {
        Ok(())
    }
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

fn fits(person: &Caller, step: &Step) -> bool {
    step.role.as_ref().is_none_or(|wanted| person.roles.iter().any(|role| role.name == *wanted))
}

/// A name without its issuer's: one person may have both a key and a token.
fn short(name: &str) -> String {
    name.split_once('/').map_or(name, |(_, user)| user).to_lowercase()
}
