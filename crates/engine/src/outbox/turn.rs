//! Whose turn it is to decide a held call, which channels that concerns, and what a webhook is told of it.

use jiff::Timestamp;
use reach_catalog::Catalog;
use reach_catalog::channels::{Channel, Medium};
use reach_core::{Call, Hold, Language, Step};
use reach_notices::Occasion;
use reach_policy::Tally;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A call under one `hold`, which it has or is about to take.
pub(super) struct Turn<'a> {
    catalog: &'a Catalog,
    call: &'a Call,
    hold: &'a Hold,
    /// The steps that are still open.
    open: &'a [Step],
}

/// Tells one turn of a call from the next. This is part of the store's format.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TurnId {
    edition: u32,
    open_steps: usize,
}

impl<'a> Turn<'a> {
    pub(super) fn of(catalog: &'a Catalog, call: &'a Call, hold: &'a Hold) -> Self {
        Self {
            catalog,
            call,
            hold,
            open: Tally::under(catalog, &hold.steps, &hold.escalations, call, catalog.tool_of(call)).open,
        }
    }

    pub(super) fn id(&self) -> TurnId {
        TurnId { edition: self.hold.edition, open_steps: self.open.len() }
    }

    pub(super) fn step(&self) -> Option<&'a Step> {
        self.open.first()
    }

    /// Whether `channel` is told on this `occasion`.
    pub(super) fn concerns(&self, channel: &Channel, occasion: Occasion) -> bool {
        let routing = &channel.routing;
        let has_tenant =
            routing.tenants.is_empty() || self.call.tenant.as_ref().is_some_and(|own| routing.tenants.contains(own));
        let has_chain = routing.chains.is_empty() || self.hold.chains.iter().any(|own| routing.chains.contains(own));
        let has_role = routing.roles.is_empty() || routing.roles.iter().any(|role| self.asks(role, occasion));
        // The user is being asked, so other people need to know only if no answer comes.
        let is_for_user = occasion == Occasion::Request && self.hold.confirm_token.is_some();
        let is_program = matches!(channel.medium, Medium::Webhook(_));
        has_tenant && has_chain && has_role && (is_program || !is_for_user)
    }

    /// The body for a webhook. It has no arguments, since those may be sensitive.
    pub(super) fn event(&self, occasion: Occasion, now: Timestamp) -> String {
        let Self { catalog, call, hold, .. } = self;
        let kind = match occasion {
            Occasion::Request => "approval.requested",
            Occasion::Reminder => "approval.reminder",
            Occasion::Escalation => "approval.escalated",
        };
        let mut data = json!({
            "call_id": call.id,
            "trace_id": call.trace_id,
            "tool": call.tool,
            "caller": call.caller,
            "tenant": call.tenant,
            "user": call.context.user,
            "summary": hold.discreet_summary_in(Language::English).unwrap_or(&call.tool),
            "waiting_for": if hold.confirm_token.is_some() { json!("user") } else { json!(self.step()) },
            "edition": hold.edition,
            "url": catalog.settings.approval_url(&call.id),
            "expires_at": hold.expires_at,
        });
        if let Some(role) = self.stand_in() {
            data["escalated_to"] = json!(role);
        }
        json!({ "type": kind, "timestamp": now, "data": data }).to_string()
    }

    fn stand_in(&self) -> Option<&'a str> {
        self.hold.stand_in_for(self.step()?)
    }

    fn asks(&self, role: &str, occasion: Occasion) -> bool {
        let is_own = match self.step().and_then(|step| step.role.as_deref()) {
            Some(wanted) => wanted == role,
            None => self
                .catalog
                .role(role)
                .zip(self.catalog.tool_of(self.call))
                .is_some_and(|(role, tool)| role.approve.cover(tool)),
        };
        self.stand_in() == Some(role) || (is_own && occasion != Occasion::Escalation)
    }
}
