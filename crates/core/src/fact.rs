//! The small things besides calls that all processes of a project share. They are encrypted at rest.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{AuditRecord, StoreError};

/// What a fact is about, which decides its name and its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FactKind {
    /// A caller's key, by its digest.
    Key,
    /// A paused tool, receptor or agent.
    Pause,
    /// A secret, by its owner and its name.
    Secret,
    /// A token for an upstream.
    Token,
    /// An invitation to connect an account.
    Ticket,
    /// A notice to approvers that has yet to be delivered.
    Notice,
    /// When approvers are next reminded of a held call, by that call's id.
    Reminder,
    /// That a press of a button in a chat has been seen, so that it counts only once.
    Press,
    /// A grant. Its name is a digest of whom and what it is for, a `/` and its id.
    Grant,
    /// A request to be told of a call's result. Its name is the call's id, a `/` and more.
    Callback,
    /// A task of another agent's, which may take several calls.
    Task,
    /// Who gets which version of a tool, by the tool's canonical name.
    Rollout,
    /// A person who is signed in to the console, by the digest of their cookie.
    Session,
    /// What the latest look for drift found.
    Drift,
    /// That a user's content has been erased, so that a restore can do it again.
    Erasure,
    /// When lessons of the search were last removed, so that every process drops its copy of them.
    Forgetting,
    /// The id of the call that a request has had sent again, by the digest of that request.
    Resend,
}

/// One stored fact.
#[derive(Debug, Clone)]
pub struct Fact {
    /// Unique within its kind.
    pub name: String,
    /// What it says.
    pub value: Value,
    /// Different after every change, and never 0.
    pub version: i64,
}

impl Fact {
    /// The value, as the type that was stored.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, StoreError> {
        let corrupt = |_| StoreError::Corrupt(format!("the stored value `{}` cannot be read", self.name));
        T::deserialize(&self.value).map_err(corrupt)
    }
}

/// A change to one fact.
#[derive(Debug, Clone)]
pub struct Change {
    /// The fact's kind.
    pub kind: FactKind,
    /// Its name.
    pub name: String,
    /// Its new value; without one it is removed.
    pub value: Option<Value>,
    /// The version that it must still have; 0 if it must not exist.
    pub if_version: Option<i64>,
    /// When it may be forgotten.
    pub expires_at: Option<Timestamp>,
    /// When something is to be done about it.
    pub due_at: Option<Timestamp>,
    /// Committed together with the change.
    pub record: Option<Box<AuditRecord>>,
}

impl Change {
    /// Sets a fact, whatever it was.
    pub fn set(kind: FactKind, name: impl Into<String>, value: &impl Serialize) -> Self {
        Self { value: Some(json!(value)), ..Self::remove(kind, name) }
    }

    /// Removes a fact. The change counts as made only if there was one.
    pub fn remove(kind: FactKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), value: None, if_version: None, expires_at: None, due_at: None, record: None }
    }

    /// The same change, on condition that nobody else has made one.
    pub fn at_version(self, version: i64) -> Self {
        Self { if_version: Some(version), ..self }
    }

    /// The same change, with a record that says `what` was done.
    pub fn recorded(self, what: String, at: Timestamp) -> Self {
        Self { record: Some(Box::new(AuditRecord::change(what, at))), ..self }
    }
}

impl FactKind {
    /// Its name in the stores.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Pause => "pause",
            Self::Secret => "secret",
            Self::Token => "token",
            Self::Ticket => "ticket",
            Self::Notice => "notice",
            Self::Reminder => "reminder",
            Self::Press => "press",
            Self::Grant => "grant",
            Self::Callback => "callback",
            Self::Task => "task",
            Self::Rollout => "rollout",
            Self::Session => "session",
            Self::Drift => "drift",
            Self::Erasure => "erasure",
            Self::Forgetting => "forgetting",
            Self::Resend => "resend",
        }
    }

    /// Whether a change to such a fact changes the store's revision.
    pub fn is_watched(self) -> bool {
        matches!(self, Self::Key | Self::Pause | Self::Rollout | Self::Secret | Self::Forgetting)
    }
}
