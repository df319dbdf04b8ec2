//! What one caller may do in one request.

use reach_catalog::{Caller, Level, Tool};
use reach_core::{Call, Code, Context, Failure, Permit, Verdict};

/// A caller's rights, narrowed by the context of its request.
#[derive(Debug, Clone, Copy)]
pub struct Access<'a> {
    caller: &'a Caller,
    only_roles: Option<&'a [String]>,
}

/// What may become of a call whose arguments are final.
#[derive(Debug)]
pub enum Ruling {
    /// It may be sent.
    Run(Permit),
    /// It must wait for a person.
    Hold,
    /// It may not be sent.
    Deny,
}

impl<'a> Access<'a> {
    /// The rights of `caller`, unless `context` claims something that it may not.
    pub fn new(caller: &'a Caller, context: &'a Context) -> Result<Self, Failure> {
        if (context.user.is_some() || context.attributes.is_some()) && !caller.may_name_users {
            let message = format!("{} may not say who the user is.", caller.name);
            let suggestion =
                "Leave `user` and `attributes` out of the context, or ask the operator for `may: [name_users]`.";
            return Err(Failure::new(Code::Forbidden, message, suggestion));
        }
        Ok(Self { caller, only_roles: context.roles.as_deref() })
    }

    /// The rights of `caller` with all its roles.
    pub fn of(caller: &'a Caller) -> Self {
        Self { caller, only_roles: None }
    }

    /// Whether the tool is listed and can be called. Setting a role aside never sheds its `deny`.
    pub fn may_call(&self, tool: &Tool) -> bool {
        let roles = || self.caller.roles.iter();
        let mut active = roles().filter(|role| self.only_roles.is_none_or(|only| only.contains(&role.name)));
        active.any(|role| role.allow.cover(tool)) && !roles().any(|role| role.deny.cover(tool))
    }

    /// Rules on a call, when it arrives and again when it has been approved.
    #[expect(clippy::disallowed_methods, reason = "this is where a call is permitted")]
    pub fn authorize(&self, tool: &Tool, call: &Call) -> Ruling {
        let verdict = call.decision.as_ref().map(|decision| decision.verdict);
        match (call.arguments.as_object(), verdict) {
            (None, _) | (_, Some(Verdict::Rejected)) => Ruling::Deny,
            _ if !self.may_call(tool) => Ruling::Deny,
            (_, None) if tool.level == Level::RequireConfirm => Ruling::Hold,
            (Some(arguments), _) => Ruling::Run(Permit::grant(call.id.clone(), arguments.clone())),
        }
    }
}
