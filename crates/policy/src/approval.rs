//! Who may see a stored call, and who may decide a held one.

use reach_catalog::{Caller, CallerKind, Tool};
use reach_core::Call;

/// What a caller has to do with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Nothing, and is not told that it exists.
    Stranger,
    /// It made the call. Arguments that are hidden from a model stay hidden.
    Owner,
    /// An approver or an admin, who sees all of it.
    Overseer,
}

/// `user` is the person for whom `caller` says that it asks, and `tool` is the call's, if it still exists.
pub fn standing(caller: &Caller, user: Option<&str>, call: &Call, tool: Option<&Tool>) -> Standing {
    if caller.roles.iter().any(|role| role.admin) || (call.hold.is_some() && is_approver(caller, call, tool)) {
        Standing::Overseer
    } else if caller.name == call.caller && user.is_none_or(|user| call.context.user.as_deref() == Some(user)) {
        Standing::Owner
    } else {
        Standing::Stranger
    }
}

/// Whether `caller` may approve or reject `call`, or else why not.
pub fn may_decide(caller: &Caller, call: &Call, tool: Option<&Tool>) -> Result<(), String> {
    let name = &caller.name;
    if caller.kind != CallerKind::Person {
        Err(format!("{name} is an agent, and only a person can decide a call."))
    } else if !is_approver(caller, call, tool) {
        Err(format!("No role of {name} has `approve` for {}.", call.tool))
    } else if *name == call.caller
        || call.context.user.as_ref().is_some_and(|user| user.trim().to_lowercase() == name.to_lowercase())
    {
        Err(format!("This call was made by or for {name}, so somebody else must decide it."))
    } else {
        Ok(())
    }
}

fn is_approver(caller: &Caller, call: &Call, tool: Option<&Tool>) -> bool {
    let covers = |role: &std::sync::Arc<reach_catalog::Role>| {
        tool.map_or_else(|| role.approve.cover_name(&call.tool), |tool| role.approve.cover(tool))
    };
    caller.kind == CallerKind::Person && caller.roles.iter().any(covers)
}
