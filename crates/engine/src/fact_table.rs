//! What a front door may keep in the store: facts of one kind, and nothing else.

use jiff::Timestamp;
use reach_core::{Change, FactKind, Facts, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The facts of one kind.
#[derive(Clone, Copy)]
pub struct FactTable<'a> {
    pub(crate) facts: &'a dyn Facts,
    pub(crate) kind: FactKind,
    pub(crate) now: Timestamp,
}

impl FactTable<'_> {
    /// The value called `name`.
    pub async fn get<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>, StoreError> {
        self.facts.fact(self.kind, name).await?.map(|fact| fact.read()).transpose()
    }

    /// The values whose names begin with `prefix`, in the order of those names.
    pub async fn under<T: DeserializeOwned>(self, prefix: &str) -> Result<Vec<T>, StoreError> {
        self.facts.facts_under(self.kind, prefix).await?.iter().map(|fact| fact.read()).collect()
    }

    /// Keeps `value` until `expires_at`. If there is a `record`, the audit log is told that with the same commit.
    pub async fn set(
        self,
        name: &str,
        value: &(impl Serialize + Sync),
        expires_at: Timestamp,
        record: Option<String>,
    ) -> Result<(), StoreError> {
        let mut change = Change { expires_at: Some(expires_at), ..Change::set(self.kind, name, value) };
        if let Some(what) = record {
            change = change.recorded(what, self.now);
        }
        self.facts.change(change).await.map(drop)
    }

    /// Removes the value called `name`, if there is one.
    pub async fn remove(self, name: &str) -> Result<(), StoreError> {
        self.facts.change(Change::remove(self.kind, name)).await.map(drop)
    }
}
