//! One agent, one user and one `context.session`, and the shelves on which its notes are kept.

use std::time::Duration;

use jiff::Timestamp;
use reach_catalog::Catalog;
use reach_core::{Call, Note, json, later, owner_of_notes};
use serde_json::json;

/// How far the memory reaches back for calls that name no session.
const WITHOUT_NAME: Duration = Duration::from_secs(3600);

/// A session, as of one moment.
#[derive(Debug)]
pub struct Session {
    id: String,
    owner: String,
    /// Until when it remembers what it notes now.
    until: Timestamp,
}

impl Session {
    /// That of `call`.
    pub fn of(catalog: &Catalog, call: &Call, now: Timestamp) -> Self {
        Self::named(catalog, call, call.context.session.as_deref(), now)
    }

    /// The session with this `name` of the agent and the user of `call`.
    pub fn named(catalog: &Catalog, call: &Call, name: Option<&str>, now: Timestamp) -> Self {
        Self {
            id: json::digest(json!([call.tenant, call.caller, call.context.user, name])),
            owner: owner_of_notes(call.context.user.as_deref(), call.tenant.as_deref()),
            until: later(now, Self::lifetime(catalog, name)),
        }
    }

    /// How long a session with this `name` remembers.
    pub fn lifetime(catalog: &Catalog, name: Option<&str>) -> Duration {
        let kept = catalog.settings.keep_sessions;
        if name.is_some() { kept } else { kept.min(WITHOUT_NAME) }
    }

    /// The values that have an origin in a result or an approval.
    pub fn values(&self) -> String {
        self.shelf("values")
    }

    /// What its user has said.
    pub fn words(&self) -> String {
        self.shelf("words")
    }

    /// The sensitive values that it has read.
    pub fn sensitive(&self) -> String {
        self.shelf("sensitive")
    }

    /// Which kinds of calls it has sent, and which have succeeded.
    pub fn milestones(&self) -> String {
        self.shelf("milestones")
    }

    /// Its calls of one `kind`.
    pub fn calls(&self, kind: &str) -> String {
        self.shelf(&format!("calls {kind}"))
    }

    /// A note that can only release a call, and so may be lost.
    pub(crate) fn note(&self, shelf: String, key: String, text: String) -> Note {
        Note { owner: self.owner.clone(), shelf, key, text, revision: 0, until: self.until, is_binding: false }
    }

    /// A note without which a call might get through.
    pub(crate) fn binding_note(&self, shelf: String, key: String, text: String) -> Note {
        Note { is_binding: true, ..self.note(shelf, key, text) }
    }

    fn shelf(&self, name: &str) -> String {
        format!("{} {name}", self.id)
    }
}
