//! Bounds what a caller can put into the log without any right, or by saying the same again.

use serde_json::Value;

use crate::names::{RECORDED_LENGTH, recorded};
use crate::text::clip;
use crate::{AuditRecord, Incomplete, LARGE_CALL, json};

/// How many items of a list, or members of an object, a clipped record keeps; and how many characters of each.
const KEPT_ITEMS: usize = 20;
const KEPT_LENGTH: usize = 300;

impl AuditRecord {
    /// Names are facts, which every search reads, so no record has long ones.
    pub(super) fn clip_names(&mut self) {
        let single = [
            &mut self.trace_id,
            &mut self.session,
            &mut self.user,
            &mut self.scene,
            &mut self.timezone,
            &mut self.handoff_of,
            &mut self.step,
        ];
        for name in single.into_iter().flatten().filter(|name| name.len() > RECORDED_LENGTH) {
            *name = recorded(name);
        }
        for names in [&mut self.roles, &mut self.chain].into_iter().flatten() {
            if json::size(names) > RECORDED_LENGTH {
                *names = names.iter().take(KEPT_ITEMS).map(|name| clip(name, KEPT_LENGTH)).collect();
            }
        }
    }

    /// Leaves only the beginnings of a large request. The record must have been masked, since a clipped value cannot be.
    pub(super) fn clip_request(&mut self) {
        if json::size(&(&self.arguments, &self.requested_arguments, &self.repairs, &self.routing)) <= LARGE_CALL {
            return;
        }
        self.incomplete = Some(Incomplete::Clipped);
        self.arguments = clipped_members(&self.arguments);
        self.requested_arguments = self.requested_arguments.as_ref().map(clipped_members);
        self.origins.truncate(KEPT_ITEMS);
        self.repairs.truncate(KEPT_ITEMS);
        for repair in &mut self.repairs {
            repair.field = clip(&repair.field, KEPT_LENGTH);
            repair.from = clipped(&repair.from);
            repair.to = clipped(&repair.to);
        }
        if let Some(routing) = &mut self.routing {
            routing.words = routing.words.as_deref().map(|words| clip(words, RECORDED_LENGTH));
            routing.candidates = routing.candidates.iter().take(KEPT_ITEMS).map(clipped).collect();
            routing.reasons = routing.reasons.iter().take(KEPT_ITEMS).map(|reason| clip(reason, KEPT_LENGTH)).collect();
            routing.confidence.take_if(|number| number.as_str().len() > KEPT_LENGTH);
        }
    }
}

/// Each argument is clipped by itself, so that a large one does not push out a small one, such as a file's path.
fn clipped_members(arguments: &Value) -> Value {
    let Some(members) = arguments.as_object() else { return clipped(arguments) };
    members.iter().take(KEPT_ITEMS).map(|(name, member)| (clip(name, KEPT_LENGTH), clipped(member))).collect()
}

/// `value` itself if it is small, and otherwise the beginning of its text.
fn clipped(value: &Value) -> Value {
    if json::size(value) <= KEPT_LENGTH { value.clone() } else { clip(&json::plain(value), KEPT_LENGTH).into() }
}
