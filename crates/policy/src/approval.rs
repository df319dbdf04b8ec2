//! Who may see a stored call, and who may decide a held one.

use reach_catalog::{Caller, CallerKind, Catalog, Tool, key_digest};
use reach_core::{Call, Step, Verdict};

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
        let (mut tally, mut agreed) = (Self { open: steps, counted: Vec::new(), user_agreed: false }, 0);
        for decision in call.decisions.iter().filter(|decision| decision.verdict == Verdict::Approved) {
            if decision.relayed_by.is_some() {
                tally.user_agreed = true;
            } else if catalog
                .recall(&decision.by, &decision.roles)
                .is_some_and(|person| is_approver(&person, call, tool) && tally.turn_of(&person).is_ok())
            {
                tally.counted.push(short(&decision.by));
                agreed += 1;
                if agreed >= tally.open[0].quorum {
                    (tally.open, agreed) = (&tally.open[1..], 0);
                }
            }
        }
        tally
    }

    /// Whether `person` has agreed already.
    pub fn has_counted(&self, person: &Caller) -> bool {
        self.counted.contains(&short(&person.name))
    }

    /// Whether the approval of `person` is the one that is waited for, or else why not.
    pub fn turn_of(&self, person: &Caller) -> Result<(), String> {
        match self.open.first() {
            Some(step) if !self.has_counted(person) && fits(person, step) => Ok(()),
            Some(Step { role: Some(role), .. }) => {
                Err(format!("This call is waiting for somebody with the role {role}."))
            }
            _ => Err("This call is waiting for somebody else.".to_owned()),
        }
    }

    pub(crate) fn is_complete(&self, by_user: bool) -> bool {
        self.open.is_empty() || (by_user && self.user_agreed)
    }
}

/// `user` is the person for whom `caller` asks, and `tool` is the call's, if it still exists.
pub fn standing(caller: &Caller, user: Option<&str>, call: &Call, tool: Option<&Tool>) -> Standing {
    if is_foreign(caller, call) {
        Standing::Stranger
    } else if caller.is_admin()
        || ((call.hold.is_some() || call.doubted_at.is_some()) && is_approver(caller, call, tool))
    {
        Standing::Overseer
    } else if is_owner(caller, user, call) {
        Standing::Owner
    } else {
        Standing::Stranger
    }
}

/// Whether `call` is another tenant's. People without a tenant work for all.
pub fn is_foreign(caller: &Caller, call: &Call) -> bool {
    let is_own_from_before = call.tenant.is_none() && call.caller == caller.name;
    caller.tenant.is_some() && caller.tenant != call.tenant && !is_own_from_before
}

/// Whether `caller` has a say in `call`, or else why not. Whose turn it is, is for the [`Tally`] to tell.
pub fn may_decide(caller: &Caller, call: &Call, tool: Option<&Tool>, verdict: Verdict) -> Result<(), String> {
    let name = &caller.name;
    let has_a_step = call.hold.iter().flat_map(|hold| &hold.steps).any(|step| fits(caller, step));
    let is_for_them = call
        .context
        .user
        .as_ref()
        .is_some_and(|user| [name.to_lowercase(), short(name)].contains(&user.trim().to_lowercase()));
    if caller.kind != CallerKind::Person {
        Err(format!("{name} is an agent, and only a person can decide a call."))
    } else if !is_approver(caller, call, tool) {
        Err(format!("No role of {name} has `approve` for this call's tool."))
    } else if short(name) == short(&call.caller) || is_for_them {
        Err(format!("This call was made by or for {name}, so somebody else must decide it."))
    } else if verdict == Verdict::Rejected && call.hold.is_some() && !has_a_step {
        Err(format!("{name} has no part in the approval of this call."))
    } else {
        Ok(())
    }
}

/// Whether `caller` may pass on its user's answer to `call`, given that it shows `token`.
pub fn may_relay(caller: &Caller, user: Option<&str>, call: &Call, token: &str) -> bool {
    // Digests are compared, so that the time taken says nothing of the token.
    let is_right = call
        .hold
        .as_ref()
        .and_then(|hold| hold.confirm_token.as_deref())
        .is_some_and(|issued| key_digest(issued) == key_digest(token));
    is_right && caller.may_relay_confirmation && is_owner(caller, user, call)
}

/// A lookup is the gateway's own read, and may hold what the caller must not see.
fn is_owner(caller: &Caller, user: Option<&str>, call: &Call) -> bool {
    caller.name == call.caller
        && call.lookup_for.is_none()
        && call.fallback_for.is_none()
        && user.is_none_or(|user| call.context.user.as_deref() == Some(user))
}

fn is_approver(caller: &Caller, call: &Call, tool: Option<&Tool>) -> bool {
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
